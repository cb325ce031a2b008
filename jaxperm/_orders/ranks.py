"""Ranks: from scores, and from lists of items."""

from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.xla import gather_rows, scatter_rows
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders, to_orders, to_values
from jaxperm._orders.smoothing import Noise, Smoothing, working_size
from jaxperm._sorting.sort import Field, sort

Ties = Literal["average", "min", "max", "dense", "ordinal"]

_FIELDS: dict[Ties, Field] = {
    "average": "middle",
    "min": "group_start_by_item",
    "max": "group_stop_by_item",
    "dense": "dense",
    "ordinal": "position",
}


def rank(
    x: ArrayLike,
    *,
    ties: Ties = "average",
    descending: bool = False,
    where: ArrayLike | None = None,
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
) -> Array:
    """The 0-based position of each item in its sample, in O(n log n).

    Without ties, that of item i is the number of items j with x[j] < x[i].

    Args:
      x: scores, `(..., n)`.
      ties: what tied items get: the `"average"`, `"min"` or `"max"` of their
        positions; the number of distinct values before them (`"dense"`); or
        positions in order of item number (`"ordinal"`).
      descending: whether position 0 goes to the largest value, not the smallest.
      where: a boolean mask that broadcasts to `x`. Other items are left out.
      smoothing: a width w ≥ 0, in the units of the data. The sign of each difference
        d becomes g(d / w), and an item's position the sum of (1 + g)/2 over the
        others. This is differentiable in `x` and in w, is still O(n log n),
        and needs `ties="average"`, which is its value at w = 0.
      noise: `"uniform"` is g(t) = 2t - t|t| within [-1, 1], the expected sign once
        each value gets uniform noise of width w. `"logistic"` is g(t) = tanh(t/2),
        whose gradient reaches distant pairs.

    Returns:
      Floats, `(..., n)`. NaN outside `where`, and in the whole of a sample that has
      NaN inside it. float32 holds every rank up to n = 2**23.

    Examples:
      >>> print(jaxperm.rank([0.3, 0.1, 0.3, 0.9]))
      [1.5 0.  1.5 3. ]
      >>> print(jaxperm.rank([5, 7, 9], descending=True, where=[True, False, True]))
      [ 1. nan  0.]
      >>> print(jaxperm.rank([0.0, 0.5, 3.0], smoothing=1.0))
      [0.125 0.875 2.   ]
    """
    checks.check_option(ties, "ties", get_args(Ties))
    x = doors.samples(x, "x", alongside={"where": where})
    smooth = Smoothing.of(smoothing, noise, x.shape[-1], by_sorting=True)
    mask = None if where is None else checks.as_mask(where, "where", x.shape)
    orders = to_orders(x, descending=descending)
    dtype = checks.float_dtype(x, smoothing)
    if smooth is None:
        return _rank(orders, mask, ties, dtype)
    if ties != "average":
        raise ValueError(f"`ties` must be 'average' with `smoothing`, but is {ties!r}.")
    return _smoothed_rank(
        to_values(x, dtype, descending=descending, where=mask), orders, mask, smooth
    )


def to_permutation(x: ArrayLike, *, descending: bool = False) -> Array:
    """The permutation σ that takes each item to its position, in O(n log n).

    σ(i) counts the items j with x[j] < x[i], or with x[j] = x[i] and j < i: ties are
    broken by item number.

    Args:
      x: scores, `(..., n)`.
      descending: whether position 0 goes to the largest value, not the smallest.

    Returns:
      Integers, `(..., n)`. Under `jit`, a sample with NaN is all -1.

    Raises:
      ValueError: for NaN.

    Examples:
      >>> print(jaxperm.to_permutation([0.3, 0.1, 0.3, 0.9]))
      [1 0 2 3]
    """
    x = doors.samples(x, "x")
    positions, has_nan = _to_permutation(to_orders(x, descending=descending))
    checks.raise_if(has_nan, "`x` holds NaN, which has no position.")
    return positions


def from_ordering(items: ArrayLike, n: int) -> Array:
    """Ranks from lists of items by position, such as an `argsort` or a ballot.

    Item items[a] gets the rank a. A list costs O(n + k).

    Args:
      items: item numbers from 0 to n - 1, `(..., k)`, the top one first. A shorter
        list is padded at its end with -1, which an unsigned type holds as its largest.
      n: the number of items, static under `jit`.

    Returns:
      0-based ranks as floats, `(..., n)`, with NaN for the items not listed. Under
      `jit`, a bad list is all NaN.

    Raises:
      ValueError: for an item that is out of range, repeated or after the padding.

    Examples:
      >>> print(jaxperm.from_ordering([[2, 0, 1], [1, -1, -1]], 3))
      [[ 1.  2.  0.]
       [nan  0. nan]]
    """
    n = checks.as_length(n, "n")
    given = checks.as_array(items, "items")
    items = checks.as_indices(given, "items", "Pad a shorter list with -1.")
    if given.dtype.kind == "u" and np.iinfo(given.dtype).max >= n:
        items = jnp.where(checks.to_device(~given == 0), -1, items)
    advice = "Convert some of the lists at a time, or number only the items in use."
    limits.check_result((*items.shape[:-1], n), items, advice)
    ranks, (out_of_range, repeated, gap) = _from_ordering(items, n)
    checks.raise_if(
        out_of_range, f"`items` must lie in 0..{n - 1}, or be -1 for padding."
    )
    checks.raise_if(repeated, "`items` repeats an item within one list.")
    checks.raise_if(gap, "`items` has an item after -1; padding must come last.")
    return ranks


@jax.jit(static_argnums=(2, 3))
def _rank(orders: Orders, mask: Array | None, ties: Ties, dtype: DTypeLike) -> Array:
    field = _FIELDS[ties]
    if mask is None:
        ranks, present = sort(orders, field, "present")
        usable = (present == orders.shape[-1])[..., None]
    else:
        ranks, usable = among_kept(orders, mask, field), _usable(orders, mask)
    # These two count one past the last position of a tied group.
    ranks = (ranks - 1 if field in ("middle", "group_stop_by_item") else ranks).astype(
        dtype
    )
    return jnp.where(usable, ranks / 2 if field == "middle" else ranks, jnp.nan)


def among_kept(orders: Orders, mask: Array, field: Field) -> Array:
    """A field of `sort`, counting only the items in `mask`."""
    items, first, end = sort(
        orders, "items", "group_start_by_position", "group_stop_by_position"
    )
    kept = gather_rows(mask, items)
    through = jnp.cumsum(kept, axis=-1, dtype=jnp.int32)
    position = through - kept.astype(jnp.int32)
    start, stop = gather_rows(position, first), gather_rows(through, end - 1)
    dense = jnp.cumsum(kept & (start == position), axis=-1, dtype=jnp.int32) - 1
    fields = {
        "group_start_by_item": start,
        "group_stop_by_item": stop,
        "middle": start + stop,
        "dense": dense,
    }
    return scatter_rows(items, fields.get(field, position))


@jax.jit
@bounded_under_vmap(working_size)
def _smoothed_rank(
    values: Array, orders: Orders, mask: Array | None, smoothing: Smoothing
) -> Array:
    ranks = smoothing.ranks(smoothing.prepare(values, orders), mask)
    return jnp.where(_usable(orders, mask), smoothing.mark_if_bad(ranks), jnp.nan)


def _usable(orders: Orders, mask: Array | None) -> Array:
    """The items in `mask`, of the samples that have no NaN there."""
    if mask is None:
        return ~orders.has_nan[..., None]
    return mask & ~(orders.missing & mask).any(axis=-1, keepdims=True)


@jax.jit
def _to_permutation(orders: Orders) -> tuple[Array, Array]:
    positions, present = sort(orders, "position", "present")
    has_nan = present < orders.shape[-1]
    return jnp.where(has_nan[..., None], -1, positions).astype(int), has_nan


@jax.jit(static_argnums=1)
def _from_ordering(items: Array, n: int) -> tuple[Array, tuple[Array, Array, Array]]:
    def one_list(items: Array) -> tuple[Array, Array, Array, Array]:
        listed = items >= 0
        ranks = jnp.full(n, jnp.nan, float)
        ranks = ranks.at[jnp.where(listed, items, n)].set(
            jnp.arange(len(items), dtype=float), mode="drop"
        )
        out_of_range = ((items < -1) | (items >= n)).any()
        repeated = (~jnp.isnan(ranks)).sum() < listed.sum()
        gap = (listed[1:] & ~listed[:-1]).any()
        ranks = jnp.where(out_of_range | repeated | gap, jnp.nan, ranks)
        return ranks, out_of_range, repeated, gap

    ranks, *faults = jnp.vectorize(one_list, signature="(k)->(n),(),(),()")(items)
    return ranks, tuple(faults)
