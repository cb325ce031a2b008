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

from jaxperm._pairs import wide
from jaxperm._pairs.tiles import ceil_div, keep_threads, take_rows

_FOLDS = 128
_FOLD_MULTIPLE = 16


def key_dtype(n: int) -> DTypeLike:
    """The narrowest type for a position and its mark."""
    return jnp.uint16 if n <= 2**15 else jnp.uint32


def inversions(ranks: Array, *, cpu: bool = True) -> Array:
    """For each column of `(n, lanes)` ranks, the i < j with ranks[i] > ranks[j]."""
    n, lanes = ranks.shape
    rows, folds = n, 1
    keys = ranks.astype(key_dtype(n)) << 1
    if lanes == 1:
        # Fill the lanes with stretches of the one sequence. Padding sorts last.
        rows = 1 << (ceil_div(n, _FOLDS) - 1).bit_length()
        folds = ceil_div(n, rows * _FOLD_MULTIPLE) * _FOLD_MULTIPLE
        keys = jnp.pad(keys[:, 0], (0, rows * folds - n), constant_values=2 * (n - 1))
        keys = keys.reshape(folds, rows).T
    row, fold = (
        lax.broadcasted_iota(jnp.int32, (rows, folds), axis) for axis in (0, 1)
    )
    position = (fold * rows + row).astype(keys.dtype)

    def merge(level: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        keys, places = state
        half = 1 << level
        keys = keys >> 1 << 1 | position >> level.astype(keys.dtype) & 1

        def mask(stage: Array) -> Array:
            return jnp.where(stage == 0, 2 * half - 1, half >> stage)

        done = jnp.int32(0)
        if folds > 1:
            done = jnp.maximum(level + 2 - rows.bit_length(), 0)
            keys = lax.fori_loop(
                jnp.int32(0),
                done,
                lambda stage, keys: _across_folds(keys, mask(keep_threads(stage))),
                keys,
            )

        def two_stages(step: Array, keys: Array) -> Array:
            # XLA fuses the two into one pass. A stage past the last has mask 0.
            stage = done + 2 * (keep_threads(step) if cpu else step)
            return _along_rows(_along_rows(keys, mask(stage)), mask(stage + 1))

        keys = lax.fori_loop(jnp.int32(0), (level + 2 - done) // 2, two_stages, keys)
        return keys, places + (keys & 1) * (
            position & (2 * half - 1).astype(keys.dtype)
        )

    levels = (n - 1).bit_length()
    _, places = lax.fori_loop(
        jnp.int32(0), jnp.int32(levels), merge, (keys, jnp.zeros_like(keys))
    )
    before = wide.constant(_marked_places(rows * folds, levels), n)
    return before[None] - wide.total(places.reshape(-1, lanes).astype(jnp.int32), n)


def _marked_places(length: int, levels: int) -> int:
    """What the marks' places within their merges sum to if nothing moves."""
    places = 0
    for half in (1 << level for level in range(levels)):
        whole, rest = divmod(length, 2 * half)
        for merges, size in ((whole, 2 * half), (1, max(rest, half))):
            places += merges * (wide.num_pairs(size) - wide.num_pairs(half))
    return places


def _along_rows(keys: Array, mask: Array) -> Array:
    """One stage whose partners are in the same fold."""
    row = jnp.arange(len(keys), dtype=jnp.uint32)
    partner = row ^ mask.astype(jnp.uint32)
    partner = jnp.where(partner < len(keys), partner, row)
    # JAX 0.10 vectorises this only if both operands are gathered.
    own, other = take_rows(keys, row), take_rows(keys, partner)
    return _exchange(own, other, (row < partner)[:, None])


def _across_folds(keys: Array, mask: Array) -> Array:
    rows, folds = keys.shape
    row, fold = (lax.broadcasted_iota(jnp.int32, keys.shape, axis) for axis in (0, 1))
    partner = fold ^ (mask >> (rows.bit_length() - 1))
    place = jnp.where(
        partner < folds,
        (row ^ (mask & (rows - 1))) * folds + partner,
        row * folds + fold,
    )
    return _exchange(keys, take_rows(keys.ravel(), place), fold < partner)


def _exchange(own: Array, other: Array, first: Array) -> Array:
    flip = jnp.where(first, own.dtype.type(0), ~own.dtype.type(0))
    return jnp.minimum(own ^ flip, other ^ flip) ^ flip
