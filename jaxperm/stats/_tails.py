"""Approximate tails of a rank correlation, for independent samples.

A deviate is the value at which the standard normal distribution has the same tail.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._pairs.correlations import Moments

# A little weight on steps the other way keeps the shorter tail from ending too soon.
_LEAST_KURTOSIS = 1.05
# Below this z · step, the saddlepoint's terms cancel, and its series serves.
_SERIES = 0.03


def log_normal_tail(z: Array, factor: Array | float) -> Array:
    """log(factor · P(Z ≥ z)), in half the time of JAX's `log_ndtr`."""
    is_far, v = z > (10 if z.dtype == jnp.float32 else 30), 1 / z
    series = jnp.polyval(
        jnp.array([-945, 105, -15, 3, -1, 1], z.dtype), v * v, unroll=8
    )
    rest = jnp.where(
        is_far, series * v / math.sqrt(2 * math.pi), lax.erfc(z / 2**0.5) / 2
    )
    return jnp.log(factor * rest) - jnp.where(is_far, z * z / 2, 0)


def log_factorial(k: Array) -> Array:
    """log k!, by Stirling's series. JAX's `gammaln` reads bits that a TPU lacks."""
    x, small = k + 1, [math.lgamma(j + 1) for j in range(20)]
    series = 1 / 12 - (1 / 360 - (1 / 1260 - 1 / (1680 * x * x)) / (x * x)) / (x * x)
    large = (x - 0.5) * jnp.log(x) - x + math.log(2 * math.pi) / 2 + series / x
    listed = jnp.asarray(small, k.dtype)[k.astype(jnp.int32).clip(0, len(small) - 1)]
    return jnp.where(k < len(small), listed, large)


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
    start = _log_unexplained(size)
    ratio = _scaled_integral(jnp.sqrt(start), a) / _scaled_integral(
        jnp.zeros_like(a), a
    )
    return jnp.where(is_whole, -jnp.inf, jnp.log(ratio / 2) - a * start)


def _log_unexplained(r: Array) -> Array:
    """-log(1 - r²), in a form that keeps its digits at both ends."""
    return jnp.log1p(r * r / ((1 - r) * (1 + r)))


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


def student_deviate(r: Array, freedom: Array) -> Array:
    """That of a correlation r ≥ 0, for many degrees of freedom (Hill, 1970)."""
    a = freedom - 0.5
    y, b = a * _log_unexplained(r), 48 * a * a
    rest = (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)
    return jnp.where(r < 1, jnp.sqrt(y) * (1 + (y + 3 - rest) / b), jnp.inf)


def as_student(z: Array, moments: Moments) -> tuple[Array, Array]:
    """A correlation and its degrees of freedom, for a z ≥ 0 of Spearman's rho.

    Rho's tails are light. These have its kurtosis, less what ties add to that.
    """
    added = (
        jnp.maximum(moments.kurtosis, 1.44 / moments.items) + 4 * moments.skewness**2
    )
    freedom = 6 / jnp.maximum(6 / (moments.items + 1) - added, 1e-12) - 3
    return jnp.minimum(z / jnp.sqrt(freedom + 1), 0.9995), freedom


def tied_deviate(z: Array, skewness: Array, moments: Moments) -> Array:
    """The deviate of the tail beyond z ≥ 0, which already lacks half a step.

    Where most items tie, the statistic counts rare coincidences, each a step up or
    down. So it is taken for a difference of two Poisson counts with its own skewness
    and kurtosis, whose tail comes from the saddlepoint formula of Barndorff-Nielsen,
    with Daniels' correction for steps. With few ties it tends to the normal tail.
    """
    squared = jnp.maximum(
        moments.kurtosis - 6 / (moments.items + 1), _LEAST_KURTOSIS * skewness**2
    )
    jump = jnp.sqrt(jnp.maximum(squared, 1e-20))
    lean, y = skewness / jump, z * jump
    # The cumulant generating function is (cosh s - 1 + lean · (sinh s - s)) / jump².
    variance = jnp.sqrt(1 + y * (y + 2 * lean))
    growth = y * (y + 2 * lean) / (variance + 1)
    s = jnp.log1p((y + growth) / (1 + lean))
    w = jnp.sqrt(2 * (s * (y + lean) - growth)) / jump
    tilt = moments.step * s / jump
    # For 1 - exp(-tilt), since `expm1` takes twice as long.
    half = jnp.tanh(tilt / 2)
    u_over_w = 2 * half * jnp.sqrt(variance) / ((1 + half) * moments.step * w)
    saddlepoint = w + (tilt / 2 + jnp.log(u_over_w)) / w
    series = z * (1 + moments.step**2 / 24) + skewness * (1 - z * z) / 6
    return jnp.where(y < _SERIES, series, saddlepoint)
