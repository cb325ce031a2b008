"""Samples for a kernel that will see them only as JAX arrays.

A kernel called on wide host data takes its order before JAX narrows it. Here that is
too late, and ranks will not do in place of the values, which the kernel may smooth.
So the values are narrowed in a way that keeps their order.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from jaxperm import _inputs
from jaxperm._inputs import AnyArray, ArrayLike
from jaxperm._proxies import Shifted
from jaxperm.distributed._staging import Staged

# An offset of this many times a sample's range costs its differences four bits.
_FAR = 16
# Wide enough for a kernel in bfloat16 products.
_SYMMETRY_TOLERANCE = 1e-2


def as_matrices(
    kernel: Any, x: ArrayLike, y: ArrayLike | None
) -> tuple[AnyArray, AnyArray | None]:
    """Checks the three arguments that all functions here share."""
    if not callable(kernel):
        raise TypeError(
            f"`kernel` must be a function, like `jaxperm.kendall`, but is {kernel!r}."
        )

    def matrix(value: ArrayLike, name: str) -> AnyArray:
        array = _inputs.as_samples(value, name)
        if array.ndim != 2 or not len(array):
            raise ValueError(
                f"`{name}` must have shape (m, n) with m ≥ 1, but has {array.shape}."
            )
        return array

    left = matrix(x, "x")
    if y is None:
        return left, None
    right = matrix(y, "y")
    _inputs.check_same_items(x=left, y=right)
    _inputs.check_same_labels(x=x, y=y)
    return left, right


def refuse_nan_in_counts(kernel: Staged, **sides: Any) -> None:
    """Raises as a kernel that gives integers would, had it seen concrete samples."""
    result: Any = kernel.program.jaxpr.outvars[0].aval
    if not jnp.issubdtype(result.dtype, jnp.integer):
        return
    for name, side in sides.items():
        for leaf in jax.tree.leaves(side):
            _inputs.refuse(
                (leaf != leaf).any(), f"`{name}` holds NaN, which has no order."
            )


def is_lopsided(block: Any) -> Any:
    """Whether the Gram of some samples with themselves is plainly not symmetric."""
    block = block.astype(jnp.float32)
    return abs(block - block.T).max() > _SYMMETRY_TOLERANCE * abs(block).max()


def unless_lopsided(result: Any, lopsided: Any) -> Any:
    """Refuses a result that mirrored such a kernel; if traced, makes it NaN or -1."""
    _inputs.refuse(lopsided, "`kernel` is not symmetric, so pass `x` as `y` too.")
    if not isinstance(lopsided, jax.core.Tracer):
        return result
    return jnp.where(lopsided, jnp.nan if result.dtype.kind == "f" else -1, result)


def narrow(x: AnyArray) -> AnyArray | Shifted:
    """`(m, n)` samples in a type that JAX takes, with their order and differences."""
    if not _inputs.would_narrow(x):
        return x
    x = np.asarray(x, x.dtype.newbyteorder("="))
    if not _inputs.would_narrow(x):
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
