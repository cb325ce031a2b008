"""Projected steps from an Optax transformation, on all rows or on minibatches."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax  # type: ignore[import-untyped]
from jax import Array, lax

from jaxperm._learning.losses import Multipliers
from jaxperm._learning.problem import POSITIONS, Iterate, Params, Problem


@dataclasses.dataclass(frozen=True)
class FullBatch:
    """One update for each step."""

    problem: Problem
    optimizer: optax.GradientTransformation

    def init(self, params: Params) -> Any:
        return self.optimizer.init(params)

    def propose(
        self, state: Any, at: Iterate, multipliers: Multipliers | None
    ) -> tuple[Params, Any]:
        def value_fn(params: Params) -> Array:
            return self.problem.value(params, multipliers)[0]

        return _update(
            self.problem, self.optimizer, state, at.params, at.value, at.grad, value_fn
        )

    def judge(
        self, state: Any, at: Iterate, trial: Iterate
    ) -> tuple[Array, Array, Any]:
        accept = jnp.isfinite(trial.value)
        if not _searches(state):
            return accept, ~accept, state
        # A projection can spoil a quasi-Newton direction. Starting afresh mends it.
        noise = 16 * jnp.finfo(at.value.dtype).eps * jnp.abs(at.value)
        accept &= trial.value <= at.value + noise
        falls = trial.value < at.value
        return (
            accept,
            jnp.bool_(False),
            optax.tree.where(falls, state, self.init(at.params)),
        )


class Passes(NamedTuple):
    optimizer: Any
    key: Array
    rate: Array


@dataclasses.dataclass(frozen=True)
class Minibatches:
    """A pass over the shuffled rows for each step, with SVRG's corrected gradients.

    Each batch's gradient is shifted by its error at the start of the pass (Johnson
    and Zhang, 2013), so a constant rate can converge. With no optimiser, steps have
    momentum, and their rate grows until a pass fails to lower the objective.
    """

    problem: Problem
    optimizer: optax.GradientTransformation | None
    batch_size: int
    key: Array

    def init(self, params: Params) -> Passes:
        state = None if self.optimizer is None else self.optimizer.init(params)
        return Passes(state, self.key, jnp.full_like(params[2], 0.01))

    def propose(
        self, state: Passes, at: Iterate, multipliers: Multipliers | None
    ) -> tuple[Params, Passes]:
        problem, optimizer, inner = self.problem, self.optimizer, state.optimizer
        labels, m = problem.labels, problem.labels.length
        if optimizer is None:
            optimizer = _momentum(problem, state.rate)
            inner = optimizer.init(at.params)
        offset_slope = jax.grad(lambda p: labels.mean(problem.scores(p, problem.rows)))(
            at.params
        )

        def step(carry: tuple[Params, Any], batch: Array) -> tuple[Any, None]:
            places, weight = labels.members(batch)
            rows, y = jax.tree.map(lambda a: a[places], (problem.rows, labels.y))
            local = multipliers and multipliers._replace(
                slopes=multipliers.slopes[places]
            )

            def estimate(params: Params) -> Array:
                moved = optax.tree.sub(params, at.params)
                offset = at.offset + optax.tree.vdot(offset_slope, moved)
                scores = problem.scores(params, rows) + (params[2] - offset)
                total = jnp.sum(weight * problem.smooth_losses(scores, y, local))
                return labels.total(total) * (m / len(batch)) + problem.penalty(params)

            shift = optax.tree.sub(at.grad, jax.grad(estimate)(at.params))

            def value_fn(params: Params) -> Array:
                moved = optax.tree.sub(params, at.params)
                return estimate(params) + optax.tree.vdot(shift, moved)

            params, inner = carry
            value, grad = jax.value_and_grad(value_fn)(params)
            return _update(
                problem, optimizer, inner, params, value, grad, value_fn
            ), None

        key, shuffle = jax.random.split(state.key)
        size = min(self.batch_size, m)
        batches = jax.random.permutation(shuffle, m)[: m - m % size].reshape(-1, size)
        (params, inner), _ = lax.scan(step, (at.params, inner), batches)
        return params, Passes(
            None if self.optimizer is None else inner, key, state.rate
        )

    def judge(
        self, state: Passes, at: Iterate, trial: Iterate
    ) -> tuple[Array, Array, Passes]:
        if self.optimizer is not None:
            return jnp.isfinite(trial.value), ~jnp.isfinite(trial.value), state
        noise = 4 * jnp.finfo(at.value.dtype).eps * jnp.abs(at.value)
        accept = trial.value <= at.value + noise
        rate = state.rate * jnp.where(accept, 1.2, 0.3)
        return accept, rate < 1e-12, state._replace(rate=rate)


def _momentum(problem: Problem, rate: Array) -> optax.GradientTransformation:
    def scale(updates: Params, params: Params) -> Params:
        pairs = zip(updates, problem.curvatures(params), strict=True)
        return updates._make(None if u is None else -rate / c * u for u, c in pairs)

    return optax.chain(optax.trace(0.9), optax.stateless(scale))


def _update(
    problem: Problem,
    optimizer: optax.GradientTransformation,
    state: Any,
    params: Params,
    value: Array,
    grad: Params,
    value_fn: Callable[[Params], Array],
) -> tuple[Params, Any]:
    positions = params[POSITIONS]
    if positions is not None:
        # The optimiser sees only the part of the gradient that the constraints let it
        # follow. Adam, which rescales each coordinate, would else settle elsewhere.
        curvature = 10 * problem.curvatures(params)[POSITIONS]
        moved = positions - grad[POSITIONS] / curvature
        blocked = curvature * (moved - problem.model.project(moved))
        grad = grad._make((grad[POSITIONS] + blocked, *grad[1:]))
    updates, new_state = optax.with_extra_args_support(optimizer).update(
        grad,
        state,
        params,
        value=value,
        grad=grad,
        value_fn=lambda params: value_fn(problem.project(params)),
    )
    params = problem.project(optax.apply_updates(params, updates))
    return params, optax.tree.cast_like(new_state, state)


def _searches(state: Any) -> bool:
    """Whether the optimiser has a line search, and so promises descent."""
    kinds = optax.ScaleByZoomLinesearchState, optax.ScaleByBacktrackingLinesearchState
    parts = jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, kinds))
    return any(isinstance(part, kinds) for part in parts)
