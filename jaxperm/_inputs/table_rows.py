"""Reads a table as one array, in which each row keeps the order of its cells."""

import numbers
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from jaxperm._inputs.tables import Column, Table

# Floats hold every integer below this.
_EXACT = 2**53


def as_numbers(
    table: Table, names: Sequence[Hashable], argument: str, *, by_order: bool = True
) -> npt.NDArray[Any]:
    """These columns as `(m, len(names))` numbers or times; NaN or NaT where missing.

    With `by_order`, ordered categories become their places in the declared order.
    """
    whole = table.read_alike(names)
    if whole is not None and not may_be_rounded(whole):
        return whole
    columns = [table.read(name) for name in names]
    labels = [f"Column {name!r} of `{argument}`" for name in names]
    labels = labels if len(table.names) > 1 else ["It"]
    if by_order and any(map(_has_its_own_order, columns)):
        columns = _in_declared_order(labels, columns)
    _check_comparable(labels, columns)
    values = _in_one_type([column.values for column in columns])
    if any(column.places.max() == len(column.values) for column in columns):
        values = _with_a_missing_value(values)
    return np.column_stack([v[c.places] for v, c in zip(values, columns, strict=True)])


def may_be_rounded(array: npt.NDArray[Any]) -> bool:
    """Whether these floats could be integers that lost digits on their way here."""
    if array.dtype != np.float64:
        return False
    size = np.abs(array)
    return bool(((size >= _EXACT) & (size < np.inf)).any())


def times_as_numbers(times: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Dates or durations as counts of their own unit, with NaN for NaT."""
    counts, missing = times.astype(np.int64), np.isnat(times)
    if not missing.any():
        return counts
    levels, places = np.unique(counts[~missing], return_inverse=True)
    floats = _distinct_floats(levels)
    result = np.full(times.shape, np.nan, floats.dtype)
    result[~missing] = floats[places]
    return result


def _has_its_own_order(column: Column) -> bool:
    order = column.declared_order
    return order is not None and (
        column.kind == "text" or column.kind == "mixed values" or order != sorted(order)
    )


def _in_declared_order(labels: list[str], columns: list[Column]) -> list[Column]:
    order = next(filter(_has_its_own_order, columns)).declared_order or []
    place = {category: number for number, category in enumerate(order)}
    for label, column in zip(labels, columns, strict=True):
        if column.declared_order != order:
            raise ValueError(
                f"{label} lacks the ordered categories {order[:6]} of another column, "
                "so their cells cannot be compared. Give all columns one type."
            )
    return [
        column._replace(
            values=np.array([place[v] for v in column.values.tolist()], np.int64),
            kind="numbers",
        )
        for column in columns
    ]


def _check_comparable(labels: list[str], columns: list[Column]) -> None:
    kinds = [(n, c.kind) for n, c in zip(labels, columns, strict=True) if len(c.values)]
    for label, kind in kinds:
        if kind in ("text", "mixed values"):
            raise ValueError(
                f"{label} holds {kind}. Numbers serve, and where only the order "
                "counts, so do dates, durations and ordered categories."
            )
        if kind != kinds[0][1]:
            raise ValueError(
                f"{label} holds {kind}, which cannot be ordered against the "
                f"{kinds[0][1]} of c{kinds[0][0][1:]}."
            )


def _in_one_type(columns: list[npt.NDArray[Any]]) -> list[npt.NDArray[Any]]:
    """The columns in a type that makes no ties, within a column or between two."""
    dtype = np.result_type(*{c.dtype for c in columns if len(c)} or {np.dtype(bool)})
    plain = [column.astype(dtype) for column in columns]
    if dtype.kind != "O" and not any(map(may_be_rounded, plain)):
        return plain
    cells = [[_as_python(cell) for cell in column.tolist()] for column in columns]
    levels = sorted({cell for column in cells for cell in column})
    converted = _distinct_numbers(levels)
    place = {level: number for number, level in enumerate(levels)}
    return [converted[[place[cell] for cell in column]] for column in cells]


def _with_a_missing_value(columns: list[npt.NDArray[Any]]) -> list[npt.NDArray[Any]]:
    """Appends NaN or NaT to each column, for which integers must become floats."""
    if columns[0].dtype.kind in "biu":
        levels = np.unique(np.concatenate(columns))
        floats = _distinct_floats(levels)
        columns = [floats[np.searchsorted(levels, column)] for column in columns]
    dtype = columns[0].dtype
    missing = np.array(["NaT" if dtype.kind in "mM" else "nan"], dtype)
    return [np.concatenate([column, missing]) for column in columns]


def _as_python(number: Any) -> Any:
    """Python compares integers, floats and decimals exactly; NumPy rounds first."""
    return number.item() if isinstance(number, np.generic) else number


def _distinct_numbers(rising: list[Any]) -> npt.NDArray[Any]:
    if all(isinstance(number, numbers.Integral) for number in rising):
        for limits in (np.iinfo("int64"), np.iinfo("uint64")):
            if limits.min <= rising[0] and rising[-1] <= limits.max:
                return np.array(rising, limits.dtype)
    return _distinct_floats(np.array(rising, object))


def _distinct_floats(rising: npt.NDArray[Any]) -> npt.NDArray[np.floating[Any]]:
    """The nearest floats that still rise strictly; float64, if that is wide enough."""
    floats = rising.astype(np.longdouble)
    for i in np.flatnonzero(floats[1:] <= floats[:-1]):
        while i + 1 < len(floats) and floats[i + 1] <= floats[i]:
            floats[i + 1] = np.nextafter(floats[i], np.inf)
            i += 1
    with np.errstate(over="ignore"):
        doubles = floats.astype(float)
    return doubles if (doubles == floats).all() else floats
