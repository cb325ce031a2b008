"""From battles to ratings, with their covariance."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.xla import dot
from jaxperm._inputs import alignment, checks
from jaxperm._inputs.checks import ArrayLike, is_traced, on_host
from jaxperm._inputs.sample_weights import SampleWeights
from jaxperm._inputs.scales import scaled_down
from jaxperm._inputs.tables import labels_of
from jaxperm._learning import logits
from jaxperm.comparisons import _arguments, _covariates, _maximum
from jaxperm.comparisons._battles import Battles
from jaxperm.comparisons._ratings import Ratings

# Battles that show no scatter may still have that of about this many even games.
_UNSEEN_GAMES = 4


class _Data(NamedTuple):
    """Checked arguments. The weights are those given, over 2^exponent."""

    first: Array
    second: Array
    outcome: Array
    covariates: Array
    weights: Array
    exponent: Array
    clusters: Array | None
    prior: Array


class _Options(NamedTuple):
    n: int
    num_clusters: int
    robust: bool
    may_lack_prior: bool


def fit(
    first: Any,
    second: Any,
    outcome: ArrayLike,
    *,
    num_items: int | None = None,
    covariates: ArrayLike | None = None,
    prior: ArrayLike = 0.0,
    sample_weight: ArrayLike | None = None,
    clusters: Any = None,
    robust: bool = True,
) -> Ratings:
    """Fits the Bradley-Terry model to battles between two items.

    The first wins with the chance sigmoid(logits[first] - logits[second] + covariates @
    coefficients). Each pass over the m battles costs O(m), and the covariance costs
    O(n³) for n items. The logits and coefficients are differentiable in `outcome`,
    `covariates`, `prior` and `sample_weight`.

    Args:
      first: `(m,)` names of any kind; or with `num_items`, integers from 0.
      second: their opponents, likewise.
      outcome: `(m,)`: 1 if the first won, 0 if the second did, and 0.5 for a draw. Any
        share between is allowed.
      num_items: the number of items, which is needed and static under `jit`.
      covariates: `(m, d)`, for d ≤ 1,024. A column of ones gives the advantage of
        being first, as in playing at home.
      prior: the precision of a normal prior on each logit. At any positive value, such
        as 0.01, there is a maximum even if an item never wins or never loses.
      sample_weight: `(m,)`, not negative. A whole weight acts as so many repeats.
      clusters: `(m,)` names. Battles that share one, such as a prompt or a judge, need
        not be independent. The errors are too small with under about 30 clusters.
      robust: whether the covariance is the sandwich estimate, which holds with draws
        and if the model is wrong. An item with too few battles to show their scatter
        takes it from the model. If false, it is the inverse information, which is the
        safer for rows that are tallies.

    Returns:
      `Ratings`. Under `jit`, bad data gives NaN.

    Raises:
      ValueError: if there is no maximum, or no single one. The error names the items
        or the covariates at fault.

    Examples:
      >>> ratings = jaxperm.comparisons.fit(["tea"] * 2, ["coffee"] * 2, [1, 0.5])
      >>> print(ratings.names, f"{ratings.win_probability('tea', 'coffee'):.2f}")
      ('coffee', 'tea') 0.75

    References:
      Bradley and Terry, Rank analysis of incomplete block designs, 1952.
      Liang and Zeger, Longitudinal data analysis using generalized linear models, 1986.
    """
    checks.check_flag(robust, "robust")
    if clusters is not None and not robust:
        raise ValueError("`clusters` needs `robust=True`, the sandwich estimate.")
    given = {"first": first, "second": second, "outcome": outcome}
    given |= {"covariates": covariates, "sample_weight": sample_weight}
    alignment.check_rows(**given, clusters=clusters)
    left, right, n, names = _arguments.as_opponents(first, second, num_items)
    m, count = len(left), 0
    shares = _arguments.as_outcomes(outcome, m)
    columns = _arguments.as_covariates(covariates, m)
    weights = SampleWeights.of(sample_weight, (m,))
    if clusters is not None:
        clusters, count = _arguments.as_clusters(clusters, m, weights.given)
    dtype = checks.float_dtype(shares, columns, weights.given, prior)
    shares, columns = (checks.as_floats(array, dtype) for array in (shares, columns))
    if not is_traced(columns):
        checks.raise_if(
            ~np.isfinite(on_host(columns)), f"`covariates` must be finite, as {dtype}."
        )
    precision = checks.as_nonnegative_scalar(prior, "prior", dtype)
    arrays = left, right, shares, columns, *weights.scaled(dtype), clusters, precision
    data = _Data(*jax.tree.map(checks.to_device, arrays))
    may_lack_prior = is_traced(precision) or not on_host(precision) > 0
    ratings, outsiders, loose = _fit(
        data, _Options(n, count, bool(robust), may_lack_prior)
    )
    if not is_traced(outsiders, loose):
        logits.refuse_outsiders(outsiders, names)
        _covariates.refuse_loose(loose)
    labels = tuple(labels_of(covariates)[-1]) or None
    ratings = dataclasses.replace(ratings, names=names, covariate_names=labels)
    return checks.to_device_of(ratings, given)


@jax.jit(static_argnums=1)
def _fit(data: _Data, options: _Options) -> tuple[Ratings, Array, Array]:
    """The ratings, and flags for the items and the covariates at fault."""
    n, (first, second, outcome, covariates, weights) = options.n, data[:5]
    total = weights.sum()
    share = scaled_down(1 / total, data.exponent[0])
    prior = jnp.minimum(data.prior * share, jnp.finfo(total.dtype).max ** 0.25)
    is_valid = (jnp.minimum(first, second) >= 0) & (first != second)
    is_valid = (is_valid & (outcome >= 0) & (outcome <= 1)).all()
    is_valid &= jnp.isfinite(prior + total) & jnp.isfinite(covariates).all()
    wins, losses = (weights / total * side for side in (outcome, 1 - outcome))
    battles = Battles(first.clip(0), second.clip(0), wins, losses, covariates, n)
    white, matrix = _covariates.whitened(
        battles, (weights > 0).astype(total.dtype) / len(weights)
    )

    merged, outsiders = white.merged(), jnp.zeros((2, n), bool)
    if options.may_lack_prior:
        outsiders = logits.find_outsiders(merged) & (prior == 0) & is_valid
    is_valid &= ~outsiders.any()
    is_large = battles.size > logits.MOST_IN_COVARIANCE
    params, converged = _maximum.best(
        is_large, merged, prior * jnp.where(is_valid, 1, jnp.nan)
    )
    odds = white.odds(params)
    loose = (
        _covariates.find_loose(*lax.stop_gradient((battles, odds, prior))) & is_valid
    )
    is_valid &= ~loose.any()
    mark, covariance = jnp.where(is_valid, 1, jnp.nan), None

    if not is_large:
        # Again, since the battles that say the most are known only now.
        battles, back = _covariates.whitened(battles, battles.bends(odds))
        rows = battles if battles.size > n else merged
        information = rows.outer(
            rows.bends(odds if rows is battles else rows.odds(params))
        )
        information = logits.with_prior(information, prior, n)
        inverse = logits.centred_inverse(information, n)
        converged &= logits.is_resolved_by(information, inverse)
        covariance = share * inverse
        if options.robust:
            spread = _spread_of_scores(battles, odds, data, share, options)
            spread += share * _unseen_spread(battles, odds, spread / share, share)
            # The prior counts as data with errors of its own.
            spread = logits.with_prior(spread, share * prior, n)
            covariance = dot(dot(inverse, spread), inverse)
        covariance = _undone(back, _undone(back, covariance).T)
        covariance = (covariance + covariance.T) / 2 * mark
    params = _undone(matrix, params) * mark
    ratings = Ratings(params[:n], params[n:], converged & is_valid, covariance)
    return ratings, outsiders, loose


def _undone(matrix: Array, params: Array) -> Array:
    """With the last rows, the coefficients, in the units of the given covariates."""
    d = len(matrix)
    return params.at[-d:].set(dot(matrix, params[-d:])) if d else params


def _spread_of_scores(
    battles: Battles, odds: Array, data: _Data, share: Array, options: _Options
) -> Array:
    """The variance of the gradient, as the battles or their clusters show it."""
    weights = battles.wins + battles.losses
    if data.clusters is None:
        errors = (1 - data.outcome) * jax.nn.sigmoid(odds)
        errors -= data.outcome * jax.nn.sigmoid(-odds)
        return share * battles.outer(weights * errors**2)
    spread = battles.outer_of_sums(
        battles.residuals(odds), data.clusters, options.num_clusters
    )
    others = (weights > 0) & (data.clusters != data.clusters[weights.argmax()])
    return spread * jnp.where(others.any(), 1, jnp.nan)


def _unseen_spread(battles: Battles, odds: Array, seen: Array, share: Array) -> Array:
    """What items with too few battles to show their scatter take from the model.

    A newcomer's logit fits its one draw exactly, which would make it look certain.
    """
    bends = battles.bends(odds)
    expected = battles.by_item(bends, bends)
    least = jnp.minimum(expected, share * (_UNSEEN_GAMES / 4))
    lack = jnp.maximum(least - seen.diagonal()[: battles.n], 0)
    lack /= jnp.where(expected > 0, expected, 1)
    return battles.outer(bends * jnp.maximum(lack[battles.first], lack[battles.second]))
