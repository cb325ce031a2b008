"""Kendall's tau for incomplete rankings: its mean over all completions.

The kernel is the inner product of the expected signs. Those of two ranked items are
their own, those of two unranked items are 0, and that of a ranked item i against an
unranked one is a number c_i, its lead.
"""

import functools
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.choices import choose
from jaxperm._base.steps import even_size, map_in_steps
from jaxperm._base.xla import by_platform, take_rows
from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders
from jaxperm._kernels.operands import Operands
from jaxperm._pairs import estimates, products
from jaxperm._pairs.count.dispatch import count_pairs
from jaxperm._pairs.count.signs import sign
from jaxperm._pairs.statistics import fraction_of_pairs
from jaxperm._sorting.sort import keys_of, sort

Missing = Literal["last", "interleave"]

_ITEMS_PER_STEP = 2**19
_ACCELERATOR_ITEMS_PER_STEP = 2**25


class _Partial(NamedTuple):
    """Incomplete rankings. Each array is `(m, n)`."""

    ordered: list[Array]  # the items, and their tied groups, with the unranked last
    ranked: Array  # by item, 1 or 0
    lead: Array  # by item; 0 for the unranked


def partial_kendall(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    missing: Missing = "last",
    descending: bool = False,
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
    checks.check_option(missing, "missing", get_args(Missing))
    return _partial_kendall(Operands.of(x, y, descending=descending), missing)


@jax.jit(static_argnums=1)
def _partial_kendall(operands: Operands, missing: Missing) -> Array:
    x, y = operands.rows
    if missing == "last":
        score = _score(operands, x, y)
    else:
        score = _interleaved_score(operands, x, y)
    return fraction_of_pairs(score, operands.n).reshape(operands.shape)


def _score(operands: Operands, x: Orders, y: Orders | None) -> Array:
    return count_pairs(x, y, "score", operands.dtype).gram


@bounded_under_vmap(Operands.working_size)
def _interleaved_score(operands: Operands, x: Orders, y: Orders | None) -> Array:
    def describe(orders: Orders) -> _Partial:
        *ordered, middle = sort(orders, "items", "first", "end", "middle")
        ranked = (~orders.missing).astype(operands.dtype)
        k = ranked.sum(axis=1, keepdims=True)
        lead = ranked * (k - middle.astype(operands.dtype)) / (k + 1)
        return _Partial(ordered, ranked, lead)

    left = describe(x)
    right = left if y is None else describe(y)
    m, p = x.shape[0], None if y is None else y.shape[0]

    def run(by_products: bool) -> Array:
        if not choose("partial_by_products", by_products) and 0 not in (m, p):
            return _corrected_score(operands, x, y, left, right)
        sides = (
            [keys_of(x), left.ranked, left.lead],
            y and [keys_of(y), right.ranked, right.lead],
        )
        return products.gram(_expected_sign, *sides).gram

    return by_platform(
        run,
        *(
            estimates.prefers_products(m, p, operands.n, passes=1, cpu=cpu)
            for cpu in (True, False)
        ),
    )


def _corrected_score(
    operands: Operands, x: Orders, y: Orders | None, left: _Partial, right: _Partial
) -> Array:
    # Start from the lists with their unranked items last, where every lead is 1,
    # and correct the pairs that hold a ranked and an unranked item.
    correction = _signs_times_leads(left, right)
    correction += (correction if y is None else _signs_times_leads(right, left)).T
    correction += _leads_times_leads(left, right) - _leads_times_leads(
        left._replace(lead=left.ranked), right._replace(lead=right.ranked)
    )
    score = _score(operands, x, y) + correction
    return products.symmetrized(score).gram if y is None else score


def _expected_sign(first: list[Array], second: list[Array]) -> list[Array]:
    (a, a_ranked, a_lead), (b, b_ranked, b_lead) = first, second
    both = sign(a, b).astype(a_lead.dtype) * a_ranked * b_ranked
    return [both + a_lead * (1 - b_ranked) - b_lead * (1 - a_ranked)]


def _signs_times_leads(x: _Partial, y: _Partial) -> Array:
    """Σ s_ij(x) (c_i(y) - 1) over the i that both rank and the j that only x ranks."""
    (m, n), p = x.lead.shape, len(y.lead)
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

    return by_platform(
        functools.partial(map_in_steps, step, m),
        even_size(m, _ITEMS_PER_STEP // (n * p)),
        even_size(m, _ACCELERATOR_ITEMS_PER_STEP // (n * p)),
    )


def _leads_times_leads(x: _Partial, y: _Partial) -> Array:
    """The sum over the pairs of which each sample ranks just one item."""
    inner = functools.partial(jnp.inner, precision=lax.Precision.HIGHEST)
    x_out, y_out = 1 - x.ranked, 1 - y.ranked
    return inner(x.lead, y.lead) * inner(x_out, y_out) - inner(x.lead, y_out) * inner(
        x_out, y.lead
    )
