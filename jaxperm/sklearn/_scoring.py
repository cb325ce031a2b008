"""What all the classifiers share."""

import abc
from typing import Any

from sklearn.base import ClassifierMixin

from jaxperm.sklearn._migrations import MigratingEstimator
from jaxperm.sklearn._samples import Values


class ScoringClassifier(ClassifierMixin, MigratingEstimator, abc.ABC):
    """A classifier that sees only the order of each row, and picks the best score."""

    classes_: Values

    @abc.abstractmethod
    def decision_function(self, X: Any) -> Values: ...

    def predict(self, X: Any) -> Values:
        """The class of each row of `X`, `(m,)`."""
        scores = self.decision_function(X)
        best = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # scikit-learn scores three classes in two columns, which have only two orders.
        tags.classifier_tags.poor_score = True
        return tags
