"""Input that is probably not meant keeps its result, and gets one warning."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import jaxperm
from jaxperm import crosses, learned_kendall, machines, quantiles, suquan
from jaxperm.sklearn import CrossFeatures, QuantileNormalizer, TopScoringPairsClassifier
from tests.inputs.calls import COLUMN, ROWS, SQUARE, WEIGHT, Y

pytestmark = pytest.mark.usefixtures("quick_compiles")


def warned_once(cause, function, *arguments):
    with pytest.warns(UserWarning, match=cause) as caught:
        result = function(*arguments)
    assert [warning.filename for warning in caught] == [__file__]
    return result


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
    with warnings.catch_warnings(action="error", category=UserWarning):
        expected = function(first, second)
    shuffled = second.set_axis(second.index[::-1])
    assert_array_equal(
        warned_once("different places", function, first, shuffled), expected
    )


def test_series_that_share_some_labels():
    x, y = (pd.Series([1, 2, 4, 3], list(labels)) for labels in ("abcd", "dcbe"))
    assert warned_once("Reindex", jaxperm.kendall, x, y) == 1
    with warnings.catch_warnings(action="error"):
        for labels in ("wxyz", "abce"):
            assert jaxperm.kendall(x, y.set_axis(list(labels))) == 1


@pytest.mark.parametrize("make", [pa.table, pa.record_batch])
def test_arrow_columns_in_another_order_are_refused(make):
    with pytest.raises(ValueError, match="same columns in different orders"):
        jaxperm.kendall(make({"a": [1, 2], "b": [2, 1]}), make({"b": [1], "a": [2]}))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jaxperm.kendall(x, x + 1),
        partial(jaxperm.weighted_kendall, weights=np.ones((1, 1))),
        jaxperm.concordant_pairs,
        jaxperm.spearman,
        jaxperm.rank,
        jaxperm.isotonic_regression,
        lambda x: jaxperm.kendall_loss(x, x, smoothing=1.0),
    ],
)
def test_a_column_is_many_samples_of_one_item(function):
    assert len(warned_once("one item", function, WEIGHT[:, None])) == 8


def test_an_asymmetric_gram():
    ridge = partial(machines.kernel_ridge, l2=1.0, intercept=False)
    model = warned_once("far from symmetric", ridge, np.triu(SQUARE), Y[:4])
    expected = np.linalg.solve(np.triu(SQUARE) + 4 * np.eye(4), Y[:4])
    assert model.alpha == pytest.approx(expected, abs=1e-5)
    with warnings.catch_warnings(action="error"):
        ridge(SQUARE + 1e-3 * np.triu(SQUARE), Y[:4])


def test_a_prior_that_dwarfs_the_weights():
    auc = partial(crosses.cross_auc, folds=2, sample_weight=WEIGHT * 1e-50)
    assert 0 <= warned_once("far above", auc, ROWS, Y, [0]) <= 1
