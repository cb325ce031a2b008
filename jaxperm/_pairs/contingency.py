"""Pair counts for samples with few distinct values, from their contingency table.

Counting each item in the cell of its two levels is O(n). Running sums then give each
cell the items in the two corners on its left. They stop at the last level in use.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxperm._pairs import grid, wide
from jaxperm._positions import Sorted
from jaxperm._steps import even_size, histogram, map_in_steps, take_rows

# Clearing a larger table would take longer than filling it.
_MOST_CELLS_PER_ITEM = 8
_MOST_CELLS = 2**22
_CELLS_PER_STEP = 2**18


def _side(n: int) -> int:
    # On tied data `grid` runs four times, and a cell takes about 4 ns.
    cells = min(int(grid.pair_time(n)), _MOST_CELLS_PER_ITEM * n, _MOST_CELLS)
    # An odd multiple of 16, so that a column is spread over the cache.
    return math.isqrt(cells) // 32 * 32 + 16


def _most_levels(ordered: Sorted) -> Array:
    return ordered.opens_block.sum(axis=1, dtype=jnp.int32).max()


def fits(ordered: Sorted) -> Array:
    """Whether every sample has few enough distinct values."""
    return _most_levels(ordered) <= _side(ordered.start.shape[1])


def count(ordered: Sorted, x: Array, y: Array, untied: bool) -> list[Array]:
    """S and, if asked, the untied pairs, for samples `x[k]` and `y[k]`."""
    n, used = ordered.start.shape[1], _most_levels(ordered)
    levels = ordered.by_item(jnp.cumsum(ordered.opens_block, 1, jnp.int16) - 1)

    def step(numbers: Array) -> list[Array]:
        rows, columns = (take_rows(levels, take_rows(s, numbers)) for s in (x, y))
        return _sweep(_running_table(rows, columns, used), used, n, untied)

    size = even_size(len(x), _CELLS_PER_STEP // _side(n) ** 2)
    return map_in_steps(step, len(x), size)


def _running_table(rows: Array, columns: Array, used: Array) -> Array:
    """`[a, k, b]`: the items of pair k in column b, from row 0 to row a < `used`."""
    pairs, n = rows.shape
    side, pair = _side(n), jnp.arange(pairs, dtype=jnp.int32)[:, None]
    cell = (rows.astype(jnp.int32) * pairs + pair) * side + columns.astype(jnp.int32)
    table = histogram(cell, (side, pairs, side), jnp.int32)

    def add_row(a: Array, table: Array) -> Array:
        row = _at(table, a - 1, 0) + _at(table, a, 0)
        return lax.dynamic_update_index_in_dim(
            table, row, a, 0, allow_negative_indices=False
        )

    return lax.fori_loop(jnp.int32(1), used, add_row, table)


def _sweep(running: Array, used: Array, n: int, untied: bool) -> list[Array]:
    """Pairs the items of each column with those of the columns before it."""
    side, pairs, _ = running.shape
    in_use = jnp.arange(side, dtype=jnp.int32)[None] < used

    def previous_row(sums: Array) -> Array:
        return jnp.pad(sums[:, :-1], [(0, 0), (1, 0)])

    def add_column(
        b: Array, state: tuple[Array, list[wide.Digits]]
    ) -> tuple[Array, list[wide.Digits]]:
        before, totals = state
        column = lax.optimization_barrier(_at(running, b, 2).T)
        items = jnp.where(in_use, column - previous_row(column), 0)
        concordant = previous_row(before)
        discordant = _at(before, used - 1, 1)[:, None] - before
        partners = [concordant - discordant, concordant + discordant]
        return before + column, [
            wide.add_product(total, items, others)
            for total, others in zip(totals, partners, strict=False)
        ]

    blank = jnp.zeros_like(running, shape=(pairs, side))
    zeros = [[blank] * wide.num_digits(n)] * (1 + untied)
    _, totals = lax.fori_loop(jnp.int32(0), used, add_column, (blank, zeros))
    return [wide.total_of_digits([d.T for d in digits], n) for digits in totals]


def _at(array: Array, index: Array, axis: int) -> Array:
    return lax.dynamic_index_in_dim(
        array, index, axis, keepdims=False, allow_negative_indices=False
    )
