"""A SciPy sparse matrix, as rows that are made dense a few at a time."""

from typing import Any

import numpy as np
import numpy.typing as npt

from jaxperm._inputs import checks

# About four strips are alive at once.
_STRIP_BYTES = 2**26


def is_sparse(value: Any) -> bool:
    return hasattr(type(value), "toarray")


class SparseRows:
    """An `(m, n)` matrix whose slices are NumPy arrays. Absent entries are zeros."""

    ndim = 2

    def __init__(self, matrix: Any, name: str) -> None:
        rows = matrix.tocsr()
        data = checks.as_array(rows.data, name)
        if checks.would_narrow(data) and rows.has_canonical_format:
            # Counts fit in half the width, which doubles the rows of a strip.
            with np.errstate(over="ignore", invalid="ignore"):
                narrow = data.astype(np.float32)
                if np.array_equal(narrow.astype(data.dtype), data):
                    rows = type(rows)((narrow, rows.indices, rows.indptr), rows.shape)
        self._rows = rows
        self.shape: tuple[int, int] = rows.shape
        self.stored_per_row: float = rows.nnz / max(len(self), 1)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> npt.NDArray[Any]:
        some = self._rows[rows]
        return some.toarray(out=checks.aligned_empty(some.shape, some.dtype))

    @property
    def most_rows(self) -> int:
        """How many may be dense at once."""
        return max(
            _STRIP_BYTES // (self.shape[1] * max(self._rows.dtype.itemsize, 4)), 1
        )


def most_rows(most: int, *sides: Any) -> int:
    """The height of a strip: `most`, or fewer if a side is sparse and long."""
    return min([most, *(s.most_rows for s in sides if isinstance(s, SparseRows))])
