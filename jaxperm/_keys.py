"""The entry point for data: real values become integers with the same order."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._inputs import AnyArray, check_flag, is_traced, would_narrow

# Shorter samples are mostly compared with no sort at all.
_FEWEST_ITEMS_TO_PRESORT = 2048


class Orders(NamedTuple):
    """Samples reduced to their order. Each field is `(..., n)`.

    Attributes:
      keys: signed integers that compare as the values do.
      missing: flags for NaN. Those of a sample tie, after all its other items.
      items: a stable argsort of the keys, if the host has had to make one.
    """

    keys: Array
    missing: Array
    items: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.keys.shape

    @property
    def has_nan(self) -> Array:
        return self.missing.any(axis=-1)


def to_orders(x: AnyArray, *, descending: bool = False) -> Orders:
    """The order of each sample, taken before JAX can narrow its values."""
    check_flag(descending, "descending")
    orders = _host_orders(np.asarray(x)) if would_narrow(x) else _device_orders(x)
    return _reversed(orders.keys, orders.missing) if descending else orders


@jax.jit
def _reversed(keys: Array, missing: Array) -> Orders:
    return _with_missing_last(~keys, missing)


def _with_missing_last(keys: Array, missing: Array) -> Orders:
    # Only floats hold NaN, and their keys stop short of the largest integer.
    return Orders(jnp.where(missing, jnp.iinfo(keys.dtype).max, keys), missing)


def presorted(orders: Orders) -> Orders:
    """Sorts long, concrete samples on a CPU with NumPy, which is far quicker."""
    keys, n = orders.keys, orders.shape[-1]
    suits = orders.items is None and n >= _FEWEST_ITEMS_TO_PRESORT
    if not (suits and keys.dtype == jnp.int32 and is_on_one_cpu(keys)):
        return orders
    # The item in the low bits makes it stable, and spares the slower argsort.
    packed = np.asarray(keys, np.int64)
    packed <<= 32
    packed |= np.arange(n)
    packed.sort()
    return orders._replace(items=jax.device_put(packed.astype(np.int32)))


def is_on_one_cpu(x: Array) -> bool:
    """Whether NumPy can read this array where it lies."""
    return not is_traced(x) and [device.platform for device in x.devices()] == ["cpu"]


def _host_orders(x: npt.NDArray[Any]) -> Orders:
    missing = np.isnan(x)
    with np.errstate(over="ignore", under="ignore"):
        narrow = x.astype(np.float32)
    # float32 holds every integer below 2**24, so the comparison itself cannot round.
    if np.all((narrow == x) & (np.abs(narrow) < 2**24) | missing):
        return _device_orders(narrow)
    x = np.ascontiguousarray(x)
    ordering = np.argsort(x, axis=-1)
    ordered = np.take_along_axis(x, ordering, axis=-1)
    dense = np.zeros(x.shape, np.int32)
    rises = (ordered[..., 1:] != ordered[..., :-1]) & ~np.isnan(ordered[..., :-1])
    np.cumsum(rises, axis=-1, out=dense[..., 1:])
    keys = np.empty_like(dense)
    np.put_along_axis(keys, ordering, dense, axis=-1)
    n = x.shape[-1]
    if np.any(dense[..., -1] < n - 1):
        # Quicker than a stable argsort, which NumPy does not vectorise.
        ordering = np.sort(dense * np.int64(n) + ordering, axis=-1) % n
    return Orders(*jax.device_put((keys, missing, ordering.astype(np.int32))))


@jax.jit
def _device_orders(x: Array) -> Orders:
    signed = jnp.int64 if x.dtype.itemsize == 8 else jnp.int32
    limits = jnp.iinfo(signed)
    if jnp.issubdtype(x.dtype, jnp.floating):
        # Compare bits, not floats: XLA takes subnormal floats for zero.
        x = lax.stop_gradient(x.astype(jnp.float32) if x.dtype.itemsize < 4 else x)
        bits = lax.bitcast_convert_type(x, signed)
        magnitude = bits & limits.max
        return _with_missing_last(
            jnp.where(bits < 0, -magnitude, magnitude), jnp.isnan(x)
        )
    keys = x.astype(signed)
    if jnp.issubdtype(x.dtype, jnp.unsignedinteger):
        keys ^= limits.min
    return Orders(keys, jnp.zeros_like(x, bool))


def to_values(
    x: AnyArray,
    dtype: DTypeLike,
    *,
    descending: bool = False,
    where: Array | None = None,
) -> Array:
    """Floats with the same differences within each sample, for smoothing.

    Where the conversion could round, each sample first loses its value nearest zero.
    That saves the digits which a shared offset, as of timestamps, would cost, and
    otherwise loses at most one bit.
    """
    integer = jnp.issubdtype(x.dtype, jnp.integer)
    if would_narrow(x):
        # A traced mask cannot be read here, and padding may then cost digits.
        mask = None if isinstance(where, jax.core.Tracer | None) else np.asarray(where)
        with np.errstate(over="ignore"):
            x = _without_offset(np, x, mask, np.float64).astype(dtype)
    elif integer and x.dtype.itemsize >= 4:
        x = _without_offset(jnp, jnp.asarray(x), where, dtype)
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
