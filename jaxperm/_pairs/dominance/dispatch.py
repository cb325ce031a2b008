"""Grams of dominance sums, which are the kernel trick for weights of low rank."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.choices import choose
from jaxperm._base.steps import sum_over
from jaxperm._base.xla import dot, vary_with
from jaxperm._inputs.orders import Orders
from jaxperm._native import library
from jaxperm._pairs import estimates
from jaxperm._pairs.dominance import native, tiled
from jaxperm._pairs.statistics import mark_nan
from jaxperm._sorting.sort import sort

_MOST_ITEMS_TO_SQUARE = 256


def dominance_gram(
    x: Orders, y: Orders | None, left: Array, right: Array, *, minimum: bool = False
) -> Array:
    """Σ U[σx(i), σx(j)] U[σy(i), σy(j)] over concordant pairs, for U = left @ right.T.

    A sample with NaN gives NaN, and adds nothing to a derivative.

    Args:
      x: orders `(m, n)`.
      y: orders `(p, n)`, or `None` for x.
      left: `(n, r)` weights by position. The sum is r² dominance sums.
      right: the same.
      minimum: whether to take the minimum of x's and y's `right` weights in place of
        their product. The weights must then be constants.
    """
    (n, rank), m, p = left.shape, x.shape[0], y.shape[0] if y else None
    if 0 in (m, p, rank, n - 1):
        zeros = jnp.zeros((m, m if p is None else p), left.dtype)
        return mark_nan(zeros, x.has_nan, (y or x).has_nan)
    samples = [x] if y is None else [x, y]
    weights = [left.T, right.T] * len(samples)
    faster = minimum or estimates.native_beats_products(m, p, n, passes=rank**2)
    if (
        not library.is_active()
        or choose("dominance", "native" if faster else "") != "native"
    ):
        return tiled.gram(native.as_factors(samples, weights), minimum)
    if minimum:
        return native.gram_without_derivatives(samples, weights, minimum=True)
    return native.gram(samples, vary_with(weights, *(side.values for side in samples)))


def dominance_diagonal(x: Orders, left: Array, right: Array) -> Array:
    """The diagonal of the `dominance_gram` of x, in O(n r²) for each sample."""
    (start,) = sort(x, "group_start_by_position")
    if len(left) <= _MOST_ITEMS_TO_SQUARE:
        # Expanding U² into r² terms, as below, loses digits where they nearly cancel.
        table = jnp.triu(dot(left, right.T) ** 2, 1)
        sizes = jax.vmap(functools.partial(jnp.bincount, length=len(left)))(start)
        sizes = sizes.astype(table.dtype)
        return (dot(sizes, table) * sizes).sum(axis=1)
    earlier, later = left.T[:, start], right.T[:, start]

    def term(number: Array) -> Array:
        a, b = jnp.divmod(number, len(earlier))
        sums = jnp.pad(jnp.cumsum(earlier[a] * earlier[b], axis=1), [(0, 0), (1, 0)])
        return (later[a] * later[b] * jnp.take_along_axis(sums, start, axis=1)).sum(
            axis=1
        )

    return sum_over(term, jnp.arange(len(earlier) ** 2, dtype=jnp.int32))
