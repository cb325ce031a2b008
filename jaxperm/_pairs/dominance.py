"""Grams of dominance sums, which are the kernel trick for weights of low rank."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._keys import Orders
from jaxperm._pairs import blocks, halving
from jaxperm._pairs.platforms import by_platform
from jaxperm._pairs.tiles import Tiling
from jaxperm._pairs.weighted import Combine, Weighted
from jaxperm._pairs.windows import sum_over
from jaxperm._positions import positions_like, sort_items, sort_together
from jaxperm._steps import even_size

# Blocks grow as n^(4/3), but are the faster up to here.
MOST_ITEMS_FOR_BLOCKS = 2**19
_MOST_LANES = 32
_ITEMS_PER_TILE = 2**21
ITEMS_PER_STEP = 2**17
_ACCELERATOR_LANES = 128
ACCELERATOR_ITEMS_PER_STEP = 2**22


class _Plan(NamedTuple):
    tiling: Tiling
    items_per_step: int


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
    *,
    cpu: bool | None = None,
) -> Array:
    """Σ U[σx(i), σx(j)] U[σy(i), σy(j)] over concordant pairs, for U = left @ right.T.

    Args:
      x: orders `(m, n)`.
      y: orders `(p, n)`, or `None` for x.
      left: `(n, r)` weights by position. The sum is r² dominance sums.
      right: the same.
      combine: joins x's and y's `right` weights, in place of their product.
      cpu: whether this runs on a CPU, if the caller has already chosen by platform.
    """
    n, rank = left.shape
    shape = x.shape[0], (y or x).shape[0]
    if 0 in (*shape, rank, n - 1):
        return jnp.zeros(shape, left.dtype)
    x, y = jax.tree.map(lambda leaf: leaf[None], (x, y))

    def run(plan: _Plan) -> Array:
        return _gram(x, y, left, right, combine, plan)

    small, large = (_plan(x, y, cpu=flag) for flag in (True, False))
    if cpu is None:
        return by_platform(run, small, large)
    return run(small if cpu else large)


def _plan(x: Orders, y: Orders | None, *, cpu: bool) -> _Plan:
    n = x.shape[-1]
    items = ITEMS_PER_STEP if cpu else ACCELERATOR_ITEMS_PER_STEP
    if n > MOST_ITEMS_FOR_BLOCKS:
        most = 1 if cpu else math.isqrt(items // n)
    elif cpu:
        most = min(_MOST_LANES, _ITEMS_PER_TILE // n)
    else:
        most = max(min(_ACCELERATOR_LANES, items // n), math.isqrt(items // n))
    multiple = 8 if most > 8 and n <= MOST_ITEMS_FOR_BLOCKS else 1
    tiling = Tiling.of(x, y, lambda m: even_size(m, most, multiple if m > 8 else 1))
    if tiling.tile == (1, 1):
        return _Plan(tiling, n)
    # Room for the rounding up of a tile, which should still be one step.
    return _Plan(tiling, min(items if cpu else 2 * items, math.prod(tiling.tile) * n))


def _gram(
    x: Orders,
    y: Orders | None,
    left: Array,
    right: Array,
    combine: Combine,
    plan: _Plan,
) -> Array:
    (n, rank), tiling = left.shape, plan.tiling
    algorithm = blocks.gram if n <= MOST_ITEMS_FOR_BLOCKS else halving.gram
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
                weigh(rows, row, x_factor),
                weigh(columns, column, y_factor),
                combine,
                plan.items_per_step,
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
