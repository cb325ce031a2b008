"""The linear ordering problem: its arguments, the choice of method, and the result."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base import meshes
from jaxperm._base.choices import choose
from jaxperm._base.sums import Wide, add_wide
from jaxperm._base.xla import positions_like, scatter_rows
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import AnyArray, ArrayLike
from jaxperm._inputs.counts import Counts, Unit
from jaxperm._inputs.orders import Orders, to_orders
from jaxperm._sorting.sort import argsort, sort
from jaxperm.consensus import _bound, _integer_program, _search, _subsets

_MOST_ITEMS_FOR_EXACT = 2**11
_MOST_SEARCHED_PAIRS = 2**32
_KICKS = 600
# Beyond about 170 items, the default gives fewer kicks, so that the time stays level.
_KICKED_PAIRS = 2**24
_ADVICE = "Call it several times, with different keys."


class OrderingResult(NamedTuple):
    """The result of `linear_ordering` or `kemeny`.

    Attributes:
      ranks: each item's position, a 0-based integer permutation, `(n,)`.
      cost: the weight of the preferences that `ranks` goes against.
      bound: no order costs less. It equals `cost` if `ranks` is proven best.
    """

    ranks: Array
    cost: Array
    bound: Array


class Problem(NamedTuple):
    """A matrix `p` to order, and its `margins` p - pᵀ, both in counts of `unit`."""

    p: Array
    margins: Wide
    unit: Unit


def linear_ordering(
    p: ArrayLike,
    *,
    key: Array | None = None,
    exact: bool = False,
    start: ArrayLike | None = None,
    num_starts: int = 4,
    num_kicks: int | None = None,
    time_limit: float = 60.0,
) -> OrderingResult:
    """The order with the least cost, Σ p[j, i] over the items i placed before j.

    Up to 16 items it is exact, by a dynamic program over subsets. Beyond that it is a
    local search, which moves one item at a time to its best place. A kick then shuffles
    a stretch of the order, and the search goes on from there. The bound comes from the
    rule that no three items can form a cycle. All of this works under `jit` and `vmap`,
    in O(n²) memory for each start, and `cost` is differentiable in `p`.

    Args:
      p: any real matrix, `(n, n)`, such as `preferences`. Its diagonal is not used.
      key: varies the search. Without one, every call gives the same result.
      exact: whether to go on until the order is proven best, by integer programming.
        This runs on the host, not under `jit`, and needs the extra `jaxperm[exact]`.
      start: ranks to start the first search from, `(n,)`; by default, Borda's.
      num_starts: the number of searches. All but the first start from a shuffle.
      num_kicks: the kicks in each search, at O(n²) each. The default is 600, and
        falls from about 170 items on.
      time_limit: the seconds after which `exact=True` gives its best order and bound.

    Returns:
      An `OrderingResult`. Under `jit`, a `p` that is not finite gives -1 and NaN.

    Examples:
      >>> print(*jaxperm.consensus.linear_ordering([[0, 1, 5], [3, 0, 1], [0, 2, 0]]))
      [1 0 2] 3.0 3.0

    References:
      Martí and Reinelt, The linear ordering problem, 2011.
      Schiavinotto and Stützle, The linear ordering problem: instances, search space
      analysis and algorithms, 2004.
    """
    p = doors.square(p, "p", start=start)
    check_size(len(p), "p", exact)
    _check_starts(num_starts, len(p))
    dtype = checks.float_dtype(p)
    if checks.would_narrow(p):
        counts = _counts(np, p, dtype)
        problem = _from_counts(jax.tree.map(checks.to_device, counts))
    else:
        problem = _from_matrix(checks.to_device(p), dtype)
    result = solve(problem, key, exact, start, num_starts, num_kicks, time_limit)
    if not checks.is_traced(result.cost):
        fault = f"`p` and its sums must be finite as {dtype}."
        checks.raise_if(~np.isfinite(checks.on_host(result.cost)), fault)
    return result


def solve(
    problem: Problem,
    key: Array | None,
    exact: bool,
    start: ArrayLike | None,
    num_starts: int,
    num_kicks: int | None,
    time_limit: float,
) -> OrderingResult:
    """Takes the options of `linear_ordering`."""
    n = len(problem.p)
    if key is not None:
        checks.check_key(key)
    num_starts = _check_starts(num_starts, n)
    if num_kicks is None:
        num_kicks = min(_KICKS, _KICKED_PAIRS // n**2)
    num_kicks = checks.as_count(num_kicks, "num_kicks", least=0)
    limits.check(num_kicks, 2**31 - 1, "`num_kicks` is", "kicks", _ADVICE)
    first = None
    if start is not None:
        start = doors.samples(start, "start")
        if start.shape != (n,):
            raise ValueError(f"`start` must have shape ({n},), but has {start.shape}.")
        first = to_orders(start)
    if exact and checks.is_traced(problem.p, key, start, jax.device_put(0)):
        raise TypeError(
            "`exact=True` runs on the host, so it cannot be used under `jit`, `vmap` "
            "or `grad`. Leave it out, and compare `cost` with `bound`."
        )
    seconds = checks.as_nonnegative_scalar(time_limit, "time_limit", finite=False)
    result, gap = _order(problem, first, key, num_starts, num_kicks)
    return _proven(problem, result, gap, seconds) if exact else result


def _check_starts(num_starts: int, n: int) -> int:
    count = checks.as_count(num_starts, "num_starts")
    subject = "`num_starts` times n² is"
    limits.check(count * n * n, _MOST_SEARCHED_PAIRS, subject, "pairs", _ADVICE)
    return count


def check_size(n: int, name: str, exact: bool) -> None:
    checks.check_flag(exact, "exact")
    advice = "Order the items by `borda`, and the top ones again."
    limits.check(n, _search.MOST_ITEMS, f"`{name}` has", "items", advice)
    if exact:
        subject = f"With `exact=True`, `{name}` has"
        advice = "Leave it out, and compare `cost` with `bound`."
        limits.check(n, _MOST_ITEMS_FOR_EXACT, subject, "items", advice)


def _counts(xp: Any, p: AnyArray, dtype: np.dtype[Any]) -> Counts:
    return Counts.of(xp.where(xp.eye(len(p), dtype=bool), p.dtype.type(0), p), dtype)


@jax.jit(static_argnums=1)
def _from_matrix(p: Array, dtype: np.dtype[Any]) -> Problem:
    return _from_counts(_counts(jnp, p, dtype))


@jax.jit
def _from_counts(counts: Counts) -> Problem:
    high, low, _ = lax.stop_gradient(counts)
    return Problem(counts.high, add_wide((high, low), (-high.T, -low.T)), counts.unit)


@jax.jit(static_argnums=(3, 4))
def _order(
    problem: Problem,
    start: Orders | None,
    key: Array | None,
    num_starts: int,
    num_kicks: int,
) -> tuple[OrderingResult, Array]:
    """The result, and the most that another order can save, in counts."""
    n, eps = len(problem.p), jnp.finfo(problem.p.dtype).eps
    margins = jnp.where(jnp.isfinite(problem.p).all(), problem.margins[0], 0)
    # Numbered by their total margins, so that the result seldom depends on the numbers
    # that they came with.
    items = argsort(-margins.sum(axis=1)) if start is None else sort(start, "items")[0]
    margins = margins[items][:, items]
    by_subsets = n <= choose("ordering_by_subsets", _subsets.MOST_ITEMS)
    if by_subsets:
        order = _subsets.best_order(margins)
    else:
        order = _search.search(margins, key, num_starts, num_kicks)
    margins = margins[order][:, order]
    excess = _search.excess(margins)
    gap = jnp.zeros_like(excess) if by_subsets else _bound.largest_gap(margins)
    # Past the whole numbers that a float holds, rounding may have decided by a vote.
    is_rounded = problem.unit.whole & (excess >= 2 / eps)
    gap = jnp.maximum(gap, jnp.where(is_rounded, 2 * n * eps * excess, 0))
    ranks = scatter_rows(items[order], positions_like(order))
    return _result(problem, ranks, gap), gap


@jax.jit
def _result(problem: Problem, ranks: Array, gap: Array) -> OrderingResult:
    p, _, unit = problem
    good, floats = jnp.isfinite(p).all(), jnp.finfo(p.dtype)
    cost = unit.times(jnp.where(ranks[:, None] > ranks[None], p, 0).sum())
    cost *= jnp.where(good, 1, jnp.nan)
    # Rounding may not raise the bound, nor may any scale make it equal to the cost.
    upper, saving = lax.stop_gradient(cost), unit.times(gap)
    bound = upper - saving
    bound = jnp.where(upper - bound < saving, bound - floats.eps * abs(bound), bound)
    below = jnp.fmin(upper - floats.eps * abs(upper) - floats.tiny, floats.max)
    bound = jnp.where(gap == 0, upper, jnp.where(good & ~(bound < upper), below, bound))
    return OrderingResult(jnp.where(good, ranks, -1).astype(int), cost, bound)


def _proven(
    problem: Problem, found: OrderingResult, gap: Array, seconds: float
) -> OrderingResult:
    milp = _integer_program.solver()
    on_host: Any = meshes.to_host(
        (problem.margins, problem.unit.whole, found.ranks, gap)
    )
    (high, low), whole, ranks, most = on_host
    # A proof about rounded entries says nothing of those that were given.
    is_valid = whole or not low.any()
    if (is_valid and most == 0) or ranks[0] < 0:
        return found
    margins = high.astype(float) + low
    before = margins[ranks[:, None] > ranks].clip(0).sum()
    # No better order goes against a larger margin, which would blunt the solver.
    ceiling = np.ldexp(1.0, np.frexp(before)[1] + 1)
    ranks, left = _integer_program.improve(
        milp, margins.clip(-ceiling, ceiling), ranks, seconds
    )
    saved = before - margins[ranks[:, None] > ranks].clip(0).sum()
    left = min(left, max(most - saved, 0)) if is_valid else left
    better = jax.device_put((ranks, np.asarray(left, gap.dtype)), found.cost.sharding)
    return _result(problem, *better)
