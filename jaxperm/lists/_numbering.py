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
from jaxperm._inputs.orders import Orders, by_two_keys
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
      faults: for each side, `(..., 4)` flags for `_FAULTS`. A bad list counts as empty.
      dtype: the float type of the result.
      paired: whether each list meets only its own partner; see `pairable`.
    """

    lists: list[Orders]
    faults: list[Array]
    dtype: np.dtype[Any] = dataclasses.field(metadata={"static": True})
    paired: bool = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        lists: list[Orders],
        *parameters: Any,
        paired: bool,
        num_items: int | None = None,
    ) -> Self:
        """Checks the IDs. The types of `parameters` decide the result's."""
        faults = [_find_faults(side, num_items) for side in lists]
        for name, flags in zip("ab", map(checks.on_host, faults), strict=False):
            if not checks.is_traced(flags) and flags.any():
                *place, fault = np.argwhere(np.atleast_2d(flags))[0]
                row = ", ".join(map(str, place))
                raise ValueError(f"List {row} of `{name}` {_FAULTS[fault]}")
        return cls(lists, faults, checks.float_dtype(parameters), paired)

    @property
    def sides(self) -> list[tuple[Orders, Array]]:
        return [*zip(self.lists, self.faults, strict=True)]

    def with_sides(self, *sides: tuple[Orders, Array]) -> Self:
        lists, faults = map(list, zip(*sides, strict=True))
        return dataclasses.replace(self, lists=lists, faults=faults, paired=False)

    @property
    def longest(self) -> int:
        return max(side.shape[-1] for side in self.lists)

    def numbered(self) -> list[Array]:
        """Each side as `(m, k)` numbers below their total size, or -1 for padding."""
        low, high = (
            jnp.concatenate([side.words[k].ravel() for side in self.lists])
            for k in (0, 1)
        )
        numbers = sort(by_two_keys(high, low), "dense")[0] if low.size else low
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
        bad = [faults.any(axis=-1).reshape(-1) for faults in self.faults]
        gram = mark_nan(gram, bad[0], bad[-1])
        return gram.reshape(self.lists[0].shape[:-1] + self.lists[-1].shape[:-1])

    def _listed(self) -> list[Array]:
        return [
            ~_is_padding(side) & ~faults.any(axis=-1).reshape(-1, 1)
            for side, faults in zip(self.lists, self.faults, strict=True)
        ]


@jax.jit(static_argnums=1)
def _find_faults(side: Orders, num_items: int | None) -> Array:
    listed = ~_is_padding(side)
    low, high = (word.reshape(listed.shape) for word in side.words)
    position, start = sort(by_two_keys(high, low), "position", "group_start_by_item")
    negative = (high < 0) & (
        (side.values.dtype if side.wide is None else side.wide).kind == "i"
    )
    too_large = jnp.zeros_like(listed)
    if num_items is not None and num_items < 2**64:
        most, rest = map(np.uint32, divmod(num_items, 2**32))
        low, high = low.astype(jnp.uint32), high.astype(jnp.uint32)
        too_large = (high > most) | (high == most) & (low >= rest)
    flags = (
        negative & listed,
        listed[:, 1:] & ~listed[:, :-1],
        listed & (position > start),
        too_large & listed & ~negative,
    )
    found = jnp.stack([flag.any(axis=1) for flag in flags], axis=1)
    return found.reshape(*side.shape[:-1], len(flags))


def _is_padding(side: Orders) -> Array:
    """`(m, k)`, where all bits are set: -1, or the largest of an unsigned type."""
    bits = side.values if side.wide is None else jnp.bitwise_and(*side.words)
    return ~jnp.reshape(bits, (-1, side.shape[-1])) == 0
