"""Scaling by powers of two, which keeps sums within range and changes no digit."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm._base import floats


def exponent_of(x: Any, axis: int | None = -1) -> Any:
    """The e for which the largest |x| along an axis, over 2^e, lies in [1/2, 1)."""
    if isinstance(x, Array):
        return floats.exponent(abs(x).max(axis, keepdims=True))
    return np.frexp(abs(x).max(axis, keepdims=True))[1]


def scaled_down(x: Any, exponent: Any) -> Any:
    """x / 2^exponent, with NumPy if both are on the host."""
    if not (isinstance(x, Array) or isinstance(exponent, Array)):
        with np.errstate(over="ignore", under="ignore"):
            return np.ldexp(x, -exponent)
    # In two steps, since XLA would take the factor for the largest floats to be 0.
    half, dtype = jnp.asarray(exponent) // 2, jnp.result_type(x)
    return (
        x
        * floats.power_of_two(-half, dtype)
        * floats.power_of_two(half - exponent, dtype)
    )
