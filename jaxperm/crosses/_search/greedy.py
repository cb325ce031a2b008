"""The greedy algorithm for any set function."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike


class GreedyResult(NamedTuple):
    """What `greedy` chose.

    Attributes:
      items: item numbers in the order chosen, `(k,)`.
      values: the set function after each, `(k,)`.
    """

    items: Array
    values: Array


def greedy(
    set_function: Callable[[Array], ArrayLike],
    num_items: int,
    k: int,
    *,
    batch_size: int | None = None,
) -> GreedyResult:
    """Adds, k times, the item that raises a set function most; on a tie, the first.

    If the function is monotone, submodular and 0 on the empty set, the result is at
    least 1 - 1/e of the best for any k items. It takes k · `num_items` evaluations, in
    one compiled loop. A function that JAX cannot trace is called from Python instead.

    Args:
      set_function: takes a mask of `num_items` booleans to a real scalar.
      num_items: the number of items, static under `jit`.
      k: how many to choose, static under `jit`.
      batch_size: how many masks to evaluate at once, under `vmap`. By default they
        take turns, which lets the function skip the items that a mask leaves out.

    Returns:
      A `GreedyResult`. Under `jit`, from the first step at which the function gives
      NaN, the items are -1 and the values NaN.

    Examples:
      >>> worth = jnp.array([1.0, 5.0, 3.0])
      >>> result = jaxperm.crosses.greedy(lambda mask: worth.sum(where=mask), 3, 2)
      >>> print(result.items, result.values)
      [1 2] [5. 8.]

    References:
      Nemhauser, Wolsey and Fisher, An analysis of approximations for maximizing
      submodular set functions, 1978.
    """
    num_items, k = checks.as_count(num_items, "num_items"), checks.as_count(k, "k")
    if k > num_items:
        raise ValueError(f"`k` is {k}, but there are only {num_items} items.")
    advice = "Each step tries a mask of all items for each item, so shortlist some."
    limits.check(
        num_items, limits.MOST_ITEMS_SQUARED, "`num_items` is", "items", advice
    )
    if batch_size is not None:
        batch_size = checks.as_count(batch_size, "batch_size")
    items = jnp.arange(num_items)

    def value(mask: Array) -> Array:
        result = checks.as_array(set_function(mask), "set_function(mask)")
        if result.ndim:
            raise ValueError(
                f"`set_function` must return a scalar, but gave shape {result.shape}."
            )
        return jnp.asarray(result, checks.float_dtype(result))

    def step(chosen: Array, _: None) -> tuple[Array, GreedyResult]:
        values = lax.map(
            lambda item: value(chosen | (items == item)), items, batch_size=batch_size
        )
        top = values.max(where=~chosen, initial=-jnp.inf)
        best = jnp.argmax(~chosen & ((values == top) | jnp.isnan(values)))
        return chosen.at[best].set(True), GreedyResult(best, values[best])

    def run() -> GreedyResult:
        return lax.scan(step, jax.device_put(np.zeros(num_items, bool)), length=k)[1]

    try:
        result = run()
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        with jax.disable_jit():
            result = run()
    result, failed = _mark_failures(result)
    checks.raise_if(failed, "`set_function` returned NaN.")
    return result


@jax.jit
def _mark_failures(result: GreedyResult) -> tuple[GreedyResult, Array]:
    failed = jnp.cumsum(jnp.isnan(result.values)) > 0
    items, values = result
    return GreedyResult(
        jnp.where(failed, -1, items), jnp.where(failed, jnp.nan, values)
    ), failed
