"""Reads the targets of labelled rows: as real numbers, or as two classes."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxperm._base.pytrees import pytree
from jaxperm._base.rows import Rows
from jaxperm._inputs import checks
from jaxperm._inputs.checks import AnyArray, ArrayLike, is_traced, module_for, on_host
from jaxperm._inputs.doors import TrainingData
from jaxperm._inputs.scales import scaled_down

# A table of four counts for each row must have int32 indices.
_MOST_ROWS = 2**28
# As a multiple of the total weight. Beyond it, rounding hides how cells differ.
_LARGEST_PRIOR = 2**10


@pytree
@dataclasses.dataclass(frozen=True)
class Labels(Rows):
    """Targets for a fit, whose weights sum to 1, or are NaN for bad input under `jit`.

    Attributes:
      y: `(m,)`, ±1 for classes, or real targets; 0 in a row of no weight.
      length: the number of rows on all devices together, without their padding.
    """

    y: Array
    length: int = dataclasses.field(metadata={"static": True})

    @property
    def is_bad(self) -> Array:
        return jnp.isnan(self.weights).any()

    def nan_if(self, bad: Array) -> "Labels":
        """Makes all weights NaN if any row of positive weight is `bad`."""
        spoiled = (bad & (self.weights > 0)).any()
        return self.replace(weights=jnp.where(spoiled, jnp.nan, self.weights))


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

    def as_prior(self, value: ArrayLike | None, default: float) -> Array:
        """A weight to add to each cell, in the units of `weights`.

        `value` is in the units that the user gave, and `default` is a number of rows.
        """
        dtype = checks.float_dtype()
        if self.weights is None:
            value = default if value is None else value
            return checks.as_nonnegative_scalar(value, "prior", dtype)
        if value is None:
            return checks.to_device((default * self._one_row()).astype(dtype))
        prior = on_host(checks.as_nonnegative_scalar(value, "prior", dtype))
        prior = scaled_down(prior, self.exponent[0])
        too_large = prior > _LARGEST_PRIOR * self.weights.sum().astype(dtype)
        checks.raise_if(
            too_large,
            f"`prior` is over {_LARGEST_PRIOR:,} times the sum of `sample_weight`, so "
            "rounding would hide how the cells differ. Give it in the units of the "
            "weights, or leave it out.",
        )
        prior = module_for(too_large).where(too_large, np.nan, prior)
        return checks.to_device(prior)

    def _one_row(self) -> AnyArray:
        """What one row weighs: 1 if the weights are counts, and else their mean."""
        weights = checks.without_gradient(self.weights)
        xp = module_for(weights)
        one = scaled_down(xp.ones((), weights.dtype), self.exponent[0])
        given = scaled_down(weights, -self.exponent)
        are_counts = ((given == xp.floor(given)) & ((given > 0) == (weights > 0))).all()
        return xp.where(are_counts, one, weights.mean(where=weights > 0))


def lacks_a_class(positive: AnyArray, counted: AnyArray) -> AnyArray:
    """Raises if the rows of positive weight have one class; if traced, says so."""
    lacking: Any = ~((positive & counted).any() & (~positive & counted).any())
    checks.raise_if(
        lacking, "`y` has only one class among the rows of positive weight."
    )
    return lacking


def as_labels(
    rows: TrainingData,
    dtype: DTypeLike,
    *,
    classes: bool,
    both: bool = True,
    squared: bool = False,
) -> Labels:
    """Real targets, or with `classes` 0/1, ±1 or bool. `both` requires two classes.

    `squared` says that a fit will minimise the squared errors.
    """
    weight, _ = rows.weights.scaled(dtype)
    y = checks.as_column(rows.y, "y", len(weight))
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
    return jax.device_put(Labels(weight, xp.where(counted, y, 0), len(y)))


def as_classes(rows: TrainingData) -> Classes:
    """Any two values are a label, and the larger is the positive class."""
    given, (count,), bad = rows.weights
    y = checks.as_column(rows.y, "y", count)
    if not 0 < count <= _MOST_ROWS:
        raise ValueError(f"`y` must have 1 to {_MOST_ROWS:,} rows, but has {count:,}.")
    bad = bad | _is_not_finite(y, np.True_)
    weights: AnyArray | None = None
    exponent: AnyArray = np.zeros(1, np.int32)
    if given is not None:
        weights, exponent = rows.weights.scaled(checks.float_dtype(given))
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


def without_nan(labels: Labels, has_nan: Array) -> Labels:
    """Refuses NaN in the rows of positive weight."""
    if is_traced(has_nan, labels.weights):
        return labels.nan_if(has_nan)
    checks.raise_if(
        on_host(has_nan) & (on_host(labels.weights) > 0),
        "`x` holds NaN, which cannot be fitted. Drop or fill those rows.",
    )
    return labels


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
