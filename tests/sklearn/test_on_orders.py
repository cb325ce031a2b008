"""The estimators that see only the order of each row."""

import functools
import pickle

import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import KernelPCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import jaxperm
from jaxperm.sklearn import (
    LearnedKendallClassifier,
    QuantileNormalizer,
    SuquanClassifier,
    SuquanRegressor,
    TopScoringPairsClassifier,
)
from tests.base.stored import round_trip

pytestmark = pytest.mark.usefixtures("quick_compiles")

NAMES = ["a-b", "c d", "é", "f", "g"]
TRAIN, NEW = (
    pd.DataFrame(cells, columns=NAMES)
    for cells in np.random.default_rng(0).integers(0, 1000, (2, 150, 5))
)
CLASSIFIERS = [SuquanClassifier, LearnedKendallClassifier, TopScoringPairsClassifier]


def labels(table):
    """Which of three columns is the largest."""
    return table[NAMES[:3]].idxmax(axis=1).to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_defaults_learn_several_named_classes(kind, capsys):
    model = round_trip(kind(verbose=True).fit(TRAIN, labels(TRAIN)))
    assert kind.__name__ in capsys.readouterr().err
    assert model.score(NEW, labels(NEW)) > 0.9
    assert_array_equal(model.predict(NEW**3), model.predict(NEW))


@pytest.mark.slow
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_tables_as_they_come(kind):
    import polars as pl  # Late, since a GPU machine may lack it.

    y = labels(TRAIN) == "é"
    model = kind().fit(TRAIN, y)
    expected = model.decision_function(NEW)
    for convert in (
        pl.from_pandas,
        lambda table: table + 2**60,
        lambda table: table.astype(
            {"f": "Int64", "g": "float32[pyarrow]", "é": "category"}
        ),
        lambda table: table.astype("datetime64[s]"),
    ):
        new = convert(NEW[NAMES[::-1]])
        assert_allclose(
            kind().fit(convert(TRAIN), y).decision_function(new), expected, atol=1e-2
        )
    before = NEW.copy()
    for table, message in (
        (NEW.drop(columns="c d"), "'c d'"),
        (NEW[[*NAMES, "a-b"]], "'a-b'"),
        (NEW.assign(f=np.nan), "Column 'f'"),
        (NEW.assign(g="text"), "Column 'g'"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(table)
    pd.testing.assert_frame_equal(NEW, before)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [SuquanClassifier, SuquanRegressor])
def test_a_target_is_learned_only_from_enough_rows(kind):
    y, enough = 1 * (labels(TRAIN) == "é"), 4 * TRAIN.shape[1]
    for rows, method in (enough - 1, "fixed"), (enough, "joint"):
        found, expected = (
            kind(name).fit(TRAIN[:rows], y[:rows], np.full(rows, 9)).target_
            for name in ("auto", method)
        )
        assert_allclose(found, expected)
    assert not np.allclose(
        found, kind("fixed").fit(TRAIN[:rows], y[:rows]).target_, atol=0.01
    )


def test_the_classifier_is_the_functional_model():
    y = labels(TRAIN) == "é"
    params = jaxperm.suquan.fit(TRAIN, y, method="joint").params
    chances = 1 / (1 + np.exp(-jaxperm.suquan.predict(params, NEW)))
    model = SuquanClassifier().fit(TRAIN, y)
    assert_allclose(model.predict_proba(NEW)[:, 1], chances, atol=0.02)
    assert not hasattr(SuquanClassifier(loss="hinge"), "predict_proba")
    with pytest.warns(ConvergenceWarning):
        clone(model).set_params(max_iter=1).fit(TRAIN, y)


@pytest.mark.slow
def test_the_regressor_keeps_a_large_mean():
    def target(table):
        return 1e9 + table.rank(axis=1)["f"] ** 2

    for descending in (False, True):
        model = round_trip(
            SuquanRegressor(descending=descending).fit(TRAIN, target(TRAIN))
        )
        assert model.score(NEW, target(NEW)) > 0.99
        assert (model.coef_[3] < 0) == descending


def test_the_normaliser_learns_from_the_training_rows_alone():
    normalizer = round_trip(
        QuantileNormalizer().set_output(transform="pandas").fit(TRAIN)
    )
    target = np.sort(TRAIN).mean(axis=0)
    new = pd.DataFrame([[9, 7, 5, 3, 1], [1, None, None, None, 2]], columns=NAMES)
    result = normalizer.transform(new[NAMES[::-1]])
    assert list(result.columns) == NAMES
    assert_allclose(
        result, [target[::-1], [target[0], *[np.nan] * 3, target[-1]]], 1e-6
    )


def test_a_grid_search_over_a_pipeline():
    model = make_pipeline(QuantileNormalizer(), SuquanClassifier())
    search = GridSearchCV(
        model, {"suquanclassifier__l2": [100, 0.01]}, cv=2, error_score="raise"
    )
    assert search.fit(TRAIN, labels(TRAIN) == "é").best_index_ == 1


def test_grams_serve_kernel_ridge_and_kernel_pca():
    gram, across = jaxperm.kendall(TRAIN), jaxperm.kendall(NEW, TRAIN)
    y, new_y = (np.sign(table["f"] - table["g"]) for table in (TRAIN, NEW))
    assert (
        KernelRidge(0.01, kernel="precomputed").fit(gram, y).score(across, new_y) > 0.99
    )
    # Ten pairs of items span the whole feature space.
    points = KernelPCA(10, kernel="precomputed").fit_transform(gram)
    centring = np.eye(len(gram)) - 1 / len(gram)
    assert_allclose(
        points @ points.T, centring @ np.asarray(gram) @ centring, atol=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*CLASSIFIERS[:2], SuquanRegressor])
def test_the_given_optimizer_takes_the_steps(kind):
    y = labels(TRAIN) == "é"
    model = kind("fixed", optimizer=optax.set_to_zero(), max_iter=3)
    with pytest.warns(ConvergenceWarning):
        assert not clone(model).fit(TRAIN, y).coef_.any()
    with pytest.raises(TypeError, match="`optimizer`"):
        kind(optimizer="adam").fit(TRAIN, y)


def test_an_optimizer_given_as_a_function_can_be_pickled():
    y, adam = labels(TRAIN) == "é", functools.partial(optax.adam, 0.03)
    model = pickle.loads(pickle.dumps(SuquanClassifier(optimizer=adam).fit(TRAIN, y)))
    expected = SuquanClassifier().fit(TRAIN, y).predict_proba(NEW)
    assert_allclose(model.predict_proba(NEW), expected, atol=0.02)
