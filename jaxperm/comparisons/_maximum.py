"""The best parameters, their derivatives, and the covariates that have no best one."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.linear import linear
from jaxperm._base.xla import dot
from jaxperm._inputs.checks import on_host
from jaxperm._learning.logits import System, centred, listed, maximize
from jaxperm.comparisons._battles import Battles

_MOST_STEPS, _TOLERANCE = 200, 1e-10
# The share of a covariate's curvature below which nothing holds its coefficient.
_FLAT = 1e-7


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def best(probe: bool, battles: Battles, prior: Array) -> tuple[Array, Array]:
    """The parameters, and whether they converged. `probe` is that of `maximize`."""
    weights, tol = battles.wins + battles.losses, jnp.full_like(prior, _TOLERANCE)
    lightest = jnp.where(weights > 0, weights, 1).min()
    return maximize(
        battles, battles.size, prior, lightest, tol, _MOST_STEPS, probe=probe
    )[:2]


@best.defjvp
def _best_jvp(probe: bool, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """The gradient stays 0, which is the implicit function theorem."""
    params, converged = best(probe, *primals)

    def gradient(battles: Battles, prior: Array) -> Array:
        return System.of(battles, params, prior, damping=0).gradient

    change = -jax.jvp(gradient, primals, tangents)[1]
    step = linear(_solve, _solve, (*primals, params), change, like=params)
    return (params, converged), (step, np.zeros((), jax.dtypes.float0))


def _solve(point: tuple[Battles, Array, Array], slopes: Array) -> Array:
    battles, prior, params = point
    system, eps = (
        System.of(battles, params, prior, damping=0),
        jnp.finfo(params.dtype).eps,
    )
    return centred(system.solve(centred(slopes, battles.n), eps**0.75), battles.n)


def find_loose_covariates(battles: Battles, params: Array, prior: Array) -> Array:
    """`(2, d)`: those along which the loss is flat at the start, and at the end."""
    n, d = battles.n, battles.size - battles.n
    if not d:
        return jnp.zeros((2, 0), bool)
    eps, weights = float(jnp.finfo(params.dtype).eps), battles.wins + battles.losses
    norms = jnp.sqrt(dot(weights, battles.covariates**2) / 4)
    scaled = battles.covariates / jnp.where(norms > 0, norms, 1)[None]

    def flags(point: Array) -> Array:
        # Battles with no covariates, whose Hessian at logits of 0 is that of `point`.
        bends = battles.bends(battles.odds(point))
        bare = Battles(
            battles.first, battles.second, 2 * bends, 2 * bends, scaled[:, :0], n
        )
        system = System.of(bare, jnp.zeros(n, point.dtype), prior, damping=0)

        def unexplained(column: Array) -> tuple[Array, Array]:
            found = centred(system.solve(bare.pulled_back(bends * column), eps**0.7), n)
            return column - bare.odds(found), found

        rest, found = lax.map(unexplained, scaled.T)
        curvatures, directions = jnp.linalg.eigh(
            dot(rest * bends[None], rest.T) + prior * dot(found, found.T)
        )
        is_flat = curvatures < max(10 * eps, _FLAT)
        return jnp.where(is_flat[None], directions**2, 0).sum(axis=1) > 0.01 / d

    return lax.map(flags, jnp.stack([jnp.zeros_like(params), params]))


def refuse_loose_covariates(flags: Array) -> None:
    at_start, at_end = map(np.flatnonzero, on_host(flags))
    if len(at_start):
        raise ValueError(
            f"The covariates {listed(at_start)} are already determined by the items, "
            "or by each other, to within rounding. Drop one of those columns, or take "
            "off a large offset that it has."
        )
    if len(at_end):
        raise ValueError(
            f"The likelihood has no maximum, since the covariates {listed(at_end)} "
            "predict some outcomes without fail. Drop those columns, or those battles."
        )
