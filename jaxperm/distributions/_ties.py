"""The chance that a tied group of items all come before the rest, in Plackett-Luce.

Let item i of the group have `odds` log(W / w_i), against a rest of total weight W. With
x_i = exp(s - odds_i), the chance is the integral over s of

    exp(s - exp(s)) · Π (1 - exp(-x_i)).

That is log-concave, so bisection finds where it matters, and the trapezoidal rule
converges geometrically there. Arrays are `(positions, rows)`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.steps import sum_over
from jaxperm._base.xla import Tree

# By the bytes of a float: how far the integrand's logarithm falls, and the nodes.
_RULES = {4: (15.0, 48), 8: (26.0, 112)}
# Larger odds are taken out of the integral, or they would round its shape away.
_HUGE = 20


class Groups(NamedTuple):
    """For each position, the last position of its tied group."""

    ends: Array

    @property
    def is_end(self) -> Array:
        return self.ends == lax.broadcasted_iota(self.ends.dtype, self.ends.shape, 0)

    def at_end(self, values: Array) -> Array:
        return values.ravel().at[self._places].get(mode="promise_in_bounds")

    def total_at_end(self, values: Array) -> Array:
        """Each group's sum at its last position, and 0 elsewhere."""
        sums = jnp.zeros_like(values.ravel()).at[self._places]
        return sums.add(values, mode="promise_in_bounds").reshape(values.shape)

    def total(self, values: Array) -> Array:
        return self.at_end(self.total_at_end(values))

    @property
    def _places(self) -> Array:
        rows = lax.broadcasted_iota(jnp.uint32, self.ends.shape, 1)
        return self.ends.astype(jnp.uint32) * self.ends.shape[1] + rows


class Slopes(NamedTuple):
    """A group's loss in its odds: the Hessian is about diag(bend) - shared sharedᵀ.

    That is exact for one item, or for equal ones, and is never too small.
    """

    slope: Array
    bend: Array
    shared: Array | None


def losses(odds: Array, groups: Groups | None) -> Array:
    """Each position's part of its group's negative log-chance."""

    def of_ties(groups: Groups) -> Array:
        rule = _Rule.of(odds, groups)
        log_sum = jnp.log(rule.sum(lambda weight, _: weight)) + rule.peak
        return jnp.where(odds > _HUGE, odds, 0) - jnp.where(groups.is_end, log_sum, 0)

    return _where_tied(of_ties, jax.nn.softplus(odds), odds, groups)


def slopes(odds: Array, groups: Groups | None) -> Slopes:
    """The derivatives of `losses`, which are moments under the integrand."""

    def of_ties(groups: Groups) -> Slopes:
        rule = _Rule.of(odds, groups)

        def terms(weight: Array, x: Array) -> list[Array]:
            q = x / jnp.expm1(x)
            bend = jnp.where(x < 0.01, x * (3 - x) / 6, q * (x + q - 1))
            # Less its value at the mode, so that the covariance keeps its digits.
            excess = groups.total(q) - jnp.expm1(rule.mode)
            return [weight * term for term in (1, q, bend, excess, q * excess)]

        mass, *sums = rule.sum(terms)
        slope, bend, excess, product = (total / mass for total in sums)
        covariance, tiny = product - slope * excess, jnp.finfo(odds.dtype).tiny
        # The second is the smaller, unless rounding would make the Hessian indefinite.
        variance = jnp.maximum(
            groups.total(covariance), groups.total(covariance**2 / (bend + tiny))
        )
        return Slopes(slope, bend, covariance * lax.rsqrt(variance + tiny))

    passed = jax.nn.sigmoid(odds)
    shared = None if groups is None else jnp.zeros_like(odds)
    alone = Slopes(passed, passed * jax.nn.sigmoid(-odds), shared)
    return _where_tied(of_ties, alone, odds, groups)


def _where_tied(
    of_ties: Callable[[Groups], Tree], alone: Tree, odds: Array, groups: Groups | None
) -> Tree:
    """Integrates only if some group needs it. One that has no rest does not."""
    if groups is None:
        return alone
    follows_tie = jnp.pad(~groups.is_end[:-1], [(1, 0), (0, 0)])
    tied = (~groups.is_end | follows_tie) & (odds > jnp.finfo(odds.dtype).min / 8)

    @jax.checkpoint
    def mixed() -> Tree:
        return jax.tree.map(lambda a, b: jnp.where(tied, a, b), of_ties(groups), alone)

    return lax.cond(_any(tied), mixed, lambda: alone)


@jax.custom_batching.custom_vmap
def _any(flags: Array) -> Array:
    """Over a mapped axis too, so that a `cond` on it still skips a branch."""
    return flags.any()


_any.def_vmap(lambda _size, _mapped, flags: (_any(flags), False))


class _Rule(NamedTuple):
    """For each group, the stretch of s that matters, and its top."""

    odds: Array
    groups: Groups
    bounds: Array
    mode: Array
    peak: Array

    @classmethod
    def of(cls, odds: Array, groups: Groups) -> "_Rule":
        fixed, n, depth = lax.stop_gradient(odds), len(odds), _RULES[odds.itemsize][0]
        zeros = jnp.zeros_like(fixed)

        def last_where(
            holds: Callable[[Array], Array], start: Array, end: Array
        ) -> Array:
            def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
                middle = (ends[0] + ends[1]) / 2
                inside = holds(middle)
                return jnp.where(inside, middle, ends[0]), jnp.where(
                    inside, ends[1], middle
                )

            # The peak narrows as the root of the group's size.
            return lax.fori_loop(0, 6 + n.bit_length() // 2, halve, (start, end))[1]

        def rises(s: Array) -> Array:
            x = _log_integrand(s, fixed, groups)[1]
            return groups.total(x / jnp.expm1(x)) > jnp.expm1(s)

        mode = last_where(rises, zeros, zeros + math.log(n + 1))
        peak = _log_integrand(mode, fixed, groups)[0]
        bounds = last_where(
            jax.vmap(lambda s: _log_integrand(s, fixed, groups)[0] > peak - depth),
            jnp.stack([mode, mode]),
            jnp.stack([zeros - depth - 1, zeros + math.log(2 * (n + depth))]),
        )
        return cls(odds, groups, bounds, mode, peak)

    def sum(self, terms: Callable[[Array, Array], Tree]) -> Tree:
        """Adds up `terms` of each node's weight, over exp(peak), and its x."""
        nodes = _RULES[self.odds.itemsize][1]
        width = (self.bounds[1] - self.bounds[0]) / nodes

        def at(node: Array) -> Tree:
            value, x = _log_integrand(
                self.bounds[0] + node * width, self.odds, self.groups
            )
            return terms(width * jnp.exp(value - self.peak), x)

        return sum_over(at, jnp.arange(nodes, dtype=width.dtype) + 0.5)


def _log_integrand(s: Array, odds: Array, groups: Groups) -> tuple[Array, Array]:
    """The integrand's logarithm plus any huge odds; and x."""
    reach = _RULES[odds.itemsize][0] + 5
    is_clipped = s - odds < -reach
    log_x = jnp.where(is_clipped, -reach, jnp.minimum(s - odds, reach))
    x = jnp.exp(log_x)
    factors = jnp.log(-jnp.expm1(-x)) + jnp.where(
        odds > _HUGE, s - log_x, jnp.where(is_clipped, s - odds + reach, 0)
    )
    return s - jnp.exp(s) + groups.total(factors), x
