"""Smooth Kendall and Spearman distances from scores to targets, for training."""

import functools
import math
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.choices import choose
from jaxperm._base.pairing import broadcasting_map
from jaxperm._base.xla import look_up, vary_with
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import AnyArray, ArrayLike
from jaxperm._inputs.orders import Orders, to_orders, to_values
from jaxperm._inputs.pair_weights import (
    Additive,
    LowRank,
    Weights,
    as_pair_weights,
    factors,
    to_unit_scale,
)
from jaxperm._native import bridge
from jaxperm._orders.ranks import among_kept
from jaxperm._orders.smoothing import Noise, Smoothing, working_size
from jaxperm._pairs.count.signs import sign
from jaxperm._pairs.statistics import fix_rounding
from jaxperm._pairs.windows import MOST_SLOTS, sum_over_pairs, usual_width
from jaxperm._sorting.sort import keys_of, sort, starts

_PAIRS_PER_STEP = 2**17
# In pure JAX, longer lists are sorted, and shorter ones are quicker pair by pair.
_MOST_ITEMS_UNSORTED = 1536

# For each list, twice the weight of the pairs in the wrong order, and that of them all.
_Sums: TypeAlias = tuple[Array, Array]


def kendall_loss(
    scores: ArrayLike,
    targets: ArrayLike,
    *,
    smoothing: ArrayLike,
    noise: Noise = "logistic",
    where: ArrayLike | None = None,
    weights: ArrayLike | Weights | None = None,
    descending: bool = False,
) -> Array:
    """The smoothed share of the pairs that `targets` orders and `scores` gets wrong.

    It is the mean of (1 - g((scores[j] - scores[i]) / smoothing)) / 2 over the pairs
    with targets[i] < targets[j], for the smooth sign g of `rank`. With binary targets,
    that is a smooth 1 - AUC. A list costs O(n log n) time and O(n) memory, with its
    gradient too. An array of weights takes O(n²) time.

    Args:
      scores: predictions, `(..., n)`, which should rise with `targets`.
      targets: grades or ranks of the same shape. Only their order counts.
      smoothing: a width ≥ 0, in the units of `scores`. At 0 a tie counts 1/2.
      noise: the smooth sign's shape, `"logistic"` or `"uniform"`.
      where: a boolean mask that broadcasts to `scores`, false for padding. Items
        outside it may hold anything, and get a gradient of 0.
      weights: makes it a weighted mean, in which a pair counts U[a, b] ≥ 0 for its
        positions a < b in the order of `targets`. U is as in `weighted_kendall`. Tied
        items share their smallest position, and padding takes none. To favour the top,
        use `weights.additive` of falling weights: with `top_k`, nothing sets the top
        items apart from the rest.
      descending: whether position 0 goes to the largest target, as for grades of
        relevance. Only `weights` depends on it.

    Returns:
      One value in [0, 1] for each list, `(...)`: 0 if `targets` orders no pair of any
      weight, and NaN if an item inside `where` is NaN.

    Examples:
      >>> print(jaxperm.kendall_loss([0, 2, 1, 5], [0, 1, 2, 2], smoothing=0.0))
      0.2
      >>> top = jaxperm.weights.additive([1.0, 0.0, 0.0])
      >>> print(jaxperm.kendall_loss([1, 0, 2], [0, 1, 2], smoothing=0.0, weights=top))
      0.5
    """
    scores, targets, mask, smooth = _checked(scores, targets, where, smoothing, noise)
    checks.check_flag(descending, "descending")
    checked = None if weights is None else as_pair_weights(weights, scores.shape[-1])
    values = to_values(
        scores, checks.float_dtype(scores, smoothing, checked), where=mask
    )
    orders = to_orders(scores), to_orders(targets, descending=descending)
    if isinstance(checked, LowRank):  # The check of its signs may visit every pair.
        limits.check_smoothed_items(scores.shape[-1], by_sorting=False)
    if checked is not None:
        negative = _has_negative(checked, scores.shape[-1])
        checks.raise_if(negative, "`weights` must not be negative, in a loss.")
    return _kendall_loss(values, *orders, mask, smooth, checked)


def spearman_loss(
    scores: ArrayLike,
    targets: ArrayLike,
    *,
    smoothing: ArrayLike,
    noise: Noise = "logistic",
    where: ArrayLike | None = None,
) -> Array:
    """3 Σ (r - t)² / (n (n² - 1)), for the smoothed ranks r and the targets' ranks t.

    At width 0, with no ties, it is (1 - rho) / 2. Unlike a smoothed `spearman`, it uses
    only the order of `targets`, and has a gradient where all scores are equal. A list
    costs O(n log n) time and O(n) memory, with its gradient too.

    Args:
      scores: predictions, `(..., n)`, which should rise with `targets`.
      targets: grades or ranks of the same shape. Ties get their average rank.
      smoothing: a width ≥ 0, in the units of `scores`; see `rank`.
      noise: the smooth sign's shape, `"logistic"` or `"uniform"`.
      where: a boolean mask that broadcasts to `scores`, false for padding. Items
        outside it may hold anything, and get a gradient of 0; n counts the others.

    Returns:
      One value in [0, 1] for each list, `(...)`: 0 if n < 2, and NaN if an item inside
      `where` is NaN.

    Examples:
      >>> loss = jaxperm.spearman_loss([1, 2, 4, 3], [1, 2, 3, 4], smoothing=0.0)
      >>> print(f"{loss:.2f}")
      0.10
    """
    scores, targets, mask, smooth = _checked(scores, targets, where, smoothing, noise)
    values = to_values(scores, checks.float_dtype(scores, smoothing), where=mask)
    return _spearman_loss(values, to_orders(scores), to_orders(targets), mask, smooth)


def _checked(
    scores: ArrayLike,
    targets: ArrayLike,
    where: ArrayLike | None,
    smoothing: ArrayLike,
    noise: Noise,
) -> tuple[AnyArray, AnyArray, Array, Smoothing]:
    alongside = {"targets": targets, "where": where}
    scores = doors.samples(scores, "scores", alongside=alongside)
    targets = doors.samples(targets, "targets")
    smooth = Smoothing.of(smoothing, noise, scores.shape[-1], by_sorting=True)
    if smooth is None:
        raise TypeError("`smoothing` must be a number; 0 gives the hard loss.")
    if scores.shape != targets.shape:
        raise ValueError(
            "`scores` and `targets` must have the same shape, "
            f"but have {scores.shape} and {targets.shape}."
        )
    mask = checks.as_mask(True if where is None else where, "where", scores.shape)
    return scores, targets, mask, smooth


@jax.jit
@bounded_under_vmap(working_size)
def _spearman_loss(
    values: Array, scores: Orders, targets: Orders, mask: Array, smoothing: Smoothing
) -> Array:
    n = mask.sum(axis=-1, keepdims=True, dtype=jnp.int32)
    wanted = (among_kept(targets, mask, "middle") - n).astype(values.dtype)
    found = smoothing.centred_ranks(smoothing.prepare(values, scores), mask)
    n = jnp.maximum(n, 2).astype(values.dtype)
    # Centred ranks are twice as far apart as ranks.
    squares = jnp.where(mask, (found - wanted) / n, 0) ** 2 * (0.75 / (n - 1 / n))
    bad = ((scores.missing | targets.missing) & mask).any(axis=-1)
    return jnp.where(bad, jnp.nan, smoothing.mark_if_bad(squares.sum(axis=-1)))


@jax.jit(static_argnums=1)
def _has_negative(weights: Array | Weights, n: int) -> Array:
    if not isinstance(weights, Weights):
        return (weights < 0).any()
    dtype = checks.float_dtype(weights)
    if not isinstance(weights, LowRank):
        u = factors(weights, n, dtype)[0][:, 0]
        if isinstance(weights, Additive):
            return (jnp.sort(u)[:2].sum() < 0) & (n > 1)
        return (u.min() < 0) & (u.max() > 0)

    def count(first: Any, second: Any, valid: Array) -> Array:
        return (valid & (_pair_weight(None, first, second) < 0)).any().astype(jnp.int32)

    positions = _describe(weights, jnp.arange(n, dtype=jnp.int32), dtype)
    is_mixed = (weights.left < 0).any() | (weights.right < 0).any()
    return lax.cond(
        is_mixed,
        lambda: sum_over_pairs(count, positions, MOST_SLOTS) > 0,
        lambda: is_mixed,
    )


def _describe(weights: Array | Weights, positions: Array, dtype: DTypeLike) -> Any:
    """What `_pair_weight` needs of each item: its position, and its factors."""
    if not isinstance(weights, Weights):
        return [positions]
    columns = factors(weights, positions.shape[-1], dtype)
    return [
        positions,
        *([look_up(column, positions) for column in side.T] for side in columns),
    ]


def _pair_weight(matrix: Array | None, first: Any, second: Any) -> Array:
    a, b = first[0], second[0]
    if matrix is not None:
        return matrix[jnp.minimum(a, b), jnp.maximum(a, b)]
    forward, backward = (
        functools.reduce(jnp.add, map(jnp.multiply, earlier[1], later[2]))
        for earlier, later in ((first, second), (second, first))
    )
    return jnp.where(a < b, forward, backward)


@jax.jit
@bounded_under_vmap(lambda x, *_: math.prod(x.shape[:-1]) * usual_width(x.shape[-1]))
def _kendall_loss(
    values: Array,
    scores: Orders,
    targets: Orders,
    mask: Array,
    smoothing: Smoothing,
    weights: Array | Weights | None,
) -> Array:
    n, prepared = values.shape[-1], smoothing.prepare(values, scores)
    bad = ((scores.missing | targets.missing) & mask).any(axis=-1)
    if weights is None:
        keys = keys_of(targets)
        items = [keys if keys.dtype == jnp.int32 else starts(targets)]
    else:
        bad |= _has_negative(weights, n)
        weights = to_unit_scale(weights, values.dtype)
        positions = jnp.minimum(among_kept(targets, mask, "group_start_by_item"), n - 1)
        items = _describe(weights, positions, values.dtype)
    prepared = vary_with(prepared, *jax.tree.leaves(items))
    lists = smoothing.among(-prepared if targets.descending else prepared, mask)
    if weights is None or isinstance(weights, Weights):
        wrong, ordered = _disorder(*lists, items)
    else:
        wrong, ordered = _sums_in_jax(*lists, items, weights)
    loss = smoothing.mark_if_bad(wrong / (2 * jnp.where(ordered == 0, 1, ordered)))
    return jnp.where(bad, jnp.nan, loss)


def _sums_in_jax(
    values: Array,
    smoothing: Smoothing,
    mask: Array,
    items: Any,
    matrix: Array | None = None,
) -> _Sums:
    is_long = values.shape[-1] > choose("most_unsorted", _MOST_ITEMS_UNSORTED)
    if is_long and matrix is None:
        return broadcasting_map(
            functools.partial(_by_sorting, smoothing), values, mask, items
        )

    def term(first: list[Any], second: list[Any], valid: Array) -> _Sums:
        counted = first[1] & second[1] & jnp.broadcast_to(valid, first[1].shape)
        wanted = jnp.where(counted, sign(first[2], second[2]), 0).astype(values.dtype)
        ordered = jnp.abs(wanted)
        wrong = ordered - wanted * smoothing.sign(first[0], second[0])
        if matrix is not None or len(items) > 1:
            weight = _pair_weight(matrix, first[2:], second[2:])
            wrong, ordered = weight * wrong, weight * ordered
        return wrong.sum(axis=-1), ordered.sum(axis=-1)

    lists = max(math.prod(values.shape[:-1]), 1)
    width = min(_PAIRS_PER_STEP // lists, MOST_SLOTS)
    return sum_over_pairs(term, [values, mask, *items], width)


def _by_sorting(smoothing: Smoothing, values: Array, mask: Array, items: Any) -> _Sums:
    keys, *factors = items
    earlier, later = (
        jnp.where(mask[None], jnp.stack(columns), 0)
        for columns in factors or [[jnp.ones_like(values)]] * 2
    )
    order, start, levels = sort(Orders(keys), "items", "group_start_by_item", "dense")
    below = jnp.pad(earlier[:, order].cumsum(axis=1), [(0, 0), (1, 0)])[:, start]
    wrong = (later * (below - smoothing.sum_signs(values, levels, earlier))).sum()
    return fix_rounding(wrong, jnp.maximum(wrong, 0)), (later * below).sum()


def _with_gradient_in_jax(values: Array, *rest: Any) -> tuple[Array, _Sums]:
    wrong, pull = jax.vjp(lambda values: _sums_in_jax(values, *rest)[0], values)
    # Not the sums that `vjp` gives, whose own derivative would store every window.
    return pull(jnp.ones_like(wrong))[0], _sums_in_jax(values, *rest)


def _with_gradient(values: Array, smoothing: Smoothing, *rest: Any) -> Any:
    by_item, by_list = (
        jax.ShapeDtypeStruct(shape, values.dtype)
        for shape in (values.shape, values.shape[:-1])
    )
    return bridge.call(
        "disorder",
        smoothing.native_options(values),
        (by_item, (by_list, by_list)),
        _with_gradient_in_jax,
        values,
        smoothing,
        *rest,
    )


def _with_change(change: Array, *point: Any) -> tuple[_Sums, _Sums]:
    gradient, (wrong, ordered) = _with_gradient(*point)
    return (wrong, ordered), ((gradient * change).sum(axis=-1), jnp.zeros_like(ordered))


_disorder = bridge.with_shortcut(lambda *point: _with_gradient(*point)[1], _with_change)
