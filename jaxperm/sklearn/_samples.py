"""Reads a table as one array, in which each row keeps the order of its cells."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import numpy.typing as npt
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxperm._tables import Column, Table, as_table

Values: TypeAlias = npt.NDArray[Any]

# A row needs two cells to have an order.
_LEAST_COLUMNS = 2


def training_samples(estimator: Any, X: Any) -> Values:
    """Reads `X`, and notes its columns on the estimator."""
    table = as_table(X) if has_names(X) else None
    x = _read(estimator, X, table, table.names if table else None, _LEAST_COLUMNS)
    validate_data(estimator, x, skip_check_array=True)
    # Unlike `feature_names_in_`, these need not be strings.
    estimator._column_names = names = table.names if table else None
    if names and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, object)
    return x


def new_samples(estimator: Any, X: Any, fitted: str) -> Values:
    """Reads the training columns from `X`: by name if both have names, or by place."""
    check_is_fitted(estimator, fitted)
    table, names = as_table(X) if has_names(X) else None, estimator._column_names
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


def _read(
    estimator: Any,
    X: Any,
    table: Table | None,
    names: Sequence[Hashable] | None,
    least_columns: int,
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

    if table is None or names is None:
        x = checked(X)
        names = range(x.shape[1])
        if np.ma.is_masked(X):
            x = _by_column(as_table(X), names)
        elif x.dtype.kind not in "biuf":
            x = _by_column(as_table(x), names)
    elif not (names and table.rows):
        x = checked(np.empty((table.rows, len(names))))
    else:
        whole = _at_once(X, names)
        x = checked(_by_column(table, names) if whole is None else whole)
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


def _at_once(X: Any, names: Sequence[Any]) -> Values | None:
    """A frame of one numeric type, which may be too wide to read column by column."""
    if isinstance(X, np.ndarray):
        return None
    frame = nw.from_native(X, eager_only=True)
    number = {name: j for j, name in enumerate(frame.columns)}
    frame = frame[:, [number[name] for name in names]]
    dtype, *others = set(frame.schema.dtypes())
    if others or not (dtype.is_float() or dtype.is_integer()):
        return None
    x = frame.to_numpy()
    # Integers with nulls come as rounded floats, or as objects.
    return x if x.dtype.kind in ("f" if dtype.is_float() else "iu") else None


def _by_column(table: Table, names: Sequence[Hashable]) -> Values:
    columns = [table.read(name) for name in names]
    _check_comparable(names, columns)
    values = [_as_numbers(column) for column in columns]
    complete = all(c.places.max() < len(c.values) for c in columns)
    dtype = np.result_type(*{v.dtype for v in values if len(v)}, bool)
    if dtype.kind == "f" or not complete:
        integers = (v for v in values if v.dtype.kind in "iu")
        if any((abs(v.astype(float)) >= 2**53).any() for v in integers):
            dtype = np.dtype(np.longdouble)
        elif dtype.kind != "f":
            dtype = np.dtype(float)
    last = np.full(0 if complete else 1, np.nan).astype(dtype)
    return np.column_stack(
        [
            np.append(v.astype(dtype), last)[column.places]
            for v, column in zip(values, columns, strict=True)
        ]
    )


def _check_comparable(names: Sequence[Hashable], columns: list[Column]) -> None:
    kinds = {n: c.kind for n, c in zip(names, columns, strict=True) if len(c.values)}
    first = next(iter(kinds), None)
    for name, kind in kinds.items():
        if kind in ("text", "mixed values"):
            raise ValueError(
                f"Column {name!r} of `X` holds {kind}, but must hold numbers, dates "
                "or durations."
            )
        if kind != kinds[first]:
            raise ValueError(
                f"Column {name!r} of `X` holds {kind}, which cannot be ordered against "
                f"the {kinds[first]} of column {first!r}."
            )


def _as_numbers(column: Column) -> Values:
    if column.kind != "numbers":
        return column.values.astype(np.int64)
    if column.values.dtype != object:
        return column.values
    values = np.array(column.values.tolist())
    return values.astype(float) if values.dtype == object else values
