"""Chooses several crosses: by what each adds to a linear model, or by its own AUC."""

import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, Self, get_args

import jax
import numpy as np
import numpy.typing as npt
from jax import Array

from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.codes import number_cells
from jaxperm._inputs.labels import lacks_a_class
from jaxperm.crosses._data.arguments import as_host_rows
from jaxperm.crosses._data.columns import Columns
from jaxperm.crosses._naive_bayes.auc import GRID_SIZE
from jaxperm.crosses._search.beam import (
    Path,
    Progress,
    Scorer,
    check_pairs_of_columns,
    grow,
)
from jaxperm.crosses._search.counting import CountingScorer
from jaxperm.crosses._search.gain import FoldModels
from jaxperm.crosses._search.task import Objective, SearchTask

Criterion = Literal["gain", Objective]

MOST_CLASSES = 100
_MOST_LOGITS = 2**30
# A step beyond pairs counts about this many rows, unless the beam would be too narrow.
_ROWS_PER_STEP = 2**24
_BEAM_LIMITS = (4, 128)


class FoldedRows(NamedTuple):
    """Labelled rows that all have weight.

    Attributes:
      targets: `(m, heads)` flags: one head for two classes, or else one for each.
      fold: `(m,)`, each row's fold.
      weights: `(m,)`, whose sum is the effective number of rows.
    """

    targets: npt.NDArray[np.bool_]
    fold: npt.NDArray[Any]
    weights: npt.NDArray[Any]

    @classmethod
    def of(
        cls,
        y: npt.NDArray[Any],
        weights: npt.NDArray[Any],
        fold: npt.NDArray[Any],
        objective: Criterion,
    ) -> Self:
        classes, y = np.unique(y, return_inverse=True)
        lacks_a_class(y == 0, weights > 0)
        if len(classes) > (most := MOST_CLASSES if objective == "gain" else 2):
            raise ValueError(
                f"`y` has {len(classes):,} classes, but objective {objective!r} takes "
                f"at most {most}."
            )
        shares = weights / weights.max()
        weights = shares * (shares.sum() / np.square(shares).sum())
        heads = np.arange(len(classes) == 2, len(classes))
        return cls(y[:, None] == heads, fold, weights)

    @property
    def labels(self) -> npt.NDArray[Any]:
        """Each row's class, as a number."""
        return self.targets @ np.arange(1, self.targets.shape[1] + 1)


def stratified_folds(
    y: npt.NDArray[Any], shuffled: npt.NDArray[Any], count: int
) -> npt.NDArray[np.int32]:
    """Deals each class's rows to the folds in turn, in the order `shuffled`."""
    _, first, y = np.unique(y, return_index=True, return_inverse=True)
    fold = np.empty(len(y), np.int32)
    fold[shuffled[np.argsort(first[y][shuffled], kind="stable")]] = (
        np.arange(len(y)) % count
    )
    return fold


def select(
    codes: ArrayLike,
    y: ArrayLike,
    count: int = 10,
    *,
    max_order: int = 3,
    objective: Criterion = "gain",
    l2: float = 3.0,
    folds: ArrayLike = 5,
    key: Array | None = None,
    sample_weight: ArrayLike | None = None,
    callback: Callable[[Progress], None] | None = None,
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Chooses the crosses that add most to a linear model. It runs on the host.

    Logistic models of the columns and the crosses so far are fitted, each with one fold
    held out. A candidate is worth the held-out log loss that one Newton step on its
    cells would save. Each round tries all pairs and grows the best of them, in O(m·d²)
    for each fold and class. It ends when no cross gains more than chance would.

    Args:
      codes: integers that are not negative, `(m, d)`.
      y: numbers or booleans for up to 100 classes, `(m,)`.
      count: the most crosses.
      max_order: the most columns in a cross.
      objective: `"gain"` is the method above. With an objective of `search`, and two
        classes, crosses are ranked by their own AUC.
      l2: the ridge penalty of those models, against their summed log loss.
      folds: a number of stratified folds, or each row's fold.
      key: shuffles the rows before they are dealt to the folds.
      sample_weight: `(m,)`. They are scaled to the effective number of rows.
      callback: is given a `Progress` after each batch of candidates.

    Returns:
      An iterator that finds each cross when it is asked for it. It gives the columns,
      and the log loss that they save for a row, or their AUC. No two crosses split the
      rows in the same way.

    Examples:
      >>> codes = [[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1]] * 25
      >>> [columns for columns, _ in jaxperm.crosses.select(codes, [0, 1, 1, 0] * 25)]
      [(1, 2)]
    """
    checks.check_option(objective, "objective", get_args(Criterion))
    count = checks.as_count(count, "count")
    max_order = checks.as_count(max_order, "max_order", 2)
    if not (penalty := checks.as_nonnegative_scalar(l2, "l2")) > 0:
        raise ValueError(f"`l2` must be above 0, but is {l2}.")
    data = as_host_rows(codes, y, sample_weight, folds)
    check_pairs_of_columns(data.x.shape[1])
    weights = data.weights.on_host()
    counted = weights > 0
    labels = np.asarray(checks.as_column(data.y, "y", len(weights)))[counted]
    checks.raise_if(~np.isfinite(labels), "`y` holds NaN or infinity.")
    if np.ndim(folds):
        given = checks.as_column(folds, "folds", len(weights))
        checks.check_integers(given, "folds", "")
        fold: Any = np.unique(given[counted], return_inverse=True)[1]
        checks.raise_if(~fold.any(), "`folds` must make at least 2 folds, but makes 1.")
    else:
        order: Any = np.arange(len(labels))
        if key is not None:
            checks.check_key(key)
            order = checks.on_host(jax.random.permutation(key, len(labels)))
        fold = stratified_folds(labels, order, checks.as_count(folds, "folds", 2))
    rows = FoldedRows.of(labels, weights[counted], fold, objective)
    show = callback or (lambda _: None)
    return _selected(data.x[counted], rows, count, max_order, objective, penalty, show)


def _selected(
    codes: npt.NDArray[Any],
    rows: FoldedRows,
    count: int,
    max_order: int,
    objective: Criterion,
    l2: float,
    callback: Callable[[Progress], None],
) -> Iterator[tuple[tuple[int, ...], float]]:
    seen: set[bytes] = set()

    def is_new(columns: npt.NDArray[Any]) -> bool:
        before = len(seen)
        seen.add(_fingerprint(columns))
        return len(seen) > before

    # Of columns that are one-to-one copies, the first stands for all.
    kept = np.flatnonzero([is_new(column[:, None]) for column in codes.T])
    codes = codes[:, kept]
    if objective == "gain":
        crosses = _by_gain(codes, rows, max_order, l2, is_new, callback)
    else:
        crosses = _by_auc(codes, rows, max_order, objective, count, is_new, callback)
    for _ in range(count):
        with jax.transfer_guard("allow"):  # Scores come back to the host.
            columns, value = next(crosses, ((), 0.0))
        if not columns:
            return
        yield tuple(sorted(kept[[*columns]].tolist())), float(value)


def _by_gain(
    codes: npt.NDArray[Any],
    rows: FoldedRows,
    max_order: int,
    l2: float,
    is_new: Callable[[npt.NDArray[Any]], bool],
    callback: Callable[[Progress], None],
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Crosses, one after another, with the held-out log loss that each saves a row.

    It ends when no cross gains more than `significance_threshold`.
    """
    m, d = codes.shape
    size, subject = (
        rows.targets.size * (int(rows.fold.max()) + 1),
        "The folds' models have",
    )
    advice = "That is rows × folds × classes, so fit on a sample, or on fewer folds."
    limits.check(size, _MOST_LOGITS, subject, "logits", advice)
    # Neither the fit nor a tie may depend on the order of the table's columns.
    order = np.array(sorted(range(d), key=lambda j: _level_pattern(codes[:, j])))
    codes = codes[:, order]
    everything = np.arange(d)
    columns, levels = Columns.of(codes, everything)
    model = FoldModels(*rows, l2)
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
            scorer,
            start,
            everything,
            max_order,
            beam=beam + len(chosen),
            pairs=True,
            callback=callback,
        )
        found = (
            path
            for _, kept in steps
            for path in kept
            if len(path.columns) > 1 and set(path.columns) not in chosen
        )
        ranked = sorted((p for p in found if surplus(p) > 0), key=surplus, reverse=True)
        best = next((p for p in ranked if is_new(codes[:, p.columns])), None)
        if best is None:
            return
        chosen.append(set(best.columns))
        model.add(number_cells(codes[:, best.columns]))
        yield tuple(order[[*best.columns]]), best.value / rows.weights.sum()


def _by_auc(
    codes: npt.NDArray[Any],
    rows: FoldedRows,
    max_order: int,
    objective: Objective,
    count: int,
    is_new: Callable[[npt.NDArray[Any]], bool],
    callback: Callable[[Progress], None],
) -> Iterator[tuple[tuple[int, ...], float]]:
    """The crosses that a beam of width `count` finds, best first, with their AUCs."""
    k, y = min(max_order, codes.shape[1]), rows.targets[:, 0]
    weights = None if (rows.weights == 1).all() else rows.weights
    # Twice the standard error of a useless score's AUC. Only "heldout" uses it.
    noise = 2 * math.sqrt((1 / y.sum() + 1 / (~y).sum()) / 12)
    folds = rows.fold if objective == "heldout" else None
    task = SearchTask.of(codes, y, weights, folds, k, objective, (), None, noise)

    def run(scorer: Scorer, start: Path) -> list[Path]:
        steps = grow(
            scorer,
            start,
            task.candidates,
            k,
            beam=count,
            pairs=True,
            min_gain=task.min_gain,
            callback=callback,
        )
        return [path for _, kept in steps for path in kept if len(path.columns) > 1]

    paths = task.solve(run, None, None, GRID_SIZE, None)
    for path in sorted(paths, key=lambda path: -path.value):
        if is_new(codes[:, path.columns]):
            yield path.columns, path.value


def significance_threshold(d: int, order: int) -> float:
    """The gain, in nats, needed to beat chance among all crosses of an order.

    A held-out log-likelihood ratio exceeds t with a chance of at most exp(-t), or about
    exp(-t/2) here, where each pair of folds meets twice. Few candidates are near that
    worst case, and they overlap, so the factor lies between 1 and 2.
    """
    # A few columns make fewer long crosses than short ones, which must not favour them.
    return (
        1.5
        * math.log(max(math.comb(d, k) for k in range(min(order, 2), order + 1)) or 1)
        + 3
    )


def _level_pattern(column: npt.NDArray[Any]) -> list[tuple[int, int]]:
    """Where each level first occurs, and how often, whatever its code."""
    _, first, count = np.unique(column, return_index=True, return_counts=True)
    return sorted(zip(first.tolist(), count.tolist(), strict=True))


def _fingerprint(columns: npt.NDArray[Any]) -> bytes:
    """A hash of the way that these columns split the rows, whatever their codes."""
    cells = number_cells(columns)
    first = np.full(cells.max() + 1, len(cells))
    np.minimum.at(first, cells, np.arange(len(cells)))
    return hashlib.blake2b(first[cells]).digest()
