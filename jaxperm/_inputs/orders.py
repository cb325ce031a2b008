"""Converts samples so that JAX's 32-bit types keep their order, or differences."""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxperm._base import floats
from jaxperm._base.pytrees import pytree
from jaxperm._inputs.checks import (
    AnyArray,
    check_flag,
    on_host,
    without_gradient,
    would_narrow,
)

# What NaN means. Each function takes some of these.
Missing = Literal["propagate", "last", "omit", "interleave"]


@pytree
@dataclasses.dataclass(frozen=True)
class Orders:
    """Samples whose order is all that counts. NaN ties last.

    The values are kept as they came, since native code reads them without a pass of
    conversion. The properties are meant for use under `jit`.

    Attributes:
      values: `(..., n)`. Host values of 64 bits, which JAX would narrow, come as
        `(..., 2n)` words of 32 bits, the low one first.
      descending: whether the largest value is first.
      wide: the type of the values, if they come as words.
    """

    values: Any
    descending: bool = dataclasses.field(default=False, metadata={"static": True})
    wide: np.dtype[Any] | None = dataclasses.field(
        default=None, metadata={"static": True}
    )

    @property
    def shape(self) -> tuple[int, ...]:
        *batch, length = self.values.shape
        return (*batch, length if self.wide is None else length // 2)

    @property
    def missing(self) -> Array:
        """Flags for NaN, `(..., n)`."""
        if self.wide is None:
            return jnp.isnan(self.values)
        low, high = self.words
        # Without its sign, a NaN has larger bits than infinity.
        nan = (high & 0x7FFFFFFF) | (low != 0).astype(high.dtype) > 0x7FF00000
        return nan & (self.wide.kind == "f")

    @property
    def has_nan(self) -> Array:
        return self.missing.any(axis=-1)

    def sort_keys(self) -> list[Array]:
        """One or two `(..., n)` signed integers that sort as the values do."""
        keys = [_keys_of(self.values)] if self.wide is None else self._wide_keys()
        missing = self.missing
        # Only floats hold NaN, and their keys stop short of the largest integer.
        return [
            jnp.where(missing, jnp.iinfo(k.dtype).max, ~k if self.descending else k)
            for k in keys
        ]

    def with_nan_last(self) -> "Orders":
        """The same order in integers, so that NaN is only the last of the values."""
        keys = self.sort_keys()
        return Orders(keys[0]) if self.wide is None else by_two_keys(*keys)

    def for_native(self) -> tuple["Orders", tuple[int, int, int]]:
        """The same in a type that native code reads, and the options that name it."""
        values = _at_least_32_bits(self.values)
        dtype = values.dtype if self.wide is None else self.wide
        options = "fiu".index(dtype.kind), dtype.itemsize, int(self.descending)
        return dataclasses.replace(self, values=values), options

    @property
    def words(self) -> tuple[Array, Array]:
        """The low and the high 32 bits of each value that is wide, or an integer."""
        if self.wide is None:
            values = jnp.asarray(self.values)
            high = (
                values >> 32
                if values.dtype.itemsize > 4
                else -(values < 0).astype("i4")
            )
            return values.astype(jnp.int32), high.astype(jnp.int32)
        words = jnp.asarray(self.values).reshape(*self.shape, 2)
        return words[..., 0], words[..., 1]

    def _wide_keys(self) -> list[Array]:
        (low, high), sign = self.words, jnp.iinfo(jnp.int32).min
        if self.wide == np.float64:
            # The 64-bit magnitude, negated for a negative value.
            negative, high = high < 0, high & 0x7FFFFFFF
            high = jnp.where(negative, jnp.where(low == 0, -high, ~high), high)
            low = jnp.where(negative, -low, low)
        return [high ^ sign if self.wide == np.uint64 else high, low ^ sign]


def to_orders(x: AnyArray, *, descending: bool = False) -> Orders:
    """The order of each sample, taken before JAX can narrow its values."""
    check_flag(descending, "descending")
    if isinstance(x, np.ndarray):
        if x.itemsize > 8:  # Long doubles, which are replaced by their ranks.
            levels = np.unique(x, return_inverse=True)[1].reshape(x.shape)
            x = np.where(np.isnan(x), np.nan, levels)
        x = np.asarray(x, x.dtype.newbyteorder("="), order="C")
        if would_narrow(x):
            return Orders(x.view(np.int32), bool(descending), x.dtype)
    return Orders(without_gradient(x), bool(descending))


def by_two_keys(first: Array, second: Array) -> Orders:
    """The order of one int32 key, with its ties broken by another."""
    words = jnp.stack([second ^ jnp.iinfo(jnp.int32).min, first], axis=-1)
    shape = (*first.shape[:-1], 2 * first.shape[-1])
    return Orders(words.reshape(shape), wide=np.dtype(np.int64))


def _at_least_32_bits(x: AnyArray) -> Array:
    if x.dtype.itemsize >= 4:
        return jnp.asarray(x)
    return jnp.asarray(
        x, jnp.float32 if jnp.issubdtype(x.dtype, jnp.floating) else jnp.int32
    )


def _keys_of(x: AnyArray) -> Array:
    x = _at_least_32_bits(x)
    if jnp.issubdtype(x.dtype, jnp.floating):
        return floats.to_keys(x)
    limits = jnp.iinfo(jnp.int64 if x.dtype.itemsize == 8 else jnp.int32)
    bits = x.astype(limits.dtype)
    return bits ^ limits.min if jnp.issubdtype(x.dtype, jnp.unsignedinteger) else bits


def to_values(
    x: AnyArray,
    dtype: DTypeLike,
    *,
    descending: bool = False,
    where: Array | None = None,
) -> Array:
    """Floats with the same differences within each sample, for smoothing.

    Each row is shifted towards zero before it becomes float32, so timestamps keep their
    differences. On other data the shift loses at most one bit.
    """
    integer = jnp.issubdtype(x.dtype, jnp.integer)
    if would_narrow(x):
        # A traced mask cannot be read here, and padding may then cost digits.
        mask = None if isinstance(where, jax.core.Tracer | None) else on_host(where)
        with np.errstate(over="ignore"):
            x = _without_offset(np, x, mask, np.float64).astype(dtype)
    elif integer and x.dtype.itemsize >= 4:
        x = _without_offset_on_device(jnp, x, where, dtype)
    values = jnp.asarray(x).astype(dtype)
    return -values if descending else values


def _without_offset(xp: Any, x: Any, mask: Any, dtype: DTypeLike) -> Any:
    usable = xp.isfinite(x) if mask is None else xp.isfinite(x) & mask
    nearest = xp.where(usable, xp.abs(x.astype(dtype)), np.inf).argmin(
        -1, keepdims=True
    )
    offset = xp.take_along_axis(xp.where(usable, x, 0), nearest, -1)
    if not jnp.issubdtype(x.dtype, jnp.integer):
        return x.astype(np.promote_types(x.dtype, dtype)) - offset
    # In two halves, which can neither wrap nor round.
    bits = 4 * x.dtype.itemsize
    (high, low), (offset_high, offset_low) = (
        ((v >> bits).astype(dtype), (v & (2**bits - 1)).astype(dtype))
        for v in (x, offset)
    )
    return (high - offset_high) * 2.0**bits + (low - offset_low)


_without_offset_on_device = jax.jit(_without_offset, static_argnums=(0, 3))
