"""Numbering the cells of a cross, one column at a time. No two cells share a number."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax

from jaxperm.crosses._roc import number_runs
from jaxperm.crosses._tally import Axes, tally

_SMALLEST_TABLE = 2**10
# Past this, scattered writes miss the cache so often that a sort is quicker.
_LARGEST_TABLE = 2**22


def table_size(cells: int, rows: int) -> int | None:
    """Room for `cells` possible cells, or `None` if it is better to sort the rows.

    There are few sizes, since each compiles.
    """
    size, most = _SMALLEST_TABLE, largest_table(rows)
    while size < cells:
        size *= 4
    return min(size, most) if cells <= most else None


def largest_table(rows: int) -> int:
    return min(max(rows, _SMALLEST_TABLE), _LARGEST_TABLE)


def renumber(cells: Array, size: int, axes: Axes = ()) -> Array:
    """Closes the gaps between the cell numbers in use, which are all below `size`."""
    return (jnp.cumsum(tally(cells, None, size, axes) > 0, dtype=jnp.int32) - 1)[cells]


def sort_by_pair(cells: Array, codes: Array) -> tuple[Array, Array]:
    """An order of the rows that gathers equal pairs, and their pair numbers in it."""
    rows = jnp.arange(len(cells), dtype=jnp.int32)
    top_cell, top_code = cells.max().astype(jnp.uint32), codes.max().astype(jnp.uint32)

    def one_key() -> tuple[Array, Array]:
        key = cells.astype(jnp.uint32) * (top_code + 1) + codes.astype(jnp.uint32)
        key = lax.bitcast_convert_type(key, jnp.int32)
        key, order = lax.sort((key, rows), num_keys=1, is_stable=False)
        return order, number_runs(key)

    def two_keys() -> tuple[Array, Array]:
        # Two sorts on one key each are three times quicker than one sort on both.
        _, order = lax.sort((cells, rows), num_keys=1, is_stable=False)
        key, order = lax.sort((codes[order], order), num_keys=1, is_stable=True)
        return order, number_runs(key, cells[order])

    # Unsigned codes can arrive as negative numbers.
    fits = (codes.min() >= 0) & (codes.max() < 2**31 - 1)
    fits &= top_cell < jnp.uint32(2**32 - 1) // (top_code + 1)
    return lax.cond(fits, one_key, two_keys)


def number_pairs(cells: Array, codes: Array) -> Array:
    """Numbers from 0, with no gaps, for the distinct pairs of a cell and a code."""
    order, numbers = sort_by_pair(cells, codes)
    return jnp.zeros_like(numbers).at[order].set(numbers, unique_indices=True)


def without_gaps(codes: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Renumbers a host column's codes, of any size, as 0, 1, 2, ..."""
    codes = np.ascontiguousarray(codes)
    if (top := int(codes.max())) > 4 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    seen = np.zeros(top + 1, bool)
    seen[codes] = True
    return (np.cumsum(seen, dtype=np.int32) - 1)[codes]


def number_cells(codes: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Numbers the distinct rows of a host table from 0, in rising order."""
    cells = np.zeros(len(codes), np.int64)
    for column in codes.T:
        levels = without_gaps(column)
        cells = without_gaps(cells * (np.int64(levels.max()) + 1) + levels)
    return cells


def distinct_cells(
    codes: npt.NDArray[Any],
) -> tuple[npt.NDArray[Any], npt.NDArray[Any]]:
    """The distinct rows of a host table in rising order, and each row's number."""
    numbers = number_cells(codes)
    cells = np.empty((numbers.max() + 1, codes.shape[1]), codes.dtype)
    cells[numbers] = codes
    return cells, numbers


def find_cells(
    cells: npt.NDArray[Any], codes: npt.NDArray[Any]
) -> npt.NDArray[np.int32]:
    """The place in `cells` of each row of `codes`; `len(cells)` if it has none."""
    # Unsigned, since NumPy would join int64 and uint64 as floats.
    both = np.concatenate([cells, codes], dtype=np.uint64, casting="unsafe")
    known, numbers = np.split(number_cells(both), [len(cells)])
    place = np.full(len(both), len(cells), np.int32)
    place[known] = np.arange(len(cells))
    return place[numbers]
