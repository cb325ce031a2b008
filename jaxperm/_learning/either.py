"""A model whose factors can trade places, so that one solver serves both halves."""

import dataclasses
import functools

import jax.numpy as jnp
import optax  # type: ignore[import-untyped]
from jax import Array, lax

from jaxperm._learning.problem import Face, Model, Params, Rows


@dataclasses.dataclass(frozen=True)
class Either:
    """`model`, or if `swapped`, the same with its items' factor first.

    The flag is traced. Only the first factor may be free.
    """

    model: Model
    swapped: Array

    @property
    def l2(self) -> Array:
        return self.model.l2

    def swap(self, params: Params) -> Params:
        """Takes the model's parameters to these, or back."""
        first, second, bias = params
        return optax.tree.where(
            self.swapped, params._make((second, first, bias)), params
        )

    def scores(self, first: Array, second: Array, rows: Rows) -> Array:
        factors = optax.tree.where(self.swapped, (second, first), (first, second))
        return self.model.scores(factors[0], factors[1], rows)

    def features(self, side: int, other: Array, rows: Rows) -> Array | None:
        ways = (functools.partial(self.model.features, s) for s in (1 - side, side))
        features: Array | None = lax.cond(self.swapped, *ways, other, rows)
        return features

    def penalty(self, first: Array) -> Array:
        plain = self.l2 / 2 * jnp.sum(first**2)
        return jnp.where(self.swapped, plain, self.model.penalty(first))

    def curvatures(self, first: Array) -> tuple[Array, Array]:
        least, greatest = (
            jnp.where(self.swapped, self.l2, c) for c in self.model.curvatures(first)
        )
        return least, greatest

    def project(self, first: Array) -> Array:
        return lax.cond(self.swapped, lambda v: v, self.model.project, first)

    def restrict(self, first: Array) -> Array:
        return jnp.where(self.swapped, first, self.model.restrict(first))

    def face(self, first: Array) -> Face:
        # Zeros are feasible, so their face is quick to find and has no bend.
        face = self.model.face(jnp.where(self.swapped, 0, first))
        return Face(
            jnp.where(self.swapped, first.ravel(), face.point),
            lambda v: jnp.where(self.swapped, v, face.along(v)),
            face.bend,
            lambda v, c: jnp.where(self.swapped, v / (c + self.l2), face.solve(v, c)),
        )

    def room(self, first: Array) -> Array:
        return jnp.where(self.swapped, jnp.inf, self.model.room(first))
