"""Checks and converts the label and the weight of each row."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._inputs import checks
from jaxperm._inputs.checks import AnyArray, ArrayLike, is_traced, module_for, on_host

# A table of four counts for each row must have int32 indices.
_MOST_ROWS = 2**28


class Labels(NamedTuple):
    """Targets for a fit, whose weights sum to 1. Each field is `(m,)`.

    Attributes:
      y: ±1 for classes, or real targets; 0 in a row of no weight.
      weight: the row's share of the total weight; NaN for bad input under `jit`.
    """

    y: Array
    weight: Array

    @property
    def is_bad(self) -> Array:
        return jnp.isnan(self.weight).any()

    def mean(self, values: Array) -> Array:
        """The weighted mean over rows, to which rows of no weight add nothing."""
        return jnp.where(self.weight == 0, 0, self.weight * values).sum()

    def nan_if(self, bad: Array) -> "Labels":
        """Makes all weights NaN if any row of positive weight is `bad`."""
        spoiled = (bad & (self.weight > 0)).any()
        return self._replace(weight=jnp.where(spoiled, jnp.nan, self.weight))


class Classes(NamedTuple):
    """A binary label whose weights keep their scale. Concrete arrays are NumPy's.

    Attributes:
      positive: `(m,)`, whether each row has the larger of the two values.
      weights: `(m,)` floats, or `None` if every row counts once.
      bad: whether a traced value is invalid, which could not raise an error.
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


def as_column(value: ArrayLike, name: str, rows: int) -> AnyArray:
    """One real number for each row, on the host if it is concrete."""
    array = checks.as_array(value, name)
    if array.shape != (rows,):
        raise ValueError(
            f"`{name}` must be a vector of the same length as the data, {rows:,}, "
            f"but has shape {array.shape}."
        )
    return on_host(array)


def as_sample_weights(
    value: ArrayLike, shape: tuple[int, ...]
) -> tuple[AnyArray, AnyArray]:
    """Weights of this shape or of its last axis, and whether traced ones are bad."""
    weight = on_host(checks.as_array(value, "sample_weight"))
    if weight.shape != shape:
        weight = as_column(weight, "sample_weight", shape[-1])
    weight = weight.astype(np.uint8) if weight.dtype == bool else weight
    invalid = ~((weight >= 0) & module_for(weight).isfinite(weight)).all(axis=-1)
    empty = ~(weight > 0).any(axis=-1)
    checks.raise_if(invalid, "`sample_weight` must be finite and not negative.")
    checks.raise_if(empty, "`sample_weight` must not be all zero.")
    return weight, invalid | empty


def as_host_weights(value: ArrayLike | None, rows: int) -> npt.NDArray[np.float64]:
    """A weight for each row, for a function that runs on the host; by default, 1."""
    if value is None:
        return np.ones(rows)
    return np.asarray(as_sample_weights(value, (rows,))[0], float)


def as_relative_weights(
    value: ArrayLike | None, shape: tuple[int, ...], dtype: DTypeLike
) -> AnyArray:
    """Weights whose largest, along the last axis, is about 1; NaN if they are bad."""
    if value is None:
        return np.ones(shape, dtype)
    weight, bad = as_sample_weights(value, shape)
    xp = module_for(weight)
    weight = weight.astype(dtype if xp is jnp else np.float64)
    largest = weight.max(axis=-1, keepdims=True)
    # A power of two keeps sums of integer weights exact.
    exponent = xp.frexp(lax.stop_gradient(largest) if xp is jnp else largest)[1]
    weight = weight * xp.ldexp(xp.ones_like(largest), -exponent)
    weight = xp.where(bad[..., None], np.nan, weight)
    return xp.broadcast_to(weight.astype(dtype), shape)


def lacks_a_class(positive: AnyArray, counted: AnyArray) -> AnyArray:
    """Raises if the rows of positive weight have one class; if traced, says so."""
    lacking: Any = ~((positive & counted).any() & (~positive & counted).any())
    checks.raise_if(
        lacking, "`y` has only one class among the rows of positive weight."
    )
    return lacking


def as_labels(
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    rows: int,
    dtype: DTypeLike,
    *,
    classes: bool,
    both: bool = True,
) -> Labels:
    """Real targets, or with `classes` 0/1, ±1 or bool. `both` requires two classes."""
    weight = as_relative_weights(sample_weight, (rows,), dtype)
    return with_weights(y, weight, classes=classes, both=both)


def with_weights(
    y: ArrayLike, weight: AnyArray, *, classes: bool, both: bool = True
) -> Labels:
    """`as_labels`, for a caller that keeps the result of `as_relative_weights`."""
    y, dtype = as_column(y, "y", len(weight)), weight.dtype
    xp, counted = module_for(y, weight), weight > 0
    with np.errstate(over="ignore"):
        y = y.astype(dtype)
    bad = _is_not_finite(y, counted)
    if classes:
        unknown = ((y != 1) & (y != 0) & counted).any()
        unknown &= ((abs(y) != 1) & counted).any()
        checks.raise_if(unknown, "`y` must hold class labels: 0/1, ±1 or bool.")
        bad = bad | unknown | (both and lacks_a_class(y == 1, counted))
        y = xp.where(y == 1, 1, -1).astype(dtype)
    weight = xp.where(bad, np.nan, weight / weight.sum())
    return Labels(*jax.device_put((xp.where(counted, y, 0), weight)))


def as_classes(y: ArrayLike, sample_weight: ArrayLike | None, rows: int) -> Classes:
    """Any two values are a label, and the larger is the positive class."""
    y = as_column(y, "y", rows)
    if not 0 < rows <= _MOST_ROWS:
        raise ValueError(f"`y` must have 1 to {_MOST_ROWS:,} rows, but has {rows:,}.")
    weights, bad = None, _is_not_finite(y, np.True_)
    if sample_weight is not None:
        weights, invalid = as_sample_weights(sample_weight, (rows,))
        with np.errstate(over="ignore"):
            weights = weights.astype(checks.float_dtype(weights))
            huge = weights.sum() == np.inf
        checks.raise_if(
            huge, f"`sample_weight` must have a sum that {weights.dtype} holds."
        )
        bad = bad | invalid | huge
    classes = Classes(y == y.max(), weights, bad)
    several = ~(classes.positive | (y == y.min())).all()
    if not is_traced(y) and several:
        values = np.unique(y)
        raise ValueError(
            f"`y` must be a binary label, but has {len(values):,} classes: "
            f"{np.array2string(values, threshold=6, separator=', ')}."
        )
    lacking = lacks_a_class(classes.positive, classes.counted)
    return classes._replace(bad=bad | several | lacking)


def without_nan(labels: Labels, has_nan: Array, name: str = "x") -> Labels:
    """Refuses NaN in the rows of positive weight."""
    if is_traced(has_nan, labels.weight):
        return labels.nan_if(has_nan)
    checks.raise_if(
        on_host(has_nan) & (on_host(labels.weight) > 0),
        f"`{name}` holds NaN, which cannot be fitted. Drop or fill those rows.",
    )
    return labels


def _is_not_finite(y: AnyArray, counted: AnyArray | np.bool_) -> AnyArray:
    bad = (~module_for(y).isfinite(y) & counted).any()
    checks.raise_if(bad, "`y` holds NaN or infinity.")
    return bad
