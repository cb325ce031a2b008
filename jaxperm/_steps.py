"""Cutting work into steps, and writing each so that XLA compiles it well."""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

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


def take_from_rows(table: Array, rows: Array, columns: Array) -> Array:
    """`table[rows[k], columns[k, ...]]`, for indices known to be in range."""
    rows = lax.broadcast_in_dim(rows.astype(jnp.uint32), columns.shape, (0,))
    columns = columns.astype(jnp.uint32)
    if table.size >= 2**31:
        return table[rows, columns]
    # One index is quicker than two.
    return take_rows(table.ravel(), rows * table.shape[1] + columns)


def histogram(cells: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Counts flat indices into `shape`, which are known to be in range."""
    blank = jnp.zeros_like(cells, dtype, math.prod(shape))
    counts = blank.at[cells].add(
        1, mode="promise_in_bounds", wrap_negative_indices=False
    )
    return counts.reshape(shape)


def unfused(function: Callable[..., Array], *arrays: Array) -> Array:
    """`function` of non-empty integer arrays, as a pass of its own over memory.

    Fused into a sum or a transpose, XLA would compile it as scalar code.
    """
    if jax.__version_info__ >= (0, 12):
        return lax.optimization_barrier(function(*lax.optimization_barrier(arrays)))
    # JAX 0.10 fuses across barriers, but not out of a branch. The other branch is
    # never taken; were it zeros, XLA would make the two a select.
    traced = jax.jit(function)
    result = traced.eval_shape(*arrays)

    def never(*arrays: Array) -> Array:
        iota = lax.broadcasted_iota(result.dtype, result.shape, result.ndim - 1)
        return vary_with(iota, *arrays)

    return lax.cond(arrays[0].ravel()[0] | 1 != 0, traced, never, *arrays)


def vary_with(tree: Tree, *others: Array) -> Tree:
    """The same values, which `shard_map` takes to vary wherever `others` do.

    It needs that of the start of a loop, and of both results of a branch.
    """

    def vary(leaf: Array) -> Array:
        return sum((jnp.zeros_like(a, leaf.dtype, ()) for a in others), leaf)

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
