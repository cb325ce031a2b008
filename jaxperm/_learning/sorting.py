"""Sorts that put NaN last, and leave tied items in any order."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._inputs import AnyArray, check_flag, would_narrow
from jaxperm._keys import Orders, to_orders
from jaxperm._positions import Sorted, positions_like


class Ranked(NamedTuple):
    """Sorted samples, `(..., n)`, and how many items of each are not NaN, `(...)`."""

    ordered: Sorted
    count: Array

    @property
    def has_nan(self) -> Array:
        return self.count < self.ordered.items.shape[-1]


def sort_blocks(x: AnyArray, *, descending: bool = False) -> Ranked:
    """Sorts the last axis and finds its tied blocks."""
    check_flag(descending, "descending")
    if not _sorts_on_host(x):
        return _sort_orders(to_orders(x, descending=descending))
    x = np.ascontiguousarray(x)
    if descending:
        x = -x if x.dtype.kind == "f" else ~x
    # For narrow integers, NumPy's stable sort is a radix sort.
    items = np.argsort(x, stable=x.dtype.kind != "f" and x.itemsize <= 2)
    rows = np.arange(0, x.size, x.shape[-1]).reshape(*x.shape[:-1], 1)
    values = x.take(items + rows)
    count = x.shape[-1] - np.isnan(x).sum(axis=-1, dtype=np.int32)
    return _find_blocks(
        items.astype(np.int32), values[..., 1:] != values[..., :-1], count
    )


def sort_values(x: AnyArray, dtype: DTypeLike) -> Array:
    """The values of each sample in rising order, as floats."""
    if _sorts_on_host(x):
        with np.errstate(over="ignore"):
            values = np.array(x, dtype, order="C")
        values.sort()
        return jnp.asarray(values)
    return _sort_floats(jnp.asarray(x, dtype))


def _sorts_on_host(x: AnyArray) -> bool:
    """NumPy's sorts are vectorised, and up to six times as quick as XLA's on a CPU."""
    return would_narrow(x) or (
        isinstance(x, np.ndarray)
        and x.dtype.kind in "biuf"
        and jax.default_backend() == "cpu"
    )


def _nan_last(orders: Orders) -> Array:
    return jnp.where(orders.missing, jnp.iinfo(orders.keys.dtype).max, orders.keys)


@jax.jit
def _sort_orders(orders: Orders) -> Ranked:
    keys = _nan_last(orders)
    keys, items = lax.sort((keys, positions_like(keys)), num_keys=1, is_stable=False)
    count = (~orders.missing).sum(axis=-1, dtype=jnp.int32)
    return _find_blocks(items, keys[..., 1:] != keys[..., :-1], count)


@jax.jit
def _find_blocks(items: Array, differs: Array, count: Array) -> Ranked:
    axis, position = items.ndim - 1, positions_like(items)
    opens, closes = (
        jnp.pad(differs, [(0, 0)] * axis + [edge], constant_values=True)
        for edge in ((1, 0), (0, 1))
    )
    start = lax.cummax(jnp.where(opens, position, 0), axis)
    stop = lax.cummin(
        jnp.where(closes, position + 1, items.shape[-1]), axis, reverse=True
    )
    return Ranked(Sorted(items, start, stop), count)


@jax.custom_jvp
@jax.jit
def _sort_floats(x: Array) -> Array:
    # XLA sorts bare integers several times faster than it does floats.
    keys = lax.sort(_nan_last(to_orders(x)), is_stable=False)
    bits = jnp.where(keys < 0, -keys | jnp.iinfo(keys.dtype).min, keys)
    return lax.bitcast_convert_type(bits, x.dtype)


@_sort_floats.defjvp
def _sort_floats_jvp(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    return jax.jvp(jnp.sort, primals, tangents)
