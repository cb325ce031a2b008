"""The loop that takes steps until the objective is provably near its least."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax  # type: ignore[import-untyped]
from jax import Array, lax

from jaxperm._learning.losses import Multipliers
from jaxperm._learning.problem import Iterate, Params, Problem, null_objective

# The hinge's multipliers are renewed at least this often.
_STEPS_PER_RENEWAL = 50


class Stepper(Protocol):
    def init(self, params: Params) -> Any:
        """Its state."""

    def propose(
        self, state: Any, at: Iterate, multipliers: Multipliers | None
    ) -> tuple[Params, Any]:
        """Feasible parameters to try, and the new state."""

    def judge(
        self, state: Any, at: Iterate, trial: Iterate
    ) -> tuple[Array, Array, Any]:
        """Whether to move to the trial, whether to give up, and the new state."""


class Point(NamedTuple):
    """Parameters, the mean of their scores without the bias, and their objective."""

    params: Params
    offset: Array
    objective: Array

    @classmethod
    def of(cls, at: Iterate) -> "Point":
        return cls(at.params, at.offset, at.objective)


class Descent(NamedTuple):
    """The state of the loop.

    Attributes:
      first: the starting point, once it has been evaluated.
      first_gap: a bound on what was left to gain at `first`.
      age: steps since the objective was last changed; at 0, `at` is evaluated anew.
    """

    at: Iterate
    first: Point
    first_gap: Array
    multipliers: Multipliers | None
    stepper: Any
    age: Array
    num_steps: Array
    history: Array
    converged: Array
    done: Array


def allowance(tol: Array, objective: Array, null: Array) -> Array:
    """The gain that counts as none. Separable data would drive the objective to 0."""
    return tol * (objective + null / 100)


def descend(
    problem: Problem,
    stepper: Stepper,
    params: Params,
    multipliers: Multipliers | None,
    max_steps: int,
    tol: Array,
    share: Array | float = 0.0,
) -> Descent:
    """Steps until the gap is within `tol`, or has fallen to `share` of its first."""
    labels = problem.labels
    null = null_objective(problem.loss, labels)

    # One evaluation in the body, and none outside it, keeps compilation short.
    def step(state: Descent) -> Descent:
        at, multipliers = state.at, state.multipliers
        opening, anew = state.num_steps < 0, state.age == 0
        params, inner = stepper.propose(state.stepper, at, multipliers)
        trial = problem.evaluate(optax.tree.where(anew, at.params, params), multipliers)
        accept, stalled, inner = stepper.judge(inner, at, trial)
        at = optax.tree.where(anew | accept, trial, at)

        gap, age = problem.gap(at), state.age + 1
        if multipliers is not None:
            slack = labels.mean(multipliers.slack(at.scores, labels.y))
            due = (gap < slack) | (age > _STEPS_PER_RENEWAL)
            renewed = multipliers.renewed(at.scores, labels.y)
            multipliers = optax.tree.where(due, renewed, multipliers)
            gap, age = gap + slack, jnp.where(due, 0, age)

        first, first_gap = optax.tree.where(
            opening, (Point.of(at), gap), (state.first, state.first_gap)
        )
        num_steps = state.num_steps + 1
        converged = gap <= allowance(tol, at.objective, null)
        enough = (gap <= share * first_gap) & (at.objective < first.objective)
        failed = stalled & ~anew | ~jnp.isfinite(at.value)
        return Descent(
            at,
            first,
            first_gap,
            multipliers,
            optax.tree.where(anew, state.stepper, inner),
            age,
            num_steps,
            state.history.at[jnp.maximum(num_steps - 1, 0)].set(at.objective),
            converged,
            converged | enough | failed | (num_steps >= max_steps),
        )

    zero, no = jnp.zeros_like(null), jnp.bool_(False)
    blank = jax.tree.map(jnp.zeros_like, params)
    at = Iterate(params, zero, blank, jnp.zeros_like(labels.y), zero, zero)
    start = Descent(
        at=at,
        first=Point.of(at),
        first_gap=zero,
        multipliers=multipliers,
        stepper=stepper.init(params),
        age=jnp.int32(0),
        num_steps=jnp.int32(-1),
        history=jnp.zeros(max_steps, null.dtype),
        converged=no,
        done=no,
    )
    return lax.while_loop(lambda state: ~state.done, step, start)
