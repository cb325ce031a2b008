"""Counts and sums that stay accurate over millions of rows."""

import functools
import itertools
import math
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.floats import exponent, power_of_two
from jaxperm._base.linear import linear
from jaxperm._base.xla import dot, look_up, vary_with

# The mesh axes over which rows are sharded, inside `shard_map`.
Axes: TypeAlias = tuple[str, ...]
# A number to twice the digits: the nearest float, and what is left.
Wide: TypeAlias = tuple[Array, Array]

_BITS = 30
_TOLERANCE = 2**-20
# A plain float32 sum of this many terms keeps four digits at worst.
_MOST_PLAIN_TERMS = 2**11


def tally(index: Array, weights: Array | None, size: int, axes: Axes = ()) -> Array:
    """The weight that falls on each of `size` places; int32 counts if there is none.

    An index out of range, negative ones included, is left out.

    A float32 sum of ones stops at 2**24, and drifts long before. So the leading bits
    of the weights are summed as integers, and only what is left as floats.
    """

    def add(values: Array) -> Array:
        table = jnp.zeros(size, values.dtype)
        table = table.at[index].add(values, mode="drop", wrap_negative_indices=False)
        return lax.psum(table, axes)

    if weights is None:
        return add(jnp.ones_like(index, jnp.int32))
    rows = len(index) * lax.axis_size(axes)
    limits = jnp.finfo(weights.dtype)
    error, total = min(rows * float(limits.eps) / 2, 1), jnp.zeros(size, weights.dtype)
    while error > _TOLERANCE:
        rest = lax.stop_gradient(jnp.where(jnp.isfinite(weights), weights, 0))
        largest = exponent(lax.psum(jnp.abs(rest).sum(), axes))
        least = jnp.maximum(largest - _BITS, limits.minexp)
        unit, per_unit = (power_of_two(e, weights.dtype) for e in (least, -least))
        units = jnp.trunc(rest * per_unit)
        total += add(units.astype(jnp.int32)).astype(weights.dtype) * unit
        weights -= units * unit
        error *= rows / 2**_BITS
    return total + add(weights)


def weighted_sum(weights: Array, rows: Array) -> Array:
    """`weights @ rows` in stretches, since one long product would drift."""
    if len(rows) <= _MOST_PLAIN_TERMS:
        return dot(weights, rows)
    size = math.isqrt(len(rows))
    extra = -len(rows) % size
    weights = jnp.pad(weights, (0, extra)).reshape(-1, size)
    rows = jnp.pad(rows, [(0, extra), (0, 0)]).reshape(len(weights), size, -1)
    # Otherwise XLA would join the two sums again.
    return lax.optimization_barrier(jax.vmap(dot)(weights, rows)).sum(axis=0)


def add_exactly(a: Array, b: Array) -> tuple[Array, Array]:
    """a + b, and the error of rounding it (Knuth's two-sum)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def add_wide(a: Wide, b: Wide) -> Wide:
    high, error = add_exactly(a[0], b[0])
    return add_exactly(high, error + (a[1] + b[1]))


def multiply_wide(a: Array, b: Array) -> Wide:
    floats = jnp.finfo(a.dtype)

    def halves(values: Array) -> list[Array]:
        """Two parts whose digits are so few that their products are exact."""
        high = lax.reduce_precision(values, floats.nexp, floats.nmant // 2)
        return [high, values - high]

    products = (u * v for u, v in itertools.product(halves(a), halves(b)))
    return functools.reduce(add_wide, ((p, jnp.zeros_like(p)) for p in products))


def divide_wide(a: Wide, b: Wide) -> Wide:
    high = a[0] / b[0]
    rest, _ = add_wide(a, multiply_wide(-high, b[0]))
    return add_exactly(high, (rest - high * b[1]) / b[0])


def wide_weighted_sum(
    weights: Array, low: Array | None, rows: Array, axes: Axes
) -> Wide:
    """`(weights + low) @ rows`, to twice the digits."""

    def total(high: Array, low: Array) -> Wide:
        return lax.reduce((high, low), (weights.dtype.type(0),) * 2, add_wide, [0])

    rows = rows.astype(weights.dtype)
    terms = multiply_wide(weights[:, None], rows)
    if low is not None:
        terms = add_wide(terms, (low[:, None] * rows, jnp.zeros_like(rows)))
    sums = total(*terms)
    return total(*lax.all_gather(sums, axes, to="invarying")) if axes else sums


def sum_by(index: Array, values: Array, size: int) -> Array:
    """`tally` of `(m,)` values for an index in range, accurate in forward mode too."""
    if len(index) <= _MOST_PLAIN_TERMS:
        return jax.ops.segment_sum(values, index, size)
    return _sum_by(index, vary_with(values, index), size)


def spread(table: Array, places: Array) -> Array:
    """`look_up`, with a gradient that stays accurate however often a place occurs."""
    if (places.size if table.ndim == 1 else places.shape[-1]) <= _MOST_PLAIN_TERMS:
        return look_up(table, places)
    if table.ndim > 1:
        return jax.vmap(spread)(table, places)
    return _spread(vary_with(table, places), places)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _sum_by(index: Array, values: Array, size: int) -> Array:
    return tally(index.ravel().astype(jnp.int32), values.ravel(), size)


@_sum_by.defjvp
def _sum_by_jvp(size: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    sums = _sum_by(*primals, size)
    return sums, linear(
        lambda index, values: _sum_by(index, values, size),
        lambda index, table: _spread(table, index),
        primals[0],
        tangents[1],
        like=sums,
    )


@jax.custom_jvp
def _spread(table: Array, places: Array) -> Array:
    return look_up(table, places)


@_spread.defjvp
def _spread_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    values, size = _spread(*primals), len(primals[0])
    return values, linear(
        lambda places, table: _spread(table, places),
        lambda places, values: _sum_by(places, values, size),
        primals[1],
        tangents[0],
        like=values,
    )
