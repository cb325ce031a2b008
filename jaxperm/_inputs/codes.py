"""Numbering the distinct rows of a table of codes, on the host."""

from typing import Any

import numpy as np
import numpy.typing as npt


def without_gaps(codes: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Renumbers a host column's codes, of any size, as 0, 1, 2, ..."""
    codes = np.ascontiguousarray(codes)
    if (top := int(codes.max())) > 4 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    seen = np.zeros(top + 1, bool)
    seen[codes] = True
    return (np.cumsum(seen, dtype=np.int32) - 1)[codes]


def number_cells(codes: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Numbers the distinct rows of a host table from 0, in rising order."""
    cells = np.zeros(len(codes), np.int64)
    for column in codes.T:
        levels = without_gaps(column)
        cells = without_gaps(cells * (np.int64(levels.max()) + 1) + levels)
    return cells


def distinct_cells(
    codes: npt.NDArray[Any],
) -> tuple[npt.NDArray[Any], npt.NDArray[Any]]:
    """The distinct rows of a host table in rising order, and each row's number."""
    numbers = number_cells(codes)
    cells = np.empty((numbers.max() + 1, codes.shape[1]), codes.dtype)
    cells[numbers] = codes
    return cells, numbers


def find_cells(
    cells: npt.NDArray[Any], codes: npt.NDArray[Any]
) -> npt.NDArray[np.int32]:
    """The place in `cells` of each row of `codes`; `len(cells)` if it has none."""
    # Unsigned, since NumPy would join int64 and uint64 as floats.
    both = np.concatenate([cells, codes], dtype=np.uint64, casting="unsafe")
    known, numbers = np.split(number_cells(both), [len(cells)])
    place = np.full(len(both), len(cells), np.int32)
    place[known] = np.arange(len(cells))
    return place[numbers]
