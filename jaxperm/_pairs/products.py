"""Grams of embeddings that have coordinates for each pair of items, in O(n²)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.steps import even_size
from jaxperm._pairs.windows import MOST_SLOTS, sum_over_pairs

WINDOW = 2**20
_FEWEST_SLOTS = 256
_FEWEST_STRIP_ROWS = 128
_MOST_STRIPS = 8

Embed: TypeAlias = Callable[[Any, Any], Sequence[Array]]


class Products(NamedTuple):
    """Inner products: x with y `(..., m, p)`, x with itself `(..., m)`, and y's."""

    gram: Array
    x_squared: Array
    y_squared: Array


def gram(
    embed: Embed,
    x: Any,
    y: Any | None,
    *,
    window: int = WINDOW,
    most_slots: int = MOST_SLOTS,
) -> Products:
    """The inner products of the embeddings of x and y, or of x with itself.

    Args:
      embed: maps what x holds at the first and the second items of some pairs to a
        few arrays of their coordinates. Swapping the items must keep inner products.
      x: a pytree of `(..., m, n)` arrays.
      y: the same with `(..., p, n)` arrays, or `None`.
      window: about how many pairs, over all samples, to embed at once.
      most_slots: a limit for each sample, which also holds under `vmap`.
    """
    if y is None:
        return symmetrized(_of_strips(_inner, embed, x, window, most_slots))

    def products(own: Array, other: Array) -> list[Array]:
        return [_inner(own, other), _squares(own), _squares(other)]

    return Products(*_sum_windows(products, embed, [x, y], window, most_slots))


def squared_distances(embed: Embed, x: Any, y: Any | None) -> Array:
    """The squared distances between the embeddings that `gram` would multiply.

    Those of near samples are small differences of large products. So they are taken
    within each window, with one sample as the origin, which leaves less to cancel.
    """

    def distances(own: Array, other: Array) -> Array:
        origin = lax.stop_gradient(own[..., :1, :]) if own.shape[-2] else 0
        own, other = own - origin, other - origin
        return (
            _squares(own)[..., :, None]
            + _squares(other)[..., None, :]
            - 2 * _inner(own, other)
        )

    if y is not None:
        return _sum_windows(
            lambda a, b: [distances(a, b)], embed, [x, y], WINDOW, MOST_SLOTS
        )[0]
    whole, error, _ = symmetrized(_of_strips(distances, embed, x, WINDOW, MOST_SLOTS))
    return whole - (error[..., :, None] + error[..., None, :]) / 2


def _of_strips(
    product: Callable[[Array, Array], Array],
    embed: Embed,
    x: Any,
    window: int,
    most_slots: int,
) -> Array:
    """A symmetric `product` of x with itself, from strips on and above the diagonal."""
    *batch, m, _ = jax.tree.leaves(x)[0].shape
    # Tall strips are whole tiles of the matrix units.
    multiple = _FEWEST_STRIP_ROWS if m > 4 * _MOST_STRIPS * _FEWEST_STRIP_ROWS else 1
    height = even_size(
        max(m, 1), max(m // _MOST_STRIPS + 1, _FEWEST_STRIP_ROWS), multiple
    )
    tops = range(0, max(m, 1), height)

    def strips(own: Array) -> list[Array]:
        return [
            product(own[..., top : top + height, :], own[..., top:, :]) for top in tops
        ]

    sums = _sum_windows(strips, embed, [x], window, most_slots)
    whole = jnp.zeros_like(sums[0], shape=(*batch, m, m))
    for top, strip in zip(tops, sums, strict=True):
        for half in (strip, strip.mT):
            whole = lax.dynamic_update_slice(
                whole, half, (0,) * len(batch) + (top, top)
            )
    return whole


def _sum_windows(
    products: Callable[..., list[Array]],
    embed: Embed,
    sides: list[Any],
    window: int,
    most_slots: int,
) -> list[Array]:
    """Sums `products` of the sides' coordinates over all pairs of items."""
    leaves = [jax.tree.leaves(side)[0] for side in sides]
    samples = sum(leaf.size for leaf in leaves) // leaves[0].shape[-1]

    def term(firsts: list[Any], seconds: list[Any], valid: Array) -> list[Array]:
        valid = lax.broadcast(valid, (1,) * (leaves[0].ndim - 1))
        parts = [
            products(*(jnp.where(valid, side, 0) for side in coordinates))
            for coordinates in zip(*map(embed, firsts, seconds), strict=True)
        ]
        return [sum(rest, first) for first, *rest in zip(*parts, strict=True)]

    return sum_over_pairs(term, sides, window_width(samples, window, most_slots))


def window_width(
    samples: int, window: int = WINDOW, most_slots: int = MOST_SLOTS
) -> int:
    """The slots for each sample, if all together are to embed about `window` pairs."""
    return min(max(window // max(samples, 1), _FEWEST_SLOTS), most_slots)


def symmetrized(grams: Array) -> Products:
    """The products for Grams of x with itself, made exactly symmetric."""
    if jnp.issubdtype(grams.dtype, jnp.floating):
        # Selecting one triangle instead makes JAX 0.10 compile for minutes.
        grams = (grams + grams.mT) / 2
    diagonal = jnp.diagonal(grams, axis1=-2, axis2=-1)
    return Products(grams, diagonal, diagonal)


def _accumulator(a: Array) -> Any:
    return jnp.int32 if a.dtype == jnp.int8 else a.dtype


def _inner(a: Array, b: Array) -> Array:
    return jnp.einsum(
        "...ik,...jk->...ij",
        a,
        b,
        precision=lax.Precision.HIGHEST,
        preferred_element_type=_accumulator(a),
    )


def _squares(a: Array) -> Array:
    return (a * a).sum(axis=-1, dtype=_accumulator(a))
