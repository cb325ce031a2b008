import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from jaxperm import compose, inverse, is_permutation
from tests.strategies import permutations

pytestmark = pytest.mark.usefixtures("quick_compiles")


@given(p=permutations(7), q=permutations(7))
def test_group_operations(x64, p, q):
    assert_array_equal(compose(p, q), p[q])
    assert_array_equal(inverse(p), np.argsort(p))
    assert_array_equal(
        compose(np.stack([p, q]), inverse(q)), [p[np.argsort(q)], range(7)]
    )


@given(st.lists(st.integers(-3, 3), min_size=3, max_size=3) | st.permutations(range(3)))
def test_is_permutation(p):
    assert bool(is_permutation(p)) == (sorted(p) == [0, 1, 2])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_wide_integers_do_not_wrap_into_range(x64, dtype):
    assert not is_permutation(np.array([0, 2**32 + 1], dtype))
    assert is_permutation(np.array([1, 0], dtype))


def test_what_is_no_permutation_is_refused_or_marked():
    rows = np.array([[1, 0, 2], [1, 2, 3], [0, 0, 1], [0, 1, -1]])
    with pytest.raises(ValueError, match="`p` must hold permutations"):
        inverse(rows)
    with pytest.raises(ValueError, match="`q` must hold permutations"):
        compose(rows[0], rows)
    marked = [[-1] * 3] * 3
    assert_array_equal(jax.jit(jax.vmap(inverse))(rows), [[1, 0, 2], *marked])
    assert_array_equal(jax.jit(compose)(rows, rows[0]), [[0, 1, 2], *marked])
    assert_array_equal(jax.jit(compose)(rows[0], rows), [[0, 1, 2], *marked])
