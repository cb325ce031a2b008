"""Targets for `jaxperm.quantile_normalize`: a rising value for each position.

The named distributions give their quantiles at the levels p = (a + 1/2)/n.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfc, ndtri

from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import AnyArray, ArrayLike
from jaxperm._orders.averages import mean_of_sorted, median_of_sorted
from jaxperm._sorting.rows import sort_values

__all__ = ["cauchy", "exponential", "gaussian", "mean", "median", "uniform"]


def uniform(n: int) -> Array:
    """The `(n,)` quantiles p = (a + 1/2)/n of a uniform value in [0, 1], in O(n).

    Examples:
      >>> print(jaxperm.quantiles.uniform(4))
      [0.125 0.375 0.625 0.875]
    """
    n = checks.as_length(n, "n")
    half, count = jax.device_put((0.5, float(n)))
    return (jnp.arange(n, dtype=float) + half) / count


def gaussian(n: int) -> Array:
    """The `(n,)` quantiles Φ⁻¹(p) of a standard normal value, in O(n).

    Examples:
      >>> print(*(f"{q:.2f}" for q in jaxperm.quantiles.gaussian(4)))
      -1.15 -0.32 0.32 1.15
    """
    return _gaussian(uniform(n))


def exponential(n: int) -> Array:
    """The `(n,)` quantiles -log(1 - p) of an exponential value of rate 1, in O(n).

    Examples:
      >>> print(*(f"{q:.2f}" for q in jaxperm.quantiles.exponential(4)))
      0.13 0.47 0.98 2.08
    """
    return _exponential(uniform(n))


def cauchy(n: int) -> Array:
    """The `(n,)` quantiles tan(π(p - 1/2)) of a standard Cauchy value, in O(n).

    Examples:
      >>> print(*(f"{q:.2f}" for q in jaxperm.quantiles.cauchy(4)))
      -2.41 -0.41 0.41 2.41
    """
    return _cauchy(uniform(n))


def mean(x: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Array:
    """The mean of the sorted rows, the usual target in genomics, in O(mn log n).

    A row with NaN first has its other values stretched over all n positions. A row
    of NaN alone is left out.

    Args:
      x: values, `(m, n)`. The result is differentiable in them.
      sample_weight: `(m,)`, not negative. Integers count as repeats of the rows.

    Returns:
      Floats, `(n,)`; NaN if no row is left.

    Examples:
      >>> print(jaxperm.quantiles.mean([[3, 1, 2], [2, 6, 4]]))
      [1.5 3.  4.5]
    """
    values, weight = _values_and_weights(x, sample_weight)
    return mean_of_sorted(values, checks.to_device(weight))


def median(x: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Array:
    """The median of the sorted rows at each position, in O(mn log mn).

    NaN is treated as in `mean`.

    Args:
      x: values, `(m, n)`. The result is differentiable in them.
      sample_weight: `(m,)`, not negative. Integers count as repeats of the rows.

    Returns:
      Floats, `(n,)`; NaN if no row is left.

    Examples:
      >>> print(jaxperm.quantiles.median([[3, 1, 2], [2, 6, 4], [0, 99, 3]]))
      [1. 3. 6.]
    """
    values, weight = _values_and_weights(x, sample_weight)
    rows = sort_values(values, values.dtype)
    return median_of_sorted(rows, weight)


@jax.jit
def _gaussian(levels: Array) -> Array:
    tail, side = _nearer_tail(levels)
    # In float64 `ndtri` reads bits that a TPU lacks, so Newton's method adds digits.
    z = jnp.abs(ndtri(tail.astype(jnp.float32))).astype(tail.dtype)
    for _ in range(2 * (tail.dtype != jnp.float32)):
        z += (erfc(z / 2**0.5) / 2 - tail) * jnp.exp(z * z / 2) * (2 * jnp.pi) ** 0.5
    return side * z


@jax.jit
def _exponential(levels: Array) -> Array:
    tail, side = _nearer_tail(levels)
    return -jnp.where(side > 0, jnp.log(tail), jnp.log1p(-tail))


@jax.jit
def _cauchy(levels: Array) -> Array:
    tail, side = _nearer_tail(levels)
    return side * jnp.sin(jnp.pi * (0.5 - tail)) / jnp.sin(jnp.pi * tail)


def _nearer_tail(levels: Array) -> tuple[Array, Array]:
    """min(p, 1 - p), which keeps its digits in both tails, and the sign of p - 1/2."""
    return jnp.minimum(levels, levels[::-1]), jnp.sign(levels - levels[::-1])


def _values_and_weights(
    x: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[AnyArray, AnyArray]:
    read = functools.partial(doors.matrix, by_order=False)
    rows = doors.labelled_rows(x, None, sample_weight, read=read)
    dtype = checks.float_dtype(rows.x)
    return checks.as_floats(rows.x, dtype), rows.weights.scaled(dtype)[0]
