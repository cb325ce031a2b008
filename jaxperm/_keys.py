"""The entry point for data: real values become integers with the same order."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._inputs import AnyArray, check_flag


class Orders(NamedTuple):
    """Samples reduced to their order. Each field is `(..., n)`.

    Attributes:
      keys: signed integers that compare as the values do.
      missing: flags for NaN, whose keys mean nothing.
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
    widest = jax.dtypes.canonicalize_dtype(np.float64).itemsize
    if isinstance(x, np.ndarray) and (x.itemsize > widest or not x.dtype.isnative):
        orders = _host_orders(x)
    else:
        orders = _device_orders(x)
    return Orders(~orders.keys, orders.missing) if descending else orders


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
    np.cumsum(ordered[..., 1:] != ordered[..., :-1], axis=-1, out=dense[..., 1:])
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
        return Orders(jnp.where(bits < 0, -magnitude, magnitude), jnp.isnan(x))
    keys = x.astype(signed)
    if jnp.issubdtype(x.dtype, jnp.unsignedinteger):
        keys ^= limits.min
    return Orders(keys, jnp.zeros_like(x, bool))


def to_values(x: AnyArray, dtype: DTypeLike, *, descending: bool = False) -> Array:
    """Floats with the same differences within each sample, for smoothing."""
    if isinstance(x, np.ndarray) and not np.can_cast(x.dtype, dtype):
        # Taking off the value nearest zero saves the digits that a shared offset,
        # as of timestamps, would cost, and loses at most one bit otherwise.
        x = x.astype(np.promote_types(x.dtype, np.float64))
        finite = np.where(np.isfinite(x), x, np.finfo(np.float64).max)
        x = x - np.take_along_axis(finite, np.abs(finite).argmin(-1, keepdims=True), -1)
        with np.errstate(over="ignore"):
            x = x.astype(dtype)
    values = jnp.asarray(x).astype(dtype)
    return -values if descending else values
