"""The Mallows distribution: its probabilities, its sampler and its best parameters."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm import consensus
from jaxperm._base.choices import choose
from jaxperm._base.steps import ceil_div
from jaxperm._base.sums import spread, sum_by
from jaxperm._base.xla import gather_rows, look_up
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders, to_orders
from jaxperm._inputs.votes import Missing
from jaxperm._orders.preferences import count_preferences
from jaxperm._pairs.count.dispatch import count_pairs
from jaxperm._sorting.sort import sort
from jaxperm.distributions._ballots import Ballots, WeightedBallots, as_sample_shape

# Any ranking but the centre then has a probability that float64 cannot add to 1.
LARGEST_FITTED_LAM = 50.0
_SMALLEST_FITTED_LAM = 2.0**-60
_BISECTIONS = 64
_MOST_ITEMS_INSERTED_IN_TURN = 128


class Mallows(NamedTuple):
    """P(σ) ∝ exp(-lam · d), where d is the `kendall_distance` from σ to `center`.

    Its fields are checked when it is used. It is differentiable in `lam`; to give the
    whole of it to `jax.grad` or Optax, write `center` in floats.

    Attributes:
      center: the likeliest ranking, `(n,)`: ranks, or any values without ties.
      lam: a scalar ≥ 0. At 0 all rankings are equally likely.

    Examples:
      >>> model = jaxperm.distributions.Mallows(jnp.array([2, 0, 1]), 0.5)
      >>> x = [[2, 0, 1], [jnp.nan, 0, jnp.nan]]
      >>> print(*(f"{p:.3f}" for p in jnp.exp(model.log_prob(x, missing="last"))))
      0.315 0.506
      >>> model.sample(jax.random.key(0), (10,)).shape
      (10, 3)

    References:
      Mallows, Non-null ranking models, 1957.
      Fligner and Verducci, Distance based ranking models, 1986.
    """

    center: Array
    lam: Array

    def log_prob(
        self, x: ArrayLike, *, missing: Missing | None = None, descending: bool = False
    ) -> Array:
        """The log-probability of each ranking, in O(n log n).

        Args:
          x: scores or ranks, `(..., n)`. A row with ties has the probability of all the
            orders that break them.
          missing: `"last"` makes a row with NaN a top-k ballot, with the probability
            of all its completions together. No closed form is known for `"omit"`.
          descending: whether the largest value of `x` is the top.

        Returns:
          Floats, `(...)`. Under `jit`, a bad value gives NaN.
        """
        model = self._checked(x=x)
        self._check_missing(missing)
        return model._log_prob(
            Ballots.of(x, self, len(model.center), missing, descending)
        )

    def sample(self, key: Array, shape: int | tuple[int, ...] = ()) -> Array:
        """Exact draws as 0-based integer ranks, `(*shape, n)`, in O(n log² n) each."""
        model = self._checked()
        return model._sample(key, as_sample_shape(key, shape, model.center.shape))

    def log_normalizer(self) -> Array:
        """The logarithm of Σ exp(-lam · d) over all n! rankings, in O(n)."""
        model = self._checked()
        return _stages(model.lam, len(model.center))[0].sum()

    def mean_distance(self) -> Array:
        """The expected `kendall_distance` from a draw to the centre, in O(n)."""
        model = self._checked()
        return _stages(model.lam, len(model.center))[1].sum()

    def _checked(self, stacked: bool = False, x: ArrayLike | None = None) -> "Mallows":
        """With 0-based ranks for a centre. A bad traced value makes `lam` NaN."""
        center, lam = (
            doors.samples(self.center, "center"),
            checks.as_array(self.lam, "lam"),
        )
        if center.ndim != 1 + stacked or lam.shape != center.shape[:-1]:
            wanted = "(k, n) and (k,) in a mixture" if stacked else "(n,) and ()"
            raise ValueError(
                f"`center` and `lam` must have shapes {wanted}, but have "
                f"{center.shape} and {lam.shape}. Use `jax.vmap` for several models."
            )
        checks.raise_if(
            ~(checks.on_host(lam) >= 0), "`lam` must not be negative or NaN."
        )
        lam = checks.as_floats(lam, checks.float_dtype(self.lam, x))
        model, has_ties = _canonical(to_orders(center), lam)
        checks.raise_if(has_ties, "`center` must rank every item, with no ties or NaN.")
        return model

    @staticmethod
    def _check_missing(missing: Missing | None) -> None:
        if isinstance(missing, str) and missing == "omit":
            raise ValueError(
                "`missing` must be 'last' for a Mallows distribution, which has no "
                "closed form for an order of some items. Plackett-Luce takes 'omit'."
            )

    @property
    def _item_shape(self) -> tuple[int, ...]:
        return self.center.shape

    @jax.jit
    def _log_prob(self, ballots: Ballots) -> Array:
        distance = _discordant(ballots, self.center, self.lam)
        stages = _stages(self.lam, ballots.n)[0]
        by_length = jnp.pad(stages.cumsum(), (1, 0))
        log_prob = -self.lam * distance - look_up(by_length, ballots.lengths)
        if ballots.ends is not None:  # Each tied group adds its own normaliser.
            log_prob += spread(stages[::-1], ballots.tied_later).sum(axis=-1)
        return jnp.where(ballots.bad, jnp.nan, log_prob)

    @functools.partial(jax.jit, static_argnums=2)
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        """The fields may also have a value for each draw."""
        n, count = self.center.shape[-1], math.prod(shape)
        lam = jnp.broadcast_to(self.lam, shape).reshape(count)
        ranks = _insert(_skips(key, lam, n)).reshape(*shape, n)
        ranks = gather_rows(ranks, jnp.broadcast_to(self.center, ranks.shape))
        return jnp.where(jnp.isnan(lam).reshape(*shape, 1), -1, ranks).astype(int)

    # What `fit_mixture` needs of a family.

    @classmethod
    def _near(cls, positions: Array) -> "Mallows":
        # A centre moves in jumps, so it must start with the rows near it alone.
        center = sort(to_orders(positions), "position")[0].astype(int)
        return cls(center, jnp.asarray(16 / len(center), positions.dtype))

    def _penalty(self, prior: Array) -> Array:
        return jnp.zeros_like(self.lam)

    def _feasible(self) -> "Mallows":
        return self._replace(lam=self.lam.clip(0, LARGEST_FITTED_LAM))

    def _nudged(self, rows: WeightedBallots, chances: Array) -> tuple["Mallows", Array]:
        """The best swap of neighbours in the centre, and what each row's log gains.

        EM alone seldom moves a centre, since it favours the rows that agree with it.
        So a swap is judged by the mixture's own likelihood, for which `chances` says
        how much of each row this component explains.
        """
        levels = rows.ballots.levels[:, jnp.argsort(self.center)]
        # The first column stands for no swap.
        added = jnp.sign(jnp.diff(levels, prepend=levels[:, :1]))
        worse, better = (
            jnp.log1p(chances * jnp.expm1(change))[:, None]
            for change in (-self.lam, self.lam)
        )
        gains = jnp.where(added > 0, worse, jnp.where(added < 0, better, 0))
        gains, rounding = rows.mean(gains), rows.mean(abs(gains))
        place = (gains - 8 * jnp.finfo(gains.dtype).eps * rounding).argmax()
        moved = (place > 0) & ((self.center == place) | (self.center == place - 1))
        center = jnp.where(moved, 2 * place - 1 - self.center, self.center)
        return self._replace(center=center), -self.lam * added[:, place].astype(
            gains.dtype
        )

    def _improved(self, rows: WeightedBallots, prior: Array) -> tuple["Mallows", Array]:
        """Better parameters for these rows, and about how much they gain."""
        p, stages = _statistics(rows)
        found = consensus.linear_ordering(
            p, start=self.center, num_starts=1, num_kicks=0
        )
        lam = _best_lam(found.cost, stages)
        old, new = (c[:, None] > c[None] for c in (self.center, found.ranks))
        saved = jnp.where(old & ~new, p - p.T, 0).sum()
        expected = _expected_distance(self.lam, stages)
        gain = (
            self.lam * saved + jnp.abs((expected - found.cost) * (lam - self.lam)) / 2
        )
        return Mallows(found.ranks, lam), gain


def fit_lam(rows: WeightedBallots, center: Array) -> tuple[Mallows, Array]:
    """The best model with this centre, and its mean negative log-likelihood."""
    ballots, like = rows.ballots, rows.weights
    distance = rows.mean(_discordant(ballots, center, like))
    stages = _shares_of_stages(rows)
    lam = _best_lam(distance, stages)
    loss = lam * distance + (stages * _stages(lam, ballots.n)[0]).sum()
    return Mallows(center, lam), loss


def _statistics(rows: WeightedBallots) -> tuple[Array, Array]:
    """All that the likelihood needs: the preferences, and the stages that count."""
    p = rows.sum(count_preferences(rows.ballots.levels, rows.weights, None))
    return p, _shares_of_stages(rows)


def _shares_of_stages(rows: WeightedBallots) -> Array:
    """How often each of `_stages` counts. A tied group takes its own last ones off."""
    ballots = rows.ballots
    shares = rows.mean(ballots.is_ranked.astype(rows.weights.dtype))
    if ballots.ends is None:
        return shares
    later = ballots.tied_later
    weights = jnp.where(later > 0, rows.weights[:, None], 0)
    return shares - rows.sum(sum_by(later.ravel(), weights.ravel(), ballots.n))[::-1]


def _expected_distance(lam: Array, stages: Array) -> Array:
    return (stages * _stages(lam, len(stages))[1]).sum()


def _best_lam(distance: Array, stages: Array) -> Array:
    """The `lam` that expects this mean distance, by bisection of its logarithm."""

    def halve(_: int, ends: Array) -> Array:
        middle = jnp.sqrt(ends[0] * ends[1])
        too_large = _expected_distance(middle, stages) <= distance
        return ends.at[too_large.astype(int)].set(middle)

    ends = jnp.array([_SMALLEST_FITTED_LAM, LARGEST_FITTED_LAM], distance.dtype)
    low, high = lax.fori_loop(0, _BISECTIONS, halve, ends)
    return jnp.where(low > _SMALLEST_FITTED_LAM, high, 0) + 0 * distance


@jax.jit
def _canonical(center: Orders, lam: Array) -> tuple[Mallows, Array]:
    ranks, start = sort(center, "position", "group_start_by_item")
    has_ties = (ranks != start).any(axis=-1) | center.has_nan
    # Capped, so that an infinite `lam` times any distance is finite.
    capped = jnp.minimum(lam, float(jnp.finfo(lam.dtype).max) / ranks.shape[-1] ** 2)
    return Mallows(
        ranks, capped * jnp.where((lam >= 0) & ~has_ties, 1, jnp.nan)
    ), has_ties


@jax.jit(static_argnums=1)
def _stages(lam: Array, n: int) -> tuple[Array, Array]:
    """For each position, the log-normaliser and the mean of the items that it skips.

    Position j takes the v-th best of the n - j items that are left with weight
    exp(-lam · v), and the v add up to the distance. Sums of these positive terms keep
    their digits at every `lam`, unlike the quotient for a geometric series.
    """
    skips = jnp.arange(1, n, dtype=lam.dtype)
    weights = jnp.exp(-lam * skips)
    others, moment = (
        jnp.pad(t.cumsum(), (1, 0))[::-1] for t in (weights, skips * weights)
    )
    return jnp.log1p(others), moment / (1 + others)


def _discordant(ballots: Ballots, center: Array, like: Array) -> Array:
    """The pairs that each row and the centre put in opposite orders."""
    sides = Orders(ballots.levels.reshape(-1, ballots.n)), Orders(center[None])
    if ballots.n <= 2**16:
        whole = count_pairs(*sides, "discordant", jnp.dtype("int32")).gram
        return whole.reshape(ballots.lengths.shape).astype(like.dtype)
    # The count would not fit. A distance adds a quarter for each tied pair.
    distance = count_pairs(*sides, "distance", like.dtype).gram
    tail = (ballots.n - ballots.lengths).astype(like.dtype)
    tied = tail * (tail - 1) / 2 + ballots.tied_later.sum(axis=-1, dtype=like.dtype)
    return distance.reshape(tail.shape) - tied / 4


def _skips(key: Array, lam: Array, n: int) -> Array:
    """`(n, draws)`: how many of the j items before it the centre's item j overtakes."""
    choices, lam = jnp.arange(1, n + 1, dtype=lam.dtype)[:, None], lam[None]
    uniform = jax.random.uniform(key, (n, lam.size), lam.dtype)
    geometric = -jnp.log1p(uniform * jnp.expm1(-lam * choices)) / lam
    skips = jnp.where(lam * n > jnp.finfo(lam.dtype).eps, geometric, uniform * choices)
    return jnp.minimum(skips, choices - 1).astype(jnp.int32)


def _insert(skips: Array) -> Array:
    """`(draws, n)` ranks, from inserting each item j at position j - skips[j]."""
    n, draws = skips.shape
    most = choose("inserted_in_turn", _MOST_ITEMS_INSERTED_IN_TURN)
    groups = 1 << (ceil_div(n, most) - 1).bit_length()
    size = ceil_div(n, groups)
    # Extra items go to the end, where they move nothing.
    skips = jnp.pad(skips, [(0, groups * size - n), (0, 0)])
    places = (jnp.arange(len(skips), dtype=jnp.int32)[:, None] - skips).reshape(
        groups, size, draws
    )
    turns = jnp.arange(size, dtype=jnp.int32)[None, :, None]

    def insert(turn: Array, ranks: Array) -> Array:
        place = lax.dynamic_slice_in_dim(places, turn, 1, axis=1)
        return ranks + ((turns < turn) & (ranks >= place)).astype(jnp.int32)

    # First within each group of items, and then the groups two by two.
    ranks = lax.fori_loop(jnp.int32(1), jnp.int32(size), insert, places).transpose(
        2, 0, 1
    )
    count_below = functools.partial(jnp.searchsorted, side="right")
    while ranks.shape[1] > 1:
        early, late = ranks[:, ::2], ranks[:, 1::2]
        # How many of the earlier items stand before each late one, in rising order.
        room = jnp.sort(late) - lax.broadcasted_iota(jnp.int32, late.shape, 2)
        early += jax.vmap(jax.vmap(count_below))(room, early).astype(jnp.int32)
        ranks = jnp.concatenate([early, late], axis=-1)
    return ranks[:, 0, :n]
