"""The one sorted sum behind every AUC."""

import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.floats import quotient
from jaxperm._inputs.orders import Orders, to_orders
from jaxperm._sorting.sort import sort


def gini(scores: Orders, ones: Array, zeros: Array) -> Array:
    """2·AUC - 1 for `(V,)` scores that hold these masses of the two classes.

    Integer masses are accumulated exactly.
    """
    order, first, end = sort(
        scores, "items", "group_start_by_position", "group_stop_by_position"
    )
    before = jnp.pad(jnp.cumsum(zeros[order], dtype=zeros.dtype), (1, 0))
    lead = before[first] - (before[-1] - before[end])
    dtype = ones.dtype if jnp.issubdtype(ones.dtype, jnp.floating) else float
    ones = ones[order].astype(dtype)
    value = (ones * divide(lead.astype(dtype), before[-1].astype(dtype))).sum()
    value = divide(value, ones.sum())
    # Clip rounding errors without changing the derivative.
    return value + lax.stop_gradient(value.clip(-1, 1) - value)


def number_runs(*keys: Array) -> Array:
    """0, 1, 2, ... for the runs of rows in which none of `keys` changes."""
    changes = jnp.stack([key[1:] != key[:-1] for key in keys]).any(axis=0)
    return jnp.cumsum(jnp.pad(changes, (1, 0)), dtype=jnp.int32)


def ratio_order(ones: Array, zeros: Array) -> Orders:
    """The order of `ones / zeros`, for floats that are not negative."""
    return to_orders(quotient(ones, zeros))


def divide(values: Array, total: Array) -> Array:
    """A quotient that is exactly ±1 where it should be.

    XLA may multiply by a reciprocal instead, and a GPU rounds any quotient loosely.
    """
    ratio = values / total
    whole = (jnp.abs(values) == total) & (total > 0)
    return ratio + lax.stop_gradient(jnp.where(whole, jnp.sign(values) - ratio, 0))
