"""L-BFGS directions for SUQUAN's target, which must rise and stay in a ball.

`optax.scale_by_lbfgs` knows neither those constraints nor the roughness penalty. This
is a two-metric projection method (Gafni and Bertsekas, 1984): a projected gradient step
picks a face of the feasible set, and L-BFGS then works along that face.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import solve_triangular

from jaxperm._base.xla import dot, positions_like
from jaxperm._learning.first_order import project_into_ball
from jaxperm._learning.problem import POSITIONS, Params, Problem
from jaxperm._orders.isotonic import fit_pools

MEMORY = 12


class ProjectedLbfgsState(NamedTuple):
    """What the last steps showed, with all parameters flattened to length d.

    Attributes:
      last: the last parameters and their gradient, `(2, d)`.
      pairs: the recent changes of those two, `(2, memory, d)`, oldest first.
      scale: the factor on the first guess at the inverse Hessian.
    """

    last: Array
    pairs: Array
    scale: Array


class _Face(NamedTuple):
    """The face of the feasible set on which the projection of a target lands.

    Attributes:
      point: the projection.
      pool: for each position, the number of its pool of equal values.
      bend: the distance projected, as a share of the ball's radius; 0 inside the ball.
    """

    point: Array
    pool: Array
    bend: Array

    @classmethod
    def of(cls, f: Array) -> "_Face":
        rising, pool = fit_pools(f, None)
        bend = jnp.maximum(jnp.sqrt(jnp.mean(rising**2)) - 1, 0)
        return cls(project_into_ball(rising), pool, bend)

    def sums(self, vectors: Array) -> Array:
        """The `(n, k)` sums of `(k, n)` vectors over each pool."""
        n = len(self.pool)
        return jax.ops.segment_sum(vectors.T, self.pool, n, indices_are_sorted=True)

    def along(self, vectors: Array) -> Array:
        """Projects `(k, n)` vectors onto the directions that stay on the face."""
        sizes = self.sums(jnp.ones_like(vectors[:1]))
        means = (self.sums(vectors) / sizes)[self.pool].T
        radial = (means * self.point[None]).mean(axis=1, keepdims=True)
        return means - jnp.where(self.bend > 0, radial, 0) * self.point[None]

    def solve(self, vectors: Array, curvature: Array, roughness: Array | None) -> Array:
        """Divides vectors along the face by `curvature` plus the penalty's Hessian."""
        if roughness is None:
            return vectors / curvature
        has_next = positions_like(self.pool) < self.pool[-1]
        above = jnp.where(has_next, -2 * roughness, 0)
        below = jnp.roll(above, 1)
        # The floor keeps the matrix from rounding to a singular one.
        curvature += 16 * jnp.finfo(vectors.dtype).eps * roughness
        sizes = jnp.maximum(self.sums(jnp.ones_like(vectors[:1]))[:, 0], 1)
        solution = lax.linalg.tridiagonal_solve(
            below, curvature * sizes - above - below, above, self.sums(vectors)
        )
        return solution[self.pool].T


def scale_by_projected_lbfgs(
    problem: Problem, roughness: Array | None
) -> optax.GradientTransformation:
    """Turns gradients into steps to subtract, for a problem in which f is free."""

    def init(params: Params) -> ProjectedLbfgsState:
        x = _flat(params)
        pairs = jnp.zeros((2, MEMORY, len(x)), x.dtype)
        last = jnp.full_like(pairs[:, 0], jnp.nan)
        return ProjectedLbfgsState(last, pairs, jnp.ones((), x.dtype))

    def update(
        grad: Params, state: ProjectedLbfgsState, params: Params
    ) -> tuple[Params, ProjectedLbfgsState]:
        now = jnp.stack([_flat(params), _flat(grad)])
        # The first step has no last one, and its pair of zeros is ignored.
        newest = jnp.nan_to_num(now - state.last)[:, None]
        pairs = jnp.concatenate([state.pairs[:, 1:], newest], axis=1)
        state = ProjectedLbfgsState(now, pairs, state.scale)
        step, scale = _step(problem, roughness, params, state)
        return ravel_pytree(params)[1](step), state._replace(scale=scale)

    return optax.GradientTransformation(init, update)


def _step(
    problem: Problem,
    roughness: Array | None,
    params: Params,
    state: ProjectedLbfgsState,
) -> tuple[Array, Array]:
    """The flat step, and the new scale."""
    f, gradient, (steps, changes) = params[POSITIONS], state.last[1], state.pairs
    n, rate = len(f), state.scale / problem.curvatures(params)[POSITIONS]
    on_f, on_w, on_bias = problem.loss_curvatures(params)
    diagonal = jnp.full(len(gradient) - n, on_w + problem.model.l2).at[-1].set(on_bias)

    # The part of the projected step that leads onto the face is taken as it is.
    face = _Face.of(f - rate * gradient[:n])
    projected = f - face.point
    vectors = face.along(jnp.vstack([projected[None], steps[:, :n], changes[:, :n]]))
    along, (s, y) = vectors[0], jnp.split(vectors[1:], 2)
    across = jnp.zeros_like(gradient).at[:n].set(projected - along)
    gradient = gradient.at[:n].set(along * ((1 + face.bend) / rate))
    steps = steps.at[:, :n].set(s)
    changes = changes.at[:, :n].set(y + face.bend / rate * s)

    def first_guess(vectors: Array) -> Array:
        part = face.solve(vectors[:, :n], on_f + face.bend / rate, roughness)
        return jnp.hstack([face.along(part), vectors[:, n:] / diagonal[None]])

    # The two loops of L-BFGS, as two triangular systems.
    products = dot(steps, changes.T)
    curves = jnp.diagonal(products)
    usable = curves > jnp.finfo(curves.dtype).tiny ** 0.75
    upper = jnp.where(
        usable[:, None] & usable[None], products, jnp.eye(MEMORY, dtype=curves.dtype)
    )
    first = solve_triangular(upper, jnp.where(usable, dot(steps, gradient), 0))
    guess, newest = first_guess(
        jnp.stack([gradient - dot(first, changes), changes[-1]])
    )
    scale = curves[-1] / dot(changes[-1], newest)
    # Without upward curvature, longer steps are safe.
    longer = state.scale * jnp.where(steps[-1].any() & (state.scale < 1e3), 2, 1)
    scale = jnp.where(usable[-1] & jnp.isfinite(scale), scale, longer)
    guess = scale * guess
    residual = jnp.where(usable, curves * first - dot(changes, guess), 0)
    second = solve_triangular(upper, residual, trans="T")
    return across + guess + dot(second, steps), scale


def _flat(tree: Params) -> Array:
    return ravel_pytree(tree)[0]
