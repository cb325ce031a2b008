"""A classifier that compares a few pairs of columns."""

import itertools
from typing import Any, Literal, Self

import numpy as np
from tqdm.auto import tqdm

from jaxperm import machines
from jaxperm._inputs import checks, limits
from jaxperm.sklearn._rows import TrainingRows, labelled_rows
from jaxperm.sklearn._samples import Values, fitting, new_samples, training_samples
from jaxperm.sklearn._scoring import ScoringClassifier

_MOST_AUTO_PAIRS = 9
_MOST_CLASSES = 1000


class TopScoringPairsClassifier(ScoringClassifier):
    """A vote among the k pairs of columns whose order best tells two classes apart.

    Each two classes a < b hold a contest, in which the pair of columns (i, j) votes for
    b if x[i] < x[j], for a if x[i] > x[j], and otherwise abstains. The class that wins
    most contests is predicted. A contest costs O(mn²) to fit, and O(k) for a new row.

    Args:
      k: the number of pairs in a contest. `"auto"` takes the odd number up to 9 whose
        votes put the classes' means furthest apart, in standard deviations.
      disjoint: whether a column may serve in only one pair of a contest.
      verbose: whether to show a progress bar over the contests.

    Attributes:
      classes_: the labels, sorted.
      pairs_: for each contest, its `(k, 2)` column numbers, the best pair first.
        Contests come in the order of `itertools.combinations(classes_, 2)`.
      scores_: for each contest, the `(k,)` scores of `machines.top_scoring_pairs`.
      n_features_in_: the number of columns.
      feature_names_in_: their names, if all are strings.

    Examples:
      >>> from jaxperm.sklearn import TopScoringPairsClassifier
      >>> x = [[1, 2, 3], [2, 3, 1], [2, 1, 3], [3, 2, 1]]
      >>> model = TopScoringPairsClassifier().fit(x, ["well", "well", "ill", "ill"])
      >>> print(model.pairs_[0], model.predict([[70, 50, 0]]))
      [[0 1]] ['ill']
    """

    def __init__(
        self,
        k: int | Literal["auto"] = "auto",
        *,
        disjoint: bool = True,
        verbose: bool = False,
    ) -> None:
        self.k = k
        self.disjoint = disjoint
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Chooses the pairs from the rows of `X` and their classes in `y`."""
        if isinstance(self.k, str):
            checks.check_option(self.k, "k", ("auto",))
        with fitting(self, X, y, sample_weight):
            rows, classes = labelled_rows(
                self, training_samples(self, X), y, sample_weight
            )
            advice = "Each two hold a contest, so merge the rare ones."
            limits.check(len(classes), _MOST_CLASSES, "`y` has", "classes", advice)
            contests = tqdm(
                _contests(classes), type(self).__name__, disable=not self.verbose
            )
            found = [self._choose(rows, *contest) for contest in contests]
            self.pairs_, self.scores_ = map(list, zip(*found, strict=True))
            self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> Values:
        """For two classes, the mean vote for the second, `(m,)`, in [-1, 1].

        For more, `(m, classes)`: the contests won less those lost, plus a share of the
        mean vote that is small enough only to break ties.
        """
        x = new_samples(self, X, "classes_")
        votes = [
            _votes(x, pairs, scores).mean(axis=1)
            for pairs, scores in zip(self.pairs_, self.scores_, strict=True)
        ]
        if len(votes) == 1:
            return votes[0]
        totals = np.zeros((len(x), len(self.classes_)))
        for (a, b), vote in zip(_contests(self.classes_), votes, strict=True):
            points = np.sign(vote) + vote / (2 * len(self.classes_))
            totals[:, a] -= points
            totals[:, b] += points
        return totals

    def _choose(self, rows: TrainingRows, a: int, b: int) -> tuple[Values, Values]:
        taking_part = np.isin(rows.y, (a, b))
        rows = TrainingRows(
            *(part[taking_part] for part in rows._replace(y=rows.y == b))
        )
        n = rows.x.shape[1]
        most = min(_MOST_AUTO_PAIRS, n // 2 if self.disjoint else n * (n - 1) // 2)
        x, y, weight = rows.padded(order=2)
        model = machines.top_scoring_pairs(
            x,
            y,
            k=most if self.k == "auto" else self.k,
            disjoint=self.disjoint,
            sample_weight=weight,
        )
        pairs, scores = np.array(model.pairs), np.array(model.scores, float)
        if self.k != "auto":
            return pairs, scores
        k = _best_odd_count(_votes(rows.x, pairs, scores), rows)
        return pairs[:k], scores[:k]


def _contests(classes: Values) -> list[tuple[int, int]]:
    return [*itertools.combinations(range(len(classes)), 2)]


def _votes(x: Values, pairs: Values, scores: Values) -> Values:
    """`(m, k)`. Unlike `machines.predict`, this needs no sort and no JAX model."""
    left, right = x[:, pairs[:, 0]], x[:, pairs[:, 1]]
    return ((left < right).astype(float) - (left > right)) * np.sign(scores)


def _best_odd_count(votes: Values, rows: TrainingRows) -> int:
    """The number of leading pairs whose total vote best separates the two classes."""
    totals = votes.cumsum(axis=1)[:, ::2]
    gap, variance = np.zeros((2, totals.shape[1]))
    for sign, members in ((1, rows.y), (-1, ~rows.y)):
        own, weight = totals[members], rows.weight[members]
        mean = np.average(own, axis=0, weights=weight)
        gap += sign * mean
        variance += np.average((own - mean) ** 2, axis=0, weights=weight)
    return 2 * int((gap / np.sqrt(variance + 1e-12)).argmax()) + 1
