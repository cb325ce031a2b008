"""The Optax transformation that takes a fit's steps: the default, or the user's."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxperm._inputs.labels import Labels
from jaxperm._learning.first_order import FirstOrder
from jaxperm._learning.options import Options
from jaxperm._learning.problem import (
    BIAS,
    ITEMS,
    POSITIONS,
    Iterate,
    Params,
    Problem,
    null_objective,
    penalty,
)
from jaxperm._learning.projected_lbfgs import MEMORY, scale_by_projected_lbfgs

_MOST_BACKTRACKS = 20
_LINE_SEARCHES = (
    optax.ScaleByZoomLinesearchState,
    optax.ScaleByBacktrackingLinesearchState,
)


def for_problem(
    problem: Problem, options: Options, turn: Array | int
) -> optax.GradientTransformationExtraArgs:
    """The optimiser that the options ask for. `turn` varies the shuffles."""
    if options.batch_size is not None and options.key is not None:
        key = jax.random.fold_in(options.key, turn)
        return _passes(problem, options.optimizer, options.batch_size, key)
    if options.optimizer is not None:
        return _within_constraints(problem, options.optimizer)
    return _lbfgs(problem)


def take_step(
    problem: Problem,
    optimizer: optax.GradientTransformationExtraArgs,
    state: optax.OptState,
    at: Iterate,
    value_fn: Callable[[Params], Array],
) -> tuple[Params, optax.OptState]:
    """One update and its projection. A line search sees only feasible points."""

    @jax.custom_jvp
    def at_projection(params: Params) -> Array:
        return value_fn(problem.project(params))

    # The gradient is that at the projected point. Taken with the value, it also spares
    # a line search from storing what it would need to take it later.
    @at_projection.defjvp
    def _(primals: tuple[Params], tangents: tuple[Params]) -> tuple[Array, Array]:
        value, grad = jax.value_and_grad(value_fn)(problem.project(*primals))
        return value, optax.tree.vdot(grad, *tangents)

    # Minibatches take their own steps, with the state within.
    own = None if isinstance(state, PassesState) else state
    if _holds(own, optax.LookaheadState):
        raise TypeError(
            "`optimizer` must step one set of parameters, but `optax.lookahead` keeps "
            "two. Use it in a loop of your own, on `objective` and `project`."
        )
    # Sophia estimates the Hessian, and asks for the objective by another name.
    needs_objective = _holds(own, optax.contrib.HutchinsonState)
    extra = {"obj_fn": value_fn} if needs_objective else {}
    # Optax mixes types that strict promotion refuses.
    with jax.numpy_dtype_promotion("standard"):
        updates, new_state = optimizer.update(
            at.grad,
            state,
            at.params,
            value=at.value,
            grad=at.grad,
            value_fn=at_projection,
            **extra,
        )
        params = optax.apply_updates(at.params, updates)
    return problem.project(params), optax.tree.cast_like(new_state, state)


def has_line_search(state: optax.OptState) -> bool:
    """Whether the optimiser promises that the value falls at every step."""
    if isinstance(state, PassesState):  # It would judge only a minibatch.
        return False
    return _holds(state, _LINE_SEARCHES)


def _holds(state: optax.OptState, kinds: type | tuple[type, ...]) -> bool:
    parts = jax.tree.leaves(state, lambda part: isinstance(part, kinds))
    return any(isinstance(part, kinds) for part in parts)


def rounding(value: Array) -> float:
    """The relative change of an objective that rounding alone can cause."""
    return 16 * float(jnp.finfo(value.dtype).eps)


def _lbfgs(problem: Problem) -> optax.GradientTransformationExtraArgs:
    """The chain of `optax.lbfgs`, with a direction that suits the problem."""
    model = problem.model
    if isinstance(model, FirstOrder) and problem.side != ITEMS:
        direction = scale_by_projected_lbfgs(problem, model.roughness)
    else:
        curvatures = problem.start._make(problem.curvatures(problem.start))
        direction = _preconditioned(
            optax.scale_by_lbfgs(MEMORY),
            problem.free(curvatures),
            jnp.sqrt(jnp.maximum(null_objective(problem.loss, problem.labels), 1)),
        )
    # Backtracking is faster on these problems than Optax's zoom search.
    # The gap may need steps whose gain is too small for the value to show.
    line_search = optax.scale_by_backtracking_linesearch(
        _MOST_BACKTRACKS,
        slope_rtol=0,
        decrease_factor=0.25,
        increase_factor=4.0**_MOST_BACKTRACKS,
        rtol=rounding(model.l2),
        store_grad=True,
    )
    return optax.chain(direction, optax.scale(-1), line_search)


def _preconditioned(
    inner: optax.GradientTransformation, curvatures: Params, reach: Array
) -> optax.GradientTransformation:
    """Runs `inner` in units in which each parameter's curvature is 1.

    Optax caps a first step at length 1, so that length is made the `reach` that large
    targets need.
    """
    units = jax.tree.map(lax.rsqrt, curvatures)
    of_grad, of_params = (optax.tree.scale(s, units) for s in (1 / reach, reach))

    def update(grad: Params, state: Any, params: Params) -> tuple[Params, Any]:
        step, state = inner.update(
            optax.tree.mul(grad, of_grad), state, optax.tree.div(params, of_params)
        )
        return optax.tree.mul(step, of_params), state

    return optax.GradientTransformation(inner.init, update)


def _within_constraints(
    problem: Problem, inner: optax.GradientTransformation
) -> optax.GradientTransformationExtraArgs:
    """Shows `inner` only the part of the gradient that the constraints let it follow.

    Adam, which rescales each coordinate, would otherwise settle at the wrong point.
    """
    inner = optax.with_extra_args_support(inner)

    def update(grad: Params, state: Any, params: Params, /, **extra: Any) -> Any:
        if params[POSITIONS] is not None:
            curvature = 10 * problem.curvatures(params)[POSITIONS]
            moved = params[POSITIONS] - grad[POSITIONS] / curvature
            infeasible = curvature * (moved - problem.model.project(moved))
            grad = grad._make((grad[POSITIONS] + infeasible, *grad[1:]))
        return inner.update(grad, state, params, **extra | {"grad": grad})

    return optax.GradientTransformationExtraArgs(inner.init, update)


class PassesState(NamedTuple):
    """The state of the user's optimiser, or else the rate of the default one."""

    inner: Any
    key: Array


def _passes(
    problem: Problem,
    optimizer: optax.GradientTransformation | None,
    batch_size: int,
    key: Array,
) -> optax.GradientTransformationExtraArgs:
    """Makes each update a whole pass of `optimizer` over shuffled minibatches.

    By default the steps have momentum, and their rate grows until a pass fails to lower
    the objective. That pass is then undone.
    """

    def init(params: Params) -> PassesState:
        if optimizer is None:
            return PassesState(jnp.full_like(params[BIAS], 0.01), key)
        return PassesState(optimizer.init(params), key)

    def update(
        grad: Params, state: PassesState, params: Params, /, value: Array, **_: Any
    ) -> tuple[Params, PassesState]:
        key, shuffle = jax.random.split(state.key)
        m, at = problem.labels.length, Iterate(params, value, grad)
        size = min(batch_size, m)
        batches = jax.random.permutation(shuffle, m)[: m - m % size].reshape(-1, size)
        if optimizer is not None:
            moved, inner = _one_pass(problem, optimizer, state.inner, at, batches)
            return optax.tree.sub(moved, params), PassesState(inner, key)
        momentum = _momentum(problem, state.inner)
        moved, _state = _one_pass(problem, momentum, momentum.init(params), at, batches)
        falls = problem.value(moved) <= value + rounding(value) / 4 * abs(value)
        updates = optax.tree.sub(optax.tree.where(falls, moved, params), params)
        return updates, PassesState(state.inner * jnp.where(falls, 1.2, 0.3), key)

    return optax.GradientTransformationExtraArgs(init, update)


def _one_pass(
    problem: Problem,
    optimizer: optax.GradientTransformation,
    state: optax.OptState,
    start: Iterate,
    batches: Array,
) -> tuple[Params, optax.OptState]:
    """A step for each batch of row numbers, with SVRG's corrected gradients.

    Each batch's gradient is shifted by its error at the start of the pass (Johnson and
    Zhang, 2013), so a constant rate can converge.
    """
    labels, optimizer = problem.labels, _within_constraints(problem, optimizer)
    mean_score, mean_slope = jax.value_and_grad(
        lambda params: labels.mean(problem.scores(params, problem.rows))
    )(start.params)

    def linear(slope: Params, params: Params) -> Array:
        return optax.tree.vdot(slope, optax.tree.sub(params, start.params))

    def step(carry: tuple[Params, Any], batch: Array) -> tuple[Any, None]:
        places, weight = _local_batch(labels, batch)
        rows, y = jax.tree.map(lambda a: a[places], (problem.rows, labels.y))
        local = problem
        if (multipliers := problem.multipliers) is not None:
            multipliers = multipliers._replace(slopes=multipliers.slopes[places])
            local = dataclasses.replace(problem, multipliers=multipliers)

        def estimate(params: Params) -> Array:
            bias = params[BIAS] - (mean_score + linear(mean_slope, params))
            each = local.smooth_losses(problem.scores(params, rows) + bias, y)
            mean = labels.sum(jnp.sum(weight * each)) * (labels.length / len(batch))
            return mean + penalty(problem.model, params)

        error = optax.tree.sub(start.grad, jax.grad(estimate)(start.params))

        def corrected(params: Params) -> Array:
            return estimate(params) + linear(error, params)

        params, state = carry
        at = Iterate(params, *jax.value_and_grad(corrected)(params))
        return take_step(problem, optimizer, state, at, corrected), None

    return lax.scan(step, (start.params, state), batches)[0]


def _local_batch(labels: Labels, batch: Array) -> tuple[Array, Array]:
    """The places and weights of this device's rows, from row numbers of all."""
    if not labels.axes:
        return batch, labels.weights[batch]
    rows = len(labels.y)
    places = batch - rows * lax.axis_index(labels.axes).astype(batch.dtype)
    here = (places >= 0) & (places < rows)
    # By Bernstein's bound, fewer than one batch in 10^10 overflows this. It then
    # loses a few rows, which leaves its corrected gradient a fair estimate.
    expected = len(batch) * rows / labels.length
    capacity = min(len(batch), rows, math.ceil(expected + 8 * expected**0.5 + 16))
    slots = jnp.where(here, here.cumsum(dtype=batch.dtype) - 1, capacity)
    places = jnp.full_like(places[:capacity], -1).at[slots].set(places, mode="drop")
    return places, jnp.where(places < 0, 0, labels.weights[places])


def _momentum(problem: Problem, rate: Array) -> optax.GradientTransformation:
    def scale(updates: Params, params: Params) -> Params:
        pairs = zip(updates, problem.curvatures(params), strict=True)
        return updates._make(None if u is None else -rate / c * u for u, c in pairs)

    return optax.chain(optax.trace(0.9), optax.stateless(scale))
