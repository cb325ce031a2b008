"""Counting inversions with one sort for each level of a merge sort.

This is for an accelerator with too few keys to fill the many passes of `network`.
Pairs within a short run are compared directly. Each level above that marks the right
half of every merge and sorts, as the network does; but a sort needs no sorted halves,
so the levels do not wait for each other, and there is no loop.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxperm._pairs import network, wide

_RUN = 128


def inversions(ranks: Array) -> Array:
    """For each column of `(n, lanes)` ranks, the i < j with ranks[i] > ranks[j]."""
    n, lanes = ranks.shape
    ranks = ranks.T.astype(network.key_dtype(n))

    def in_groups(size: int) -> Array:
        """`(lanes, groups, size)`, with padding that is in no inversion."""
        padded = jnp.pad(ranks, [(0, 0), (0, -n % size)], constant_values=n - 1)
        return padded.reshape(lanes, -1, size)

    def by_position(counts: Array) -> Array:
        # Padding sorts last, and has no count.
        return counts.reshape(lanes, -1)[:, :n]

    runs = in_groups(min(n, _RUN))
    place = jnp.arange(runs.shape[-1], dtype=jnp.int32)
    earlier = (place[:, None] < place[None, :])[None, None]
    inverted = earlier & (runs[..., :, None] > runs[..., None, :])
    counts = by_position(inverted.sum(axis=-2, dtype=jnp.int32))
    half = _RUN
    while half < n:
        merges = in_groups(min(2 * half, n))
        place = lax.broadcasted_iota(jnp.int32, merges.shape, 2)
        marked = place >= half
        keys = lax.sort(merges << 1 | marked.astype(merges.dtype), is_stable=False)
        # Each inversion between the halves moves one mark one place forward.
        counts += by_position(
            place * (marked.astype(jnp.int32) - (keys & 1).astype(jnp.int32))
        )
        half *= 2
    return wide.total(counts.T, n)
