"""Loops that cut work into steps of one size, to bound its memory."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.choices import choose
from jaxperm._base.meshes import Tree
from jaxperm._base.xla import by_platform

# The working memory of one step on a GPU or TPU. A step costs it some microseconds
# whatever its size, and one of this size takes far longer.
_ACCELERATOR_BYTES = 2**30
_MOST_TRIPS = 200


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_size(length: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal parts, each at most `most`, that cover `length`."""
    size = ceil_div(length, ceil_div(length, max(most, 1)))
    return ceil_div(size, multiple) * multiple


def accelerator_values(bytes_each: int = 16) -> int:
    """How many values a step may take on a GPU or TPU, if each needs this memory."""
    return choose("accelerator_bytes", _ACCELERATOR_BYTES) // bytes_each


def accelerator_step(length: int, values_each: int) -> int:
    """How much of `length` a step takes: up to thrice the budget, for a long loop."""
    usual = accelerator_values() // values_each
    return max(usual, min(ceil_div(length, _MOST_TRIPS), 3 * usual))


def sized_by_platform(run: Callable[[int], Tree], in_cache: int, total: int) -> Tree:
    """`run(values)`, for the number of values that one step should take at most.

    Args:
      run: cuts its job into steps of that size.
      in_cache: the size for a CPU, at which a step's arrays stay in cache.
      total: the values of the whole job. A small one is traced only once.
    """
    large = in_cache if total <= in_cache else accelerator_values()
    return by_platform(run, in_cache, large)


def in_parts(rows: Tree, size: int, *, fill: float) -> Tree:
    """`(m, ...)` to `(parts, size, ...)`, with the last part filled up."""

    def cut(leaf: Array) -> Array:
        widths = [(0, -len(leaf) % size)] + [(0, 0)] * (leaf.ndim - 1)
        padded = jnp.pad(leaf, widths, constant_values=leaf.dtype.type(fill))
        return padded.reshape(len(padded) // size, size, *leaf.shape[1:])

    return jax.tree.map(cut, rows)


def accumulate(
    combine: Callable[[Tree, Tree], Tree], terms: Tree, *, reverse: bool = False
) -> Tree:
    """Running results along the first axis, of an associative `combine(so far, term)`.

    A CPU is fastest a term at a time, and an accelerator in log(length) large steps.
    """

    def step(total: Tree, numbered: tuple[Array, Tree]) -> tuple[Tree, Tree]:
        is_first, term = numbered
        total = jax.tree.map(
            functools.partial(jnp.where, is_first), term, combine(total, term)
        )
        return total, total

    def run(cpu: bool) -> Tree:
        if not cpu:
            return lax.associative_scan(combine, terms, reverse=reverse)
        length = len(jax.tree.leaves(terms)[0])
        first = length - 1 if reverse else 0
        start = jax.tree.map(lambda leaf: leaf[first], terms)
        return lax.scan(
            step, start, (jnp.arange(length) == first, terms), reverse=reverse
        )[1]

    return by_platform(run, True, False)


def map_in_steps(step: Callable[[Array], Tree], length: int, size: int) -> Tree:
    """Joins what `step` gives for the numbers below `length`, `size` at a time.

    The last step repeats a number, so that one compiled step serves for all.
    """
    size = min(size, choose("step_size", size))
    offsets = jnp.arange(size, dtype=jnp.int32)
    steps = lax.map(
        lambda first: step(jnp.minimum(first + offsets, length - 1)),
        jnp.arange(0, length, size, dtype=jnp.int32),
    )
    return jax.tree.map(lambda parts: lax.collapse(parts, 0, 2)[:length], steps)


def map_rows_by_platform(
    step: Callable[[Array], Tree], length: int, values_each: int, in_cache: int
) -> Tree:
    """`map_in_steps` over rows of `values_each`, in steps that suit the platform."""

    def run(values: int) -> Tree:
        return map_in_steps(step, length, even_size(length, values // values_each))

    return sized_by_platform(run, in_cache, length * values_each)


def map_slices(function: Callable[[Tree], Array], rows: Tree, most: int) -> Array:
    """`function(rows)` for one that treats each row alone, on at most `most` at a time.

    Unlike `map_in_steps` it writes in place, so a large result is held only once.
    """
    length = len(jax.tree.leaves(rows)[0])
    if (most := choose("step_size", most)) >= length or not length:
        return function(rows)
    size = even_size(length, most)

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def part(first: Array) -> Array:
        return function(
            jax.tree.map(lambda a: lax.dynamic_slice_in_dim(a, first, size), rows)
        )

    def step(out: Array, first: Array) -> tuple[Array, None]:
        return lax.dynamic_update_slice_in_dim(out, part(first), first, 0), None

    # The last step overlaps the one before it.
    firsts = jnp.arange(0, length, size, dtype=jnp.int32).clip(max=length - size)
    like = jax.eval_shape(part, firsts[0])
    return lax.scan(
        step, jnp.zeros_like(like, shape=(length, *like.shape[1:])), firsts
    )[0]


def sum_over(term: Callable[[Any], Tree], steps: Any) -> Tree:
    """Adds up `term` along the first axis of `steps`, storing nothing for each."""
    first = jax.tree.map(lambda leaf: leaf[0], steps)
    if len(jax.tree.leaves(steps)[0]) == 1:
        return term(first)
    term = jax.checkpoint(term, prevent_cse=False)

    def add(total: Tree, step: Any) -> tuple[Tree, None]:
        return jax.tree.map(jnp.add, total, term(step)), None

    return lax.scan(
        add, jax.tree.map(jnp.zeros_like, jax.eval_shape(term, first)), steps
    )[0]
