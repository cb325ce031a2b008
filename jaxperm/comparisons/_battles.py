"""The Bradley-Terry likelihood, and the matrices of its errors. For use under `jit`."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.pytrees import pytree
from jaxperm._base.steps import sum_rows
from jaxperm._base.sums import spread, sum_by, weighted_sum
from jaxperm._base.xla import dot, look_up
from jaxperm._learning.logits import Quadratic


@pytree
@dataclasses.dataclass(frozen=True)
class Battles:
    """A `Likelihood`. Its parameters are n logits, and then d coefficients.

    Below, z is the derivative of a battle's log-odds in those.

    Attributes:
      first: item numbers, `(m,)`.
      second: their opponents.
      wins: the weight with which the first won.
      losses: the weight with which it lost. All wins and losses add up to 1.
      covariates: `(m, d)`.
      n: the number of items.
    """

    first: Array
    second: Array
    wins: Array
    losses: Array
    covariates: Array
    n: int = dataclasses.field(metadata={"static": True})

    @property
    def size(self) -> int:
        return self.n + self.covariates.shape[1]

    def merged(self) -> "Battles":
        """One battle for each ordered pair of items, if that is fewer."""
        n, cells = self.n, self.n**2
        if self.size > n or cells > len(self.first):
            return self
        first, second = jnp.indices((n, n), jnp.int32).reshape(2, cells)
        wins, losses = (self._by_pair(w).ravel() for w in (self.wins, self.losses))
        return Battles(first, second, wins, losses, self.covariates[:cells], n)

    def odds(self, params: Array) -> Array:
        logits, coefficients = params[: self.n], params[self.n :]
        lead = spread(logits, self.first) - spread(logits, self.second)
        return lead + dot(self.covariates, coefficients) if len(coefficients) else lead

    def residuals(self, odds: Array) -> Array:
        """The slope of each battle's loss."""
        return self.losses * jax.nn.sigmoid(odds) - self.wins * jax.nn.sigmoid(-odds)

    def bends(self, odds: Array) -> Array:
        return (self.wins + self.losses) * jax.nn.sigmoid(odds) * jax.nn.sigmoid(-odds)

    def loss(self, params: Array) -> Array:
        odds, softplus = self.odds(params), jax.nn.softplus
        return (self.losses * softplus(odds) + self.wins * softplus(-odds)).sum()

    def extent(self, step: Array) -> Array:
        # A row of no weight may hold any covariates, and must not shorten the step.
        return jnp.where(self.wins + self.losses > 0, jnp.abs(self.odds(step)), 0).max()

    def near(self, params: Array) -> Quadratic:
        odds = self.odds(params)
        bends, residuals = self.bends(odds), self.residuals(odds)
        # Only the gradient decides the result, so only its sums must be accurate.
        items = jnp.concatenate([self.first, self.second])
        slopes = sum_by(items, jnp.concatenate([residuals, -residuals]), self.n)
        return Quadratic(
            self.loss(params),
            self._joined(slopes, residuals, self.covariates),
            self._joined(self.by_item(bends, bends), bends, self.covariates**2),
            lambda v: self.pulled_back(bends * self.odds(v)),
        )

    def beaten(self, direction: Array, members: Array) -> Array:
        won, lost = self.wins > 0, self.losses > 0
        to_first = look_up(members, self.second) & jnp.where(direction > 0, lost, won)
        to_second = look_up(members, self.first) & jnp.where(direction > 0, won, lost)
        return self.by_item(to_first.astype(jnp.int32), to_second.astype(jnp.int32))

    def pulled_back(self, values: Array) -> Array:
        """Σ value · z."""
        return self._joined(self.by_item(values, -values), values, self.covariates)

    def outer(self, weights: Array) -> Array:
        """Σ weight · z zᵀ."""
        pairs = self._by_pair(weights)
        pairs += pairs.T
        of_logits = jnp.diag(pairs.sum(axis=1)) - pairs
        if self.size == self.n:
            return of_logits
        columns = jax.vmap(self.pulled_back, 1, 1)(weights[:, None] * self.covariates)
        return jnp.hstack([jnp.vstack([of_logits, columns[: self.n].T]), columns])

    def outer_of_sums(self, values: Array, clusters: Array, count: int) -> Array:
        """Σ s sᵀ over `count` clusters, where s is a cluster's Σ value · z."""

        def term(some: Array) -> Array:
            own = clusters - some[0]

            def table(width: int) -> Array:
                return jnp.zeros_like(values, shape=(len(some), width))

            rows = jnp.where(own < 0, len(some), own)  # Those past the end are dropped.
            logits = table(self.n).at[rows, self.first].add(values)
            logits = logits.at[rows, self.second].add(-values)
            rest = (
                table(self.size - self.n)
                .at[rows]
                .add(values[:, None] * self.covariates)
            )
            sums = jnp.hstack([logits, rest])
            return dot(sums.T, sums)

        return sum_rows(term, count, 4 * self.size)

    def _joined(self, of_logits: Array, values: Array, columns: Array) -> Array:
        if self.size == self.n:
            return of_logits
        return jnp.concatenate([of_logits, weighted_sum(values, columns)])

    def by_item(self, to_first: Array, to_second: Array) -> Array:
        sums = jnp.zeros_like(to_first, shape=self.n)
        for items, values in (self.first, to_first), (self.second, to_second):
            sums = sums.at[items.astype(jnp.uint32)].add(
                values, mode="promise_in_bounds"
            )
        return sums

    def _by_pair(self, values: Array) -> Array:
        pairs = self.first * self.n + self.second
        return sum_by(pairs, values, self.n**2).reshape(self.n, self.n)
