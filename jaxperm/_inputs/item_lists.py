"""Checks and converts top-k lists of item IDs, which keep all of their bits."""

import numpy as np

from jaxperm._inputs import alignment, checks, doors, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders, to_orders

_MOST_IDS = 2**30


def as_item_lists(
    a: ArrayLike, b: ArrayLike | None, paired: bool
) -> tuple[list[Orders], int]:
    """The arguments of a measure, without a `b` that is `a`; and the larger k."""
    checks.check_flag(paired, "paired")
    given = {"a": a} if b is None or b is a else {"a": a, "b": b}
    arrays = [_as_ids(value, name, paired) for name, value in given.items()]
    shape = checks.result_shape(paired, a=arrays[0], b=arrays[-1])
    if paired and arrays[0].ndim == arrays[-1].ndim == 2:
        alignment.check_rows(**given)
    limits.check_gram(shape, arrays[0])
    advice = "Pass some of the lists at a time."
    size = sum(array.size for array in arrays)
    limits.check(size, _MOST_IDS, "The lists have", "entries", advice)
    return [*map(_to_lists, arrays)], max(array.shape[-1] for array in arrays)


def _as_ids(value: ArrayLike, name: str, paired: bool) -> checks.AnyArray:
    advice = (
        "Lists hold item IDs, best first. Number the items from 0 if their IDs are "
        "text or too large for int64, or for int32 in `jaxperm.distributed`. Pad a "
        "shorter list at its end with -1."
    )
    try:
        array = checks.as_array(value, name)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{error} {advice}") from error
    checks.check_integers(array, name, advice)
    if array.ndim == 0 or (array.ndim > 2 and not paired):
        raise ValueError(
            f"`{name}` must have shape (k,) or (m, k), but has {array.shape}. "
            + doors.FURTHER_AXES
        )
    return array


def _to_lists(ids: checks.AnyArray) -> Orders:
    if ids.size == 0:
        ids = np.full((*ids.shape[:-1], max(ids.shape[-1], 1)), -1, np.int32)
    return to_orders(ids)
