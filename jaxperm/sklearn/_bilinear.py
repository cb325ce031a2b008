"""What the estimators of SUQUAN and of learned Kendall weights share."""

import abc
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import optax
from scipy.special import log_expit, log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
from tqdm.auto import tqdm

from jaxperm import FitResult
from jaxperm._inputs import checks
from jaxperm.sklearn._rows import TrainingRows, labelled_rows
from jaxperm.sklearn._samples import Values, fitting, new_samples, training_samples
from jaxperm.sklearn._scoring import ScoringClassifier

Optimizer: TypeAlias = (
    optax.GradientTransformation | Callable[[], optax.GradientTransformation] | None
)


def fit_each(
    estimator: Any,
    fit: Callable[[Any, Optimizer], FitResult[Any]],
    tasks: Sequence[Any],
) -> list[Values]:
    """Each parameter, stacked over the tasks. Sets `n_iter_`, and may warn."""
    if estimator.max_iter is not None:
        checks.as_count(estimator.max_iter, "max_iter")
    name, optimizer = type(estimator).__name__, estimator.optimizer
    optimizer = optimizer() if callable(optimizer) else optimizer
    params, steps, failures = [], [], 0
    for task in tqdm(tasks, name, disable=not estimator.verbose):
        result = fit(task, optimizer)
        params.append(result.params)
        steps.append(int(result.num_steps))
        failures += not result.converged
    stacked = [np.array(part, float) for part in zip(*params, strict=True)]
    if not all(np.isfinite(part).all() for part in stacked):
        raise ValueError(f"The fit of {name} overflowed. Scale `y` or `l2` down.")
    if failures:
        which = f" for {failures} of {len(tasks)} classes" if len(tasks) > 1 else ""
        warnings.warn(
            f"{name} did not converge{which}. Raise `max_iter`, `tol` or `l2`.",
            ConvergenceWarning,
            stacklevel=3,
        )
    estimator.n_iter_ = max(steps)
    return stacked


def _is_logistic(estimator: Any) -> bool:
    if estimator.loss != "logistic":
        raise AttributeError(
            f"Probabilities need `loss` 'logistic', not {estimator.loss!r}."
        )
    return True


class OneVersusRest(ScoringClassifier):
    """One model for two classes, or else one for each class against the rest."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns from the order of each row of `X`, and its class in `y`."""
        with fitting(self, X, y, sample_weight):
            rows, classes = labelled_rows(
                self, training_samples(self, X), y, sample_weight
            )
            rows = rows.padded(self._order())

            def fit_class(number: int, optimizer: Optimizer) -> FitResult[Any]:
                y = np.where(rows.y == number, 1, -1)
                return self._fit_one(rows._replace(y=y), optimizer)

            numbers = range(len(classes) == 2, len(classes))
            positions, self.coef_, self.intercept_ = fit_each(self, fit_class, numbers)
            self._keep_positions(positions)
            self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> Values:
        """Scores, `(m, classes)`; for two classes `(m,)`, positive for the second."""
        x = new_samples(self, X, "classes_")
        scores = [self._scores(number, x) for number in range(len(self.coef_))]
        return scores[0] if len(scores) == 1 else np.column_stack(scores)

    @available_if(_is_logistic)
    def predict_log_proba(self, X: Any) -> Values:
        """The logarithm of `predict_proba`."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        return log_softmax(log_expit(scores), axis=1)

    @available_if(_is_logistic)
    def predict_proba(self, X: Any) -> Values:
        """Each class's logistic probability, scaled to sum to 1, `(m, classes)`."""
        return np.exp(self.predict_log_proba(X))

    def _order(self) -> int:
        return 1

    @abc.abstractmethod
    def _fit_one(self, rows: TrainingRows, optimizer: Optimizer) -> FitResult[Any]: ...

    @abc.abstractmethod
    def _keep_positions(self, factor: Values) -> None: ...

    @abc.abstractmethod
    def _scores(self, number: int, x: Values) -> Values: ...
