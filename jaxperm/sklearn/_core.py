"""All that the estimators take from jaxperm beyond its public names.

No other estimator's file may import a private module, as import-linter checks.
"""

from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.codes import distinct_cells, find_cells
from jaxperm._inputs.labels import as_column, as_host_weights, lacks_a_class
from jaxperm._inputs.table_rows import as_numbers
from jaxperm._inputs.tables import Table, as_table, is_present
from jaxperm._learning.losses import Loss
from jaxperm._learning.options import Schedule
from jaxperm._orders.normalize import Ties
from jaxperm.crosses._search.several import Criterion, choose_crosses

__all__ = [
    "ArrayLike",
    "Criterion",
    "Loss",
    "Schedule",
    "Table",
    "Ties",
    "as_column",
    "as_host_weights",
    "as_numbers",
    "as_table",
    "checks",
    "choose_crosses",
    "distinct_cells",
    "find_cells",
    "is_present",
    "lacks_a_class",
]
