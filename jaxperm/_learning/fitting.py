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
from jaxperm._base.rows import over_rows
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
    mesh: Mesh | None,
) -> FitResult[Params]:
    """Fits from `params`: the user's if `warm`, and else with an items' factor of 0.

    On a mesh, `rows` and `labels` are padded and split.
    """
    arguments = model, rows, labels, params, options
    stages = functools.partial(_run_stages, warm, mesh)
    return in_forward_mode_only(stages, "objective", *arguments)


def _run_stages(
    warm: bool,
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
        return _compiled(stage, mesh, labels, rows, model, *shared)

    found = to_device(np.array(True))
    if options.schedule == "svd":
        positions, found = run(discriminating_factor, params[POSITIONS])
        params = params._make((positions, *params[1:]))
        options = dataclasses.replace(options, schedule="fixed")
    if warm:
        params = run(
            _warm_start_held if options.schedule == "fixed" else _warm_start, params
        )
    history = np.zeros(options.max_steps, labels.y.dtype)
    blank = jax.tree.map(to_device, (np.array(False), np.array(-1, np.int32), history))

    def attempt(start: Params, best: FitResult[Params]) -> Any:
        best, again = run(_fit_once_more, start, best, options, found)
        if options.schedule != "fixed":
            restart = functools.partial(run, _second_start, best.params)
            if is_traced(again):
                start = lax.cond(again, restart, lambda: start)
            elif on_host(again):  # So it is compiled only if it is needed.
                start = restart()
        return start, best, again

    # A loop of one or two turns, so that the solver is compiled once.
    state = params, FitResult(params, *blank), to_device(np.array(True))
    if is_traced(*jax.tree.leaves((state, labels, rows, model, options))):
        return lax.while_loop(lambda s: s[2], lambda s: attempt(*s[:2]), state)[1]
    while on_host(state[2]):
        state = attempt(*state[:2])
    return state[1]


@jax.jit(static_argnums=(0, 1))
def _compiled(
    stage: Callable[..., Any],
    mesh: Mesh | None,
    labels: Labels,
    rows: Rows,
    *shared: Any,
) -> Any:
    return over_rows(
        lambda own, *shared: stage(*own, *shared), mesh, (labels, rows), *shared
    )


def _warm_start(labels: Labels, rows: Rows, model: Model, params: Params) -> Params:
    """Makes given parameters feasible, with the mean score as their bias."""
    params = params._make((model.project(params[POSITIONS]), *params[1:]))
    return _warm_start_held(labels, rows, model, params)


def _warm_start_held(
    labels: Labels, rows: Rows, model: Model, params: Params
) -> Params:
    params = params._make((model.restrict(params[POSITIONS]), *params[1:]))
    return add_to_bias(params, _mean_score(labels, rows, model, params))


def _mean_score(labels: Labels, rows: Rows, model: Model, params: Params) -> Array:
    """The mean score without the bias."""
    factors = params[POSITIONS], params[ITEMS]
    return labels.mean(model.scores(*labels.per_device(factors), rows))


def _fit_once_more(
    labels: Labels,
    rows: Rows,
    model: Model,
    params: Params,
    best: FitResult[Params],
    options: Options,
    found: Array,
) -> tuple[FitResult[Params], Array]:
    """The better of `best` and a new fit, and whether the first was at a saddle."""
    run = alternate if options.schedule == "alternating" else descend_once
    # An offset in real targets would round away the digits that show convergence.
    offset = (
        labels.mean(labels.y)
        if options.loss == "squared"
        else jnp.zeros_like(params[BIAS])
    )
    labels = labels.replace(y=labels.y - offset)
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
    at_null = result.converged & (last >= (1 - 10 * options.tol) * null)
    is_first = best.num_steps < 0
    best = optax.tree.where(is_first | (last < best.history[-1]), result, best)
    return best, is_first & at_null & (options.schedule != "fixed")


def _second_start(labels: Labels, rows: Rows, model: Model, stuck: Params) -> Params:
    """A start from the SVD, for a fit that ended at a saddle with constant scores."""
    usual = jnp.where(stuck[POSITIONS].any(), stuck[POSITIONS], 1)
    usual /= jnp.abs(usual).max()
    positions, _ = discriminating_factor(labels, rows, model, usual)
    return stuck._make(
        (model.project(positions), jnp.zeros_like(stuck[ITEMS]), stuck[BIAS])
    )
