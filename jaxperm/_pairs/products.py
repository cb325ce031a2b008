"""Grams of embeddings with one coordinate for each pair of items, a window at a time.

Slot t stands for items t mod (n + 1) and (t + 1) mod n, and for nothing where the
first is n. Successive slots thus go round a circle at shift 1, then at shift 2, and
so on, and a window of them is a plain slice of each of two periodic arrays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._pairs import wide
from jaxperm._pairs.tiles import even_size, keep_threads

_FEWEST_SLOTS = 128
_FEWEST_STRIP_ROWS = 128
_MOST_STRIPS = 8

Embed = Callable[[Any, Any], Array]


class Products(NamedTuple):
    """Inner products: x with y `(b, m, p)`, x with itself `(b, m)`, and y `(b, p)`."""

    gram: Array
    x_squared: Array
    y_squared: Array


def gram(embed: Embed, x: Any, y: Any | None, window_size: int) -> Products:
    """The inner products of the embeddings of x and y, or of x with itself.

    Args:
      embed: maps what x holds at the first and the second items of some pairs to
        their coordinates. Swapping the items may change only the sign.
      x: a pytree of `(b, m, n)` arrays, with n ≥ 2.
      y: the same with `(b, p, n)` arrays, or `None`.
      window_size: about how many coordinates, of all samples, to hold at once.
    """
    sides = [x] if y is None else [x, y]
    shapes = [jax.tree.leaves(side)[0].shape for side in sides]
    batch, m, n = shapes[0]
    num_slots = wide.num_pairs(n) + (n - 1) // 2
    most = max(
        window_size // (batch * sum(shape[1] for shape in shapes)), _FEWEST_SLOTS
    )
    width = even_size(num_slots, most, 32)
    slot = jnp.arange(n + 1 + width, dtype=jnp.int32)
    firsts = jax.tree.map(lambda a: a[..., slot % (n + 1) % n], sides)
    seconds = jax.tree.map(lambda a: a[..., (slot + 1) % n], sides)
    height = even_size(m, max(m // _MOST_STRIPS + 1, _FEWEST_STRIP_ROWS))
    tops = range(0, m, height)

    def window(place: Array) -> tuple[list[Array], list[Array]]:
        first, second, left_over = keep_threads(place[0]), place[1], place[2]

        def cut(streams: Any, start: Array) -> Any:
            return jax.tree.map(
                lambda a: lax.dynamic_slice_in_dim(a, start, width, -1), streams
            )

        live = cut(slot % (n + 1) < n, first) & (slot[:width] < left_over)
        coordinates = [
            jnp.where(live[None, None], embed(a, b), 0)
            for a, b in zip(cut(firsts, first), cut(seconds, second), strict=True)
        ]
        if y is not None:
            squares = [_inner(c, c, (0, 1)) for c in coordinates]
            return [_inner(coordinates[0], coordinates[1])], squares
        (own,) = coordinates
        return [_inner(own[:, top : top + height], own[:, top:]) for top in tops], []

    starts = np.arange(0, num_slots, width, dtype=np.int64)
    places = np.stack(
        [starts % (n + 1), starts % n, np.minimum(num_slots - starts, width)], 1
    )
    strips, squares = _sum_over(window, jnp.asarray(places, jnp.int32))
    if y is not None:
        return Products(strips[0], *squares)
    whole = jnp.zeros_like(strips[0], shape=(batch, m, m))
    for top, strip in zip(tops, strips, strict=True):
        whole = lax.dynamic_update_slice(whole, strip, (0, top, top))
        whole = lax.dynamic_update_slice(whole, strip.mT, (0, top, top))
    if jnp.issubdtype(whole.dtype, jnp.floating):
        whole = symmetrize(whole)
    diagonal = jnp.diagonal(whole, axis1=1, axis2=2)
    return Products(whole, diagonal, diagonal)


def symmetrize(grams: Array) -> Array:
    """Removes the last bit of asymmetry that the order of float sums can leave."""
    # Selecting a triangle instead makes JAX 0.10 compile for minutes.
    return (grams + grams.mT) / 2


def _inner(a: Array, b: Array, batch: tuple[int, ...] = (0,)) -> Array:
    accumulator = jnp.int32 if a.dtype == jnp.int8 else a.dtype
    return lax.dot_general(
        a, b, (((2,), (2,)), (batch, batch)), lax.Precision.HIGHEST, accumulator
    )


def _sum_over(term: Callable[[Array], Any], places: Array) -> Any:
    def add(total: Any, place: Array) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, term(place)), None

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, places[0]))
    return lax.scan(add, blank, places)[0]
