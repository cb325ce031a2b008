"""Exact operations on floats, for devices whose own are inexact or absent.

A GPU or TPU does not round a float32 quotient correctly. A TPU holds a float64 as two
float32 values, and so has float32's range, and no view of a float64's bits.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._base.choices import choose
from jaxperm._base.steps import by_platform, on_cpu


def exponent(x: Array) -> Array:
    """The e for which |x| / 2^e lies in [1/2, 1); 0 for 0."""
    x = lax.stop_gradient(x)
    return _by_bits(
        x.dtype, lambda: jnp.frexp(x)[1], lambda: jnp.frexp(x.astype(jnp.float32))[1]
    )


def power_of_two(e: Array, dtype: DTypeLike) -> Array:
    """2^e, or the nearest one that is a normal float."""

    def build(dtype: DTypeLike) -> Array:
        floats = jnp.finfo(dtype)
        field = e.astype(f"int{floats.bits}").clip(floats.minexp, floats.maxexp - 1)
        return lax.bitcast_convert_type(
            (field + 1 - floats.minexp) << floats.nmant, dtype
        )

    return _by_bits(
        dtype, lambda: build(dtype), lambda: build(jnp.float32).astype(dtype)
    )


def to_keys(x: Array) -> Array:
    """Signed integers of the same width that compare as the floats do.

    Bits are compared, not floats, since XLA takes subnormal floats for zero.
    """

    def from_bits() -> Array:
        integers = jnp.iinfo(f"int{8 * x.dtype.itemsize}")
        bits = lax.bitcast_convert_type(x, integers.dtype)
        return jnp.where(bits < 0, -(bits & integers.max), bits)

    def from_halves() -> Array:
        high = x.astype(jnp.float32)
        low = jnp.where(jnp.isfinite(high), x - high.astype(x.dtype), 0).astype(
            high.dtype
        )
        return (to_keys(high).astype(jnp.int64) << 32) + to_keys(low).astype(jnp.int64)

    return _by_bits(x.dtype, from_bits, from_halves)


def from_keys(keys: Array, dtype: DTypeLike) -> Array:
    """Undoes `to_keys`."""

    def from_bits() -> Array:
        bits = jnp.where(keys < 0, -keys | jnp.iinfo(keys.dtype).min, keys)
        return lax.bitcast_convert_type(bits, dtype)

    def from_halves() -> Array:
        halves = ((keys + 2**31) >> 32).astype(jnp.int32), keys.astype(jnp.int32)
        high, low = (from_keys(half, jnp.float32).astype(dtype) for half in halves)
        return high + low

    return _by_bits(dtype, from_bits, from_halves)


def quotient(a: Array, b: Array) -> Array:
    """|a / b| as a CPU rounds it, so that equal ratios tie. It has no derivative."""
    a, b = jnp.abs(lax.stop_gradient(a)), jnp.abs(lax.stop_gradient(b))
    return by_platform(
        lambda is_exact: a / b if is_exact else _long_division(a, b),
        lambda: on_cpu() or a.dtype != jnp.float32,
    )


def _long_division(a: Array, b: Array) -> Array:
    (top, top_exponent), (bottom, bottom_exponent) = (
        ((bits & (2**23 - 1)) | 2**23, bits >> 23)
        for bits in (lax.bitcast_convert_type(v, jnp.uint32) for v in (a, b))
    )
    is_less = (top < bottom).astype(jnp.uint32)
    # The first digit is 1. Then come 23 more, and one to round by.
    digits, rest = jnp.zeros_like(top), (top << is_less) - bottom
    for _ in range(3):
        more, rest = jnp.divmod(rest << 8, bottom)
        digits = digits << 8 | more
    field = top_exponent + 127 - bottom_exponent - is_less
    exact = lax.bitcast_convert_type((field << 23) + ((digits + 1) >> 1), a.dtype)
    normal = [(e > 0) & (e < 255) for e in (top_exponent, bottom_exponent, field)]
    return jnp.where(normal[0] & normal[1] & normal[2], exact, a / b)


def _by_bits(
    dtype: DTypeLike, usual: Callable[[], Array], by_halves: Callable[[], Array]
) -> Array:
    if jnp.dtype(dtype).itemsize < 8:
        return usual()
    if choose("float64_as_halves", False):
        return by_halves()
    return lax.platform_dependent(tpu=by_halves, default=usual)
