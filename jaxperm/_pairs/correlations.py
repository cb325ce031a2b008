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

from jaxperm._base.steps import accelerator_values, even_size
from jaxperm._base.xla import by_platform, gather_rows, take_rows
from jaxperm._inputs.orders import Orders
from jaxperm._native import bridge
from jaxperm._pairs.count import digits
from jaxperm._pairs.count.dispatch import counts_in_jax
from jaxperm._pairs.statistics import fraction_of, mark_nan, paired_cosine
from jaxperm._pairs.tiles import Tiling
from jaxperm._sorting.sort import sort

# In the order of `Correlation` in _native/core/correlations.h.
Correlation = Literal["tau-a", "tau-b", "rho"]

_ITEMS_PER_STEP = 2**18


class Moments(NamedTuple):
    """What `correlate` can give for each pair of samples. Rho has only the first two.

    Attributes:
      value: the correlation.
      items: how many items both samples have.
      z: Kendall's score over its standard deviation, for independent samples.
      minority: the fewer of the concordant and the discordant pairs; -1 with any tie.
    """

    value: Array
    items: Array
    z: Array
    minority: Array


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

    Without `omit`, which rho needs, a sample with NaN makes the value and z NaN.
    """
    (m, n), p = x.shape, (y or x).shape[0]
    if 0 in (m, p, n - 1):
        blank = jnp.array([np.nan, 0, np.nan, -1][:moments], dtype)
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


def _propagating(
    x: Orders,
    y: Orders | None = None,
    *,
    correlation: Correlation,
    moments: int,
    dtype: np.dtype[Any],
) -> Array:
    def groups(orders: Orders) -> _Groups:
        start, stop = sort(orders, "start", "stop")
        return _Groups(start, stop, jnp.ones_like(start, bool))

    left = groups(x)
    right = left if y is None else groups(y)
    value, items, z, minority = _kendall(
        _score(x, y),
        jax.tree.map(lambda leaf: leaf[:, None], left),
        jax.tree.map(lambda leaf: leaf[None], right),
        correlation,
        dtype,
    )
    value, z = (mark_nan(a, x.has_nan, (y or x).has_nan) for a in (value, z))
    return jnp.stack(jnp.broadcast_arrays(value, items, z, minority)[:moments])


def _omitting(
    x: Orders,
    y: Orders | None = None,
    *,
    correlation: Correlation,
    moments: int,
    dtype: np.dtype[Any],
) -> Array:
    def describe(orders: Orders) -> tuple[Array, _Groups]:
        items, start, stop = sort(orders, "items", "start", "stop")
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
            results = [_rho(a, b, dtype), a.items[:, 0].astype(dtype)]
        else:
            score = scores[i, j] - _score_of_absent(a, b, x_own.counts, y_own.counts)
            results = list(_kendall(score, a, b, correlation, dtype))
        return jnp.stack(results[:moments], axis=-1)[:, None, None]

    gram = by_platform(
        functools.partial(tiling.map, step),
        even_size(tiling.num_tiles, _ITEMS_PER_STEP // n),
        even_size(tiling.num_tiles, accelerator_values(32) // n),
    )
    return jnp.moveaxis(gram[0], -1, 0)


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


def _kendall(
    score: Array, x: _Groups, y: _Groups, correlation: Correlation, dtype: np.dtype[Any]
) -> Moments:
    to_float = functools.partial(digits.to_float, dtype=dtype)
    items = x.items[..., 0].astype(dtype)
    pairs = items * (items - 1) / 2
    triples = pairs * (items - 2) / 3

    def ties(groups: _Groups) -> tuple[Array, Array, Array]:
        """The pairs with no tie, the share of triples not all tied, and any tie."""
        size = jnp.where(groups.counts, groups.stop - groups.start, 0)
        others = jnp.where(groups.counts, groups.items - size, 0).astype(dtype)
        mixed = (others * (groups.items + size - 3).astype(dtype)).sum(axis=-1) / 6
        own = groups.items[..., 0].astype(dtype)
        share = mixed / jnp.maximum(own * (own - 1) * (own - 2) / 6, 1)
        untied = _total(jnp.where(groups.counts, groups.start, 0))
        return untied, share, (size > 1).any(axis=-1)

    (x_untied, x_share, x_ties), (y_untied, y_share, y_ties) = ties(x), ties(y)
    s, u, v = map(to_float, (score, x_untied, y_untied))
    value = fraction_of(s, pairs) if correlation == "tau-a" else paired_cosine(s, u, v)
    # Kendall's variance, in a form whose terms are all positive.
    variance = (u * v) / pairs + (x_share * y_share) * (2 * triples / 3)
    minority = jnp.minimum(to_float(x_untied - score), to_float(x_untied + score)) / 2
    minority = jnp.where(x_ties | y_ties | (items < 2), -1, minority)
    return Moments(value, items, s / jnp.sqrt(variance), minority)


def _total(by_item: Array) -> Array:
    return digits.total(jnp.moveaxis(by_item, -1, 0), by_item.shape[-1])
