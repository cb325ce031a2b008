"""From rankings to pairwise preferences, and to a consensus."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh

from jaxperm._base import meshes
from jaxperm._base.rows import over_rows
from jaxperm._base.sums import Wide, add_wide, divide_wide, wide_weighted_sum
from jaxperm._base.xla import Tree
from jaxperm._inputs import limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders
from jaxperm._inputs.votes import Missing, Votes
from jaxperm._orders.preferences import count_preferences
from jaxperm._pairs.count.signs import sign
from jaxperm._sorting.sort import falling_order, keys_of, sort
from jaxperm.consensus._ordering import OrderingResult, Problem, check_size, solve

# The rounding error of a preference, in units of its last digit.
_ROUNDING = 8


def preferences(
    x: ArrayLike,
    *,
    missing: Missing | None = None,
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    mesh: Mesh | None = None,
) -> Array:
    """P[i, j], the weight of the rows that put item i strictly before item j.

    It takes O(m n²) time and O(m n + n²) memory, and is differentiable in the weights.

    Args:
      x: scores or ranks, `(m, n)`. A tie counts for neither item.
      missing: what NaN means, which must be said if there is any. `"last"` ties the
        unranked items after all others, as on a ballot. `"omit"` leaves out their
        pairs, as for items that took no part.
      sample_weight: `(m,)`, not negative, such as the number of voters for each row.
      descending: whether the largest value is the top.
      mesh: devices over which to split the rows.

    Returns:
      Floats, `(n, n)`. In float32, counts are exact up to 2**24, and rounded beyond.

    Examples:
      >>> x = [[1, 2, 3], [2, 1, jnp.nan]]
      >>> print(jaxperm.consensus.preferences(x, missing="last", sample_weight=[3, 2]))
      [[0. 3. 5.]
       [2. 0. 5.]
       [0. 0. 0.]]
    """
    return _of_votes(
        _preferences, _check_pairs, x, missing, sample_weight, descending, mesh
    )


def borda(
    x: ArrayLike,
    *,
    missing: Missing | None = None,
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    mesh: Mesh | None = None,
) -> Array:
    """Ranks the items by their total margin, Σ_j (P[i, j] - P[j, i]).

    P is `preferences`, whose arguments this shares. On complete rankings it orders the
    items by their mean rank. With `"omit"`, an item's total is divided by the weight of
    the comparisons that it took part in, so that absence costs nothing; one that took
    part in none has a margin of 0. It takes O(m n log n) time, and never forms P.

    Returns:
      0-based ranks, `(n,)`, with 0 for the winner. Ties get the mean of their ranks.

    Examples:
      >>> x = [[1, 2, 3], [3, 1, 2]]
      >>> print(jaxperm.consensus.borda(x, sample_weight=[3, 2]))
      [1. 0. 2.]
    """
    return _of_votes(_borda, None, x, missing, sample_weight, descending, mesh)


def copeland(
    x: ArrayLike,
    *,
    missing: Missing | None = None,
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    mesh: Mesh | None = None,
) -> Array:
    """Ranks the items by their wins less their losses, Σ_j sign(P[i, j] - P[j, i]).

    P is `preferences`, whose arguments and cost this shares. An item that beats every
    other comes first.

    Returns:
      0-based ranks, `(n,)`, with 0 for the winner. Ties get the mean of their ranks.

    Examples:
      >>> x = [[1, 2, 3], [3, 1, 2]]
      >>> print(jaxperm.consensus.copeland(x, sample_weight=[3, 2]))
      [0. 1. 2.]
    """
    return _of_votes(
        _copeland, _check_pairs, x, missing, sample_weight, descending, mesh
    )


def kemeny(
    x: ArrayLike,
    *,
    key: Array | None = None,
    exact: bool = False,
    missing: Missing | None = None,
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    num_starts: int = 4,
    num_kicks: int | None = None,
    time_limit: float = 60.0,
    mesh: Mesh | None = None,
) -> OrderingResult:
    """The ranking that disagrees with the rows on the fewest pairs of items.

    It is `linear_ordering(preferences(x))`, and takes the arguments of those two.

    Returns:
      An `OrderingResult`. Its `cost` is the weight of the disagreements, and equals its
      `bound` when the ranking is proven best.

    Examples:
      >>> x = [[1, 2, 3], [3, 1, 2], [2, 3, 1]]
      >>> print(*jaxperm.consensus.kemeny(x, sample_weight=[4, 3, 2]))
      [0 1 2] 10.0 10.0

    References:
      Kemeny, Mathematics without numbers, 1959.
    """
    check = functools.partial(check_size, name="x", exact=exact)
    problem = _of_votes(_problem, check, x, missing, sample_weight, descending, mesh)
    return solve(problem, key, exact, None, num_starts, num_kicks, time_limit)


def _check_pairs(n: int) -> None:
    limits.check_result((n, n), None, "`borda` never forms the pairs.")


def _of_votes(
    rule: Callable[..., Tree],
    check_items: Callable[[int], None] | None,
    x: ArrayLike,
    missing: Missing | None,
    sample_weight: ArrayLike | None,
    descending: bool,
    mesh: Mesh | None,
) -> Tree:
    def run(mesh: Mesh | None, x: ArrayLike, sample_weight: ArrayLike | None) -> Tree:
        votes = Votes.of(x, missing, sample_weight, descending, mesh, check_items)
        return _on_rows(rule, missing == "omit", mesh, votes)

    return meshes.call(run, mesh, x, sample_weight)


@jax.jit(static_argnums=(0, 1, 2))
def _on_rows(
    rule: Callable[..., Tree], omit: bool, mesh: Mesh | None, votes: Votes
) -> Tree:
    return over_rows(lambda own: rule(own, omit), mesh, votes)


def _counted(votes: Votes, omit: bool) -> Array:
    """The preferences, in voters."""
    omitted = votes.orders.missing if omit else None
    p = count_preferences(keys_of(votes.orders), votes.weights, omitted)
    return votes.sum(p * jnp.where(jnp.isnan(votes.weights[0]), jnp.nan, 1))


def _preferences(votes: Votes, omit: bool) -> Array:
    return votes.unit.times(_counted(votes, omit))


def _problem(votes: Votes, omit: bool) -> Problem:
    """The preferences, with margins whose signs are exact."""
    p = _counted(votes, omit)
    fixed, counts = lax.stop_gradient((p, votes.weights))
    plain = fixed - fixed.T, jnp.zeros_like(fixed)
    if votes.low is None:
        return Problem(p, plain, votes.unit)

    def wide() -> Wide:
        keys, present = keys_of(votes.orders), ~(votes.orders.missing & omit)

        def of_item(item: Array) -> Wide:
            signs = sign(keys[:, item, None], keys)
            signs = jnp.where(present[:, item, None] & present, signs, 0)
            return wide_weighted_sum(counts, votes.low, signs, votes.axes)

        return lax.map(of_item, jnp.arange(len(p)))

    is_large = votes.sum(counts.sum()) >= 2 / jnp.finfo(p.dtype).eps
    is_close = (abs(plain[0]) < _ROUNDING * jnp.finfo(p.dtype).eps * fixed).any()
    is_doubtful = jnp.where(votes.unit.whole, is_large, is_close)
    margins = lax.cond(is_doubtful, wide, lambda: plain)
    return Problem(p, margins, votes.unit)


def _borda(votes: Votes, omit: bool) -> Array:
    votes = lax.stop_gradient(votes)
    orders, counts, low, unit = votes.orders, votes.weights, votes.low, votes.unit
    eps = jnp.finfo(counts.dtype).eps
    middle, present = sort(orders, "middle", "present")
    margins = orders.shape[1] - middle
    if omit:
        margins = jnp.where(orders.missing, 0, present[:, None] - middle)
    totals = wide_weighted_sum(counts, low, margins, votes.axes)
    sizes = votes.mean(abs(margins).astype(counts.dtype))
    rounding = jnp.where(unit.whole, 0, eps * sizes)
    if omit:
        rivals = jnp.where(orders.missing, 0, present[:, None] - 1)
        met, rest = wide_weighted_sum(counts, low, rivals, votes.axes)
        met = jnp.where(met > 0, met, 1)
        totals = divide_wide(totals, (met, rest))
        rounding = 2 * rounding / met + _ROUNDING * eps**2 * abs(totals[0])
    return _average_ranks(_merged_order(totals, rounding), totals[0])


def _merged_order(values: Wide, rounding: Array) -> Orders:
    """The falling order of values, with neighbours tied if they differ by rounding."""
    items, position = sort(falling_order(*values), "items", "position")
    high, low, rounding = (part[items] for part in (*values, rounding))
    gaps, _ = add_wide((high[:-1], low[:-1]), (-high[1:], -low[1:]))
    steps = gaps > rounding[:-1] + rounding[1:]
    return Orders(jnp.pad(steps.cumsum(dtype=jnp.int32), (1, 0))[position])


def _copeland(votes: Votes, omit: bool) -> Array:
    p, (margins, _), unit = lax.stop_gradient(_problem(votes, omit))
    beats = margins > jnp.where(unit.whole, 0, _ROUNDING * jnp.finfo(p.dtype).eps * p)
    return _average_ranks(Orders(beats.sum(axis=0) - beats.sum(axis=1)), p)


def _average_ranks(orders: Orders, source: Array) -> Array:
    """Ranks in the float type of `source`, or NaN if that has any."""
    ranks = (sort(orders, "middle")[0] - 1).astype(source.dtype) / 2
    return jnp.where(jnp.isnan(source).any(), jnp.nan, ranks)
