"""The matrix that turns a kernel's values at some landmarks into features."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxperm._base.xla import vary_with
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike

_MOST_LANDMARKS = 2**15
# The jitter is this many times the least that the Gram needs to be positive definite.
_MARGIN = 4


def check_landmarks(count: int, name: str) -> None:
    advice = "Their Gram is factorised, so take fewer."
    limits.check(count, _MOST_LANDMARKS, f"`{name}` has", "landmarks", advice)


def whitening(gram: ArrayLike, count: int) -> Array:
    """W with W Wᵀ = (gram + jitter)⁻¹, for the Gram of `count` landmarks."""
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
    fixed = lax.stop_gradient(gram) / unit
    # Errors of one rounding in each entry move an eigenvalue by about √count roundings
    # if they are independent, and by up to the norm's if landmarks repeat.
    most = floats.eps * jnp.maximum(jnp.linalg.norm(fixed), 1)
    least = jnp.minimum(floats.eps * len(gram) ** 0.5, most)

    def too_small(jitter: Array) -> Array:
        return lax.cond(
            jitter < most,
            lambda: jnp.isnan(jnp.linalg.cholesky(fixed + jitter * identity)[-1, -1]),
            lambda: vary_with(jnp.bool_(False), fixed),
        )

    jitter = lax.while_loop(too_small, lambda j: jnp.minimum(4 * j, most), least)
    lower = jnp.linalg.cholesky(gram / unit + _MARGIN * jitter * identity)
    factor = solve_triangular(lower, identity, lower=True).T * lax.rsqrt(unit)
    return factor, ~jnp.isfinite(gram).all(), jnp.isnan(factor).any()
