"""Conjugate gradients, with implicit derivatives in both modes.

JAX's `cg` reads the bits of a float64, which a TPU lacks, and fails JAX's own checks on
a mesh.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.linear import linear

# Beyond two steps for each unknown, which a chain of items needs.
_SPARE_STEPS = 200


def conjugate_gradients(
    product: Callable[[Array], Array], b: Array, tolerance: Array | float
) -> Array:
    """Solves `product(x) = b` to a relative tolerance, for a positive definite one."""
    # As a pytree, whose leaves are all that the product closes over.
    _, operator = jax.linearize(product, b)
    return _solve(operator, b, jnp.asarray(tolerance, b.dtype))


@jax.custom_jvp
def _solve(product: Callable[[Array], Array], b: Array, tolerance: Array) -> Array:
    State = tuple[Array, Array, Array, Array, Array]

    def step(state: State) -> State:
        count, x, residual, direction, size = state
        image = product(direction)
        length = size / (direction * image).sum()
        residual -= length * image
        new_size = (residual**2).sum()
        turned = residual + new_size / size * direction
        return count + 1, x + length * direction, residual, turned, new_size

    # Scaled, so that no square underflows.
    scale = jnp.maximum(jnp.abs(b).max(), jnp.finfo(b.dtype).tiny)
    b /= scale
    first, most = (b**2).sum(), 2 * b.size + _SPARE_STEPS
    _, x, *_ = lax.while_loop(
        lambda state: (state[0] < most) & (state[4] > tolerance**2 * first),
        step,
        (jnp.int32(0), jnp.zeros_like(b), b, b, first),
    )
    return scale * x


@_solve.defjvp
def _solve_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    def again(point: Any, b: Array) -> Array:
        return _solve(point[0], b, point[1])

    x = _solve(*primals)
    _, change = jax.jvp(lambda product: product(x), primals[:1], tangents[:1])
    return x, linear(again, again, primals[::2], tangents[1] - change, like=x)
