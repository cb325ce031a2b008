"""Checks on partitions, and on the Fourier blocks that they name."""

import itertools
import math
import operator
from collections.abc import Mapping
from typing import Any, TypeAlias

from jaxperm._inputs import checks
from jaxperm._inputs.checks import AnyArray, ArrayLike

Partition: TypeAlias = tuple[int, ...]
LARGEST_PARTITIONED = 50


def dimension(partition: Partition) -> int:
    """The number of standard tableaux, by the hook-length formula."""
    heights = [sum(part > c for part in partition) for c in range(partition[0])]
    hooks = (
        part - column + heights[column] - row - 1
        for row, part in enumerate(partition)
        for column in range(part)
    )
    return math.factorial(sum(partition)) // math.prod(hooks)


def as_partition(value: Any, name: str, n: int | None = None) -> Partition:
    """A partition, of n if that is given. `name` begins any error message."""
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
    most_items: int = LARGEST_PARTITIONED,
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
        block = checks.as_array(value, f"blocks[{partition}]")
        d = dimension(partition)
        if block.shape[-2:] != (d, d):
            raise ValueError(
                f"`blocks[{partition}]` must be {d} × {d}, but has shape {block.shape}."
            )
        checked[partition] = block
    return checked
