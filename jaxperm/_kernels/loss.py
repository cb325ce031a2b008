"""A smooth Kendall distance, for training rankers."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._inputs import checks, doubts
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders, to_orders, to_values
from jaxperm._orders.smoothing import Noise, Smoothing
from jaxperm._pairs.count.signs import sign
from jaxperm._pairs.windows import MOST_SLOTS, sum_over_pairs, usual_width
from jaxperm._sorting.sort import keys_of

_PAIRS_PER_STEP = 2**17


def kendall_loss(
    scores: ArrayLike,
    targets: ArrayLike,
    *,
    smoothing: ArrayLike,
    noise: Noise = "logistic",
    where: ArrayLike | None = None,
) -> Array:
    """The smoothed share of the pairs that `targets` orders and `scores` gets wrong.

    It is the mean of (1 - g((scores[j] - scores[i]) / smoothing)) / 2 over the pairs
    with targets[i] < targets[j], for the smooth sign g of `rank`. A list costs O(n²)
    time and O(n) memory, with its gradient too.

    Args:
      scores: predictions, `(..., n)`, which should rise with `targets`.
      targets: grades or ranks of the same shape. Only their order counts.
      smoothing: a width ≥ 0, in the units of `scores`. At 0 a tie counts 1/2.
      noise: the smooth sign's shape, `"logistic"` or `"uniform"`.
      where: a boolean mask that broadcasts to `scores`, false for padding. Items
        outside it may hold anything, and get a gradient of 0.

    Returns:
      One value in [0, 1] for each list, `(...)`: 0 if `targets` orders no pair, and
      NaN if an item inside `where` is NaN.

    Examples:
      >>> print(jaxperm.kendall_loss([0, 2, 1, 5], [0, 1, 2, 2], smoothing=0.0))
      0.2
    """
    doubts.refuse_reordered_items(scores=scores, targets=targets)
    doubts.warn_if_cells_differ(scores=scores, targets=targets, where=where)
    scores = checks.as_samples(scores, "scores")
    targets = checks.as_samples(targets, "targets")
    smooth = Smoothing.of(smoothing, noise, scores.shape[-1])
    if smooth is None:
        raise TypeError("`smoothing` must be a number; 0 gives the hard loss.")
    if scores.shape != targets.shape:
        raise ValueError(
            "`scores` and `targets` must have the same shape, "
            f"but have {scores.shape} and {targets.shape}."
        )
    doubts.warn_if_one_item(scores.shape, "scores")
    mask = checks.as_mask(True if where is None else where, "where", scores.shape)
    values = to_values(scores, checks.float_dtype(scores, smoothing), where=mask)
    return _kendall_loss(values, to_orders(scores), to_orders(targets), mask, smooth)


@jax.jit
@bounded_under_vmap(lambda x, *_: math.prod(x.shape[:-1]) * usual_width(x.shape[-1]))
def _kendall_loss(
    values: Array, scores: Orders, targets: Orders, mask: Array, smoothing: Smoothing
) -> Array:
    def term(
        first: list[Array], second: list[Array], valid: Array
    ) -> tuple[Array, Array]:
        counted = first[2] & second[2] & jnp.broadcast_to(valid, first[2].shape)
        wanted = jnp.where(counted, sign(first[1], second[1]), 0).astype(values.dtype)
        ordered = jnp.abs(wanted)
        wrong = ordered - wanted * smoothing.sign(first[0], second[0])
        return wrong.sum(axis=-1), ordered.sum(axis=-1)

    lists = max(values.size // values.shape[-1], 1)
    items = [smoothing.prepare(values, scores), keys_of(targets), mask]
    wrong, ordered = sum_over_pairs(
        term, items, min(_PAIRS_PER_STEP // lists, MOST_SLOTS)
    )
    loss = smoothing.mark_if_bad(wrong / (2 * jnp.maximum(ordered, 1)))
    has_nan = ((scores.missing | targets.missing) & mask).any(axis=-1)
    return jnp.where(has_nan, jnp.nan, loss)
