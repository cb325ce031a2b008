import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

import jaxperm
from jaxperm.sklearn import RankKernel
from tests.reference import orders as reference

X, Y = load_digits(return_X_y=True)


def test_a_search_over_lam_and_folds_compiles_once(compilations):
    pipeline = Pipeline(
        [("kernel", RankKernel("mallows")), ("svm", SVC(kernel="precomputed"))]
    )
    search = GridSearchCV(pipeline, {"kernel__lam": [1e-6, 0.003, 1]}, cv=2)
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
    model = RankKernel(**options).fit(x)
    assert_array_equal(model.transform(x), expected)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).transform(x[100:]), expected[100:]
    )
    features = RankKernel(n_components=60, random_state=0, **options).fit_transform(x)
    assert features.shape == (700, 60)
    assert_allclose(features @ features.T, expected, atol=1e-4)


def test_any_kernel_and_bad_options():
    x = [[0, 1, 2], [1, 2, 0]]
    tours = RankKernel(partial(jaxperm.adjacency_kernel, cyclic=True))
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
