"""Starts for clustering, as k-means++ picks them (Arthur and Vassilvitskii, 2007)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._inputs import checks, limits

_MOST_STARTS = 2**16


def as_num_starts(value: int) -> int:
    starts = checks.as_count(value, "num_starts")
    limits.check(starts, _MOST_STARTS, "`num_starts` is", "starts", "Use several keys.")
    return starts


def spread_out(
    key: Array, weights: Array, squared_distances: Callable[[Array], Array], count: int
) -> tuple[Array, Array]:
    """Draws rows, each with a chance that grows with its distance from those before.

    Args:
      key: a random key.
      weights: `(m,)`.
      squared_distances: from the row with this number to all of them, `(m,)`.
      count: how many rows to draw.

    Returns:
      Their numbers, and whether that many distinct rows have any weight.
    """

    def draw(nearest: Array, key: Array) -> tuple[Array, list[Array]]:
        chances = weights * jnp.where(jnp.isinf(nearest), 1, nearest)
        row = jax.random.categorical(key, jnp.log(chances))
        return jnp.minimum(nearest, squared_distances(row)), [row, chances[row] > 0]

    far = jnp.full_like(weights, jnp.inf)
    _, drawn = lax.scan(draw, far, jax.random.split(key, count))
    return drawn[0], drawn[1].all()
