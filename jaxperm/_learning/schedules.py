"""The two ways down from a start: all free factors at once, or each in turn."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax  # type: ignore[import-untyped]
from jax import Array, lax

from jaxperm._learning.descent import Point, allowance, descend
from jaxperm._learning.either import Either
from jaxperm._learning.losses import Multipliers
from jaxperm._learning.options import Options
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
    shifted,
)
from jaxperm._learning.result import FitResult
from jaxperm._learning.shards import Shard

_STEPS_PER_HALF, _PASSES_PER_HALF = 500, 50
# Until the rounds gain little, a half-step need only cut its gap to this share.
_LOOSE_SHARE = 0.03


def descend_once(
    model: Model, rows: Rows, labels: Shard, params: Params, options: Options
) -> FitResult[Params]:
    side = None if options.schedule == "joint" else ITEMS
    problem, free = Problem.of(model, options.loss, labels, rows, params, side)
    end = descend(
        problem,
        options.stepper(problem),
        free,
        Multipliers.of(options.loss, labels.y),
        options.max_steps,
        options.tol,
    )
    held = 0 if side is None else model.penalty(params[POSITIONS])
    params = shifted(problem.whole(end.at.params), -end.at.offset)
    return FitResult(params, end.converged, end.num_steps, end.history + held)


class _Rounds(NamedTuple):
    """The state of the alternation.

    Attributes:
      last_positions: what the last half-step on the positions' factor gave.
      run: the rounds since carrying that factor further last failed.
      strict: whether the next round must solve its halves to `tol`.
      number: the rounds done.
    """

    point: Point
    multipliers: Multipliers | None
    last_positions: Array
    run: Array
    strict: Array
    number: Array
    history: Array
    converged: Array
    done: Array


class _Half(NamedTuple):
    """The state within a round.

    Attributes:
      before: the point from which the last half-step started.
      positions: that point's factor, balanced but not yet carried further.
      solved: whether every half-step of the round has converged.
    """

    point: Point
    before: Point
    multipliers: Multipliers | None
    positions: Array
    solved: Array


def _half_step(
    model: Model,
    rows: Rows,
    labels: Shard,
    params: Params,
    options: Options,
    multipliers: Multipliers | None,
    turn: Array,
    share: Array,
) -> tuple[Point, Multipliers | None, Array]:
    """Solves for the positions' factor in even turns, and the items' in odd ones."""
    most = _STEPS_PER_HALF if options.batch_size is None else _PASSES_PER_HALF
    on_items = turn % 2 == ITEMS

    def solve(model: Model, params: Params, side: int) -> Any:
        problem, free = Problem.of(model, options.loss, labels, rows, params, side)
        stepper = options.stepper(problem, turn)
        end = descend(problem, stepper, free, multipliers, most, options.tol, share)
        falls = end.at.objective <= end.first.objective
        free, offset, value = optax.tree.where(falls, Point.of(end.at), end.first)
        return problem.whole(free), offset, value, end.multipliers, end.converged

    if options.optimizer is None:
        either = Either(model, on_items)
        params, *rest = solve(either, either.swap(params), POSITIONS)
        params = either.swap(params)
    else:
        # A user's optimiser may go by the names of the factors, so each gets a solver.
        ways = (functools.partial(solve, model, params, s) for s in (ITEMS, POSITIONS))
        params, *rest = lax.cond(on_items, *ways)
    offset, value, multipliers, solved = rest
    held = jnp.where(
        on_items,
        model.penalty(params[POSITIONS]),
        penalty(model, params._make((None, *params[1:]))),
    )
    return Point(params, offset, value + held), multipliers, solved


def alternate(
    model: Model, rows: Rows, labels: Shard, params: Params, options: Options
) -> FitResult[Params]:
    """Solves for the items' factor, and then in each round for both in turn.

    Between the two, the positions' factor is carried further along its last move, as
    in Nesterov's method. A round is spared that if it may be the last, and a round that
    it spoils ends after its first half.
    """
    null = null_objective(options.loss, labels)

    def one_round(state: _Rounds) -> _Rounds:
        strict = state.strict | (state.number == options.max_steps - 1)
        run, share = jnp.where(strict, 0, state.run), jnp.where(strict, 0, _LOOSE_SHARE)
        started = state.number > 0

        def solve(side: Array, last: _Half) -> _Half:
            params = last.point.params
            params = optax.tree.where(started, balance(model, params), params)
            positions = params[POSITIONS]
            ahead = positions + run / (run + 3) * (positions - state.last_positions)
            ahead = jnp.where(
                (side == ITEMS) & (run > 0), model.project(ahead), positions
            )
            params = params._make((ahead, *params[1:]))
            turn = 2 * state.number + side
            point, multipliers, solved = _half_step(
                model, rows, labels, params, options, last.multipliers, turn, share
            )
            return _Half(
                point, last.point, multipliers, positions, last.solved & solved
            )

        def visit(side: Array, last: _Half) -> _Half:
            due = started | (side == ITEMS)
            return lax.cond(due, solve, lambda _, last: last, side, last)

        first = _Half(
            state.point, state.point, state.multipliers, state.last_positions, started
        )
        point, half, multipliers, positions, solved = lax.fori_loop(
            np.int32(POSITIONS), np.int32(ITEMS + 1), visit, first
        )
        spoiled = (run > 0) & (point.objective > half.objective)
        point = optax.tree.where(spoiled, half, point)
        gain = state.point.objective - point.objective
        # Rounding alone can make a round lose.
        point = optax.tree.where(gain < 0, state.point, point)
        little = allowance(options.tol, point.objective, null)
        converged = solved & ~spoiled & (gain <= little)
        stuck = strict & (gain <= 0) | ~jnp.isfinite(point.objective)
        return _Rounds(
            point,
            multipliers,
            positions,
            jnp.where(spoiled | (state.number == 0), 0, run + 1),
            gain <= little,
            state.number + 1,
            state.history.at[state.number].set(point.objective),
            converged,
            converged | stuck | (state.number + 1 >= options.max_steps),
        )

    no = jnp.bool_(False)
    start = _Rounds(
        Point(params, jnp.zeros_like(null), jnp.full_like(null, jnp.inf)),
        Multipliers.of(options.loss, labels.y),
        last_positions=params[POSITIONS],
        run=jnp.zeros_like(null),
        strict=no,
        number=jnp.int32(0),
        history=jnp.zeros(options.max_steps, null.dtype),
        converged=no,
        done=no,
    )
    end = lax.while_loop(lambda state: ~state.done, one_round, start)
    params = shifted(end.point.params, -end.point.offset)
    return FitResult(params, end.converged, end.number, end.history)
