"""Supervised quantile normalisation: a linear model that learns its own target.

The score of a sample is w · quantile_normalize(x, f) + b, which is ⟨Π, f wᵀ⟩ + b.
`fit` does everything; the other functions serve a training loop of your own.

References:
  Le Morvan and Vert, Supervised quantile normalisation, 2017.
"""

from typing import Any, Literal, NamedTuple, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh
from jax.typing import DTypeLike

from jaxperm._base import meshes
from jaxperm._base.xla import dot
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import AnyArray, ArrayLike
from jaxperm._inputs.labels import Labels, as_labels
from jaxperm._learning import fitting, problem
from jaxperm._learning.first_order import FirstOrder, project_into_ball
from jaxperm._learning.losses import Loss, best_constant, needs_classes
from jaxperm._learning.options import Options, Schedule
from jaxperm._learning.params import Directed, FitResult, as_params, direction_of
from jaxperm._orders.averages import median_of_sorted
from jaxperm._orders.isotonic import isotonic_regression
from jaxperm._orders.normalize import quantile_normalize
from jaxperm._orders.smoothing import Noise
from jaxperm._sorting.rows import TiedGroups, find_groups, sort_values

__all__ = ["Params", "fit", "init", "objective", "predict", "project"]

_Method = Literal["svd", "bnd", "spav", "joint", "fixed"]


class _Fields(NamedTuple):
    f: Array
    w: Array
    b: Array


class Params(Directed, _Fields):
    """The parameters of SUQUAN.

    Attributes:
      f: the target: a value for each position, `(n,)`.
      w: a weight for each item, `(n,)`.
      b: the bias, a scalar.
      descending: the direction of the fit that gave them, which the other functions
        then follow; `None` if it is not known. It is a keyword, and no field.
    """

    def __new__(cls, f: Any, w: Any, b: Any, *, descending: bool | None = None) -> Self:
        return super().__new__(cls, f, w, b)._with_direction(descending)


def init(
    x: ArrayLike,
    y: ArrayLike,
    *,
    target: ArrayLike | None = None,
    loss: Loss = "logistic",
    sample_weight: ArrayLike | None = None,
    descending: bool | None = None,
) -> Params:
    """Starting parameters: a target of mean 0 and mean(f²) = 1, w = 0, and the best b.

    Args:
      x: samples, `(m, n)`.
      y: labels, `(m,)`, as for `objective`.
      target: `(n,)`; by default `quantiles.median(x)`, in O(mn log mn). If that is
        constant or infinite, `quantiles.uniform(n)` takes its place.
      loss: as for `objective`.
      sample_weight: `(m,)`, not negative.
      descending: whether position 0 goes to the largest value, not the smallest.
        The default target is then that of -x. If given, the result records it.

    Returns:
      `Params`. Under `jit`, bad values give NaN.

    Examples:
      >>> print(jaxperm.suquan.init([[1, 5], [7, 3]], [0, 1]).f)
      [-1.  1.]
    """
    rows = doors.labelled_rows(x, y, sample_weight)
    x, dtype = rows.x, checks.float_dtype(rows.x, target)
    labels = as_labels(rows, dtype, classes=needs_classes(loss))
    if target is None:
        target = _median(rows, dtype, direction_of(None, descending), None)
    else:
        target = checks.as_finite(target, "target", ndim=1)
        checks.check_same_items(x=x, target=target)
        target = checks.on_host(target)
        constant = (target == target[0]).all()
        checks.raise_if(constant, "`target` must not be constant.")
        if checks.is_traced(target):
            labels = labels.nan_if(~jnp.isfinite(target).all() | constant)
    return checks.to_device_of(_init(target, labels, loss), x)._replace(
        descending=descending
    )


def predict(
    params: Params,
    x: ArrayLike,
    *,
    descending: bool | None = None,
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
) -> Array:
    """The scores w · quantile_normalize(x, f) + b, from one sort of each sample.

    Args:
      params: from `init` or `fit`. The scores are differentiable in them.
      x: samples, `(..., n)`.
      descending: whether position 0 goes to the largest value, not the smallest.
        By default it is as `params` says, or else false.
      smoothing: a width that makes the scores differentiable in `x` too; see
        `quantile_normalize`.
      noise: the smooth sign's shape, `"uniform"` or `"logistic"`; see `rank`.

    Returns:
      Floats, `(...)`, positive for class 1; NaN for a sample with NaN.

    Examples:
      >>> params = jaxperm.suquan.Params(f=[-1, 0, 1], w=[2, 0, 1], b=0.5)
      >>> print(jaxperm.suquan.predict(params, [[9, 5, 1], [0, 3, 3]]))
      [ 1.5 -1. ]
    """
    x, descending = doors.samples(x, "x"), direction_of(params, descending)
    params = _checked(params, "params", x, checks.float_dtype(x, params))
    if smoothing is None:
        return _predict(params, find_groups(x, descending=descending))
    values = quantile_normalize(
        x, params.f, descending=descending, smoothing=smoothing, noise=noise
    )
    return _linear_scores(params, values)


def objective(
    params: Params,
    x: ArrayLike,
    y: ArrayLike,
    *,
    loss: Loss = "logistic",
    l2: ArrayLike,
    roughness_penalty: ArrayLike = 0.0,
    sample_weight: ArrayLike | None = None,
    descending: bool | None = None,
) -> Array:
    """The mean loss + l2/2 · |w|² + roughness_penalty · Σ (f[a + 1] - f[a])².

    It costs one `predict`.

    Args:
      params: the result is differentiable in them.
      x: samples, `(m, n)`.
      y: `(m,)` class labels (0/1, ±1 or bool), or real targets for `"squared"`.
      loss: for a score s, and y as ±1, `"logistic"` is log(1 + exp(-ys)) and
        `"hinge"` max(0, 1 - ys). `"squared"` is (s - y)²/2, with y as it is given.
      l2: a scalar ≥ 0.
      roughness_penalty: a scalar ≥ 0.
      sample_weight: `(m,)`, not negative. Integers count as repeats of the rows.
      descending: whether position 0 goes to the largest value, not the smallest.
        By default it is as `params` says, or else false.

    Returns:
      A scalar; NaN if a sample that counts has NaN.

    Examples:
      >>> params = jaxperm.suquan.Params(f=[-1, 1], w=[0, 1], b=0)
      >>> x, y = [[1, 2], [2, 1]], [1, 1]
      >>> print(jaxperm.suquan.objective(params, x, y, loss="hinge", l2=1.0))
      1.5
    """
    rows = doors.labelled_rows(x, y, sample_weight)
    x, classes = rows.x, needs_classes(loss)
    dtype = checks.float_dtype(x, params, l2, roughness_penalty)
    params = _checked(params, "params", x, dtype)
    descending = direction_of(params, descending)
    labels = as_labels(rows, dtype, classes=classes, both=False)
    model = FirstOrder(
        checks.as_nonnegative_scalar(l2, "l2", dtype),
        checks.as_nonnegative_scalar(roughness_penalty, "roughness_penalty", dtype),
    )
    scores = _predict(params, find_groups(x, descending=descending))
    return problem.objective(model, loss, labels, scores, params)


def project(params: Params, *, monotone: bool = True) -> Params:
    """The nearest parameters whose f is non-decreasing, with mean(f²) ≤ 1, in O(n).

    Args:
      params: only f changes.
      monotone: whether f must be non-decreasing, or only bounded.

    Returns:
      `Params` of the same shapes, differentiable in the given ones.

    Examples:
      >>> params = jaxperm.suquan.Params(f=[-2, -4, 3, 3], w=jnp.zeros(4), b=0)
      >>> print(jaxperm.suquan.project(params).f)
      [-1. -1.  1.  1.]
    """
    checks.check_flag(monotone, "monotone")
    params = _checked(params, "params", None, checks.float_dtype(params))
    f = isotonic_regression(params.f) if monotone else params.f
    return params._replace(f=project_into_ball(f))


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    method: _Method,
    loss: Loss = "logistic",
    l2: ArrayLike = 0.01,
    roughness_penalty: ArrayLike | None = None,
    descending: bool | None = None,
    optimizer: optax.GradientTransformation | None = None,
    sample_weight: ArrayLike | None = None,
    initial: Params | None = None,
    batch_size: int | None = None,
    key: Array | None = None,
    max_steps: int | None = None,
    tol: ArrayLike | None = None,
    mesh: Mesh | None = None,
) -> FitResult[Params]:
    """Minimises `objective`. Samples are sorted once, and a step then costs O(mn).

    It can be jitted and vmapped, but not differentiated.

    Args:
      x: samples, `(m, n)`, without NaN.
      y: `(m,)` class labels (0/1, ±1 or bool), or real targets for `"squared"`.
      method: how f is found.
        `"svd"`: it is the top singular vector, on the side of positions, of the
        covariance of Π and y, signed to rise overall; it need not be monotone.
        `"bnd"`: w and a non-decreasing f are solved for in turn, ending on w.
        `"spav"`: the same, with a penalty on roughness.
        `"joint"`: projected steps move w and a non-decreasing f together.
        `"fixed"`: it stays as it starts.
      loss: `"logistic"`, `"hinge"` or `"squared"`; see `objective`.
      l2: the weight of |w|²/2.
      roughness_penalty: the weight of Σ (f[a + 1] - f[a])², for `"spav"`, where it is
        n/10,000 by default, or for `"joint"`.
      descending: whether position 0 goes to the largest value, not the smallest.
        By default it is as `initial` says, or else false. The result records it. The
        scores do not depend on it: f and w are negated, and f is reversed.
      optimizer: any Optax transformation. The default is L-BFGS with a line search,
        or momentum on minibatches, and needs no learning rate.
      sample_weight: `(m,)`, not negative. Integers count as repeats of the rows.
      initial: parameters to start from; by default, those of `init`.
      batch_size: with `key`, makes each step a pass over shuffled minibatches.
      key: a JAX random key.
      max_steps: the most steps (3,000), passes (300, or 1,000 for the hinge), or
        rounds of `"bnd"` and `"spav"` (200), of which the first solves for w alone.
      tol: the relative tolerance on the optimality gap: 1e-5, or 1e-4 for the hinge.
      mesh: splits the rows over all its axes, Auto or Explicit. Data may be on the
        host, the same in every process, or sharded. The result is on every device.

    Returns:
      A `jaxperm.FitResult`: `params`, `converged`, `num_steps` and `history`. Under
      `jit`, bad values give NaN.

    Examples:
      >>> x = jax.random.normal(jax.random.key(0), (200, 5))
      >>> y = x.argmax(axis=1) == 0  # Only the last position matters.
      >>> result = jaxperm.suquan.fit(x, y, method="joint")
      >>> print(result.converged, result.params.f.round(1))
      True [-0.5 -0.5 -0.5 -0.5  2. ]
    """
    checks.check_option(method, "method", get_args(_Method))

    descending = direction_of(initial, descending, "initial")

    def run(mesh: Mesh | None, *arrays: Any) -> FitResult[Params]:
        x, y, l2, roughness_penalty, sample_weight, initial, key, tol = arrays
        rows = doors.labelled_rows(x, y, sample_weight)
        x, classes = rows.x, needs_classes(loss)
        dtype = checks.float_dtype(x, initial, l2, roughness_penalty)
        schedule: Schedule = (
            "alternating" if method == "bnd" or method == "spav" else method
        )
        options = Options.of(
            schedule, loss, optimizer, batch_size, key, max_steps, tol, dtype
        )
        roughness = _roughness(roughness_penalty, method, x.shape[1], dtype)
        model = FirstOrder(checks.as_nonnegative_scalar(l2, "l2", dtype), roughness)
        labels = as_labels(rows, dtype, classes=classes, squared=not classes)
        if initial is not None:
            initial = Params(*_checked(initial, "initial", x, dtype, finite=True))
        groups, labels = fitting.training_set(x, labels, mesh, descending=descending)
        if method == "svd":
            # The singular vector takes its norm and its sign from this target.
            start = _init(np.arange(x.shape[1]), labels, loss)
            start = start if initial is None else initial._replace(f=start.f)
        elif initial is None:
            start = _init(_median(rows, dtype, descending, mesh), labels, loss)
        else:
            start = initial
        warm = initial is not None
        return fitting.fit(model, groups, labels, start, options, warm=warm, mesh=mesh)

    arrays = x, y, l2, roughness_penalty, sample_weight, initial, key, tol
    result = meshes.call(run, mesh, *arrays)
    return result._replace(params=result.params._replace(descending=descending))


def _median(
    rows: doors.TrainingData, dtype: DTypeLike, descending: bool, mesh: Mesh | None
) -> AnyArray:
    values = sort_values(rows.x, checks.float_dtype(rows.x), mesh=mesh)
    weight, _ = rows.weights.scaled(dtype)
    if mesh is not None:
        weight = meshes.shard_rows(weight.astype(values.dtype), mesh, fill=0)
    median = checks.on_host(median_of_sorted(values, weight, mesh))
    return -median[::-1] if descending else median


def _roughness(
    value: ArrayLike | None, method: _Method, n: int, dtype: DTypeLike
) -> Array | None:
    if value is None:
        # A straight f has a roughness of 12/n, so this costs the same at any n.
        if method != "spav":
            return None
        value = n / 10_000
    if method not in ("spav", "joint"):
        raise ValueError(
            f"`roughness_penalty` needs `method` 'spav' or 'joint', not {method!r}."
        )
    return checks.as_nonnegative_scalar(value, "roughness_penalty", dtype)


def _checked(
    params: Params,
    name: str,
    x: AnyArray | None,
    dtype: DTypeLike,
    *,
    finite: bool = False,
) -> Params:
    return as_params(params, Params, name, x, dtype, orders=(1,), finite=finite)


def _init(target: AnyArray, labels: Labels, loss: Loss) -> Params:
    target, xp = checks.on_host(target), checks.module_for(target)

    def standard(xp: Any, f: AnyArray) -> AnyArray:
        f = xp.asarray(f).astype(labels.y.dtype)
        with np.errstate(all="ignore"):
            f = (f - f.min()) / xp.ptp(f)
            return (f - f.mean()) / f.std()

    f, straight = standard(xp, target), standard(np, np.arange(len(target)))
    f = xp.where(xp.isfinite(f).all(), f, np.nan_to_num(straight))
    return _from_target(checks.to_device(f), labels, loss)


@jax.jit(static_argnums=2)
def _from_target(f: Array, labels: Labels, loss: Loss) -> Params:
    f = jnp.where(labels.is_bad, jnp.nan, f)
    return Params(f, jnp.zeros_like(f), best_constant(loss, labels))


@jax.jit
def _predict(params: Params, groups: TiedGroups) -> Array:
    scores = FirstOrder.scores(params.f, params.w, groups) + params.b
    return jnp.where(groups.has_nan, jnp.nan, scores)


@jax.jit
def _linear_scores(params: Params, values: Array) -> Array:
    missing, w = jnp.isnan(values), params.w.astype(values.dtype)
    scores = dot(jnp.where(missing, 0, values), w)
    return jnp.where(missing.any(axis=-1), jnp.nan, scores + params.b.astype(w.dtype))
