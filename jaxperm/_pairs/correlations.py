"""Rank correlations over the items that two samples share, and what their tests need.

Kendall's score is counted once, with each sample's NaN tied last. The pairs that hold
an item which only one sample has are then taken off, in O(n) for each entry.
"""

import functools
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm._base.steps import ceil_div, even_size, sum_over
from jaxperm._base.xla import gather_rows, inner, take_rows
from jaxperm._inputs.orders import Orders
from jaxperm._native import bridge
from jaxperm._pairs.count import digits
from jaxperm._pairs.count.dispatch import counts_in_jax
from jaxperm._pairs.products import symmetrized
from jaxperm._pairs.statistics import cosine, fraction_of, mark_nan, paired_cosine
from jaxperm._pairs.tiles import Tiling
from jaxperm._sorting.sort import sort

# In the order of `Correlation` in _native/core/correlations.h.
Correlation = Literal["tau-a", "tau-b", "rho"]

_ITEMS_PER_PRODUCT = 2**12


class Moments(NamedTuple):
    """What `correlate` can give for each pair of samples.

    The last three describe z under shuffles of one sample. They are exact for rho
    (Pitman, 1937), and close for tau wherever ties are heavy enough for them to matter.

    Attributes:
      value: the correlation.
      items: how many items both samples have.
      z: the correlation over its standard deviation, for independent samples.
      minority: the distance to the nearer of equal and opposite orders, in pairs for
        tau and in half the squared differences of ranks for rho. With ties it is -1,
        or -2 if they are many: over 1 pair in 128 of either sample.
      skewness: its skewness.
      kurtosis: its excess kurtosis, plus 6/(items + 1).
      step: a bound on its change if two items of neighbouring values trade places.
    """

    value: Array
    items: Array
    z: Array
    minority: Array
    skewness: Array
    kurtosis: Array
    step: Array


class _Groups(NamedTuple):
    """By item: its tied group among the items that count, and whether it counts."""

    start: Array
    stop: Array
    counts: Array

    @property
    def items(self) -> Array:
        return self.counts.sum(axis=-1, dtype=jnp.int32, keepdims=True)

    @property
    def lead(self) -> Array:
        """The items that count before each item, less those after it."""
        return self.start + self.stop - self.items


def correlate(
    x: Orders,
    y: Orders | None,
    correlation: Correlation,
    dtype: np.dtype[Any],
    *,
    omit: bool = True,
    moments: int = 1,
) -> Array:
    """The first `Moments` of x `(m, n)` and y `(p, n)`, as `(moments, m, p)` floats.

    Without `omit`, a sample with NaN makes the value and z NaN, and rho has no other.
    """
    (m, n), p = x.shape, (y or x).shape[0]
    if 0 in (m, p, n - 1):
        blank = jnp.array([np.nan, 0, np.nan, -1, 0, 0, 0][:moments], dtype)
        return jnp.broadcast_to(blank[:, None, None], (moments, m, p))
    sides, options = zip(*(side.for_native() for side in (x, y) if side), strict=True)
    return bridge.call(
        "correlations",
        [*sum(options, ()), get_args(Correlation).index(correlation), omit],
        jax.ShapeDtypeStruct((moments, m, p), dtype),
        _omitting if omit else _propagating,
        *sides,
        correlation=correlation,
        moments=moments,
        dtype=dtype,
    )


def rho_and_shapes(
    x: Orders, y: Orders | None, dtype: np.dtype[Any]
) -> tuple[Array, Array, Array]:
    """Rho on all items, and the shapes that `rho_moments` needs, from one sort."""

    def describe(orders: Orders) -> tuple[Array, Array]:
        rows, options = orders.for_native()
        like = tuple(
            jax.ShapeDtypeStruct((rows.shape[0], k), dtype) for k in (rows.shape[1], 4)
        )
        return bridge.call(
            "shapes", options, like, _ranks_and_shapes, rows, dtype=dtype
        )

    ranks, left = describe(x)
    others, right = (None, left) if y is None else describe(y)
    rho = mark_nan(correlation_of_rows(ranks, others), x.has_nan, (y or x).has_nan)
    return rho, left[:, None], right[None]


def rho_by_products(x: Orders, y: Orders | None, dtype: np.dtype[Any]) -> Array:
    """Rho on all items, as a matrix product of centred ranks."""

    def centred_ranks(orders: Orders) -> Array:
        return (sort(orders, "middle")[0] - orders.shape[-1]).astype(dtype)

    rho = correlation_of_rows(centred_ranks(x), None if y is None else centred_ranks(y))
    return mark_nan(rho, x.has_nan, (y or x).has_nan)


def correlation_of_rows(x: Array, y: Array | None) -> Array:
    """The cosines of rows of x and y, summed in stretches to limit rounding."""
    n = x.shape[-1]
    width = even_size(n, _ITEMS_PER_PRODUCT)
    steps = ceil_div(n, width)

    def stretches(rows: Array) -> Array:
        padded = jnp.pad(rows, [(0, 0), (0, steps * width - n)])
        return padded.reshape(len(rows), steps, width).swapaxes(0, 1)

    gram = sum_over(
        lambda pair: inner(*pair),
        (stretches(x), stretches(x if y is None else y)),
    )
    if y is None:
        return cosine(*symmetrized(gram))
    return cosine(gram, (x * x).sum(axis=-1), (y * y).sum(axis=-1))


def _groups(orders: Orders) -> _Groups:
    start, stop = sort(orders, "group_start_by_item", "group_stop_by_item")
    return _Groups(start, stop, jnp.ones_like(start, bool))


def _ranks_and_shapes(orders: Orders, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    groups = _groups(orders)
    return groups.lead.astype(dtype), _shape(groups, dtype)


def _propagating(
    x: Orders,
    y: Orders | None = None,
    *,
    correlation: Correlation,
    moments: int,
    dtype: np.dtype[Any],
) -> Array:
    if correlation == "rho":
        return rho_by_products(x, y, dtype)[None]
    left = _groups(x)
    right = left if y is None else _groups(y)
    value, items, z, *rest = _kendall(
        _score(x, y),
        jax.tree.map(lambda leaf: leaf[:, None], left),
        jax.tree.map(lambda leaf: leaf[None], right),
        correlation,
        dtype,
    )
    value, z = (mark_nan(a, x.has_nan, (y or x).has_nan) for a in (value, z))
    return jnp.stack(jnp.broadcast_arrays(value, items, z, *rest)[:moments])


def _omitting(
    x: Orders,
    y: Orders | None = None,
    *,
    correlation: Correlation,
    moments: int,
    dtype: np.dtype[Any],
) -> Array:
    def describe(orders: Orders) -> tuple[Array, _Groups]:
        items, start, stop = sort(
            orders, "items", "group_start_by_item", "group_stop_by_item"
        )
        return items, _Groups(start, stop, ~orders.missing)

    left = describe(x)
    right = left if y is None else describe(y)
    (m, n), p = x.shape, (y or x).shape[0]
    tiling = Tiling(1, (m, p), (1, 1), y is None)
    scores = None if correlation == "rho" else _score(x, y)

    def step(entries: Array) -> Array:
        i, j = tiling.strips(entries)
        x_items, x_own = jax.tree.map(lambda leaf: take_rows(leaf, i), left)
        y_items, y_own = jax.tree.map(lambda leaf: take_rows(leaf, j), right)
        both = x_own.counts & y_own.counts
        a, b = _among(both, x_items, x_own), _among(both, y_items, y_own)
        if scores is None:
            items, shapes = (
                a.items[:, 0].astype(dtype),
                (_shape(g, dtype) for g in (a, b)),
            )
            results = rho_moments(_rho(a, b, dtype), items, *shapes)
        else:
            score = scores[i, j] - _score_of_absent(a, b, x_own.counts, y_own.counts)
            results = _kendall(score, a, b, correlation, dtype)
        return jnp.stack(results[:moments], axis=-1)[:, None, None]

    return jnp.moveaxis(tiling.map(step, 64 * n)[0], -1, 0)


def _score(x: Orders, y: Orders | None) -> Array:
    """`(m, p, digits)`, with NaN tied last."""
    x, y = jax.tree.map(lambda leaf: leaf[None], (x, y))
    return counts_in_jax(x, y, untied=False).score[0]


def _among(kept: Array, items: Array, groups: _Groups) -> _Groups:
    """The same groups, counting only the `kept` items."""
    through = jnp.cumsum(gather_rows(kept, items), axis=-1, dtype=jnp.int32)
    before = jnp.pad(through, [(0, 0), (1, 0)])
    return _Groups(
        gather_rows(before, groups.start), gather_rows(before, groups.stop), kept
    )


def _score_of_absent(x: _Groups, y: _Groups, in_x: Array, in_y: Array) -> Array:
    """What the items that either sample lacks add to the score, when they tie last."""
    only_x, only_y = in_x & ~in_y, in_y & ~in_x
    count = functools.partial(jnp.sum, axis=-1, dtype=jnp.int32, keepdims=True)
    terms = (
        jnp.where(x.counts, count(~in_x & ~in_y), 0)
        + jnp.where(only_x, x.lead - count(only_y), 0)
        + jnp.where(only_y, y.lead, 0)
    )
    return _total(terms)


def _rho(x: _Groups, y: _Groups, dtype: np.dtype[Any]) -> Array:
    a, b = (jnp.where(side.counts, side.lead, 0).astype(dtype) for side in (x, y))
    return paired_cosine((a * b).sum(-1), (a * a).sum(-1), (b * b).sum(-1))


def rho_moments(rho: Array, n: Array, x_shape: Array, y_shape: Array) -> Moments:
    minority = jnp.round((1 - jnp.abs(rho)) * (n * (n * n - 1) / 12))
    return _with_shapes(rho, n, rho * jnp.sqrt(n - 1), minority, x_shape, y_shape)


def _with_shapes(
    value: Array, items: Array, z: Array, minority: Array, x: Array, y: Array
) -> Moments:
    tied = jnp.where(items < 2, 1, jnp.maximum(x[..., 0], y[..., 0]))
    minority = jnp.where(tied > 0, -tied, minority)
    return Moments(
        value, items, z, minority, *(x[..., k] * y[..., k] for k in (1, 2, 3))
    )


def _shape(groups: _Groups, dtype: np.dtype[Any]) -> Array:
    """`(..., 4)`: 0, 1 or 2 for no, few or many ties; factors of the last `Moments`."""
    n = groups.items[..., 0].astype(dtype)
    size = jnp.where(groups.counts, groups.stop - groups.start, 0)
    largest = size.max(axis=-1, keepdims=True)
    is_shared = (size == largest).sum(-1, size.dtype, keepdims=True) > largest
    second = jnp.where(size < largest, size, 0).max(axis=-1, keepdims=True)
    gap = (largest + jnp.where(is_shared, largest, second))[..., 0].astype(dtype) / n
    # Over n, so that the sums of their powers stay in range.
    ranks = jnp.where(groups.counts, groups.lead, 0).astype(dtype) / n[..., None]
    sums = [gap, *((ranks**power).sum(axis=-1) for power in (2, 3, 4))]
    # With few ties the shape is that of none, which native code finds quickly.
    has_few = 128 * (size.astype(dtype).sum(axis=-1) - n) <= n * (n - 1)
    untied: list[Any] = [2 / n, (n - 1 / n) / 3, 0, (n - 1 / n) * (3 - 7 / n**2) / 15]
    gap, squares, cubes, fourths = (
        jnp.where(has_few, a, b) for a, b in zip(untied, sums, strict=True)
    )
    root = jnp.sqrt(n - 1)
    skewness = cubes / squares**1.5 * jnp.sqrt(n * root / (n - 2))
    kurtosis = (n + 1) * fourths / squares**2 - 3 * (n - 1) / n
    kurtosis *= jnp.sqrt(n / (n + 1) * (n - 1) / ((n - 2) * (n - 3)))
    factors = [(skewness, 2), (kurtosis, 3), (gap * jnp.sqrt(root / squares), 1)]
    known = (jnp.where((squares > 0) & (n > least), f, 0) for f, least in factors)
    tied = jnp.where(has_few, (largest[..., 0] > 1).astype(dtype), 2)
    return jnp.stack([tied, *known], axis=-1)


def _kendall(
    score: Array, x: _Groups, y: _Groups, correlation: Correlation, dtype: np.dtype[Any]
) -> Moments:
    to_float = functools.partial(digits.to_float, dtype=dtype)
    items = x.items[..., 0].astype(dtype)
    pairs = items * (items - 1) / 2
    triples = pairs * (items - 2) / 3

    def ties(groups: _Groups) -> list[Array]:
        """The pairs with no tie, the share of triples not all tied, and `_shape`."""
        size = jnp.where(groups.counts, groups.stop - groups.start, 0)
        others = jnp.where(groups.counts, groups.items - size, 0).astype(dtype)
        mixed = (others * (groups.items + size - 3).astype(dtype)).sum(axis=-1) / 6
        own = groups.items[..., 0].astype(dtype)
        share = mixed / jnp.maximum(own * (own - 1) * (own - 2) / 6, 1)
        untied = _total(jnp.where(groups.counts, groups.start, 0))
        return [untied, share, _shape(groups, dtype)]

    (x_untied, x_share, x_shape), (y_untied, y_share, y_shape) = ties(x), ties(y)
    s, u, v = map(to_float, (score, x_untied, y_untied))
    value = fraction_of(s, pairs) if correlation == "tau-a" else paired_cosine(s, u, v)
    # Kendall's variance, in a form whose terms are all positive.
    variance = (u * v) / pairs + (x_share * y_share) * (2 * triples / 3)
    minority = jnp.minimum(to_float(x_untied - score), to_float(x_untied + score)) / 2
    return _with_shapes(
        value, items, s / jnp.sqrt(variance), minority, x_shape, y_shape
    )


def _total(by_item: Array) -> Array:
    return digits.total(jnp.moveaxis(by_item, -1, 0), by_item.shape[-1])
