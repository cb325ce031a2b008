"""Reading a table of quantiles: between its entries, and over tied groups."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxperm._base.sums import spread
from jaxperm._base.xla import positions_like


def interpolate(table: Array, places: Array, length: Array | int) -> Array:
    """The first `length` entries of a table, joined by lines, at real `places`."""
    last = jnp.maximum(length - 1, 0)
    below = jnp.clip(places.astype(jnp.int32), 0, jnp.maximum(last - 1, 0))
    fraction = places - below.astype(places.dtype)
    low, high = spread(table, below), spread(table, jnp.minimum(below + 1, last))
    # Whole places must give the entry itself, even beside an infinite one.
    low, high = (
        jnp.where(unused & jnp.isinf(end), 0, end)
        for end, unused in ((low, fraction >= 1), (high, fraction <= 0))
    )
    return (1 - fraction) * low + fraction * high


def neighbours(position: Array, n: int) -> list[tuple[Array, Any]]:
    """The whole positions on either side of `position`, each with its fraction."""
    if jnp.issubdtype(position.dtype, jnp.integer):
        return [(position, 1)]
    floor = jnp.clip(jnp.floor(position), 0, max(n - 2, 0))
    below, fraction = floor.astype(jnp.int32), position - floor
    return [(below, 1 - fraction), (jnp.minimum(below + 1, n - 1), fraction)]


def stretch(places: Array, length: Array | int, new_length: Array | int) -> Array:
    """Rescales places from `length` to `new_length`. A length of 1 gives the middle."""
    span, new_span = (jnp.asarray(k - 1, places.dtype) for k in (length, new_length))
    scaled = places * (new_span / jnp.maximum(span, 1))
    return jnp.where(span > 0, scaled, new_span / 2)


def places_like(x: Array, dtype: jnp.dtype) -> Array:
    """0, 1, ..., n - 1 along the last axis of `x`, as floats."""
    return positions_like(x).astype(dtype)


def group_means(
    table: Array,
    start: Array,
    stop: Array,
    look_up: Callable[[Array, Array], Array] = spread,
) -> Array:
    """The mean of `table[start:stop]`, in O(1) for each group."""

    def running_sum(values: Array) -> Array:
        return jnp.pad(values.cumsum(axis=-1), [(0, 0)] * (table.ndim - 1) + [(1, 0)])

    # The second sum holds what the first lost to rounding.
    coarse = running_sum(table)
    fine = running_sum(table - jnp.diff(coarse))
    large, small = (look_up(s, stop) - look_up(s, start) for s in (coarse, fine))
    size = (stop - start).astype(table.dtype)
    return jnp.where(size > 1, (large + small) / size, look_up(table, start))
