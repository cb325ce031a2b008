"""From rankings to pairwise preferences, and to a consensus."""

import functools
from collections.abc import Callable
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from jaxperm._base import meshes
from jaxperm._base.sums import Axes, wide_weighted_sum
from jaxperm._base.xla import Tree
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders, by_two_keys, to_orders
from jaxperm._inputs.scales import scaled_down
from jaxperm._inputs.votes import Missing, Votes
from jaxperm._orders.preferences import count_preferences
from jaxperm._sorting.sort import keys_of, sort
from jaxperm.consensus._ordering import OrderingResult, check_size, linear_ordering

# The rounding error of a preference, in units of its last digit.
_ROUNDING = 8


def preferences(
    x: ArrayLike,
    *,
    missing: Missing = "last",
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    mesh: Mesh | None = None,
) -> Array:
    """P[i, j], the weight of the rows that put item i strictly before item j.

    It takes O(m n²) time and O(m n + n²) memory, and is differentiable in the weights.

    Args:
      x: scores or ranks, `(m, n)`. A tie counts for neither item.
      missing: what NaN means. `"last"` ties the unranked items after all others.
        `"omit"` leaves out their pairs.
      sample_weight: `(m,)`, not negative, such as the number of voters for each row.
      descending: whether the largest value is the top.
      mesh: devices over which to split the rows.

    Returns:
      Floats, `(n, n)`. In float32, counts are exact up to 2**24, and rounded beyond.

    Examples:
      >>> x = [[1, 2, 3], [2, 1, jnp.nan]]
      >>> print(jaxperm.consensus.preferences(x, sample_weight=[3, 2]))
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
    missing: Missing = "last",
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    mesh: Mesh | None = None,
) -> Array:
    """Ranks the items by their total margin, Σ_j (P[i, j] - P[j, i]).

    P is `preferences`. On complete rankings this orders the items by their mean rank.
    It takes O(m n log n) time, and never forms P. The arguments are those of
    `preferences`. Totals are compared exactly, so pass counts as they are: rounded
    to shares, such as 0.1, they can break a tie.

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
    missing: Missing = "last",
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    mesh: Mesh | None = None,
) -> Array:
    """Ranks the items by their wins less their losses, Σ_j sign(P[i, j] - P[j, i]).

    P is `preferences`, whose arguments and cost this shares. An item that beats every
    other comes first. With fractional weights, a margin within rounding error is a tie.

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
    missing: Missing = "last",
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    num_starts: int = 4,
    num_kicks: int | None = None,
    time_limit: float = 60.0,
    mesh: Mesh | None = None,
) -> OrderingResult:
    """The ranking that disagrees with the rows on the fewest pairs of items.

    It is `linear_ordering(preferences(x))`, and takes the arguments of those two. If
    the weights add up to more than 2**24, a close contest needs x64.

    Returns:
      An `OrderingResult`. Its `cost` is the weight of the disagreements, and equals its
      `bound` when the ranking is proven best, as it always is for up to 16 items.

    Examples:
      >>> x = [[1, 2, 3], [3, 1, 2], [2, 3, 1]]
      >>> print(*jaxperm.consensus.kemeny(x, sample_weight=[4, 3, 2]))
      [0 1 2] 10.0 10.0

    References:
      Kemeny, Mathematics without numbers, 1959.
    """
    check = functools.partial(check_size, name="x", exact=exact)
    p, exponent = _of_votes(_scaled, check, x, missing, sample_weight, descending, mesh)
    ranks, *values = linear_ordering(
        p,
        key=key,
        exact=exact,
        num_starts=num_starts,
        num_kicks=num_kicks,
        time_limit=time_limit,
    )
    return OrderingResult(ranks, *_scaled_up(values, exponent))


def _check_pairs(n: int) -> None:
    limits.check_result((n, n), None, "`borda` never forms the pairs.")


def _of_votes(
    rule: Callable[..., Tree],
    check_items: Callable[[int], None] | None,
    x: ArrayLike,
    missing: Missing,
    sample_weight: ArrayLike | None,
    descending: bool,
    mesh: Mesh | None,
) -> Tree:
    checks.check_option(missing, "missing", get_args(Missing))

    def run(mesh: Mesh | None, x: ArrayLike, sample_weight: ArrayLike | None) -> Tree:
        votes = Votes.of(x, sample_weight, descending, mesh, check_items)
        return _on_rows(rule, missing == "omit", mesh, votes)

    return meshes.call(run, mesh, x, sample_weight)


@jax.jit(static_argnums=(0, 1, 2))
def _on_rows(
    rule: Callable[..., Tree], omit: bool, mesh: Mesh | None, votes: Votes
) -> Tree:
    return meshes.over_rows(
        functools.partial(rule, omit), mesh, votes[:2], votes.exponent
    )


def _scaled(
    omit: bool, axes: Axes, rows: tuple[Orders, Array], exponent: Array
) -> tuple[Array, Array]:
    """The preferences for the scaled weights, which cannot overflow; the scale."""
    orders, weights = rows
    p = count_preferences(keys_of(orders), weights, orders.missing if omit else None)
    return lax.psum(p * jnp.where(jnp.isnan(weights[0]), jnp.nan, 1), axes), exponent


@jax.jit
def _scaled_up(values: Tree, exponent: Array) -> Tree:
    return jax.tree.map(lambda value: scaled_down(value, -exponent[0]), values)


def _preferences(
    omit: bool, axes: Axes, rows: tuple[Orders, Array], exponent: Array
) -> Array:
    return _scaled_up(*_scaled(omit, axes, rows, exponent))


def _borda(omit: bool, axes: Axes, rows: tuple[Orders, Array], _: Array) -> Array:
    orders, weights = rows
    middle, present = sort(orders, "middle", "present")
    margins = orders.shape[1] - middle
    if omit:
        margins = jnp.where(orders.missing, 0, present[:, None] - middle)
    high, low = wide_weighted_sum(lax.stop_gradient(weights), margins, axes)
    keys = (sort(to_orders(part, descending=True), "start")[0] for part in (high, low))
    return _average_ranks(by_two_keys(*keys), high)


def _copeland(
    omit: bool, axes: Axes, rows: tuple[Orders, Array], exponent: Array
) -> Array:
    p, _ = lax.stop_gradient(_scaled(omit, axes, rows, exponent))
    weights = _scaled_up(rows[1], exponent)
    fractional = lax.psum((weights % 1 != 0).sum(), axes) > 0
    rounding = jnp.where(fractional, _ROUNDING * np.finfo(p.dtype).eps * p, 0)
    beats = p - p.T > rounding
    return _average_ranks(Orders(beats.sum(axis=0) - beats.sum(axis=1)), p)


def _average_ranks(orders: Orders, source: Array) -> Array:
    """Ranks in the float type of `source`, or NaN if that has any."""
    ranks = (sort(orders, "middle")[0] - 1).astype(source.dtype) / 2
    return jnp.where(jnp.isnan(source).any(), jnp.nan, ranks)
