"""Counts and sums by cell that stay accurate over millions of rows."""

from typing import TypeAlias

import jax.numpy as jnp
from jax import Array, lax

# The mesh axes over which rows are sharded, inside `shard_map`.
Axes: TypeAlias = tuple[str, ...]

_BITS = 30
_TOLERANCE = 2**-20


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
        rest = lax.stop_gradient(weights)
        _, exponent = jnp.frexp(lax.psum(jnp.abs(rest).sum(), axes))
        exponent = jnp.maximum(exponent - _BITS, limits.minexp)
        unit, per_unit = (
            jnp.ldexp(weights.dtype.type(1), e) for e in (exponent, -exponent)
        )
        units = jnp.trunc(rest * per_unit)
        total += add(units.astype(jnp.int32)).astype(weights.dtype) * unit
        weights -= units * unit
        error *= rows / 2**_BITS
    return total + add(weights)
