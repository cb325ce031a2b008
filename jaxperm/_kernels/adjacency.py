"""The kernel of tours and schedules: which items are neighbours."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.pairing import pairable
from jaxperm._base.steps import map_rows
from jaxperm._base.xla import gather_rows, take_rows
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders
from jaxperm._kernels.operands import Operands
from jaxperm._orders.symmetric_group import mark_ties, refuse_ties
from jaxperm._sorting.sort import sort


def adjacency_kernel(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    cyclic: bool = False,
    directed: bool = False,
    paired: bool = False,
) -> Array:
    """The number of pairs of items that are neighbours in both orders.

    It suits tours and schedules, whose cost is a sum over neighbours. It is positive
    semidefinite, and an entry costs O(n), after each sample is sorted.

    Args:
      x: scores or ranks without ties, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`; by default, `x`.
      cyclic: whether the last item and the first are neighbours too, as in a tour.
      directed: whether a pair counts only if both orders have the same item first.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats from 0 to n, shaped as `jnp.inner(x, y)`. NaN for a sample with NaN and,
      under `jit`, for one with ties.

    Examples:
      >>> x, y = [0, 1, 2, 3], [[1, 2, 3, 0], [3, 2, 1, 0]]  # Rotated, and reversed.
      >>> print(jaxperm.adjacency_kernel(x, y))
      [2. 3.]
      >>> print(jaxperm.adjacency_kernel(x, y, cyclic=True))
      [4. 4.]
    """
    checks.check_flag(cyclic, "cyclic")
    checks.check_flag(directed, "directed")
    operands = Operands.of(x, y, most_items=limits.MOST_ITEMS, paired=paired)
    refuse_ties(operands.x, operands.y)
    return _adjacency_kernel(operands, cyclic, directed)


@jax.jit(static_argnums=(1, 2))
@pairable
@bounded_under_vmap(Operands.working_size)
def _adjacency_kernel(operands: Operands, cyclic: bool, directed: bool) -> Array:
    n = operands.n
    # In a shorter cycle, the closing pair is one that is already counted.
    cyclic = cyclic and n > (1 if directed else 2)

    def neighbours(orders: Orders) -> tuple[Array, Array, Array]:
        """The item after each one, or -1; the one before it, or -1; flags for ties."""
        items, position, start = sort(
            orders, "items", "position", "group_start_by_item"
        )
        after, before = (
            jnp.where(
                cyclic | (places == places % n), gather_rows(items, places % n), -1
            )
            for places in (position + 1, position - 1)
        )
        return after, before, (position != start).any(axis=-1)

    left, right = operands.each(neighbours)
    after, before, tied = right or left
    # Items first, so that the sum adds whole rows of the Gram.
    after, before = after.T[None], before.T[None]

    def some(rows: Array) -> Array:
        own = take_rows(left[0], rows)
        own = jnp.where(own < 0, -2, own)[:, :, None]
        shared = own == after if directed else (own == after) | (own == before)
        return shared.sum(axis=1, dtype=jnp.int32).astype(operands.dtype)

    gram = map_rows(some, len(left[0]), 16 * after.size)
    return operands.finish(mark_ties(gram, left[2], tied))
