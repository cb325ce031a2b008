"""A weighted Kendall model that learns its weights, on pairs or triples of items.

The score of a sample is Σ β[i, j] U[σ(i), σ(j)] + b, where tied items share their
smallest position σ. Without ties, that is ⟨Π⊗Π, vec(U) vec(β)ᵀ⟩ + b. At order 3, β and
U have three axes. `fit` does everything; the other functions serve a loop of your own.

References:
  Jiao and Vert, The weighted Kendall and high-order kernels for permutations, 2018.
"""

from typing import Any, NamedTuple, Self, get_args

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh
from jax.typing import DTypeLike

from jaxperm._base import meshes
from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.pairing import pairable
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import AnyArray, ArrayLike
from jaxperm._inputs.labels import Labels, as_labels
from jaxperm._inputs.orders import Orders, to_orders, to_values
from jaxperm._kernels.operands import Operands
from jaxperm._learning import fitting, higher_order, problem
from jaxperm._learning.higher_order import HigherOrder, rising_cells
from jaxperm._learning.losses import Loss, best_constant, needs_classes
from jaxperm._learning.options import Options, Schedule
from jaxperm._learning.params import Directed, FitResult, as_params, direction_of
from jaxperm._orders.smoothing import Noise, Smoothing
from jaxperm._sorting.rows import TiedGroups, find_groups
from jaxperm._sorting.sort import starts

__all__ = ["Params", "fit", "init", "kernel", "objective", "predict", "project"]

_MOST_ITEMS = {2: 2048, 3: 64}


class _Fields(NamedTuple):
    u: Array
    beta: Array
    b: Array


class Params(Directed, _Fields):
    """The parameters of the learned Kendall model.

    Attributes:
      u: a weight for each pair of positions, `(n, n)`; at order 3, `(n, n, n)`.
      beta: a weight for each pair, or triple, of items, of the same shape.
      b: the bias, a scalar.
      descending: the direction of the fit that gave them, which the other functions
        then follow; `None` if it is not known. It is a keyword, and no field.
    """

    def __new__(
        cls, u: Any, beta: Any, b: Any, *, descending: bool | None = None
    ) -> Self:
        return super().__new__(cls, u, beta, b)._with_direction(descending)


def init(
    x: ArrayLike,
    y: ArrayLike,
    *,
    order: int = 2,
    loss: Loss = "logistic",
    sample_weight: ArrayLike | None = None,
) -> Params:
    """Starting parameters: Kendall's U, 1 where a < b (< c); β = 0; and the best b.

    Args:
      x: samples, `(m, n)`.
      y: labels, `(m,)`, as for `objective`.
      order: 2, for n ≤ 2,048, or 3, for n ≤ 64. The parameters take O(n^order).
      loss: as for `objective`.
      sample_weight: `(m,)`, not negative.

    Returns:
      `Params`. Under `jit`, bad values give NaN in b.

    Examples:
      >>> print(jaxperm.learned_kendall.init([[1, 5], [7, 3]], [0, 1]).u)
      [[0. 1.]
       [0. 0.]]
    """
    rows = doors.labelled_rows(x, y, sample_weight)
    x, classes = rows.x, needs_classes(loss)
    order = _as_order(order, x.shape[1])
    dtype = checks.float_dtype(x)
    labels = as_labels(rows, dtype, classes=classes)
    return checks.to_device_of(_init(labels, x.shape[1], order, loss), x)


def predict(
    params: Params,
    x: ArrayLike,
    *,
    descending: bool | None = None,
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
) -> Array:
    """The scores Σ β[i, j] U[σ(i), σ(j)] + b, in O(n^order) for each sample.

    Args:
      params: from `init` or `fit`. The scores are differentiable in them.
      x: samples, `(..., n)`.
      descending: whether position 0 goes to the largest value, not the smallest.
        By default it is as `params` says, or else false.
      smoothing: a width ≥ 0, in the units of the data, that makes the scores
        differentiable in the data and in itself. U is then interpolated at the smoothed
        ranks: it becomes ΠᵀUΠ, for the smoothed `permutation_matrix`. A width of 0
        gives the scores of no smoothing, with ties too.
      noise: the smooth sign's shape, `"uniform"` or `"logistic"`; see `rank`.

    Returns:
      Floats, `(...)`, positive for class 1; NaN for a sample with NaN.

    Examples:
      >>> u, beta = [[0, 2], [0, 0]], [[0, 1], [-3, 0]]
      >>> params = jaxperm.learned_kendall.Params(u, beta, b=0.5)
      >>> print(jaxperm.learned_kendall.predict(params, [[1, 2], [2, 1], [1, 1]]))
      [ 2.5 -5.5  0.5]
    """
    x, descending = doors.samples(x, "x"), direction_of(params, descending)
    params = _checked(params, "params", x, checks.float_dtype(x, params, smoothing))
    if (smooth := Smoothing.of(smoothing, noise, x.shape[-1])) is None:
        return _predict(params, find_groups(x, descending=descending))
    values = to_values(x, params.u.dtype, descending=descending)
    return _smoothed_predict(
        params, values, to_orders(x, descending=descending), smooth
    )


def objective(
    params: Params,
    x: ArrayLike,
    y: ArrayLike,
    *,
    loss: Loss = "logistic",
    l2: ArrayLike,
    sample_weight: ArrayLike | None = None,
    descending: bool | None = None,
) -> Array:
    """The mean loss + l2/2 · (|β|² + |U|²). It costs one `predict`.

    Args:
      params: the result is differentiable in them.
      x: samples, `(m, n)`.
      y: `(m,)` class labels (0/1, ±1 or bool), or real targets for `"squared"`.
      loss: for a score s, and y as ±1, `"logistic"` is log(1 + exp(-ys)) and
        `"hinge"` max(0, 1 - ys). `"squared"` is (s - y)²/2, with y as it is given.
      l2: a scalar ≥ 0.
      sample_weight: `(m,)`, not negative. Integers count as repeats of the rows.
      descending: whether position 0 goes to the largest value, not the smallest.
        By default it is as `params` says, or else false.

    Returns:
      A scalar; NaN if a sample that counts has NaN.

    Examples:
      >>> x, y = [[1, 2], [2, 1]], [0, 1]
      >>> params = jaxperm.learned_kendall.init(x, y, loss="hinge")
      >>> print(jaxperm.learned_kendall.objective(params, x, y, loss="hinge", l2=1.0))
      1.5
    """
    rows = doors.labelled_rows(x, y, sample_weight)
    x, classes = rows.x, needs_classes(loss)
    dtype = checks.float_dtype(x, params, l2)
    params = _checked(params, "params", x, dtype)
    descending = direction_of(params, descending)
    labels = as_labels(rows, dtype, classes=classes, both=False)
    model = HigherOrder(checks.as_nonnegative_scalar(l2, "l2", dtype), triangular=False)
    scores = _predict(params, find_groups(x, descending=descending))
    return problem.objective(model, loss, labels, scores, params)


def project(params: Params, *, triangular: bool = False) -> Params:
    """The nearest feasible parameters, in O(n^order). Any U is, unless `triangular`.

    Args:
      params: only U changes.
      triangular: whether U must be 0 wherever a < b (< c) fails.

    Returns:
      `Params` of the same shapes, differentiable in the given ones.

    Examples:
      >>> params = jaxperm.learned_kendall.Params(jnp.ones((2, 2)), jnp.eye(2), b=0)
      >>> print(jaxperm.learned_kendall.project(params, triangular=True).u)
      [[0. 1.]
       [0. 0.]]
    """
    checks.check_flag(triangular, "triangular")
    params = _checked(params, "params", None, checks.float_dtype(params))
    return params._replace(u=higher_order.upper(params.u)) if triangular else params


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    method: Schedule,
    loss: Loss = "logistic",
    l2: ArrayLike = 0.001,
    order: int | None = None,
    triangular: bool = False,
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
    """Minimises `objective`. Samples are sorted once, and a step costs O(m·n^order).

    It can be jitted and vmapped, but not differentiated.

    Args:
      x: samples, `(m, n)`, without NaN.
      y: `(m,)` class labels (0/1, ±1 or bool), or real targets for `"squared"`.
      method: how U is found.
        `"svd"`: it is the top singular vector, on the side of positions, of the
        covariance of Π⊗Π and y, which is never stored. It has the norm of Kendall's
        U, and no negative inner product with it.
        `"alternating"`: β and U are solved for in turn, ending on β.
        `"joint"`: steps move β and U together.
        `"fixed"`: it stays as it starts.
      loss: `"logistic"`, `"hinge"` or `"squared"`; see `objective`.
      l2: the weight of (|β|² + |U|²)/2. If it is too large, a learned U and β are 0.
      order: 2, for n ≤ 2,048, or 3, for n ≤ 64; by default that of `initial`, or 2.
      triangular: whether U stays strictly upper triangular, as `weighted_kendall`
        takes it.
      descending: whether position 0 goes to the largest value, not the smallest.
        By default it is as `initial` says, or else false. The result records it.
      optimizer: any Optax transformation. The default is L-BFGS with a line search,
        or momentum on minibatches, and needs no learning rate.
      sample_weight: `(m,)`, not negative. Integers count as repeats of the rows.
      initial: parameters to start from; by default, those of `init`.
      batch_size: with `key`, makes each step a pass over shuffled minibatches.
      key: a JAX random key.
      max_steps: the most steps (3,000), passes (300, or 1,000 for the hinge), or
        rounds of `"alternating"` (200), of which the first solves for β alone.
      tol: the relative tolerance on the optimality gap: 1e-5, or 1e-4 for the hinge.
      mesh: splits the rows over all its axes, Auto or Explicit. Data may be on the
        host, the same in every process, or sharded. The result is on every device.

    Returns:
      A `jaxperm.FitResult`: `params`, `converged`, `num_steps` and `history`. Under
      `jit`, bad values give NaN.

    Examples:
      >>> x = jaxperm.rank(jax.random.normal(jax.random.key(0), (200, 4)))
      >>> y = abs(x[:, 0] - x[:, 1]) == 1  # Neighbours, in either order.
      >>> result = jaxperm.learned_kendall.fit(x, y, method="joint")
      >>> scores = jaxperm.learned_kendall.predict(result.params, x)
      >>> print(result.converged, ((scores > 0) == y).all())
      True True
    """
    checks.check_option(method, "method", get_args(Schedule))
    checks.check_flag(triangular, "triangular")

    descending = direction_of(initial, descending, "initial")

    def run(mesh: Mesh | None, *arrays: Any) -> FitResult[Params]:
        x, y, l2, sample_weight, initial, key, tol = arrays
        rows = doors.labelled_rows(x, y, sample_weight)
        x, classes = rows.x, needs_classes(loss)
        dtype = checks.float_dtype(x, initial, l2)
        if initial is not None:
            initial = Params(*_checked(initial, "initial", x, dtype, finite=True))
            if order not in (None, initial.u.ndim):
                raise ValueError(
                    f"`order` is {order}, but `initial` has {initial.u.ndim}."
                )
        usual = 2 if initial is None else initial.u.ndim
        axes = _as_order(usual if order is None else order, x.shape[1])
        options = Options.of(
            method, loss, optimizer, batch_size, key, max_steps, tol, dtype
        )
        model = HigherOrder(checks.as_nonnegative_scalar(l2, "l2", dtype), triangular)
        labels = as_labels(rows, dtype, classes=classes, squared=not classes)
        groups, labels = fitting.training_set(x, labels, mesh, descending=descending)
        start = _init(labels, x.shape[1], axes, loss)
        if initial is not None:
            # The singular vector takes its norm and its sign from Kendall's U.
            start = initial._replace(u=start.u) if method == "svd" else initial
        warm = initial is not None
        return fitting.fit(
            model,
            groups.start,
            labels,
            start,
            options,
            warm=warm,
            mesh=mesh,
        )

    arrays = x, y, l2, sample_weight, initial, key, tol
    result = meshes.call(run, mesh, *arrays)
    return result._replace(params=result.params._replace(descending=descending))


def kernel(
    params: Params,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    descending: bool | None = None,
    paired: bool = False,
) -> Array:
    """The kernel of a learned U: Σ U[σx(i), σx(j)] · U[σy(i), σy(j)] over all i, j.

    It is positive semidefinite and right-invariant. For a strictly upper triangular U
    of order 2, it is `weighted_kendall`. An entry costs O(n^order).

    Args:
      params: only U counts. The result is differentiable in it.
      x: scores or ranks, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`; by default, `x`.
      descending: whether position 0 goes to the largest value, not the smallest.
        By default it is as `params` says, or else false.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats shaped as `jnp.inner(x, y)`; NaN for a sample with NaN.

    Examples:
      >>> params = jaxperm.learned_kendall.Params([[1, 2], [3, 0]], jnp.eye(2), b=0)
      >>> print(jaxperm.learned_kendall.kernel(params, [[0, 1], [1, 0]]))
      [[14. 12.]
       [12. 14.]]
    """
    x, y = doors.pair(x, y, paired=paired)
    u = _checked(params, "params", x, checks.float_dtype(params)).u
    descending = direction_of(params, descending)
    return _kernel(Operands.of(x, y, params.u, descending=descending, paired=paired), u)


def _as_order(order: int, n: int) -> int:
    checks.check_option(order, "order", tuple(_MOST_ITEMS))
    if n > _MOST_ITEMS[order]:
        raise ValueError(
            f"`order` {order} takes at most {_MOST_ITEMS[order]} items, but `x` has "
            f"{n}, which would need {2 * n**order:,} parameters."
        )
    return checks.as_count(order, "order")


def _checked(
    params: Params,
    name: str,
    x: AnyArray | None,
    dtype: DTypeLike,
    *,
    finite: bool = False,
) -> Params:
    return as_params(params, Params, name, x, dtype, orders=(2, 3), finite=finite)


@jax.jit(static_argnums=(1, 2, 3))
def _init(labels: Labels, n: int, order: int, loss: Loss) -> Params:
    u = rising_cells(n, order).astype(labels.y.dtype)
    return Params(u, jnp.zeros_like(u), best_constant(loss, labels))


@jax.jit
@bounded_under_vmap(lambda params, groups: groups.present.size * params.u.size)
def _predict(params: Params, groups: TiedGroups) -> Array:
    rows = groups.start.reshape(-1, len(params.u))
    scores = HigherOrder.scores(params.u, params.beta, rows) + params.b
    return jnp.where(groups.has_nan, jnp.nan, scores.reshape(groups.present.shape))


@jax.jit
@bounded_under_vmap(lambda params, x, *_: x.size // len(params.u) * params.u.size)
def _smoothed_predict(
    params: Params, values: Array, orders: Orders, smoothing: Smoothing
) -> Array:
    rows = smoothing.positions(smoothing.prepare(values, orders)).reshape(
        -1, len(params.u)
    )
    scores = smoothing.mark_if_bad(
        HigherOrder.scores(params.u, params.beta, rows) + params.b
    )
    return jnp.where(orders.has_nan, jnp.nan, scores.reshape(orders.shape[:-1]))


@jax.jit
@pairable
@bounded_under_vmap(
    lambda operands, u: operands.working_size() * len(u) ** (u.ndim - 2)
)
def _kernel(operands: Operands, u: Array) -> Array:
    x, y = operands.each(starts)
    return operands.finish(higher_order.gram(u.astype(operands.dtype), x, y))
