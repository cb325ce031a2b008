"""Cuts work into steps that suit the platform, which no other file has to know.

A CPU wants working arrays that stay in cache. A GPU or TPU pays some microseconds for
each step, and wants tens of millions of values in it.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.choices import choose
from jaxperm._base.xla import Tree

Plan = TypeVar("Plan")

_CPU_BYTES, _ACCELERATOR_BYTES = 2**24, 2**30
_MOST_TRIPS = 200
# The platform that is being traced for, inside `by_platform`.
_platform = jax.make_user_context(None)


def by_platform(run: Callable[[Plan], Tree], plan: Callable[[], Plan]) -> Tree:
    """`run(plan())`, for the platform that the program is lowered for.

    `plan` may ask `on_cpu` or `step_size`. So may `run`, if the two plans differ; both
    are then traced.
    """

    def on(platform: str, function: Callable[[], Any]) -> Any:
        with _platform(platform):
            return function()

    def planned() -> Tree:
        return run(plan())

    if _platform.value:
        return planned()
    if forced := choose("platform", None):
        return on(forced, planned)
    if (usual := on("cpu", plan)) == on("accelerator", plan):
        return run(usual)
    # Whatever a branch keeps for reverse mode, the other must fill with zeros.
    large = jax.checkpoint(lambda: on("accelerator", planned), prevent_cse=False)
    return lax.platform_dependent(cpu=lambda: on("cpu", planned), default=large)


def on_each_platform(run: Callable[[], Tree]) -> Tree:
    """`run()`, for one that asks `on_cpu` or `step_size` itself."""
    return by_platform(lambda _: run(), on_cpu)


def on_cpu() -> bool:
    if _platform.value is None:
        raise RuntimeError("The platform is known only inside `by_platform`.")
    return _platform.value == "cpu"


def step_bytes() -> int:
    """The working memory of one step."""
    return choose("step_bytes", _CPU_BYTES if on_cpu() else _ACCELERATOR_BYTES)


def step_size(length: int, row_bytes: int, least: int = 1) -> int:
    """How many of `length` rows a step takes, if each needs this working memory."""
    most = step_bytes() // max(row_bytes, 1)
    if not on_cpu():  # A long loop may take up to thrice the budget.
        most = max(most, min(ceil_div(length, _MOST_TRIPS), 3 * most))
    return even_size(max(length, 1), choose("step_size", max(most, least)))


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_size(length: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal parts, each at most `most`, that cover `length`."""
    size = ceil_div(length, ceil_div(length, max(most, 1)))
    return ceil_div(size, multiple) * multiple


def map_rows(
    step: Callable[[Array], Tree], length: int, row_bytes: int, *, least: int = 1
) -> Tree:
    """Joins what `step` gives for the row numbers below `length`, some at a time.

    Args:
      step: maps row numbers to arrays whose first axis is theirs.
      length: the number of rows.
      row_bytes: about the working memory that one row needs.
      least: the fewest rows for which a step is worth its fixed cost.
    """
    run = functools.partial(map_in_steps, step, length)
    return by_platform(run, lambda: step_size(length, row_bytes, least))


def map_in_steps(step: Callable[[Array], Tree], length: int, size: int) -> Tree:
    """`map_rows` with a given size. Reverse mode computes each step again."""
    offsets = jnp.arange(min(size, length), dtype=jnp.int32)
    if size >= length:
        return step(offsets)
    part = jax.checkpoint(lambda first: step(first + offsets), prevent_cse=False)

    def write(whole: Tree, first: Array) -> tuple[Tree, None]:
        update = functools.partial(lax.dynamic_update_slice_in_dim, start_index=first)
        return jax.tree.map(functools.partial(update, axis=0), whole, part(first)), None

    # The last step overlaps the one before it, so that one compiled step serves all.
    firsts = jnp.arange(0, length, size, dtype=jnp.int32).clip(max=length - size)
    blank = jax.tree.map(
        lambda like: jnp.zeros_like(like, shape=(length, *like.shape[1:])),
        jax.eval_shape(part, firsts[0]),
    )
    return lax.scan(write, blank, firsts)[0]


def sum_rows(term: Callable[[Array], Tree], length: int, row_bytes: int) -> Tree:
    """Adds up `term` over steps of row numbers. It must ignore those past `length`."""

    def run(size: int) -> Tree:
        rows = jnp.arange(ceil_div(length, size) * size, dtype=jnp.int32)
        return sum_over(term, rows.reshape(-1, size))

    return by_platform(run, lambda: step_size(length, row_bytes))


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

    def run() -> Tree:
        if not on_cpu():
            return lax.associative_scan(combine, terms, reverse=reverse)
        length = len(jax.tree.leaves(terms)[0])
        first = length - 1 if reverse else 0
        start = jax.tree.map(lambda leaf: leaf[first], terms)
        return lax.scan(
            step, start, (jnp.arange(length) == first, terms), reverse=reverse
        )[1]

    return on_each_platform(run)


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
