"""`paired=True` gives the diagonal of the definition's Gram."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxperm
from tests.registry.kernels import (
    CASES,
    DISTINCT,
    HOLE_CASES,
    LIST_CASES,
    LIST_ITEMS,
    assert_close,
)

pytestmark = pytest.mark.usefixtures("quick_compiles")


def draw(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("label", [*DISTINCT, "discordant", "distance"])
def test_each_row_meets_its_own(label):
    case = CASES[label]
    x, y = draw(2, 5, case.n).round(0 if case.takes_ties else 5)
    assert_close(case.kernel(x, y, paired=True), case.definition(x, y).diagonal())


@pytest.mark.parametrize("key", [("tau-b", "omit"), ("spearman", "omit")], ids=str)
def test_missing_items(key):
    x = draw(6, 9)
    x[x > 1] = np.nan
    case = HOLE_CASES[key]
    assert_close(case.kernel(x[:3], x[3:], paired=True), case.definition(x).diagonal(3))


@pytest.mark.parametrize(
    "label", ["rbo", "distance", "weighted, normalised", "partial"]
)
def test_lists(label):
    case, (a, b) = LIST_CASES[label], draw(2, 4, LIST_ITEMS).argsort(axis=-1)
    a, b = a[:, : case.n], b[:, :4]
    assert_close(case.kernel(a[:, None], b, paired=True), case.definition(a, b))


def test_a_bad_list_is_named_or_marked():
    a = np.array([[[0, 1], [1, 0]], [[2, 2], [0, 1]]])
    with pytest.raises(ValueError, match="List 1, 0 of `a` repeats"):
        jaxperm.lists.rbo(a, [0, 1], paired=True)
    found = jax.jit(partial(jaxperm.lists.rbo, paired=True))(a, a[0, 0])
    assert np.isnan(found).tolist() == [[False, False], [True, False]]


@pytest.mark.parametrize("name", ["shieh", "vigna", "kumar_vassilvitskii"])
def test_measures(name):
    x, y = draw(2, 3, 6)
    rest = [draw(6, 6), np.arange(6.0) ** 2][: 1 + name.startswith("k")]
    measure = getattr(jaxperm.measures, name)
    assert_close(measure(x, y, *rest, paired=True), measure(x, y, *rest).diagonal())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("kendall_test", stats.kendalltau), ("spearman_test", stats.spearmanr)],
)
def test_tests(ours, theirs):
    x, y = draw(2, 4, 50)
    found = getattr(jaxperm.stats, ours)(x, y, paired=True)
    assert_allclose(found[:2], np.transpose([*map(theirs, x, y)]), atol=1e-5)


@pytest.mark.parametrize(
    ("left", "right"),
    [((2, 1), (3,)), ((), (2, 3)), ((1,), (1,)), ((0,), ()), ((), ())],
)
def test_leading_axes_broadcast(left, right):
    x, y = draw(*left, 7), draw(*right, 7)[..., ::-1]
    tau = np.vectorize(
        lambda a, b: stats.kendalltau(a, b)[0], "d", signature="(n),(n)->()"
    )
    assert_close(jaxperm.kendall(x, y, paired=True), tau(x, y))


def test_with_no_y_it_is_the_diagonal():
    found = jaxperm.concordant_pairs([[1, 2, 3], [1, 1, 2]], paired=True)
    assert found.tolist() == [3, 2]


def test_frames_and_wide_data_keep_their_order():
    x = pd.DataFrame(2**60 + np.array([[0, 1, 2**32], [2**32, 1, 0]]), index=["a", "b"])
    y = pd.DataFrame([[1.0, 1 + 1e-12, 2]] * 2, index=["a", "b"])
    assert jaxperm.kendall(x, y, paired=True).tolist() == [1, -1]
    with pytest.raises(ValueError, match="different orders"):
        jaxperm.kendall(x, y.iloc[::-1], paired=True)


def test_gradients_are_those_of_the_diagonal():
    kernel, (x, y) = partial(jaxperm.mallows, lam=0.1), draw(2, 3, 6)
    paired, whole = (
        jax.grad(f, (0, 1, 2))(x, y, 0.7)
        for f in (
            lambda x, y, s: kernel(x, y, smoothing=s, paired=True).sum(),
            lambda x, y, s: kernel(x, y, smoothing=s).trace(),
        )
    )
    for found, expected in zip(paired, whole, strict=True):
        assert np.any(expected)
        assert_close(found, expected)


@pytest.mark.parametrize("function", [jaxperm.kendall, jaxperm.lists.rbo])
def test_shapes_that_do_not_pair_are_refused(function):
    x = np.tile(np.arange(4), (5, 1))
    with pytest.raises(ValueError, match=r"needs a partner.*\(5, 4\) and \(3, 4\)"):
        function(x, x[:3], paired=True)
    with pytest.raises(ValueError, match="paired=True"):
        function(x[None], x)
