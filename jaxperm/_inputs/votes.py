"""Checks and converts rankings that each have a weight."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Self, cast

import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxperm._base import meshes
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders, to_orders

Missing = Literal["last", "omit"]


class Votes(NamedTuple):
    """Rankings and their weights. On a mesh, they gain rows of no weight.

    Attributes:
      orders: `(m, n)`.
      weights: `(m,)` floats of at most 1; NaN for bad ones under `jit`.
      exponent: `(1,)`; the weights that were given are `weights` · 2^exponent.
    """

    orders: Orders
    weights: Array
    exponent: Array

    @classmethod
    def of(
        cls,
        x: ArrayLike,
        sample_weight: ArrayLike | None,
        descending: bool,
        mesh: Mesh | None,
        check_items: Callable[[int], None] | None,
    ) -> Self:
        """`check_items` may refuse the number of items, before any work is done."""
        x, _, given = doors.labelled_rows(x, None, sample_weight)
        if check_items is not None:
            check_items(x.shape[1])
        orders = to_orders(x, descending=descending)
        dtype = checks.float_dtype(x)
        if given.given is not None:
            # Integer counts take the default float, whose digits they may need.
            dtype = np.promote_types(dtype, checks.float_dtype(given.given))
        weights, exponent = given.scaled(dtype)
        if mesh is None:
            return cls(orders, *map(checks.to_device, (weights, exponent)))
        return cls(
            meshes.shard_rows(orders, mesh),
            meshes.shard_rows(cast(Array, weights), mesh, fill=0),
            meshes.replicate(cast(Array, exponent), mesh),
        )
