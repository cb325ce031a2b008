"""Training rows in a standard form, and row counts that share compiled programs."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from jax import Array
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from jaxperm._inputs import checks, doors
from jaxperm._inputs.labels import lacks_a_class
from jaxperm._inputs.tables import is_present, refuse_unreadable
from jaxperm.sklearn._samples import Values

# Padding up to both of these limits takes far less time than one compilation.
_FREE_ROWS, _FREE_WORK = 2**9, 2**16


class TrainingRows(NamedTuple):
    """Samples `(m, n)`, with their targets and weights `(m,)`."""

    x: Values
    y: Values
    weight: Values

    @classmethod
    def of(cls, x: Values, y: Values, sample_weight: Any) -> Self:
        """The distinct rows that count, sorted, each with the weight of its copies.

        A fit is then identical for a weight and for repeats, in any order of the rows.
        """
        checks.as_column(y, "y", len(x))
        weight = doors.labelled_rows(x, y, sample_weight).weights.on_host()
        x, y, weight = (a[weight > 0] for a in (x, y, weight))
        keys = np.hstack(
            [np.ascontiguousarray(a).view(np.uint8) for a in (x, y[:, None])]
        )
        _, first, copy_of = np.unique(
            keys.view((np.void, keys.shape[1]))[:, 0],
            return_index=True,
            return_inverse=True,
        )
        return cls(x[first], y[first], np.bincount(copy_of, weight))

    def padded(self, order: int = 1) -> Self:
        """With rows of no weight added, for a model whose rows cost n^order."""
        return type(self)(*(_pad(a, self.x.shape[1] ** order) for a in self))


def map_rows(function: Callable[[Values], Array], x: Values, order: int = 1) -> Values:
    """`function(x)` as float64, computed on padded rows."""
    return np.asarray(function(_pad(x, x.shape[1] ** order)))[: len(x)].astype(float)


def real_rows(estimator: Any, x: Values, y: Any, sample_weight: Any) -> TrainingRows:
    return TrainingRows.of(x, as_targets(estimator, y, float), sample_weight)


def labelled_rows(
    estimator: Any, x: Values, y: Any, sample_weight: Any
) -> tuple[TrainingRows, Values]:
    """Rows whose targets are class numbers, and the classes that have any weight."""
    y = as_targets(estimator, y, None)
    check_classification_targets(y)
    classes, y = np.unique(y, return_inverse=True)
    rows = TrainingRows.of(x, y, sample_weight)
    present, y = np.unique(rows.y, return_inverse=True)
    lacks_a_class(y == 0, rows.weight > 0)
    return rows._replace(y=y), classes[present]


def as_targets(estimator: Any, y: Any, dtype: type | None) -> Values:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is "
            "None."
        )
    refuse_unreadable(y, "y")
    labels = np.asarray(y)
    if labels.dtype == object and not all(map(is_present, labels.flat)):
        raise ValueError("`y` has missing labels (NaN).")
    column = column_or_1d(labels, warn=True)
    return check_array(column, dtype=dtype, ensure_2d=False, input_name="y")


def _pad(array: Values, row_work: int) -> Values:
    """Adds rows of zeros up to a standard count, of which each doubling has four."""
    free = min(_FREE_ROWS, _FREE_WORK // row_work)
    step = 1 << max(free.bit_length() - 1, len(array).bit_length() - 3, 0)
    return np.pad(array, [(0, -len(array) % step)] + [(0, 0)] * (array.ndim - 1))
