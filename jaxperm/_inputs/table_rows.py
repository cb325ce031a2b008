"""Reads a table as one array, in which each row keeps the order of its cells."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from jaxperm._inputs.tables import Column, Table


def as_numbers(table: Table, names: Sequence[Hashable]) -> npt.NDArray[Any]:
    """These columns as `(m, len(names))` numbers, with NaN for a missing value."""
    whole = table.read_alike(names)
    return _by_column(table, names) if whole is None else whole


def _by_column(table: Table, names: Sequence[Hashable]) -> npt.NDArray[Any]:
    columns = [table.read(name) for name in names]
    _check_comparable(names, columns)
    values = [_column_numbers(column) for column in columns]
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


def _column_numbers(column: Column) -> npt.NDArray[Any]:
    if column.kind != "numbers":
        return column.values.astype(np.int64)
    if column.values.dtype != object:
        return column.values
    values = np.array(column.values.tolist())
    return values.astype(float) if values.dtype == object else values
