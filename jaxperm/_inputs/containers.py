"""Turns whatever holds data on the host into one NumPy array of the same order."""

import importlib.util
from typing import Any

import numpy as np
import numpy.typing as npt

from jaxperm._inputs import tables
from jaxperm._inputs.table_rows import as_numbers, may_be_rounded, times_as_numbers


def to_numpy(value: Any, name: str, by_order: bool) -> npt.NDArray[Any]:
    """An array that is real if `value` can be read as real numbers.

    With `by_order`, dates, durations and ordered categories are numbers too.
    """
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    tables.refuse_unreadable(value, name)
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        raise TypeError(f"`{name}` is a masked array; fill its masked entries first.")
    if _is_for_narwhals(value):
        array = _numbers(tables.from_frame(value, name), name, by_order)
        array = array.reshape(-1) if tables.is_series(value) else array
    else:
        array = _from_sequence(value, name)
    if array.dtype.kind not in "mM":
        return array
    if not by_order:
        raise TypeError(
            f"`{name}` must hold real numbers, but holds dates or durations, of which "
            "only the order can be used. Subtract a date, and divide by a duration."
        )
    return times_as_numbers(array)


def _is_for_narwhals(value: Any) -> bool:
    """Whether this is a frame or a series that NumPy alone might misread."""
    if (library := tables.library_of(value)) is None or not len(value):
        return False
    is_series = tables.is_series(value)
    if library == "pandas":
        types = {value.dtype} if is_series else set(value.dtypes)
        if any(str(t).startswith(("category", "dictionary")) for t in types):
            return True
        if len(types) == 1 and isinstance(types.pop(), np.dtype):
            return False
    # Frames of plain numbers need no extra, and may repeat a column's name.
    if not importlib.util.find_spec("narwhals"):
        return False
    if is_series:
        return not tables.holds_lists(value)
    names = tables.labels_of(value)[-1]
    return 0 < len(set(names)) == len(names)


def _from_sequence(value: Any, name: str) -> npt.NDArray[Any]:
    try:
        array = cells = np.asarray(value)
        if array.dtype == object:
            array = np.asarray(cells.tolist())
    except ValueError as error:
        raise ValueError(f"`{name}` has rows of unequal lengths.") from error
    is_guessed = cells.dtype == object or isinstance(value, list | tuple)
    if not is_guessed or not (array.dtype == object or may_be_rounded(array)):
        return array
    cells = np.asarray(cells.tolist() if cells.dtype == object else value, object)
    if any(cell is None for cell in cells.flat):
        raise TypeError(
            f"`{name}` must hold real numbers, but holds None. Write a missing value "
            "as NaN."
        )
    # NumPy leaves its own arrays of no axes as they are.
    flat = [cell[()] if isinstance(cell, np.ndarray) else cell for cell in cells.flat]
    column = np.fromiter(flat, object, len(flat))[:, None]
    return _numbers(tables.as_table(column, name), name, True).reshape(cells.shape)


def _numbers(table: tables.Table, name: str, by_order: bool) -> npt.NDArray[Any]:
    try:
        return as_numbers(table, table.names, name, by_order=by_order)
    except ValueError as error:
        raise TypeError(f"`{name}` must hold real numbers. {error}") from error
