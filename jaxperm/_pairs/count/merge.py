"""Pair counts for large n in pure JAX: the inversions of y in the order of x.

Ties in y need only their number, since inversions are strict. Ties in x are first
broken by item number. The score that this adds, the tie correction, is then subtracted.
"""

import math
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.steps import even_size, map_in_steps, on_cpu, step_bytes
from jaxperm._base.xla import gather_rows, positions_like, take_rows
from jaxperm._inputs.orders import Orders
from jaxperm._pairs.count import digits, network
from jaxperm._pairs.tiles import Tiling
from jaxperm._sorting.sort import Field, sort

# Up to this size, comparing within x's tied groups is cheaper than a second sort.
_SHORT_GROUP = 16
# On a CPU: enough keys to share among threads, and few enough to stay in cache.
_CPU_KEYS_PER_STEP = 2**21
_CPU_MOST_KEYS = 2**23
_CPU_MOST_LANES = 512
# XLA vectorises a row only in whole multiples of this length.
_CPU_VECTOR = 64

_Runs: TypeAlias = tuple[Array, tuple[Array, Array]]


class _Ranked(NamedTuple):
    """One side's samples, sorted once for all their pairs, in strips of a tiling."""

    # (2, strips, n, tile): items by position, ties by rising and by falling number.
    orderings: Array
    # (1 or 2, strips, n, tile): positions by item, with ties shared, then broken.
    ranks: Array
    # (strips, n, tile): by position, how many later ones tie, up to _SHORT_GROUP.
    tied_after: Array
    # (strips,): the largest of those.
    longest: Array
    # (strips, tile, digits): S(x, x).
    untied: Array


def count(x: Orders, y: Orders | None, untied: bool) -> digits.Counts:
    """Counts pairs for x `(b, m, n)` and y `(b, p, n)`."""
    n = x.shape[-1]
    tiling, tiles_per_step = _plan_for_cpu(x, y) if on_cpu() else _plan(x, y)
    left = _rank(tiling.split(x, 0), untied)
    right = left if y is None else _rank(tiling.split(y, 1), untied)

    def step(tiles: Array) -> list[Array]:
        rows, columns = tiling.strips(tiles)
        inversions, tie_correction, joint_ties = _count_tiles(
            left, right, rows, columns, untied
        )
        x_untied, y_untied = (
            left.untied[rows][:, :, None],
            right.untied[columns][:, None],
        )
        counts = [y_untied - 2 * inversions - tie_correction]
        if untied:
            all_pairs = jnp.broadcast_to(
                digits.constant(digits.num_pairs(n), n), tie_correction.shape
            )
            counts.append(x_untied + y_untied - all_pairs + joint_ties)
        return counts

    tiles = map_in_steps(step, tiling.num_tiles, tiles_per_step)
    grams = jax.tree.map(tiling.assemble, tiles)
    return digits.Counts(
        score=grams[0],
        untied=grams[1] if untied else None,
        x_untied=tiling.join(left.untied, 0),
        y_untied=tiling.join(right.untied, 1),
    )


def _plan(x: Orders, y: Orders | None) -> tuple[Tiling, int]:
    """A tiling, and how many of its tiles a device has room for side by side."""
    lanes = max(step_bytes() // (16 * x.shape[-1]), 1)
    # A tile shares each look-up of x's order among a row of y's samples.
    tiling = Tiling.of(x, y, lambda m: max(min(m // 8, 32, math.isqrt(lanes)), 1))
    return tiling, even_size(tiling.num_tiles, lanes // math.prod(tiling.tile))


def _plan_for_cpu(x: Orders, y: Orders | None) -> tuple[Tiling, int]:
    """As `_plan`, with steps that stay in cache and are whole vectors wide."""
    n = x.shape[-1]
    singles = Tiling.of(x, y, lambda _: 1)
    if singles.num_tiles < _CPU_VECTOR // 8 or n * _CPU_VECTOR > _CPU_MOST_KEYS:
        return singles, 1
    tiling = Tiling.of(x, y, lambda m: 8 if m >= 64 else 4 if m >= 16 else 1)
    area = math.prod(tiling.tile)
    vectors = max(round(_CPU_KEYS_PER_STEP / n / _CPU_VECTOR), 1)
    most = min(vectors * _CPU_VECTOR, _CPU_MOST_LANES)
    return tiling, even_size(tiling.num_tiles * area, most, _CPU_VECTOR) // area


def _rank(orders: Orders, break_ties: bool) -> _Ranked:
    n = orders.shape[-1]
    dtype = network.key_dtype(n)
    by_item: list[Field] = (
        ["group_start_by_item", "position"] if break_ties else ["group_start_by_item"]
    )
    items, first, end, *ranks = sort(
        orders, "items", "group_start_by_position", "group_stop_by_position", *by_item
    )
    tied_after = end - 1 - positions_like(end)
    falling = gather_rows(items, first + tied_after)
    return _Ranked(
        orderings=jnp.stack([items.mT, falling.mT]).astype(dtype),
        ranks=jnp.stack(ranks).mT.astype(dtype),
        tied_after=jnp.minimum(tied_after, _SHORT_GROUP).astype(jnp.uint8).mT,
        longest=tied_after.max(axis=(1, 2)),
        untied=digits.total(jnp.moveaxis(first, -1, 0), n),
    )


def _count_tiles(
    x: _Ranked, y: _Ranked, rows: Array, columns: Array, joint: bool
) -> tuple[Array, Array, Array]:
    """Three `(tiles, *tile, digits)` counts, with x's ties broken by item number.

    They are y's inversions; the tie correction, which is the score added by breaking
    x's ties; and, if `joint`, the number of pairs that both tie.
    """
    _, y_strips, n, width = y.ranks.shape
    shape = (len(rows), x.untied.shape[1], width, x.untied.shape[2])
    longest = x.longest[rows].max()
    short = longest < _SHORT_GROUP
    zero = jnp.zeros_like(x.untied, shape=shape)

    def compare_neighbours(ranks: Array) -> tuple[Array, Array]:
        tied_after = jnp.repeat(
            x.tied_after[rows].swapaxes(0, 1).reshape(n, -1), width, axis=1
        )
        tie_correction, equal = _within_short_groups(ranks, tied_after, longest)
        return tie_correction.reshape(shape), equal.reshape(shape) if joint else zero

    def run(number: Array, state: _Runs) -> _Runs:
        runs, _ = state
        items = x.orderings[number % 2, rows].swapaxes(0, 1).astype(jnp.uint32)
        first = ((number // 2 * y_strips + columns) * n).astype(jnp.uint32)
        ranks = take_rows(
            y.ranks.reshape(-1, width), first[None, :, None] + items
        ).reshape(n, -1)
        near = lax.cond(
            short & (longest > 0), compare_neighbours, lambda _: (zero, zero), ranks
        )
        return runs.at[number].set(network.inversions(ranks).reshape(shape)), near

    # Reversing x's tied groups changes the inversions by the tie correction. With y's
    # ties broken too, they change by that plus the joint ties.
    y_tied = joint & (y.longest[columns].max() > 0)
    num_runs = jnp.where(short, 1, jnp.where(y_tied, 4, 2)).astype(jnp.int32)
    runs, (tie_correction, joint_ties) = lax.fori_loop(
        jnp.int32(0), num_runs, run, (jnp.stack([zero] * 4), (zero, zero))
    )
    tie_correction = jnp.where(short, tie_correction, runs[1] - runs[0])
    return (
        runs[0],
        tie_correction,
        jnp.where(num_runs == 4, runs[3] - runs[2] - tie_correction, joint_ties),
    )


def _within_short_groups(
    ranks: Array, tied_after: Array, longest: Array
) -> tuple[Array, Array]:
    """Each lane's tie correction and joint ties, by comparing neighbours."""
    n = len(ranks)

    def compare(distance: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        later = take_rows(
            ranks, jnp.minimum(jnp.arange(n, dtype=jnp.int32) + distance, n - 1)
        )
        tied = tied_after >= distance.astype(jnp.uint8)
        sign = (later > ranks).astype(jnp.int8) - (later < ranks).astype(jnp.int8)
        equal = tied & (later == ranks)
        return sums[0] + jnp.where(tied, sign, 0), sums[1] + equal.astype(jnp.int8)

    blank = jnp.zeros_like(ranks, jnp.int8)
    tie_correction, equal = lax.fori_loop(
        jnp.int32(1), longest + 1, compare, (blank, blank)
    )
    return digits.total(tie_correction.astype(jnp.int32), n), digits.total(
        equal.astype(jnp.int32), n
    )
