"""scikit-learn's own checks. Each number of columns in them compiles a fit."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxperm.sklearn import (
    LearnedKendallClassifier,
    QuantileNormalizer,
    SuquanClassifier,
    SuquanRegressor,
    TopScoringPairsClassifier,
)

pytestmark = pytest.mark.usefixtures("quick_compiles")


# "fixed" compiles fastest, and with one loss the two SUQUANs share their programs.
@parametrize_with_checks(
    [
        QuantileNormalizer(),
        SuquanClassifier("fixed", loss="squared"),
        SuquanRegressor("fixed"),
        LearnedKendallClassifier("fixed"),
        TopScoringPairsClassifier(),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
