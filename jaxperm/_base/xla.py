"""Every trick that steers XLA. docs/internals.md lists what each one works around."""

import functools
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

Tree = TypeVar("Tree")


@jax.jit
def dot(a: Array, b: Array) -> Array:
    """`jnp.dot`, which no accelerator may round.

    A CPU never does, and in JAX 0.12 it multiplies a matrix and a vector up to 40
    times more slowly if it is asked not to.
    """
    cpu, other = (
        functools.partial(jnp.dot, precision=precision)
        for precision in (lax.Precision.DEFAULT, lax.Precision.HIGHEST)
    )
    return lax.platform_dependent(a, b, cpu=cpu, default=other)


def inner(a: Array, b: Array) -> Array:
    """`jnp.inner` of matrices, which no accelerator may round."""
    return jnp.inner(a, b, precision=lax.Precision.HIGHEST)


def keep_threads(step: Array) -> Array:
    """Returns a loop's counter, in a way that lets the loop's body use every core.

    In JAX 0.12, XLA turns a CPU loop of plain arithmetic into one function
    on one thread. It leaves alone a loop that holds a sort.
    """
    return lax.platform_dependent(
        step, cpu=lambda k: lax.sort(jnp.stack([k, k + 1]))[0], default=lambda k: k
    )


def vary_with(tree: Tree, *others: Array) -> Tree:
    """The same values, typed as varying over the mesh axes that `others` vary over.

    `shard_map` needs this for a loop's initial state, and for both results of a branch.
    """

    def vary(leaf: Array) -> Array:
        for other in others:
            zero = jnp.zeros_like(other, leaf.dtype, ())
            # Adding zero would flush a subnormal float.
            is_float = jnp.issubdtype(leaf.dtype, jnp.floating)
            leaf = jnp.where(zero == 0, leaf, zero) if is_float else leaf + zero
        return leaf

    return jax.tree.map(vary, tree)


def take_rows(x: Array, rows: Array) -> Array:
    """`x[rows]` for rows known to be in range."""
    if not len(x):  # A step for no rows is still traced.
        return jnp.zeros_like(x, shape=rows.shape + x.shape[1:])
    return x.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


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


def look_up(table: Array, places: Array) -> Array:
    """Entries of one table, `(n,)`, or of a table for each row of `places`."""
    if table.ndim > 1:
        return gather_rows(table, places)
    return table.at[places.astype(jnp.uint32)].get(mode="promise_in_bounds")


def positions_like(x: Array) -> Array:
    """0, 1, ..., n - 1 along the last axis of `x`."""
    return lax.broadcasted_iota(jnp.int32, x.shape, x.ndim - 1)
