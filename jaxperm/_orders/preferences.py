"""The weight of the rows that put one item before another."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.steps import even_size, in_parts, map_in_steps, sized_by_platform
from jaxperm._base.sums import add_exactly
from jaxperm._base.xla import take_rows, vary_with

_TERMS_IN_CACHE = 2**18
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

    def run(terms: int) -> Array:
        most = _MOST_ROWS_ON_CPU if terms == _TERMS_IN_CACHE else m
        rows = even_size(m, min(terms // n, most))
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

        return map_in_steps(some, n, even_size(n, terms // (rows * n)))

    return sized_by_platform(run, _TERMS_IN_CACHE, m * n * n)
