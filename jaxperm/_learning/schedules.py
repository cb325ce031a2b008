"""The two schedules of a fit: all free factors at once, or each in turn."""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxperm._inputs.labels import Labels
from jaxperm._learning.descent import descend, stopping_threshold
from jaxperm._learning.losses import Multipliers
from jaxperm._learning.options import Options
from jaxperm._learning.params import FitResult
from jaxperm._learning.problem import (
    ITEMS,
    POSITIONS,
    Model,
    Params,
    Problem,
    Rows,
    balance,
    null_objective,
    penalty,
)

_STEPS_PER_HALF, _PASSES_PER_HALF = 500, 50
# Until the rounds gain little, a half-step need only reduce its gap by this factor.
_LOOSE_REDUCTION = 0.03


def descend_once(
    model: Model, rows: Rows, labels: Labels, params: Params, options: Options
) -> FitResult[Params]:
    """Solves for the items' factor alone, or for both factors together."""
    side = None if options.schedule == "joint" else ITEMS
    problem = Problem.of(model, options.loss, labels, rows, params, side)
    multipliers = Multipliers.of(options.loss, labels.y)
    end = descend(problem, options, multipliers, options.max_steps)
    held = 0 if side is None else model.penalty(params[POSITIONS])
    params = problem.whole(end.at.params)
    return FitResult(params, end.converged, end.num_steps, end.history + held)


class _Point(NamedTuple):
    params: Params
    objective: Array


class _Rounds(NamedTuple):
    """The state of the alternation.

    Attributes:
      last_positions: what the last half-step on the positions' factor gave.
      streak: the rounds since extrapolating that factor last failed.
      strict: whether the next round must solve its halves to `tol`.
      number: the rounds done.
    """

    point: _Point
    multipliers: Multipliers | None
    last_positions: Array
    streak: Array
    strict: Array
    number: Array
    history: Array
    converged: Array
    done: Array


def alternate(
    model: Model, rows: Rows, labels: Labels, params: Params, options: Options
) -> FitResult[Params]:
    """Solves for the items' factor, and then in each round for both in turn.

    Between the halves, the positions' factor is extrapolated along its last move, as in
    Nesterov's method. A round that may be the last does not extrapolate, and a round
    that extrapolation makes worse keeps only its first half.
    """
    null = null_objective(options.loss, labels)
    steps = _STEPS_PER_HALF if options.batch_size is None else _PASSES_PER_HALF

    def one_round(state: _Rounds) -> _Rounds:
        strict = state.strict | (state.number == options.max_steps - 1)
        streak, started = jnp.where(strict, 0, state.streak), state.number > 0

        def solve(
            side: int, params: Params, multipliers: Multipliers | None
        ) -> tuple[_Point, Multipliers | None, Array]:
            problem = Problem.of(model, options.loss, labels, rows, params, side)
            reduction = jnp.where(strict, 0, _LOOSE_REDUCTION)
            turn = 2 * state.number + side
            end = descend(problem, options, multipliers, steps, reduction, turn)
            moved = _Point(problem.whole(end.at.params), end.objective)
            params, value = optax.tree.where(
                end.objective <= end.first[0], moved, _Point(params, end.first[0])
            )
            held = penalty(model, params._replace(**{params._fields[side]: None}))
            return _Point(params, value + held), end.multipliers, end.converged

        half, multipliers, first_solved = lax.cond(
            started,
            lambda: solve(
                POSITIONS, balance(model, state.point.params), state.multipliers
            ),
            lambda: (state.point, state.multipliers, started),
        )
        params = optax.tree.where(started, balance(model, half.params), half.params)
        positions = params[POSITIONS]
        ahead = positions + streak / (streak + 3) * (positions - state.last_positions)
        ahead = jnp.where(streak > 0, model.project(ahead), positions)
        point, multipliers, solved = solve(
            ITEMS, params._make((ahead, *params[1:])), multipliers
        )

        overshot = (streak > 0) & (point.objective > half.objective)
        point = optax.tree.where(overshot, half, point)
        gain = state.point.objective - point.objective
        # Rounding alone can make a round lose.
        point = optax.tree.where(gain < 0, state.point, point)
        settled = gain <= stopping_threshold(options.tol, point.objective, null)
        converged = first_solved & solved & ~overshot & settled
        stuck = strict & (gain <= 0) | ~jnp.isfinite(point.objective)
        return _Rounds(
            point,
            multipliers,
            positions,
            jnp.where(overshot | ~started, 0, streak + 1),
            settled,
            state.number + 1,
            state.history.at[state.number].set(point.objective),
            converged,
            converged | stuck | (state.number + 1 >= options.max_steps),
        )

    no = jnp.bool_(False)
    start = _Rounds(
        _Point(params, jnp.full_like(null, jnp.inf)),
        Multipliers.of(options.loss, labels.y),
        last_positions=params[POSITIONS],
        streak=jnp.zeros_like(null),
        strict=no,
        number=jnp.int32(0),
        history=jnp.zeros(options.max_steps, null.dtype),
        converged=no,
        done=no,
    )
    end = lax.while_loop(lambda state: ~state.done, one_round, start)
    return FitResult(end.point.params, end.converged, end.number, end.history)
