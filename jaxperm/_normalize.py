"""Quantile normalisation: keep each sample's order, and replace its values."""

import functools
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm import _inputs
from jaxperm._inputs import ArrayLike
from jaxperm._keys import Orders, to_orders, to_values
from jaxperm._learning.sorting import Ranked, sort_blocks
from jaxperm._learning.targets import block_means, interpolate, places_like, stretch
from jaxperm._positions import positions_like
from jaxperm._smoothing import Noise, Smoothing

Ties = Literal["mean", "midrank"]


def quantile_normalize(
    x: ArrayLike,
    target: ArrayLike,
    *,
    ties: Ties = "mean",
    descending: bool = False,
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
) -> Array:
    """Gives item i the value target[σ(i)], from one sort of each sample.

    The result is linear in `target`. NaN in `x` is a missing value: it stays NaN,
    and the rest of its sample is stretched over the whole target, as in limma.

    Args:
      x: scores or ranks, `(..., n)`.
      target: a finite value for each position, `(n,)`; see `jaxperm.quantiles`.
      ties: what a tied block gets: the target's `"mean"` over the block, which is
        `permutation_matrix(x).T @ target`, or its value at the `"midrank"`, as in
        limma.
      descending: whether position 0 goes to the largest value, not the smallest.
      smoothing: a width ≥ 0, in the units of the data, that makes the result
        differentiable in the data and in itself, at O(n²) for each sample. The
        target is interpolated at the smoothed ranks, so ties get the `"midrank"`.
      noise: the smooth sign's shape, `"uniform"` or `"logistic"`; see `rank`.

    Returns:
      Floats, `(..., n)`.

    Examples:
      >>> print(jaxperm.quantile_normalize([7, 3, 7, 9], [0.0, 1.0, 2.0, 8.0]))
      [1.5 0.  1.5 8. ]
      >>> x = [[1, jnp.nan, 3], [2, 4, 6]]
      >>> print(jaxperm.quantile_normalize(x, jaxperm.quantiles.mean(x)))
      [[1.5 nan 4.5]
       [1.5 3.  4.5]]

    References:
      Bolstad, Irizarry, Åstrand and Speed, A comparison of normalization methods for
      high density oligonucleotide array data based on variance and bias, 2003.
    """
    _inputs.check_option(ties, "ties", get_args(Ties))
    x = _inputs.as_samples(x, "x")
    target = _inputs.as_finite(target, "target", ndim=1)
    _inputs.check_same_items(x=x, target=target)
    smooth = Smoothing.of(smoothing, noise)
    target = target.astype(_inputs.float_dtype(x, target, smooth))
    if smooth is None:
        return _normalize(sort_blocks(x, descending=descending), target, ties)
    orders = to_orders(x, descending=descending)
    values = to_values(x, target.dtype, descending=descending)
    return _smoothed(values, orders, target, smooth)


@functools.partial(jax.jit, static_argnums=2)
def _normalize(ranked: Ranked, target: Array, ties: Ties) -> Array:
    (_, start, stop), count, n = ranked.ordered, ranked.count[..., None], len(target)
    midrank = (start + stop - 1).astype(target.dtype) / 2

    def complete() -> Array:
        if ties == "midrank":
            return interpolate(target, midrank, n)
        return block_means(target, start, stop)

    def incomplete() -> Array:
        present = positions_like(start) < count
        places = midrank if ties == "midrank" else places_like(start, target.dtype)
        values = interpolate(
            target, stretch(jnp.where(present, places, 0), count, n), n
        )
        if ties == "mean":
            values = block_means(values, start, stop)
        return jnp.where(present, values, jnp.nan)

    values = lax.cond(ranked.has_nan.any(), incomplete, complete)
    return _mark_if_bad(ranked.ordered.by_item(values), target)


@jax.jit
def _smoothed(
    values: Array, orders: Orders, target: Array, smoothing: Smoothing
) -> Array:
    present, n = ~orders.missing, len(target)
    ranks = smoothing.ranks(smoothing.prepare(values, orders), present)
    places = stretch(ranks, present.sum(axis=-1, keepdims=True), n)
    result = smoothing.mark_if_bad(interpolate(target, places, n))
    return _mark_if_bad(jnp.where(present, result, jnp.nan), target)


def _mark_if_bad(result: Array, target: Array) -> Array:
    return jnp.where(jnp.isfinite(target).all(), result, jnp.nan)
