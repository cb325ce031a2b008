"""A batch of Grams as a flat list of pairs of samples, each sample sorted once."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._keys import Orders
from jaxperm._pairs import wide
from jaxperm._positions import Sorted, sort_items

# Given the samples, the pairs that each orders, and the numbers of x and y in each
# entry, returns S and, if asked, the untied pairs.
Method: TypeAlias = Callable[[Sorted, Array, Array, Array, bool], list[Array]]


def count(x: Orders, y: Orders | None, untied: bool, *, method: Method) -> wide.Counts:
    """Counts pairs for x `(b, m, n)` and y `(b, p, n)`."""
    batch, m, n = x.shape
    p = m if y is None else y.shape[1]
    ordered = _sort_all([x] if y is None else [x, y])
    own = wide.total(ordered.start.T, n)
    x_untied = own[: batch * m].reshape(batch, m, -1)
    y_untied = own[-batch * p :].reshape(batch, p, -1)

    def assemble(counts: Array) -> Array:
        if y is not None:
            return counts.reshape(batch, m, p, -1)
        return _from_circle(counts, x_untied)

    firsts, seconds = _circle(batch, m) if y is None else _rectangle(batch, m, p)
    grams = [x_untied[:, :, None]] * 2  # For one sample with itself.
    if len(firsts):
        grams = [*map(assemble, method(ordered, own, firsts, seconds, untied))]
    return wide.Counts(grams[0], grams[1] if untied else None, x_untied, y_untied)


def _sort_all(sides: list[Orders]) -> Sorted:
    """The samples of each side in turn. Threads share the rows of a single sort."""
    sides = jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), sides)
    join = functools.partial(jax.tree.map, lambda *leaves: jnp.concatenate(leaves))
    if len({(side.keys.dtype, side.items is None) for side in sides}) == 1:
        return sort_items(join(*sides))
    return join(*map(sort_items, sides))


def _rectangle(batch: int, m: int, p: int) -> tuple[Array, Array]:
    """The numbers of the two samples of each entry; those of y follow those of x."""
    gram, i, j = jnp.indices((batch, m, p), jnp.int32)
    return (gram * m + i).ravel(), (batch * m + gram * p + j).ravel()


def _circle(batch: int, m: int) -> tuple[Array, Array]:
    """As `_rectangle` for k(x): each i ≠ j once, by their gap round a circle."""
    gram, shift, i = jnp.indices((batch, m // 2, m), jnp.int32)
    j = i + shift + 1
    first, second = (
        lax.collapse(gram * m + k, 1)[:, : wide.num_pairs(m)].ravel()
        for k in (i, jnp.where(j < m, j, j - m))
    )
    return first, second


def _from_circle(counts: Array, diagonal: Array) -> Array:
    """Symmetric `(b, m, m, digits)` Grams, from the pairs of `_circle`."""
    batch, m, digits = diagonal.shape
    counts = counts.reshape(batch, -1, digits)
    i, j = jnp.indices((m, m), jnp.int32)
    low, high = jnp.minimum(i, j), jnp.maximum(i, j)
    gap = jnp.maximum(high - low, 1)
    pair = jnp.where(2 * gap <= m, (gap - 1) * m + low, (m - gap - 1) * m + high)
    return jnp.where((i == j)[None, :, :, None], diagonal[:, :, None], counts[:, pair])
