"""scikit-learn estimators over the functional core. They need `jaxperm[sklearn]`."""

from jaxperm._base.packaging import needs as _needs
from jaxperm._base.packaging import publish as _publish

with _needs("sklearn", "`jaxperm.sklearn`"):
    from jaxperm.sklearn._crosses import CrossFeatures
    from jaxperm.sklearn._learned_kendall import LearnedKendallClassifier
    from jaxperm.sklearn._normalizer import QuantileNormalizer
    from jaxperm.sklearn._rank_kernel import RankKernel
    from jaxperm.sklearn._suquan import SuquanClassifier, SuquanRegressor
    from jaxperm.sklearn._top_pairs import TopScoringPairsClassifier

__all__ = [
    "CrossFeatures",
    "LearnedKendallClassifier",
    "QuantileNormalizer",
    "RankKernel",
    "SuquanClassifier",
    "SuquanRegressor",
    "TopScoringPairsClassifier",
]

_publish(__name__)
