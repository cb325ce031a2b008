"""Quantile normalisation onto a target from the training rows."""

from typing import Any, Self, get_args

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from jaxperm import quantile_normalize, quantiles
from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._orders.normalize import Ties
from jaxperm.sklearn._rows import TrainingRows, map_rows
from jaxperm.sklearn._samples import Values, fitting, new_samples, training_samples

_LEARNED = ("mean", "median")
_FIXED = ("gaussian", "uniform", "exponential", "cauchy")


class QuantileNormalizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Gives every row the same distribution: its a-th smallest cell gets `target_[a]`.

    This works along rows, where scikit-learn's `QuantileTransformer` works down
    columns. A missing cell comes out as NaN, and the rest of its row is stretched over
    the whole target. A row costs one sort.

    Args:
      target: the `"mean"` or `"median"` of the sorted training rows; the quantiles of
        the `"gaussian"`, `"uniform"`, `"exponential"` or `"cauchy"` distribution; or a
        value for each position, `(n,)`.
      ties: whether tied cells get the target's `"mean"` over their positions, or its
        value at their `"midrank"`.

    Attributes:
      target_: the value for each position, `(n,)`.
      n_features_in_: the number of columns.
      feature_names_in_: their names, if all are strings.

    Examples:
      >>> from jaxperm.sklearn import QuantileNormalizer
      >>> normalizer = QuantileNormalizer().fit([[3, 1, 2], [2, 6, 4]])
      >>> print(normalizer.transform([[70, 90, 80], [5, None, 0]]))
      [[1.5 4.5 3. ]
       [4.5 nan 1.5]]
    """

    def __init__(
        self, target: str | ArrayLike = "mean", *, ties: Ties = "mean"
    ) -> None:
        self.target = target
        self.ties = ties

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learns the target from the rows of `X`. `y` is ignored."""
        checks.check_option(self.ties, "ties", get_args(Ties))
        is_learned = isinstance(self.target, str) and self.target in _LEARNED
        with fitting(self, X, None, sample_weight):
            x = training_samples(self, X, by_order=not is_learned)
            rows = TrainingRows.of(x, np.zeros(len(x)), sample_weight)
            self.target_ = np.array(self._target(rows), float)
        return self

    def transform(self, X: Any) -> Values:
        """The normalised rows, `(m, n)`, with their columns in the training order."""
        x = new_samples(self, X, "target_")
        offset = _shared_offset(self.target_)
        target = self.target_ - offset
        values = map_rows(lambda x: quantile_normalize(x, target, ties=self.ties), x)
        return (values + offset).astype(x.dtype if x.dtype == np.float32 else float)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _target(self, rows: TrainingRows) -> ArrayLike:
        if not isinstance(self.target, str):
            target = checks.as_array(self.target, "target")
            checks.as_finite(target, "target", ndim=1)
            checks.check_same_items(X=rows.x, target=target)
            return target
        checks.check_option(self.target, "target", _LEARNED + _FIXED)
        if self.target in _FIXED:
            return getattr(quantiles, self.target)(rows.x.shape[1])
        checks.raise_if(np.isnan(rows.x).all(), "`X` holds only missing values.")
        offset = _shared_offset(rows.x)
        x, _, weight = rows._replace(x=rows.x - offset).padded()
        target = getattr(quantiles, self.target)(x, sample_weight=weight)
        checks.raise_if(
            ~np.isfinite(target), f"`X` holds values too large for {target.dtype}."
        )
        return np.asarray(target, float) + offset


def _shared_offset(values: Values) -> np.float64:
    """An offset common to all values, as in timestamps, or 0 if there is none."""
    low, high = (np.float64(end(values)) for end in (np.nanmin, np.nanmax))
    nearest = np.clip(0.0, low, high)
    return nearest if abs(nearest) > high - low else np.float64(0)
