"""Partitions, which name the irreducible representations, and the blocks they key."""

import itertools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from jaxperm import _inputs
from jaxperm._inputs import AnyArray, ArrayLike

Partition: TypeAlias = tuple[int, ...]

_MOST_ITEMS = 50


def partitions(n: int) -> list[Partition]:
    """Every way to write n as a sum of positive integers that do not rise.

    They name the irreducible representations of S_n, and so the blocks of a
    transform. The cost is that of listing them: 22 at n = 8, and 204,226 at n = 50.

    Args:
      n: an integer from 1 to 50.

    Returns:
      Tuples in falling lexicographic order, from `(n,)` to `(1,) * n`.

    Examples:
      >>> jaxperm.fourier.partitions(4)
      [(4,), (3, 1), (2, 2), (2, 1, 1), (1, 1, 1, 1)]
    """
    n = _inputs.as_count(n, "n")
    if n > _MOST_ITEMS:
        raise ValueError(f"`n` must be at most {_MOST_ITEMS}, but is {n}.")
    return list(_with_parts_up_to(n, n))


def _with_parts_up_to(n: int, largest: int) -> Iterator[Partition]:
    for first in range(min(n, largest), 1, -1):
        for rest in _with_parts_up_to(n - first, first):
            yield (first, *rest)
    yield (1,) * n


def dimension(partition: Partition) -> int:
    """The number of standard tableaux, by the hook-length formula."""
    heights = [sum(part > c for part in partition) for c in range(partition[0])]
    hooks = (
        part - column + heights[column] - row - 1
        for row, part in enumerate(partition)
        for column in range(part)
    )
    return math.factorial(sum(partition)) // math.prod(hooks)


def branches(partition: Partition) -> list[tuple[int, Partition]]:
    """Each row that can lose its last box, lowest first, and what then remains."""
    padded = (*partition, 0)
    return [
        (row, tuple(filter(None, (*padded[:row], part - 1, *padded[row + 1 :]))))
        for row, part in reversed(list(enumerate(partition)))
        if part > padded[row + 1]
    ]


def as_partition(value: Any, name: str, n: int | None = None) -> Partition:
    """A partition, of n if that is given. `name` is its subject in a message."""
    try:
        parts = tuple(map(operator.index, value))
    except TypeError as error:
        raise TypeError(
            f"{name} must be a tuple of integers, static under `jit`, but is {value!r}."
        ) from error
    if not parts or parts[-1] < 1 or any(a < b for a, b in itertools.pairwise(parts)):
        raise ValueError(
            f"{name} must hold positive integers that do not rise, but is {parts}."
        )
    if n is not None and sum(parts) != n:
        raise ValueError(
            f"{name} must be a partition of {n}, the number of items, but {parts} "
            f"sums to {sum(parts)}."
        )
    return parts


def as_blocks(
    blocks: Mapping[Partition, ArrayLike],
    most_items: int = _MOST_ITEMS,
    n: int | None = None,
) -> dict[Partition, AnyArray]:
    """`(..., d, d)` arrays for some partitions of n; by default, of the first's sum."""
    if not isinstance(blocks, Mapping):
        raise TypeError(
            "`blocks` must be a dict from partitions to matrices, but is a "
            f"{type(blocks).__name__}."
        )
    if not blocks:
        raise ValueError("`blocks` must hold at least one block.")
    checked = {}
    for key, value in blocks.items():
        partition = as_partition(key, "Each key of `blocks`", n)
        n = sum(partition)
        if n > most_items:
            raise ValueError(
                f"`blocks` must be for at most {most_items} items, but is for {n}."
            )
        block = _inputs.as_array(value, f"blocks[{partition}]")
        d = dimension(partition)
        if block.shape[-2:] != (d, d):
            raise ValueError(
                f"`blocks[{partition}]` must be {d} × {d}, but has shape {block.shape}."
            )
        checked[partition] = block
    return checked
