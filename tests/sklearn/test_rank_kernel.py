import pickle
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

import jaxperm
from jaxperm.sklearn import RankKernel
from tests.reference import orders as reference

X, Y = load_digits(return_X_y=True)


def variance(gram):
    return np.trace(gram) / len(gram) - np.mean(gram)


def svm_after(kernel):
    return make_pipeline(kernel, SVC(kernel="precomputed"))


def test_the_default_lam_classifies_digits():
    model = svm_after(RankKernel("mallows")).fit(X[:800], Y[:800])
    assert model.score(X[800:], Y[800:]) > 0.95


@pytest.mark.slow
def test_the_default_scale_classifies_tumours(data):
    with np.load(data / "prostate_singh.npz") as file:
        x, y = file["X"], file["y"]
    folds = StratifiedKFold(shuffle=True, random_state=0)
    assert cross_val_score(svm_after(RankKernel()), x, y, cv=folds).mean() > 0.91


def test_lam_and_scale_come_from_the_training_rows(rng):
    # Most rows are equal, so the median of all distances is 0.
    x = np.vstack([np.tile(np.arange(5), (30, 1)), rng.normal(size=(6, 5))])
    distances = reference.gram(reference.kendall_distance, x)
    lam = 1 / np.median(distances[distances > 0])
    model, gram = RankKernel("mallows").fit(x), np.exp(-lam * distances)
    assert model.lam_ == pytest.approx(lam)
    assert_allclose(model.transform(x[28:]), gram[28:] / variance(gram), 1e-5)
    assert_array_equal(RankKernel("mallows").fit_transform(x[:2]), np.ones((2, 2)))
    many = RankKernel().fit_transform(rng.normal(size=(1500, 5)) + np.arange(5))
    assert variance(many) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("options", "calls"),
    [({}, 1), ({"scale": False}, 2), ({"n_components": 4}, 3)],
)
def test_fit_transform_computes_no_gram_twice(options, calls, rng):
    x, seen = rng.normal(size=(30, 5)), []

    def kernel(a, b):
        seen.append(a)
        return jaxperm.kendall(a, b)

    model = RankKernel(kernel, random_state=0, **options)
    found = model.set_output(transform="pandas").fit_transform(x)
    assert len(seen) == calls
    assert found.equals(model.transform(x))


def test_a_search_over_lam_and_folds_compiles_once(compilations):
    pipeline = Pipeline(
        [("kernel", RankKernel("mallows")), ("svm", SVC(kernel="precomputed"))]
    )
    search = GridSearchCV(pipeline, {"kernel__lam": [0.003, 0.1, 1]}, cv=2)
    search.fit(X[:601, 1:], Y[:601])
    assert search.best_params_ == {"kernel__lam": 0.003}
    assert search.score(X[601:700, 1:], Y[601:700]) > 0.8
    assert len(compilations) == 1


def test_blocks_join_to_the_gram_and_nystrom_features_give_it_back(rng):
    x = rng.integers(0, 4, (700, 5)).astype(float)
    x[0], x[1, 2] = 1, np.nan
    options = {"missing": "last", "descending": True}
    expected = np.nan_to_num(jaxperm.kendall(x, **options))
    assert_allclose(
        expected[2:9, 2:9], reference.gram(reference.kendall, x[2:9]), atol=1e-6
    )
    model = RankKernel(scale=False, **options).fit(x)
    assert_array_equal(model.transform(x), expected)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).transform(x[100:]), expected[100:]
    )
    features = RankKernel(n_components=60, random_state=0, **options).fit_transform(x)
    assert features.shape == (700, 60)
    assert_allclose(features @ features.T, expected / variance(expected), atol=1e-4)


def test_any_kernel_and_bad_options():
    x = [[0, 1, 2], [1, 2, 0]]
    tours = RankKernel(partial(jaxperm.adjacency_kernel, cyclic=True), scale=False)
    assert_array_equal(tours.fit_transform(x), [[3, 3], [3, 3]])
    with pytest.raises(ValueError, match="its own `missing=`"):
        RankKernel(jaxperm.kendall, missing="last").fit_transform([[0, 1, np.nan]])
    for options, cause in [
        ({"kernel": "rbf"}, "`kernel` must be one of"),
        ({"kernel": "mallows", "lam": -1}, "`lam` must not"),
        ({"kernel": "weighted_kendall"}, "`weights` must be"),
        ({"kernel": "position_kernel", "missing": "last"}, "takes no `missing`"),
        ({"n_components": 0}, "`n_components` must be at least"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            RankKernel(**options).fit(x)


def test_a_kernel_that_rounding_flattens_is_refused(rng):
    x = np.arange(5000) + 0.8 * rng.normal(size=(9, 5000))
    with pytest.raises(ValueError, match=r"constant in float32.*jax_enable_x64"):
        RankKernel("spearman").fit(x)
    assert RankKernel("spearman").fit(x[[0, 0]]).scale_ == 1
    with jax.enable_x64():
        assert variance(RankKernel("spearman").fit_transform(x)) == pytest.approx(
            1, 1e-3
        )
