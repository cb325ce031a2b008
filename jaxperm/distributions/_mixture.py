"""Mixtures of distributions of one family."""

import functools
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.votes import Missing
from jaxperm.distributions._ballots import Ballots, as_sample_shape
from jaxperm.distributions._mallows import Mallows
from jaxperm.distributions._plackett_luce import PlackettLuce

Family: TypeAlias = Mallows | PlackettLuce


class Mixture(NamedTuple):
    """Each ranking comes from one of k components, such as blocs of voters.

    Attributes:
      log_weights: `(k,)`. The components' shares are their softmax.
      components: one `Mallows` or `PlackettLuce` whose fields have a first axis of k.

    Examples:
      >>> from jaxperm.distributions import Mallows, Mixture
      >>> blocs = Mallows(jnp.array([[0, 1, 2], [2, 1, 0]]), jnp.array([1.0, 1.0]))
      >>> model = Mixture(jnp.zeros(2), blocs)
      >>> print(*(f"{p:.3f}" for p in model.responsibilities([0, 2, 1])))
      0.731 0.269
    """

    log_weights: Array
    components: Family

    def log_prob(
        self, x: ArrayLike, *, missing: Missing | None = None, descending: bool = False
    ) -> Array:
        """The log-probability of each ranking, `(...)`. See the components' own."""
        model, ballots = self._with_ballots(x, missing, descending)
        return _log_prob(model, ballots)

    def responsibilities(
        self, x: ArrayLike, *, missing: Missing | None = None, descending: bool = False
    ) -> Array:
        """The chance that each ranking came from each component, `(..., k)`.

        Its `argmax(axis=-1)` clusters the rows. The arguments are those of `log_prob`.
        """
        model, ballots = self._with_ballots(x, missing, descending)
        return _responsibilities(model, ballots)

    def sample(self, key: Array, shape: int | tuple[int, ...] = ()) -> Array:
        """Exact draws as 0-based integer ranks, `(*shape, n)`."""
        model = self._checked()
        return model._sample(
            key, as_sample_shape(key, shape, model.components._item_shape[1:])
        )

    def _with_ballots(
        self, x: ArrayLike, missing: Missing | None, descending: bool
    ) -> tuple["Mixture", Ballots]:
        model = self._checked(x)
        model.components._check_missing(missing)
        return model, Ballots.of(
            x, self.components, model.components._item_shape[1], missing, descending
        )

    def _checked(self, x: ArrayLike | None = None) -> "Mixture":
        if not isinstance(self.components, Family):
            raise TypeError(
                "`components` must be one `Mallows` or `PlackettLuce` with stacked "
                f"fields, but is a {type(self.components).__name__}. Stack them with "
                "`jax.tree.map(lambda *fields: jnp.stack(fields), *models)`."
            )
        components = self.components._checked(stacked=True, x=x)
        weights, count = (
            checks.as_array(self.log_weights, "log_weights"),
            components._item_shape[0],
        )
        if weights.shape != (count,) or not count:
            raise ValueError(
                f"`log_weights` must have one value for each of 1 or more components, "
                f"but has shape {weights.shape} for {count}."
            )
        weights = checks.as_floats(weights, checks.float_dtype(weights, components))
        fault = "`log_weights` must be finite or -inf, and not all -inf."
        checks.raise_if(~(abs(checks.on_host(weights).max()) < jnp.inf), fault)
        return Mixture(checks.to_device(weights), components)

    def _joint(self, ballots: Ballots) -> Array:
        """The log-probability of each component and ballot together, `(k, ...)`."""

        def one(log_weight: Array, component: Family) -> Array:
            return log_weight + component._log_prob(ballots).astype(log_weight.dtype)

        return jax.vmap(one)(jax.nn.log_softmax(self.log_weights), self.components)

    @functools.partial(jax.jit, static_argnums=2)
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        first, second = jax.random.split(key)
        weights = self.log_weights
        noise = jax.random.gumbel(first, (*shape, len(weights)), weights.dtype)
        chosen = (noise + jnp.broadcast_to(weights, noise.shape)).argmax(axis=-1)
        ranks = jax.tree.map(lambda leaf: leaf[chosen], self.components)._sample(
            second, shape
        )
        return jnp.where(jnp.isfinite(self.log_weights.max()), ranks, -1)


@jax.jit
def _log_prob(model: Mixture, ballots: Ballots) -> Array:
    return jax.nn.logsumexp(model._joint(ballots), axis=0)


@jax.jit
def _responsibilities(model: Mixture, ballots: Ballots) -> Array:
    return jnp.moveaxis(jax.nn.softmax(model._joint(ballots), axis=0), 0, -1)
