"""Checks the IDs in use, and numbers them from 0, so that no catalogue is needed."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm._base.pytrees import pytree
from jaxperm._inputs import checks
from jaxperm._inputs.item_lists import ItemLists
from jaxperm._inputs.orders import Orders
from jaxperm._pairs.statistics import mark_nan
from jaxperm._sorting.sort import sort

_FAULTS = (
    "has an ID below -1; IDs start at 0, and -1 is padding.",
    "has an ID after -1, or after the largest value of an unsigned type; padding must "
    "come last.",
    "repeats an ID within one list.",
    "has an ID that is not below `num_items`.",
)


@pytree
@dataclasses.dataclass(frozen=True)
class Sides:
    """The checked arguments of a measure. The methods are meant for use under `jit`.

    Attributes:
      lists: a, and b unless it is a.
      faults: for each side, `(m, 4)` flags for `_FAULTS`. A bad list counts as empty.
      dtype: the float type of the result.
    """

    lists: list[ItemLists]
    faults: list[Array]
    dtype: np.dtype[Any] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls, lists: list[ItemLists], *parameters: Any, num_items: int | None = None
    ) -> Self:
        """Checks the IDs. The types of `parameters` decide the result's."""
        faults = [_find_faults(side, num_items) for side in lists]
        for name, flags in zip("ab", map(checks.on_host, faults), strict=False):
            if not checks.is_traced(flags) and flags.any():
                row, fault = np.argwhere(flags)[0]
                raise ValueError(f"List {row} of `{name}` {_FAULTS[fault]}")
        return cls(lists, faults, checks.float_dtype(parameters))

    @property
    def longest(self) -> int:
        return max(side.shape[-1] for side in self.lists)

    def numbered(self) -> list[Array]:
        """Each side as `(m, k)` numbers below their total size, or -1 for padding."""
        ids = jnp.concatenate([_as_words(side).ravel() for side in self.lists])
        numbers = sort(_as_orders(ids), "dense")[0] if ids.size else ids
        parts = jnp.split(numbers, [math.prod(self.lists[0].shape)])
        return [
            jnp.where(listed, part.reshape(listed.shape), -1)
            for listed, part in zip(self._listed(), parts, strict=False)
        ]

    def lengths(self) -> tuple[Array, Array]:
        """Those of a as `(m, 1)`, and of b as `(1, p)`."""
        lengths = [listed.sum(axis=1, dtype=jnp.int32) for listed in self._listed()]
        return lengths[0][:, None], lengths[-1][None]

    def working_size(self, *_: object) -> int:
        """About what a call holds at once, for `bounded_under_vmap`."""
        return 8 * sum(math.prod(side.shape) for side in self.lists)

    def finish(self, gram: Array) -> Array:
        """Marks the bad lists in an `(m, p)` Gram, and shapes it as `jnp.inner`."""
        gram = mark_nan(gram, self.faults[0].any(axis=1), self.faults[-1].any(axis=1))
        return gram.reshape(self.lists[0].shape[:-1] + self.lists[-1].shape[:-1])

    def _listed(self) -> list[Array]:
        return [
            ~side.padding & ~faults.any(axis=1, keepdims=True)
            for side, faults in zip(self.lists, self.faults, strict=True)
        ]


@jax.jit(static_argnums=1)
def _find_faults(side: ItemLists, num_items: int | None) -> Array:
    listed = ~side.padding
    position, start = sort(
        _as_orders(_as_words(side)), "position", "group_start_by_item"
    )
    flags = (
        side.negative & listed,
        listed[:, 1:] & ~listed[:, :-1],
        listed & (position > start),
        jnp.zeros_like(listed) if num_items is None else side.reach(num_items) & listed,
    )
    return jnp.stack([flag.any(axis=1) for flag in flags], axis=1)


def _as_words(side: ItemLists) -> Array:
    """`(m, 2k)`, as `Orders` holds values of 64 bits."""
    return jax.lax.collapse(jnp.stack(side.words, axis=-1), 1).view(jnp.int32)


def _as_orders(words: Array) -> Orders:
    return Orders(words, wide=np.dtype(np.uint64))
