"""Grams of dominance sums in pure JAX, a tile at a time."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.choices import choose
from jaxperm._base.steps import (
    by_platform,
    even_size,
    map_in_steps,
    on_cpu,
    step_bytes,
    sum_over,
)
from jaxperm._inputs.orders import Orders
from jaxperm._pairs import estimates, products
from jaxperm._pairs.dominance import buckets, halving
from jaxperm._pairs.dominance.samples import WeightedSamples, WeightFactors
from jaxperm._pairs.statistics import mark_nan
from jaxperm._pairs.tiles import Tiling
from jaxperm._sorting.sort import sort, starts

# The time of `buckets` grows as n^(4/3), but it is the faster up to here: on a CPU, by
# 6 to 12 times at 1,000 to 20,000 items.
_MOST_ITEMS_FOR_BUCKETS = 2**19
_MOST_LANES = 32
_ITEMS_PER_TILE = 2**21
_ACCELERATOR_LANES = 128


class _Plan(NamedTuple):
    tiling: Tiling
    items_per_step: int
    by_halving: bool


def gram(sides: list[WeightFactors], minimum: bool) -> Array:
    """`dominance_gram`, for x alone or for x and y, each with weights of its own."""
    x, y = sides[0].orders, sides[1].orders if len(sides) > 1 else None
    (m, n), passes = x.shape, len(sides[0].left) * len(sides[-1].left)
    batches = jax.tree.map(lambda leaf: leaf[None], (x, y))

    def plan() -> _Plan | None:
        shape = m, y.shape[0] if y else None, n
        fastest = "buckets" if n <= _MOST_ITEMS_FOR_BUCKETS else "halving"
        if not minimum and estimates.prefers_products(*shape, passes=passes):
            fastest = "products"
        if (algorithm := choose("dominance", fastest)) == "products" and not minimum:
            return None
        return _plan(*batches, by_halving=algorithm == "halving")

    def run(plan: _Plan | None) -> Array:
        if plan is None:
            return _by_products(sides)
        return _by_tiles(sides, minimum, plan)

    return mark_nan(by_platform(run, plan), x.has_nan, (y or x).has_nan)


def items_per_step() -> int:
    return step_bytes() // (128 if on_cpu() else 256)


def _by_products(sides: list[WeightFactors]) -> Array:
    def describe(side: WeightFactors) -> tuple[Array, list[Array], list[Array]]:
        start = starts(side.orders)
        return start, list(side.left[:, start]), list(side.right[:, start])

    def ordered(earlier: Any, later: Any) -> Array:
        weight = functools.reduce(jnp.add, map(jnp.multiply, earlier[1], later[2]))
        return (earlier[0] < later[0]).astype(weight.dtype) * weight

    x, *y = map(describe, sides)
    return products.gram(
        lambda a, b: [ordered(a, b), ordered(b, a)], x, y[0] if y else None
    ).gram


def _plan(x: Orders, y: Orders | None, *, by_halving: bool) -> _Plan:
    n, items, cpu = x.shape[-1], items_per_step(), on_cpu()
    if by_halving:
        most = 1 if cpu else math.isqrt(items // n)
    elif cpu:
        most = min(_MOST_LANES, _ITEMS_PER_TILE // n)
    else:
        most = max(min(_ACCELERATOR_LANES, items // n), math.isqrt(items // n))
    multiple = 8 if most > 8 and not by_halving else 1
    tiling = Tiling.of(x, y, lambda m: even_size(m, most, multiple if m > 8 else 1))
    if tiling.tile == (1, 1):
        return _Plan(tiling, n, by_halving)
    # Room for the rounding up of a tile, which should still be one step.
    return _Plan(
        tiling, min(items if cpu else 2 * items, math.prod(tiling.tile) * n), by_halving
    )


def _by_tiles(sides: list[WeightFactors], minimum: bool, plan: _Plan) -> Array:
    tiling, algorithm = plan.tiling, halving.gram if plan.by_halving else buckets.gram
    batches = jax.tree.map(lambda leaf: leaf[None], [side.orders for side in sides])
    strips = [
        sort(tiling.split(orders, k), "items", "position", "group_start_by_item")
        for k, orders in enumerate(batches)
    ]

    def weigh(k: int, strip: Array, factor: Array) -> WeightedSamples:
        items, position, start = (part[strip] for part in strips[k])
        earlier, later = (weights[factor][start] for weights in sides[k][1:])
        return WeightedSamples(items, position, start, earlier, later)

    def step(tiles: Array) -> Array:
        row, column = tiling.strips(tiles[0])

        def term(number: Array) -> Array:
            x_factor, y_factor = jnp.divmod(number, len(sides[-1].left))
            return algorithm(
                weigh(0, row, x_factor),
                weigh(-1, column, y_factor),
                jnp.minimum if minimum else jnp.multiply,
                plan.items_per_step,
            )

        terms = len(sides[0].left) * len(sides[-1].left)
        return sum_over(term, jnp.arange(terms, dtype=jnp.int32))[None]

    return tiling.assemble(map_in_steps(step, tiling.num_tiles, 1))[0]
