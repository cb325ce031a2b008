"""All that the estimators take from jaxperm beyond its public names.

No other estimator's file may import a private module, as import-linter checks.
"""

from jaxperm._inputs import alignment, checks, doors, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.codes import distinct_cells, find_cells
from jaxperm._inputs.labels import lacks_a_class
from jaxperm._inputs.table_rows import as_numbers, may_be_rounded, times_as_numbers
from jaxperm._inputs.tables import Table, as_table, is_present, refuse_unreadable
from jaxperm._learning.losses import Loss
from jaxperm._learning.options import Schedule
from jaxperm._orders.normalize import Ties
from jaxperm._pairs.blocks import blocks
from jaxperm.crosses._data.encode import as_weighted_table, names_not_to_bin
from jaxperm.crosses._search.beam import check_pairs_of_columns
from jaxperm.crosses._search.identifiers import has_telling_levels
from jaxperm.crosses._search.several import (
    MOST_CLASSES,
    Criterion,
    FoldedRows,
    choose_crosses,
)
from jaxperm.features._nystrom import check_landmarks, whitening

__all__ = [
    "MOST_CLASSES",
    "ArrayLike",
    "Criterion",
    "FoldedRows",
    "Loss",
    "Schedule",
    "Table",
    "Ties",
    "alignment",
    "as_numbers",
    "as_table",
    "as_weighted_table",
    "blocks",
    "check_landmarks",
    "check_pairs_of_columns",
    "checks",
    "choose_crosses",
    "distinct_cells",
    "doors",
    "find_cells",
    "has_telling_levels",
    "is_present",
    "lacks_a_class",
    "limits",
    "may_be_rounded",
    "names_not_to_bin",
    "refuse_unreadable",
    "times_as_numbers",
    "whitening",
]
