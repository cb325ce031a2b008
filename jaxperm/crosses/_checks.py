"""The arguments that functions on crosses share: labels, codes and distributions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array

from jaxperm import _inputs, _mesh
from jaxperm._inputs import AnyArray, ArrayLike

# Four counts for each row must have int32 places in one table.
MOST_ROWS = 2**28


class Labels(NamedTuple):
    """A checked binary label. The arrays are NumPy's unless they are traced.

    Attributes:
      positive: `(m,)`, whether each row has the larger of the two values.
      weights: `(m,)` floats, or `None` if every row counts once.
      bad: whether tracing let a bad value through.
    """

    positive: AnyArray
    weights: AnyArray | None
    bad: AnyArray

    @property
    def counted(self) -> AnyArray:
        """Which rows have any weight."""
        if self.weights is None:
            return self.positive | True
        return self.weights > 0


def is_traced(*values: Any) -> bool:
    return any(isinstance(value, jax.core.Tracer) for value in values)


def readable(array: AnyArray) -> AnyArray:
    """On the host if concrete, where it stays concrete inside a user's `jit`."""
    return array if is_traced(array) else np.asarray(array)


def as_rows(value: ArrayLike, name: str, rows: int, other: str) -> AnyArray:
    """One number for each of the `rows` rows of the argument `other`."""
    array = _inputs.as_array(value, name)
    if array.ndim != 1:
        raise ValueError(
            f"`{name}` must be 1-dimensional, but has shape {array.shape}."
        )
    if len(array) != rows:
        raise ValueError(
            f"`{name}` and `{other}` must have the same length, but have "
            f"{len(array):,} and {rows:,} rows."
        )
    return readable(array)


def as_weights(
    sample_weight: ArrayLike | None, rows: int, other: str
) -> tuple[AnyArray | None, AnyArray]:
    """Weights as floats, and whether any is bad."""
    if sample_weight is None:
        return None, np.asarray(False)
    weights = as_rows(sample_weight, "sample_weight", rows, other)
    with np.errstate(over="ignore", invalid="ignore"):
        weights = weights.astype(_inputs.float_dtype(weights))
        bad = ~((weights >= 0).all() & (weights.sum() < np.inf))
    _inputs.refuse(
        bad, "`sample_weight` must not be negative or NaN, and must have a finite sum."
    )
    return weights, bad


def as_labels(
    y: ArrayLike, sample_weight: ArrayLike | None, rows: int, other: str
) -> Labels:
    """Any two values are a label, and the larger is the positive class."""
    y = as_rows(y, "y", rows, other)
    if not 0 < rows <= MOST_ROWS:
        raise ValueError(f"`y` must have 1 to {MOST_ROWS:,} rows, but has {rows:,}.")
    weights, bad = as_weights(sample_weight, rows, other)
    positive, negative = y == y.max(), y == y.min()
    _inputs.refuse(y != y, "`y` holds NaN.")
    not_two = ~(positive ^ negative).all()
    if not is_traced(y) and not_two:
        values = np.unique(y)
        found = "one class" if len(values) == 1 else f"{len(values):,} classes"
        raise ValueError(
            f"`y` must be a binary label with two classes, but has {found}: "
            f"{np.array2string(values, threshold=6, separator=', ')}."
        )
    if weights is not None:
        one_class = (
            ~((weights > 0) & positive).any() | ~((weights > 0) & negative).any()
        )
        _inputs.refuse(one_class, "`sample_weight` leaves one class of `y` no weight.")
        bad = bad | one_class
    return Labels(positive, weights, bad | not_two)


def as_codes(value: ArrayLike) -> AnyArray:
    """An `(m, d)` table of integers, which are not negative if they can be read."""
    codes = readable(_inputs.as_array(value, "codes"))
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


def as_host_table(
    codes: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[npt.NDArray[Any], Labels]:
    """The data of a function that runs on the host."""
    if is_traced(codes, y, sample_weight):
        raise TypeError(
            "`codes`, `y` and `sample_weight` are traced, but this function runs on "
            "the host. Under `jit`, use `greedy` with `cross_auc` or `naive_bayes_auc`."
        )
    data: Any = (codes, y, sample_weight)
    codes, y, sample_weight = (
        _mesh.to_host(a) if isinstance(a, Array) else a for a in data
    )
    table = np.asarray(as_codes(codes))
    return table, as_labels(y, sample_weight, len(table), "codes")


def as_columns(value: ArrayLike, name: str, count: int) -> AnyArray:
    """Distinct numbers of some of `count` columns, in order. A traced value is kept."""
    value = sorted(value) if isinstance(value, set | frozenset) else value
    columns = readable(_inputs.as_array(value, name))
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
        return columns if is_mask else _inputs.as_indices(columns, name)
    if is_mask:
        return np.flatnonzero(columns)
    if (outside := columns[(columns < 0) | (columns >= count)]).size:
        raise ValueError(
            f"`{name}` holds {outside[0]}, but the columns are 0..{count - 1}."
        )
    return np.array([*dict.fromkeys(columns.tolist())], int)


def as_prior(value: ArrayLike) -> Array | float:
    prior = _inputs.as_non_negative(value, "prior")
    _inputs.as_finite(prior, "prior", ndim=0)
    return prior


def as_distributions(
    *, each_needs_mass: bool = True, **pair: ArrayLike
) -> tuple[Array, Array]:
    """Two `(..., V)` arrays of masses as floats. Traced bad ones become NaN."""
    arrays = {
        name: _inputs.as_samples(value, name, by_order=False)
        for name, value in pair.items()
    }
    (first, a), (second, b) = arrays.items()
    if a.shape != b.shape:
        raise ValueError(
            f"`{first}` and `{second}` must have the same shape, "
            f"but have {a.shape} and {b.shape}."
        )
    dtype = _inputs.float_dtype(a, b)
    checked = []
    for name, array in arrays.items():
        masses = _inputs.to_parameter(array).astype(dtype)
        good = (masses >= 0) & (masses < jnp.inf)
        _inputs.refuse(~good, f"`{name}` must be finite and not negative.")
        if each_needs_mass:
            _inputs.refuse(~masses.any(axis=-1), f"`{name}` is all zeros.")
        checked.append(jnp.where(good, masses, jnp.nan))
    return checked[0], checked[1]
