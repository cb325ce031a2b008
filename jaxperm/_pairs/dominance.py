"""Grams of dominance sums, which are the kernel trick for weights of low rank."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._keys import Orders
from jaxperm._pairs import blocks, halving
from jaxperm._pairs.tiles import Tiling, even_size
from jaxperm._pairs.weighted import Combine, Weighted
from jaxperm._pairs.windows import sum_over
from jaxperm._positions import positions_like, sort_items, sort_together

# Blocks grow as n^(4/3), but are the faster up to here.
MOST_ITEMS_FOR_BLOCKS = 2**19
_MOST_LANES = 32
_ITEMS_PER_TILE = 2**21


class _Side(NamedTuple):
    items: Array
    position: Array
    start: Array


def gram(
    x: Orders,
    y: Orders | None,
    left: Array,
    right: Array,
    combine: Combine = jnp.multiply,
) -> Array:
    """Σ U[σx(i), σx(j)] U[σy(i), σy(j)] over concordant pairs, for U = left @ right.T.

    Args:
      x: orders `(m, n)`.
      y: orders `(p, n)`, or `None` for x.
      left: `(n, r)` weights by position. The sum is r² dominance sums.
      right: the same.
      combine: joins x's and y's `right` weights, in place of their product.
    """
    n, rank = left.shape
    shape = x.shape[0], (y or x).shape[0]
    if 0 in (*shape, rank, n - 1):
        return jnp.zeros(shape, left.dtype)
    algorithm = blocks.gram if n <= MOST_ITEMS_FOR_BLOCKS else halving.gram
    most = min(_MOST_LANES, _ITEMS_PER_TILE // n) if algorithm is blocks.gram else 1
    x, y = jax.tree.map(lambda leaf: leaf[None], (x, y))
    tiling = Tiling.of(x, y, lambda m: even_size(m, most, 8 if min(m, most) > 8 else 1))
    if y is not None and tiling.num_tiles == 1:
        x, y = sort_together(x, y)
    rows = _sort(tiling.split(x, 0))
    columns = rows if y is None else _sort(tiling.split(y, 1))

    def weigh(side: _Side, strip: Array, factor: Array) -> Weighted:
        items, position, start = (part[strip] for part in side)
        return Weighted(
            items, position, start, left[:, factor][start], right[:, factor][start]
        )

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(tiles: Array) -> Array:
        row, column = tiling.strips(tiles[0])

        def term(number: Array) -> Array:
            x_factor, y_factor = jnp.divmod(number, rank)
            return algorithm(
                weigh(rows, row, x_factor), weigh(columns, column, y_factor), combine
            )

        return sum_over(term, jnp.arange(rank**2, dtype=jnp.int32))[None]

    return tiling.map(step, 1)[0]


def squares(x: Orders, left: Array, right: Array) -> Array:
    """The diagonal of `gram(x, None, left, right)`, in O(n r²) for each sample."""
    start = sort_items(x).start
    earlier, later = left.T[:, start], right.T[:, start]

    def term(number: Array) -> Array:
        a, b = jnp.divmod(number, len(earlier))
        sums = jnp.pad(jnp.cumsum(earlier[a] * earlier[b], axis=1), [(0, 0), (1, 0)])
        return (later[a] * later[b] * jnp.take_along_axis(sums, start, axis=1)).sum(
            axis=1
        )

    return sum_over(term, jnp.arange(len(earlier) ** 2, dtype=jnp.int32))


def _sort(orders: Orders) -> _Side:
    ordered = sort_items(orders)
    position = ordered.by_item(positions_like(orders.keys))
    return _Side(ordered.items, position, ordered.by_item(ordered.start))
