"""The default steps: L-BFGS along the face of the feasible set that the gradient picks.

`optax.lbfgs` knows neither the constraints nor the scales of the two factors, and is
many times slower here for that.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import solve_triangular

from jaxperm._dot import dot
from jaxperm._learning.losses import Multipliers
from jaxperm._learning.problem import POSITIONS, Face, Iterate, Params, Problem

_MEMORY = 12
_SHRINK = 0.25
# Failed trials before a plain gradient step is tried, and before giving up.
_TRIALS = 5
_MOST_TRIALS = 25


class State(NamedTuple):
    """The last steps and the changes of gradient, `(2, memory, d)`, oldest first."""

    pairs: Array
    scale: Array
    failures: Array


@dataclasses.dataclass(frozen=True)
class QuasiNewton:
    """A two-metric projection method (Gafni and Bertsekas, 1984), with backtracking."""

    problem: Problem

    def init(self, params: Params) -> State:
        x = _flat(params)
        pairs = jnp.zeros((2, _MEMORY, len(x)), x.dtype)
        return State(pairs, jnp.ones((), x.dtype), jnp.int32(0))

    def propose(
        self, state: State, at: Iterate, multipliers: Multipliers | None
    ) -> tuple[Params, State]:
        x, unflatten = ravel_pytree(at.params)
        rates = self.problem.curvatures(at.params)
        rates = jax.tree.map(lambda c: state.scale / c, rates)
        plain = _flat(
            [r * g for r, g in zip(rates, at.grad, strict=True) if g is not None]
        )
        newton, scale = self._direction(state, at, plain, rates[POSITIONS])
        gives_up = state.failures >= _TRIALS
        shrinks = state.failures - jnp.where(gives_up, _TRIALS, 0)
        step = _SHRINK ** shrinks.astype(x.dtype) * jnp.where(gives_up, plain, newton)
        scale = jnp.where(state.failures == 0, scale, state.scale)
        return self.problem.project(unflatten(x - step)), state._replace(scale=scale)

    def judge(
        self, state: State, at: Iterate, trial: Iterate
    ) -> tuple[Array, Array, State]:
        gradient = _flat(at.grad)
        step = _flat(trial.params) - _flat(at.params)
        change = _flat(trial.grad) - gradient
        slope, curve = jnp.sum(step * gradient), jnp.sum(step * change)
        # Where rounding hides the fall in value, the slopes at both ends still show it.
        noise = 16 * jnp.finfo(step.dtype).eps * jnp.abs(at.value)
        fall = at.value - trial.value
        accept = (fall > noise) | (fall >= -noise) & (slope + curve / 2 <= noise / 16)
        accept &= (step != 0).any()
        newest = jnp.stack([step, change])[:, None]
        pairs = jnp.concatenate([state.pairs[:, 1:], newest], axis=1)
        failures = jnp.where(accept, 0, state.failures + 1)
        state = State(jnp.where(accept, pairs, state.pairs), state.scale, failures)
        return accept, failures >= _MOST_TRIALS, state

    def _direction(
        self, state: State, at: Iterate, plain: Array, rate: Array
    ) -> tuple[Array, Array]:
        """The step to subtract, and the new scale of the first guess at the Hessian."""
        model, positions = self.problem.model, at.params[POSITIONS]
        on_positions, on_items, on_bias = self.problem.loss_curvatures(at.params)
        size = 0 if positions is None else positions.size
        gradient, (steps, changes) = _flat(at.grad), state.pairs
        diagonal = (
            jnp.full(len(gradient) - size, on_items + model.l2).at[-1].set(on_bias)
        )
        across = jnp.zeros_like(gradient)

        def solve(vectors: Array) -> Array:
            rest = vectors[:, size:] / diagonal[None]
            if positions is None:
                return rest
            part = face.solve(vectors[:, :size], on_positions + face.bend / rate)
            return jnp.hstack([face.along(part), rest])

        if positions is not None:
            face: Face = model.face(positions - plain[:size].reshape(positions.shape))
            projected = positions.ravel() - face.point
            vectors = face.along(
                jnp.vstack([projected[None], steps[:, :size], changes[:, :size]])
            )
            along, (s, y) = vectors[0], jnp.split(vectors[1:], 2)
            across = across.at[:size].set(projected - along)
            gradient = gradient.at[:size].set(along * ((1 + face.bend) / rate))
            steps = steps.at[:, :size].set(s)
            changes = changes.at[:, :size].set(y + face.bend / rate * s)

        # The two loops of L-BFGS, as two triangular systems.
        products = dot(steps, changes.T)
        curves = jnp.diagonal(products)
        usable = curves > jnp.finfo(curves.dtype).tiny ** 0.75
        upper = jnp.where(
            usable[:, None] & usable[None],
            products,
            jnp.eye(_MEMORY, dtype=curves.dtype),
        )
        first = solve_triangular(upper, jnp.where(usable, dot(steps, gradient), 0))
        guess, newest = solve(jnp.stack([gradient - dot(first, changes), changes[-1]]))
        scale = curves[-1] / dot(changes[-1], newest)
        # Without upward curvature, longer steps are safe.
        bolder = state.scale * jnp.where(steps[-1].any() & (state.scale < 1e3), 2, 1)
        scale = jnp.where(usable[-1] & jnp.isfinite(scale), scale, bolder)
        guess = scale * guess
        residual = jnp.where(usable, curves * first - dot(changes, guess), 0)
        second = solve_triangular(upper, residual, trans="T")
        return across + guess + dot(second, steps), scale


def _flat(tree: Params) -> Array:
    return ravel_pytree(tree)[0]
