"""Targets for `jaxperm.quantile_normalize`: a rising value for each position.

The named distributions give their quantiles at the levels p = (a + 1/2)/n.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from jaxperm import _inputs
from jaxperm._dot import dot
from jaxperm._inputs import AnyArray, ArrayLike
from jaxperm._keys import Orders
from jaxperm._labels import as_relative_weights
from jaxperm._native import bridge
from jaxperm._sorting import argsort, sort_values
from jaxperm._steps import gather_rows
from jaxperm._targets import interpolate, places_like, stretch

__all__ = ["cauchy", "exponential", "gaussian", "mean", "median", "uniform"]


def uniform(n: int) -> Array:
    """The `(n,)` quantiles p = (a + 1/2)/n of a uniform value in [0, 1], in O(n).

    Examples:
      >>> print(jaxperm.quantiles.uniform(4))
      [0.125 0.375 0.625 0.875]
    """
    n = _inputs.as_count(n, "n")
    return (jnp.arange(n, dtype=float) + 0.5) / n


def gaussian(n: int) -> Array:
    """The `(n,)` quantiles Φ⁻¹(p) of a standard normal value, in O(n).

    Examples:
      >>> print(*(f"{q:.2f}" for q in jaxperm.quantiles.gaussian(4)))
      -1.15 -0.32 0.32 1.15
    """
    tail, side = _nearer_tail(n)
    return side * jnp.abs(ndtri(tail))


def exponential(n: int) -> Array:
    """The `(n,)` quantiles -log(1 - p) of an exponential value of rate 1, in O(n).

    Examples:
      >>> print(*(f"{q:.2f}" for q in jaxperm.quantiles.exponential(4)))
      0.13 0.47 0.98 2.08
    """
    tail, side = _nearer_tail(n)
    return -jnp.where(side > 0, jnp.log(tail), jnp.log1p(-tail))


def cauchy(n: int) -> Array:
    """The `(n,)` quantiles tan(π(p - 1/2)) of a standard Cauchy value, in O(n).

    Examples:
      >>> print(*(f"{q:.2f}" for q in jaxperm.quantiles.cauchy(4)))
      -2.41 -0.41 0.41 2.41
    """
    tail, side = _nearer_tail(n)
    return side * jnp.sin(jnp.pi * (0.5 - tail)) / jnp.sin(jnp.pi * tail)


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
    return _mean(*_values_and_weights(x, sample_weight))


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
    return _median(rows) if sample_weight is None else _weighted_median(rows, weight)


def _nearer_tail(n: int) -> tuple[Array, Array]:
    """min(p, 1 - p), which keeps its digits in both tails, and the sign of p - 1/2."""
    levels = uniform(n)
    return jnp.minimum(levels, levels[::-1]), jnp.sign(levels - levels[::-1])


def _values_and_weights(
    x: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[AnyArray, AnyArray]:
    x = _inputs.as_matrix(x, "x")
    dtype = _inputs.float_dtype(x)
    weight = as_relative_weights(sample_weight, (len(x),), dtype)
    return _inputs.as_floats(x, dtype), weight


def _stretched(rows: Array) -> tuple[Array, Array]:
    """Sorted rows with no NaN, and which of them held any value."""
    n = rows.shape[1]

    def fill() -> Array:
        count = (~jnp.isnan(rows)).sum(axis=1, keepdims=True, dtype=jnp.int32)
        places = stretch(places_like(rows, rows.dtype), n, count)
        return interpolate(jnp.where(jnp.isnan(rows), 0, rows), places, count)

    filled = lax.cond(jnp.isnan(rows[:, -1]).any(), fill, lambda: rows)
    return filled, ~jnp.isnan(rows[:, 0])


@jax.jit
def _mean(values: Array, weight: Array) -> Array:
    _, options = Orders(values).for_native()
    result = jax.ShapeDtypeStruct(values.shape[1:], values.dtype)
    return bridge.call("mean_quantiles", options, result, _mean_in_jax, values, weight)


def _mean_in_jax(values: Array, weight: Array) -> Array:
    rows, present = _stretched(sort_values(values, values.dtype))
    weight = weight * present.astype(weight.dtype)
    rows = jnp.where((weight[:, None] == 0) & jnp.isinf(rows), 0, rows)
    return dot(weight, rows) / weight.sum()


@jax.jit
def _median(rows: Array) -> Array:
    rows, present = _stretched(rows)
    columns = sort_values(jnp.where(present[:, None], rows, jnp.nan).T, rows.dtype)
    count = present.sum()
    return columns[:, (count - 1) // 2] / 2 + columns[:, count // 2] / 2


@jax.jit
def _weighted_median(rows: Array, weight: Array) -> Array:
    rows, present = _stretched(rows)
    weight = lax.stop_gradient(weight) * present.astype(weight.dtype)
    order = argsort(rows.T)
    through = weight[order].cumsum(axis=1)
    half = through[:, -1:] / 2
    # Weights such as 0.1 split evenly only up to rounding.
    margin = 4 * jnp.finfo(weight.dtype).eps * half
    low, high = (
        gather_rows(rows.T, gather_rows(order, past.argmax(axis=1, keepdims=True)))
        for past in (through >= half - margin, through > half + margin)
    )
    return jnp.where(half > 0, low / 2 + high / 2, jnp.nan)[:, 0]
