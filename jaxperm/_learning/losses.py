"""The losses, and the smooth approximation through which the hinge is minimised."""

from typing import Literal, NamedTuple, get_args

import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxperm._inputs import checks
from jaxperm._inputs.labels import Labels

Loss = Literal["logistic", "hinge", "squared"]

_NARROWEST = 0.01


def needs_classes(loss: Loss) -> bool:
    """Checks the option, and says whether `y` holds class labels."""
    checks.check_option(loss, "loss", get_args(Loss))
    return loss != "squared"


def losses(loss: Loss, scores: Array, y: Array) -> Array:
    """One value for each row."""
    if loss == "squared":
        return optax.l2_loss(scores, y)
    if loss == "hinge":
        return optax.hinge_loss(scores, y)
    return jnp.logaddexp(0, -y * scores)


def best_constant(loss: Loss, labels: Labels) -> Array:
    """The score that does best if every row gets the same."""
    if loss == "logistic":
        positive, negative = (
            labels.mean(jnp.maximum(s * labels.y, 0)) for s in (1, -1)
        )
        return jnp.log(positive / negative)
    mean = labels.mean(labels.y)
    return jnp.sign(mean) if loss == "hinge" else mean


class Multipliers(NamedTuple):
    """The hinge's augmented Lagrangian: a slope in [0, 1] for each row, and a width.

    The kink is rounded over that width, around the last slopes. Minimising and then
    renewing the slopes converges to the minimiser of the hinge itself.
    """

    slopes: Array
    width: Array

    @classmethod
    def of(cls, loss: Loss, y: Array) -> "Multipliers | None":
        if loss != "hinge":
            return None
        return cls(jnp.full_like(y, 0.5), jnp.ones((), y.dtype))

    def renewed(self, scores: Array, y: Array) -> "Multipliers":
        width = jnp.maximum(self.width / 2, _NARROWEST)
        return Multipliers(self._slopes_at(1 - y * scores), width)

    def losses(self, scores: Array, y: Array) -> Array:
        shortfall = 1 - y * scores
        slopes = self._slopes_at(shortfall)
        return slopes * shortfall - self.width / 2 * (slopes - self.slopes) ** 2

    def slack(self, scores: Array, y: Array) -> Array:
        """How far the hinge lies above the line whose slope the gradient uses."""
        shortfall = 1 - y * scores
        return jnp.maximum(shortfall, 0) - self._slopes_at(shortfall) * shortfall

    def _slopes_at(self, shortfall: Array) -> Array:
        return lax.stop_gradient(jnp.clip(self.slopes + shortfall / self.width, 0, 1))
