"""Sorts samples, by native code or in pure JAX, and describes their tied groups."""

from collections.abc import Callable
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._base.xla import gather_rows, positions_like, scatter_rows, vary_with
from jaxperm._inputs.orders import Orders, by_two_keys, to_orders
from jaxperm._native import bridge

# In the order of `Field` in _native/core/sort.h.
Field = Literal[
    "items",
    "group_start_by_position",
    "group_stop_by_position",
    "position",
    "group_start_by_item",
    "group_stop_by_item",
    "middle",
    "dense",
    "present",
]


def sort(orders: Orders, *fields: Field, dtype: DTypeLike = jnp.int32) -> list[Array]:
    """Sorts each sample once, and gives the `(..., n)` fields that are asked for.

    Args:
      orders: samples, `(..., n)`.
      *fields: `"items"` lists the items in order, with ties in order of item number,
        and `"position"` is its inverse. A tied group's start is its first position,
        and its stop is one past its last; each is given by position or by item. By
        item, `"middle"` is start + stop, and `"dense"` is the number of earlier groups.
        `"present"`, `(...)`, counts what is not NaN.
      dtype: an integer type of 16 or 32 bits.
    """
    rows, options = jax.tree.map(jnp.atleast_2d, orders).for_native()
    results = bridge.call(
        "sort",
        [*options, *map(get_args(Field).index, fields)],
        [
            jax.ShapeDtypeStruct(
                rows.shape[:-1] if f == "present" else rows.shape, dtype
            )
            for f in fields
        ],
        _sort_in_jax,
        rows,
        fields=fields,
        dtype=dtype,
    )
    return results if len(orders.shape) > 1 else [result[0] for result in results]


def argsort(keys: Array) -> Array:
    """A stable argsort of the last axis, with NaN last."""
    return sort(to_orders(keys), "items")[0]


def starts(orders: Orders) -> Array:
    """For each item, the first position of its tied group."""
    return sort(orders, "group_start_by_item")[0]


def falling_order(high: Array, low: Array) -> Orders:
    """The order of high + low, largest first, where `low` is what `high` rounds off."""
    return by_two_keys(*(starts(to_orders(a, descending=True)) for a in (high, low)))


def keys_of(orders: Orders) -> Array:
    """`(..., n)` signed integers that compare as the values of one sample do."""
    return orders.sort_keys()[0] if orders.wide is None else starts(orders)


def _sort_in_jax(
    orders: Orders, fields: tuple[Field, ...], dtype: DTypeLike
) -> list[Array]:
    keys = orders.sort_keys()
    position = vary_with(positions_like(keys[0]), keys[0])
    items = position
    # XLA's sorts are quick only with a single key, so the low one goes first.
    for number, key in enumerate(reversed(keys)):
        key = gather_rows(key, items) if number else key
        ordered, items = lax.sort_key_val(key, items, is_stable=True)
    tied = ordered[..., 1:] == ordered[..., :-1]
    for key in (gather_rows(low, items) for low in keys[1:]):
        tied &= key[..., 1:] == key[..., :-1]
    first, end = _tied_groups(tied, position)
    formulas: dict[Field, Callable[[], Array]] = {
        "items": lambda: items,
        "group_start_by_position": lambda: first,
        "group_stop_by_position": lambda: end,
        "position": lambda: scatter_rows(items, position),
        "group_start_by_item": lambda: scatter_rows(items, first),
        "group_stop_by_item": lambda: scatter_rows(items, end),
        "middle": lambda: scatter_rows(items, first + end),
        "dense": lambda: scatter_rows(
            items, (first == position).cumsum(-1, jnp.int32) - 1
        ),
        "present": lambda: (~orders.missing).sum(axis=-1, dtype=jnp.int32),
    }
    return [formulas[field]().astype(dtype) for field in fields]


def _tied_groups(tied: Array, position: Array) -> tuple[Array, Array]:
    """The start and stop of each position's group, from flags for tied neighbours."""
    leading = [(0, 0)] * (tied.ndim - 1)
    first = position - jnp.pad(tied.astype(jnp.int32), [*leading, (1, 0)])
    last = position + jnp.pad(tied.astype(jnp.int32), [*leading, (0, 1)])

    # Pointer jumping takes log(longest group) passes: far fewer, on most data, than
    # XLA spends on a running maximum.
    def jump(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        reach, first, last = state
        return 2 * reach, gather_rows(first, first), gather_rows(last, last)

    _, first, last = lax.while_loop(
        lambda state: (state[2] - state[1] > state[0]).any(),
        jump,
        (jnp.int32(1), first, last),
    )
    return first, last + 1
