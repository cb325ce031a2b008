"""Kernel ridge regression, and the Fisher discriminant that follows from it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm._base.xla import dot
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.labels import Labels, as_labels

# The most rounding error in the scores, as a fraction of the spread of the targets.
_MOST_NOISE = 0.05


class KernelExpansion(NamedTuple):
    """The function Σ alpha[s] · k(x, sample s) + b, which a kernel machine learns.

    Attributes:
      alpha: a weight for each training sample, `(m,)`; for t targets, `(m, t)`.
      b: the bias, a scalar; or `(t,)`.
    """

    alpha: Array
    b: Array


def kernel_ridge(
    gram: ArrayLike,
    y: ArrayLike,
    *,
    l2: ArrayLike,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
) -> KernelExpansion:
    """The function g + b that minimises the mean of (g + b - y)²/2, plus l2/2 · |g|².

    It is one linear solve, in O(m³), and differentiable in `gram`, `y`, `l2` and the
    weights, so a kernel can be tuned on held-out error. Without the intercept, it is
    scikit-learn's `KernelRidge(alpha=m * l2)`.

    Args:
      gram: the kernel of the training samples, `(m, m)`.
      y: real targets, `(m,)`; or `(m, t)` for t functions, from one factorisation.
      l2: a scalar > 0.
      intercept: whether to fit b, which has no penalty.
      sample_weight: `(m,)`, not negative. Integers count as repeats of the samples.

    Returns:
      A `KernelExpansion`, for `predict`. Under `jit`, bad values give NaN.

    Examples:
      >>> gram = jaxperm.kendall([[1, 2, 3], [3, 2, 1]])
      >>> model = jaxperm.machines.kernel_ridge(gram, [4.0, 0.0], l2=1.0)
      >>> print(*(f"{s:.3f}" for s in jaxperm.machines.predict(model, gram)))
      3.000 1.000
    """
    checks.check_flag(intercept, "intercept")
    return _require_precision(
        *_ridge(*_checked(gram, y, l2, sample_weight, classes=False), intercept)
    )


def kernel_fisher(
    gram: ArrayLike,
    y: ArrayLike,
    *,
    l2: ArrayLike = 0.001,
    sample_weight: ArrayLike | None = None,
) -> KernelExpansion:
    """Fisher's discriminant in a kernel's feature space, in O(m³).

    Its direction is (S + l2 · I)⁻¹ (μ1 - μ0), for the class means μ and the pooled
    covariance S within classes. It is scaled and shifted so that the two means score
    1 and -1. It is differentiable in `gram` and `l2`.

    Args:
      gram: the kernel of the training samples, `(m, m)`.
      y: class labels, `(m,)`: 0/1, ±1 or bool.
      l2: a scalar > 0, in the units of the kernel.
      sample_weight: `(m,)`, not negative. Integers count as repeats of the samples.

    Returns:
      A `KernelExpansion`, for `predict`. Under `jit`, bad values give NaN.

    Examples:
      >>> x = [[1, 2, 3], [3, 2, 1]]
      >>> model = jaxperm.machines.kernel_fisher(jaxperm.kendall(x), [1, 0])
      >>> print(f"{jaxperm.machines.predict(model, jaxperm.kendall([1, 3, 2], x)):.3f}")
      0.333

    References:
      Mika, Rätsch, Weston, Schölkopf and Müller, Fisher discriminant analysis with
      kernels, 1999.
    """
    return _require_precision(
        *_fisher(*_checked(gram, y, l2, sample_weight, classes=True))
    )


def expansion_scores(model: KernelExpansion, x: ArrayLike) -> Array:
    x = checks.as_array(x, "x")
    if x.shape[-1:] != np.shape(model.alpha)[:1]:
        raise ValueError(
            "`x` must hold the kernel with each training sample on its last axis, but "
            f"has shape {x.shape} for a model of shape {np.shape(model.alpha)}."
        )
    dtype = checks.float_dtype(x, model)
    return _predict(
        KernelExpansion(*(jnp.asarray(a, dtype) for a in model)), jnp.asarray(x, dtype)
    )


def _checked(
    gram: ArrayLike,
    y: ArrayLike,
    l2: ArrayLike,
    sample_weight: ArrayLike | None,
    *,
    classes: bool,
) -> tuple[Array, Labels, Array]:
    advice = "Solve by conjugate gradients on `jaxperm.distributed.gram_matvec`."
    rows, bad = doors.gram(gram, y, sample_weight, advice=advice)
    dtype = checks.float_dtype(rows.x, l2, None if classes else checks.as_array(y, "y"))
    if classes or (targets := checks.as_array(y, "y")).ndim != 2:
        labels = as_labels(rows, dtype, classes=classes)
    else:
        labels = _several_targets(rows, checks.on_host(targets), dtype)
    penalty = checks.as_nonnegative_scalar(l2, "l2", dtype)
    checks.raise_if(
        checks.on_host(penalty) == 0,
        "`l2` must be positive, since a Gram may be singular.",
    )
    floats = checks.to_device(checks.as_floats(rows.x, dtype))
    return *_usable(floats, labels, bad), penalty


def _several_targets(rows: doors.TrainingData, targets: Any, dtype: Any) -> Labels:
    if not targets.shape[1]:
        raise ValueError(
            f"`y` needs a column of targets, but has shape {targets.shape}."
        )
    targets = checks.as_floats(targets, dtype)
    # A row's largest size is finite only if all of its targets are.
    labels = as_labels(rows._replace(y=abs(targets).max(axis=1)), dtype, classes=False)
    return _with_targets(labels, checks.to_device(targets))


@jax.jit
def _with_targets(labels: Labels, targets: Array) -> Labels:
    return labels.replace(y=jnp.where(labels.weights[:, None] > 0, targets, 0))


@jax.jit
def _usable(gram: Array, labels: Labels, bad: Array) -> tuple[Array, Labels]:
    """Rows of no weight may hold NaN, which would spread."""
    return jnp.where(jnp.isfinite(gram), gram, 0), labels.nan_if(bad)


def _require_precision(model: KernelExpansion, too_noisy: Array) -> KernelExpansion:
    checks.raise_if(
        too_noisy,
        f"`l2` is too small for this `gram` in {model.alpha.dtype}: the scores would "
        "be mostly rounding error. Raise `l2`, scale the kernel down, or turn on x64.",
    )
    return model


@jax.jit(static_argnums=3)
def _ridge(
    gram: Array, labels: Labels, l2: Array, intercept: bool
) -> tuple[KernelExpansion, Array]:
    """The model, and whether its scores are mostly rounding error; it is then NaN."""
    if labels.y.ndim == 2:  # The matrix is not mapped, so it is factorised once.
        return jax.vmap(
            lambda y: _ridge(gram, labels.replace(y=y), l2, intercept), 1, -1
        )(labels.y)
    model = _solve(gram, labels, l2, intercept)
    y = labels.y - labels.mean(labels.y) if intercept else labels.y
    floats = jnp.finfo(gram.dtype)
    size = jnp.maximum(jnp.abs(gram).max(), floats.tiny)
    noise = labels.mean((gram / size) ** 2) * (floats.eps * size * model.alpha) ** 2
    too_noisy = noise.sum() > _MOST_NOISE**2 * labels.mean(y**2)
    return jax.tree.map(
        lambda part: part * jnp.where(too_noisy, jnp.nan, 1), model
    ), too_noisy


def _solve(gram: Array, labels: Labels, l2: Array, intercept: bool) -> KernelExpansion:
    y, weight = labels.y, labels.weights
    means, level = dot(weight, gram), dot(weight, y)
    if intercept:
        gram = gram - means[None] - (means - dot(weight, means))[:, None]
        y = y - level
    ridge = jnp.where(l2 > 0, l2, jnp.nan) * jnp.eye(len(y), dtype=y.dtype)
    alpha = jnp.linalg.solve(weight[:, None] * gram + ridge, weight * y)
    if not intercept:
        return KernelExpansion(alpha, jnp.zeros_like(level))
    alpha -= weight * alpha.sum()
    return KernelExpansion(alpha, level - dot(means, alpha))


@jax.jit
def _fisher(gram: Array, labels: Labels, l2: Array) -> tuple[KernelExpansion, Array]:
    # Regression on the labels has the same direction.
    (alpha, _), too_noisy = _ridge(gram, labels, l2, True)
    scores = dot(gram, alpha)
    high, low = (
        labels.mean(member * scores) / labels.mean(member)
        for member in (jnp.maximum(labels.y, 0), jnp.maximum(-labels.y, 0))
    )
    rounding = 4 * jnp.finfo(gram.dtype).eps * dot(jnp.abs(gram), jnp.abs(alpha))
    # Classes with the same mean have no direction between them.
    apart = high - low > labels.mean(rounding)
    scale = jnp.where(apart, 2 / jnp.where(apart, high - low, 1), 0)
    return KernelExpansion(scale * alpha, -scale * (high + low) / 2), too_noisy


@jax.jit
def _predict(model: KernelExpansion, x: Array) -> Array:
    if model.alpha.ndim == 2:
        return jax.vmap(_predict, (-1, None), -1)(model, x)
    missing = jnp.isnan(x)
    scores = dot(jnp.where(missing, 0, x), model.alpha) + model.b
    # A training sample of no weight may have been one with NaN.
    counts = jnp.broadcast_to(model.alpha != 0, x.shape)
    unusable = (missing & counts).any(axis=-1) | missing.all(axis=-1)
    return jnp.where(unusable, jnp.nan, scores)
