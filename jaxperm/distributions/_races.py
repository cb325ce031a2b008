"""The Plackett-Luce likelihood of many ballots, and its derivatives.

Arrays are by position, `(positions, rows)`, and go through in parts that stay in cache.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from jaxperm._base.rows import over_rows
from jaxperm._base.steps import accumulate, even_size, in_parts, sum_over
from jaxperm._base.xla import Tree, look_up
from jaxperm._inputs import checks
from jaxperm._learning.logits import Quadratic, find_outsiders, refuse_outsiders
from jaxperm.distributions import _ties
from jaxperm.distributions._ballots import WeightedBallots
from jaxperm.distributions._ties import Groups

_ENTRIES_IN_A_PART, _MOST_PARTS = 2**18, 64


def log_odds(
    logits: Array, ranked: Array, omit: bool, groups: Groups | None
) -> tuple[Array, Array]:
    """For each position, the log-odds of any later item; and of one after its group."""
    # Minus infinity would put NaN into the gradient.
    nothing = jnp.finfo(logits.dtype).min / 4
    rivals = jnp.where(ranked, logits, nothing) if omit else logits
    later = jnp.concatenate([rivals[1:], jnp.full_like(rivals[:1], nothing)])
    later = accumulate(jnp.logaddexp, later, reverse=True)
    return later - logits, (later if groups is None else groups.at_end(later)) - logits


class _Part(NamedTuple):
    items: Array
    positions: Array | None  # None for ballots that list only the items that took part
    groups: Groups | None
    lengths: Array
    weights: Array

    @property
    def places(self) -> Array:
        return lax.broadcasted_iota(jnp.int32, self.items.shape, 0)

    @property
    def ranked(self) -> Array:
        return self.places < self.lengths[None]


class Races(NamedTuple):
    """A `Likelihood`, for use under `jit`."""

    rows: WeightedBallots
    parts: _Part

    @classmethod
    def of(cls, rows: WeightedBallots) -> "Races":
        ballots, (m, k) = rows.ballots, rows.ballots.items.shape
        size = even_size(m, max(_ENTRIES_IN_A_PART // k, m // _MOST_PARTS))
        dtype = np.min_scalar_type(ballots.n)

        def by_position(leaf: Array) -> Array:
            return in_parts(leaf.astype(dtype), size, fill=0).mT

        positions = ballots.positions if k == ballots.n else None
        groups = None if ballots.ends is None else Groups(ballots.ends)
        tables = jax.tree.map(by_position, (ballots.items, positions, groups))
        lengths, weights = in_parts((ballots.lengths, rows.weights), size, fill=0)
        return cls(rows, _Part(tables[0], tables[1], tables[2], lengths, weights))

    @property
    def n(self) -> int:
        return self.rows.ballots.n

    def loss(self, params: Array) -> Array:
        return self._sum(lambda part: _loss(part, self._odds(part, params)[1]))

    def extent(self, step: Array) -> Array:
        return jnp.ptp(step)

    def near(self, params: Array) -> Quadratic:
        """The loss of a group depends on its items' odds against the rest after it.

        At each position the item there is chosen with chance `won`. A later item's
        chance is its own `won`, times the chances `passed` of the positions in between.
        """

        def first(part: _Part) -> tuple[Any, Any]:
            odds, against_rest = self._odds(part, params)
            chain = self._chain(part, odds)
            slopes = chain.weighted(_ties.slopes(against_rest, part.groups))
            losses = chain.from_earlier(slopes.slope)
            by_item = losses - slopes.slope, losses + slopes.bend
            sums = _loss(part, against_rest), *(self._by_item(part, a) for a in by_item)
            return sums, (odds, losses, part.groups and slopes)

        sums, kept = _map(first, self.parts)

        def curvature(v: Array) -> Array:
            def term(part: _Part, odds: Array, losses: Array, slopes: Any) -> Array:
                chain, own = self._chain(part, odds), look_up(v, part.items)
                slope, bend, shared = slopes or chain.weighted(_ties.slopes(odds, None))
                rest = chain.mean_of_rest(own)
                direct = bend * (own - rest)
                if part.groups is not None and shared is not None:
                    weights = jnp.where(part.weights > 0, part.weights, 1)[None]
                    direct -= (
                        shared / weights * part.groups.total(shared * (own - rest))
                    )
                return self._by_item(
                    part,
                    direct + losses * own - chain.from_earlier(direct + slope * rest),
                )

            return self._sum(term, *kept)

        loss, gradient, diagonal = self.rows.sum([s.sum(axis=0) for s in sums])
        return Quadratic(loss, gradient, diagonal, curvature)

    def beaten(self, direction: Array, members: Array) -> Array:
        def term(part: _Part) -> Array:
            levels = part.places if part.groups is None else part.groups.ends
            levels = direction * jnp.minimum(
                levels.astype(jnp.int32), part.lengths[None]
            )
            present = self._present(part) & (part.weights[None] > 0)
            is_member = present & look_up(members, part.items)
            top = jnp.where(is_member, levels, self.n).min(axis=0, keepdims=True)
            return self._by_item(part, (present & (levels > top)).astype(jnp.int32))

        return self._sum(term)

    def _odds(self, part: _Part, logits: Array) -> tuple[Array, Array]:
        by_position = look_up(logits, part.items)
        return log_odds(by_position, part.ranked, self.rows.ballots.omit, part.groups)

    def _present(self, part: _Part) -> Array:
        return part.ranked | (not self.rows.ballots.omit)

    def _chain(self, part: _Part, odds: Array) -> "_Chain":
        present = self._present(part)
        won, passed = (jnp.where(present, jax.nn.sigmoid(o), 0) for o in (-odds, odds))
        return _Chain(part, won, passed)

    def _by_item(self, part: _Part, values: Array) -> Array:
        if part.positions is None:
            return jnp.zeros_like(values, shape=self.n).at[part.items].add(values)
        places = part.positions.astype(jnp.uint32)
        gathered = jnp.take_along_axis(values, places, 0, mode="promise_in_bounds")
        return gathered.sum(axis=1, dtype=values.dtype)

    def _sum(self, term: Callable[..., Array], *more: Any) -> Array:
        return self.rows.sum(sum_over(lambda one: term(*one), (self.parts, *more)))


class _Chain(NamedTuple):
    part: _Part
    won: Array
    passed: Array

    def weighted(self, tree: Tree) -> Tree:
        ranked, weights = self.part.ranked, self.part.weights[None]
        return jax.tree.map(lambda leaf: jnp.where(ranked, weights * leaf, 0), tree)

    def from_earlier(self, amounts: Array) -> Array:
        """Σ over earlier groups of their amounts, times its share of the rest."""
        if self.part.groups is not None:
            amounts = self.part.groups.total_at_end(amounts)
        through = _recurrence(self.passed, amounts)
        return self.won * jnp.pad(through[:-1], [(1, 0), (0, 0)])

    def mean_of_rest(self, values: Array) -> Array:
        means = _recurrence(self.passed, self.won * values, reverse=True)
        means = jnp.pad(means[1:], [(0, 1), (0, 0)])
        return means if self.part.groups is None else self.part.groups.at_end(means)


def _loss(part: _Part, odds: Array) -> Array:
    losses = jnp.where(part.ranked, _ties.losses(odds, part.groups), 0).sum(axis=0)
    return jnp.where(part.weights == 0, 0, part.weights * losses).sum()


def _map(function: Callable[[_Part], Tree], parts: _Part) -> Tree:
    if len(parts.items) > 1:
        return lax.map(function, parts)
    only = function(jax.tree.map(lambda leaf: leaf[0], parts))
    return jax.tree.map(lambda leaf: leaf[None], only)


def _recurrence(factors: Array, terms: Array, *, reverse: bool = False) -> Array:
    """y[t] = factors[t] · y[t - 1] + terms[t], along the first axis."""

    def combine(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        return a[0] * b[0], a[1] * b[0] + b[1]

    return accumulate(combine, (factors, terms), reverse=reverse)[1]


def with_a_maximum(
    sample: WeightedBallots, prior: Array, mesh: Mesh | None
) -> WeightedBallots:
    """Refuses data whose likelihood has no maximum; if traced, gives NaN weights."""
    if not checks.is_traced(prior) and checks.on_host(prior) > 0:
        return sample
    weights, outsiders = _check_maximum(mesh, sample, prior)
    if checks.is_traced(weights):
        return sample.replace(weights=weights)
    refuse_outsiders(outsiders)
    return sample


@jax.jit(static_argnums=0)
def _check_maximum(
    mesh: Mesh | None, sample: WeightedBallots, prior: Array
) -> tuple[Array, Array]:
    outsiders = over_rows(lambda rows: find_outsiders(Races.of(rows)), mesh, sample)
    return jnp.where(outsiders.any() & (prior == 0), jnp.nan, sample.weights), outsiders
