"""Descent over permutations, for any objective."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.steps import even_size, map_in_steps, map_rows
from jaxperm._base.xla import vary_with
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._orders.permutations import as_permutations
from jaxperm._pairs.count.digits import num_pairs, pair_at

Move = Literal["swap", "insert", "reverse"]

_MOST_ITEMS = 2**14
# For a batch, if the objective holds n² values for each neighbour.
_FEWEST_NEIGHBOURS = 16


class LocalSearchResult(NamedTuple):
    """The result of `local_search`.

    Attributes:
      ranks: the best permutation found, `(n,)`.
      value: the objective there.
      converged: whether a step found no better neighbour, before `max_steps`.
      num_steps: the moves made.
    """

    ranks: Array
    value: Array
    converged: Array
    num_steps: Array


def local_search(
    objective: Callable[[Array], Array],
    start: ArrayLike,
    *,
    moves: Move | Sequence[Move] = ("swap", "insert", "reverse"),
    max_steps: int = 1000,
    batch_size: int | None = None,
) -> LocalSearchResult:
    """Minimises a function of a permutation, by moving to its best neighbour each step.

    A step scores up to 2n² neighbours, a batch at a time. Use `jax.vmap` for several
    starts. Each plain call compiles, so put repeated ones under your own `jax.jit`.

    Args:
      objective: a jittable function from integer ranks, `(n,)`, to a scalar.
        `jaxperm.inverse(ranks)` lists the items by position.
      start: a 0-based integer permutation, `(n,)`.
      moves: `"swap"` exchanges two items; `"insert"` moves one to another position;
        `"reverse"` turns round a stretch of positions, as 2-opt does.
      max_steps: the most moves.
      batch_size: how many neighbours to score at once. The default allows for an
        objective that holds about n² numbers.

    Returns:
      A `LocalSearchResult`. Under `jit` or `vmap`, a start that is no permutation, or
      NaN from `objective`, gives -1 in `ranks` and NaN in a float `value`.

    Examples:
      >>> distance = lambda ranks: jaxperm.kendall_distance(ranks, [2, 0, 3, 1])
      >>> found = jaxperm.local_search(distance, [0, 1, 2, 3])
      >>> print(found.ranks, found.value)
      [2 0 3 1] 0.0
    """
    moves = (moves,) if isinstance(moves, str) else tuple(moves)
    for move in moves or (None,):
        checks.check_option(move, "moves", get_args(Move))
    max_steps = min(checks.as_count(max_steps, "max_steps", least=0), 2**30)
    if batch_size is not None:
        batch_size = checks.as_count(batch_size, "batch_size")
    ranks, valid = as_permutations(start, "start")
    if ranks.ndim != 1 or not ranks.size:
        raise ValueError(
            f"`start` must have shape (n,) with n ≥ 1, but has {ranks.shape}. Use "
            "`jax.vmap` for several starts."
        )
    advice = "A step scores about 2n² neighbours, so search a part of the order."
    limits.check(len(ranks), _MOST_ITEMS, "`start` has", "items", advice)
    if not callable(objective):
        raise TypeError(f"`objective` must be a function, but is {objective!r}.")
    kinds = [kind for move in dict.fromkeys(moves) for kind in _KINDS[move]]

    # A new function each time: a cached trace would keep old values of a closure.
    @jax.jit
    def search(ranks: Array, valid: Array) -> tuple[LocalSearchResult, Array]:
        return _descend(
            _as_scalar(objective), ranks, valid, kinds, max_steps, batch_size
        )

    result, failed = search(ranks, valid)
    checks.raise_if(failed, "`objective` gave NaN, at the start or at a neighbour.")
    return result


def _as_scalar(objective: Callable[[Array], Array]) -> Callable[[Array], Array]:
    @jax.jit
    def score(ranks: Array) -> Array:
        value = jnp.asarray(checks.as_array(objective(ranks.astype(int)), "objective"))
        if value.ndim:
            raise ValueError(
                f"`objective` must give a scalar, but gave shape {value.shape}."
            )
        return value.astype(int) if value.dtype == bool else value

    return score


# Each takes the positions a < b to where it sends the item at a position between them.
_Kind = Callable[[Array, Array, Array], Array]
_KINDS: dict[Move, list[_Kind]] = {
    "swap": [lambda r, a, b: jnp.where((r == a) | (r == b), a + b - r, r)],
    "insert": [
        lambda r, a, b: jnp.where(r == a, b, r - 1),
        lambda r, a, b: jnp.where(r == b, a, r + 1),
    ],
    "reverse": [lambda r, a, b: a + b - r],
}


def _neighbour(ranks: Array, number: Array, kinds: list[_Kind]) -> Array:
    pair, kind = jnp.divmod(number, len(kinds))
    ends = pair_at(pair, len(ranks))
    a, b = jnp.minimum(*ends), jnp.maximum(*ends)
    moved = lax.select_n(kind, *(move(ranks, a, b) for move in kinds))
    return jnp.where((a <= ranks) & (ranks <= b), moved, ranks)


def _descend(
    score: Callable[[Array], Array],
    start: Array,
    valid: Array,
    kinds: list[_Kind],
    max_steps: int,
    batch_size: int | None,
) -> tuple[LocalSearchResult, Array]:
    n = len(start)
    count = max(len(kinds) * num_pairs(n), 1)

    def step(state: LocalSearchResult) -> LocalSearchResult:
        def score_of(number: Array) -> Array:
            return lax.stop_gradient(score(_neighbour(state.ranks, number, kinds)))

        scores = (
            map_rows(jax.vmap(score_of), count, 4 * n**2, least=_FEWEST_NEIGHBOURS)
            if batch_size is None
            else map_in_steps(jax.vmap(score_of), count, even_size(count, batch_size))
        )
        # NaN counts as best, so that it is noticed.
        number = lax.argmin(scores, 0, jnp.int32)
        value = scores[number]
        better = value < state.value
        ranks = jnp.where(better, _neighbour(state.ranks, number, kinds), state.ranks)
        steps = state.num_steps + better.astype(jnp.int32)
        return LocalSearchResult(ranks, jnp.minimum(value, state.value), ~better, steps)

    value = lax.stop_gradient(score(start))
    first = LocalSearchResult(start, value, ~valid | jnp.isnan(value), jnp.int32(0))
    ranks, value, converged, steps = lax.while_loop(
        lambda state: ~state.converged & (state.num_steps < max_steps),
        step,
        vary_with(first, start, value),
    )
    failed = jnp.isnan(value)
    good, mark = (
        valid & ~failed,
        np.array(jnp.nan if jnp.issubdtype(value.dtype, jnp.floating) else -1),
    )
    # Scored again, so that it has the derivatives of the objective at these ranks.
    value = jnp.where(good, score(ranks), mark.astype(value.dtype))
    return LocalSearchResult(
        jnp.where(good, ranks, -1).astype(int), value, converged & good, steps
    ), failed
