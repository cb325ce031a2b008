"""Counting inversions with a bitonic merge sort, in O(n log² n).

Sequences stand side by side as the columns, or lanes, of an array, so each stage of
the network is a minimum or maximum of whole rows. Position i always meets position
i XOR mask, and the smaller value always goes first. So one compiled stage serves
for every mask, and a partner past the end is skipped with no padding.

During a merge, the low bit of each key marks the right half. Each inversion between
the halves moves one marked key one place forward, so the positions of the marks
after the merge give the count.
"""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._base.xla import keep_threads, take_rows
from jaxperm._pairs.count import digits


def key_dtype(n: int) -> DTypeLike:
    """The narrowest type for a position and its mark."""
    return jnp.uint16 if n <= 2**15 else jnp.uint32


def inversions(ranks: Array) -> Array:
    """For each column of `(n, lanes)` ranks, the i < j with ranks[i] > ranks[j]."""
    n = len(ranks)
    keys = ranks.astype(key_dtype(n)) << 1
    position = jnp.arange(n, dtype=keys.dtype)[:, None]

    def merge(level: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        keys, places = state
        half = 1 << level
        keys = keys >> 1 << 1 | position >> level.astype(keys.dtype) & 1

        def mask(stage: Array) -> Array:
            return jnp.where(stage == 0, 2 * half - 1, half >> stage)

        def two_stages(step: Array, keys: Array) -> Array:
            # XLA fuses the two into one pass. A stage past the last has mask 0.
            step = keep_threads(step)
            return _stage(_stage(keys, mask(2 * step)), mask(2 * step + 1))

        keys = lax.fori_loop(jnp.int32(0), level // 2 + 1, two_stages, keys)
        place = position & (2 * half - 1).astype(keys.dtype)
        return keys, places + (keys & 1) * place

    levels = (n - 1).bit_length()
    _, places = lax.fori_loop(
        jnp.int32(0), jnp.int32(levels), merge, (keys, jnp.zeros_like(keys))
    )
    before = digits.constant(_marked_places(n, levels), n)
    return before[None] - digits.total(places.astype(jnp.int32), n)


def _marked_places(length: int, levels: int) -> int:
    """The sum of the marked keys' places in their merges, if there is no inversion."""
    places = 0
    for half in (1 << level for level in range(levels)):
        whole, rest = divmod(length, 2 * half)
        for merges, size in ((whole, 2 * half), (1, max(rest, half))):
            places += merges * (digits.num_pairs(size) - digits.num_pairs(half))
    return places


def _stage(keys: Array, mask: Array) -> Array:
    row = jnp.arange(len(keys), dtype=jnp.uint32)
    partner = row ^ mask.astype(jnp.uint32)
    partner = jnp.where(partner < len(keys), partner, row)
    # JAX 0.10 vectorises this only if both operands are gathered.
    own, other = take_rows(keys, row), take_rows(keys, partner)
    # The minimum of the complements is the complement of the maximum.
    flip = jnp.where(row < partner, keys.dtype.type(0), ~keys.dtype.type(0))[:, None]
    return jnp.minimum(own ^ flip, other ^ flip) ^ flip
