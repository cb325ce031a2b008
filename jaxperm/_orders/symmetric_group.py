"""The whole of a small symmetric group, and kernels that are tables over it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax

from jaxperm._base.xla import inner, take_rows
from jaxperm._inputs import checks
from jaxperm._inputs.orders import Orders
from jaxperm._sorting.sort import keys_of, sort

MOST_ITEMS = 9


def elements(n: int) -> npt.NDArray[np.int8]:
    """The permutations in lexicographic order, as the columns of an `(n, n!)` array."""
    columns = np.zeros((0, 1), np.int8)
    for size in range(1, n + 1):
        first = np.arange(size, dtype=np.int8).repeat(columns.shape[1])
        rest = np.tile(columns, size)
        columns = np.vstack([first, rest + (rest >= first)])
    return columns


def numbers(columns: npt.NDArray[Any]) -> npt.NDArray[np.int32]:
    """The place of each column among the `elements`, by its Lehmer code."""
    n, columns = len(columns), np.ascontiguousarray(columns)
    number = np.zeros(columns.shape[1], np.int32)
    for i in range(n):
        number *= n - i
        number += (columns[i + 1 :] < columns[i]).sum(axis=0, dtype=np.int8)
    return number


def inverses(columns: npt.NDArray[np.int8]) -> npt.NDArray[np.int8]:
    inverse = np.empty_like(columns)
    for item, positions in enumerate(columns):
        inverse[positions, np.arange(len(positions))] = item
    return inverse


def refuse_ties(x: Orders, y: Orders | None) -> None:
    for name, orders in (("x", x), ("y", y)):
        if orders is not None:
            checks.raise_if(
                _has_ties(orders),
                f"`{name}` holds ties, but this kernel is defined on permutations. "
                "`to_permutation` breaks ties by item number.",
            )


@jax.jit
def _has_ties(orders: Orders) -> Array:
    position, start = sort(orders, "position", "group_start_by_item")
    return (position != start).any(axis=-1) & ~orders.has_nan


def permutations(orders: Orders) -> tuple[Array, Array]:
    """σ for each sample, and whether it has ties. At small n this beats a sort."""
    keys, n = keys_of(orders), orders.shape[-1]
    sigma = (keys[..., None, :] < keys[..., :, None]).sum(axis=-1, dtype=jnp.int32)
    return sigma, sigma.sum(axis=-1, dtype=jnp.int32) < n * (n - 1) // 2


def gram_from_table(table: Array, x: Array, y: Array) -> Array:
    """`table` at σx σy⁻¹, for `(m, n)` and `(p, n)` permutations.

    The place of σx σy⁻¹ is the sum of (n - 1 - σy(i))! over the pairs that y puts with
    i before j, and x the other way. So one product, exact in float32, gives them all.
    """
    n = x.shape[-1]
    factorials = jnp.array([math.factorial(n - 1 - a) for a in range(n)], jnp.float32)
    worth, (i, j) = take_rows(factorials, y), np.triu_indices(n, 1)
    # x has each pair one way or the other, so half the terms follow from the rest.
    falls, rises = (x[:, i] > x[:, j]).astype(jnp.float32), y[:, i] < y[:, j]
    places = inner(falls, jnp.where(rises, worth[:, i], -worth[:, j]))
    places += jnp.where(rises, 0, worth[:, j]).sum(axis=1)[None]
    # Otherwise XLA would compute the table's entry again for each entry of the Gram.
    table = lax.optimization_barrier(table)
    # Tied samples may point past the end; the caller marks them.
    return table.at[places.astype(jnp.int32)].get(
        mode="clip", wrap_negative_indices=False
    )


def mark_ties(gram: Array, x_tied: Array, y_tied: Array) -> Array:
    return jnp.where(x_tied[:, None] | y_tied[None, :], jnp.nan, gram)
