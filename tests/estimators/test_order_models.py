"""Five columns throughout, so that the tests share their compiled programs."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import KernelPCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import jaxperm
from jaxperm.sklearn import (
    LearnedKendallClassifier,
    QuantileNormalizer,
    SuquanClassifier,
    SuquanRegressor,
    TopScoringPairsClassifier,
)

pytestmark = pytest.mark.usefixtures("quick_compiles")

NAMES = ["a-b", "c d", "é", "f", "g"]
X = np.random.default_rng(0).random((200, 5)).argsort(axis=1)
Y = np.array(["p", "q", "r"])[X[:, :3].argmax(axis=1)]
FRAME = pd.DataFrame(X, columns=NAMES)


@pytest.mark.parametrize(
    "kind", [SuquanClassifier, LearnedKendallClassifier, TopScoringPairsClassifier]
)
def test_defaults_predict_new_rows_and_pickle_plainly(kind, capsys):
    model = kind(verbose=True).fit(FRAME[:150], Y[:150])
    assert "3/3" in capsys.readouterr().err
    saved = pickle.dumps(model)
    assert saved.count(b"jax") == 1  # In the name of the class's module.
    assert pickle.loads(saved).score(FRAME[150:], Y[150:]) > 0.85


def test_grid_search_over_a_pipeline():
    steps = make_pipeline(
        QuantileNormalizer(), SuquanClassifier("fixed", loss="squared")
    )
    search = GridSearchCV(steps, {"suquanclassifier__l2": [1e4, 0.01]}, cv=3)
    assert search.fit(FRAME, Y).best_index_ == 1
    assert not hasattr(search, "predict_proba")


def test_regressor_keeps_the_digits_of_a_large_mean_and_warns():
    y = 1e9 + X[:, 0] - 2 * X[:, 1]
    assert SuquanRegressor("fixed").fit(X, y).score(X, y) > 0.99
    with pytest.warns(ConvergenceWarning):
        SuquanRegressor("fixed", max_iter=1).fit(X, y)


@pytest.mark.parametrize(
    "table",
    [
        FRAME[NAMES[::-1]].assign(extra="text"),
        FRAME.astype("Int64"),
        FRAME.astype("double[pyarrow]"),
        FRAME.astype({"f": "category", "g": "Float32"}),
        FRAME + 2**60,
        (FRAME + 2**60).astype({"f": "uint64"}),
        1 + FRAME * 1e-12,
        FRAME.astype("datetime64[s]"),
        pl.from_pandas(FRAME[NAMES[::-1]]),
    ],
)
def test_tables_as_they_come(table):
    before = copy.deepcopy(table)
    assert_array_equal(QuantileNormalizer(range(5)).fit(FRAME).transform(table), X)
    assert table.equals(before)


def test_missing_cells_booleans_and_frames_out():
    table = FRAME.astype("Int64").assign(g=X[:, 4] > 2)
    table.loc[0, "é"] = pd.NA
    x = table.to_numpy(float, na_value=np.nan)
    normalizer = QuantileNormalizer().set_output(transform="pandas").fit(table[:100])
    target = np.sort(x[1:100]).mean(axis=0)
    assert_allclose(normalizer.target_, target, atol=0.05)
    result = normalizer.transform(table)
    assert [*result.columns] == NAMES
    expected = jaxperm.quantile_normalize(x, normalizer.target_)
    assert_allclose(result, expected, atol=1e-5)
    with pytest.raises(ValueError, match=r"'é'.*missing"):
        SuquanClassifier().fit(table, Y)


@pytest.mark.parametrize(
    "table",
    [
        FRAME.drop(columns="é"),
        pd.concat([FRAME, FRAME["é"]], axis=1),
        FRAME.assign(é="text"),
        FRAME.assign(é=np.inf),
        FRAME.astype({"é": "datetime64[s]"}),
    ],
)
def test_a_bad_column_is_named(table):
    with pytest.raises(ValueError, match="é"):
        QuantileNormalizer(range(5)).fit(FRAME).transform(table)


def test_kernels_work_in_scikit_learn():
    y = np.sign(X[:, 0] - X[:, 1])
    assert SVC(kernel=jaxperm.kendall).fit(X, y).score(X, y) == 1
    gram = jaxperm.kendall(X)
    assert KernelRidge(0.01, kernel="precomputed").fit(gram, y).score(gram, y) > 0.99
    # Tau has one feature for each of the ten pairs.
    points = KernelPCA(10, kernel="precomputed").fit_transform(gram)
    distances = ((points - points[0]) ** 2).sum(axis=1)
    assert_allclose(distances, 2 - 2 * np.asarray(gram)[0], atol=1e-3)


def test_the_core_loads_no_extra():
    code = "import sys, jaxperm; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "jaxperm" in loaded
    assert not {"sklearn", "narwhals", "matplotlib"} & set(loaded)
