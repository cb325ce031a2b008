"""Where each item stands in its sample, from one sort."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._keys import Orders
from jaxperm._steps import vary_with

_MOST_ITEMS_FOR_DIGITS = 2**21  # Three digits.
_FEWEST_KEYS_FOR_DIGITS = 2**15  # Fewer would not repay compiling them.


class Sorted(NamedTuple):
    """Samples in rising order. Each field is `(..., n)`, indexed by position.

    Attributes:
      items: the item at each position, ties broken by item number.
      start: the first position of its tied block.
      stop: one past the last position of that block.
    """

    items: Array
    start: Array
    stop: Array

    @property
    def opens_block(self) -> Array:
        """Flags the first position of each tied block."""
        return self.start == positions_like(self.start)

    def by_item(self, values: Array) -> Array:
        """Moves `values` from positions to the items that stand there."""
        return scatter_rows(self.items, values)


def positions_like(x: Array) -> Array:
    """0, 1, ..., n - 1 along the last axis of `x`."""
    return lax.broadcasted_iota(jnp.int32, x.shape, x.ndim - 1)


def scatter_rows(places: Array, values: Array) -> Array:
    """`out[..., places[..., i]] = values[..., i]`, for rows that are permutations."""

    def scatter(places: Array, values: Array) -> Array:
        blank = jnp.zeros_like(values)
        return blank.at[places].set(
            values, unique_indices=True, wrap_negative_indices=False
        )

    return jnp.vectorize(scatter, signature="(n),(n)->(n)")(places, values)


def gather_rows(values: Array, places: Array) -> Array:
    """`values[..., places[..., i]]`, for places known to be in range."""
    return jnp.take_along_axis(
        values, places.astype(jnp.uint32), -1, mode="promise_in_bounds"
    )


def _sort_keys(keys: Array) -> tuple[Array, Array]:
    """The keys in rising order, and a stable argsort."""
    n = keys.shape[-1]

    def with_payload(keys: Array) -> tuple[Array, Array]:
        items = vary_with(positions_like(keys), keys)
        return lax.sort_key_val(keys, items, is_stable=True)

    def by_digits(keys: Array) -> tuple[Array, Array]:
        # Each digit carries its place in the low bits, which keeps the sort stable.
        items, place_bits = positions_like(keys), (n - 1).bit_length()
        places = items.astype(jnp.uint32)
        for shift in range(0, 32, 32 - place_bits):
            digits = (keys ^ jnp.iinfo(jnp.int32).min).astype(jnp.uint32) >> shift
            source = lax.sort(digits << place_bits | places, is_stable=False)
            source &= 2**place_bits - 1
            keys, items = gather_rows(keys, source), gather_rows(items, source)
        return keys, items

    # Before JAX 0.12, a CPU sorts one array five times as fast as two.
    suits = 1 < n <= _MOST_ITEMS_FOR_DIGITS and keys.size >= _FEWEST_KEYS_FOR_DIGITS
    if jax.__version_info__ < (0, 12) and keys.dtype == jnp.int32 and suits:
        return lax.platform_dependent(keys, cpu=by_digits, default=with_payload)
    return with_payload(keys)


def sort_items(orders: Orders) -> Sorted:
    """Sorts the last axis and finds its tied blocks."""
    keys, _, items = orders
    position = positions_like(keys)
    if items is None:
        keys, items = _sort_keys(keys)
    else:
        keys = gather_rows(keys, items)
    tied = (keys[..., 1:] == keys[..., :-1]).astype(jnp.int32)
    leading = [(0, 0)] * (keys.ndim - 1)
    first = position - jnp.pad(tied, [*leading, (1, 0)])
    last = position + jnp.pad(tied, [*leading, (0, 1)])

    # Pointer jumping takes log(longest block) passes: far fewer, on most data, than
    # XLA spends on a running maximum.
    def jump(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        reach, first, last = state
        return 2 * reach, gather_rows(first, first), gather_rows(last, last)

    _, first, last = lax.while_loop(
        lambda state: (state[2] - state[1] > state[0]).any(),
        jump,
        (jnp.int32(1), first, last),
    )
    return Sorted(items, first, last + 1)


def sort_together(x: Orders, y: Orders) -> tuple[Orders, Orders]:
    """Fills in `items` for `(b, m, n)` and `(b, p, n)` orders with a single sort.

    XLA shares the rows of one sort among threads, but runs two sorts in turn.
    """
    if x.items is not None or y.items is not None or x.keys.dtype != y.keys.dtype:
        return x, y
    keys = jnp.concatenate([x.keys, y.keys], axis=1)
    _, items = _sort_keys(keys)
    m = x.shape[1]
    return x._replace(items=items[:, :m]), y._replace(items=items[:, m:])


def tied_blocks(orders: Orders) -> tuple[Array, Array]:
    """For each item, the first position of its tied block and one past the last."""
    ordered = sort_items(orders)
    return ordered.by_item(ordered.start), ordered.by_item(ordered.stop)
