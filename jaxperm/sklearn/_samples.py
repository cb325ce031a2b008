"""Reads `X` by scikit-learn's rules for shapes, column names and missing values."""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxperm._inputs import alignment
from jaxperm._inputs.table_rows import as_numbers, may_be_rounded, times_as_numbers
from jaxperm._inputs.tables import Table, as_table, refuse_unreadable

Values: TypeAlias = npt.NDArray[Any]

# A row needs two cells to have an order.
_LEAST_COLUMNS = 2


@contextlib.contextmanager
def fitting(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Iterator[None]:
    """Around a fit. If that fails or is interrupted, the estimator stays as it was."""
    alignment.check_rows(X=X, y=y, sample_weight=sample_weight)
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def training_samples(estimator: Any, X: Any, *, by_order: bool = True) -> Values:
    """Reads `X`, and notes its columns on the estimator."""
    table = _as_named_table(X)
    names = table.names if table else None
    x = _read(estimator, X, table, names, _LEAST_COLUMNS, by_order)
    validate_data(estimator, x, skip_check_array=True)
    # Unlike `feature_names_in_`, these need not be strings.
    estimator._column_names = names
    if names and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, object)
    return x


def new_samples(estimator: Any, X: Any, fitted: str) -> Values:
    """Reads the training columns from `X`: by name if both have names, or by place."""
    check_is_fitted(estimator, fitted)
    table, names = _as_named_table(X), estimator._column_names
    if table and names:
        present = set(table.names)
        if absent := [name for name in names if name not in present]:
            more = f" and {len(absent) - 10:,} more" if len(absent) > 10 else ""
            raise ValueError(
                f"`X` lacks columns that `fit` saw: {repr(absent[:10])[1:-1]}{more}."
            )
        return _read(estimator, X, table, names, 1)
    x = _read(estimator, X, table, table.names if table else None, 1)
    validate_data(estimator, x, reset=False, skip_check_array=True)
    return x


def has_names(X: Any) -> bool:
    fields = getattr(getattr(X, "dtype", None), "names", None)
    return bool(fields) or hasattr(type(X), "columns")


def _as_named_table(X: Any) -> Table | None:
    refuse_unreadable(X, "X")
    return as_table(X, "X") if has_names(X) else None


def _read(
    estimator: Any,
    X: Any,
    table: Table | None,
    names: Sequence[Hashable] | None,
    least_columns: int,
    by_order: bool = True,
) -> Values:
    def checked(x: Any) -> Values:
        return check_array(
            x,
            dtype=None,
            ensure_all_finite=False,
            ensure_min_features=least_columns,
            estimator=estimator,
            input_name="X",
        )

    def numbers(table: Table, names: Sequence[Hashable]) -> Values:
        x = as_numbers(table, names, "X", by_order=by_order)
        if x.dtype.kind not in "mM":
            return x
        # A learned target is in microseconds, unless that would make ties.
        coarse = x.astype(f"{x.dtype.kind}8[us]")
        is_exact = np.array_equal(coarse, x, equal_nan=True)
        return times_as_numbers(coarse if is_exact else x)

    if table is None or names is None:
        x = checked(X)
        names = range(x.shape[1])
        if np.ma.is_masked(X) or x.dtype.kind not in "biuf":
            x = numbers(as_table(X if np.ma.is_masked(X) else x, "X"), names)
        elif isinstance(X, list | tuple) and may_be_rounded(x):
            x = numbers(as_table(X, "X"), names)
    elif not (names and table.rows):
        x = checked(np.empty((table.rows, len(names))))
    else:
        x = checked(numbers(table, names))
    allow_nan = get_tags(estimator).input_tags.allow_nan
    bad = (np.isinf(x) if allow_nan else ~np.isfinite(x)).any(axis=0)
    if bad.any():
        j = int(bad.argmax())
        fault = "infinity" if np.isinf(x[:, j]).any() else "a missing value (NaN)"
        raise ValueError(
            f"Column {names[j]!r} of `X` holds {fault}, which "
            f"{type(estimator).__name__} does not take. Fill it in, or drop its row."
        )
    return x
