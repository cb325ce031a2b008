"""The weight of the rows that put one item before another."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.steps import (
    by_platform,
    even_size,
    in_parts,
    map_rows,
    on_cpu,
    step_size,
)
from jaxperm._base.sums import add_exactly
from jaxperm._base.xla import take_rows, vary_with

# Few enough that a plain sum over them stays accurate.
_MOST_ROWS_ON_CPU = 2**9


def count_preferences(keys: Array, weights: Array, omitted: Array | None) -> Array:
    """`(n, n)`: Σ weights[s] over the rows s with keys[s, i] < keys[s, j].

    Args:
      keys: signed integers, `(m, n)`.
      weights: `(m,)`.
      omitted: flags for the items that take part in no pair, `(m, n)`. Their keys
        must be the largest of their row.
    """
    (m, n), lowest = keys.shape, jnp.iinfo(keys.dtype).min
    later = keys if omitted is None else jnp.where(omitted, lowest, keys)

    def run(rows: int) -> Array:
        parts = in_parts((keys, later, weights), rows, fill=0)

        def some(items: Array) -> Array:
            @jax.checkpoint
            def term(first: Array, second: Array, weights: Array) -> Array:
                before = take_rows(first.T, items)[:, :, None] < second[None]
                return jnp.where(before, weights[None, :, None], 0).sum(axis=1)

            def add(
                total: list[Array], part: tuple[Array, ...]
            ) -> tuple[list[Array], None]:
                high, error = add_exactly(total[0], term(*part))
                return [high, total[1] + error], None

            zeros = vary_with(jnp.zeros((len(items), n), weights.dtype), keys, weights)
            high, low = lax.scan(add, [zeros, zeros], parts)[0]
            return high + low

        return map_rows(some, n, 64 * rows * n)

    def rows() -> int:
        return even_size(
            m, min(step_size(m, 64 * n), _MOST_ROWS_ON_CPU if on_cpu() else m)
        )

    return by_platform(run, rows)
