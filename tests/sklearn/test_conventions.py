"""scikit-learn's own checks. Each number of columns in them compiles a fit."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxperm.sklearn import (
    LearnedKendallClassifier,
    QuantileNormalizer,
    RankKernel,
    SuquanClassifier,
    SuquanRegressor,
    TopScoringPairsClassifier,
)

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.mark.sweep
@parametrize_with_checks(
    [
        QuantileNormalizer(),
        RankKernel(),
        RankKernel("mallows", n_components=4),
        SuquanClassifier(),
        SuquanRegressor(),
        LearnedKendallClassifier(),
        TopScoringPairsClassifier(),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
