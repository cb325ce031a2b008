"""Goes through a Gram on the host, calling the kernel eagerly on blocks of one shape.

An eager call raises what the kernel would, and keeps the order of 64-bit data.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import numpy.typing as npt


def strips(x: Any, size: int) -> Iterator[tuple[slice, Any]]:
    """Each slice of up to `size` rows, with exactly `size` samples that begin so.

    Copies of the last sample fill the last strip, since zeros would be ties.
    """
    for start in range(0, len(x), size):
        rows = slice(start, min(start + size, len(x)))
        filled = np.arange(start, start + size).clip(max=len(x) - 1)
        yield rows, x[rows if rows.stop == start + size else filled]


def blocks(
    kernel: Callable[[Any, Any], Any], x: Any, y: Any | None, shape: tuple[int, int]
) -> Iterator[tuple[slice, slice, npt.NDArray[Any]]]:
    """The rows, columns and values of each block of `kernel(x, y)`.

    With no `y`, blocks must be square, and those below the diagonal are mirrored.
    """

    def started() -> Iterator[tuple[slice, slice, Any]]:
        for rows, left in strips(x, shape[0]):
            for columns, right in strips(x if y is None else y, shape[1]):
                if y is not None or rows.start < columns.start:
                    yield rows, columns, kernel(left, right)
                elif rows == columns:
                    yield rows, columns, kernel(left, left)

    # Looking one block ahead keeps the device busy.
    upcoming = started()
    current = next(upcoming, None)
    while current is not None:
        (rows, columns, block), current = current, next(upcoming, None)
        check_block(block, shape)
        if isinstance(block, jax.core.Tracer):
            raise TypeError("This Gram is written on the host, and cannot be traced.")
        values = np.asarray(jax.device_get(block))
        values = values[: rows.stop - rows.start, : columns.stop - columns.start]
        yield rows, columns, values
        if y is None and rows != columns:
            yield columns, rows, values.T


def check_block(block: Any, shape: tuple[int, int]) -> None:
    if getattr(block, "shape", None) != shape:
        raise ValueError(
            f"`kernel` must give an array of shape {shape} for {shape[0]} and "
            f"{shape[1]} samples, but gives {getattr(block, 'shape', block)}."
        )
