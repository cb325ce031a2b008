"""Tells columns of IDs, whose levels predict the label, from those to cut into bins."""

from typing import Any

import numpy as np
import numpy.typing as npt

from jaxperm.crosses._search.gain import newton_step
from jaxperm.crosses._search.several import FoldedRows

# In nats of held-out log loss: a likelihood ratio of 20.
_EVIDENCE = 3.0
_NEWTON_STEPS = 12


def has_telling_levels(
    levels: npt.NDArray[Any], bins: npt.NDArray[Any], rows: FoldedRows, l2: float
) -> bool:
    """Whether a column's own levels predict held-out labels better than its bins."""
    by_levels, by_bins = (_held_out_gain(cells, rows, l2) for cells in (levels, bins))
    # Bins that are useless alone lose a little, but may yet serve in a cross.
    return by_levels - max(by_bins, 0) > _EVIDENCE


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
            curvature = fitted * chance * (1 - chance)
            shift += newton_step(hits - fitted * chance, curvature, shift, l2)
        cost = np.logaddexp(0, base + shift) - np.logaddexp(0, base)
        gain += float((tested_hits * shift - tested * cost).sum())
    return gain
