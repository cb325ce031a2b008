"""A bilinear model's objective, in both factors or in one of them.

Parameters are a named tuple of three: the factor on positions (f or U), the factor on
items (w or β), and the bias. Within a fit, the bias is the mean score of the rows,
so that a step in a factor does not move the best bias.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.sums import spread
from jaxperm._base.xla import dot, look_up
from jaxperm._inputs.labels import Labels
from jaxperm._learning.losses import Loss, Multipliers, best_constant, losses

Params: TypeAlias = Any
Rows: TypeAlias = Any

POSITIONS, ITEMS, BIAS = 0, 1, 2
_MOST_PLAIN_ROWS = 2**14

# A typical second derivative of the losses.
_LOSS_CURVATURE = 0.1
# Where no penalty makes the objective strongly convex, `gap` assumes these fractions of
# the typical curvature.
_LEAST_CURVATURE = 1e-4
_LEAST_BIAS_CURVATURE = 0.1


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

    def largest_multiple(self, positions: Array) -> Array | float:
        """The largest multiple of a feasible factor that is feasible."""


class Iterate(NamedTuple):
    """Parameters, with `None` for a held factor; the smooth objective; its gradient."""

    params: Params
    value: Array
    grad: Params


@dataclasses.dataclass(frozen=True)
class Problem:
    """The objective as a function of the free parameters.

    Attributes:
      rows: the ranked rows, or their features if one factor is held.
      start: the parameters at the start, the held factor among them.
      side: the factor that is free; `None` if both are.
      scores: maps the free parameters and some of `rows` to scores without the bias.
      multipliers: for the hinge, how it is smoothed at present.
    """

    model: Model
    loss: Loss
    labels: Labels
    rows: Rows
    start: Params
    side: int | None
    scores: Callable[[Params, Rows], Array]
    multipliers: Multipliers | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        loss: Loss,
        labels: Labels,
        rows: Rows,
        start: Params,
        side: int | None,
    ) -> Self:
        features = None
        if side is not None:
            features = model.features(side, labels.per_device(start[1 - side]), rows)

        def scores(free: Params, rows: Rows) -> Array:
            positions, items, _ = _join(free, start)
            # The unused entries then get no gradient, and need no projection.
            factors = model.restrict(positions), items
            if side is None or features is None:
                return model.scores(*labels.per_device(factors), rows)
            return dot(rows, labels.per_device(factors[side].ravel()))

        rows = rows if features is None else features
        return cls(model, loss, labels, rows, start, side, scores)

    def free(self, params: Params) -> Params:
        """The same parameters, with `None` for the held factor."""
        if self.side is None:
            return params
        return params._replace(**{params._fields[1 - self.side]: None})

    def whole(self, params: Params) -> Params:
        """Undoes `free`."""
        return _join(params, self.start)

    def smooth_losses(self, scores: Array, y: Array) -> Array:
        if self.multipliers is None:
            return losses(self.loss, scores, y)
        return self.multipliers.losses(scores, y)

    def scores_with_bias(self, params: Params) -> Array:
        scores = self.scores(params, self.rows)
        return scores + (params[BIAS] - self.labels.mean(scores))

    def value(self, params: Params) -> Array:
        """The smooth objective, without the penalty on a held factor."""
        each = self.smooth_losses(self.scores_with_bias(params), self.labels.y)
        return self.labels.mean(each) + penalty(self.model, params)

    def evaluate(self, params: Params) -> Iterate:
        return Iterate(params, *jax.value_and_grad(self.value)(params))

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
        """The optimality gap: a bound on what solving for each free factor could gain.

        The smooth objective lies above a quadratic with its gradient and its least
        curvature. This is the largest decrease that the quadratic allows.
        """
        (positions, _, _), grad = at.params, at.grad
        curvatures = self.loss_curvatures(at.params)
        gap = grad[BIAS] ** 2 / (2 * _LEAST_BIAS_CURVATURE * curvatures[BIAS])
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
    scores = jnp.where(labels.weights == 0, 0, scores)
    return labels.mean(losses(loss, scores, labels.y)) + penalty(model, params)


def null_objective(loss: Loss, labels: Labels) -> Array:
    """The objective of the best constant score."""
    scores = jnp.zeros_like(labels.y) + best_constant(loss, labels)
    return labels.mean(losses(loss, scores, labels.y))


def balance(model: Model, params: Params) -> Params:
    """Rescales the two factors to give the same scores at the least penalty."""
    positions, items, bias = params
    on_items = model.l2 / 2 * jnp.sum(items**2)
    scale = (on_items / model.penalty(positions)) ** 0.25
    scale = jnp.minimum(scale, model.largest_multiple(positions))
    scale = jnp.where(jnp.isfinite(scale) & (scale > 0), scale, 1)
    return params._make((positions * scale, items / scale, bias))


def add_to_bias(params: Params, offset: Array) -> Params:
    positions, items, bias = params
    return params._make((positions, items, bias + offset))


def _join(free: Params, whole: Params) -> Params:
    return free._make(w if f is None else f for f, w in zip(free, whole, strict=True))


def look_up_for(rows: Array) -> Callable[[Array, Array], Array]:
    """How scores read the positions' factor, whose gradient sums over these rows.

    Terms of both signs drift little, so only long sums are worth the slower way.
    """
    return spread if max(rows.shape) > _MOST_PLAIN_ROWS else look_up
