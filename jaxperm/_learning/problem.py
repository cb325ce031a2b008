"""A bilinear model's objective, in both factors or in one of them.

Parameters are a named tuple of three: the factor on positions (f or U), the factor on
items (w or β), and the bias. Within a fit, the bias is the mean score of the rows,
which keeps it from competing with the factors.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._dot import dot
from jaxperm._labels import Labels
from jaxperm._learning.losses import Loss, Multipliers, best_constant, losses
from jaxperm._learning.shards import Shard

Params: TypeAlias = Any
Rows: TypeAlias = Any

POSITIONS, ITEMS = 0, 1

# A typical second derivative of the losses.
_LOSS_CURVATURE = 0.1
# Where no penalty makes the objective strongly convex, `gap` assumes these shares of
# the typical curvature.
_LEAST_CURVATURE = 1e-4
_LEAST_BIAS_CURVATURE = 0.1


class Face(NamedTuple):
    """The part of the feasible set on which a projection lands.

    Attributes:
      point: the projection, flattened.
      along: projects `(k, d)` vectors onto the directions that stay on the face.
      bend: the distance projected over the face's radius of curvature.
      solve: given vectors along the face and c, divides by c·I plus the Hessian of
        any penalty other than `l2`.
    """

    point: Array
    along: Callable[[Array], Array]
    bend: Array | float
    solve: Callable[[Array, Array], Array]


class Model(Protocol):
    """A pytree that holds the penalties, and acts on rows that are already ranked."""

    @property
    def l2(self) -> Array:
        """The weight of half the squared norm of the items' factor."""

    def scores(self, positions: Array, items: Array, rows: Rows) -> Array:
        """The `(m,)` scores, without the bias."""

    def features(self, side: int, other: Array, rows: Rows) -> Array | None:
        """The `(m, d)` derivative of the scores in one factor; `None` if too large."""

    def penalty(self, positions: Array) -> Array:
        """A quadratic form in the positions' factor."""

    def curvatures(self, positions: Array) -> tuple[Array | float, Array | float]:
        """The least and the greatest curvature of `penalty`."""

    def project(self, positions: Array) -> Array:
        """The nearest feasible factor."""

    def restrict(self, positions: Array) -> Array:
        """Zeroes the entries that the model does not use."""

    def face(self, positions: Array) -> Face:
        """Where `project` lands."""

    def room(self, positions: Array) -> Array | float:
        """The largest multiple of a feasible factor that is feasible."""


class Iterate(NamedTuple):
    """Parameters and what one pass over the rows says of them.

    Attributes:
      params: with `None` for a factor that is held.
      value: the objective that steps descend, in which the hinge is smoothed.
      grad: its gradient.
      scores: `(m,)`.
      offset: the mean score without the bias.
      objective: the true objective, without the penalty on a held factor.
    """

    params: Params
    value: Array
    grad: Params
    scores: Array
    offset: Array
    objective: Array


@dataclasses.dataclass(frozen=True)
class Problem:
    """What to minimise.

    Attributes:
      held: `None` for the parameters that are free.
      scores: maps the free parameters and some of `rows` to scores without the bias.
    """

    model: Model
    loss: Loss
    labels: Shard
    rows: Rows
    held: Params
    scores: Callable[[Params, Rows], Array]

    @classmethod
    def of(
        cls,
        model: Model,
        loss: Loss,
        labels: Shard,
        rows: Rows,
        params: Params,
        side: int | None,
    ) -> tuple[Self, Params]:
        """The problem in the factor on one side, or on both, and its starting point."""
        frees = [side != ITEMS, side != POSITIONS, True]
        free, held = (
            params._make(
                p if f == keep else None for p, f in zip(params, frees, strict=True)
            )
            for keep in (True, False)
        )
        features = None
        if side is not None:
            features = model.features(side, labels.own(params[1 - side]), rows)

        def scores(free: Params, rows: Rows) -> Array:
            if side is None or features is None:
                positions, items, _ = _join(free, held)
                return model.scores(*labels.own((positions, items)), rows)
            factor = labels.own(free[side].ravel())
            return dot(rows, factor)

        rows = rows if features is None else features
        return cls(model, loss, labels, rows, held, scores), free

    def whole(self, params: Params) -> Params:
        return _join(params, self.held)

    def penalty(self, params: Params) -> Array:
        return penalty(self.model, params)

    def smooth_losses(
        self, scores: Array, y: Array, multipliers: Multipliers | None
    ) -> Array:
        if multipliers is None:
            return losses(self.loss, scores, y)
        return multipliers.losses(scores, y)

    def value(
        self, params: Params, multipliers: Multipliers | None
    ) -> tuple[Array, tuple[Array, Array]]:
        """The smooth objective, with the scores and their offset."""
        scores = self.scores(params, self.rows)
        offset = self.labels.mean(scores)
        scores = scores + (params[2] - offset)
        mean = self.labels.mean(self.smooth_losses(scores, self.labels.y, multipliers))
        return mean + self.penalty(params), (scores, offset)

    def evaluate(self, params: Params, multipliers: Multipliers | None) -> Iterate:
        (value, (scores, offset)), grad = jax.value_and_grad(self.value, has_aux=True)(
            params, multipliers
        )
        objective = value
        if multipliers is not None:
            mean = self.labels.mean(losses(self.loss, scores, self.labels.y))
            objective = mean + self.penalty(params)
        return Iterate(params, value, grad, scores, offset, objective)

    def project(self, params: Params) -> Params:
        if params[POSITIONS] is None:
            return params
        return params._make((self.model.project(params[POSITIONS]), *params[1:]))

    def loss_curvatures(self, params: Params) -> tuple[Array, Array, Array]:
        """A rough curvature of the mean loss along each parameter."""
        positions, items, bias = self.whole(params)
        squares = (jnp.mean(v**2) for v in (items, positions, jnp.ones_like(bias)))
        a, b, c = (_LOSS_CURVATURE * jnp.where(s > 1e-30, s, 1) for s in squares)
        return a, b, c

    def curvatures(self, params: Params) -> tuple[Array, Array, Array]:
        """The same, with the greatest curvature of the penalties."""
        positions, items, bias = self.loss_curvatures(params)
        _, greatest = self.model.curvatures(self.whole(params)[POSITIONS])
        return positions + greatest, items + self.model.l2, bias

    def gap(self, at: Iterate) -> Array:
        """A bound on what solving for each free factor in turn could gain.

        The smooth objective lies above its tangent plus its least curvature, and this
        is the depth of that bowl within the feasible set.
        """
        (positions, _, _), grad = at.params, at.grad
        curvatures = self.loss_curvatures(at.params)
        gap = grad[2] ** 2 / (2 * _LEAST_BIAS_CURVATURE * curvatures[2])
        if grad[ITEMS] is not None:
            least = jnp.maximum(self.model.l2, _LEAST_CURVATURE * curvatures[ITEMS])
            gap += jnp.sum(grad[ITEMS] ** 2) / (2 * least)
        if positions is not None:
            least = jnp.maximum(
                self.model.curvatures(positions)[0],
                _LEAST_CURVATURE * curvatures[POSITIONS],
            )
            step = self.model.project(positions - grad[POSITIONS] / least) - positions
            gap -= jnp.sum(step * (grad[POSITIONS] + least / 2 * step))
        return gap


def penalty(model: Model, params: Params) -> Array:
    """The penalties on the factors that are not `None`."""
    positions, items, bias = params
    total = jnp.zeros_like(bias)
    if positions is not None:
        total += model.penalty(positions)
    if items is not None:
        total += model.l2 / 2 * jnp.sum(items**2)
    return total


@jax.jit(static_argnums=1)
def objective(
    model: Model, loss: Loss, labels: Labels, scores: Array, params: Params
) -> Array:
    """The objective as users see it, from scores that include the bias."""
    scores = jnp.where(labels.weight == 0, 0, scores)
    return labels.mean(losses(loss, scores, labels.y)) + penalty(model, params)


def null_objective(loss: Loss, labels: Shard) -> Array:
    """The objective of the best constant score."""
    scores = jnp.zeros_like(labels.y) + best_constant(loss, labels)
    return labels.mean(losses(loss, scores, labels.y))


def balance(model: Model, params: Params) -> Params:
    """Trades scale between the factors: the same scores, at the least penalty."""
    positions, items, bias = params
    on_items = model.l2 / 2 * jnp.sum(items**2)
    scale = (on_items / model.penalty(positions)) ** 0.25
    scale = jnp.minimum(scale, model.room(positions))
    scale = jnp.where(jnp.isfinite(scale) & (scale > 0), scale, 1)
    return params._make((positions * scale, items / scale, bias))


def shifted(params: Params, offset: Array) -> Params:
    """With `offset` added to the bias."""
    positions, items, bias = params
    return params._make((positions, items, bias + offset))


def _join(free: Params, held: Params) -> Params:
    return free._make(h if f is None else f for f, h in zip(free, held, strict=True))
