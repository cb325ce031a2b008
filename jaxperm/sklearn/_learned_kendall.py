"""A classifier that learns which pairs or triples of positions matter."""

import functools
from typing import Any

from jaxperm import FitResult, learned_kendall
from jaxperm._inputs import checks
from jaxperm._learning.losses import Loss
from jaxperm._learning.options import Schedule
from jaxperm.sklearn._bilinear import OneVersusRest, Optimizer
from jaxperm.sklearn._rows import TrainingRows, map_rows
from jaxperm.sklearn._samples import Values


class LearnedKendallClassifier(OneVersusRest):
    """A weighted Kendall classifier that learns the weights of positions too.

    A row whose column i has position σ(i) scores Σ `coef_[i, j] · weights_[σ(i), σ(j)]`
    + `intercept_`. Two classes take one model; with more, each class has its own
    against the rest. A step costs O(m·n^order); with dozens of columns, those of
    `"joint"` take about ten times as long as the others.

    Args:
      method: `"alternating"`, `"joint"`, `"svd"`, or `"fixed"` for Kendall's own
        weights; see `learned_kendall.fit`.
      loss: `"logistic"`, which gives `predict_proba`; `"hinge"`; or `"squared"`.
      l2: the weight of (|coef_|² + |weights_|²)/2 against the mean loss.
      order: 2 for pairs, with up to 2,048 columns, or 3 for triples, with up to 64.
      triangular: whether the weights stay strictly upper triangular, as
        `weighted_kendall` takes them.
      descending: whether position 0 goes to the largest cell, not the smallest.
      optimizer: an Optax transformation to take the steps in place of L-BFGS, or a
        function of no arguments that makes one. Only the second can be pickled, as
        in `functools.partial(optax.adam, 0.01)`.
      max_iter: the most steps or rounds; by default, as in `learned_kendall.fit`.
      tol: the relative tolerance on the optimality gap. The default is looser
        than that of `learned_kendall.fit`.
      verbose: whether to show a progress bar over the models.

    Attributes:
      classes_: the labels, sorted.
      weights_: U, a weight for each pair of positions, `(models, n, n)`; at order 3,
        `(models, n, n, n)`.
      coef_: β, a weight for each pair or triple of columns, of the same shape.
      intercept_: `(models,)`.
      n_iter_: the most steps or rounds that a model took.
      n_features_in_: the number of columns.
      feature_names_in_: their names, if all are strings.

    Examples:
      >>> from jaxperm.sklearn import LearnedKendallClassifier
      >>> x = [[1, 2, 3, 4, 5], [1, 3, 2, 5, 4], [5, 4, 3, 2, 1], [4, 5, 3, 1, 2]]
      >>> model = LearnedKendallClassifier("fixed").fit(x, ["up", "up", "down", "down"])
      >>> print(model.predict([[10, 30, 20, 70, 90]]))
      ['up']
    """

    def __init__(
        self,
        method: Schedule = "alternating",
        *,
        loss: Loss = "logistic",
        l2: float = 0.001,
        order: int = 2,
        triangular: bool = False,
        descending: bool = False,
        optimizer: Optimizer = None,
        max_iter: int | None = None,
        tol: float = 1e-3,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.loss = loss
        self.l2 = l2
        self.order = order
        self.triangular = triangular
        self.descending = descending
        self.optimizer = optimizer
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _order(self) -> int:
        checks.check_option(self.order, "order", (2, 3))
        return checks.as_count(self.order, "order")

    def _fit_one(self, rows: TrainingRows, optimizer: Optimizer) -> FitResult[Any]:
        return learned_kendall.fit(
            rows.x,
            rows.y,
            method=self.method,
            loss=self.loss,
            l2=self.l2,
            order=self.order,
            triangular=self.triangular,
            descending=self.descending,
            optimizer=optimizer,
            sample_weight=rows.weight,
            max_steps=self.max_iter,
            tol=self.tol,
        )

    def _keep_positions(self, factor: Values) -> None:
        self.weights_ = factor

    def _scores(self, number: int, x: Values) -> Values:
        params = learned_kendall.Params(
            self.weights_[number], self.coef_[number], self.intercept_[number]
        )
        predict = functools.partial(
            learned_kendall.predict, params, descending=self.descending
        )
        return map_rows(predict, x, params.u.ndim)
