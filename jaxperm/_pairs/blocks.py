"""Goes through a Gram on the host, calling the kernel eagerly on blocks of one shape.

An eager call raises what the kernel would, and keeps the order of 64-bit data.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxperm._inputs import checks


def strips(x: Any, size: int, first: int = 0) -> Iterator[tuple[slice, Any]]:
    """Each slice of up to `size` rows, with exactly `size` samples that begin so.

    Copies of the last sample fill the last strip, since zeros would be ties.
    """
    for start in range(first, len(x), size):
        rows = slice(start, min(start + size, len(x)))
        filled = np.arange(start, start + size).clip(max=len(x) - 1)
        yield rows, x[rows if rows.stop == start + size else filled]


def blocks(
    kernel: Callable[[Any, Any], Any],
    x: Any,
    y: Any | None,
    shape: tuple[int, int],
    *,
    mirror: bool = True,
) -> Iterator[tuple[slice, slice, Any]]:
    """The rows, columns and NumPy values of each block of `kernel(x, y)`.

    With no `y`, blocks must be square, and those below the diagonal are mirrored, or
    without `mirror` left out. A kernel may give a named tuple of Grams.
    """

    def started() -> Iterator[tuple[slice, slice, Any]]:
        for rows, left in strips(x, shape[0]):
            if y is None:
                yield rows, rows, kernel(left, left)
            others = (
                strips(x, shape[1], rows.stop) if y is None else strips(y, shape[1])
            )
            for columns, right in others:
                yield rows, columns, kernel(left, right)

    # Looking one block ahead keeps the device busy.
    upcoming = started()
    current = next(upcoming, None)
    while current is not None:
        (rows, columns, block), current = current, next(upcoming, None)
        for gram in block if hasattr(block, "_fields") else [block]:
            check_block(gram, shape)
        part = np.s_[: rows.stop - rows.start, : columns.stop - columns.start]
        values = jax.tree.map(operator.itemgetter(part), to_host(block))
        yield rows, columns, values
        if mirror and y is None and rows != columns:
            yield columns, rows, jax.tree.map(np.transpose, values)


def to_host(result: Any) -> Any:
    if checks.is_traced(*jax.tree.leaves(result)):
        raise TypeError(
            "This call goes through its Gram on the host, as any on a sparse matrix "
            "does, and cannot be traced. Make it outside `jit`, `vmap` and `grad`."
        )
    return jax.device_get(result)


def check_block(block: Any, shape: tuple[int, int]) -> None:
    if getattr(block, "shape", None) != shape:
        raise ValueError(
            f"`kernel` must give an array of shape {shape} for {shape[0]} and "
            f"{shape[1]} samples, but gives {getattr(block, 'shape', block)}."
        )
