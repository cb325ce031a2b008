"""Supervised quantile normalisation, for classes and for real targets."""

import functools
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from jaxperm import FitResult, suquan
from jaxperm._learning.losses import Loss
from jaxperm.sklearn._bilinear import OneVersusRest, Optimizer, fit_each
from jaxperm.sklearn._migrations import MigratingEstimator
from jaxperm.sklearn._rows import TrainingRows, map_rows, real_rows
from jaxperm.sklearn._samples import Values, fitting, new_samples, training_samples

# On digits, a learned target overtakes a fixed one at about so many rows a pixel.
_ROWS_PER_ITEM = 4


class SuquanClassifier(OneVersusRest):
    """A linear classifier of quantile-normalised rows, which learns their target too.

    A row x scores `coef_ · quantile_normalize(x, target_) + intercept_`. Two classes
    take one model; with more, each class has its own against the rest. A step costs
    O(mn).

    Args:
      method: `"joint"`, `"bnd"`, `"spav"`, `"svd"` or `"fixed"`; see `suquan.fit`.
        `"auto"` is `"joint"` if there are at least four distinct rows for each column,
        or if `roughness_penalty` is given. Otherwise it is `"fixed"`, since a target
        that is learned from fewer rows overfits.
      loss: `"logistic"`, which gives `predict_proba`; `"hinge"`; or `"squared"`.
      l2: the weight of |coef_|²/2 against the mean loss.
      roughness_penalty: the weight of the target's squared steps, for `"spav"` or
        `"joint"`.
      descending: whether position 0 goes to the largest cell, not the smallest.
      optimizer: an Optax transformation to take the steps in place of L-BFGS, or a
        function of no arguments that makes one. Only the second can be pickled, as
        in `functools.partial(optax.adam, 0.01)`.
      max_iter: the most steps or rounds; by default, as in `suquan.fit`.
      tol: the relative tolerance on the optimality gap; likewise.
      verbose: whether to show a progress bar over the models.

    Attributes:
      classes_: the labels, sorted.
      target_: a value for each position, `(models, n)`.
      coef_: a weight for each column, `(models, n)`.
      intercept_: `(models,)`.
      n_iter_: the most steps or rounds that a model took.
      n_features_in_: the number of columns.
      feature_names_in_: their names, if all are strings.

    Examples:
      >>> from jaxperm.sklearn import SuquanClassifier
      >>> x = [[1, 2, 3, 4, 5], [1, 3, 2, 5, 4], [5, 4, 3, 2, 1], [4, 5, 3, 1, 2]]
      >>> model = SuquanClassifier().fit(x, ["up", "up", "down", "down"])
      >>> print(model.predict([[10, 30, 20, 70, 90]]))
      ['up']
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        loss: Loss = "logistic",
        l2: float = 0.01,
        roughness_penalty: float | None = None,
        descending: bool = False,
        optimizer: Optimizer = None,
        max_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.loss = loss
        self.l2 = l2
        self.roughness_penalty = roughness_penalty
        self.descending = descending
        self.optimizer = optimizer
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _fit_one(self, rows: TrainingRows, optimizer: Optimizer) -> FitResult[Any]:
        return _fit(self, self.loss, rows, optimizer)

    def _keep_positions(self, factor: Values) -> None:
        self.target_ = factor

    def _scores(self, number: int, x: Values) -> Values:
        factors = self.target_[number], self.coef_[number]
        return _products(*factors, x, self.descending) + self.intercept_[number]


class SuquanRegressor(RegressorMixin, MigratingEstimator):
    """Ridge regression on quantile-normalised rows, which learns their target too.

    A row x predicts `coef_ · quantile_normalize(x, target_) + intercept_`. A step
    costs O(mn).

    Args:
      method: `"joint"`, `"bnd"`, `"spav"`, `"svd"` or `"fixed"`; see `suquan.fit`.
        `"auto"` is `"joint"` if there are at least four distinct rows for each column,
        or if `roughness_penalty` is given. Otherwise it is `"fixed"`, since a target
        that is learned from fewer rows overfits.
      l2: the weight of |coef_|² against the mean squared error.
      roughness_penalty: the weight of the target's squared steps, for `"spav"` or
        `"joint"`.
      descending: whether position 0 goes to the largest cell, not the smallest.
      optimizer: an Optax transformation to take the steps in place of L-BFGS, or a
        function of no arguments that makes one. Only the second can be pickled, as
        in `functools.partial(optax.adam, 0.01)`.
      max_iter: the most steps or rounds; by default, as in `suquan.fit`.
      tol: the relative tolerance on the optimality gap; likewise.
      verbose: whether to show a progress bar.

    Attributes:
      target_: a value for each position, `(n,)`.
      coef_: a weight for each column, `(n,)`.
      intercept_: a scalar.
      n_iter_: the steps or rounds taken.
      n_features_in_: the number of columns.
      feature_names_in_: their names, if all are strings.

    Examples:
      >>> from jaxperm.sklearn import SuquanRegressor
      >>> x = [[1, 2, 3, 4, 5], [5, 4, 3, 2, 1]]
      >>> model = SuquanRegressor("fixed").fit(x, [10, 20])
      >>> print(model.predict([[0, 1, 10, 100, 1000]]).round(1))
      [10.]
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        l2: float = 0.01,
        roughness_penalty: float | None = None,
        descending: bool = False,
        optimizer: Optimizer = None,
        max_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.l2 = l2
        self.roughness_penalty = roughness_penalty
        self.descending = descending
        self.optimizer = optimizer
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns from the order of each row of `X`, and its real target in `y`."""
        with fitting(self, X, y, sample_weight):
            rows = real_rows(self, training_samples(self, X), y, sample_weight)
            # Taken out in float64, so that a large mean costs `y` no digits.
            mean = np.average(rows.y, weights=rows.weight)
            rows = rows._replace(y=rows.y - mean).padded()
            f, w, b = fit_each(self, functools.partial(_fit, self, "squared"), [rows])
            self.target_, self.coef_, self.intercept_ = f[0], w[0], float(b[0] + mean)
        return self

    def predict(self, X: Any) -> Values:
        """The prediction for each row of `X`, `(m,)`."""
        x = new_samples(self, X, "coef_")
        return _products(self.target_, self.coef_, x, self.descending) + self.intercept_


def _fit(
    estimator: Any, loss: Loss, rows: TrainingRows, optimizer: Optimizer
) -> FitResult[Any]:
    method = estimator.method
    if isinstance(method, str) and method == "auto":
        has_enough = np.count_nonzero(rows.weight) >= _ROWS_PER_ITEM * rows.x.shape[1]
        is_learned = has_enough or estimator.roughness_penalty is not None
        method = "joint" if is_learned else "fixed"
    return suquan.fit(
        rows.x,
        rows.y,
        method=method,
        loss=loss,
        l2=estimator.l2,
        roughness_penalty=estimator.roughness_penalty,
        descending=estimator.descending,
        optimizer=optimizer,
        sample_weight=rows.weight,
        max_steps=estimator.max_iter,
        tol=estimator.tol,
    )


def _products(target: Any, coef: Any, x: Values, descending: bool) -> Values:
    no_bias: Any = 0.0
    params = suquan.Params(target, coef, no_bias)
    return map_rows(lambda x: suquan.predict(params, x, descending=descending), x)
