"""The one loop that runs an Optax optimiser until the optimality gap is small."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxperm._learning import optimizers
from jaxperm._learning.losses import Multipliers, losses
from jaxperm._learning.options import Options
from jaxperm._learning.problem import Iterate, Problem, null_objective, penalty

# The hinge's multipliers are renewed at least this often.
_STEPS_PER_RENEWAL = 50
# An optimiser with a line search is stopped after so many steps with no progress.
_PATIENCE = 25


class Descent(NamedTuple):
    """The state of the loop.

    Attributes:
      objective: the true objective, without the penalty on a held factor.
      first: the objective and the optimality gap at the start.
      best: the least smooth value and gap since the objective last changed.
      age: the steps since it last changed. At 0, `at` has yet to be evaluated.
      idle: the steps since either of `best` last fell.
    """

    at: Iterate
    multipliers: Multipliers | None
    optimizer: optax.OptState
    objective: Array
    first: Array
    best: Array
    age: Array
    idle: Array
    num_steps: Array
    history: Array
    converged: Array
    done: Array


def stopping_threshold(tol: Array, objective: Array, null: Array) -> Array:
    """The smallest improvement that is worth another step.

    The null objective keeps it above 0 on separable data.
    """
    return tol * (objective + null / 100)


def descend(
    problem: Problem,
    options: Options,
    multipliers: Multipliers | None,
    max_steps: int,
    reduction: Array | float = 0.0,
    turn: Array | int = 0,
) -> Descent:
    """Steps until the gap is within `tol`, or is `reduction` times the first gap.

    For the hinge, it solves a sequence of smooth problems. `turn` varies the shuffles.
    """
    labels = problem.labels
    null = null_objective(problem.loss, labels)

    def step(state: Descent) -> Descent:
        smooth = dataclasses.replace(problem, multipliers=state.multipliers)
        at, inner, diverged = _next_iterate(smooth, options, state, turn)
        objective, gap, age = at.value, smooth.gap(at), state.age + 1
        progress = jnp.stack([at.value, gap])
        best = jnp.where(state.age == 0, jnp.inf, state.best)
        idle = jnp.where((progress < best).any(), 0, state.idle + 1)

        if (multipliers := state.multipliers) is not None:
            scores = smooth.scores_with_bias(at.params)
            objective = labels.mean(losses(problem.loss, scores, labels.y))
            objective += penalty(problem.model, at.params)
            slack = labels.mean(multipliers.slack(scores, labels.y))
            due = (gap < slack) | (age > _STEPS_PER_RENEWAL)
            renewed = multipliers.renewed(scores, labels.y)
            multipliers = optax.tree.where(due, renewed, multipliers)
            gap, age = gap + slack, jnp.where(due, 0, age)

        num_steps = state.num_steps + 1
        first = jnp.where(num_steps == 0, jnp.stack([objective, gap]), state.first)
        converged = gap <= stopping_threshold(options.tol, objective, null)
        reduced = (gap <= reduction * first[1]) & (objective < first[0])
        stalled = (idle >= _PATIENCE) & optimizers.has_line_search(inner)
        return Descent(
            at,
            multipliers,
            inner,
            objective,
            first,
            jnp.minimum(best, progress),
            age,
            idle,
            num_steps,
            state.history.at[jnp.maximum(num_steps - 1, 0)].set(objective),
            converged,
            converged | reduced | stalled | diverged | (num_steps >= max_steps),
        )

    params, zero, no = (
        problem.free(problem.start),
        jnp.zeros_like(null),
        jnp.bool_(False),
    )
    start = Descent(
        at=Iterate(params, zero, optax.tree.zeros_like(params)),
        multipliers=multipliers,
        optimizer=optimizers.for_problem(problem, options, turn).init(params),
        objective=zero,
        first=jnp.zeros(2, null.dtype),
        best=jnp.zeros(2, null.dtype),
        age=jnp.int32(0),
        idle=jnp.int32(0),
        num_steps=jnp.int32(-1),
        history=jnp.zeros(max_steps, null.dtype),
        converged=no,
        done=no,
    )
    return lax.while_loop(lambda state: ~state.done, step, start)


def _next_iterate(
    problem: Problem, options: Options, state: Descent, turn: Array | int
) -> tuple[Iterate, optax.OptState, Array]:
    """The next iterate, the optimiser's state, and whether the value is not finite.

    A step of length 0 evaluates a new objective, which spares compiling it twice.
    """
    optimizer, fresh = optimizers.for_problem(problem, options, turn), state.age == 0
    at = state.at
    if options.optimizer is None and options.batch_size is None:
        unknown = Iterate(at.params, at.value + jnp.inf, optax.tree.zeros_like(at.grad))
        at = optax.tree.where(fresh, unknown, at)
        params, inner = optimizers.take_step(
            problem, optimizer, state.optimizer, at, problem.value
        )
        # The line search, which ends the default's chain, has just evaluated them.
        trial = Iterate(params, inner[-1].value, inner[-1].grad)
    else:
        moved = optimizers.take_step(
            problem, optimizer, state.optimizer, at, problem.value
        )
        params, inner = optax.tree.where(fresh, (at.params, state.optimizer), moved)
        trial = problem.evaluate(params)

    accept = jnp.isfinite(trial.value)
    if not optimizers.has_line_search(inner):
        return optax.tree.where(fresh | accept, trial, at), inner, ~accept
    accept &= trial.value <= at.value + optimizers.rounding(at.value) * abs(at.value)
    # A new objective, a projection or negative curvature spoils what L-BFGS remembers.
    downhill = optax.tree.vdot(optax.tree.sub(params, at.params), at.grad) < 0
    inner = optax.tree.where(accept & downhill, inner, optimizer.init(params))
    at = optax.tree.where(fresh | accept, trial, at)
    return at, inner, ~jnp.isfinite(at.value)
