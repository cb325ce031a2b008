"""Searches for the columns whose cross has the highest AUC."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np
import numpy.typing as npt
from jax import Array
from jax.sharding import Mesh

from jaxperm._base.choices import choose
from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm.crosses._naive_bayes.auc import GRID_SIZE
from jaxperm.crosses._search.beam import (
    Path,
    Progress,
    Scorer,
    best_of,
    best_subset,
    check_pairs_of_columns,
    grow,
)
from jaxperm.crosses._search.naive_bayes import NaiveBayesScorer
from jaxperm.crosses._search.task import ROUNDING, Objective, SearchTask

Start = Literal["auto", "empty", "pairs"]

_MOST_SUBSETS = 100_000
# A cross costs about as much as this many more rows would.
_ROWS_PER_CROSS = 2**14
# Rows, over all crosses, that take a CPU some ten seconds.
_LONG_SEARCH = 2**32


class SearchResult(NamedTuple):
    """The cross that a search found.

    Attributes:
      columns: column numbers in the order chosen, at most `(k,)`.
      auc: the objective after each. For `"naive_bayes"` it is a certified lower bound
        on what that model implies, which is not what the sample shows.
      bound: for `"naive_bayes"`, no k of the columns searched, `initial` among them,
        have a higher auc* under that model. Otherwise `None`.
    """

    columns: npt.NDArray[np.int64]
    auc: npt.NDArray[np.float64]
    bound: float | None


def search(
    codes: ArrayLike,
    y: ArrayLike,
    k: int,
    *,
    objective: Objective,
    start: Start = "auto",
    beam: int = 1,
    key: Array | None = None,
    initial: ArrayLike = (),
    candidates: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    min_gain: float = ROUNDING,
    grid_size: int = GRID_SIZE,
    sample_weight: ArrayLike | None = None,
    callback: Callable[[Progress], None] | None = None,
    mesh: Mesh | None = None,
) -> SearchResult:
    """Chooses up to k columns for one cross, greedily. It runs on the host.

    A counted objective costs O(m) for each candidate at each step, and a sort of the
    rows where there can be more cells than rows. Naive Bayes counts each column once.

    Args:
      codes: integers that are not negative, `(m, d)`.
      y: two numbers or booleans, `(m,)`. The larger is the positive class.
      k: the most columns, `initial` included.
      objective: `"heldout"` is `cross_auc` with folds; it stops when no column helps,
        and is the one for real tables. `"joint"` is `cross_auc` on the sample.
        `"naive_bayes"` is `naive_bayes_auc`, for which alone 2·AUC - 1 is sure to
        reach 1 - 1/e of the best. The last two always give k columns, and favour IDs.
      start: `"pairs"` tries all pairs for the first two columns, and so finds those
        that are useless alone, as in XOR. It takes at most 10,000 candidates.
        `"empty"` starts from the best single column. `"auto"` tries the pairs if they
        take a CPU up to about ten seconds, except for `"naive_bayes"`, under which no
        columns help only together.
      beam: how many crosses to keep at each step.
      key: varies the folds, as in `cross_auc`.
      initial: columns to begin with, as numbers or a mask.
      candidates: the columns that may be added; by default, all.
      folds: for `"heldout"`, a number of folds or each row's fold; by default, 5.
      prior: the weight added to each cell: by default that of two rows for
        `"heldout"`, as in `fit_cross`, and else 0.
      min_gain: for `"heldout"`, a column must add more AUC than this.
      grid_size: for `"naive_bayes"`, as in `naive_bayes_auc`.
      sample_weight: how much each row counts, `(m,)`.
      callback: is given a `Progress` after each batch of candidates.
      mesh: devices over which to split the rows. Each process passes the same data.

    Returns:
      A `SearchResult`. Of equally good columns it takes the first.

    Examples:
      >>> codes = [[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1]] * 10
      >>> y = [0, 1, 1, 0] * 10
      >>> found = jaxperm.crosses.search(codes, y, 2, objective="joint")
      >>> print(found.columns, found.auc)
      [1 2] [0.5 1. ]
    """
    checks.check_option(start, "start", get_args(Start))
    beam = checks.as_count(beam, "beam")
    task = SearchTask.of(
        codes, y, sample_weight, folds, k, objective, initial, candidates, min_gain
    )

    d, added = len(task.candidates), task.k - len(task.initial)
    if start == "auto":
        work = math.comb(d, 2) * (len(task.codes) + _ROWS_PER_CROSS)
        too_many = work >= choose("long_search", _LONG_SEARCH)
        start = "empty" if too_many or objective == "naive_bayes" else "pairs"
    if start == "pairs" and added > 1:
        check_pairs_of_columns(d)

    def run(scorer: Scorer, first: Path) -> SearchResult:
        steps = grow(
            scorer,
            first,
            task.candidates,
            task.k,
            beam=beam,
            pairs=start == "pairs",
            min_gain=task.min_gain,
            callback=callback,
        )
        path = best_of(steps, first)
        if not isinstance(scorer, NaiveBayesScorer):
            return _result(path, None)
        # The whole path is a prefix too, and may give the tightest bound.
        rest = np.setdiff1d(task.candidates, path.columns)
        scorer.score(path.state(scorer), rest, 1, lambda _: None)
        return _result(path, float(scorer.bound))

    return task.solve(run, key, prior, grid_size, mesh)


def exhaustive(
    codes: ArrayLike,
    y: ArrayLike,
    k: int,
    *,
    objective: Objective,
    key: Array | None = None,
    initial: ArrayLike = (),
    candidates: ArrayLike | None = None,
    folds: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    min_gain: float = ROUNDING,
    grid_size: int = GRID_SIZE,
    sample_weight: ArrayLike | None = None,
    callback: Callable[[Progress], None] | None = None,
    mesh: Mesh | None = None,
) -> SearchResult:
    """The best cross of k columns, by trying every one. It runs on the host.

    Each of the C(d, k) sets costs what one candidate does in `search`, whose arguments
    these are: for counted objectives, O(m). `"heldout"` tries smaller sets too, and
    takes a larger one only if it is better by more than `min_gain`. `"naive_bayes"`
    tells sets apart as finely as `naive_bayes_auc` does.

    Returns:
      A `SearchResult`, whose columns are in the order that a greedy search among them
      would choose.

    Raises:
      ValueError: if there are more than 100,000 sets to try.

    Examples:
      >>> codes = [[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1]] * 10
      >>> y = [0, 1, 1, 0] * 10
      >>> print(jaxperm.crosses.exhaustive(codes, y, 2, objective="joint").columns)
      [1 2]
    """
    task = SearchTask.of(
        codes, y, sample_weight, folds, k, objective, initial, candidates, min_gain
    )
    given = len(task.initial)
    sizes = range(
        given + 1 if objective == "heldout" else max(task.k, given + 1), task.k + 1
    )
    total = 0
    for size in sizes:
        total += math.comb(len(task.candidates), size - given)
        if total > _MOST_SUBSETS:
            raise ValueError(
                f"`k` = {task.k} of {given + len(task.candidates)} columns gives more "
                f"than {_MOST_SUBSETS:,} sets, the limit of an exhaustive search. "
                "Narrow `candidates`, or use `search`."
            )

    def run(scorer: Scorer, first: Path) -> SearchResult:
        best = best_subset(
            scorer,
            first,
            task.candidates,
            sizes,
            total=total,
            min_gain=task.min_gain,
            callback=callback,
        )
        added = np.array(best.columns[given:], int)
        path = best_of(grow(scorer, first, added, len(best.columns)), first)
        if isinstance(scorer, NaiveBayesScorer):
            return _result(path, float(scorer.highest))
        return _result(path, None)

    return task.solve(run, key, prior, grid_size, mesh)


def _result(path: Path, bound: float | None) -> SearchResult:
    values = np.array(path.values[1:])
    if bound is not None:
        # auc* is monotone, so a lower bound holds for every longer prefix.
        values = np.maximum.accumulate(values)
    return SearchResult(np.array(path.columns, np.int64), values, bound)
