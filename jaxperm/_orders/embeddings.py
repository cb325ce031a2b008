"""Orders as n × n matrices, whose inner products are the kernels."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._inputs import checks, doubts, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders, to_orders
from jaxperm._inputs.pair_weights import Weights, as_pair_weights, weight_matrix
from jaxperm._sorting.sort import keys_of, sort, starts


def permutation_matrix(x: ArrayLike, *, descending: bool = False) -> Array:
    """The matrix Π with Π[a, i] = 1 if item i stands at position a, in O(n²).

    Tied items share their positions equally, so Π is doubly stochastic. `Π @ x` is
    `x` sorted, and the inner product of two such matrices is `position_kernel`.

    Args:
      x: scores or ranks, `(..., n)`.
      descending: whether position 0 goes to the largest value, not the smallest.

    Returns:
      Floats, `(..., n, n)`; all NaN for a sample with NaN.

    Examples:
      >>> print(jaxperm.permutation_matrix([7, 3, 7]))
      [[0.  1.  0. ]
       [0.5 0.  0.5]
       [0.5 0.  0.5]]
    """
    x = _as_samples(x, "position_kernel")
    orders = to_orders(x, descending=descending)
    return _permutation_matrix(orders, checks.float_dtype(x))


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
    x = checks.as_samples(value, "x")
    advice = f"`{kernel}` gives the inner products of these matrices without them."
    limits.check_result((*x.shape, x.shape[-1]), x, advice)
    doubts.warn_if_one_item(x.shape, "x")
    return x


@jax.jit(static_argnums=1)
def _permutation_matrix(orders: Orders, dtype: DTypeLike) -> Array:
    start, stop = (bound[..., None, :] for bound in sort(orders, "start", "stop"))
    shape = (*orders.shape, orders.shape[-1])
    position = lax.broadcasted_iota(jnp.int32, shape, len(shape) - 2)
    share = 1 / (stop - start).astype(dtype)
    return _mark_nan(
        orders, jnp.where((start <= position) & (position < stop), share, 0)
    )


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
