"""Maximum likelihood for each distribution."""

import functools
from typing import Any, Literal, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh

from jaxperm import consensus
from jaxperm._base import meshes
from jaxperm._base.rows import over_rows
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.votes import Missing
from jaxperm._learning.logits import LIGHT_ROW, maximize, objective
from jaxperm._learning.loops import in_forward_mode_only
from jaxperm._learning.options import as_max_steps
from jaxperm._learning.params import FitResult
from jaxperm._seeds import as_num_starts
from jaxperm.distributions import _em, _mallows
from jaxperm.distributions._ballots import WeightedBallots
from jaxperm.distributions._mallows import Mallows
from jaxperm.distributions._mixture import Family, Mixture
from jaxperm.distributions._plackett_luce import PlackettLuce
from jaxperm.distributions._races import Races, with_a_maximum

Model = TypeVar("Model")

_FAMILIES: dict[str, type[Family]] = {"mallows": Mallows, "plackett_luce": PlackettLuce}
_MOST_MALLOWS_ITEMS = 2**14


def fit_mallows(
    x: ArrayLike,
    *,
    key: Array | None = None,
    missing: Missing | None = None,
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    mesh: Mesh | None = None,
) -> FitResult[Mallows]:
    """The `Mallows` distribution under which the rankings are likeliest.

    Its centre is the `consensus.kemeny` ranking, for top-k ballots too, and costs what
    that does. Its `lam` makes the expected distance equal the mean one. If all rows
    agree there is no maximum, and `lam` is 50, beyond which the likelihood is level.

    Args:
      x: scores or ranks, `(m, n)`. A tie leaves the order of its items unknown.
      key: varies the search for a centre of more than 16 items.
      missing: `"last"`, for top-k ballots with NaN. `"omit"` has no closed form.
      sample_weight: `(m,)`, not negative, such as the number of voters for each row.
      descending: whether the largest value is the top.
      mesh: devices over which to split the rows.

    Returns:
      A `FitResult` of one step, whose objective is the mean negative log-likelihood.
      `converged` says whether the centre is proven best.

    Examples:
      >>> x = [[0, 1], [1, 0]]
      >>> fit = jaxperm.distributions.fit_mallows(x, sample_weight=[1, 3])
      >>> print(fit.params.center, f"{jnp.exp(fit.params.lam):.3f}")
      [1 0] 3.000
    """
    if key is not None:
        checks.check_key(key)

    def run(
        mesh: Mesh | None, x: Any, sample_weight: Any, key: Any
    ) -> FitResult[Mallows]:
        sample = _mallows_sample(x, missing, sample_weight, descending, mesh)
        best = consensus.kemeny(
            x,
            key=key,
            missing=missing,
            sample_weight=sample_weight,
            descending=descending,
            mesh=mesh,
        )
        fit = functools.partial(_fit_mallows, mesh)
        return in_forward_mode_only(fit, "log_prob", sample, best)

    return meshes.call(run, mesh, x, sample_weight, key)


def fit_plackett_luce(
    x: ArrayLike,
    *,
    prior: ArrayLike = 0.0,
    missing: Missing | None = None,
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    max_steps: int = 200,
    tol: ArrayLike = 1e-10,
    mesh: Mesh | None = None,
) -> FitResult[PlackettLuce]:
    """The `PlackettLuce` distribution under which the rankings are likeliest.

    It takes Newton steps, by conjugate gradients that cost O(m n) time and memory each.

    Args:
      x: scores or ranks, `(m, n)`. A tie leaves the order of its items unknown.
      prior: the precision of a normal prior on each logit, which takes
        prior/2 · Σ logits² off the total log-likelihood. At any positive value, such as
        0.01, there is a maximum even if an item never wins or never loses.
      missing: what NaN means, which must be said if there is any: `"last"` for top-k
        ballots, or `"omit"` for matches and races among some of the items.
      sample_weight: `(m,)`, not negative, such as the number of voters for each row.
      descending: whether the largest value is the top.
      max_steps: the most Newton steps.
      tol: it stops once a step gains less than this in the objective; in proportion
        less if a row has under 1/10,000 of the weight.
      mesh: devices over which to split the rows.

    Returns:
      A `FitResult` with logits of mean 0. Its objective is the negative log-likelihood,
      with the prior's term, over the total weight. `converged` is false if rounding
      hides how two groups of items compare, as when their only link has a millionth
      of the weight; x64 cures that.

    Raises:
      ValueError: if there is no maximum. The error names the items at fault.

    Examples:
      >>> fit = jaxperm.distributions.fit_plackett_luce([[0, 1]] + 3 * [[1, 0]])
      >>> print(*(f"{p:.2f}" for p in jax.nn.softmax(fit.params.logits)))
      0.25 0.75

    References:
      Hunter, MM algorithms for generalized Bradley-Terry models, 2004.
    """
    max_steps = as_max_steps(max_steps)

    def run(
        mesh: Mesh | None, x: Any, sample_weight: Any, prior: Any, tol: Any
    ) -> FitResult[PlackettLuce]:
        sample = WeightedBallots.of(x, missing, sample_weight, descending, mesh)
        if mesh is None:
            sample = sample.replace(ballots=sample.ballots.trimmed())
        options = _as_options(sample, prior, tol)
        sample = with_a_maximum(sample, options[0], mesh)
        fit = functools.partial(
            _fit_plackett_luce, mesh, max_steps, _may_be_light(sample, options[0])
        )
        return in_forward_mode_only(fit, "log_prob", sample, *options)

    return meshes.call(run, mesh, x, sample_weight, prior, tol)


def fit_mixture(
    x: ArrayLike,
    num_components: int,
    *,
    family: Literal["mallows", "plackett_luce"],
    key: Array,
    num_starts: int = 20,
    prior: ArrayLike = 0.0,
    missing: Missing | None = None,
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    max_steps: int = 300,
    tol: ArrayLike = 1e-9,
    mesh: Mesh | None = None,
) -> FitResult[Mixture]:
    """The likeliest `Mixture` that EM finds from several starts.

    A step costs O(m n) for each Plackett-Luce component, and O(m n²) for each Mallows
    one. Outside `jit`, equal rows are merged first, so an election costs little.

    Args:
      x: scores or ranks, `(m, n)`. A tie leaves the order of its items unknown.
      num_components: at most the number of distinct rows of positive weight.
      family: `"mallows"` or `"plackett_luce"`.
      key: draws the starts, which lie near rows that are far apart.
      num_starts: EM finds a local maximum, so it is run this many times.
      prior: as in `fit_plackett_luce`, for each component of that family.
      missing: what NaN means: `"last"`; or for Plackett-Luce, `"omit"`.
      sample_weight: `(m,)`, not negative, such as the number of voters for each row.
      descending: whether the largest value is the top.
      max_steps: the most rounds for each start. A round is three steps of EM.
      tol: a start ends once a step gains less than this in the objective.
      mesh: devices over which to split the rows.

    Returns:
      The best start's `FitResult`, with the largest component first. Its objective is
      the mean negative log-likelihood, with the prior's term, and never rises beyond
      rounding. With no `prior`, an item may never win, or never lose, among the rows
      of a Plackett-Luce component. Its logit then has no limit, and `converged` is
      false.

    Examples:
      >>> fit = jaxperm.distributions.fit_mixture(
      ...     [[0, 1, 2], [2, 1, 0]], 2, family="mallows", key=jax.random.key(0),
      ...     sample_weight=[1, 3],
      ... )
      >>> log_weights, components = fit.params
      >>> print(f"{jnp.exp(log_weights[0]):.2f}", components.center[0])
      0.75 [2 1 0]

    References:
      Murphy and Martin, Mixtures of distance-based models for ranking data, 2003.
      Gormley and Murphy, Exploring voting blocs within the Irish electorate, 2008.
    """
    checks.check_option(family, "family", tuple(_FAMILIES))
    checks.check_key(key)
    count, max_steps = (
        checks.as_count(num_components, "num_components"),
        as_max_steps(max_steps),
    )
    starts = as_num_starts(num_starts)
    too_many = f"`num_components` is {count:,}, but `x` has fewer distinct rows."

    def run(
        mesh: Mesh | None, x: Any, sample_weight: Any, prior: Any, tol: Any, key: Any
    ) -> FitResult[Mixture]:
        read = _mallows_sample if family == "mallows" else WeightedBallots.of
        sample = read(x, missing, sample_weight, descending, mesh)
        if count > len(sample.weights):
            raise ValueError(too_many)
        options = _as_options(sample, prior, tol)
        if family == "mallows":
            fault = "`prior` must be 0 for the Mallows family, which has no logits."
            checks.raise_if(checks.on_host(options[0]) > 0, fault)
        else:
            sample = with_a_maximum(sample, options[0], mesh)
        models, enough = _starts(_FAMILIES[family], count, starts, sample, key)
        checks.raise_if(~enough, too_many)
        fit = functools.partial(_fit_mixture, mesh, max_steps)
        return in_forward_mode_only(fit, "log_prob", sample, models, *options)

    return meshes.call(run, mesh, x, sample_weight, prior, tol, key)


def _mallows_sample(
    x: ArrayLike,
    missing: Missing | None,
    sample_weight: ArrayLike | None,
    descending: bool,
    mesh: Mesh | None,
) -> WeightedBallots:
    def check_items(n: int) -> None:
        advice = "Fit a Plackett-Luce model."
        limits.check(n, _MOST_MALLOWS_ITEMS, "`x` has", "items", advice)

    Mallows._check_missing(missing)
    return WeightedBallots.of(x, missing, sample_weight, descending, mesh, check_items)


def _as_options(
    sample: WeightedBallots, prior: ArrayLike, tol: ArrayLike
) -> tuple[Array, Array]:
    dtype = sample.weights.dtype
    return checks.as_nonnegative_scalar(
        prior, "prior", dtype
    ), checks.as_nonnegative_scalar(tol, "tol", dtype)


def _may_be_light(sample: WeightedBallots, prior: Array) -> bool:
    if checks.is_traced(sample.weights, prior):
        return True
    weights, share, precision = map(
        checks.on_host, (sample.weights, sample.share, prior)
    )
    is_light = (weights > 0) & (weights < LIGHT_ROW)
    return bool(is_light.any() or 0 < float(precision) * float(share) < LIGHT_ROW)


@jax.jit(static_argnums=0)
def _fit_mallows(
    mesh: Mesh | None, sample: WeightedBallots, best: consensus.OrderingResult
) -> FitResult[Mallows]:
    model, loss = over_rows(_mallows.fit_lam, mesh, sample, best.ranks)
    proven = best.cost == best.bound
    return _marked(FitResult(model, proven, jnp.int32(1), loss[None]), sample)


@jax.jit(static_argnums=(0, 1, 2))
def _fit_plackett_luce(
    mesh: Mesh | None,
    max_steps: int,
    probe: bool,
    sample: WeightedBallots,
    prior: Array,
    tol: Array,
) -> FitResult[PlackettLuce]:
    def fit(rows: WeightedBallots, prior: Array, tol: Array) -> FitResult[PlackettLuce]:
        own, races = jnp.where(rows.weights > 0, rows.weights, 1).min(), Races.of(rows)
        lightest = lax.pmin(lax.stop_gradient(own), rows.axes)
        logits, converged, steps, before = maximize(
            races, races.n, prior, lightest, tol, max_steps, probe=probe
        )
        model, last = PlackettLuce(logits), objective(races, logits, prior)
        is_earlier = jnp.arange(1, max_steps + 1, dtype=jnp.int32) < steps
        return FitResult(
            model, converged, steps, jnp.where(is_earlier, jnp.roll(before, -1), last)
        )

    return _marked(over_rows(fit, mesh, sample, sample.per_voter(prior), tol), sample)


@jax.jit(static_argnums=(0, 1, 2))
def _starts(
    family: type[Family], count: int, starts: int, sample: WeightedBallots, key: Array
) -> tuple[Mixture, Array]:
    start = functools.partial(_em.start, family, lax.stop_gradient(sample), count)
    models, enough = lax.map(start, jax.random.split(key, starts))
    return models._replace(
        log_weights=jnp.where(enough.all(), models.log_weights, jnp.nan)
    ), enough.all()


@jax.jit(static_argnums=(0, 1))
def _fit_mixture(
    mesh: Mesh | None,
    max_steps: int,
    sample: WeightedBallots,
    models: Mixture,
    prior: Array,
    tol: Array,
) -> FitResult[Mixture]:
    def fit(
        rows: WeightedBallots, models: Mixture, prior: Array, tol: Array
    ) -> FitResult[Mixture]:
        results = lax.map(
            lambda model: _em.run(rows, model, prior, tol, max_steps), models
        )
        best = jnp.nan_to_num(results.history[:, -1], nan=jnp.inf).argmin()
        result = jax.tree.map(lambda leaf: leaf[best], results)
        if isinstance(models.components, Mallows):
            return result
        is_finite = (prior > 0) | _em.has_a_maximum(rows, result.params)
        return result._replace(converged=result.converged & is_finite)

    return _marked(
        over_rows(fit, mesh, sample, models, sample.per_voter(prior), tol), sample
    )


def _marked(result: FitResult[Model], sample: WeightedBallots) -> FitResult[Model]:
    """NaN and -1 throughout, if a traced value was bad."""
    good = jnp.isfinite(result.history[-1]) & jnp.isfinite(sample.weights[0])

    def mark(leaf: Array) -> Array:
        return jnp.where(
            good, leaf, jnp.nan if jnp.issubdtype(leaf.dtype, jnp.floating) else -1
        )

    params, history = jax.tree.map(mark, (result.params, result.history))
    return FitResult(params, result.converged & good, result.num_steps, history)
