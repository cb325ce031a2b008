"""Discordant pairs of permutations, from a grid of blocks.

Each permutation is cut into blocks of consecutive positions. Two items that share a
block of either permutation are compared directly. For all the others, block numbers
alone decide, and one sum over the grid of blocks counts them. That is O(n^(4/3)) work
for a pair, but nearly all of it is comparisons of whole rows of narrow integers, with
no sort and no chain of passes.

A block is a column, so that a row holds one item of every block.
"""

import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._pairs import wide
from jaxperm._positions import scatter_rows
from jaxperm._steps import ceil_div, histogram, take_from_rows, take_rows, unfused

# Rows are compared this many against this many, in registers.
_TILE = 8
# XLA leaves the rest of a row as scalar code.
_VECTOR = 32
# Up to here a block's number is a byte, and comparing with each beats a scatter.
_MOST_BLOCKS_TO_COMPARE = 256
# More rows in one expression take long to compile, and 128 would overflow a byte.
_MOST_UNROLLED = 64
# Tiles are added this many at a time before they are reduced.
_FOLD = 8
_MOST_IN_A_SUM = 2**31 - 1
# So that _VECTOR cells of the grid, and the pairs of two blocks, fit that sum.
_MOST_HEIGHT = 8000
_MOST_CELLS_PER_ITEM = 4
# Beyond this, columns are compared a vector at a time, which bounds the memory.
_MOST_ITEMS_AT_ONCE = 2**21


class Blocked(NamedTuple):
    """Permutations, padded with fixed points to whole blocks.

    Attributes:
      items: `(m, height, blocks)`, the item at each position.
      positions: `(m, height * blocks)`, the position of each item, from `_narrow`.
      blocks: likewise, the block of each item.
    """

    items: Array
    positions: Array
    blocks: Array

    def position_of(self, samples: Array, items: Array) -> Array:
        """Where permutation `samples[k]` has `items[k, ...]`."""
        return _widen(
            take_from_rows(self.positions, samples, items), self.positions.shape[1]
        )


def pair_time(n: int) -> float:
    """The estimated nanoseconds for one pair of permutations."""
    return _time(*_layout(n))


def _time(height: int, blocks: int) -> float:
    """Nanoseconds, fitted to timings on two AVX2 cores."""
    size = height * blocks
    direct = height * (0.008 if size <= 2**16 else 0.016)
    if blocks <= _MOST_BLOCKS_TO_COMPARE:
        cell = 0.4 + 0.1 * (height // _unrolled(height))
        return size * (1.2 + direct + 0.004 * height + 0.01 * blocks) + cell * blocks**2
    return size * (8 + direct + 0.008 * height) + 2.5 * blocks**2


def _unrolled(height: int) -> int:
    return max(rows for rows in range(1, _MOST_UNROLLED + 1) if height % rows == 0)


@functools.cache
def _layout(n: int) -> tuple[int, int]:
    """The height of a block and the number of blocks, for the least time."""
    # Long rows whose length is a power of two would all share a few cache lines.
    longer = range(_MOST_BLOCKS_TO_COMPARE + _VECTOR, 2**15, 2 * _VECTOR)
    counts = [*range(_VECTOR, longer.start, _VECTOR), *longer]
    layouts = [(ceil_div(n, blocks * _TILE) * _TILE, blocks) for blocks in counts]
    allowed = (
        (height, blocks)
        for height, blocks in layouts
        if blocks / _MOST_CELLS_PER_ITEM <= height <= _MOST_HEIGHT
    )
    return min(allowed, key=lambda layout: _time(*layout))


def cut(items: Array) -> Blocked:
    """Cuts `(m, n)` lists of items by position into blocks."""
    m, n = items.shape
    height, blocks = _layout(n)
    size = height * blocks
    position = lax.broadcasted_iota(jnp.int32, (m, size), 1)
    items = jnp.concatenate([items, position[:, n:]], axis=1)
    by_item = scatter_rows(items, position)
    return Blocked(
        items.astype(np.min_scalar_type(size - 1)).reshape(m, blocks, height).mT,
        _narrow(by_item, size),
        _block_of(by_item, height, blocks),
    )


def discordant(table: Blocked, x: Array, y: Array, n: int) -> Array:
    """The pairs that permutations `x[k]` and `y[k]` of `table` order differently."""
    _, height, blocks = table.items.shape
    # Each is laid out in the blocks of the other permutation.
    y_positions, x_blocks = lax.optimization_barrier(
        (
            take_from_rows(table.positions, y, take_rows(table.items, x)),
            take_from_rows(table.blocks, x, take_rows(table.items, y)),
        )
    )
    y_blocks = _block_of(_widen(y_positions, height * blocks), height, blocks)
    # An item of x's block a that y puts before its block b is discordant with an item
    # of b that x puts before a.
    of_a, of_b = lax.optimization_barrier(
        (_count_below(y_blocks), _count_below(x_blocks))
    )
    rows = blocks if (blocks + 1) * height**2 <= _MOST_IN_A_SUM else _VECTOR
    across = of_a.astype(jnp.int32) * of_b.mT.astype(jnp.int32)
    counts = across.reshape(len(x), -1, rows, blocks).sum(axis=2, dtype=jnp.int32)
    # A pair that shares both its blocks has equal `x_blocks`, and so counts once.
    within = _inversions(y_positions, x_blocks)
    counts = jnp.concatenate([counts[:, 0] + within, lax.collapse(counts[:, 1:], 1)], 1)
    return wide.total(counts.T, n)


def _narrow_type(limit: int) -> np.iinfo:
    return np.iinfo(np.min_scalar_type(-ceil_div(limit, 2)))


def _narrow(values: Array, limit: int) -> Array:
    """Shifts values below `limit` into the least signed type: CPUs compare those."""
    narrow = _narrow_type(limit)
    return (values + narrow.min).astype(narrow.dtype)


def _widen(values: Array, limit: int) -> Array:
    return values.astype(jnp.int32) - jnp.int32(_narrow_type(limit).min)


def _block_of(positions: Array, height: int, blocks: int) -> Array:
    return _narrow(lax.div(positions, jnp.int32(height)), blocks)


def _sum(terms: Iterable[Array]) -> Array:
    return functools.reduce(lax.add, terms)


@jax.jit
def _count_below(numbers: Array) -> Array:
    """`[k, b, column]`: how many of a column's block numbers are below b."""
    pairs, height, blocks = numbers.shape
    if blocks > _MOST_BLOCKS_TO_COMPARE:
        pair, _, column = jnp.indices(numbers.shape, jnp.int32, sparse=True)
        cell = (_widen(numbers, blocks) * pairs + pair) * blocks + column
        counts = histogram(cell, (blocks, pairs, blocks), jnp.int16)
        _, below = lax.scan(lambda s, c: (s + c, s), jnp.zeros_like(counts[0]), counts)
        return below.swapaxes(0, 1)

    def compare(numbers: Array) -> Array:
        limits = _narrow(jnp.arange(blocks, dtype=jnp.int32), blocks)[None, :, None]
        return _sum(
            lax.convert_element_type(lax.lt(row, limits), jnp.int8)
            for row in jnp.split(numbers, numbers.shape[1], axis=1)
        )

    rows = _unrolled(height)
    parts = unfused(compare, numbers.reshape(-1, rows, blocks))
    parts = parts.reshape(pairs, height // rows, blocks, blocks).astype(jnp.int16)
    return _sum(jnp.unstack(parts, axis=1))


def _inversions(*keys: Array) -> Array:
    """For each column of `(pairs, height, blocks)`, the i < j with key i > key j.

    The counts of several arrays of keys are added.
    """
    pairs, height, blocks = keys[0].shape
    if height * blocks > _MOST_ITEMS_AT_ONCE:
        strips = [
            jnp.moveaxis(k.reshape(pairs, height, -1, _VECTOR), 2, 0) for k in keys
        ]
        counts = lax.map(lambda strip: _inversions(*strip), strips)
        return counts.swapaxes(0, 1).reshape(pairs, blocks)

    def fold(*tiles: Array) -> Array:
        parts = (jnp.split(t.astype(jnp.int16), _FOLD, axis=1) for t in tiles)
        return _sum(itertools.chain(*parts))

    # Adding slices is several times quicker than a reduction.
    tiles = [unfused(_inversions_by_tile, k) for k in keys]
    return unfused(fold, *tiles).sum(axis=1, dtype=jnp.int32)


def _inversions_by_tile(keys: Array) -> Array:
    """`(pairs, tiles, blocks)`: each set of `_TILE` rows against each from it on."""
    pairs, height, _ = keys.shape
    tiles = np.array(np.triu_indices(height // _TILE), np.uint32) * _TILE
    upper, lower = np.pad(tiles, [(0, 0), (0, -tiles.shape[1] % _FOLD)])
    top = jnp.arange(pairs, dtype=jnp.uint32)[:, None] * height
    firsts, seconds = (
        [
            take_rows(lax.collapse(keys, 0, 2), top + (tile + row)[None])
            for row in range(_TILE)
        ]
        for tile in (upper, lower)
    )
    above, rest = (
        _sum(
            lax.convert_element_type(lax.gt(first, second), keys.dtype)
            for i, first in enumerate(firsts)
            for j, second in enumerate(seconds)
            if (i < j) == is_above
        )
        for is_above in (True, False)
    )
    # Padding counts nothing, and a tile of rows against itself has each pair twice.
    real, distinct = (
        -flags.astype(keys.dtype)[None, :, None]
        for flags in (np.arange(len(upper)) < tiles.shape[1], upper != lower)
    )
    return ((above & real) + (rest & distinct)).astype(jnp.int8)
