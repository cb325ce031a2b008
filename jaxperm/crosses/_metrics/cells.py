"""Numbering the cells of a cross, one column at a time. No two cells share a number."""

import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.sums import Axes, tally
from jaxperm._sorting.sort import argsort
from jaxperm.crosses._metrics.roc import number_runs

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
    top_cell, top_code = cells.max().astype(jnp.uint32), codes.max().astype(jnp.uint32)

    def one_key() -> tuple[Array, Array]:
        key = cells.astype(jnp.uint32) * (top_code + 1) + codes.astype(jnp.uint32)
        order = argsort(key)
        return order, number_runs(key[order])

    def two_keys() -> tuple[Array, Array]:
        order = argsort(cells)
        order = order[argsort(codes[order])]
        return order, number_runs(codes[order], cells[order])

    # Unsigned codes can arrive as negative numbers.
    fits = (codes.min() >= 0) & (codes.max() < 2**31 - 1)
    fits &= top_cell < jnp.uint32(2**32 - 1) // (top_code + 1)
    return lax.cond(fits, one_key, two_keys)


def number_pairs(cells: Array, codes: Array) -> Array:
    """Numbers from 0, with no gaps, for the distinct pairs of a cell and a code."""
    order, numbers = sort_by_pair(cells, codes)
    return jnp.zeros_like(numbers).at[order].set(numbers, unique_indices=True)
