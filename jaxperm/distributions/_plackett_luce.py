"""The Plackett-Luce distribution: its probabilities, its sampler and a Newton step."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.steps import accumulate
from jaxperm._base.sums import add_exactly, spread
from jaxperm._base.xla import look_up
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.votes import Missing
from jaxperm._learning.conjugate import conjugate_gradients
from jaxperm._sorting.sort import falling_order, sort
from jaxperm.distributions._ballots import Ballots, WeightedBallots, as_sample_shape

# A Newton step need not be exact: each one shrinks the error by about this much.
_STEP_TOLERANCE = 0.03
_PROBE_TOLERANCE = 1e-3
# The most that rounding may move the logits of a fit that is said to have converged.
_LARGEST_ERROR = 0.01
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
          x: scores or ranks, `(..., n)`, without ties. It broadcasts with `logits`.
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
        items, ranked = (
            jnp.broadcast_to(a, shape) for a in (ballots.items, ballots.is_ranked)
        )
        logits = (
            self.logits
            if self.logits.ndim == 1
            else jnp.broadcast_to(self.logits, shape)
        )
        logits = spread(logits, items)
        finite = jnp.isfinite(logits)
        bad = ~(finite | ballots.omit & ~ranked).all(axis=-1)
        logits, ranked = (
            jnp.moveaxis(a, -1, 0) for a in (jnp.where(finite, logits, 0), ranked)
        )
        losses = jax.nn.softplus(_log_odds(logits, ranked, ballots.omit))
        log_prob = -jnp.where(ranked, losses, 0).sum(axis=0)
        return log_prob * jnp.where(
            bad | jnp.broadcast_to(ballots.tied, bad.shape), jnp.nan, 1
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
        return newton_step(self, rows, prior)[:2]


def _log_odds(logits: Array, ranked: Array, omit: bool) -> Array:
    """For each position (the first axis), the log-odds of a later item instead."""
    # Minus infinity would put NaN into the gradient.
    nothing = jnp.finfo(logits.dtype).min / 4
    rivals = jnp.where(ranked, logits, nothing) if omit else logits
    later = jnp.concatenate([rivals[1:], jnp.full_like(rivals[:1], nothing)])
    return accumulate(jnp.logaddexp, later, reverse=True) - logits


def newton_step(
    model: PlackettLuce, rows: WeightedBallots, prior: Array
) -> tuple[PlackettLuce, Array, Array]:
    """Better logits of mean 0, their gain beyond rounding, and the old objective.

    Conjugate gradients find the step, at O(m n) each. Its length needs no comparison
    of nearly equal objectives: by the self-concordance of a softmax (Bach, 2010), a
    step of range R descends if it is shortened by log(1 + R) / R.
    """
    logits, ranked = model.logits, rows.ballots.is_ranked.T
    items, floats = rows.ballots.items.T, jnp.finfo(model.logits.dtype)

    def evaluate(logits: Array) -> tuple[Array, Array]:
        odds = _log_odds(look_up(logits, items), ranked, rows.ballots.omit)
        loss = rows.mean(jnp.where(ranked, jax.nn.softplus(odds), 0).sum(axis=0))
        return loss + PlackettLuce(logits)._penalty(prior), odds

    objective, odds = evaluate(logits)
    gradient, diagonal, solve = _newton_system(
        logits, odds, rows, prior, damping=float(floats.eps)
    )
    # Where floats allow, steps grow more exact, or they would miss a weak link.
    size = jnp.sqrt((gradient**2 / diagonal).sum())
    step = solve(-gradient, jnp.clip(size, 100 * floats.eps**0.5, _STEP_TOLERANCE))
    step = jnp.where(jnp.isfinite(step).all(), step - step.mean(), 0)
    extent = jnp.maximum(jnp.ptp(step), floats.eps)
    safe, gain = jnp.log1p(extent) / extent, -(gradient * step).sum() / 2

    # Far from the optimum, a longer step is often better.
    def too_long(length: Array) -> Array:
        return lax.cond(
            length > 2 * safe,
            lambda: (
                ~(evaluate(logits + length * step)[0] < objective - length * gain / 2)
            ),
            lambda: False,
        )

    length = lax.while_loop(too_long, lambda length: length / 2, jnp.ones_like(safe))
    logits += jnp.where(length > 2 * safe, length, safe) * step
    rounding = (diagonal * (floats.eps * (2 + jnp.abs(logits))) ** 2).sum()
    return PlackettLuce(logits - logits.mean()), jnp.abs(gain) - rounding, objective


def is_resolved(model: PlackettLuce, rows: WeightedBallots, prior: Array) -> Array:
    """Whether rounding errors in the gradient leave the best logits where they are.

    They do not if only rows of tiny weight link two groups of items.
    """
    ballots, logits = rows.ballots, model.logits
    by_position = look_up(logits, ballots.items.T)
    odds = _log_odds(by_position, ballots.is_ranked.T, ballots.omit)
    least = float(jnp.finfo(logits.dtype).eps) / _LARGEST_ERROR
    _, diagonal, solve = _newton_system(logits, odds, rows, prior, damping=least)
    # A step of inverse iteration, from an irregular start, finds the least curvature.
    waves = np.sin(np.arange(1, ballots.n + 1) ** 1.5).astype(logits.dtype)
    flattest = solve(diagonal * waves, _PROBE_TOLERANCE)
    return (diagonal * flattest * (waves - 2 * least * flattest)).sum() > 0


def _newton_system(
    logits: Array, odds: Array, rows: WeightedBallots, prior: Array, *, damping: float
) -> tuple[Array, Array, Callable[[Array, Array | float], Array]]:
    """The gradient, about the Hessian's diagonal, and a solver to a given tolerance."""
    floats = jnp.finfo(logits.dtype)
    gradient, diagonal, curvature = _derivatives(odds, rows)
    diagonal += prior + floats.tiny**0.5
    shares = diagonal / diagonal.sum()
    # Scaled, so that the solver's tolerance treats rare and common items alike.
    scale = lax.rsqrt(diagonal)

    def without_shift(slopes: Array) -> Array:
        """Adding a constant changes nothing, so rounding must not push that way."""
        return slopes - shares * slopes.sum()

    def hessian(v: Array) -> Array:
        pinned = diagonal * ((shares * v).sum() + damping * v)
        return curvature(v) + prior * (v - v.mean()) + pinned

    def solve(slopes: Array, tolerance: Any) -> Array:
        scaled = conjugate_gradients(
            lambda v: scale * hessian(scale * v),
            scale * without_shift(slopes),
            tolerance,
        )
        return scale * scaled

    return without_shift(gradient + prior * logits), diagonal, solve


def _derivatives(
    odds: Array, rows: WeightedBallots
) -> tuple[Array, Array, Callable[[Array], Array]]:
    """The gradient of the loss, about its Hessian's diagonal, and its Hessian.

    At each position the item there is chosen with chance `won`. A later item's chance
    is its own `won`, times the chances `passed` of the positions in between.
    """
    ballots = rows.ballots
    items, positions, ranked = ballots.items.T, ballots.positions.T, ballots.is_ranked.T
    present = ranked | (not ballots.omit)
    won, passed = (jnp.where(present, jax.nn.sigmoid(o), 0) for o in (-odds, odds))
    weights = jnp.where(ranked, rows.weights[None], 0)

    def from_earlier(amounts: Array) -> Array:
        """Σ over earlier positions, of their amount times this item's chance there."""
        through = _recurrence(passed, passed * amounts)
        return won * jnp.pad(through[:-1], [(1, 0), (0, 0)])

    def by_item(values: Array) -> Array:
        gathered = jnp.take_along_axis(
            values, positions.astype(jnp.uint32), 0, mode="promise_in_bounds"
        )
        return rows.sum(gathered.sum(axis=1))

    losses, upsets = from_earlier(weights), weights * passed

    def curvature(v: Array) -> Array:
        v = look_up(v, items)
        means = _recurrence(passed, won * v, reverse=True)
        return by_item(
            losses * v - from_earlier(weights * means) + weights * won * (v - means)
        )

    return by_item(losses - upsets), by_item(losses + upsets * won), curvature


def _recurrence(factors: Array, terms: Array, *, reverse: bool = False) -> Array:
    """y[t] = factors[t] · y[t - 1] + terms[t], along the first axis."""

    def combine(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        return a[0] * b[0], a[1] * b[0] + b[1]

    return accumulate(combine, (factors, terms), reverse=reverse)[1]


def find_outsiders(rows: WeightedBallots) -> tuple[Array, Array]:
    """The items that never beat the main group, and those that never lose to it.

    The likelihood has a maximum only if there are none (Ford, 1957). Wins through a
    chain of other items count.
    """
    ballots, counted = rows.ballots, rows.weights[:, None] > 0
    levels, n = ballots.levels, ballots.n
    present = counted & ((levels < ballots.lengths[:, None]) | (not ballots.omit))

    def beaten(levels: Array, members: Array) -> Array:
        """The items that some row puts after one of `members`."""
        top = jnp.where(present & members[None], levels, n).min(axis=1, keepdims=True)
        return rows.sum((present & (levels > top)).sum(axis=0, dtype=jnp.int32))

    sides = jnp.stack([-levels, levels])
    wins, losses = jax.vmap(beaten, (0, None))(sides, jnp.ones(n, bool))
    pivot = jnp.arange(n) == jnp.minimum(wins, losses).argmax()

    def grow(state: tuple[Array, Array]) -> tuple[Array, Array]:
        reached = state[0] | (jax.vmap(beaten)(sides, state[0]) > 0)
        return reached, (reached != state[0]).any() & ~reached.all()

    reached, _ = lax.while_loop(
        lambda s: s[1], grow, (jnp.stack([pivot, pivot]), jnp.bool_(True))
    )
    return ~reached[0], ~reached[1]
