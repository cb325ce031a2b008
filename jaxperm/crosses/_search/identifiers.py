"""Tells columns of IDs, whose levels predict the label, from those to cut into bins."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from jaxperm._inputs.tables import Column
from jaxperm.crosses._search.several import FoldedRows

# In nats of held-out log loss: a likelihood ratio of 20.
_EVIDENCE = 3.0
_LEAST_ROWS_PER_LEVEL = 3
_NEWTON_STEPS = 12


class Verdict(NamedTuple):
    """What the label says of a column of numbers.

    Attributes:
      prefers_levels: whether its levels predict held-out labels better than its bins.
      looks_like_id: whether they do so by far, and are integers that often repeat.
    """

    prefers_levels: bool
    looks_like_id: bool


def judge(
    column: Column,
    places: npt.NDArray[Any],
    bins: npt.NDArray[Any],
    rows: FoldedRows,
    l2: float,
) -> Verdict:
    """Compares two codings of the rows: their `places` among the values, and `bins`."""
    by_levels, by_bins = (_held_out_gain(cells, rows, l2) for cells in (places, bins))
    lead, levels = by_levels - by_bins, len(column.values)
    repeats = 2 * (bins.max() + 1) < levels <= len(places) / _LEAST_ROWS_PER_LEVEL
    is_clear = lead > max(_EVIDENCE, by_bins)
    return Verdict(lead > _EVIDENCE, is_clear and repeats and _are_whole(column.values))


def _are_whole(values: npt.NDArray[Any]) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((values % 1 == 0).all())


def _held_out_gain(cells: npt.NDArray[Any], rows: FoldedRows, l2: float) -> float:
    """The held-out log loss that a ridge-logistic model of one column saves."""
    shape = int(rows.fold.max()) + 1, int(cells.max()) + 1
    index = np.ravel_multi_index((rows.fold, cells), shape)

    def held_out_and_fitted(weights: npt.NDArray[Any]) -> tuple[Any, Any]:
        table = np.bincount(index, weights, shape[0] * shape[1]).reshape(shape)
        return table, table.sum(axis=0) - table

    (tested, fitted), gain = held_out_and_fitted(rows.weights), 0.0
    for target in rows.targets.T:
        tested_hits, hits = held_out_and_fitted(rows.weights * target)
        odds = (hits.sum(axis=1) + 0.5) / ((fitted - hits).sum(axis=1) + 0.5)
        base, shift = np.log(odds)[:, None], np.zeros(shape)
        for _ in range(_NEWTON_STEPS):
            chance = 1 / (1 + np.exp(-base - shift))
            slope = hits - fitted * chance - l2 * shift
            shift += np.clip(slope / (fitted * chance * (1 - chance) + l2), -1, 1)
        cost = np.logaddexp(0, base + shift) - np.logaddexp(0, base)
        gain += float((tested_hits * shift - tested * cost).sum())
    return gain
