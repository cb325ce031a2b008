"""Sums over all pairs of items, a window of pairs at a time.

Slot t stands for items t mod (n + 1) and (t + 1) mod n, and for nothing where the
first is n. Successive slots thus go round a circle at shift 1, then at shift 2, and
so on, and a window of them is a plain slice of each of two periodic arrays.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.choices import choose
from jaxperm._base.steps import (
    by_platform,
    ceil_div,
    even_size,
    on_cpu,
    step_size,
    sum_over,
)
from jaxperm._base.xla import Tree, keep_threads
from jaxperm._pairs.count import digits

MOST_SLOTS = 2**12
_ACCELERATOR_TURNS = 64
_MATRIX_UNIT = 128

# From a window's place in each circle, to its first and second items and valid slots.
_Windows: TypeAlias = Callable[[Array, Array], tuple[Any, Any, Array]]


def usual_width(n: int) -> int:
    """The slots that a window has, for a few samples of n items."""
    return max(min(n * n // 2, MOST_SLOTS), n)


def sum_over_pairs(
    term: Callable[[Any, Any, Array], Tree],
    items: Any,
    width: int,
) -> Tree:
    """Adds up `term` over windows that hold every unordered pair once.

    A reverse-mode derivative computes each window again instead of storing it.

    Args:
      term: takes `items` at the pairs' first and second items, as `(..., slots)`,
        and `(slots,)` flags for the slots that stand for a pair.
      items: a pytree of `(..., n)` arrays.
      width: about how many slots a window has; at least n are used, since the
        derivative of each slice touches a whole turn of the circle. An accelerator
        takes more.
    """
    leaves = jax.tree.leaves(items)
    n = leaves[0].shape[-1]
    num_slots = max(digits.num_pairs(n) + (n - 1) // 2, 0)
    width = max(width, n)

    def run(is_small: bool) -> Tree:
        if is_small:
            size = even_size(max(num_slots, 1), width, 16)
            return _sum(term, _sliced_windows(items, n, size), n, num_slots, size)
        # Under `vmap` the shape omits the mapped samples, so turns are capped too.
        rows = max(sum(leaf.size for leaf in leaves) // n, 1)
        turns = choose("window_turns", _ACCELERATOR_TURNS)
        large = max(min(step_size(num_slots, 16 * rows), turns * n), width)
        size = even_size(max(num_slots, 1), large, _MATRIX_UNIT)
        return _sum(term, _repeated_windows(items, n, size), n, num_slots, size)

    return by_platform(run, lambda: on_cpu() or num_slots <= width)


def _sliced_windows(items: Any, n: int, width: int) -> _Windows:
    """Cuts each window from periodic arrays that are made once."""
    slot = jnp.arange(n + 1 + width, dtype=jnp.int32)
    firsts = jax.tree.map(lambda leaf: leaf[..., slot % (n + 1) % n], items)
    seconds = jax.tree.map(lambda leaf: leaf[..., (slot + 1) % n], items)

    def cut(periodic: Any, start: Array) -> Any:
        return jax.tree.map(
            lambda leaf: lax.dynamic_slice_in_dim(leaf, start, width, -1), periodic
        )

    def window(first: Array, second: Array) -> tuple[Any, Any, Array]:
        first = keep_threads(first)
        return cut(firsts, first), cut(seconds, second), cut(slot % (n + 1) < n, first)

    return window


def _repeated_windows(items: Any, n: int, width: int) -> _Windows:
    """Broadcasts one turn, so that a window reads only the samples themselves.

    There is then no gather, and no scatter in the derivative.
    """

    def repeat(circle: Array, start: Array) -> Array:
        turns = ceil_div(width, circle.shape[-1])
        return jnp.tile(jnp.roll(circle, -start, -1), turns)[..., :width]

    def window(first: Array, second: Array) -> tuple[Any, Any, Array]:
        longer = jax.tree.map(lambda a: jnp.concatenate([a, a[..., :1]], -1), items)
        return (
            jax.tree.map(lambda leaf: repeat(leaf, first), longer),
            jax.tree.map(lambda leaf: repeat(leaf, second + 1), items),
            (first + jnp.arange(width, dtype=jnp.int32)) % (n + 1) < n,
        )

    return window


def _sum(
    term: Callable[[Any, Any, Array], Tree],
    windows: _Windows,
    n: int,
    num_slots: int,
    width: int,
) -> Tree:
    def window(place: Array) -> Tree:
        firsts, seconds, valid = windows(place[0], place[1])
        return term(
            firsts, seconds, valid & (jnp.arange(width, dtype=jnp.int32) < place[2])
        )

    # In NumPy's int64, since slot numbers can overflow int32.
    starts = np.arange(0, max(num_slots, 1), width, dtype=np.int64)
    places = np.stack(
        [starts % (n + 1), starts % n, np.minimum(num_slots - starts, width)], 1
    )
    return sum_over(window, jnp.asarray(places, jnp.int32))
