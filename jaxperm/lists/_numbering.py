"""Numbers the IDs in use from 0, so that nothing else depends on the catalogue."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm._inputs import checks
from jaxperm._inputs.item_lists import ItemLists
from jaxperm._inputs.orders import Orders
from jaxperm._pairs.statistics import mark_nan
from jaxperm._sorting.sort import sort

_FAULTS = (
    "has an ID below -1; only -1 is padding.",
    "has an ID after -1; padding must come last.",
    "repeats an ID within one list.",
    "has an ID that is not below `num_items`.",
)


class Numbered(NamedTuple):
    """One side's lists.

    Attributes:
      items: `(m, k)` numbers below the total size of both sides; -1 for padding, and
        throughout a bad list.
      lengths: `(m,)`.
      faults: `(m, 4)` flags, one for each of `_FAULTS`.
    """

    items: Array
    lengths: Array
    faults: Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sides:
    """The lists of a Gram, with `None` for a `b` that is `a`; its shape and type."""

    a: Numbered
    b: Numbered | None
    shape: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    dtype: np.dtype[Any] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        a: ItemLists,
        b: ItemLists | None,
        *parameters: Any,
        num_items: int | None = None,
    ) -> Self:
        """Checks the IDs. The types of `parameters` decide the result's."""
        sides = _number([a] if b is None else [a, b], num_items)
        for name, side in zip("ab", sides, strict=False):
            faults = checks.on_host(side.faults)
            if not checks.is_traced(faults) and faults.any():
                row, fault = np.argwhere(faults)[0]
                raise ValueError(f"List {row} of `{name}` {_FAULTS[fault]}")
        shape = a.shape[:-1] + (b or a).shape[:-1]
        right = None if b is None else sides[1]
        return cls(sides[0], right, shape, checks.float_dtype(parameters))

    @property
    def items(self) -> list[Array]:
        return [side.items for side in (self.a, self.b) if side]

    @property
    def longest(self) -> int:
        return max(items.shape[1] for items in self.items)

    @property
    def lengths(self) -> tuple[Array, Array]:
        """As `(m, 1)` and `(1, p)`."""
        return self.a.lengths[:, None], (self.b or self.a).lengths[None]

    def working_size(self, *_: object) -> int:
        """About what the pure JAX path holds at once, for `bounded_under_vmap`."""
        return 8 * sum(items.size for items in self.items)

    def finish(self, gram: Array) -> Array:
        """Marks the bad lists in an `(m, p)` Gram, and shapes it as `jnp.inner`."""
        bad = (side.faults.any(axis=1) for side in (self.a, self.b or self.a))
        return mark_nan(gram, *bad).reshape(self.shape)


@jax.jit(static_argnums=1)
def _number(sides: list[ItemLists], num_items: int | None) -> list[Numbered]:
    words = jnp.concatenate([jnp.stack(side.words, -1).ravel() for side in sides])
    if words.size:
        ids = Orders(words.view(jnp.int32), wide=np.dtype(np.uint64))
        (numbers,) = sort(ids, "dense")
    else:
        numbers = words.astype(jnp.int32)
    parts = jnp.split(numbers, [sides[0].padding.size])
    return [
        _checked(side, part.reshape(side.padding.shape), num_items)
        for side, part in zip(sides, parts, strict=False)
    ]


def _checked(side: ItemLists, numbers: Array, num_items: int | None) -> Numbered:
    listed = ~side.padding
    items = jnp.where(listed, numbers, -1)
    position, start = sort(Orders(items), "position", "start")
    flags = (
        side.negative & listed,
        listed[:, 1:] & ~listed[:, :-1],
        listed & (position > start),
        jnp.zeros_like(listed) if num_items is None else side.reach(num_items),
    )
    faults = jnp.stack([flag.any(axis=1) for flag in flags], axis=1)
    items = jnp.where(faults.any(axis=1, keepdims=True), -1, items)
    lengths = (items >= 0).sum(axis=1, dtype=jnp.int32)
    return Numbered(items, lengths, faults)
