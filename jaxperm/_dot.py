"""A product at full precision on every device."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax


@jax.jit
def dot(a: Array, b: Array) -> Array:
    """`jnp.dot`, which no accelerator may round.

    A CPU never does, and in JAX 0.12 it multiplies a matrix and a vector up to 40
    times more slowly if it is asked not to.
    """
    cpu, other = (
        functools.partial(jnp.dot, precision=precision)
        for precision in (lax.Precision.DEFAULT, lax.Precision.HIGHEST)
    )
    return lax.platform_dependent(a, b, cpu=cpu, default=other)
