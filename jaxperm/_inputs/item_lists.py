"""Checks and converts top-k lists of item IDs, which keep all of their bits."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm._base.pytrees import pytree
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike

_WORD = 32
_MOST_IDS = 2**30


@pytree
@dataclasses.dataclass(frozen=True)
class ItemLists:
    """Lists of IDs. The properties are meant for use under `jit`.

    Attributes:
      ids: `(k,)` or `(m, k)` integers, with k ≥ 1. Host IDs of 64 bits, which JAX would
        narrow, come as `(..., 2k)` words of 32 bits, the low one first.
      wide: the type of the IDs, if they come as words.
    """

    ids: Any
    wide: np.dtype[Any] | None = dataclasses.field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, ...]:
        *batch, length = self.ids.shape
        return (*batch, length if self.wide is None else length // 2)

    @property
    def words(self) -> tuple[Array, Array]:
        """The low and the high 32 bits of each ID, as `(m, k)` unsigned integers."""
        ids = jnp.atleast_2d(self.ids)
        if self.wide is not None:
            return ids[:, ::2], ids[:, 1::2]
        high = ids >> _WORD if ids.dtype.itemsize > 4 else -(ids < 0).astype(jnp.int32)
        return ids.astype(jnp.uint32), high.astype(jnp.uint32)

    @property
    def negative(self) -> Array:
        is_signed = (self.ids.dtype if self.wide is None else self.wide).kind == "i"
        return (self.words[1] >> (_WORD - 1) == 1) & is_signed

    @property
    def padding(self) -> Array:
        """Where all bits are set: -1, or the largest value of an unsigned type."""
        if self.wide is None:
            return ~jnp.atleast_2d(self.ids) == 0
        low, high = self.words
        return ~(low & high) == 0

    def reach(self, bound: int) -> Array:
        """Which IDs are `bound` or more."""
        if bound >= 2 ** (2 * _WORD):
            return jnp.zeros_like(self.negative)
        (low, high), (most, rest) = self.words, map(np.uint32, divmod(bound, 2**_WORD))
        return ((high > most) | (high == most) & (low >= rest)) & ~self.negative


def as_item_lists(a: ArrayLike, b: ArrayLike | None) -> tuple[list[ItemLists], int]:
    """The arguments of a measure, without a `b` that is `a`; and the larger k."""
    arrays = [_as_ids(a, "a")] + ([] if b is None or b is a else [_as_ids(b, "b")])
    limits.check_gram(arrays[0].shape[:-1] + arrays[-1].shape[:-1], arrays[0])
    advice = "Pass some of the lists at a time."
    size = sum(array.size for array in arrays)
    limits.check(size, _MOST_IDS, "The lists have", "entries", advice)
    return [*map(_to_lists, arrays)], max(array.shape[-1] for array in arrays)


def _as_ids(value: ArrayLike, name: str) -> checks.AnyArray:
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
    if array.ndim not in (1, 2):
        raise ValueError(
            f"`{name}` must have shape (k,) or (m, k), but has {array.shape}. Use "
            "`jax.vmap` for further axes."
        )
    return array


def _to_lists(ids: checks.AnyArray) -> ItemLists:
    if ids.size == 0:
        return ItemLists(
            np.full((*ids.shape[:-1], max(ids.shape[-1], 1)), -1, "i4"), None
        )
    if isinstance(ids, np.ndarray):
        ids = np.asarray(ids, ids.dtype.newbyteorder("="), order="C")
        if checks.would_narrow(ids):
            return ItemLists(ids.view(np.uint32), ids.dtype)
    return ItemLists(ids, None)
