"""Weights as whole counts of one unit, so that ties and proofs hold at any scale."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._base.sums import add_exactly
from jaxperm._inputs.checks import AnyArray, is_traced, module_for, without_gradient
from jaxperm._inputs.scales import exponent_of, scaled_down

# Rounded weights, such as shares, are taken for counts up to this many.
_MOST_ROUNDED_COUNT = 2**24
# Other weights are scaled to about this, which leaves room for small ones and for sums.
_LARGEST_FRACTIONAL = 2.0**40


class Unit(NamedTuple):
    """What one count weighs, `size` · 2^`exponent`. Each field is a scalar.

    Attributes:
      whole: whether the counts are whole numbers. If not, they carry rounding errors.
    """

    size: Any
    exponent: Any
    whole: Any

    def times(self, counts: Array) -> Array:
        return scaled_down(counts * self.size, -self.exponent)


class Counts(NamedTuple):
    """Values as (`high` + `low`) units: the nearest floats, and what those lack."""

    high: Any
    low: Any
    unit: Unit

    @classmethod
    def of(cls, values: AnyArray, dtype: DTypeLike) -> Self:
        """From host or traced values of any sign. `high` has their derivatives."""
        xp, is_float = module_for(values), jnp.issubdtype(values.dtype, jnp.floating)
        eps = float(jnp.finfo(values.dtype if is_float else float).eps)
        low: Any = 0.0
        if xp is np:
            values = values.astype(np.promote_types(values.dtype, float))
        else:
            values, low = _as_two_floats(values, dtype)
        size = xp.abs(without_gradient(values))
        # Past 2/eps, a float is whole whatever it was rounded from.
        is_whole = (size == xp.floor(size)).all() & (
            not is_float or size.max() <= 2 / eps
        )
        exponent = exponent_of(size, None).reshape(())
        one = scaled_down(xp.ones((), size.dtype), exponent)
        tolerance = xp.where(is_whole, 0, 2 * eps).astype(size.dtype)
        with np.errstate(all="ignore"):
            unit, found = _common_unit(xp, scaled_down(size, exponent), tolerance)
            found &= ~xp.any(low != 0)
            # A derivative passes through the weight of a unit, which must not vanish.
            least = 0 if xp is np else one * 64 * jnp.finfo(dtype).tiny
            fractional = xp.maximum(least, 1 / _LARGEST_FRACTIONAL)
            otherwise = xp.where(is_whole, one, fractional)
            unit = xp.where(found, unit, otherwise)
            counts = scaled_down(values, exponent) / unit
            change = xp.where(found, xp.round(counts) - counts, 0)
            counts += without_gradient(change)
            high = counts.astype(dtype)
            low = low if xp is jnp else (counts - high).astype(dtype)
        return cls(high, low, Unit(unit.astype(dtype), exponent, found | is_whole))


def _as_two_floats(values: AnyArray, dtype: DTypeLike) -> tuple[Array, Array]:
    if jnp.issubdtype(values.dtype, jnp.floating) or values.dtype.itemsize < 4:
        return jnp.asarray(values, dtype), jnp.zeros_like(values, dtype)
    values = jnp.asarray(values)
    last_bits = values % 2**12
    return add_exactly((values - last_bits).astype(dtype), last_bits.astype(dtype))


def _common_unit(xp: Any, size: Any, tolerance: Any) -> tuple[Any, Any]:
    """The largest unit that divides each size below 1, within a relative tolerance.

    This is Euclid's algorithm, with a bound on the error of each remainder. It also
    says whether there is such a unit.
    """
    finest = xp.where(
        tolerance > 0, xp.maximum(64 * tolerance, 1 / _MOST_ROUNDED_COUNT), 0
    )

    def divide(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        _, unit, error = state
        rest = size % unit
        rest = xp.minimum(rest, unit - rest)
        errors = tolerance * size + xp.round(size / unit) * error
        # The smallest size that is no multiple gives the most precise remainder.
        place = xp.where(rest > errors, size, np.inf).argmin()
        return unit, rest.ravel()[place], errors.ravel()[place]

    def has_rest(state: tuple[Any, Any, Any]) -> Any:
        return state[1] > xp.maximum(state[2], finest)

    least = xp.where(size > 0, size, 1).min()
    state = least, least, tolerance * least
    if is_traced(size):
        state = lax.while_loop(has_rest, divide, state)
    while not is_traced(size) and has_rest(state):
        state = divide(state)
    counts = xp.round(size / state[0])
    unit = xp.where(tolerance > 0, size.max() / counts.max(), state[0])
    fits = (abs(counts * unit - size) <= 2 * tolerance * size).all()
    return unit, fits & (unit > finest)
