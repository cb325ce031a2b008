"""Input that could mean two things is read rightly or refused, by every function."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxperm
from jaxperm import crosses, learned_kendall, machines, quantiles, suquan
from jaxperm.sklearn import CrossFeatures, QuantileNormalizer, TopScoringPairsClassifier
from tests.registry import SMALL
from tests.registry.calls import COLUMN, ROWS, SQUARE, WEIGHT, Y

pytestmark = pytest.mark.usefixtures("quick_compiles")


KEY = jax.random.key(0)


def labelled(values):
    return pd.DataFrame(values) if values.ndim == 2 else pd.Series(values)


BY_ROW = {
    "roc_auc": (crosses.roc_auc, Y, COLUMN),
    "its weights": (
        lambda y, w: crosses.roc_auc(y, COLUMN, sample_weight=w),
        Y,
        WEIGHT,
    ),
    "masses": (crosses.max_auc, COLUMN, WEIGHT),
    "folds": (
        lambda y, f: crosses.cross_auc(ROWS, y, [0], folds=f),
        Y,
        np.arange(8) // 4,
    ),
    "conditionals": (crosses.class_conditionals, ROWS, Y),
    "search": (lambda x, y: crosses.search(x, y, 1, objective="joint").auc, ROWS, Y),
    "fit_cross": (lambda x, y: crosses.fit_cross(x, y, [0]).scores, ROWS, Y),
    "encode": (lambda x, w: crosses.encode(x, sample_weight=w).codes, ROWS, WEIGHT),
    "where": (lambda x, mask: jaxperm.rank(x, where=mask), ROWS, ROWS > 0),
    "loss": (partial(jaxperm.kendall_loss, smoothing=1.0), ROWS, ROWS),
    "isotonic": (
        lambda y, w: jaxperm.isotonic_regression(y, sample_weight=w),
        COLUMN,
        WEIGHT,
    ),
    "mean": (lambda x, w: quantiles.mean(x, sample_weight=w), ROWS, WEIGHT),
    "suquan": (lambda x, y: suquan.init(x, y).f, ROWS, Y),
    "learned": (lambda x, y: learned_kendall.init(x, y).b, ROWS, Y),
    "pairs": (lambda x, y: machines.top_scoring_pairs(x, y).pairs, ROWS, Y),
    "ridge": (lambda k, y: machines.kernel_ridge(k, y, l2=1.0).alpha, SQUARE, Y[:4]),
    "k-means": (
        lambda k, w: machines.kernel_kmeans(k, 2, key=KEY, sample_weight=w).labels,
        SQUARE,
        WEIGHT[:4],
    ),
    "mmd": (partial(jaxperm.stats.mmd_test, key=KEY), SQUARE, Y[:4]),
    "hsic": (partial(jaxperm.stats.hsic_test, key=KEY), SQUARE, SQUARE),
    "start": (
        lambda p, s: jaxperm.consensus.linear_ordering(p, start=s),
        SQUARE,
        ROWS[0],
    ),
    "vigna": (lambda w, x: jaxperm.measures.vigna(x, x, w), SQUARE, ROWS[0]),
    "votes": (lambda x, w: jaxperm.consensus.borda(x, sample_weight=w), ROWS, WEIGHT),
    "product": (
        lambda x, v: jaxperm.distributed.gram_matvec(jaxperm.kendall, x, v=v),
        ROWS,
        WEIGHT,
    ),
    "classifier": (lambda x, y: TopScoringPairsClassifier().fit(x, y).pairs_, ROWS, Y),
    "normalizer": (
        lambda x, w: QuantileNormalizer().fit(x, None, w).target_,
        ROWS,
        WEIGHT,
    ),
    "crosses": (lambda x, w: CrossFeatures(0).fit(x, Y, w).cells_, ROWS, WEIGHT),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", BY_ROW.values(), ids=BY_ROW)
def test_rows_with_shuffled_labels(case):
    function, first, second = case[0], *map(labelled, case[1:])
    with pytest.raises(ValueError, match="Reindex one like the other"):
        function(first, second.set_axis(second.index[::-1]))


@pytest.mark.parametrize(
    ("first", "second", "is_refused"),
    [
        ("abcd", "dcbe", True),
        ("abcd", "wxyz", False),
        ("abcd", "abce", False),
        ([0, 1, 2, 3], [1, 0, 2, 3], True),
        ([0, 1, 2, 3], "1023", True),
        ([0, 1, 2, 3], [3, 9, 0, 7], False),
        ([0, 1, 2, 3], [1, 2, 3, 4], False),
        ([0, 1, 2, 3], [0, 1, 0, 1], False),
        ([1, 2, 3, 4], [2, 3, 4, 5], True),
    ],
)
def test_which_labels_disagree(first, second, is_refused):
    x, y = (pd.Series([0, 0, 1, 1], list(labels)) for labels in (first, second))
    for function in (jaxperm.kendall, crosses.roc_auc):
        for arguments in ((x, y), (y, x)):
            if is_refused:
                with pytest.raises(ValueError, match="in different orders"):
                    function(*arguments)
            else:
                assert function(*arguments) == 1


@pytest.mark.parametrize("make", [pa.table, pa.record_batch])
def test_arrow_columns_in_another_order_are_refused(make):
    with pytest.raises(ValueError, match="labels in different orders"):
        jaxperm.kendall(make({"a": [1, 2], "b": [2, 1]}), make({"b": [1], "a": [2]}))


ON_SAMPLES = {
    name: call
    for name, call in SMALL.items()
    if call.kind in ("order", "values") and call.values[0] is ROWS
}


@pytest.mark.parametrize("call", ON_SAMPLES.values(), ids=ON_SAMPLES)
def test_a_column_is_not_taken_for_samples_of_one_item(call):
    with pytest.raises(ValueError, match=r"for a column, pass `\w+\[\.\.\., 0\]`"):
        call(ROWS[:, :1], *call.values[1:])


ON_GRAMS = {
    "ridge": lambda gram: machines.kernel_ridge(gram, Y[:4], l2=1.0).alpha,
    "fisher": lambda gram: machines.kernel_fisher(gram, Y[:4], l2=1.0).alpha,
    "k-means": lambda gram: machines.kernel_kmeans(gram, 2, key=KEY).inertia,
    "mmd": lambda gram: jaxperm.stats.mmd_test(gram, Y[:4], key=KEY).pvalue,
    "hsic": lambda gram: jaxperm.stats.hsic_test(SQUARE, gram, key=KEY).pvalue,
}


@pytest.mark.parametrize("function", ON_GRAMS.values(), ids=ON_GRAMS)
def test_what_is_no_gram_is_refused(function):
    traced = jax.jit(function)
    for gram, cause in [
        (np.triu(SQUARE), "far from symmetric"),
        # The entries of a real Gram often lie close together.
        (1 + np.triu(SQUARE) / 10_000, "far from symmetric"),
        (14 - SQUARE, "holds distances"),
        (14 - SQUARE + np.diag([1e-7, -1e-7, 0, 1e-3]), "holds distances"),
        (np.where(np.eye(4), np.nan, SQUARE), "holds NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            function(gram)
        assert np.isnan(traced(np.float32(gram))).all()
    assert np.isfinite(function(SQUARE + 1e-3 * np.triu(SQUARE))).all()
    with pytest.raises(ValueError, match="its columns list their labels in different"):
        function(pd.DataFrame(SQUARE)[[1, 0, 2, 3]])


@pytest.mark.parametrize("weight", [1 / 2000, 1e-50, 2.5])
def test_the_default_prior_does_not_drown_fractional_weights(weight, rng):
    codes, weights = rng.integers(0, 2, (2000, 1)), np.full(2000, weight)
    y = (codes[:, 0] == 1) ^ (rng.random(2000) < 0.05)
    plain = crosses.fit_cross(codes, y, [0]).scores
    assert abs(plain).min() > 2.5
    found = crosses.fit_cross(codes, y, [0], sample_weight=weights).scores
    assert_allclose(found, plain, 1e-5)


def test_whole_weights_are_repeats_under_the_default_prior():
    repeats = np.array([2, 2, 4, 2, 0, 6, 2, 2])
    assert_array_equal(
        crosses.fit_cross(ROWS, Y, [0], sample_weight=repeats).scores,
        crosses.fit_cross(ROWS.repeat(repeats, 0), Y.repeat(repeats), [0]).scores,
    )


def test_a_prior_that_dwarfs_the_weights_is_refused():
    def auc(weight):
        return crosses.cross_auc(ROWS, Y, [0], folds=2, prior=2, sample_weight=weight)

    with pytest.raises(ValueError, match="`prior` is over 1,024 times"):
        auc(WEIGHT * 1e-50)
    assert np.isnan(jax.jit(auc)(WEIGHT * 1e-20))
