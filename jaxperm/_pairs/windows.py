"""Sums over all pairs of items, a window of pairs at a time.

Slot t stands for items t mod (n + 1) and (t + 1) mod n, and for nothing where the
first is n. Successive slots thus go round a circle at shift 1, then at shift 2, and
so on, and a window of them is a plain slice of each of two periodic arrays.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._pairs import wide
from jaxperm._pairs.tiles import Tree, even_size, keep_threads


def sum_over_pairs(
    term: Callable[[Any, Any, Array], Tree], items: Any, width: int
) -> Tree:
    """Adds up `term` over windows that hold every unordered pair once.

    A reverse-mode derivative computes each window again instead of storing it.

    Args:
      term: takes `items` at the pairs' first and second items, as `(..., slots)`,
        and `(slots,)` flags for the slots that stand for a pair.
      items: a pytree of `(..., n)` arrays.
      width: about how many slots a window has; at least n are used, since the
        derivative of each slice touches a whole turn of the circle.
    """
    n = jax.tree.leaves(items)[0].shape[-1]
    num_slots = max(wide.num_pairs(n) + (n - 1) // 2, 0)
    width = even_size(max(num_slots, 1), max(width, n), 16)
    slot = jnp.arange(n + 1 + width, dtype=jnp.int32)
    firsts = jax.tree.map(lambda leaf: leaf[..., slot % (n + 1) % n], items)
    seconds = jax.tree.map(lambda leaf: leaf[..., (slot + 1) % n], items)

    def cut(periodic: Any, start: Array) -> Any:
        return jax.tree.map(
            lambda leaf: lax.dynamic_slice_in_dim(leaf, start, width, -1), periodic
        )

    def window(place: Array) -> Tree:
        first, second, left_over = keep_threads(place[0]), place[1], place[2]
        live = cut(slot % (n + 1) < n, first) & (slot[:width] < left_over)
        return term(cut(firsts, first), cut(seconds, second), live)

    # On the host, where slot numbers cannot wrap.
    starts = np.arange(0, max(num_slots, 1), width, dtype=np.int64)
    places = np.stack(
        [starts % (n + 1), starts % n, np.minimum(num_slots - starts, width)], 1
    )
    return sum_over(window, jnp.asarray(places, jnp.int32))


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
