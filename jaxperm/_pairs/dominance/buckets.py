"""Dominance sums by buckets of positions, in O(n^(4/3)) with no sort for each pair.

Cut both samples' positions into buckets. A concordant pair of items lies in one bucket
of x, or else in one bucket of y, or else in two cells of the grid of buckets, one
below and to the left of the other. The first two kinds are compared directly, and
the third comes from running sums over the grid.

With ties, item i precedes item j exactly when its tie-broken position is less than
the start of j's tied group. Only ties that cross the edge of a bucket cost extra.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.choices import choose
from jaxperm._base.steps import ceil_div, even_size, sum_over
from jaxperm._base.xla import gather_rows, keep_threads, take_rows, vary_with
from jaxperm._pairs.dominance.samples import Combine, WeightedSamples

_UNROLLED = 32
_TRIANGLE = 32
_BUCKETS_PER_BATCH = 200


class _Points(NamedTuple):
    """Positions in x, `(rows, buckets, size, 1)`, and in y, `(..., lanes)`."""

    x: Array
    y: Array


class _Pairs(NamedTuple):
    """Every item as the earlier of a pair, a source, and as the later, a target."""

    sources: _Points
    targets: _Points
    earlier: Array
    later: Array


def gram(
    x: WeightedSamples, y: WeightedSamples, combine: Combine, items_per_step: int
) -> Array:
    """The `(m, p)` dominance sums for x `(m, n)` and y `(p, n)`."""
    size = _bucket_size(x.items.shape[-1])
    sums = _rows(x, y, combine, size, items_per_step, first_half=True)
    if x.items.shape[-1] > size:
        sums += _rows(y, x, combine, size, items_per_step, first_half=False).T
    return sums


def _bucket_size(n: int) -> int:
    """Balances the n · size direct comparisons against the (n / size)² cells."""
    if n <= (unrolled := choose("unrolled", _UNROLLED)):
        return n
    return max(round(2.9 * n ** (1 / 3) / unrolled) * unrolled, unrolled // 2)


def _rows(
    x: WeightedSamples,
    y: WeightedSamples,
    combine: Combine,
    size: int,
    items_per_step: int,
    first_half: bool,
) -> Array:
    """Puts all of y in the order of each x in turn, and sums the pairs near in x.

    The first half also sums the grid. The second, called with x and y swapped,
    leaves out the pairs near in both.
    """
    (m, n), lanes = x.items.shape, len(y.items)
    num_buckets = ceil_div(n, size)
    if num_buckets > 8 * _TRIANGLE:
        # Spares the running sums from padding the grid.
        num_buckets = ceil_div(num_buckets, _TRIANGLE) * _TRIANGLE
    rows = even_size(m, items_per_step // (n * lanes))
    position = jnp.arange(num_buckets * size, dtype=jnp.int32)[None]
    y_start = y.start if first_half else y.start // size * size
    y_columns = y.position.T, y_start.T, y.earlier.T, y.later.T

    items = jnp.pad(x.items, [(0, 0), (0, position.size - n)])
    start, earlier, later = (
        gather_rows(a, items) for a in (x.start, x.earlier, x.later)
    )
    # Padding stands last and starts at 0, so it is in no pair.
    start = jnp.where(position < n, start, 0)
    by_position = WeightedSamples(
        items, jnp.broadcast_to(position, items.shape), start, earlier, later
    )
    source = jnp.arange(ceil_div(m, rows) * rows, dtype=jnp.int32).clip(max=m - 1)
    steps = jax.tree.map(
        lambda a: take_rows(a, source).reshape(-1, rows, num_buckets, size), by_position
    )

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(x: WeightedSamples) -> Array:
        y_position, y_start, y_earlier, y_later = (
            take_rows(c, x.items) for c in y_columns
        )
        pairs = _Pairs(
            _Points(x.position[..., None], y_position),
            _Points(x.start[..., None], y_start),
            x.earlier[..., None] * y_earlier,
            combine(x.later[..., None], y_later),
        )
        total = _near(*pairs)
        if num_buckets == 1:
            return total
        if first_half:
            total += _far(*pairs)
        return total + _across_edges(pairs)

    return lax.map(step, steps).reshape(-1, lanes)[:m]


def _across_edges(pairs: _Pairs) -> Array:
    """The near pairs of targets whose tied group in x begins in an earlier bucket."""
    rows, num_buckets, size, lanes = pairs.earlier.shape
    start = jnp.where(pairs.targets.x < pairs.sources.x[:, :, :1], pairs.targets.x, 0)
    # Under `vmap` in `shard_map`, a branch's inputs must vary as its condition does.
    pairs = vary_with(pairs, start)
    # Rare ties should cost a few buckets, not a second pass over all of them.
    batch = even_size(num_buckets, _BUCKETS_PER_BATCH)

    def in_batches(a: Array) -> Array:
        a = jnp.pad(a, [(0, 0), (0, -num_buckets % batch), (0, 0), (0, 0)])
        return a.reshape(rows, -1, batch, *a.shape[2:]).swapaxes(0, 1)

    def if_any(start: Array, total: Callable[[], Array]) -> Array:
        nothing = jnp.zeros_like(pairs.earlier, shape=(rows, lanes))
        return lax.cond(start[:, :, 0].any(), total, lambda: nothing)

    def one_batch(part: tuple[_Points, Array]) -> Array:
        targets, later = part

        def total() -> Array:
            home = targets.x[:, :, 0, 0] // size
            sources, earlier = jax.tree.map(
                lambda a: jax.vmap(take_rows)(a, home), (pairs.sources, pairs.earlier)
            )
            return _near(sources, targets, earlier, later)

        return if_any(targets.x, total)

    parts = _Points(start, pairs.targets.y), pairs.later
    return if_any(start, lambda: sum_over(one_batch, jax.tree.map(in_batches, parts)))


@jax.custom_jvp
def _near(sources: _Points, targets: _Points, earlier: Array, later: Array) -> Array:
    """Σ earlier · later over the sources below the targets of the same bucket."""
    return _total(later * _below(sources, targets, earlier))


@_near.defjvp
def _near_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # JAX's own transpose of `_below` would take a reduction for each unrolled term.
    sources, targets, earlier, later = primals
    below = _below(sources, targets, earlier)
    above = _below(targets, sources, later, lambda a, b: b - a)
    return _total(later * below), _total(tangents[2] * above + tangents[3] * below)


def _below(
    sources: _Points, targets: _Points, weights: Array, minus: Combine = jnp.subtract
) -> Array:
    """For each target, the weight of its bucket's sources that are less in x and y.

    With the operands of `minus` swapped, it is those that are greater.
    """
    size = weights.shape[2]
    unrolled = min(size, choose("unrolled", _UNROLLED))

    def some(first: Array) -> Array:
        first = keep_threads(first) if unrolled < size else first
        part = jax.tree.map(
            lambda a: lax.dynamic_slice_in_dim(a, first, unrolled, 2),
            (sources, weights),
        )

        def term(k: int) -> Array:
            (x, y), weight = jax.tree.map(lambda a: a[:, :, k : k + 1], part)
            # One test of sign bits is twice as fast as two comparisons.
            return jnp.where((minus(x, targets.x) & minus(y, targets.y)) < 0, weight, 0)

        total = functools.reduce(jnp.add, map(term, range(unrolled)))
        # This changes no value. It keeps XLA from handing the additions to the
        # reduction that follows, which would store every term.
        return jnp.where(targets.x >= 0, total, 0)

    return sum_over(some, jnp.arange(0, size, unrolled, dtype=jnp.int32))


def _far(sources: _Points, targets: _Points, earlier: Array, later: Array) -> Array:
    """Σ earlier · later over the sources in lower buckets of both x and y."""
    rows, num_buckets, size, lanes = earlier.shape
    row, lane = (
        lax.broadcasted_iota(jnp.uint32, earlier.shape, axis) for axis in (0, 3)
    )

    def cells(points: _Points) -> Array:
        x, y = (place.astype(jnp.uint32) // size for place in points)
        return ((row * num_buckets + x) * num_buckets + y) * lanes + lane

    grid = jnp.zeros_like(earlier, shape=num_buckets**2 * rows * lanes)
    grid = grid.at[cells(sources)].add(
        earlier, mode="promise_in_bounds", wrap_negative_indices=False
    )
    grid = _sums_before(grid.reshape(rows, num_buckets, -1))
    grid = _sums_before(grid.reshape(-1, num_buckets, lanes))
    return _total(later * take_rows(grid.ravel(), cells(targets)))


def _sums_before(values: Array) -> Array:
    """Running sums along the middle of three axes, each without its own term.

    Products with small triangles of ones are several times faster than `cumsum`.
    """
    outer, length, inner = values.shape
    if length <= 2 * _TRIANGLE:
        before = jnp.tri(length, k=-1, dtype=values.dtype)
        product = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)
        # Either form spares XLA from transposing `values`.
        if inner == 1:
            return product(values[..., 0], before.T)[..., None]
        return product(jnp.broadcast_to(before, (outer, length, length)), values)
    size = even_size(length, _TRIANGLE)
    parts = jnp.pad(values, [(0, 0), (0, -length % size), (0, 0)]).reshape(
        outer, -1, size, inner
    )
    within = _sums_before(lax.collapse(parts, 0, 2)).reshape(parts.shape)
    earlier_parts = _sums_before(within[:, :, -1] + parts[:, :, -1])
    return lax.collapse(within + earlier_parts[:, :, None], 1, 3)[:, :length]


def _total(values: Array) -> Array:
    return values.sum(axis=(1, 2))
