"""The Kendall Gram that a skilled user could write: Fenwick trees in Numba.

Each sample is sorted once, each pair is counted once, samples with no ties take a
shorter loop, and the pairs are shared evenly between two threads.
"""

import numba
import numpy as np
import numpy.typing as npt

THREADS = 2


def kendall(x: npt.NDArray) -> npt.NDArray:
    """Tau-b between the rows of `x`."""
    numba.set_num_threads(min(THREADS, numba.config.NUMBA_NUM_THREADS))
    # NumPy's own argsort is vectorised, and Numba's is not.
    orderings = np.argsort(x, axis=1).astype(np.int32)
    ranks, untied = _dense_ranks(x, orderings)
    scores = _scores(orderings, ranks, *np.triu_indices(len(x), 1))
    np.fill_diagonal(scores, untied)
    scale = untied**-0.5
    return scores * scale[:, None] * scale


@numba.njit(parallel=True)
def _dense_ranks(x: npt.NDArray, orderings: npt.NDArray) -> tuple[npt.NDArray, ...]:
    """Ranks from 1 with no gaps, and the number of pairs that each row orders."""
    m, n = x.shape
    ranks, untied = np.empty((m, n), np.int32), np.zeros(m)
    for row in numba.prange(m):
        rank = start = pairs = 0
        for position, item in enumerate(orderings[row]):
            if position == 0 or x[row, item] != x[row, orderings[row, position - 1]]:
                rank, start = rank + 1, position
            ranks[row, item] = rank
            pairs += start
        untied[row] = pairs
    return ranks, untied


@numba.njit(parallel=True)
def _scores(
    orderings: npt.NDArray, ranks: npt.NDArray, rows: npt.NDArray, columns: npt.NDArray
) -> npt.NDArray:
    m, n = ranks.shape
    scores = np.empty((m, m))
    levels = [ranks[row, orderings[row, -1]] for row in range(m)]
    for thread in numba.prange(THREADS):
        tree, counts = np.empty(n + 1, np.int32), np.empty(n + 1, np.int32)
        for pair in range(thread, len(rows), THREADS):
            i, j = rows[pair], columns[pair]
            used = levels[j] + 1
            if levels[i] == levels[j] == n:
                score = _untied_score(orderings[i], ranks[j], tree)
            else:
                score = _score(
                    orderings[i], ranks[i], ranks[j], tree[:used], counts[:used]
                )
            scores[i, j] = scores[j, i] = score
    return scores


@numba.njit
def _untied_score(ordering: npt.NDArray, y: npt.NDArray, tree: npt.NDArray) -> int:
    n, concordant = len(y), 0
    tree[:] = 0
    for item in ordering:
        rank = y[np.uint32(item)]
        node = rank - 1
        while node:
            concordant += tree[np.uint32(node)]
            node &= node - 1
        node = rank
        while node <= n:
            tree[np.uint32(node)] += 1
            node += node & -node
    return 2 * concordant - n * (n - 1) // 2


@numba.njit
def _score(
    ordering: npt.NDArray,
    x: npt.NDArray,
    y: npt.NDArray,
    tree: npt.NDArray,
    counts: npt.NDArray,
) -> int:
    """Concordant minus discordant pairs. Unsigned indices spare a test for wrapping."""
    n, levels = len(x), len(tree) - 1
    tree[:] = counts[:] = 0
    score = start = 0
    while start < n:
        stop, block = start, x[np.uint32(ordering[start])]
        while stop < n and x[np.uint32(ordering[stop])] == block:
            rank = y[np.uint32(ordering[stop])]
            below, node = 0, rank - 1
            while node:
                below += tree[np.uint32(node)]
                node &= node - 1
            score += 2 * below + counts[np.uint32(rank)] - start
            stop += 1
        # A tied block of x enters the tree only after all its items have asked.
        for position in range(start, stop):
            node = y[np.uint32(ordering[position])]
            counts[np.uint32(node)] += 1
            while node <= levels:
                tree[np.uint32(node)] += 1
                node += node & -node
        start = stop
    return score
