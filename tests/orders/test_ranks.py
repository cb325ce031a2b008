import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import stats

import jaxperm
from tests.strategies import permutations, scores

pytestmark = pytest.mark.usefixtures("quick_compiles", "backend")

nan = np.nan
TIES = ["average", "min", "max", "dense", "ordinal"]


@pytest.mark.slow
@pytest.mark.parametrize("ties", TIES)
@given(x=scores(3, 11), where=arrays(bool, (3, 11)))
def test_rank_agrees_with_scipy(ties, x, where):
    for descending, values in ((False, x), (True, -x)):
        ranks = jaxperm.rank(x, ties=ties, descending=descending)
        assert_array_equal(ranks, stats.rankdata(values, ties, axis=1) - 1)
    expected = np.full(x.shape, nan)
    for row, kept, out in zip(x, where, expected, strict=True):
        out[kept] = stats.rankdata(row[kept], ties) - 1
    assert_array_equal(jaxperm.rank(x, ties=ties, where=where), expected)


def test_rank_with_nan():
    x = np.array([0, 2, 3, 2, nan, nan])
    assert np.isnan(jaxperm.rank(x)).all()
    assert_array_equal(jaxperm.rank(x, where=~np.isnan(x)), [0, 1.5, 3, 1.5, nan, nan])
    assert_array_equal(jaxperm.rank([[1, nan], [2, 1]]), [[nan, nan], [1, 0]])


def test_rank_descends_without_negating():
    assert_array_equal(jaxperm.rank(np.uint16([0, 1, 5]), descending=True), [2, 1, 0])
    lowest = np.int32([-(2**31), 0, 2**31 - 1])
    assert_array_equal(jaxperm.rank(lowest, descending=True), [2, 1, 0])


def test_rank_of_long_ties_under_jit_and_vmap(x64, full_compiles, rng):
    x = rng.integers(0, 4, (2, 3, 1025))
    x[0, 0] = 1
    assert_array_equal(
        jax.jit(jax.vmap(jaxperm.rank))(x), stats.rankdata(x, axis=-1) - 1
    )


@given(x=scores(3, 11))
def test_to_permutation_breaks_ties_by_item_number(x):
    for descending, values in ((False, x), (True, -x)):
        expected = np.argsort(np.argsort(values, kind="stable"))
        assert_array_equal(jaxperm.to_permutation(x, descending=descending), expected)


def test_to_permutation_refuses_nan():
    x = np.array([[2, 1], [nan, 1]])
    with pytest.raises(ValueError, match="`x` holds NaN"):
        jaxperm.to_permutation(x)
    assert_array_equal(jax.jit(jaxperm.to_permutation)(x), [[1, 0], [-1, -1]])


@given(p=permutations(7))
def test_from_ordering_undoes_argsort(x64, p):
    assert_array_equal(jaxperm.from_ordering(np.argsort(p), 7), p)


def test_from_ordering_leaves_unlisted_items_nan():
    ranks = jaxperm.from_ordering([[3, 0, -1], [-1, -1, -1]], 4)
    assert_array_equal(ranks, [[1, nan, nan, 0], [nan] * 4])
    assert_array_equal(jaxperm.from_ordering([], 2), [nan, nan])
    for dtype in (np.uint8, np.uint32, np.uint64):
        ranks = jaxperm.from_ordering(np.array([1, 2, -1]).astype(dtype), 3)
        assert_array_equal(ranks, [nan, 0, 1])
    assert jaxperm.from_ordering(np.uint8([1, 255]), 256)[255] == 1


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([0, 3, -1], "must lie in 0..2"),
        ([0, -2, -1], "must lie in 0..2"),
        ([1, 0, 1], "repeats"),
        ([1, -1, 0], "padding must come last"),
    ],
)
def test_from_ordering_refuses_bad_lists(items, cause):
    with pytest.raises(ValueError, match=cause):
        jaxperm.from_ordering(items, 3)
    jitted = jax.jit(jaxperm.from_ordering, static_argnums=1)
    assert_array_equal(jitted(np.array([items, [2, 0, 1]]), 3), [[nan] * 3, [1, 2, 0]])
