"""The matrix that turns a kernel's values at some landmarks into features."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike

_MOST_LANDMARKS = 2**15
# The ridge, in roundings of the Gram's norm.
_RIDGE = 4


def check_landmarks(count: int, name: str) -> None:
    advice = "Their Gram is factorised, so take fewer."
    limits.check(count, _MOST_LANDMARKS, f"`{name}` has", "landmarks", advice)


def whitening(gram: ArrayLike, count: int) -> Array:
    """W with W Wᵀ = (gram + ridge)⁻¹, for the Gram of `count` landmarks."""
    gram = checks.as_array(gram, "kernel")
    if gram.shape != (count, count):
        raise ValueError(
            f"`kernel` must give the Gram of its arguments, but gave shape "
            f"{gram.shape} for {count} landmarks."
        )
    factor, has_nan, failed = _whitening(
        checks.as_floats(gram, checks.float_dtype(gram))
    )
    checks.raise_if(
        has_nan, "`kernel` gives NaN or infinity on `landmarks`. Drop those rows."
    )
    checks.raise_if(
        failed,
        "`kernel` is not positive semidefinite on `landmarks`. A distance is no "
        "kernel, nor is one with `missing='omit'`.",
    )
    return factor


@jax.jit
def _whitening(gram: Array) -> tuple[Array, Array, Array]:
    # Unlike eigenvectors, a Cholesky factor has derivatives when landmarks repeat.
    floats, identity = jnp.finfo(gram.dtype), jnp.eye(len(gram), dtype=gram.dtype)
    largest = lax.stop_gradient(jnp.abs(gram).max())
    unit = jnp.where(largest > 0, largest, 1)
    norm = jnp.maximum(jnp.linalg.norm(lax.stop_gradient(gram) / unit), 1)
    lower = jnp.linalg.cholesky(gram / unit + _RIDGE * floats.eps * norm * identity)
    factor = solve_triangular(lower, identity, lower=True).T * lax.rsqrt(unit)
    return factor, ~jnp.isfinite(gram).all(), jnp.isnan(factor).any()
