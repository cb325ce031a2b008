"""Checks and converts rankings that each have a weight."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxperm._base import meshes
from jaxperm._base.pytrees import pytree
from jaxperm._base.rows import Rows
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.counts import Counts, Unit
from jaxperm._inputs.orders import Orders, to_orders

Missing = Literal["last", "omit"]

UNEXPLAINED_NAN = (
    '`x` holds NaN, which can mean two things. Pass `missing="last"` if an unranked '
    "item stands below all the ranked ones, as on a top-k ballot. Pass "
    '`missing="omit"` if it took no part, as in a match, or a table of scores with '
    "holes."
)


def check_missing(missing: Missing | None) -> None:
    if missing is not None:
        checks.check_option(missing, "missing", get_args(Missing))


@pytree
@dataclasses.dataclass(frozen=True)
class Votes(Rows):
    """Rankings and how many voters gave each. On a mesh, they gain rows of none.

    Attributes:
      weights: `(m,)` counts of voters, as floats; NaN for bad input under `jit`.
      orders: `(m, n)`.
      low: what those lack of the exact counts; `None` if a float holds any sum of them.
      unit: the weight of one voter.
    """

    orders: Orders
    low: Array | None
    unit: Unit

    @classmethod
    def of(
        cls,
        x: ArrayLike,
        missing: Missing | None,
        sample_weight: ArrayLike | None,
        descending: bool,
        mesh: Mesh | None,
        check_items: Callable[[int], None] | None,
    ) -> Self:
        """`check_items` may refuse the number of items, before any work is done."""
        check_missing(missing)
        x, _, (given, shape, bad) = doors.labelled_rows(x, None, sample_weight)
        if check_items is not None:
            check_items(x.shape[1])
        dtype = checks.float_dtype(x)
        if given is None:
            unit = Unit(np.ones((), dtype), np.zeros((), np.int32), np.array(True))
            counts, low = np.ones(shape, dtype), np.zeros(shape, dtype)
        else:
            # Integer counts take the default float, whose digits they may need.
            dtype = np.promote_types(dtype, checks.float_dtype(given))
            counts, low, unit = Counts.of(given, dtype)
        may_round = checks.is_traced(counts) or not (
            unit.whole and counts.sum(dtype=float) < 2 / np.finfo(dtype).eps
        )
        if missing is None and jnp.issubdtype(x.dtype, jnp.floating):
            has_nan = (checks.on_host((x != x).any(axis=1)) & (counts > 0)).any()
            checks.raise_if(has_nan, UNEXPLAINED_NAN)
            bad = bad | has_nan
        counts = checks.module_for(bad, counts).where(bad, np.nan, counts)
        orders = to_orders(x, descending=descending)
        rows: Any = counts, low if may_round else None
        if mesh is None:
            counts, low, unit = jax.tree.map(checks.to_device, (*rows, unit))
            return cls(counts, orders, low, unit)
        counts, low = meshes.shard_rows(rows, mesh, fill=0)
        orders, unit = meshes.shard_rows(orders, mesh), meshes.replicate(unit, mesh)
        return cls(counts, orders, low, unit)
