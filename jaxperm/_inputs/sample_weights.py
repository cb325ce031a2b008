"""Checks and converts the weight of each row."""

from typing import NamedTuple, Self

import numpy as np
import numpy.typing as npt
from jax.typing import DTypeLike

from jaxperm._inputs import checks
from jaxperm._inputs.checks import AnyArray, ArrayLike, is_traced, module_for
from jaxperm._inputs.scales import exponent_of, scaled_down


class SampleWeights(NamedTuple):
    """Weights that are finite, not negative and not all zero.

    Attributes:
      given: in their own type, on the host if concrete; `None` if each counts once.
      shape: that of the values which they weigh, along the last axis.
      bad: whether traced weights are invalid, which could not raise an error.
    """

    given: AnyArray | None
    shape: tuple[int, ...]
    bad: AnyArray

    @classmethod
    def of(cls, value: ArrayLike | None, shape: tuple[int, ...]) -> Self:
        """Weights of this shape, or of its last axis."""
        if value is None:
            return cls(None, shape, np.array(False))
        weight = checks.on_host(checks.as_array(value, "sample_weight"))
        if weight.shape != shape:
            weight = checks.as_column(weight, "sample_weight", shape[-1])
        weight = weight.astype(np.uint8) if weight.dtype == bool else weight
        invalid = ~((weight >= 0) & module_for(weight).isfinite(weight)).all(axis=-1)
        empty = ~(weight > 0).any(axis=-1)
        checks.raise_if(invalid, "`sample_weight` must be finite and not negative.")
        checks.raise_if(empty, "`sample_weight` must not be all zero.")
        return cls(weight, shape, invalid | empty)

    def scaled(self, dtype: DTypeLike) -> tuple[AnyArray, AnyArray]:
        """The weights over 2^e, which brings the largest near 1, or NaN; and e."""
        if self.given is None:
            return np.ones(self.shape, dtype), np.zeros(1, np.int32)
        xp, own = module_for(self.given), self.given.dtype
        weight = self.given.astype(
            dtype if is_traced(self.given) else np.promote_types(own, float)
        )
        exponent = exponent_of(weight)
        weight = scaled_down(weight, exponent).astype(dtype)
        weight = xp.where(self.bad[..., None], np.nan, weight)
        return xp.broadcast_to(weight, self.shape), exponent

    def on_host(self) -> npt.NDArray[np.float64]:
        """The weights as they were given, for a function that runs on the host."""
        if self.given is None:
            return np.ones(self.shape)
        return np.asarray(self.given, float)
