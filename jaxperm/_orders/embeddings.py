"""Orders as n × n matrices, whose inner products are the kernels."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders, to_orders, to_values
from jaxperm._inputs.pair_weights import Weights, as_pair_weights, weight_matrix
from jaxperm._orders.smoothing import Noise, Smoothing
from jaxperm._orders.targets import neighbours
from jaxperm._sorting.sort import keys_of, sort, starts


def permutation_matrix(
    x: ArrayLike,
    *,
    descending: bool = False,
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
) -> Array:
    """The matrix Π with Π[a, i] = 1 if item i stands at position a, in O(n²).

    Tied items share their positions equally, so Π is doubly stochastic. `Π @ x` is
    `x` sorted, and the inner product of two such matrices is `position_kernel`.

    Args:
      x: scores or ranks, `(..., n)`.
      descending: whether position 0 goes to the largest value, not the smallest.
      smoothing: a width ≥ 0, in the units of the data, that makes the result
        differentiable in the data and in itself. Each item is then shared between the
        two positions on either side of its smoothed rank, so that `Π.T @ f` is the
        smoothed `quantile_normalize`. Columns still add up to 1, but rows need not.
      noise: the smooth sign's shape, `"uniform"` or `"logistic"`; see `rank`.

    Returns:
      Floats, `(..., n, n)`; all NaN for a sample with NaN.

    Examples:
      >>> print(jaxperm.permutation_matrix([0.0, 0.5], smoothing=1.0))
      [[0.875 0.125]
       [0.125 0.875]]
      >>> print(jaxperm.permutation_matrix([7, 3, 7]))
      [[0.  1.  0. ]
       [0.5 0.  0.5]
       [0.5 0.  0.5]]
    """
    x = _as_samples(x, "position_kernel")
    orders = to_orders(x, descending=descending)
    dtype = checks.float_dtype(x, smoothing)
    if (smooth := Smoothing.of(smoothing, noise, x.shape[-1])) is None:
        return _permutation_matrix(orders, dtype)
    return _smoothed_matrix(to_values(x, dtype, descending=descending), orders, smooth)


def kendall_embedding(x: ArrayLike, *, descending: bool = False) -> Array:
    """The matrix Φ with Φ[i, j] = 1 if item i comes strictly before item j, in O(n²).

    The inner product of two such matrices is `concordant_pairs`, not tau.

    Args:
      x: scores or ranks, `(..., n)`.
      descending: whether the larger value comes first, not the smaller.

    Returns:
      Floats, `(..., n, n)`; all NaN for a sample with NaN.

    Examples:
      >>> print(jaxperm.kendall_embedding([7, 3, 7]))
      [[0. 0. 0.]
       [1. 0. 1.]
       [0. 0. 0.]]
    """
    x = _as_samples(x, "concordant_pairs")
    orders = to_orders(x, descending=descending)
    return _kendall_embedding(orders, checks.float_dtype(x))


def weighted_kendall_embedding(
    x: ArrayLike, weights: ArrayLike | Weights, *, descending: bool = False
) -> Array:
    """The `kendall_embedding` with pair (i, j) weighted by U[σ(i), σ(j)], in O(n²).

    Tied items share their smallest position σ. The inner product of two such
    matrices is `weighted_kendall`.

    Args:
      x: scores or ranks, `(..., n)`.
      weights: U, as an `(n, n)` array of which only a < b counts, or from
        `jaxperm.weights`. The result is differentiable in them.
      descending: whether position 0 goes to the largest value, not the smallest.

    Returns:
      Floats, `(..., n, n)`; all NaN for a sample with NaN.

    Examples:
      >>> weights = jaxperm.weights.multiplicative([3.0, 2.0, 1.0])
      >>> print(jaxperm.weighted_kendall_embedding([7, 3, 9], weights))
      [[0. 0. 2.]
       [6. 0. 3.]
       [0. 0. 0.]]
    """
    x = _as_samples(x, "weighted_kendall")
    checked = as_pair_weights(weights, x.shape[-1])
    orders = to_orders(x, descending=descending)
    return _weighted_kendall_embedding(orders, checked, checks.float_dtype(x, checked))


def _as_samples(value: ArrayLike, kernel: str) -> checks.AnyArray:
    x = doors.samples(value, "x")
    advice = f"`{kernel}` gives the inner products of these matrices without them."
    limits.check_result((*x.shape, x.shape[-1]), x, advice)
    return x


@jax.jit(static_argnums=1)
def _permutation_matrix(orders: Orders, dtype: DTypeLike) -> Array:
    start, stop = (
        bound[..., None, :]
        for bound in sort(orders, "group_start_by_item", "group_stop_by_item")
    )
    shape = (*orders.shape, orders.shape[-1])
    position = lax.broadcasted_iota(jnp.int32, shape, len(shape) - 2)
    share = 1 / (stop - start).astype(dtype)
    return _mark_nan(
        orders, jnp.where((start <= position) & (position < stop), share, 0)
    )


@jax.jit
def _smoothed_matrix(values: Array, orders: Orders, smoothing: Smoothing) -> Array:
    n, ranks = orders.shape[-1], smoothing.ranks(smoothing.prepare(values, orders))
    position = lax.broadcasted_iota(jnp.int32, (*orders.shape, n), ranks.ndim - 1)
    low, high = (
        jnp.where(position == place[..., None, :], share[..., None, :], 0)
        for place, share in neighbours(ranks, n)
    )
    return _mark_nan(orders, smoothing.mark_if_bad(low + high))


@jax.jit(static_argnums=1)
def _kendall_embedding(orders: Orders, dtype: DTypeLike) -> Array:
    keys = keys_of(orders)
    before = keys[..., :, None] < keys[..., None, :]
    return _mark_nan(orders, before.astype(dtype))


@jax.jit(static_argnums=2)
def _weighted_kendall_embedding(
    orders: Orders, weights: Array | Weights, dtype: DTypeLike
) -> Array:
    start = starts(orders)
    upper = jnp.triu(weight_matrix(weights, orders.shape[-1], dtype), 1)
    return _mark_nan(orders, upper[start[..., :, None], start[..., None, :]])


def _mark_nan(orders: Orders, matrices: Array) -> Array:
    return jnp.where(orders.has_nan[..., None, None], jnp.nan, matrices)
