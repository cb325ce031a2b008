"""The sign product with one bit for each pair of items: the CPU's method for Grams.

Two samples disagree on a pair where their bits differ, so a Gram is XOR and a count
of set bits. Item i meets items i + 1, ..., i + n // 2 round a circle, which visits
every pair once. A word holds 32 items at one such shift, and a block holds the same
items at up to 32 shifts.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._keys import Orders
from jaxperm._pairs import wide
from jaxperm._pairs.tiles import Tiling
from jaxperm._steps import ceil_div, even_size, keep_threads, take_rows

_WORD = 32
_MOST_SHIFTS = 32
_VECTOR = 8
# Enough sums in one step to repay waking the other threads.
_SUMS_PER_STEP = 2**17
# But few enough keys to stay in cache.
_KEYS_PER_STEP = 2**19


class _Sums(NamedTuple):
    """Running counts, each short of `plain`."""

    plain: Array  # (): the pairs in the steps that held no tie
    score: Array  # (tiles, blocks, rows, columns)
    untied: Array | None  # likewise
    own_untied: list[Array]  # (strips, tile) for each side


def count(x: Orders, y: Orders | None, untied: bool) -> wide.Counts:
    """Counts pairs for x `(b, m, n)` and y `(b, p, n)`, with 2 ≤ n ≤ 2**15."""
    n = x.shape[-1]
    # A batch of single pairs is one long column, whose rows each have their own y.
    paired = y is not None and x.shape[1] == y.shape[1] == 1
    if paired:
        x, y = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), (x, y))
        tiling = Tiling(1, (x.shape[1], 1), (tile_side(x.shape[1]), 1), False)
    else:
        tiling = Tiling.of(x, y, tile_side)
    y_side = 0 if paired else 1
    shifts = even_size(n // 2, _MOST_SHIFTS)
    blocks_per_turn = ceil_div(n, _WORD)
    num_blocks = blocks_per_turn * ceil_div(n // 2, shifts)
    sums_per_block = tiling.num_tiles * tiling.tile[0] * tiling.tile[1]
    keys_per_block = (
        3 * _WORD * x.shape[0] * (x.shape[1] + (0 if y is None else y.shape[1]))
    )
    most = min(_SUMS_PER_STEP // sums_per_block, _KEYS_PER_STEP // keys_per_block)
    blocks_per_step = even_size(num_blocks, most)
    # Keys as (strips, items, tile), going on round the circle as far as shifts reach.
    items = jnp.arange(n + n // 2 + shifts + _WORD, dtype=jnp.int32) % n
    circles = [
        tiling.split(orders.keys, side).swapaxes(1, 2)[:, items]
        for side, orders in ((0, x), (y_side, y))
        if orders is not None
    ]
    strips = tiling.strips()

    def meet(sides: list[Array], combine: Callable[..., Array]) -> list[Array]:
        """Combines x's words with y's: a `(tiles, blocks, rows, columns)` a shift."""
        if paired:
            left, right = sides
            return [
                combine(left[:, :, s], right[:, :, s])[..., None] for s in range(shifts)
            ]
        left, right = lax.optimization_barrier(
            (take_rows(sides[0], strips[0]), take_rows(sides[-1], strips[1]))
        )
        return [
            combine(left[:, :, shift, :, None], right[:, :, shift, None, :])
            for shift in range(shifts)
        ]

    def step(number: Array, sums: _Sums) -> _Sums:
        blocks = jnp.arange(blocks_per_step, dtype=jnp.int32)
        blocks += keep_threads(number) * blocks_per_step
        first_item = blocks % blocks_per_turn * _WORD
        first_shift = blocks // blocks_per_turn * shifts + 1
        live = _live_bits(n, shifts, first_item, first_shift)[None, :, :, None]
        packed = [
            _pack(keys, shifts, first_item, first_shift, live) for keys in circles
        ]
        rising, ordered = [words[0] for words in packed], [words[1] for words in packed]

        def without_ties() -> _Sums:
            return sums._replace(
                plain=sums.plain + lax.population_count(live).sum(dtype=jnp.int32),
                score=sums.score - 2 * _count_bits(meet(rising, operator.xor)),
            )

        def with_ties() -> _Sums:
            differ = meet(rising, operator.xor)
            shared = meet(ordered, operator.and_)
            both = _count_bits(shared)
            discordant = _count_bits(map(operator.and_, differ, shared))
            return sums._replace(
                score=sums.score + both - 2 * discordant,
                untied=None if sums.untied is None else sums.untied + both,
                own_untied=[
                    own + lax.population_count(words).sum((1, 2), jnp.int32)
                    for own, words in zip(sums.own_untied, ordered, strict=True)
                ],
            )

        tied = jnp.stack([(words != live).any() for words in ordered]).any()
        return lax.cond(tied, with_ties, without_ties)

    shape = tiling.num_tiles, blocks_per_step, *tiling.tile
    blank = jnp.zeros_like(x.keys, jnp.int32, shape)
    sums = lax.fori_loop(
        jnp.int32(0),
        jnp.int32(ceil_div(num_blocks, blocks_per_step)),
        step,
        _Sums(
            jnp.zeros_like(blank, shape=()),
            blank,
            blank if untied else None,
            [jnp.zeros_like(k[:, 0], jnp.int32) for k in circles],
        ),
    )

    def gram(parts: Array) -> Array:
        tiles = parts.sum(axis=1, dtype=jnp.int32)
        return tiling.assemble(tiles)[..., None] + sums.plain

    counts = wide.Counts(
        score=gram(sums.score),
        untied=None if sums.untied is None else gram(sums.untied),
        x_untied=tiling.join(sums.own_untied[0] + sums.plain, 0)[..., None],
        y_untied=tiling.join(sums.own_untied[-1] + sums.plain, y_side)[..., None],
    )
    return jax.tree.map(lambda c: c.swapaxes(0, 1), counts) if paired else counts


def tile_side(samples: int) -> int:
    """Long rows run faster, but a Gram's diagonal tiles count their pairs twice."""
    return even_size(samples, min(max(samples // 8, 64), 256), _VECTOR)


def _live_bits(n: int, shifts: int, first_item: Array, first_shift: Array) -> Array:
    """`(blocks, shifts)` masks of the bits that stand for a pair."""
    shift = first_shift[:, None] + jnp.arange(shifts, dtype=jnp.int32)[None]
    # Half way round the circle, each pair would come twice.
    items = jnp.where(2 * shift < n, n, jnp.where(2 * shift == n, shift, 0))
    bits = jnp.clip(items - first_item[:, None], 0, _WORD).astype(jnp.uint32)
    return ~(jnp.uint32(2**_WORD - 1) << bits)


def _pack(
    circle: Array, shifts: int, first_item: Array, first_shift: Array, live: Array
) -> tuple[Array, Array]:
    """`(strips, blocks, shifts, tile)` words: pairs that rise, and pairs not tied."""

    def windows(starts: Array, size: int) -> Array:
        window = functools.partial(
            lax.dynamic_slice_in_dim, circle, slice_size=size, axis=1
        )
        return jax.vmap(window, out_axes=1)(starts)

    own, others = lax.optimization_barrier(
        (windows(first_item, _WORD), windows(first_item + first_shift, _WORD + shifts))
    )

    def words(compare: Callable[[Array, Array], Array]) -> Array:
        bits = (
            compare(own[:, :, bit : bit + 1], others[:, :, bit : bit + shifts]).astype(
                jnp.uint32
            )
            for bit in reversed(range(_WORD))
        )
        return functools.reduce(lambda word, bit: word + word + bit, bits) & live

    return lax.optimization_barrier((words(lax.lt), words(lax.ne)))


def _count_bits(words: Iterable[Array]) -> Array:
    """The set bits of all `words`, element by element.

    Full adders turn three words of one weight into a sum and a carry, which leaves
    few population counts: most CPUs have no vector instruction for them.
    """
    pending, counts = list(words), []
    while pending:
        carries, low = [], pending.pop()
        while len(pending) >= 2:
            a, b = pending.pop(), pending.pop()
            half = a ^ b
            carries.append((a & b) | (half & low))
            low = half ^ low
        counts.append(
            sum(map(lax.population_count, pending), lax.population_count(low))
        )
        pending = carries
    return functools.reduce(lambda high, low: 2 * high + low, reversed(counts)).astype(
        jnp.int32
    )
