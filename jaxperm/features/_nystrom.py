"""Features from a kernel's values at some landmarks."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jax.sharding import Mesh

from jaxperm import distributed
from jaxperm._base import meshes
from jaxperm._base.steps import even_size
from jaxperm._base.xla import dot, vary_with
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import ArrayLike, is_traced
from jaxperm._pairs.blocks import strips

_VALUES_PER_STEP = 2**24
_MOST_LANDMARKS = 2**15
# The jitter is this many times the least that the Gram needs to be positive definite.
_MARGIN = 4


def nystrom(
    kernel: Callable[[Any, Any], Array],
    x: ArrayLike,
    *,
    landmarks: ArrayLike,
    mesh: Mesh | None = None,
) -> Array:
    """Nyström features: the kernel, as far as its values at the landmarks show it.

    Their inner products are K(x, L) K(L, L)⁻¹ K(L, y), for the landmarks L. That is the
    kernel itself where x or y is a landmark. Jitter of the size of rounding error
    keeps the inverse stable when landmarks repeat. With p of them, a call costs O(p³),
    and a row p entries of the kernel and O(p²). Derivatives pass through `kernel`.

    Args:
      kernel: any positive semidefinite kernel, with its options bound by
        `functools.partial` or a `lambda`.
      x: samples, `(n,)` or `(m, n)`.
      landmarks: `(p, n)`, such as a random subset of the training rows.
      mesh: as in `signs`.

    Returns:
      Floats, `(p,)` or `(m, p)`; all NaN for a sample whose kernel is NaN.

    Examples:
      >>> x = [[1, 2, 3], [1, 3, 2]]
      >>> a, b = jaxperm.features.nystrom(jaxperm.kendall, x, landmarks=x + x)
      >>> print(f"{a @ b:.4f}")
      0.3333

    References:
      Williams and Seeger, Using the Nyström method to speed up kernel machines, 2001.
    """
    if not callable(kernel):
        raise TypeError(
            f"`kernel` must be a function such as `jaxperm.kendall`, but is {kernel!r}."
        )

    def run(mesh: Mesh | None, x: Any, landmarks: Any) -> Array:
        ndim = (1, 2) if mesh is None else (2,)
        x, other = doors.pair(x, landmarks, names=("x", "landmarks"), ndim=ndim)
        landmarks = doors.matrix(x if other is None else other, "landmarks")
        check_landmarks(len(landmarks), "landmarks")
        advice = "Take some of the rows at a time."
        limits.check_result((*x.shape[:-1], len(landmarks)), x, advice)
        factor = whitening(kernel(landmarks, landmarks), len(landmarks))
        if mesh is not None:
            gram = distributed.gram(kernel, x, landmarks, mesh=mesh)
            return _whitened(getattr(gram, "padded", gram), factor, len(x))
        if x.ndim == 1 or is_traced(x) or len(x) * len(factor) <= _VALUES_PER_STEP:
            return _whitened(kernel(x, landmarks), factor, None)
        out, size = None, even_size(len(x), _VALUES_PER_STEP // len(factor))
        for rows, some in strips(x, size):
            part = _whitened(kernel(some, landmarks), factor, None)
            if out is None:
                out = jnp.zeros_like(part, shape=(len(x), len(factor)))
            out = jax.block_until_ready(_write(out, part, rows.start))
        return out  # type: ignore[return-value]

    return meshes.call(run, mesh, x, landmarks, by_rows=meshes.divides(mesh, x))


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


@jax.jit(static_argnums=2)
def _whitened(gram: Array, factor: Array, rows: int | None) -> Array:
    # Under `jit`, a kernel of integers marks the whole row of a bad sample with -1.
    marked = (gram == -1).all(axis=-1, keepdims=True) & (gram.shape[-1] > 1)
    bad = marked if jnp.issubdtype(gram.dtype, jnp.integer) else jnp.isnan(gram)
    features = dot(jnp.where(bad, 0, gram).astype(factor.dtype), factor)
    return jnp.where(bad.any(axis=-1, keepdims=True), jnp.nan, features)[:rows]


@functools.partial(jax.jit, donate_argnums=0)
def _write(out: Array, part: Array, first: Array) -> Array:
    return out.at[first + jnp.arange(len(part))].set(part, mode="drop")
