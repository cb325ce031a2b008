"""Samples for a kernel that will see them only as JAX arrays.

A kernel called on wide host data takes its order before JAX narrows it. Here that is
too late, and ranks will not do in place of the values, which the kernel may smooth.
So the values are narrowed in a way that keeps their order.
"""

from typing import Any

import jax
import numpy as np
import numpy.typing as npt

from jaxperm._base.proxies import Shifted
from jaxperm._inputs import checks
from jaxperm._inputs.checks import AnyArray

# An offset of this many times a sample's range costs its differences four bits.
_FAR = 16


def narrow(x: AnyArray) -> AnyArray | Shifted:
    """`(m, n)` samples in a type that JAX takes, with their order and differences."""
    if not checks.would_narrow(x):
        return x
    x = np.asarray(x, x.dtype.newbyteorder("="))
    if not checks.would_narrow(x):
        return x
    limits = np.iinfo(np.int32)
    if x.dtype.kind != "f" and limits.min <= x.min() and x.max() <= limits.max:
        return x.astype(np.int32)
    dtype = jax.dtypes.canonicalize_dtype(np.float64)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        values = x.astype(dtype)
        if x.dtype.kind == "f" and np.array_equal(values, x, equal_nan=True):
            return values
        offset = _offsets(x, dtype)
        values = (x - offset).astype(dtype)
    ordered = np.sort(values, axis=1)
    tied = (ordered[:, 1:] == ordered[:, :-1]).any(axis=1)
    values[tied] = _without_false_ties(values[tied], x[tied])
    return Shifted(values, offset.astype(dtype)) if offset.any() else values


def _offsets(x: npt.NDArray[Any], dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    """`(m, 1)`: the least value of each sample that is far from zero, or else 0."""
    finite = np.where(np.isfinite(x), x, np.nan) if x.dtype.kind == "f" else x
    low, high = (f.reduce(finite, axis=1, keepdims=True) for f in (np.fmin, np.fmax))
    spread = high.astype(np.longdouble) - low.astype(np.longdouble)
    far = (low < high) & (np.abs(low.astype(np.longdouble)) > _FAR * spread)
    return np.where(far, low, 0)


def _without_false_ties(
    values: npt.NDArray[Any], exact: npt.NDArray[Any]
) -> npt.NDArray[Any]:
    """Moves each of `values` by the few floats that restore the order of `exact`."""
    integer = np.dtype(f"i{values.itemsize}")
    items = np.argsort(exact, axis=1)
    exact = np.take_along_axis(exact, items, axis=1)
    values = np.take_along_axis(values, items, axis=1)
    missing = np.isnan(values)
    dense = np.zeros(exact.shape, integer)
    np.cumsum(exact[:, 1:] > exact[:, :-1], axis=1, out=dense[:, 1:])
    # Successive floats have successive keys.
    magnitude = np.abs(np.where(missing, 0, values)).view(integer)
    keys = np.maximum.accumulate(np.where(values < 0, -magnitude, magnitude) - dense, 1)
    infinity = np.array(np.inf, values.dtype).view(integer)
    keys = np.minimum(keys, infinity - dense[:, -1:]) + dense
    moved = np.copysign(
        np.abs(keys).view(values.dtype), np.sign(keys).astype(values.dtype)
    )
    np.put_along_axis(values, items, np.where(missing, np.nan, moved), axis=1)
    return values
