"""The best order of a few items, by a dynamic program over subsets."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.xla import look_up, vary_with
from jaxperm._sorting.sort import argsort

MOST_ITEMS = 16


def best_order(margins: Array) -> Array:
    """The items by position, for `margins` = p - pᵀ, in O(2ⁿ n)."""
    return _best_order(margins).astype(jnp.int32)


@jax.jit
@bounded_under_vmap(lambda margins: len(margins) << len(margins))
def _best_order(margins: Array) -> Array:
    n = len(margins)
    # What each item loses by coming after a subset, for each half of the subset's bits.
    low_bits = n // 2
    low, high = map(_subset_sums, jnp.split(jnp.maximum(margins, 0).T, [low_bits]))
    bits = (1 << jnp.arange(n, dtype=jnp.int32))[None]

    def by_last_item(least: Array, subsets: Array) -> Array:
        """The least cost of each subset, with each of its items last."""
        lost = low[subsets & (2**low_bits - 1)] + high[subsets >> low_bits]
        rest = look_up(least, subsets[:, None] & ~bits)
        return jnp.where(subsets[:, None] & bits, rest + lost, jnp.inf)

    by_size = argsort(lax.population_count(jnp.arange(2**n, dtype=jnp.int32)))
    sizes = jnp.array([math.comb(n, size) for size in range(n)], jnp.int32)

    def solve(least: Array, first: Array) -> tuple[Array, None]:
        # The slice may reach larger subsets, which a later step puts right.
        subsets = lax.dynamic_slice_in_dim(by_size, first, math.comb(n, n // 2))
        return least.at[subsets].set(by_last_item(least, subsets).min(axis=1)), None

    blank = vary_with(jnp.zeros(2**n, margins.dtype), margins)
    least, _ = lax.scan(solve, blank, sizes.cumsum(dtype=jnp.int32))

    def take_last(subset: Array, _: None) -> tuple[Array, Array]:
        # Of equally good items, the one with the highest number goes last.
        item = (
            n - 1 - lax.argmin(by_last_item(least, subset[None])[0, ::-1], 0, jnp.int32)
        )
        return subset - (1 << item), item

    everything = vary_with(jnp.int32(2**n - 1), margins)
    _, order = lax.scan(take_last, everything, length=n, reverse=True)
    return order.astype(margins.dtype)


def _subset_sums(rows: Array) -> Array:
    """The sum of each subset of the rows, by the subset's bits."""
    subsets, bits, _ = jnp.indices((2 ** len(rows), len(rows), 1), jnp.int32)
    return jnp.where(subsets >> bits & 1, rows[None], 0).sum(axis=1)
