"""A fit that fails leaves the estimator as it was."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from jaxperm import sklearn as estimators
from tests.registry.calls import ROWS, Y

pytestmark = pytest.mark.usefixtures("quick_compiles")

FRAME = pd.DataFrame(ROWS, columns=list("abcd"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        estimators.CrossFeatures(0),
        estimators.LearnedKendallClassifier("fixed"),
        estimators.QuantileNormalizer(),
        estimators.SuquanClassifier("fixed"),
        estimators.SuquanRegressor("fixed"),
        estimators.TopScoringPairsClassifier(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_failed_fit_changes_nothing(estimator):
    def fail(estimator):
        with pytest.raises(ValueError, match="sample_weight"):
            estimator.fit(FRAME[list("dcb")], Y, -np.ones(8))
        return estimator

    with pytest.raises(NotFittedError):
        check_is_fitted(fail(clone(estimator)))
    before = pickle.dumps(estimator.fit(FRAME, Y))
    assert pickle.dumps(fail(estimator)) == before


def test_the_old_model_still_scores():
    y = ROWS[:, 0] < ROWS[:, 1]
    model = estimators.TopScoringPairsClassifier(1).fit(FRAME, y)
    with pytest.raises(ValueError, match="one class"):
        model.fit(FRAME[list("badc")], y & False)
    assert model.score(FRAME, y) == 1
