"""Pair counts for large n on a CPU: break the ties, and let `grid` count.

Breaking ties by rising item number gives each pair that x ties a sign tx, and each that
y ties a sign ty. So the two permutations score S + Σ tx sy + Σ sx ty + Σ tx ty: the
score, the lean of x, the lean of y, and the joint ties. If a sample has few tied pairs
they are listed, and their terms taken out. If it has many, they are also broken by
falling number, which negates those terms, and the mean is taken.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._pairs import grid, wide
from jaxperm._positions import Sorted, gather_rows, positions_like
from jaxperm._steps import ceil_div, even_size, map_in_steps, take_from_rows, take_rows

# Enough to share among threads, and few enough to stay in cache.
_ITEMS_PER_STEP = 2**20
# So that float32 counts them exactly.
_MOST_SLOTS = 2**23
# The lists are read a page at a time, and only as far as they are filled.
_PAGES = 32


class _Ties(NamedTuple):
    """The tied pairs of `m` samples.

    Attributes:
      pages: `(m,)`, how many pages they fill; over `_PAGES` if too many to list.
      pairs: `(_PAGES * m, 2, slots)`, their items, by page.
        A spare slot has one item twice.
      start: `(m, n)`, by position, where its tied block starts.
    """

    pages: Array
    pairs: Array
    start: Array


def count(ordered: Sorted, own: Array, x: Array, y: Array, untied: bool) -> list[Array]:
    """A `pairwise.Method`, for samples `x[k]` and `y[k]`."""
    n = ordered.start.shape[1]
    all_pairs = wide.constant(wide.num_pairs(n), n)[None]
    ties = _list_ties(ordered, wide.to_float(all_pairs - own, jnp.float32))
    table = _break_ties(ordered, ties.pages.max() > _PAGES)

    def step(numbers: Array) -> list[Array]:
        i, j = take_rows(x, numbers), take_rows(y, numbers)
        lost, joint_ties = _count_step(table, ties, i, j)
        counts = [all_pairs - lost, own[i] + own[j] - all_pairs + joint_ties]
        return counts[: 1 + untied]

    return map_in_steps(step, len(x), even_size(len(x), _ITEMS_PER_STEP // n))


def _list_ties(ordered: Sorted, num_tied: Array) -> _Ties:
    m, n = ordered.items.shape
    # Random float32 values tie about one pair in 2**24 by chance.
    page = ceil_div(min(n // 16 + n**2 // 2**25 + 1, _MOST_SLOTS), _PAGES)
    slots = jnp.arange(_PAGES * page, dtype=jnp.int32)
    # An item's pairs with the earlier items of its block end at this slot.
    ends = jnp.cumsum(positions_like(ordered.start) - ordered.start, axis=1)
    later = jax.vmap(lambda row: jnp.searchsorted(row, slots, "right"))(ends)
    later = jnp.minimum(later, n - 1)
    earlier = later - jnp.clip(gather_rows(ends, later) - slots[None], 0, later)
    pairs = gather_rows(ordered.items, jnp.concatenate([earlier, later], axis=1))
    return _Ties(
        lax.div(
            num_tied.clip(max=len(slots) + 1).astype(jnp.int32) + page - 1,
            jnp.int32(page),
        ),
        lax.collapse(jnp.moveaxis(pairs.reshape(m, 2, _PAGES, page), 2, 0), 0, 2),
        ordered.start,
    )


def _break_ties(ordered: Sorted, both_ways: Array) -> grid.Blocked:
    """Every sample with its ties by rising number and then, if asked, by falling."""
    m = len(ordered.items)

    def fill(falling: Array, table: grid.Blocked) -> grid.Blocked:
        position = positions_like(ordered.items)
        mirrored = ordered.start + ordered.stop - 1 - position
        items = gather_rows(ordered.items, jnp.where(falling, mirrored, position))
        put = functools.partial(
            lax.dynamic_update_slice_in_dim, start_index=falling * m, axis=0
        )
        return jax.tree.map(put, table, grid.cut(items))

    blank = jax.tree.map(
        lambda half: jnp.zeros_like(
            ordered.items, half.dtype, (2 * m, *half.shape[1:])
        ),
        jax.eval_shape(grid.cut, ordered.items),
    )
    return lax.fori_loop(jnp.int32(0), 1 + both_ways.astype(jnp.int32), fill, blank)


def _count_step(
    table: grid.Blocked, ties: _Ties, x: Array, y: Array
) -> tuple[Array, Array]:
    """What S falls short of C, and the joint ties, for samples `x[k]` and `y[k]`."""
    m, n = ties.start.shape
    own, other = jnp.concatenate([x, y]), jnp.concatenate([y, x])
    pages = take_rows(ties.pages, own).reshape(2, -1).max(axis=1)
    x_many, y_many = (pages > _PAGES).astype(jnp.int32)
    listed = _listed(table, ties, own, other, jnp.where(pages > _PAGES, 0, pages).max())
    (x_lean, y_lean), (x_joint, y_joint) = (
        jnp.split(wide.total(sums[None], n), 2) for sums in listed
    )

    def run(number: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        x_falls, y_falls = number & x_many, number >> x_many
        pairs = grid.discordant(table, x + x_falls * m, y + y_falls * m, n)
        return sums[0] + pairs, sums[1] + jnp.where(x_falls == y_falls, -pairs, pairs)

    zero = jnp.zeros_like(x_lean)
    runs = 1 << x_many + y_many
    total, crossed = lax.fori_loop(jnp.int32(0), runs, run, (zero, zero))
    # By who has many ties: neither, x, y, or both.
    cases = [
        (2 * total + x_lean + y_lean + x_joint, x_joint),
        (total + y_lean, y_joint),
        (total + x_lean, x_joint),
        (wide.halve(total), wide.halve(crossed)),
    ]
    return jax.tree.map(functools.partial(lax.select_n, x_many + 2 * y_many), *cases)


def _listed(
    table: grid.Blocked, ties: _Ties, own: Array, other: Array, pages: Array
) -> list[Array]:
    """The lean and the joint ties, over the pairs listed for each of `own`."""

    def read(page: Array, sums: list[Array]) -> list[Array]:
        items = take_rows(ties.pairs, page * len(ties.pages) + own)
        ranks = take_from_rows(ties.start, other, table.position_of(other, items))
        rise = ranks[:, 1] - ranks[:, 0]
        joint = (rise == 0) & (items[:, 1] != items[:, 0])
        return [sums[0] + jnp.sign(rise), sums[1] + joint.astype(jnp.int32)]

    blank = jnp.zeros_like(ties.pairs, shape=(len(own), ties.pairs.shape[-1]))
    sums = lax.fori_loop(jnp.int32(0), pages, read, [blank, blank])
    return [terms.sum(axis=1, dtype=jnp.int32) for terms in sums]
