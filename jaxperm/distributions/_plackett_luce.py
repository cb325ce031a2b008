"""The Plackett-Luce distribution: its probabilities, its sampler and its errors."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.sums import add_exactly, spread
from jaxperm._inputs import alignment, checks, doors, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.votes import Missing
from jaxperm._learning.logits import (
    MOST_IN_COVARIANCE,
    centred_inverse,
    newton_step,
    with_prior,
)
from jaxperm._sorting.sort import falling_order, sort
from jaxperm.distributions import _ties
from jaxperm.distributions._ballots import Ballots, WeightedBallots, as_sample_shape
from jaxperm.distributions._races import Races, log_odds, with_a_maximum

_NOT_FINITE = "`logits` must be finite."


class PlackettLuce(NamedTuple):
    """Items are drawn in turn, each with a chance in proportion to exp(logit).

    Its logits are checked when it is used. They may have batch axes, so that
    `-PlackettLuce(network(lists)).log_prob(ranks)` is a listwise loss (ListMLE).

    Attributes:
      logits: finite numbers, `(..., n)`. A larger one tends to come earlier.

    Examples:
      >>> model = jaxperm.distributions.PlackettLuce(jnp.log(jnp.array([1, 2, 5])))
      >>> for missing in "last", "omit":  # 5/8 · 2/3, and 5/7.
      ...     print(f"{jnp.exp(model.log_prob([jnp.nan, 1, 0], missing=missing)):.4f}")
      0.4167
      0.7143

    References:
      Plackett, The analysis of permutations, 1975.
      Luce, Individual choice behavior, 1959.
    """

    logits: Array

    def log_prob(
        self, x: ArrayLike, *, missing: Missing | None = None, descending: bool = False
    ) -> Array:
        """The log-probability of each ranking, in O(n log n).

        Args:
          x: scores or ranks, `(..., n)`. It broadcasts with `logits`. A row with ties,
            such as grades of relevance, has the probability of all the orders that
            break them, to five digits.
          missing: what NaN means, which must be said if there is any. With `"last"` a
            row is a top-k ballot, and has the probability of all its completions
            together. With `"omit"` it is an order of its own items alone, as in a race
            or a padded list; the logits of the others may then hold anything.
          descending: whether the largest value of `x` is the top.

        Returns:
          Floats, `(...)`. Under `jit`, a bad value gives NaN.
        """
        model = self._checked(x=x, finite=False)
        ballots = Ballots.of(x, self, model.logits.shape[-1], missing, descending)
        try:
            jnp.broadcast_shapes(model.logits.shape, ballots.items.shape)
        except ValueError as error:
            raise ValueError(
                f"`logits` and `x` have shapes {model.logits.shape} and "
                f"{ballots.items.shape}, which do not broadcast."
            ) from error
        log_prob = model._log_prob(ballots)
        if not checks.is_traced(log_prob):
            checks.raise_if(np.isnan(checks.on_host(log_prob)), _NOT_FINITE)
        return log_prob

    def sample(self, key: Array, shape: int | tuple[int, ...] = ()) -> Array:
        """Exact draws as 0-based integer ranks, `(*shape, *logits.shape)`."""
        model = self._checked()
        each = model.logits.shape
        return model._sample(key, as_sample_shape(key, shape, each) + each[:-1])

    def covariance(
        self,
        x: ArrayLike,
        *,
        missing: Missing | None = None,
        sample_weight: ArrayLike | None = None,
        descending: bool = False,
        prior: ArrayLike = 0.0,
    ) -> Array:
        """The inverse information of the centred logits, `(n, n)`, for n ≤ 4,096.

        At fitted logits, the roots of its diagonal are their standard errors. It takes
        n passes over the data, and O(n²) memory beyond it. The arguments are those
        that `fit_plackett_luce` was given.

        Examples:
          >>> x = [[0, 1]] * 50 + [[1, 0]] * 50
          >>> model = jaxperm.distributions.fit_plackett_luce(x).params
          >>> print(f"{jnp.sqrt(model.covariance(x)[0, 0]):.3f}")
          0.100
        """
        logits = self._checked(x=x).logits

        def check_items(n: int) -> None:
            if logits.shape != (n,):
                raise ValueError(
                    f"`x` has {n} items, so `logits` must have shape ({n},), but has "
                    f"{logits.shape}."
                )
            limits.check(
                n, MOST_IN_COVARIANCE, "`x` has", "items", "Bootstrap the fit."
            )

        alignment.check_items(x=x, logits=self.logits)
        rows = WeightedBallots.of(
            x, missing, sample_weight, descending, None, check_items
        )
        dtype = rows.weights.dtype
        precision = checks.as_nonnegative_scalar(prior, "prior", dtype)
        rows = with_a_maximum(
            rows.replace(ballots=rows.ballots.trimmed()), precision, None
        )
        return _covariance(logits.astype(dtype), rows, precision)

    def _checked(
        self, stacked: bool = False, x: ArrayLike | None = None, finite: bool = True
    ) -> "PlackettLuce":
        logits = doors.samples(self.logits, "logits", by_order=False)
        if stacked and logits.ndim != 2:
            raise ValueError(
                f"`logits` must have shape (k, n) in a mixture, but has {logits.shape}."
            )
        logits = checks.as_floats(logits, checks.float_dtype(logits, x))
        if finite and not checks.is_traced(logits):
            checks.raise_if(~np.isfinite(checks.on_host(logits)), _NOT_FINITE)
        return PlackettLuce(checks.to_device(logits))

    @staticmethod
    def _check_missing(missing: Missing | None) -> None:
        """Both meanings of NaN have a closed form."""

    @property
    def _item_shape(self) -> tuple[int, ...]:
        return self.logits.shape

    @jax.jit
    def _log_prob(self, ballots: Ballots) -> Array:
        shape = jnp.broadcast_shapes(self.logits.shape, ballots.items.shape)
        items, ranked, ends = jax.tree.map(
            lambda a: jnp.broadcast_to(a, shape),
            (ballots.items, ballots.is_ranked, ballots.ends),
        )
        logits = (
            self.logits
            if self.logits.ndim == 1
            else jnp.broadcast_to(self.logits, shape)
        )
        logits = spread(logits, items)
        finite = jnp.isfinite(logits)
        bad = ~(finite | ballots.omit & ~ranked).all(axis=-1)
        logits, ranked, ends = jax.tree.map(
            lambda a: a.reshape(-1, shape[-1]).T,
            (jnp.where(finite, logits, 0), ranked, ends),
        )
        groups = None if ends is None else _ties.Groups(ends)
        losses = _ties.losses(log_odds(logits, ranked, ballots.omit, groups)[1], groups)
        log_prob = -jnp.where(ranked, losses, 0).sum(axis=0).reshape(bad.shape)
        return log_prob * jnp.where(
            bad | jnp.broadcast_to(ballots.bad, bad.shape), jnp.nan, 1
        )

    @functools.partial(jax.jit, static_argnums=2)
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        """The logits may also have a value for each draw."""
        logits = jnp.broadcast_to(self.logits, (*shape, self.logits.shape[-1]))
        noise = jax.random.gumbel(key, logits.shape, logits.dtype)
        # Large logits round the noise away. What is lost then breaks their ties.
        ranks = sort(falling_order(*add_exactly(logits, noise)), "position")[0]
        good = jnp.isfinite(logits).all(axis=-1, keepdims=True)
        return jnp.where(good, ranks, -1).astype(int)

    # What `fit_mixture` needs of a family.

    @classmethod
    def _near(cls, positions: Array) -> "PlackettLuce":
        # Logits move smoothly, and a start that is nearly flat lets the data lead.
        return cls((positions.mean() - positions) / len(positions))

    def _penalty(self, prior: Array) -> Array:
        return prior / 2 * jnp.sum(self.logits**2)

    def _feasible(self) -> "PlackettLuce":
        return self

    def _improved(
        self, rows: WeightedBallots, prior: Array
    ) -> tuple["PlackettLuce", Array]:
        """Better logits for these rows, and about how much they gain."""
        logits, gain, _ = newton_step(Races.of(rows), self.logits, prior)
        return PlackettLuce(logits), gain


@jax.jit
def _covariance(logits: Array, rows: WeightedBallots, prior: Array) -> Array:
    n, gradient = len(logits), jax.grad(Races.of(rows).loss)
    columns = lax.map(
        lambda j: jax.jvp(
            gradient, [logits], [jax.nn.one_hot(j, n, dtype=logits.dtype)]
        )[1],
        jnp.arange(n),
    )
    information = with_prior(columns, rows.per_voter(prior), n)
    return rows.share * centred_inverse(information, n)
