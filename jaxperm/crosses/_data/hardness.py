"""The table that makes a densest subgraph the best cross."""

import numpy as np
import numpy.typing as npt

from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike

_MOST_CODES = 2**28
_BLANK = 2


def hardness_instance(
    edges: ArrayLike, num_vertices: int
) -> tuple[npt.NDArray[np.int32], npt.NDArray[np.int32]]:
    """The reduction from densest subgraph in Theorem 2 of Chen et al., on the host.

    A column is a vertex. Each edge gives four rows, in which its two ends take every
    pair of bits, all other columns are 2, and the label is the XOR of the bits. If a
    set of vertices holds a share φ of the edges, its cross has 2·auc* - 1 = 2φ - φ²,
    and φ bits of mutual information with the label. It costs O(E · `num_vertices`).

    Args:
      edges: pairs of distinct vertex numbers, `(E, 2)`.
      num_vertices: the number of vertices.

    Returns:
      `codes`, `(4E, num_vertices)`, and `y`, `(4E,)`.

    Raises:
      ValueError: if `codes` would have more than 2**28 entries.

    Examples:
      >>> edges = [(0, 1), (1, 2), (0, 2), (2, 3)]
      >>> codes, y = jaxperm.crosses.hardness_instance(edges, 4)
      >>> print(jaxperm.crosses.cross_auc(codes, y, [0, 1]))
      0.71875
    """
    n = checks.as_count(num_vertices, "num_vertices")
    ends = np.asarray(checks.as_indices(edges, "edges"))
    if ends.shape[1:] != (2,) or not len(ends):
        raise ValueError(
            f"`edges` must hold at least one pair, but has shape {ends.shape}."
        )
    checks.raise_if(
        (ends < 0) | (ends >= n), f"`edges` must join vertices in 0..{n - 1}."
    )
    checks.raise_if(ends[:, 0] == ends[:, 1], "`edges` joins a vertex to itself.")
    rows = 4 * len(ends)
    if rows * n > _MOST_CODES:
        raise ValueError(
            f"`edges` and `num_vertices` give {rows:,} × {n:,} codes, "
            f"but the limit is {_MOST_CODES:,}."
        )
    bits = np.tile(np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.int32), (len(ends), 1))
    codes = np.full((rows, n), _BLANK, np.int32)
    np.put_along_axis(codes, ends.repeat(4, axis=0), bits, axis=1)
    return codes, bits[:, 0] ^ bits[:, 1]
