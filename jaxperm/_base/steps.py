"""Loops that cut work into steps of one size, to bound its memory."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.choices import choose
from jaxperm._base.meshes import Tree


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_size(length: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal parts, each at most `most`, that cover `length`."""
    size = ceil_div(length, ceil_div(length, max(most, 1)))
    return ceil_div(size, multiple) * multiple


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
