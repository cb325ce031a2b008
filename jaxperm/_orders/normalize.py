"""Quantile normalisation: keep each sample's order, and replace its values."""

from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.xla import vary_with
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders, to_orders, to_values
from jaxperm._native import bridge
from jaxperm._orders.smoothing import Noise, Smoothing, working_size
from jaxperm._orders.targets import group_means, interpolate, places_like, stretch
from jaxperm._sorting.rows import groups_of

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
      ties: what a tied group gets: the target's `"mean"` over the group, which is
        `permutation_matrix(x).T @ target`, or its value at the `"midrank"`, as in
        limma.
      descending: whether position 0 goes to the largest value, not the smallest.
      smoothing: a width ≥ 0, in the units of the data, that makes the result
        differentiable in the data and in itself, still in O(n log n). The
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
    checks.check_option(ties, "ties", get_args(Ties))
    x = doors.samples(x, "x")
    smooth = Smoothing.of(smoothing, noise, x.shape[-1], by_sorting=True)
    target = checks.as_finite(target, "target", ndim=1)
    checks.check_same_items(x=x, target=target)
    target = target.astype(checks.float_dtype(x, target, smoothing))
    orders = to_orders(x, descending=descending)
    if smooth is None:
        return _normalize(orders, target, ties)
    values = to_values(x, target.dtype, descending=descending)
    return _smoothed(values, orders, target, smooth)


@jax.jit(static_argnums=2)
def _normalize(orders: Orders, target: Array, ties: Ties) -> Array:
    if len(orders.shape) > 2:
        return jax.vmap(lambda part: _normalize(part, target, ties))(orders)
    rows, options = jax.tree.map(jnp.atleast_2d, orders).for_native()
    return bridge.call(
        "normalize",
        [*options, int(ties == "midrank")],
        jax.ShapeDtypeStruct(rows.shape, target.dtype),
        _normalize_in_jax,
        rows,
        target,
        ties=ties,
    ).reshape(orders.shape)


def _normalize_in_jax(orders: Orders, target: Array, ties: Ties) -> Array:
    groups = groups_of(orders)
    start, stop, count, n = groups.start, groups.stop, groups.present, len(target)

    def midrank() -> Array:
        return (start.astype(target.dtype) + stop.astype(target.dtype) - 1) / 2

    def complete() -> Array:
        if ties == "midrank":
            return interpolate(target, midrank(), n)
        return group_means(target, start, stop)

    def incomplete() -> Array:
        length = count[..., None]
        places = midrank() if ties == "midrank" else places_like(start, target.dtype)
        places = jnp.minimum(stretch(places, length, n), n - 1)
        values = interpolate(target, places, n)
        if ties == "mean":
            values = group_means(values, start, stop)
        return jnp.where(start.astype(length.dtype) < length, values, jnp.nan)

    target = jnp.where(jnp.isfinite(target).all(), target, jnp.nan)
    # Under `vmap` in `shard_map`, a branch's inputs must vary as its condition does.
    target = vary_with(target, start)
    return lax.cond(groups.has_nan.any(), incomplete, complete)


@jax.jit
@bounded_under_vmap(working_size)
def _smoothed(
    values: Array, orders: Orders, target: Array, smoothing: Smoothing
) -> Array:
    present, n = ~orders.missing, len(target)
    ranks = smoothing.ranks(smoothing.prepare(values, orders), present)
    places = stretch(ranks, present.sum(axis=-1, keepdims=True), n)
    result = smoothing.mark_if_bad(interpolate(target, places, n))
    return jnp.where(present & jnp.isfinite(target).all(), result, jnp.nan)
