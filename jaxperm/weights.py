"""Structured weights U[a, b] for a pair of items at positions a < b, 0 being the top.

Each is a small pytree for `jaxperm.weighted_kendall`, which then needs no n × n
array. Its arrays can be differentiated and optimised like any parameters.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.pair_weights import Additive, LowRank, Multiplicative, TopK

__all__ = [
    "Additive",
    "LowRank",
    "Multiplicative",
    "TopK",
    "additive",
    "hyperbolic",
    "logarithmic",
    "low_rank",
    "multiplicative",
    "top_k",
]


def top_k(k: int) -> TopK:
    """U[a, b] = 1 if a and b are among the first k positions, and otherwise 0.

    It costs as much as `multiplicative`.

    Args:
      k: from 1 to n, static under `jit`.

    Examples:
      >>> x, y = [5, 4, 3, 2, 1], [4, 5, 1, 3, 2]
      >>> print(jaxperm.weighted_kendall(x, y, weights=jaxperm.weights.top_k(3)))
      1.0
    """
    return TopK(checks.as_count(k, "k"))


def additive(u: ArrayLike) -> Additive:
    """U[a, b] = u[a] + u[b]. It costs four times as much as `multiplicative`.

    Args:
      u: a weight for each position, `(n,)`, kept as the field `u`.

    Examples:
      >>> weights = jaxperm.weights.additive([2.0, 1.0, 0.0])
      >>> print(jaxperm.weighted_kendall([0, 1, 2], [0, 2, 1], weights=weights))
      12.0
    """
    return Additive(checks.as_finite(u, "u", ndim=1))


def multiplicative(u: ArrayLike) -> Multiplicative:
    """U[a, b] = u[a] · u[b]. An entry of the kernel then costs O(n log n).

    Args:
      u: a weight for each position, `(n,)`, kept as the field `u`.

    Examples:
      >>> weights = jaxperm.weights.multiplicative([3.0, 2.0, 1.0])
      >>> print(jaxperm.weighted_kendall([0, 1, 2], [0, 2, 1], weights=weights))
      36.0
    """
    return Multiplicative(checks.as_finite(u, "u", ndim=1))


def low_rank(left: ArrayLike, right: ArrayLike) -> LowRank:
    """U = left @ right.T. It costs r² times as much as `multiplicative`.

    Args:
      left: `(n, r)`, for the earlier position; kept as the field `left`.
      right: `(n, r)`, for the later position; kept as the field `right`.

    Examples:
      >>> weights = jaxperm.weights.low_rank([[2.0], [1.0], [0.0]], jnp.ones((3, 1)))
      >>> print(jaxperm.weighted_kendall([0, 1, 2], [0, 2, 1], weights=weights))
      8.0
    """
    left = checks.as_finite(left, "left", ndim=2)
    right = checks.as_finite(right, "right", ndim=2)
    if left.shape != right.shape or not left.shape[1]:
        raise ValueError(
            "`left` and `right` must have one shape (n, r) with r ≥ 1, "
            f"but have {left.shape} and {right.shape}."
        )
    return checks.to_device_of(LowRank(left, right), (left, right))


def hyperbolic(n: int) -> Array:
    """The `(n,)` position weights u[a] = 1 / (a + 2), in O(n).

    Give them to `additive` or `multiplicative`.

    Examples:
      >>> print(jaxperm.weights.hyperbolic(3))
      [0.5        0.33333334 0.25      ]
    """
    return jnp.reciprocal(_from_two(n))


def logarithmic(n: int) -> Array:
    """The `(n,)` position weights u[a] = 1 / log2(a + 2), in O(n).

    They are the discount of DCG. Give them to `additive` or `multiplicative`.

    Examples:
      >>> print(jaxperm.weights.logarithmic(3).round(2))
      [1.   0.63 0.5 ]
    """
    return jnp.reciprocal(jnp.log2(_from_two(n)))


def _from_two(n: int) -> Array:
    return jnp.arange(checks.as_length(n, "n"), dtype=float) + jax.device_put(2.0)
