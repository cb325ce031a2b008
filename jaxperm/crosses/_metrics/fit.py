"""A chosen cross, as a feature for new rows."""

import dataclasses
from typing import Any

import jax
import numpy as np
import numpy.typing as npt

from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.codes import distinct_cells, find_cells
from jaxperm._inputs.labels import as_classes
from jaxperm.crosses._data.arguments import as_codes, as_columns, as_host_rows
from jaxperm.crosses._metrics.auc import log_likelihood_ratio
from jaxperm.crosses._metrics.rows import HELD_OUT_PRIOR


@dataclasses.dataclass(frozen=True, eq=False)
class Cross:
    """What `fit_cross` learns. It holds NumPy arrays, and can be pickled.

    Attributes:
      columns: the numbers of the crossed columns, `(k,)`.
      cells: the codes of each cell that was seen, in rising order, `(C, k)`.
      scores: their smoothed log-likelihood ratios, `(C,)`.
      num_columns: the width of the table that was fitted.
    """

    columns: npt.NDArray[np.int64]
    cells: npt.NDArray[Any]
    scores: npt.NDArray[np.floating[Any]]
    num_columns: int

    def transform(self, codes: ArrayLike) -> npt.NDArray[np.int32]:
        """The cell number of each row of an `(m, d)` table; C for a new cell.

        The result is `(m,)`. It costs at most one sort of the rows and the C cells for
        each crossed column. `fit_cross` has an example.
        """
        table = np.asarray(as_codes(codes))
        if table.shape[1] != self.num_columns:
            raise ValueError(
                f"`codes` has {table.shape[1]} columns, but the cross was fitted "
                f"on {self.num_columns}."
            )
        return find_cells(self.cells, table[:, self.columns])

    def score(self, codes: ArrayLike) -> npt.NDArray[np.floating[Any]]:
        """`scores[transform(codes)]`, `(m,)`, with the prior's 0 for a new cell."""
        return np.pad(self.scores, (0, 1))[self.transform(codes)]


def fit_cross(
    codes: ArrayLike,
    y: ArrayLike,
    columns: ArrayLike,
    *,
    prior: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Cross:
    """Learns the cells of a cross and a score for each. It runs on the host.

    It costs at most one sort of the rows for each column, and O(m) memory.

    Args:
      codes: integers that are not negative, `(m, d)`.
      y: two numbers or booleans, `(m,)`. The larger is the positive class.
      columns: column numbers, or a mask of d booleans.
      prior: the weight added to each cell, as in `log_likelihood_ratio`. By default it
        is that of two rows: 2 if the weights are whole, and else twice their mean.
      sample_weight: how much each row counts, `(m,)`.

    Returns:
      A `Cross`, whose `transform` and `score` take new rows.

    Examples:
      >>> codes, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
      >>> cross = jaxperm.crosses.fit_cross(codes, y, [0, 1], prior=0)
      >>> print(cross.transform([[1, 0], [7, 0]]), cross.score([[1, 0], [7, 0]]))
      [2 4] [inf  0.]
    """
    data = as_host_rows(codes, y, sample_weight)
    table, classes = data.x, as_classes(data)
    chosen = np.asarray(as_columns(columns, "columns", table.shape[1]))
    cells, numbers = distinct_cells(table[:, chosen][classes.counted])
    weights = None if classes.weights is None else classes.weights[classes.counted]
    groups = 2 * numbers + classes.positive[classes.counted]
    counts = np.bincount(groups, weights, 2 * len(cells))
    scores = log_likelihood_ratio(
        counts[1::2], counts[::2], prior=classes.as_prior(prior, HELD_OUT_PRIOR)
    )
    return Cross(chosen, cells, jax.device_get(scores), table.shape[1])
