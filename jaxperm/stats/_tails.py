"""The logarithms of tail probabilities, for independent samples."""

import functools

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax
from jax.scipy.special import gammaln


def log_correlation_tail(r: Array, items: Array) -> Array:
    """log P(R ≥ |r|), where R √((items - 2)/(1 - R²)) has Student's distribution.

    The probability is half the incomplete beta function I(1 - r²; a, 1/2), with
    a = items/2 - 1. JAX's underflows, and loses its digits at large a in float32. So
    this integrates exp(-a w²) w / √(1 - exp(-w²)) from w² = -log(1 - r²) on, and
    divides by the same integral from 0.
    """
    a, size = items / 2 - 1, jnp.abs(r)
    is_whole = size == 1
    size = jnp.where(is_whole, 0, size)
    # Each form keeps its digits at one end.
    start = -jnp.where(
        size < 0.5, jnp.log1p(-size * size), jnp.log((1 - size) * (1 + size))
    )
    ratio = _scaled_integral(jnp.sqrt(start), a) / _scaled_integral(
        jnp.zeros_like(a), a
    )
    return jnp.where(is_whole, -jnp.inf, jnp.log(ratio / 2) - a * start)


def _scaled_integral(start: Array, a: Array) -> Array:
    """The integral from `start`, over exp(-a start²), by Gauss–Legendre quadrature."""
    # The integrand falls by e^-reach, below the type's precision.
    reach, count = (18, 20) if start.dtype == jnp.float32 else (38, 48)
    nodes, weights = np.polynomial.legendre.leggauss(count)
    width = reach / a / (jnp.sqrt(start**2 + reach / a) + start)

    def add(total: Array, point: Array) -> tuple[Array, None]:
        past = width * point[0]
        w = start + past
        value = jnp.exp(-a * past * (start + w)) * w * lax.rsqrt(-jnp.expm1(-w * w))
        return total + point[1] * value, None

    points = jnp.asarray(np.column_stack([(nodes + 1) / 2, weights]), start.dtype)
    return width * lax.scan(add, jnp.zeros_like(width), points, unroll=4)[0]


def log_inversions_cdf(count: Array, items: Array, sizes: range) -> Array:
    """log P(a random permutation of `items` has at most `count` inversions).

    `count` is at most half of the pairs. Unless it is 1 or less, `items` must be one
    of `sizes`.
    """
    few = jnp.where(count < 0, -jnp.inf, -gammaln(items + 1 - count))
    if not sizes:
        return few
    table, offsets = _lower_tails(sizes)
    size = items.astype(jnp.int32)
    row = jnp.asarray(offsets)[(size - sizes.start).clip(0, len(sizes) - 1)]
    place = (row + count.astype(jnp.int32)).clip(0, len(table) - 1)
    is_listed = (size >= sizes.start) & (size < sizes.stop) & (count >= 0)
    return jnp.where(is_listed, jnp.asarray(table, count.dtype)[place], few)


@functools.lru_cache(maxsize=8)
def _lower_tails(sizes: range) -> tuple[npt.NDArray[np.float64], npt.NDArray[np.int32]]:
    """The lower half of each size's log CDF, end to end, and where each starts."""
    tails, masses = [], np.zeros(1)
    for n in range(2, sizes.stop):
        # Item n adds from 0 to n - 1 inversions, each as likely as the others.
        pairs = n * (n - 1) // 2
        through = np.logaddexp.accumulate(masses[: pairs // 2 + 1])
        before = np.pad(through, (n, 0), constant_values=-np.inf)[: len(through)]
        lower = through + np.log(-np.expm1(before - through) / n)
        masses = np.concatenate([lower, lower[: (pairs + 1) // 2][::-1]])
        if n in sizes:
            tails.append(np.logaddexp.accumulate(lower))
    starts = np.cumsum([0, *map(len, tails[:-1])], dtype=np.int32)
    return np.concatenate(tails), starts
