"""Sums over the items that two lists share, by native code or in pure JAX.

Native code finds those items through an inverted index. In pure JAX, each list of one
side becomes a table from item to position, in which the other side looks its items up.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.steps import map_rows, sum_over
from jaxperm._base.xla import Tree, positions_like, take_rows, vary_with
from jaxperm._inputs.orders import Orders
from jaxperm._native import bridge
from jaxperm._pairs.count.dispatch import count_pairs
from jaxperm._pairs.products import symmetrized
from jaxperm.lists._numbering import Sides

# `kMaxCountedLength` in _native/core/lists.h.
MAX_COUNTED_LENGTH = 2**15


def count_overlaps(sides: Sides) -> tuple[Array, Array]:
    """Two `(m, p)` counts: the shared items, and the opposed pairs.

    A pair is opposed if one list holds both of its items, and the other reverses them.
    A list puts the items that it holds before those that it lacks.
    """
    counts = _gram(sides, jnp.int32)
    return bridge.call(
        "list_overlaps", [], (counts, counts), _counts, *sides.numbered()
    )


def sum_depths(sides: Sides, tables: Array) -> tuple[Array, Array]:
    """A sum over the shared items, and whether one list starts with all of the other.

    `tables` is `(2, longest + 1)`. An item adds the first at the later of its two
    positions, and the second at the shorter length that reaches that position.
    """
    results = _gram(sides, tables.dtype), _gram(sides, bool)
    return bridge.call("list_depths", [], results, _depths, tables, *sides.numbered())


def sum_pair_weights(sides: Sides, weights: Array) -> Array:
    """The weighted Kendall kernel of the shared items, for upper triangular weights."""
    result = _gram(sides, weights.dtype)
    return bridge.call(
        "list_weights", [], result, _pair_weights, weights, *sides.numbered()
    )


def _gram(sides: Sides, dtype: Any) -> jax.ShapeDtypeStruct:
    m, p = (math.prod(sides.lists[k].shape[:-1]) for k in (0, -1))
    return jax.ShapeDtypeStruct((m, p), dtype)


def _counts(a: Array, b: Array | None = None) -> tuple[Array, Array]:
    def discordant(x: Array, y: Array) -> Array:
        rows = Orders(x[None]), Orders(y[None])
        return count_pairs(*rows, "discordant", jnp.dtype(jnp.int32)).gram[0, 0]

    def measure(there: Array, *_: Array) -> tuple[Array, Array]:
        shared = there >= 0
        # The other items tie first on both sides, so none of their pairs is discordant.
        here = jnp.where(shared, positions_like(there), -1)
        size = shared.sum(axis=-1, dtype=jnp.int32)
        ahead = jnp.where(shared, here + there, 0).sum(axis=-1, dtype=jnp.int32)
        among_shared = jax.vmap(jax.vmap(discordant))(here, there)
        return size, ahead - size * (size - 1) + among_shared

    return _map_overlaps(measure, a, b)


def _depths(tables: Array, a: Array, b: Array | None = None) -> tuple[Array, Array]:
    by_depth, by_length = tables

    def measure(there: Array, shorter: Array, longer: Array) -> tuple[Array, Array]:
        here = positions_like(there)
        later = jnp.maximum(here, there)
        early, late = (take_rows(by_length, k)[..., None] for k in (shorter, longer))
        terms = take_rows(by_depth, later) + jnp.where(
            later < shorter[..., None], early, late
        )
        aligned = (here == there).sum(axis=-1, dtype=jnp.int32)
        nested = (aligned == shorter) & (shorter > 0)
        return jnp.where(there >= 0, terms, 0).sum(axis=-1), nested

    sums, nested = _map_overlaps(measure, a, b)
    return symmetrized(sums).gram if b is None else sums, nested


def _pair_weights(weights: Array, a: Array, b: Array | None = None) -> Array:
    # A row and a column of zeros, for the position -1.
    padded = jnp.pad(weights, (1, 0))

    def measure(there: Array, *_: Array) -> Array:
        k = there.shape[-1]

        def with_earlier(position: Array) -> Array:
            theirs = padded[there[..., position, None] + 1, there + 1]
            return (weights[None, None, position, :k] * theirs).sum(axis=-1)

        return sum_over(with_earlier, jnp.arange(k, dtype=jnp.int32))

    sums = _map_overlaps(measure, a, b)
    return symmetrized(sums).gram if b is None else sums


def _map_overlaps(
    measure: Callable[[Array, Array, Array], Tree], a: Array, b: Array | None
) -> Tree:
    """The `(m, p)` Grams of a symmetric measure.

    For some lists of b, `measure` takes the `(lists, m, k)` positions there of a's
    items, or -1; and the `(lists, m)` lengths of the shorter and the longer list.
    """
    if b is not None and len(b) > len(a):
        # A table costs as much as the lookups of a whole side.
        return jax.tree.map(jnp.transpose, _map_overlaps(measure, b, a))
    size = a.size + (0 if b is None else b.size)
    lists = a if b is None else vary_with(b, a)

    def look_up(own: Array) -> Array:
        table = jnp.full_like(own, -1, shape=size + 1)
        places = jnp.where(own < 0, size + 1, own)
        table = table.at[places].set(positions_like(own), mode="drop")
        return take_rows(table, jnp.where(a < 0, size, a))

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def some(rows: Array) -> Tree:
        own = take_rows(lists, rows)
        here, there = ((side >= 0).sum(axis=1, dtype=jnp.int32) for side in (a, own))
        lengths = here[None], there[:, None]
        return measure(
            jax.vmap(look_up)(own), jnp.minimum(*lengths), jnp.maximum(*lengths)
        )

    return jax.tree.map(jnp.transpose, map_rows(some, len(lists), 16 * size))
