"""Hypothesis strategies. Shapes are fixed by the tests, since each one compiles."""

import numpy as np
from hypothesis import strategies as st

AWKWARD = [-np.inf, -3e38, -1.0, -1e-44, -0.0, 0.0, 1e-44, 1.0, 3e38, np.inf]


def scores(*shape):
    """float32 samples: without ties, with many, or of awkward values."""
    size = int(np.prod(shape))
    # One draw of bytes is many times quicker than a draw for each entry.
    numbers = st.binary(min_size=2 * size, max_size=2 * size).map(
        lambda raw: np.frombuffer(raw, ">u2")
    )
    kinds = [
        np.argsort,
        lambda drawn: drawn % 3,
        lambda drawn: drawn % (2 * shape[-1] + 1),
        lambda drawn: np.take(AWKWARD, drawn % len(AWKWARD)),
    ]
    return st.builds(
        lambda kind, drawn: np.float32(kind(drawn)).reshape(shape),
        st.sampled_from(kinds),
        numbers,
    )


def permutations(n):
    return st.permutations(range(n)).map(np.array)


seeds = st.integers(0, 2**32 - 1)


def with_holes(*shape):
    """`scores` with NaN in none, some or most of the cells."""

    def punch(x, seed, share):
        holes = np.random.default_rng(seed).random(shape) < share
        return np.where(holes, np.nan, x)

    return st.builds(punch, scores(*shape), seeds, st.sampled_from([0.3, 0, 0.1, 0.7]))


def item_lists(m, k, num_items, even=False):
    """Top-k lists; unless `even`, of any length from 0 to k."""

    def draw(seed):
        rng = np.random.default_rng(seed)
        lists = rng.random((m, num_items)).argsort()[:, :k].astype(np.int32)
        lengths = k if even else rng.integers(0, k + 3, (m, 1))
        return np.where(np.arange(k) < lengths, lists, -1)

    return seeds.map(draw)
