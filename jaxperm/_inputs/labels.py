"""Checks and converts the label and the weight of each row."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array
from jax.typing import DTypeLike

from jaxperm._inputs import checks, doubts
from jaxperm._inputs.checks import AnyArray, ArrayLike, is_traced, module_for, on_host
from jaxperm._inputs.scales import exponent_of, scaled_down

# A table of four counts for each row must have int32 indices.
_MOST_ROWS = 2**28
_LARGE_PRIOR, _LARGEST_PRIOR = 2.0**10, 2.0**80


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
    """A binary label with weights. Concrete arrays are NumPy's.

    Attributes:
      positive: `(m,)`, whether each row has the larger of the two values.
      weights: `(m,)` floats below 1, or `None` if every row counts once.
      exponent: `(1,)`; the weights that were given are `weights` · 2^exponent.
      bad: whether a traced value is invalid, which could not raise an error.
    """

    positive: AnyArray
    weights: AnyArray | None
    exponent: AnyArray
    bad: AnyArray

    @property
    def counted(self) -> AnyArray:
        """Which rows have any weight."""
        if self.weights is None:
            return self.positive | True
        return self.weights > 0

    def as_prior(self, value: ArrayLike) -> Array:
        """A weight to add to each cell, in the units of `weights`."""
        prior = checks.as_penalty(value, "prior", checks.float_dtype())
        if self.weights is None:
            return prior
        prior = scaled_down(on_host(prior), self.exponent[0])
        total = self.weights.sum()
        if not is_traced(prior, total) and prior > _LARGE_PRIOR * total:
            doubts.warn(
                "`prior` is far above the sum of `sample_weight`, so rounding may hide "
                "the differences between cells. Scale the weights up, or `prior` down."
            )
        return checks.to_device(module_for(prior).minimum(prior, _LARGEST_PRIOR))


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
    return as_scaled_weights(value, shape, dtype)[0]


def as_scaled_weights(
    value: ArrayLike, shape: tuple[int, ...], dtype: DTypeLike
) -> tuple[AnyArray, AnyArray]:
    """The same, and the power of two by which they were divided."""
    weight, bad = as_sample_weights(value, shape)
    xp, (weight, exponent) = module_for(weight), _near_one(weight, dtype)
    weight = xp.where(bad[..., None], np.nan, weight)
    return xp.broadcast_to(weight, shape), exponent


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
    squared: bool = False,
) -> Labels:
    """Real targets, or with `classes` 0/1, ±1 or bool. `both` requires two classes.

    `squared` says that a fit will minimise the squared errors.
    """
    weight = as_relative_weights(sample_weight, (rows,), dtype)
    return with_weights(y, weight, classes=classes, both=both, squared=squared)


def with_weights(
    y: ArrayLike,
    weight: AnyArray,
    *,
    classes: bool,
    both: bool = True,
    squared: bool = False,
) -> Labels:
    """`as_labels`, for a caller that keeps the result of `as_relative_weights`."""
    y, dtype = as_column(y, "y", len(weight)), weight.dtype
    xp, counted = module_for(y, weight), weight > 0
    out_of_range = squared and _cannot_be_squared(y, counted, dtype)
    with np.errstate(over="ignore"):
        y = y.astype(dtype)
    bad = _is_not_finite(y, counted) | out_of_range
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
    exponent: AnyArray = np.zeros(1, np.int32)
    if sample_weight is not None:
        weights, invalid = as_sample_weights(sample_weight, (rows,))
        weights, exponent = _near_one(weights, checks.float_dtype(weights))
        bad = bad | invalid
    classes = Classes(y == y.max(), weights, exponent, bad)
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


def _near_one(weight: AnyArray, dtype: DTypeLike) -> tuple[AnyArray, AnyArray]:
    """Weights over the power of two that brings the largest near 1; its exponent."""
    wide = dtype if is_traced(weight) else np.promote_types(weight.dtype, float)
    weight = weight.astype(wide)
    exponent = exponent_of(weight)
    return scaled_down(weight, exponent).astype(dtype), exponent


def _cannot_be_squared(y: AnyArray, counted: AnyArray, dtype: DTypeLike) -> AnyArray:
    """Raises if squared errors would leave the range of floats; if traced, says so."""
    xp, floats = module_for(y, counted), jnp.finfo(dtype)
    y = y.astype(dtype if xp is jnp else float)
    counted = counted & xp.isfinite(y)
    spread = xp.where(counted, y, -np.inf).max() - xp.where(counted, y, np.inf).min()
    # The errors must be seen to fall, down to their rounding.
    least, most = (
        float(floats.tiny) ** 0.5 / float(floats.eps),
        float(floats.max) ** 0.5,
    )
    bad = (spread > 0) & (spread < least) | (spread > most)
    checks.raise_if(
        bad,
        f"`y` must have a range from {least:.0e} to {most:.0e}, or its squared errors "
        f"would underflow or overflow {floats.dtype}. Rescale `y`.",
    )
    return bad


def _is_not_finite(y: AnyArray, counted: AnyArray | np.bool_) -> AnyArray:
    bad = (~module_for(y).isfinite(y) & counted).any()
    checks.raise_if(bad, f"`y` holds NaN or infinity, as {y.dtype}.")
    return bad
