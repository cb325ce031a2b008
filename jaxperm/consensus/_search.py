"""Iterated local search for a linear order.

It uses only integers, and a hash for its random numbers, so that
_native/core/ordering.cc can give the same orders.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base import floats
from jaxperm._base.xla import look_up, take_rows, vary_with
from jaxperm._inputs.scales import exponent_of, scaled_down
from jaxperm._native import bridge
from jaxperm._sorting.sort import argsort

MOST_ITEMS = 2**14
_LONGEST_KICK = 100
_MOST_SWEEPS = 1000
_BITS = 15
_HUGE = 2**7


def search(margins: Array, key: Array | None, num_starts: int, num_kicks: int) -> Array:
    """The best order found, as items by position. The first start is 0, 1, 2, ...

    Beside a huge margin the others round to nothing. So once an order keeps to all
    such margins, they are cut down and the search runs again.
    """
    State = tuple[Array, Array, Array]

    def again(state: State) -> State:
        order, ceiling, _ = state
        cut = margins[order][:, order].clip(-ceiling, ceiling)
        order = order[_search(cut, key, num_starts, num_kicks)]
        ordered = margins[order][:, order]
        lower = ceiling_for(ordered)
        go_on = (excess(ordered) > 0) & (_HUGE * lower < cut.max())
        return vary_with((order, lower, go_on), ceiling)

    first = jnp.arange(len(margins), dtype=jnp.int32), margins.max(), jnp.bool_(True)
    first = vary_with(first, margins, *jax.tree.leaves(key))
    return lax.while_loop(lambda state: state[2], again, first)[0]


def excess(margins: Array) -> Array:
    """The sum of the margins that the order 0, 1, 2, ... goes against."""
    return jnp.tril(jnp.maximum(margins, 0)).sum(axis=1).sum()


def ceiling_for(margins: Array) -> Array:
    """A power of two: no order that beats 0, 1, 2, ... goes against such a margin."""
    return floats.power_of_two(floats.exponent(excess(margins)) + 1, margins.dtype)


def _search(
    margins: Array, key: Array | None, num_starts: int, num_kicks: int
) -> Array:
    n, whole = len(margins), to_integers(margins)[0].astype(jnp.int32)
    starts, items = (jnp.arange(size, dtype=jnp.uint32) for size in (num_starts, n))
    if key is None:
        seeds = _hash(jnp.uint32(1), starts)
    else:
        seeds = jax.random.bits(key, (num_starts,), jnp.uint32)
    shuffled = _hash(~seeds[:, None], items[None])
    orders = argsort(jnp.where(starts[:, None] == 0, items[None], shuffled))

    def improve(order: Array, seed: Array) -> Array:
        like = jax.ShapeDtypeStruct((n,), jnp.int32)
        operands = vary_with((whole, order, seed), whole, seed)
        return bridge.call(
            "ordering", [num_kicks], like, _improve, *operands, kicks=num_kicks
        )

    orders = jax.vmap(improve)(orders, seeds)
    high, low = jax.vmap(lambda order: _total(_lost(whole, order)))(orders)
    return orders[jnp.where(high == high.min(), low, 1 << _BITS).argmin()]


def to_integers(margins: Array) -> tuple[Array, Array]:
    """The nearest multiples of 2^e, as large as int32 can sum in a row; and e."""
    exponent = exponent_of(jnp.abs(margins).sum(axis=1))[0] - 2 * _BITS
    return jnp.round(scaled_down(margins, exponent)), exponent


def _improve(margins: Array, order: Array, seed: Array, *, kicks: int) -> Array:
    order = _descend(margins, order)
    if not kicks:
        return order
    State = tuple[Array, tuple[Array, Array]]

    def attempt(number: Array, best: State) -> State:
        trial = _descend(
            margins, _kick(_hash(seed, number.astype(jnp.uint32)), best[0])
        )
        high, low = total = _total(_lost(margins, trial))
        least_high, least_low = best[1]
        keep = (high < least_high) | (high == least_high) & (low <= least_low)
        return jax.tree.map(lambda a, b: jnp.where(keep, a, b), (trial, total), best)

    lost = _lost(margins, order)
    count = jnp.where((lost > 0).any(), jnp.int32(kicks), 0)
    return lax.fori_loop(jnp.int32(0), count, attempt, (order, _total(lost)))[0]


def _descend(margins: Array, order: Array) -> Array:
    """Sweeps over the items, moving each to its best place, until none moves."""
    places = jnp.arange(len(order), dtype=jnp.int32)

    def move(order: Array, item: Array) -> tuple[Array, None]:
        own = lax.argmax(order == item, 0, jnp.int32)
        # The margins lost by standing just before each position, or at the end.
        lost = jnp.pad(look_up(take_rows(margins, item), order), (1, 0))
        lost = lost.cumsum(dtype=jnp.int32)
        best = lax.argmin(lost, 0, jnp.int32)
        target = jnp.where(best > own, best - 1, best)
        target = jnp.where(lost[best] < lost[own], target, own)
        source = jnp.where((own <= places) & (places < target), places + 1, places)
        source = jnp.where((target < places) & (places <= own), places - 1, source)
        return look_up(order, jnp.where(places == target, own, source)), None

    def sweep(state: tuple[Array, Array]) -> tuple[Array, Array]:
        order, left = state
        moved, _ = lax.scan(move, order, order)
        return moved, jnp.where((moved == order).all(), 0, left - 1)

    most = vary_with(jnp.int32(_MOST_SWEEPS), order)
    return lax.while_loop(lambda state: state[1] > 0, sweep, (order, most))[0]


def _kick(seed: Array, order: Array) -> Array:
    """Shuffles a stretch of the order."""
    n = len(order)
    length = 2 + _hash(seed, jnp.uint32(0)) % (min(n, _LONGEST_KICK) - 1)
    first = _hash(seed, jnp.uint32(1)) % (n - length + 1)
    places = jnp.arange(n, dtype=jnp.uint32)
    inside = (first <= places) & (places < first + length)
    keys = jnp.where(inside, first, places), _hash(seed, 2 + places - first)
    return lax.sort((*keys, order), num_keys=2)[2]


def _lost(margins: Array, order: Array) -> Array:
    """The margin of each item over each earlier one."""
    return jnp.tril(margins[order][:, order])


def _total(lost: Array) -> tuple[Array, Array]:
    """The exact sum, as a high and a low digit."""
    rows, mask = lost.sum(axis=1, dtype=jnp.int32), (1 << _BITS) - 1
    high, low = (part.sum(dtype=jnp.int32) for part in (rows >> _BITS, rows & mask))
    return high + (low >> _BITS), low & mask


def _hash(seed: Array, number: Array) -> Array:
    """The final mixing step of Appleby's MurmurHash3, on a counter."""
    bits = seed + number * jnp.uint32(0x9E3779B9)
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return bits ^ bits >> 16
