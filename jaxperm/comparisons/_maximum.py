"""The best parameters, and their derivatives."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm._base.linear import linear
from jaxperm._learning.logits import System, centred, maximize
from jaxperm.comparisons._battles import Battles

_MOST_STEPS, _TOLERANCE = 200, 1e-10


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
