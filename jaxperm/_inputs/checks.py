"""Checks and converts arrays and options."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array
from jax.typing import DTypeLike

from jaxperm._base import meshes
from jaxperm._base.proxies import Shifted
from jaxperm._base.xla import Tree
from jaxperm._inputs import containers, limits

ArrayLike: TypeAlias = jax.typing.ArrayLike | npt.ArrayLike
AnyArray: TypeAlias = Array | npt.NDArray[Any]

# The alignment in bytes at which JAX reads a host array in place.
_ALIGNMENT = 64


def as_array(value: ArrayLike, name: str, *, by_order: bool = False) -> AnyArray:
    """A real array. Host data stays on the host, at its own width.

    `by_order` says that only the order and the differences within a sample matter, so
    that dates, durations and ordered categories can stand for numbers.
    """
    if isinstance(value, Shifted):
        value = value.values if by_order else jnp.asarray(value)
    if isinstance(value, jax.Array):
        array: AnyArray = meshes.check_axes(value, name)
    else:
        try:
            array = containers.to_numpy(value, name, by_order)
        except jax.errors.TracerArrayConversionError:
            array = jnp.asarray(value)
    kinds = (jnp.floating, jnp.integer, jnp.bool_)
    if not any(jnp.issubdtype(array.dtype, kind) for kind in kinds):
        found = (
            "holds text" if array.dtype.kind in "SUT" else f"has dtype {array.dtype}"
        )
        raise TypeError(f"`{name}` must hold real numbers, but {found}.")
    return array


def as_column(value: ArrayLike, name: str, rows: int) -> AnyArray:
    """One real number for each row, on the host if it is concrete."""
    array = as_array(value, name)
    if array.shape != (rows,):
        raise ValueError(
            f"`{name}` must be a vector of the same length as the data, {rows:,}, "
            f"but has shape {array.shape}."
        )
    return on_host(array)


def as_indices(value: ArrayLike, name: str, advice: str = "") -> Array:
    """Item numbers as int32. Those that do not fit stay out of range."""
    array = as_array(value, name)
    check_integers(array, name, advice)
    if array.ndim == 0:
        raise ValueError(f"`{name}` needs a last axis of items, but is a scalar.")
    if array.size and not np.can_cast(array.dtype, np.int32):
        ends = np.iinfo(np.int32)
        lowest = max(ends.min, np.iinfo(array.dtype).min)
        array = on_host(array).clip(lowest, ends.max)
    return to_device(array.astype(np.int32))


def check_integers(array: AnyArray, name: str, advice: str) -> None:
    if array.size and not jnp.issubdtype(array.dtype, jnp.integer):
        fault = f"`{name}` must hold integers, but has dtype {array.dtype}."
        if not is_traced(array) and np.isnan(on_host(array)).any():
            fault = f"`{name}` must hold integers, but has a missing value (NaN)."
        raise TypeError(f"{fault} {advice}".strip())


def as_mask(value: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    """A boolean array, broadcast to `shape`."""
    array = as_array(value, name)
    if array.dtype != bool:
        raise TypeError(f"`{name}` must be boolean, but has dtype {array.dtype}.")
    try:
        return jnp.broadcast_to(to_device(array), shape)
    except ValueError as error:
        raise ValueError(
            f"`{name}` has shape {array.shape}, which does not broadcast to {shape}."
        ) from error


def as_count(value: Any, name: str, least: int = 1) -> int:
    """A static integer of at least `least`."""
    try:
        count = operator.index(value)
    except TypeError as error:
        raise TypeError(
            f"`{name}` must be an integer, static under `jit`, but is {value!r}."
        ) from error
    if count < least:
        raise ValueError(f"`{name}` must be at least {least}, but is {count}.")
    return count


def as_length(value: Any, name: str) -> int:
    """A static number of items."""
    length = as_count(value, name)
    limits.check_items(length, name)
    return length


def as_nonnegative_scalar(
    value: ArrayLike,
    name: str,
    dtype: DTypeLike | None = None,
    *,
    finite: bool = True,
) -> Any:
    """A real scalar ≥ 0: a JAX array of `dtype`, or without one a float for the host.

    A traced value that is bad gives NaN.
    """
    scalar = on_host(as_array(value, name))
    if scalar.ndim:
        raise ValueError(f"`{name}` must be a scalar, but has shape {scalar.shape}.")
    raise_if(~(scalar >= 0), f"`{name}` must not be negative or NaN.")
    with np.errstate(over="ignore"):
        scalar = scalar.astype(float if dtype is None else dtype)
    infinite = module_for(scalar).isinf(scalar) & finite
    raise_if(infinite, f"`{name}` must be finite, as {scalar.dtype}.")
    if is_traced(scalar):
        # A product, so that the gradient is NaN too.
        scalar *= jnp.where((scalar >= 0) & ~infinite, 1, jnp.nan)
    return float(scalar) if dtype is None else to_device(scalar)


def as_share(value: Any, name: str) -> float:
    """A static number strictly between 0 and 1."""
    share = on_host(as_array(value, name))
    if is_traced(share) or share.ndim or not 0 < share < 1:
        raise ValueError(f"`{name}` must be a number in (0, 1), but is {value!r}.")
    return float(share)


def as_finite(value: ArrayLike, name: str, ndim: int) -> Array:
    """A real array with `ndim` axes, checked for NaN and infinity if concrete."""
    array = to_parameter(as_array(value, name))
    if array.ndim != ndim:
        raise ValueError(
            f"`{name}` must be {ndim}-dimensional, but has shape {array.shape}."
        )
    if not is_traced(array):
        fault = f"`{name}` must be finite, as {array.dtype}."
        raise_if(~np.isfinite(on_host(array)), fault)
    return array


def to_parameter(array: AnyArray) -> Array:
    """Moves real parameters to JAX, as floats where integers could wrap."""
    if would_narrow(array):
        array = array.astype(jax.dtypes.canonicalize_dtype(np.float64))
    return to_device(array)


def to_device(array: AnyArray) -> Array:
    """A JAX array, by a transfer that `jax.transfer_guard` counts as explicit."""
    if isinstance(array, jax.Array):
        return array
    with np.errstate(over="ignore"):
        return jax.device_put(
            np.asarray(array, jax.dtypes.canonicalize_dtype(array.dtype))
        )


def to_device_of(result: Tree, source: Any) -> Tree:
    """Moves a result to the device of `source`, if that is committed to one."""
    leaves = [leaf for leaf in jax.tree.leaves(source) if isinstance(leaf, jax.Array)]
    for leaf in leaves:
        if (
            not is_traced(leaf, *jax.tree.leaves(result))
            and leaf.committed
            and len(leaf.devices()) == 1
        ):
            return jax.device_put(result, *leaf.devices())
    return result


def would_narrow(array: AnyArray) -> bool:
    """Whether this is host data of a type that JAX cannot take as it is."""
    widest = jax.dtypes.canonicalize_dtype(np.float64).itemsize
    return isinstance(array, np.ndarray) and (
        array.itemsize > widest or not array.dtype.isnative
    )


def is_traced(*values: Any) -> bool:
    return any(isinstance(value, jax.core.Tracer) for value in values)


def on_host(array: AnyArray | np.generic | float) -> Any:
    """A NumPy copy, which can be checked inside a user's `jit`; a tracer as it is."""
    if isinstance(array, jax.core.Tracer):
        return array
    return np.asarray(meshes.to_host(array) if isinstance(array, Array) else array)


def without_gradient(array: Any) -> Any:
    """`lax.stop_gradient`, which leaves host data on the host."""
    return jax.lax.stop_gradient(array) if is_traced(array) else array


def module_for(*arrays: Any) -> Any:
    """`jnp` for tracers, and otherwise NumPy, since each `jnp` call would compile."""
    return jnp if is_traced(*arrays) else np


def check_option(value: Any, name: str, choices: Sequence[Any]) -> None:
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"`{name}` must be static under `jit`.")
    if not (np.isscalar(value) and value in choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"`{name}` must be one of {listed}, but is {value!r}.")


def check_flag(value: Any, name: str) -> None:
    check_option(value, name, (False, True))


def check_key(key: Any) -> None:
    try:
        jax.eval_shape(jax.random.split, key)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"`key` must be one key, as from `jax.random.key(0)`, but is {key!r}."
        ) from error


def check_same_items(**arrays: AnyArray) -> None:
    (first, a), (second, b) = arrays.items()
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(
            f"`{first}` and `{second}` must have the same number of items (the length "
            f"of the last axis), but have {a.shape[-1]} and {b.shape[-1]}."
        )


def result_shape(paired: bool, **arrays: Any) -> tuple[int, ...]:
    """That of a kernel of two arrays: a Gram, or if `paired` what they broadcast to."""
    (first, a), (second, b) = arrays.items()
    if not paired:
        return a.shape[:-1] + b.shape[:-1]
    try:
        return np.broadcast_shapes(a.shape[:-1], b.shape[:-1])
    except ValueError as error:
        raise ValueError(
            f"With `paired=True`, each sample of `{first}` needs a partner in "
            f"`{second}`, but their shapes are {a.shape} and {b.shape}. All axes but "
            "the last must broadcast."
        ) from error


def raise_if(bad: AnyArray | np.bool_, message: str) -> None:
    """Raises if any of `bad` is set. If it is traced, the caller must return NaN."""
    if not isinstance(bad, jax.core.Tracer) and on_host(bad).any():
        raise ValueError(message)


def as_floats(x: AnyArray, dtype: DTypeLike) -> AnyArray:
    """`x` in a float type. Host data stays on the host."""
    if not isinstance(x, np.ndarray) or x.dtype == dtype:
        return x.astype(dtype, copy=False)
    floats = aligned_empty(x.shape, dtype)
    with np.errstate(over="ignore"):
        floats[...] = x
    return floats


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> npt.NDArray[Any]:
    """A host array that JAX can read with no copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def float_dtype(*arguments: Any) -> np.dtype[Any]:
    """The type of a result: the widest float argument's, and at least float32."""
    width = max(
        (
            leaf.dtype.itemsize
            for leaf in jax.tree.leaves(arguments)
            if isinstance(getattr(leaf, "dtype", None), np.dtype)
            and jnp.issubdtype(leaf.dtype, jnp.floating)
            and not getattr(leaf, "weak_type", False)
        ),
        default=0,
    )
    return jax.dtypes.canonicalize_dtype(np.float32 if width == 4 else np.float64)
