"""The one fit of both bilinear models: its options, and its schedules."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax  # type: ignore[import-untyped]
from jax import Array, lax
from jax.sharding import Mesh
from jax.typing import DTypeLike

from jaxperm import _inputs, _mesh
from jaxperm._inputs import AnyArray, ArrayLike
from jaxperm._learning.descent import Point, Stepper, allowance, descend
from jaxperm._learning.either import Either
from jaxperm._learning.labels import Labels, as_penalty, without_nan
from jaxperm._learning.losses import Loss, Multipliers
from jaxperm._learning.optimizers import FullBatch, Minibatches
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
from jaxperm._learning.quasi_newton import QuasiNewton
from jaxperm._learning.shards import Shard, on_devices
from jaxperm._learning.sorting import Blocks, sort_blocks
from jaxperm._learning.svd import discriminating_factor

Schedule = Literal["fixed", "svd", "alternating", "joint"]
P = TypeVar("P")

_ROUNDS = 200
_STEPS, _PASSES = 3000, 300
_STEPS_PER_HALF, _PASSES_PER_HALF = 500, 50
# Until the rounds gain little, a half-step need only cut its gap to this share.
_LOOSE_SHARE = 0.03


class Fit(NamedTuple, Generic[P]):
    """The result of a fit.

    Attributes:
      params: the fitted parameters; NaN for bad input under `jit`.
      converged: whether what is left to gain was shown to be within `tol`.
      num_steps: the steps, passes or rounds taken.
      history: the objective after each, `(max_steps,)`, with the last one repeated.
    """

    params: P
    converged: Array
    num_steps: Array
    history: Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Options:
    tol: Array
    key: Array | None
    schedule: Schedule = dataclasses.field(metadata={"static": True})
    loss: Loss = dataclasses.field(metadata={"static": True})
    optimizer: optax.GradientTransformation | None = dataclasses.field(
        metadata={"static": True}
    )
    batch_size: int | None = dataclasses.field(metadata={"static": True})
    max_steps: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        schedule: Schedule,
        loss: Loss,
        optimizer: optax.GradientTransformation | None,
        batch_size: int | None,
        key: Array | None,
        max_steps: int | None,
        tol: ArrayLike | None,
        dtype: DTypeLike,
    ) -> Self:
        """Checks the options, and fills in their defaults."""
        if not isinstance(optimizer, optax.GradientTransformation | None):
            raise TypeError(
                "`optimizer` must be an Optax transformation, such as "
                f"`optax.adam(0.01)`, but is {optimizer!r}."
            )
        if (batch_size is None) != (key is None):
            raise ValueError("`batch_size` and `key` must be given together.")
        if batch_size is not None:
            batch_size = _inputs.as_count(batch_size, "batch_size")
        if max_steps is None:
            max_steps = _STEPS if batch_size is None else _PASSES
            max_steps = _ROUNDS if schedule == "alternating" else max_steps
        if tol is None:
            tol = 1e-4 if loss == "hinge" else 1e-5
        return cls(
            as_penalty(tol, "tol", dtype),
            key,
            schedule,
            loss,
            optimizer,
            batch_size,
            _inputs.as_count(max_steps, "max_steps"),
        )

    def stepper(self, problem: Problem, turn: Array | int = 0) -> Stepper:
        if self.batch_size is not None and self.key is not None:
            key = jax.random.fold_in(self.key, turn)
            return Minibatches(problem, self.optimizer, self.batch_size, key)
        if self.optimizer is None:
            return QuasiNewton(problem)
        return FullBatch(problem, self.optimizer)


def call(function: Callable[..., P], mesh: Mesh | None, *arguments: Any) -> P:
    """`function(mesh, *arguments)`, through `_mesh.call` if there is a mesh."""
    if mesh is None:
        return function(None, *arguments)
    return _mesh.call(function, mesh, *arguments)


def training_set(
    x: AnyArray, labels: Labels, mesh: Mesh | None, *, descending: bool = False
) -> tuple[Blocks, Labels]:
    """Sorted samples and their labels. On a mesh, they gain rows of no weight."""
    blocks = sort_blocks(x, descending=descending, mesh=mesh)
    if mesh is not None:
        labels = _mesh.shard_rows(labels, mesh, fill=0)
    return blocks, without_nan(labels, blocks.has_nan)


def fit(
    model: Model,
    rows: Rows,
    labels: Labels,
    params: Params,
    options: Options,
    *,
    warm: bool,
    length: int,
    mesh: Mesh | None,
) -> Fit[Params]:
    """Fits from `params`, whose scores are all the bias unless they are `warm`.

    On a mesh, `rows` and `labels` are `length` rows, padded and split.
    """
    if mesh is not None:
        model, params = _mesh.replicate((model, params), mesh)

    # Each stage compiles alone, so that fits which differ in one share the others.
    def run(stage: Callable[..., Any], *shared: Any) -> Any:
        return _compiled(stage, mesh, length, labels, rows, model, *shared)

    found: Array | np.bool_ = np.True_
    if options.schedule == "svd":
        positions, found = run(discriminating_factor, params[POSITIONS])
        params = params._make((positions, *params[1:]))
        options = dataclasses.replace(options, schedule="fixed")
    if warm:
        params = run(_resume_held if options.schedule == "fixed" else _resume, params)
    leaves = jax.tree.leaves((labels, rows, model, params, options))
    free = options.schedule != "fixed"
    if free and any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return run(_fit_past_saddle, params, options)
    # The same as that, but it compiles the second start only if it is needed.
    result, at_null = run(_fit, params, options, found)
    if free and at_null:
        second, _ = run(_fit, run(_second_start, result.params), options, found)
        return _better(result, second)
    return result


_compiled = jax.jit(on_devices, static_argnums=(0, 1, 2))


def _resume(labels: Shard, rows: Rows, model: Model, params: Params) -> Params:
    """Makes given parameters feasible, with the mean score as their bias."""
    params = params._make((model.project(params[POSITIONS]), *params[1:]))
    return _resume_held(labels, rows, model, params)


def _resume_held(labels: Shard, rows: Rows, model: Model, params: Params) -> Params:
    positions, items, bias = params
    positions = model.restrict(positions)
    offset = labels.mean(model.scores(*labels.own((positions, items)), rows))
    return params._make((positions, items, bias + offset))


def _fit(
    labels: Shard,
    rows: Rows,
    model: Model,
    params: Params,
    options: Options,
    found: Array | np.bool_,
) -> tuple[Fit[Params], Array]:
    """The fit, and whether it has converged to no better than a constant score."""
    run = _alternate if options.schedule == "alternating" else _descend_once
    result = run(model, rows, labels, params, options)
    last = result.history[jnp.maximum(result.num_steps - 1, 0)]
    taken = jnp.arange(options.max_steps, dtype=jnp.int32) < result.num_steps
    good = jnp.isfinite(last)
    result = Fit(
        jax.tree.map(lambda p: jnp.where(good, p, jnp.nan), result.params),
        result.converged & found & good,
        result.num_steps,
        jnp.where(taken, result.history, last),
    )
    null = null_objective(options.loss, labels)
    return result, result.converged & (last >= (1 - 10 * options.tol) * null)


def _second_start(labels: Shard, rows: Rows, model: Model, stuck: Params) -> Params:
    """Where the scores are constant, no gradient shows a way down, but the SVD can."""
    usual = jnp.where(stuck[POSITIONS].any(), stuck[POSITIONS], 1)
    usual /= jnp.abs(usual).max()
    positions, _ = discriminating_factor(labels, rows, model, usual)
    return stuck._make(
        (model.project(positions), jnp.zeros_like(stuck[ITEMS]), stuck[2])
    )


def _better(first: Fit[Params], second: Fit[Params]) -> Fit[Params]:
    return optax.tree.where(second.history[-1] < first.history[-1], second, first)


def _fit_past_saddle(
    labels: Shard, rows: Rows, model: Model, params: Params, options: Options
) -> Fit[Params]:
    """Up to two fits, as a loop, so that the solver is compiled once."""
    State = tuple[Array, Array, Fit[Params]]

    def attempt(state: State) -> State:
        first, _, best = state
        start = lax.cond(
            first,
            lambda: params,
            lambda: _second_start(labels, rows, model, best.params),
        )
        result, at_null = _fit(labels, rows, model, start, options, np.True_)
        best = optax.tree.where(first, result, _better(best, result))
        return jnp.bool_(False), first & at_null, best

    yes, history = jnp.bool_(True), jnp.zeros(options.max_steps, labels.y.dtype)
    blank = Fit(params, yes, jnp.int32(0), history)
    return lax.while_loop(lambda state: state[1], attempt, (yes, yes, blank))[2]


def _descend_once(
    model: Model, rows: Rows, labels: Shard, params: Params, options: Options
) -> Fit[Params]:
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
    params = _with_plain_bias(problem.whole(end.at.params), end.at.offset)
    return Fit(params, end.converged, end.num_steps, end.history + held)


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


def _alternate(
    model: Model, rows: Rows, labels: Shard, params: Params, options: Options
) -> Fit[Params]:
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
    params = _with_plain_bias(end.point.params, end.point.offset)
    return Fit(params, end.converged, end.number, end.history)


def _with_plain_bias(params: Params, offset: Array) -> Params:
    positions, items, mean_score = params
    return params._make((positions, items, mean_score - offset))
