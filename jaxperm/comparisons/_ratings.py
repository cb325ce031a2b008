"""The result of a fit, and what it says about ranks and about new battles."""

import dataclasses
import statistics
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm._base.pytrees import pytree
from jaxperm._base.xla import dot
from jaxperm._inputs import alignment, checks, names
from jaxperm._inputs.checks import ArrayLike
from jaxperm._learning.logits import MOST_IN_COVARIANCE, listed
from jaxperm.comparisons._arguments import as_items


class RankIntervals(NamedTuple):
    """For each item, the ranks that it may have. Rank 0 is the largest logit's.

    Attributes:
      best: the smallest, `(n,)`.
      worst: the largest, `(n,)`.
    """

    best: Array
    worst: Array


@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Ratings:
    """A fitted Bradley-Terry model. It is a pytree, and can be pickled.

    Attributes:
      logits: the strength of each item, `(n,)`, with a mean of 0.
      coefficients: one for each covariate, `(d,)`.
      converged: false if the fit cannot be trusted, as when rounding hides how two
        barely linked groups of items compare; x64 cures that.
      covariance: of the logits and then the coefficients, `(n + d, n + d)`; `None` if
        n + d is over 4,096.
      names: the sorted distinct names, in the order of `logits`; `None` if the fit was
        given `num_items`.
      covariate_names: the columns' labels, if the covariates were a frame.
    """

    logits: Array
    coefficients: Array
    converged: Array
    covariance: Array | None
    names: tuple[Any, ...] | None = dataclasses.field(
        default=None, metadata={"static": True}
    )
    covariate_names: tuple[Any, ...] | None = dataclasses.field(
        default=None, metadata={"static": True}
    )

    @property
    def standard_errors(self) -> Array | None:
        """The roots of the diagonal of `covariance`, `(n + d,)`, or `None`."""
        return None if self.covariance is None else _roots(self.covariance)

    def rank_intervals(self, confidence: float = 0.95) -> RankIntervals:
        """Intervals that hold every item's true rank at once, with this confidence.

        An item ranks below those whose logits are significantly larger, by Bonferroni's
        rule over all pairs. So the intervals err on the wide side. NaN gives -1.

        Examples:
          >>> battles = [0, 0, 1] * 99, [1, 2, 2] * 99, [0.9, 0.9, 0.5] * 99
          >>> print(*jaxperm.comparisons.fit(*battles, robust=False).rank_intervals())
          [0 1 1] [0 2 2]

        References:
          Mogstad, Romano, Shaikh and Wilhelm, Inference for ranks, 2024.
        """
        if self.covariance is None:
            raise ValueError(
                f"Past {MOST_IN_COVARIANCE:,} items there is no covariance, and so no "
                "intervals. Fit the battles among the items that matter."
            )
        n, miss = len(self.logits), 1 - checks.as_share(confidence, "confidence")
        deviate = -statistics.NormalDist().inv_cdf(miss / (n * (n - 1)))
        return _intervals(self.logits, self.covariance, deviate)

    def win_probability(
        self, first: Any, second: Any, covariates: ArrayLike | None = None
    ) -> Array:
        """The chance that the first beats the second, with a draw counting half.

        Args:
          first: a name or a vector of names, as in the fit.
          second: the same. A single name meets all of the other argument's.
          covariates: `(d,)` or `(m, d)`. By default they are 0, as on neutral ground.

        Examples:
          >>> ratings = jaxperm.comparisons.fit(["a", "b"], ["b", "c"], [0.75, 0.75])
          >>> print(ratings.win_probability("a", ["b", "c"]).round(2))
          [0.75 0.9 ]
        """
        alignment.check_rows(first=first, second=second, covariates=covariates)
        alignment.check_columns(covariates, "covariates", self.covariate_names or ())
        sides = self._items(first, "first"), self._items(second, "second")
        d = len(self.coefficients)
        given = checks.as_array(
            np.zeros(d) if covariates is None else covariates, "covariates"
        )
        shapes = {side.shape for side in sides} | {given.shape[:-1]}
        if given.shape[-1:] != (d,) or len(shapes - {()}) > 1:
            raise ValueError(
                "`first`, `second` and `covariates` must have shapes (m,), (m,) and "
                f"(m, {d}), or lack the m, but have {sides[0].shape}, {sides[1].shape} "
                f"and {given.shape}."
            )
        arrays = *sides, checks.as_floats(given, self.logits.dtype)
        return _chance(self.logits, self.coefficients, *map(checks.to_device, arrays))

    def _items(self, value: Any, name: str) -> Any:
        if self.names is None:
            return as_items(value, name, len(self.logits))
        if checks.is_traced(value):
            raise TypeError(f"These ratings have names, so `{name}` cannot be traced.")
        places = {known: place for place, known in enumerate(self.names)}
        if isinstance(value, Array | np.ndarray) and not value.ndim:
            value = checks.on_host(value)[()]
        is_one = isinstance(value, str | bytes) or not np.iterable(value)
        is_one |= isinstance(value, tuple) and value in places
        found, (codes,) = names.number(**{name: [value] if is_one else value})
        if unknown := [i for i, one in enumerate(found) if one not in places]:
            raise ValueError(
                f"`{name}` has the names {listed(unknown, found)}, which the fit did "
                "not see."
            )
        items = np.array([places[one] for one in found], np.int32)[codes]
        return items.reshape(()) if is_one else items


@jax.jit
def _roots(covariance: Array) -> Array:
    return jnp.sqrt(jnp.maximum(covariance.diagonal(0, -2, -1), 0))


@jax.jit
def _intervals(logits: Array, covariance: Array, deviate: float) -> RankIntervals:
    n = len(logits)
    own = covariance.diagonal()[:n]
    errors = jnp.sqrt(jnp.maximum(own[:, None] + own[None] - 2 * covariance[:n, :n], 0))
    beats = logits[:, None] - logits[None] > deviate * errors
    ends = beats.sum(axis=0), n - 1 - beats.sum(axis=1)
    return RankIntervals(*(jnp.where(jnp.isnan(errors).any(), -1, end) for end in ends))


@jax.jit
def _chance(
    logits: Array, coefficients: Array, first: Array, second: Array, covariates: Array
) -> Array:
    odds = logits[first] - logits[second] + dot(covariates, coefficients)
    return jnp.where((first < 0) | (second < 0), jnp.nan, jax.nn.sigmoid(odds))
