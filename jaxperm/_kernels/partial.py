"""Kendall's tau for incomplete rankings: its mean over all completions.

The kernel is the inner product of the expected signs. Those of two ranked items are
their own, those of two unranked items are 0, and that of a ranked item i against an
unranked one is a number c_i, its lead.
"""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.choices import choose
from jaxperm._base.pairing import pairable
from jaxperm._base.steps import by_platform, map_rows
from jaxperm._base.xla import inner, take_rows
from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders
from jaxperm._kernels.operands import Operands
from jaxperm._orders.smoothing import Smoothing, is_present
from jaxperm._pairs import estimates, products
from jaxperm._pairs.count.dispatch import count_pairs
from jaxperm._pairs.count.signs import sign
from jaxperm._pairs.statistics import fraction_of_pairs
from jaxperm._sorting.sort import keys_of, sort


class _Partial(NamedTuple):
    """Incomplete rankings. Each array is `(m, n)`."""

    ordered: list[Array]  # the items, and their tied groups, with the unranked last
    ranked: Array  # by item, 1 or 0
    lead: Array  # by item; 0 for the unranked


def partial_kendall(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    missing: Literal["last", "interleave"] = "last",
    descending: bool = False,
    paired: bool = False,
) -> Array:
    """The mean of Kendall's tau-a over all completions of two incomplete rankings.

    The two are completed independently, so k(x, x) is below 1 while x has several
    completions. It has a closed form, at about the cost of `kendall`.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`, with NaN for unranked items.
      y: `(n,)` or `(p, n)`; by default, `x`.
      missing: where unranked items may stand: after all the ranked ones (`"last"`,
        for top-k lists), or anywhere (`"interleave"`).
      descending: whether the largest value is the top, not the smallest.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Values in [-1, 1], shaped as `jnp.inner(x, y)`; NaN for n = 1.

    Examples:
      >>> x, y = jaxperm.from_ordering([[0, 1, 3], [3, 2, -1]], 5)
      >>> print(f"{jaxperm.partial_kendall(x, y):.4f}")
      -0.2000
      >>> print(f"{jaxperm.partial_kendall(x, y, missing='interleave'):.4f}")
      -0.1167

    References:
      Jiao and Vert, The Kendall and Mallows kernels for permutations, 2017.
    """
    checks.check_option(missing, "missing", ("last", "interleave"))
    return _partial_kendall(
        Operands.of(x, y, descending=descending, paired=paired), missing
    )


@jax.jit(static_argnums=1)
@pairable
def _partial_kendall(operands: Operands, missing: str) -> Array:
    score = _score(operands) if missing == "last" else _interleaved(operands, False)
    return fraction_of_pairs(score, operands.n).reshape(operands.shape)


def interleaved_distance(operands: Operands) -> Array:
    """The squared distances between the expected signs, as `(m, p)`."""
    return _interleaved(operands, True)


def smoothed_interleaved_distance(operands: Operands, smoothing: Smoothing) -> Array:
    """The same, with smooth signs among the ranked items."""

    def describe(values: Array) -> list[Array]:
        ranked = is_present(values).astype(values.dtype)
        k = ranked.sum(axis=1, keepdims=True)
        return [values, ranked, -smoothing.centred_ranks(values) / (k + 1)]

    return products.squared_distances(
        functools.partial(_expected_sign, smoothing.sign),
        *jax.tree.map(describe, operands.values_to_smooth()),
    )


def _score(operands: Operands) -> Array:
    return count_pairs(*operands.rows, "score", operands.dtype).gram


@bounded_under_vmap(Operands.working_size)
def _interleaved(operands: Operands, distance: bool) -> Array:
    """The inner products of the expected signs, or their squared distances."""

    def describe(orders: Orders) -> _Partial:
        *ordered, middle = sort(
            orders,
            "items",
            "group_start_by_position",
            "group_stop_by_position",
            "middle",
        )
        ranked = (~orders.missing).astype(operands.dtype)
        k = ranked.sum(axis=1, keepdims=True)
        lead = ranked * (k - middle.astype(operands.dtype)) / (k + 1)
        return _Partial(ordered, ranked, lead)

    (x, y), (left, right) = operands.rows, operands.each(describe)
    m, p = x.shape[0], None if y is None else y.shape[0]

    def run(by_products: bool) -> Array:
        if not choose("partial_by_products", by_products) and 0 not in (m, p):
            if distance:
                return _corrected_distance(operands, left, right)
            return _score(operands) + _correction(left, right)
        sides = (
            [keys_of(x), left.ranked, left.lead],
            y and right and [keys_of(y), right.ranked, right.lead],
        )
        embed = functools.partial(_expected_sign, sign)
        if distance:
            return products.squared_distances(embed, *sides)
        return products.gram(embed, *sides).gram

    return by_platform(
        run, lambda: estimates.prefers_products(m, p, operands.n, passes=1)
    )


def _correction(x: _Partial, y: _Partial | None) -> Array:
    """What to add to the score that has the unranked items last, and every lead 1.

    Only the pairs that hold a ranked and an unranked item change.
    """
    other = y or x
    correction = _signs_times_leads(x, other)
    correction += (correction if y is None else _signs_times_leads(y, x)).T
    correction += _leads_times_leads(x, other) - _leads_times_leads(
        x._replace(lead=x.ranked), other._replace(lead=other.ranked)
    )
    return products.symmetrized(correction).gram if y is None else correction


def _corrected_distance(operands: Operands, x: _Partial, y: _Partial | None) -> Array:
    """The exact distance with the unranked items last, and what their leads change.

    Each term is 0 for equal samples, so that near ones do not lose their digits.
    """
    other = y or x
    neither = inner(1 - x.ranked, 1 - other.ranked)

    def of_own_items(own: _Partial, other: _Partial, neither: Array) -> Array:
        """For the pairs with an item that only `own` ranks."""
        absent = 1 - other.ranked
        count, leads = inner(own.ranked, absent), inner(own.lead, absent)
        squares = inner(own.lead**2, absent)
        other_count, other_leads = (
            inner(1 - own.ranked, a) for a in (other.ranked, other.lead)
        )
        with_shared = count * inner(own.ranked, other.lead**2 - other.ranked)
        with_shared -= 2 * _signs_times_leads(own, other)
        # Half of this kind of pair, since the other side counts them too.
        with_other = (squares - 2 * count) * other_count + leads * other_leads
        return with_shared + with_other + neither * (squares - count)

    first = of_own_items(x, other, neither)
    second = first if y is None else of_own_items(y, x, neither.T)
    change = first + second.T + neither * _squared_gaps(x, other)
    left, right = operands.each(Orders.with_nan_last)
    distance = 4 * count_pairs(left, right, "distance", operands.dtype).gram + change
    return products.symmetrized(distance).gram if y is None else distance


def _squared_gaps(x: _Partial, y: _Partial) -> Array:
    """Σ (c_i(x) - c_i(y))² over the i that both rank."""

    def step(rows: Array) -> Array:
        lead, ranked = (take_rows(a, rows)[:, None] for a in (x.lead, x.ranked))
        return (ranked * y.ranked[None] * (lead - y.lead[None]) ** 2).sum(axis=-1)

    return map_rows(step, len(x.lead), 32 * y.lead.size)


def _expected_sign(
    sign: Callable[[Array, Array], Array], first: list[Array], second: list[Array]
) -> list[Array]:
    (a, a_ranked, a_lead), (b, b_ranked, b_lead) = first, second
    both = sign(a, b).astype(a_lead.dtype) * a_ranked * b_ranked
    return [both + a_lead * (1 - b_ranked) - b_lead * (1 - a_ranked)]


def _signs_times_leads(x: _Partial, y: _Partial) -> Array:
    """Σ s_ij(x) (c_i(y) - 1) over the i that both rank and the j that only x ranks."""
    unranked, change = (1 - y.ranked).T, (y.lead - y.ranked).T

    def row(ordered: list[Array], ranked: Array) -> Array:
        items, first, end = ordered
        kept = take_rows(ranked, items)[:, None]
        only_x = kept * take_rows(unranked, items)
        before = jnp.pad(jnp.cumsum(only_x, axis=0), [(1, 0), (0, 0)])
        balance = before[-1:] - take_rows(before, end) - take_rows(before, first)
        return (kept * take_rows(change, items) * balance).sum(axis=0)

    def step(rows: Array) -> Array:
        return jax.vmap(row)(
            *jax.tree.map(lambda a: take_rows(a, rows), (x.ordered, x.ranked))
        )

    return map_rows(step, len(x.lead), 32 * y.lead.size)


def _leads_times_leads(x: _Partial, y: _Partial) -> Array:
    """The sum over the pairs of which each sample ranks just one item."""
    x_out, y_out = 1 - x.ranked, 1 - y.ranked
    return inner(x.lead, y.lead) * inner(x_out, y_out) - inner(x.lead, y_out) * inner(
        x_out, y.lead
    )
