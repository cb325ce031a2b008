"""The linear ordering problem: its arguments, the choice of method, and the result."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.choices import choose
from jaxperm._base.xla import positions_like, scatter_rows
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders, to_orders
from jaxperm._inputs.scales import exponent_of, scaled_down
from jaxperm._sorting.sort import argsort, sort
from jaxperm.consensus import _bound, _integer_program, _search, _subsets

_MOST_ITEMS_FOR_EXACT = 2**11
_MOST_SEARCHED_PAIRS = 2**32
_KICKS = 600
# Beyond about 170 items, the default gives fewer kicks, so that the time stays level.
_KICKED_PAIRS = 2**24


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
        With x64 off it is rounded to float32, and only `exact=True` sees past that.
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
    p = doors.square(p, "p")
    n = len(p)
    check_size(n, "p", exact)
    if key is not None:
        checks.check_key(key)
    num_starts = checks.as_count(num_starts, "num_starts")
    advice = "Call it several times, with different keys."
    subject = "`num_starts` times n² is"
    limits.check(num_starts * n * n, _MOST_SEARCHED_PAIRS, subject, "pairs", advice)
    if num_kicks is None:
        num_kicks = min(_KICKS, _KICKED_PAIRS // n**2)
    num_kicks = checks.as_count(num_kicks, "num_kicks", least=0)
    limits.check(num_kicks, 2**31 - 1, "`num_kicks` is", "kicks", advice)
    first = None
    if start is not None:
        start = doors.samples(start, "start")
        if start.shape != (n,):
            raise ValueError(f"`start` must have shape ({n},), but has {start.shape}.")
        first = to_orders(start)
    if exact and checks.is_traced(p, key, start, jax.device_put(0)):
        raise TypeError(
            "`exact=True` runs on the host, so it cannot be used under `jit`, `vmap` "
            "or `grad`. Leave it out, and compare `cost` with `bound`."
        )
    seconds = checks.as_nonnegative_scalar(time_limit, "time_limit", finite=False)
    floats = checks.as_floats(p, checks.float_dtype(p))
    result = _order(floats, first, key, num_starts, num_kicks)
    if not checks.is_traced(result.cost) and not np.isfinite(
        checks.on_host(result.cost)
    ):
        raise ValueError(f"`p` and its sums must be finite as {floats.dtype}.")
    return _proven(p, result, float(seconds)) if exact else result


def check_size(n: int, name: str, exact: bool) -> None:
    checks.check_flag(exact, "exact")
    advice = "Order the items by `borda`, and the top ones again."
    limits.check(n, _search.MOST_ITEMS, f"`{name}` has", "items", advice)
    if exact:
        subject = f"With `exact=True`, `{name}` has"
        advice = "Leave it out, and compare `cost` with `bound`."
        limits.check(n, _MOST_ITEMS_FOR_EXACT, subject, "items", advice)


@jax.jit(static_argnums=(3, 4))
def _order(
    p: Array, start: Orders | None, key: Array | None, num_starts: int, num_kicks: int
) -> OrderingResult:
    n = len(p)
    p = jnp.where(jnp.eye(n, dtype=bool), 0, p)
    good = jnp.isfinite(p).all()
    usable = lax.stop_gradient(jnp.where(good, p, 0))
    exponent = exponent_of(usable, axis=None)[0, 0]
    usable = scaled_down(usable, exponent)
    margins = usable - usable.T
    # Numbered by their total margins, so that the result seldom depends on the numbers
    # that they came with.
    items = argsort(-margins.sum(axis=1)) if start is None else sort(start, "items")[0]
    margins = margins[items][:, items]
    if n <= choose("ordering_by_subsets", _subsets.MOST_ITEMS):
        order, gap = _subsets.best_order(margins), jnp.zeros((), p.dtype)
    else:
        order = _search.search(margins, key, num_starts, num_kicks)
        gap = scaled_down(_bound.largest_gap(margins[order][:, order]), -exponent)
    ranks = scatter_rows(items[order], positions_like(order))
    cost = jnp.where(ranks[:, None] > ranks[None], p, 0).sum()
    cost *= jnp.where(good, 1, jnp.nan)
    bound = _lowered(lax.stop_gradient(cost), gap)
    return OrderingResult(jnp.where(good, ranks, -1).astype(int), cost, bound)


def _lowered(cost: Array, gap: Array) -> Array:
    """cost - gap, which rounding may not raise."""
    bound = cost - gap
    return jnp.where(
        cost - bound < gap, bound - jnp.finfo(bound.dtype).eps * abs(bound), bound
    )


def _proven(p: ArrayLike, found: OrderingResult, seconds: float) -> OrderingResult:
    milp = _integer_program.solver()
    ranks, cost, bound = map(checks.on_host, found)
    p = np.array(checks.on_host(p), float)  # type: ignore[arg-type]
    np.fill_diagonal(p, 0)
    # A proof about rounded entries says nothing of those that were given.
    is_same = (p.astype(cost.dtype) == p).all()
    if bound == cost and is_same:
        return found
    ranks, gap = _integer_program.improve(milp, p - p.T, np.asarray(ranks), seconds)
    best = p[ranks[:, None] > ranks[None]].sum().astype(cost.dtype)
    lower = _lowered(best, np.asarray(gap, cost.dtype))  # type: ignore[arg-type]
    bound = np.minimum(np.maximum(bound, checks.on_host(lower)), best)
    return jax.device_put(OrderingResult(ranks, best, bound), found.cost.sharding)  # type: ignore[arg-type]
