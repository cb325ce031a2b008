"""The arguments that functions on crosses share: codes, columns and distributions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import AnyArray, ArrayLike, is_traced, on_host
from jaxperm._inputs.scales import exponent_of, scaled_down


def as_codes(value: ArrayLike, name: str = "codes") -> AnyArray:
    """An `(m, d)` table of integers, which are not negative if they can be read."""
    codes = on_host(checks.as_array(value, name))
    if jnp.issubdtype(codes.dtype, jnp.floating):
        raise TypeError(
            f"`codes` must hold integers, but has dtype {codes.dtype}. "
            "`encode` makes codes from any table."
        )
    if codes.ndim != 2 or not codes.shape[1]:
        raise ValueError(
            f"`codes` must have shape (rows, columns), but has shape {codes.shape}."
        )
    if not is_traced(codes) and codes.min(initial=0) < 0:
        raise ValueError(
            f"`codes` must not be negative, but column {codes.min(axis=0).argmin()} "
            f"holds {codes.min()}. `encode` gives missing values a code of their own."
        )
    return codes.astype(np.uint8) if codes.dtype == bool else codes


def as_rows(
    codes: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    folds: ArrayLike | None = None,
) -> doors.TrainingData:
    return doors.labelled_rows(
        codes, y, sample_weight, name="codes", read=as_codes, per_row={"folds": folds}
    )


def as_host_rows(
    codes: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    folds: ArrayLike | None = None,
) -> doors.TrainingData:
    """The data of a function that runs on the host."""
    data: Any = codes, y, sample_weight
    if is_traced(*data):
        raise TypeError(
            "`codes`, `y` or `sample_weight` is traced, but this function runs on "
            "the host. Under `jit`, use `greedy` with `cross_auc` or `naive_bayes_auc`."
        )
    codes, y, sample_weight = (on_host(a) if isinstance(a, Array) else a for a in data)
    return as_rows(codes, y, sample_weight, folds)


def as_columns(value: ArrayLike, name: str, count: int) -> AnyArray:
    """Distinct numbers of some of `count` columns, in order. A traced value is kept."""
    value = sorted(value) if isinstance(value, set | frozenset) else value
    columns = on_host(checks.as_array(value, name))
    is_mask = columns.dtype == bool
    if columns.size and not (is_mask or jnp.issubdtype(columns.dtype, jnp.integer)):
        raise TypeError(
            f"`{name}` must hold column numbers or be a boolean mask, "
            f"but has dtype {columns.dtype}."
        )
    if columns.ndim != 1 or (is_mask and len(columns) != count):
        raise ValueError(
            f"`{name}` must be a sequence of column numbers or a mask of {count} "
            f"booleans, but has shape {columns.shape}."
        )
    if is_traced(columns):
        return columns if is_mask else checks.as_indices(columns, name)
    if is_mask:
        return np.flatnonzero(columns)
    if (outside := columns[(columns < 0) | (columns >= count)]).size:
        raise ValueError(
            f"`{name}` holds {outside[0]}, but the columns are 0..{count - 1}."
        )
    return np.array([*dict.fromkeys(columns.tolist())], int)


class Masses(NamedTuple):
    """The `(..., V)` masses of two classes, each scaled to a largest of about 1.

    Attributes:
      ones: those of the positive class; NaN where a traced one is bad.
      zeros: those of the other.
      exponents: for each, `(..., 1)`, the power of two by which it was divided.
    """

    ones: Array
    zeros: Array
    exponents: tuple[Array, Array]

    def on_one_scale(self) -> tuple[Array, Array, Array]:
        """Both, divided by the same power of two, and its exponent."""
        # A class with no mass has no scale.
        first, second = self.exponents
        first = jnp.where(self.ones.any(axis=-1, keepdims=True), first, second)
        second = jnp.where(self.zeros.any(axis=-1, keepdims=True), second, first)
        shared = jnp.maximum(first, second)
        return (
            scaled_down(self.ones, shared - first),
            scaled_down(self.zeros, shared - second),
            shared,
        )


def as_distributions(*, each_needs_mass: bool = True, **pair: ArrayLike) -> Masses:
    """Two `(..., V)` arrays of masses, whatever their scale."""
    arrays = {
        name: doors.samples(value, name, by_order=False, alongside=pair)
        for name, value in pair.items()
    }
    (first, a), (second, b) = arrays.items()
    if a.shape != b.shape:
        raise ValueError(
            f"`{first}` and `{second}` must have the same shape, "
            f"but have {a.shape} and {b.shape}."
        )
    dtype = checks.float_dtype(a, b)
    checked = []
    for name, array in arrays.items():
        if isinstance(array, np.ndarray):
            # Scaled before JAX narrows them.
            masses, exponent, bad, empty = _scaled(
                np, array, np.promote_types(array.dtype, float)
            )
            masses, exponent = jax.device_put((masses.astype(dtype), exponent))
        else:
            masses, exponent, bad, empty = _scaled_on_device(jnp, array, dtype)
        checks.raise_if(bad, f"`{name}` must be finite and not negative.")
        if each_needs_mass:
            checks.raise_if(empty, f"`{name}` is all zeros.")
        checked.append((masses, exponent))
    (ones, zeros), exponents = zip(*checked, strict=True)
    return Masses(ones, zeros, exponents)


def _scaled(xp: Any, masses: AnyArray, dtype: DTypeLike) -> tuple[Any, ...]:
    masses = masses.astype(dtype)
    good = (masses >= 0) & (masses < np.inf)
    exponent = exponent_of(xp.where(good, masses, 0))
    scaled = xp.where(good, scaled_down(masses, exponent), np.nan)
    return scaled, exponent, ~good.all(), ~masses.any(axis=-1).all()


_scaled_on_device = jax.jit(_scaled, static_argnums=(0, 2))
