"""Dominance sums in O(n log n), by halving x's positions one bit at a time.

With the items in y's order, one running sum gives the pairs whose positions in x
first differ at the top bit. A stable split on that bit leaves two such problems.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.xla import scatter_rows, take_rows
from jaxperm._pairs.dominance.samples import Combine, WeightedSamples


def gram(
    x: WeightedSamples, y: WeightedSamples, combine: Combine, items_per_step: int
) -> Array:
    """The `(m, p)` dominance sums for x `(m, n)` and y `(p, n)`."""
    pair = jax.checkpoint(lambda a, b: _pair(a, b, combine), prevent_cse=False)
    if 1 < len(x.items) * len(y.items) <= items_per_step // x.items.shape[-1]:
        return jax.vmap(jax.vmap(pair, (None, 0)), (0, None))(x, y)
    return lax.map(lambda a: lax.map(lambda b: pair(a, b), y), x)


def _pair(x: WeightedSamples, y: WeightedSamples, combine: Combine) -> Array:
    n = len(x.items)
    index = jnp.arange(n, dtype=jnp.int32)
    # Each sample breaks its ties against the other, so that no tied pair agrees.
    _, falling_y, items = lax.sort((x.start, -y.start, index), num_keys=2)
    _, falling_x = lax.sort((-falling_y, -index), num_keys=2)
    earlier = take_rows(x.earlier * y.earlier, items)
    later = take_rows(combine(x.later, y.later), items)

    def split(positions: Array, bit: Array) -> tuple[Array, Array]:
        first = index >> (bit + 1) << (bit + 1)

        def before_in_group(values: Array) -> Array:
            sums = jnp.pad(jnp.cumsum(values, dtype=values.dtype), (1, 0))
            return sums[:-1] - take_rows(sums, first)

        low = (positions >> bit & 1) == 0
        below = before_in_group(jnp.where(low, take_rows(earlier, positions), 0))
        total = jnp.where(low, 0, take_rows(later, positions) * below).sum()
        lows = before_in_group(low.astype(jnp.int32))
        places = jnp.where(low, first + lows, index + (1 << bit) - lows)
        return scatter_rows(places, positions), total

    bits = jnp.arange((n - 1).bit_length(), dtype=jnp.int32)
    return lax.scan(split, -falling_x, bits, reverse=True)[1].sum()
