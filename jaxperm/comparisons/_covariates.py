"""Well-conditioned covariates, and the check that each has a best coefficient."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.xla import dot
from jaxperm._inputs.checks import on_host
from jaxperm._learning.logits import System, centred, listed
from jaxperm.comparisons._battles import Battles

# The share of a covariate's curvature below which nothing holds its coefficient.
_FLAT = 1e-5
# A battle with larger log-odds is so certain that it says nothing about the rest.
_CERTAIN = 40


def whitened(battles: Battles, weights: Array) -> tuple[Battles, Array]:
    """With covariates that are orthonormal under `weights`; and the matrix for that.

    Otherwise a column with an offset, such as a year, would lose its digits to one of
    ones. A column that the earlier ones determine becomes 0.
    """
    given, d = battles.covariates, battles.size - battles.n
    if not d:
        return battles, jnp.zeros((0, 0), given.dtype)
    floats = jnp.finfo(given.dtype)
    rows = lax.stop_gradient(jnp.sqrt(weights)[:, None] * given)
    units = jnp.where(rows.any(axis=0), jnp.abs(rows).max(axis=0), 1)
    r = jnp.linalg.qr(jnp.pad(rows / units[None], [(0, d), (0, 0)]), mode="r")
    least = 1000 * floats.eps * jnp.maximum(jnp.linalg.norm(r, axis=0), 1)
    is_new = jnp.abs(r.diagonal()) > least
    r = jnp.fill_diagonal(r, jnp.where(is_new, r.diagonal(), least), inplace=False)
    identity = jnp.eye(d, dtype=r.dtype)
    matrix = jax.scipy.linalg.solve_triangular(r, identity) / units[:, None]
    # A row of no weight may hold anything, and must not overflow.
    columns = dot(given, matrix).clip(-(floats.max**0.4), floats.max**0.4)
    columns = jnp.where(is_new[None], columns, 0)
    return dataclasses.replace(battles, covariates=columns), matrix


def find_loose(battles: Battles, odds: Array, prior: Array) -> Array:
    """`(2, d)`: the covariates that the rest determine, and those with no maximum.

    The loss is flat along the first everywhere, and along the second at the fitted
    `odds`. Neither depends on the sizes of the weights, so each battle counts once.
    """
    n, d = battles.n, battles.size - battles.n
    if not d:
        return jnp.zeros((2, 0), bool)
    counts = (battles.wins + battles.losses > 0).astype(odds.dtype)
    counts /= counts.sum()

    def flags(point: tuple[Array, Array]) -> Array:
        odds, prior = point
        reference = jnp.where(jnp.abs(odds) < _CERTAIN, counts / 4, 0)
        scaled, matrix = whitened(battles, reference)
        bends = 4 * reference * jax.nn.sigmoid(odds) * jax.nn.sigmoid(-odds)
        # With no covariates, and with that curvature at logits of 0.
        none = scaled.covariates[:, :0]
        bare = Battles(battles.first, battles.second, 2 * bends, 2 * bends, none, n)
        system = System.of(bare, jnp.zeros(n, odds.dtype), prior, damping=0)

        def unexplained(column: Array) -> tuple[Array, Array]:
            found = centred(system.solve(bare.pulled_back(bends * column), 1e-5), n)
            return column - bare.odds(found), found

        rest, found = lax.map(unexplained, scaled.covariates.T)
        curvatures, directions = jnp.linalg.eigh(
            dot(rest * bends[None], rest.T) + prior * dot(found, found.T)
        )
        sizes = jnp.abs(jnp.sqrt(reference)[:, None] * battles.covariates).max(axis=0)
        parts = (
            jnp.abs(dot(matrix, directions)) * jnp.where(sizes > 0, sizes, 1)[:, None]
        )
        is_involved = parts > 0.1 * parts.max(axis=0, keepdims=True)
        return (is_involved & (curvatures < _FLAT)[None]).any(axis=1)

    return lax.map(
        flags, jax.tree.map(lambda a: jnp.stack([jnp.zeros_like(a), a]), (odds, prior))
    )


def refuse_loose(flags: Array) -> None:
    at_start, at_end = map(np.flatnonzero, on_host(flags))
    if len(at_start):
        raise ValueError(
            f"The covariates {listed(at_start)} are already determined by the items, "
            "or by each other, to within rounding. Drop one of those columns, or take "
            "off a huge offset that it has."
        )
    if len(at_end):
        raise ValueError(
            f"The likelihood has no maximum, since the covariates {listed(at_end)} "
            "predict some outcomes without fail. Drop those columns, or those battles."
        )
