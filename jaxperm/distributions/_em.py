"""EM for a mixture, sped up by extrapolation (SQUAREM; Varadhan and Roland, 2008)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxperm._learning.logits import find_outsiders
from jaxperm._learning.loops import converge
from jaxperm._learning.params import FitResult
from jaxperm._seeds import spread_out
from jaxperm.distributions._ballots import WeightedBallots
from jaxperm.distributions._mallows import Mallows
from jaxperm.distributions._mixture import Family, Mixture
from jaxperm.distributions._races import Races

_GROWTH = 4
_LEAST_CHANCE = 1e-4


class _Step(NamedTuple):
    """A mixture, with its objective, the next mixture, and about what that gains."""

    model: Mixture
    objective: Array
    improved: Mixture
    gain: Array


def start(
    family: type[Family], sample: WeightedBallots, count: int, key: Array
) -> tuple[Mixture, Array]:
    """Components near rows that are far apart, and whether there are that many."""
    ballots, weights, n = sample.ballots, sample.weights, sample.ballots.n
    lengths, levels = (
        a.astype(weights.dtype) for a in (ballots.lengths[:, None], ballots.levels)
    )
    if ballots.omit:
        positions = jnp.where(levels < lengths, (levels + 0.5) * n / lengths, n / 2)
    else:
        positions = jnp.where(levels < lengths, levels + 0.5, (lengths + n) / 2)

    def squared_distances(row: Array) -> Array:
        # An omitted item stands in the middle, but differs from one ranked there.
        absent = levels == lengths
        differs = (absent != absent[row][None]).astype(positions.dtype)
        return ((positions - positions[row][None]) ** 2 + differs).sum(axis=1)

    seeds, enough = spread_out(key, weights, squared_distances, count)
    # The mean breaks the ties among a ballot's unranked items.
    near = positions[seeds] + (weights[:, None] * positions).sum(
        axis=0, keepdims=True
    ) / (2 * n)
    return Mixture(
        jnp.zeros(count, weights.dtype), jax.vmap(family._near)(near)
    ), enough


def run(
    rows: WeightedBallots, model: Mixture, prior: Array, tol: Array, max_steps: int
) -> FitResult[Mixture]:
    """Rounds of three EM steps, the last from a point that the first two aim at."""
    eps = jnp.finfo(tol.dtype).eps

    def one_round(
        state: tuple[_Step, Array],
    ) -> tuple[tuple[_Step, Array], Array, Array]:
        # A loop, so that the step is compiled once.
        def phase(
            number: Array, state: tuple[_Step, _Step, Array]
        ) -> tuple[_Step, _Step, Array]:
            earlier, last, reach = state
            aim, length = _extrapolate(earlier.model, last.model, last.improved, reach)
            leaps = number == 1
            step = _step(rows, optax.tree.where(leaps, aim, last.improved), prior)
            keep = ~leaps | (step.objective <= last.objective * (1 + 2 * eps))
            grown = jnp.where(length < reach, reach, _GROWTH * reach)
            shrunk = jnp.maximum(length / _GROWTH, 1)
            reach = jnp.where(leaps, jnp.where(keep, grown, shrunk), reach)
            return last, optax.tree.where(keep, step, last), reach

        _, last, reach = lax.fori_loop(0, 3, phase, (state[0], *state))
        done = last.gain <= tol + (4 * eps * last.objective) ** 2
        return (last, reach), last.objective, done

    zero = jnp.zeros_like(tol)
    result = converge(
        one_round, (_Step(model, zero, model, zero), zero + 1), max_steps, tol.dtype
    )
    found = result.params[0].model
    order = jnp.argsort(-found.log_weights)
    return result._replace(params=jax.tree.map(lambda leaf: leaf[order], found))  # type: ignore[return-value]


def has_a_maximum(rows: WeightedBallots, model: Mixture) -> Array:
    """Whether each Plackett-Luce component has one, on the rows that it explains."""

    def has_outsiders(chances: Array) -> Array:
        own = jnp.where(chances > _LEAST_CHANCE, rows.weights, 0)
        return find_outsiders(Races.of(rows.replace(weights=own))).any()

    chances = jax.nn.softmax(model._joint(rows.ballots), axis=0)
    return ~lax.map(has_outsiders, chances).any()


def _step(rows: WeightedBallots, model: Mixture, prior: Array) -> _Step:
    def nudge(joint: Array, both: tuple[Array, Mallows]) -> tuple[Array, Mallows]:
        number, component = both
        chances = jax.nn.softmax(joint, axis=0)[number]
        component, change = component._nudged(rows, chances)
        return joint.at[number].add(change), component

    joint = given = model._joint(rows.ballots)
    if isinstance(model.components, Mallows):
        joint, nudged = lax.scan(
            nudge, joint, (jnp.arange(len(joint)), model.components)
        )
        model = model._replace(components=nudged)
    log_prob = jax.nn.logsumexp(joint, axis=0)
    # The floor keeps an empty component finite.
    chances = jnp.fmax(
        jnp.exp(joint - log_prob[None]), jnp.finfo(joint.dtype).tiny ** 0.5
    )

    def improve(
        component: Family, chances: Array
    ) -> tuple[Family, Array, Array, Array]:
        share = rows.mean(chances)
        own = rows.replace(weights=rows.weights * chances / share)
        better, gain = component._improved(own, prior / share)
        return better, share, share * gain, component._penalty(prior)

    # In turn, which needs the memory of one, and lets each stop its own solver.
    components, shares, gains, penalties = lax.map(
        lambda both: improve(*both), (model.components, chances)
    )
    before = jax.nn.softmax(model.log_weights)
    gain = gains.sum() + ((shares - before) ** 2 / (shares + before)).sum()
    gain += rows.mean(jnp.abs(joint - given).sum(axis=0))
    objective = penalties.sum() - rows.mean(log_prob)
    return _Step(model, objective, Mixture(jnp.log(shares), components), gain)


def _extrapolate(
    first: Mixture, second: Mixture, third: Mixture, reach: Array
) -> tuple[Mixture, Array]:
    """Where three iterates are heading, at most `reach` steps on; and how many."""

    def reals(model: Mixture) -> Mixture:
        return jax.tree.map(
            lambda leaf: leaf if leaf.dtype == reach.dtype else jnp.zeros_like(reach),
            model,
        )

    change = optax.tree.sub(reals(second), reals(first))
    bend = optax.tree.sub(optax.tree.sub(reals(third), reals(second)), change)
    length = jnp.fmin(
        jnp.fmax(optax.tree.norm(change) / optax.tree.norm(bend), 1), reach
    )

    def move(start: Array, last: Array, change: Array, bend: Array) -> Array:
        # A Mallows centre is no real number, and stays as it last was.
        return (
            start + 2 * length * change + length**2 * bend
            if last.dtype == reach.dtype
            else last
        )

    aim = jax.tree.map(move, first, third, change, bend)
    return aim._replace(components=aim.components._feasible()), length
