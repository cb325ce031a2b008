"""Sorted training rows, on one device or split over a mesh."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jax.typing import DTypeLike

from jaxperm._base import meshes
from jaxperm._base.rows import over_rows
from jaxperm._base.xla import Tree, gather_rows
from jaxperm._inputs.checks import AnyArray, as_floats
from jaxperm._inputs.orders import Orders, to_orders
from jaxperm._sorting.sort import argsort, sort


class TiedGroups(NamedTuple):
    """The fields of `sort` that the models keep, in the smallest unsigned type."""

    start: Array
    stop: Array
    first: Array
    present: Array

    @property
    @jax.jit
    def has_nan(self) -> Array:
        return self.present < self.start.shape[-1]


def find_groups(
    x: AnyArray, *, descending: bool = False, mesh: Mesh | None = None
) -> TiedGroups:
    """Sorts the last axis and finds its tied groups; on a mesh, of padded rows."""
    return by_rows(groups_of, to_orders(x, descending=descending), mesh)


def sort_values(x: AnyArray, dtype: DTypeLike, *, mesh: Mesh | None = None) -> Array:
    """The values of each sample in rising order, as floats."""
    return by_rows(_sorted, as_floats(x, dtype), mesh)


@jax.jit
def groups_of(orders: Orders) -> TiedGroups:
    dtype = np.uint16 if orders.shape[-1] < 2**16 else np.uint32
    *groups, present = sort(
        orders,
        "group_start_by_item",
        "group_stop_by_item",
        "group_start_by_position",
        "present",
        dtype=dtype,
    )
    return TiedGroups._make([*groups, present.astype(jnp.int32)])


@jax.jit
def _sorted(values: Array) -> Array:
    return gather_rows(values, argsort(values))


def by_rows(function: Callable[[Any], Tree], x: Any, mesh: Mesh | None) -> Tree:
    """`function(x)`, for one that treats each row alone."""
    if mesh is None:
        return function(x)
    return _on_each_device(function, mesh, meshes.shard_rows(x, mesh), by_rows=True)


_on_each_device = jax.jit(over_rows, static_argnames=("function", "mesh", "by_rows"))
