"""The one fit of both bilinear models: its data, its starts and its stages."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.sharding import Mesh

from jaxperm._base import meshes
from jaxperm._inputs.checks import AnyArray, is_traced, on_host, to_device
from jaxperm._inputs.labels import Labels, without_nan
from jaxperm._learning.loops import in_forward_mode_only
from jaxperm._learning.options import Options
from jaxperm._learning.params import FitResult
from jaxperm._learning.problem import (
    BIAS,
    ITEMS,
    POSITIONS,
    Model,
    Params,
    Rows,
    add_to_bias,
    null_objective,
)
from jaxperm._learning.schedules import alternate, descend_once
from jaxperm._learning.shards import Shard, on_devices
from jaxperm._learning.svd import discriminating_factor
from jaxperm._sorting.rows import TiedGroups, find_groups


def training_set(
    x: AnyArray, labels: Labels, mesh: Mesh | None, *, descending: bool = False
) -> tuple[TiedGroups, Labels]:
    """Sorted samples and their labels. On a mesh, they gain rows of no weight."""
    groups = find_groups(x, descending=descending, mesh=mesh)
    if mesh is not None:
        labels = meshes.shard_rows(labels, mesh, fill=0)
    return groups, without_nan(labels, groups.has_nan)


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
) -> FitResult[Params]:
    """Fits from `params`: the user's if `warm`, and else with an items' factor of 0.

    On a mesh, `rows` and `labels` are `length` rows, padded and split.
    """
    arguments = model, rows, labels, params, options
    stages = functools.partial(_run_stages, warm, length, mesh)
    return in_forward_mode_only(stages, "objective", *arguments)


def _run_stages(
    warm: bool,
    length: int,
    mesh: Mesh | None,
    model: Model,
    rows: Rows,
    labels: Labels,
    params: Params,
    options: Options,
) -> FitResult[Params]:
    if mesh is not None:
        model, params = meshes.replicate((model, params), mesh)

    # Each stage compiles alone, so that fits which differ in one share the others.
    def run(stage: Callable[..., Any], *shared: Any) -> Any:
        return _compiled(stage, mesh, length, labels, rows, model, *shared)

    found = to_device(np.array(True))
    if options.schedule == "svd":
        positions, found = run(discriminating_factor, params[POSITIONS])
        params = params._make((positions, *params[1:]))
        options = dataclasses.replace(options, schedule="fixed")
    if warm:
        params = run(
            _warm_start_held if options.schedule == "fixed" else _warm_start, params
        )
    free = options.schedule != "fixed"
    if free and is_traced(*jax.tree.leaves((labels, rows, model, params, options))):
        return run(_fit_past_saddle, params, options)
    # As `_fit_past_saddle`, but the second start is compiled only if it is needed.
    result, at_null = run(_fit, params, options, found)
    if free and on_host(at_null):
        second, _ = run(_fit, run(_second_start, result.params), options, found)
        return _better(result, second)
    return result


_compiled = jax.jit(on_devices, static_argnums=(0, 1, 2))


def _warm_start(labels: Shard, rows: Rows, model: Model, params: Params) -> Params:
    """Makes given parameters feasible, with the mean score as their bias."""
    params = params._make((model.project(params[POSITIONS]), *params[1:]))
    return _warm_start_held(labels, rows, model, params)


def _warm_start_held(labels: Shard, rows: Rows, model: Model, params: Params) -> Params:
    params = params._make((model.restrict(params[POSITIONS]), *params[1:]))
    return add_to_bias(params, _mean_score(labels, rows, model, params))


def _mean_score(labels: Shard, rows: Rows, model: Model, params: Params) -> Array:
    """The mean score without the bias."""
    factors = params[POSITIONS], params[ITEMS]
    return labels.mean(model.scores(*labels.per_device(factors), rows))


def _fit(
    labels: Shard,
    rows: Rows,
    model: Model,
    params: Params,
    options: Options,
    found: Array | np.bool_,
) -> tuple[FitResult[Params], Array]:
    """The fit, and whether it has converged to no better than a constant score."""
    run = alternate if options.schedule == "alternating" else descend_once
    # An offset in real targets would round away the digits that show convergence.
    offset = (
        labels.mean(labels.y)
        if options.loss == "squared"
        else jnp.zeros_like(params[BIAS])
    )
    labels = dataclasses.replace(labels, y=labels.y - offset)
    result = run(model, rows, labels, add_to_bias(params, -offset), options)
    offset -= _mean_score(labels, rows, model, result.params)
    params = add_to_bias(result.params, offset)
    last = result.history[jnp.maximum(result.num_steps - 1, 0)]
    taken = jnp.arange(options.max_steps, dtype=jnp.int32) < result.num_steps
    good = jnp.isfinite(last)
    result = FitResult(
        jax.tree.map(lambda p: jnp.where(good, p, jnp.nan), params),
        result.converged & found & good,
        result.num_steps,
        jnp.where(taken, result.history, last),
    )
    null = null_objective(options.loss, labels)
    return result, result.converged & (last >= (1 - 10 * options.tol) * null)


def _second_start(labels: Shard, rows: Rows, model: Model, stuck: Params) -> Params:
    """A start from the SVD, for a fit that ended at a saddle with constant scores."""
    usual = jnp.where(stuck[POSITIONS].any(), stuck[POSITIONS], 1)
    usual /= jnp.abs(usual).max()
    positions, _ = discriminating_factor(labels, rows, model, usual)
    return stuck._make(
        (model.project(positions), jnp.zeros_like(stuck[ITEMS]), stuck[BIAS])
    )


@jax.jit
def _better(first: FitResult[Params], second: FitResult[Params]) -> FitResult[Params]:
    return optax.tree.where(second.history[-1] < first.history[-1], second, first)


def _fit_past_saddle(
    labels: Shard, rows: Rows, model: Model, params: Params, options: Options
) -> FitResult[Params]:
    """Up to two fits, as a loop, so that the solver is compiled once."""
    State = tuple[Array, Array, FitResult[Params]]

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
    blank = FitResult(params, yes, jnp.int32(0), history)
    return lax.while_loop(lambda state: state[1], attempt, (yes, yes, blank))[2]
