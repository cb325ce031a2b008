"""Cutting work into steps, and writing each so that XLA compiles it well."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

Tree = TypeVar("Tree")


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_size(length: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal parts, each at most `most`, that cover `length`."""
    size = ceil_div(length, ceil_div(length, max(most, 1)))
    return ceil_div(size, multiple) * multiple


def take_rows(x: Array, rows: Array) -> Array:
    """`x[rows]` for rows known to be in range."""
    return x.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def positions_like(x: Array) -> Array:
    """0, 1, ..., n - 1 along the last axis of `x`."""
    return lax.broadcasted_iota(jnp.int32, x.shape, x.ndim - 1)


def gather_rows(values: Array, places: Array) -> Array:
    """`values[..., places[..., i]]`, for places known to be in range."""
    return jnp.take_along_axis(
        values, places.astype(jnp.uint32), -1, mode="promise_in_bounds"
    )


def scatter_rows(places: Array, values: Array) -> Array:
    """`out[..., places[..., i]] = values[..., i]`, for rows that are permutations."""

    def scatter(places: Array, values: Array) -> Array:
        blank = jnp.zeros_like(values)
        return blank.at[places].set(
            values, unique_indices=True, wrap_negative_indices=False
        )

    return jnp.vectorize(scatter, signature="(n),(n)->(n)")(places, values)


def vary_with(tree: Tree, *others: Array) -> Tree:
    """The same values, which `shard_map` takes to vary wherever `others` do.

    It needs that of the start of a loop, and of both results of a branch.
    """

    def vary(leaf: Array) -> Array:
        for other in others:
            zero = jnp.zeros_like(other, leaf.dtype, ())
            # Adding zero would flush a subnormal float.
            is_float = jnp.issubdtype(leaf.dtype, jnp.floating)
            leaf = jnp.where(zero == 0, leaf, zero) if is_float else leaf + zero
        return leaf

    return jax.tree.map(vary, tree)


def keep_threads(step: Array) -> Array:
    """Returns a loop's counter, in a way that lets the loop's body use every core.

    In JAX 0.12, XLA turns a CPU loop of plain arithmetic into one function
    on one thread. It leaves alone a loop that holds a sort.
    """
    return lax.sort(jnp.stack([step, step + 1]))[0]


def map_in_steps(step: Callable[[Array], Tree], length: int, size: int) -> Tree:
    """Joins what `step` gives for the numbers below `length`, `size` at a time.

    The last step repeats a number, so that one compiled step serves for all.
    """
    offsets = jnp.arange(size, dtype=jnp.int32)
    steps = lax.map(
        lambda first: step(jnp.minimum(first + offsets, length - 1)),
        jnp.arange(0, length, size, dtype=jnp.int32),
    )
    return jax.tree.map(lambda parts: lax.collapse(parts, 0, 2)[:length], steps)
