"""Hypothesis strategies. Shapes are fixed by the tests, since each one compiles."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

AWKWARD = [-np.inf, -3e38, -1.0, -1e-44, -0.0, 0.0, 1e-44, 1.0, 3e38, np.inf]


def scores(*shape):
    """float32 samples: without ties, with many, or of awkward values."""
    size = int(np.prod(shape))
    return st.one_of(
        st.permutations(range(size)).map(lambda p: np.float32(p).reshape(shape)),
        *(
            arrays(np.float32, shape, elements=elements, fill=st.nothing())
            for elements in (
                st.integers(0, 2),
                st.integers(0, 2 * shape[-1]),
                st.sampled_from(np.float32(AWKWARD).tolist()),
            )
        ),
    )


def permutations(n):
    return st.permutations(range(n)).map(np.array)


seeds = st.integers(0, 2**32 - 1)
