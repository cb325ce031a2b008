"""Chooses several crosses: by what each adds to a linear model, or by its own AUC."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from jaxperm._inputs.codes import number_cells
from jaxperm._inputs.labels import lacks_a_class
from jaxperm.crosses._data.columns import Columns
from jaxperm.crosses._naive_bayes.auc import GRID_SIZE
from jaxperm.crosses._search.beam import Path, Scorer, grow
from jaxperm.crosses._search.counting import CountingScorer
from jaxperm.crosses._search.gain import FoldModels
from jaxperm.crosses._search.task import Objective, SearchTask

Criterion = Literal["gain", Objective]

_MOST_CLASSES = 100
# A step beyond pairs counts about this many rows, unless the beam would be too narrow.
_ROWS_PER_STEP = 2**24
_BEAM_LIMITS = (4, 128)


def choose_crosses(
    codes: npt.NDArray[Any],
    y: npt.NDArray[Any],
    weights: npt.NDArray[Any],
    shuffled: npt.NDArray[Any],
    *,
    count: int,
    max_order: int,
    objective: Criterion,
    folds: int,
    l2: float,
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Up to `count` crosses and their values, from rows that all have weight.

    The rows are assigned to the folds in the order `shuffled`.
    """
    classes, first, y = np.unique(y, return_index=True, return_inverse=True)
    lacks_a_class(y == 0, weights > 0)
    if len(classes) > (most := _MOST_CLASSES if objective == "gain" else 2):
        raise ValueError(
            f"`y` has {len(classes):,} classes, but objective {objective!r} takes at "
            f"most {most}."
        )
    even = (weights == weights[0]).all()
    # Scale the weights so that their sum is the effective number of rows.
    shares = weights / weights.sum()
    weights = np.ones(len(y)) if even else shares / np.square(shares).sum()
    # Stratify: assign each class's rows to the folds in turn, in order of first row.
    fold = np.empty(len(y), np.int32)
    fold[shuffled[np.argsort(first[y][shuffled], kind="stable")]] = (
        np.arange(len(y)) % folds
    )
    if objective == "gain":
        targets = y[:, None] == np.arange(len(classes) == 2, len(classes))
        crosses = _by_gain(codes, targets, fold, weights, max_order, l2)
        yield from itertools.islice(crosses, count)
    else:
        uneven = None if even else weights
        yield from _by_auc(codes, y == 1, fold, uneven, max_order, objective, count)


def _by_gain(
    codes: npt.NDArray[Any],
    targets: npt.NDArray[np.bool_],
    fold: npt.NDArray[Any],
    weights: npt.NDArray[Any],
    max_order: int,
    l2: float,
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Crosses, one after another, with the held-out log loss that each saves a row.

    It ends when no cross gains more than `significance_threshold`.
    """
    m, d = codes.shape
    # Neither the fit nor a tie may depend on the order of the table's columns.
    order = np.array(sorted(range(d), key=lambda j: _level_pattern(codes[:, j])))
    codes = codes[:, order]
    everything = np.arange(d)
    columns, levels = Columns.of(codes, everything)
    model = FoldModels(targets, fold, weights, l2)
    for j in everything:
        model.add(number_cells(codes[:, [j]]))
    beam = int(np.clip(_ROWS_PER_STEP // (m * d), *_BEAM_LIMITS))
    chosen: list[set[int]] = []

    def surplus(path: Path) -> float:
        return path.value - significance_threshold(d, len(path.columns))

    while True:
        model.fit()
        while model.relax_penalties(significance_threshold(d, 2)):
            model.fit()
        scorer = CountingScorer(model.residuals(), columns, levels, m)
        start = Path((), (0.0,))
        steps = grow(
            scorer, start, everything, max_order, beam=beam + len(chosen), pairs=True
        )
        found = (
            path
            for _, kept in steps
            for path in kept
            if len(path.columns) > 1 and set(path.columns) not in chosen
        )
        best = max(found, key=surplus, default=start)
        if not surplus(best) > 0:
            return
        chosen.append(set(best.columns))
        model.add(number_cells(codes[:, best.columns]))
        yield tuple(sorted(order[[*best.columns]].tolist())), best.value / weights.sum()


def _by_auc(
    codes: npt.NDArray[Any],
    y: npt.NDArray[np.bool_],
    fold: npt.NDArray[Any],
    weights: npt.NDArray[Any] | None,
    max_order: int,
    objective: Objective,
    count: int,
) -> list[tuple[tuple[int, ...], float]]:
    """The `count` best crosses that a beam of that width finds, with their AUCs."""
    k = min(max_order, codes.shape[1])
    # Twice the standard error of a useless score's AUC. Only "heldout" uses it.
    noise = 2 * math.sqrt((1 / y.sum() + 1 / (~y).sum()) / 12)
    task = SearchTask.of(codes, y, weights, k, objective, (), None, noise)

    def run(scorer: Scorer, start: Path) -> list[tuple[tuple[int, ...], float]]:
        steps = grow(
            scorer,
            start,
            task.candidates,
            k,
            beam=count,
            pairs=True,
            min_gain=task.min_gain,
        )
        paths = [path for _, kept in steps for path in kept if len(path.columns) > 1]
        paths.sort(key=lambda path: -path.value)
        return [(tuple(sorted(path.columns)), path.value) for path in paths[:count]]

    folds = fold if objective == "heldout" else None
    return task.solve(run, folds, None, None, GRID_SIZE, None)


def significance_threshold(d: int, order: int) -> float:
    """The gain, in nats, needed to beat chance among all crosses of an order.

    A held-out log-likelihood ratio exceeds t with a chance of at most exp(-t), or about
    exp(-t/2) here, where each pair of folds meets twice. Few candidates are near that
    worst case, and they overlap, so the factor lies between 1 and 2.
    """
    return 1.5 * math.log(max(math.comb(d, order), 1)) + 3


def _level_pattern(column: npt.NDArray[Any]) -> list[tuple[int, int]]:
    """Where each level first occurs, and how often, whatever its code."""
    _, first, count = np.unique(column, return_index=True, return_counts=True)
    return sorted(zip(first.tolist(), count.tolist(), strict=True))
