"""Data for the tests of crosses."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

ROWS = 600
LEVELS = (2, 3, 5, 4, 300, 2)
# Language and country.
XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([1, 0, 0, 1])


def distributions(*shape):
    """Pairs of counts, with many zeros, but no row of zeros alone."""
    counts = arrays(
        np.float32,
        (2, *shape),
        elements=st.sampled_from([0, 0, 1, 2, 3, 5, 8, 13, 400]),
        fill=st.nothing(),
    )
    return counts.map(lambda c: c + (c.sum(axis=-1, keepdims=True) == 0))


def table(seed):
    """Codes, a label that depends on several columns, and three folds."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, LEVELS, (ROWS, len(LEVELS)))
    effect = 2 * rng.normal(size=(3, 5))[codes[:, 1], codes[:, 2]] + codes[:, 0]
    return codes, (effect > rng.logistic(size=ROWS)).astype(int), np.arange(ROWS) % 3
