"""Sums of a smooth sign over all pairs of a sorted list, in O(n log n).

The logistic sign is a short sum of exponentials, each of which is one running sum. The
uniform sign is a quadratic within one width, which running moments give. A derivative
is another such sum, so each is as accurate as the first.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from numpy.polynomial import Chebyshev, Polynomial

from jaxperm._base import floats
from jaxperm._base.linear import linear
from jaxperm._base.steps import ceil_div
from jaxperm._base.xla import positions_like, scatter_rows, take_rows, vary_with
from jaxperm._inputs.scales import scaled_down

# At this many widths, both smooth signs are ±1 even in float64.
SATURATED = 64
_BLOCK = 32

# Sums over some items, `(terms, items)` each, as seen from one value.
_State: TypeAlias = list[Array]


class Curve(NamedTuple):
    """t^power times the derivative of this order of the smooth sign g, at t."""

    logistic: bool
    order: int = 0
    power: int = 0

    @property
    def parity(self) -> int:
        return 1 if (self.order + self.power) % 2 else -1

    def slope(self, times_t: bool = False) -> list[tuple[int, "Curve"]]:
        """Its derivative, or t times that, as multiples of other curves."""
        power = self.power + times_t
        terms = [(1, Curve(self.logistic, self.order + 1, power))]
        return terms + [(self.power, self._replace(power=power - 1))] * (self.power > 0)


class SortedList(NamedTuple):
    """Finite rising `(n,)` values, a width above 0, and perhaps levels from 0."""

    values: Array
    width: Array
    levels: Array | None

    def upside_down(self) -> "SortedList":
        if self.levels is None:
            return self
        return self._replace(levels=self.levels.max() - self.levels)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def pair_sums(curve: Curve, items: SortedList, weights: Array) -> Array:
    """For each j, Σ weights[i] · curve((values[j] - values[i]) / width) over i ≠ j.

    With levels, only the items i of a lower level than j count.
    """
    values, width, levels = items
    others = [leaf for leaf in (*items, weights) if leaf is not None]
    both_ways = jax.tree.map(
        lambda a: jnp.stack([a, a[::-1]]), vary_with((values, levels, weights), *others)
    )
    values = both_ways[0] * jnp.array([[1], [-1]], values.dtype)
    sweep = functools.partial(_from_the_left, curve, width)
    left, right = jax.vmap(sweep)(values, *both_ways[1:])
    return left + curve.parity * right[::-1]


@functools.partial(pair_sums.defjvp, symbolic_zeros=True)
def _pair_sums_jvp(curve: Curve, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (items, weights), ((moves, widening, _), changes) = primals, tangents
    sums = pair_sums(curve, items, weights)

    def of_changes(curve: Curve, changes: Array) -> Array:
        return linear(
            functools.partial(pair_sums, curve),
            lambda items, c: curve.parity * pair_sums(curve, items.upside_down(), c),
            items,
            vary_with(changes, sums),
            like=sums,
        )

    terms = []
    if not isinstance(changes, SymbolicZero):
        terms.append(of_changes(curve, changes))
    if not isinstance(moves, SymbolicZero):
        for factor, slope in curve.slope():
            own = moves * pair_sums(slope, items, weights)
            terms.append(
                factor * (own - of_changes(slope, weights * moves)) / items.width
            )
    if not isinstance(widening, SymbolicZero):
        for factor, slope in curve.slope(times_t=True):
            terms.append(
                -factor * pair_sums(slope, items, weights) / items.width * widening
            )
    return sums, functools.reduce(jnp.add, terms) if terms else jnp.zeros_like(sums)


@jax.jit(static_argnums=0)
def _from_the_left(
    curve: Curve, width: Array, values: Array, levels: Array | None, weights: Array
) -> Array:
    """`pair_sums` over i < j. Stable splits on their bits set the levels apart."""
    index = vary_with(jnp.arange(len(values), dtype=jnp.int32), values)
    start = index if curve.logistic else _window_starts(values, width)

    def sweep(values: Array, groups: Array, weights: Array, start: Array) -> Array:
        if curve.logistic:
            return _logistic(curve, width, values, groups, weights)
        return _uniform(curve, width, values, groups, weights, start)

    if levels is None:
        return sweep(values, jnp.zeros_like(index), weights, start)

    def split(state: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        bit, (sums, items, values, levels, weights, start) = state
        high = levels >> bit & 1 == 1
        found = sweep(values, levels >> bit + 1, jnp.where(high, 0, weights), start)
        through = jnp.cumsum(high, dtype=jnp.int32)

        def moved(places: Array) -> Array:
            """Where the first item of one's own side from each place on will stand."""
            before = take_rows(through - high.astype(jnp.int32), places)
            return jnp.where(high, len(index) - through[-1] + before, places - before)

        source = scatter_rows(moved(index), index)
        sums += jnp.where(high, found, 0)
        columns = sums, items, values, levels, weights, moved(start)
        return bit - 1, [take_rows(column, source) for column in columns]

    columns = [jnp.zeros_like(weights), index, values, levels, weights, start]
    top = 31 - lax.clz(levels.max())
    sums, items, *_ = lax.while_loop(lambda s: s[0] >= 0, split, (top, columns))[1]
    return scatter_rows(items, sums)


@functools.cache
def _tail_terms(count: int) -> npt.NDArray[np.float64]:
    """The a[k] of 1 - g(t) ≈ Σ a[k] u^(k + 1), for the logistic g and u = exp(-t).

    That tail is 2u / (1 + u). This series for 1 / (1 + u) is Cohen, Rodriguez Villegas
    and Zagier's (2000), made exact at u = 1. Its relative error is about 6^(1 - count).
    """
    chebyshev = Chebyshev.basis(count - 1)(Polynomial([1, -2]))
    sizes = np.abs((chebyshev * Polynomial([1, -1])).coef)
    return 2 * (-1.0) ** np.arange(count) * (1 - sizes.cumsum()[:-1] / sizes.sum())


def _logistic(
    curve: Curve, width: Array, values: Array, groups: Array, weights: Array
) -> Array:
    tail = _tail_terms(10 if values.dtype == jnp.float32 else 20)[:, None]
    rates = np.arange(1, len(tail) + 1)[:, None]
    factors = (-tail * (-rates) ** curve.order).astype(values.dtype)
    rates = rates.astype(values.dtype)

    def rise(state: _State, gap: Array) -> _State:
        """The weight, and sums of 1 - exp(-kt), which keep the digits of tiny signs."""
        total, signs = state
        return [total, signs - (total - signs) * jnp.expm1(-rates * gap)]

    def signs(state: _State) -> Array:
        # Exact if all terms are equal, as they are at width 0.
        return state[1][0] - (factors * (state[1] - state[1][:1])).sum(axis=0)

    def decay(state: _State, gap: Array) -> _State:
        shares = jnp.where(gap < SATURATED, jnp.exp(-rates * gap), 0)
        return [shares * moment for moment in _shifted(state, gap)]

    def slopes(state: _State) -> Array:
        return (factors * state[-1]).sum(axis=0)

    scan = functools.partial(_scan, width, values, groups, weights)
    if curve.order == 0:
        return scan([1, len(tail)], rise, signs)
    return scan([len(tail)] * (curve.power + 1), decay, slopes)


def _uniform(
    curve: Curve,
    width: Array,
    values: Array,
    groups: Array,
    weights: Array,
    start: Array,
) -> Array:
    """Moments within cells of one to two widths, so that a window meets two at most."""
    near = Polynomial([0, 2, -1]).deriv(curve.order) * Polynomial.basis(curve.power)
    index = jnp.arange(len(values), dtype=jnp.int32)
    cells = jnp.floor(scaled_down(values, floats.exponent(width)))
    opens = (cells != jnp.roll(cells, 1)) | (groups != jnp.roll(groups, 1))
    cells = jnp.cumsum(opens | (start == index), dtype=jnp.int32) - 1
    first = take_rows(jnp.full_like(cells, len(cells)).at[cells].min(index), cells)
    before = _scan(width, values, cells, weights, [1] * len(near.coef), _shifted, list)

    def seen_from_here(state: _State, places: Array) -> Array:
        gap = ((values - take_rows(values, places)) / width).clip(0, SATURATED)
        moments = _shifted([take_rows(moment[0], places) for moment in state], gap)
        return functools.reduce(jnp.add, map(jnp.multiply, near.coef.tolist(), moments))

    through = [before[0] + weights[None], *before[1:]]
    last_cell = seen_from_here(through, jnp.maximum(first - 1, 0))
    sums = seen_from_here(before, index) - seen_from_here(before, start)
    sums += jnp.where(start < first, last_cell, 0)
    if curve.order > 0:
        return sums
    far = _scan(width, values, groups, weights, [1], _shifted, list)
    return sums + take_rows(far[0][0], start)


def _window_starts(values: Array, width: Array) -> Array:
    """For each item, the first that is less than one width before it."""
    # The edge is rounded, so the values equal to it may lie on either side.
    at, past = (
        jnp.searchsorted(values, values - width, side=side).astype(jnp.int32)
        for side in ("left", "right")
    )
    return jnp.where(values - take_rows(values, at) >= width, past, at)


def _shifted(moments: _State, gap: Array) -> _State:
    """From Σ w t^p to Σ w (t + gap)^p, for each p."""
    return [
        sum((math.comb(p, q) * gap ** (p - q) * moments[q] for q in range(p)), moment)
        for p, moment in enumerate(moments)
    ]


def _scan(
    width: Array,
    values: Array,
    groups: Array,
    weights: Array,
    terms: list[int],
    advance: Callable[[_State, Array], _State],
    read: Callable[[_State], Any],
) -> Any:
    """For each item, `read` of the state of those before it in its group.

    Blocks of items go side by side, each from the state that the earlier blocks leave.
    So no loop and no chain of roundings is long.

    Args:
      width: the unit of the gaps.
      values: rising within each group.
      groups: a number for each item, the same only within one run of them.
      weights: what each item adds to the first part of the state.
      terms: the length of each part of the state.
      advance: moves a state on by gaps, which broadcast with it. It is linear.
      read: takes a state to arrays whose last axis is that of the blocks.
    """
    n, blocks = len(values), ceil_div(len(values), _BLOCK)
    values, groups, weights = (
        jnp.pad(a, (0, -n % _BLOCK), "edge").reshape(blocks, _BLOCK).T[:, None]
        for a in (values, groups, weights)
    )

    def moved(state: _State, start: Any, stop: Any) -> _State:
        """From one (value, group) to a later one."""
        gap = ((stop[0] - start[0]) / width).clip(0, SATURATED)
        return [jnp.where(start[1] == stop[1], a, 0) for a in advance(state, gap)]

    def rolled(state: _State, steps: Any) -> tuple[_State, Any]:
        """The state and the end of the block so many before each."""
        state, (value, group) = jax.tree.map(
            lambda a: jnp.roll(a, steps, -1), (state, ends)
        )
        return state, (value, jnp.where(positions_like(group) < steps, -1, group))

    def double(power: Array, state: _State) -> _State:
        return [*map(jnp.add, state, moved(*rolled(state, 1 << power), ends))]

    def step(before: tuple[_State, Any], item: Any) -> tuple[Any, Any]:
        state = moved(*before, item[:2])
        return ([state[0] + item[2], *state[1:]], item[:2]), read(state)

    def total(*item: Array) -> _State:
        state = [jnp.zeros_like(weights, shape=(k, blocks)) for k in terms]
        return moved([state[0] + item[2], *state[1:]], item[:2], ends)

    ends = values[-1], groups[-1]
    state = [part.sum(axis=0) for part in jax.vmap(total)(values, groups, weights)]
    doublings = jnp.arange((blocks - 1).bit_length(), dtype=jnp.int32)
    state = lax.scan(lambda state, k: (double(k, state), None), state, doublings)[0]
    return jax.tree.map(
        lambda a: lax.collapse(jnp.moveaxis(a, 0, -1), a.ndim - 2)[..., :n],
        lax.scan(step, rolled(state, 1), (values, groups, weights))[1],
    )
