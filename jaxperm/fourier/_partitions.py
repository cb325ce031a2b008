"""Partitions, which name the irreducible representations, and the blocks they key."""

from collections.abc import Iterator

from jaxperm._inputs import checks
from jaxperm._inputs.partitions import LARGEST_PARTITIONED, Partition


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
    n = checks.as_count(n, "n")
    if n > LARGEST_PARTITIONED:
        raise ValueError(f"`n` must be at most {LARGEST_PARTITIONED}, but is {n}.")
    return list(_with_parts_up_to(n, n))


def _with_parts_up_to(n: int, largest: int) -> Iterator[Partition]:
    for first in range(min(n, largest), 1, -1):
        for rest in _with_parts_up_to(n - first, first):
            yield (first, *rest)
    yield (1,) * n


def branches(partition: Partition) -> list[tuple[int, Partition]]:
    """Each row that can lose its last box, lowest first, and what then remains."""
    padded = (*partition, 0)
    return [
        (row, tuple(filter(None, (*padded[:row], part - 1, *padded[row + 1 :]))))
        for row, part in reversed(list(enumerate(partition)))
        if part > padded[row + 1]
    ]
