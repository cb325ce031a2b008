"""The best order by integer programming, with cycles ruled out as they turn up."""

import itertools
import time
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from jaxperm._base.packaging import needs

Array: TypeAlias = npt.NDArray[Any]

# The solver's own tolerance, for a variable and for an objective scaled as below.
_TOLERANCE = 1e-6
_LARGEST_MARGIN = 2.0**20
_CUTS_PER_ITEM = 50


def solver() -> Any:
    """SciPy, with the parts that `improve` uses."""
    with needs("exact", "`exact=True`"):
        import scipy.optimize
        import scipy.sparse.csgraph
    return scipy


def improve(
    scipy: Any, margins: Array, ranks: Array, seconds: float
) -> tuple[Array, float]:
    """An order no worse than `ranks`, and the most that any other can save on it."""
    deadline, gap, parts = time.monotonic() + seconds, 0.0, []
    order = np.argsort(ranks)
    margins = margins[np.ix_(order, order)]
    # An order can follow every margin between two components, so each is solved alone.
    # With ties as arcs both ways, an earlier component beats all of a later one.
    _, labels = scipy.sparse.csgraph.connected_components(
        margins >= 0, connection="strong"
    )
    components = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    for items in sorted(components, key=len):
        own, left = _solve(scipy, margins[np.ix_(items, items)], deadline)
        parts.append(items[own])
        gap += left
    parts.sort(key=lambda part: (margins[part[0]] < 0).sum())
    return np.argsort(order[np.concatenate(parts)]).astype(ranks.dtype), gap


def _solve(scipy: Any, margins: Array, deadline: float) -> tuple[Array, float]:
    """The same for one component, as items by position, starting from 0, 1, 2, ..."""
    n, order = len(margins), np.arange(len(margins))
    if not margins.any():
        return order, 0.0
    unit = np.ldexp(1 / _LARGEST_MARGIN, np.frexp(margins.max())[1])
    # A variable is 1 if its pair i < j is turned round, which costs their margin.
    pairs = np.triu_indices(n, 1)
    costs, variables = margins[pairs] / unit, np.zeros((n, n), np.int32)
    variables[pairs] = np.arange(len(costs))
    turned, cuts = np.zeros((n, n)), np.zeros((0, 3), np.int32)
    turned[pairs] = costs < 0
    found, best, bound, whole = order, 0.0, costs[costs < 0].sum(), False
    while True:
        # If there is no cycle, this is the order that `turned` describes.
        ranks = np.argsort(
            np.argsort(order + turned.sum(1) - turned.sum(0), kind="stable")
        )
        if (cost := costs[(ranks[:, None] > ranks)[pairs]].sum()) < best:
            best, found = cost, np.argsort(ranks)
        if best - bound <= _TOLERANCE or time.monotonic() >= deadline:
            break
        new = _cycles(turned, deadline)
        if whole and not len(new):
            break
        # Integer solutions are costly, so they wait until the relaxation has no cycle.
        whole |= not len(new)
        i, j, k = (cuts := np.concatenate([cuts, new])).T
        columns = np.stack([variables[i, j], variables[j, k], variables[i, k]], axis=1)
        rows = np.arange(0, columns.size + 1, 3)
        entries = np.tile([1.0, 1.0, -1.0], len(cuts)), columns.ravel(), rows
        matrix = scipy.sparse.csr_matrix(entries, shape=(len(cuts), len(costs)))
        result = scipy.optimize.milp(
            costs,
            integrality=whole,
            bounds=(0, 1),
            constraints=scipy.optimize.LinearConstraint(matrix, 0, 1),
            options={
                "time_limit": max(deadline - time.monotonic(), 0),
                "mip_rel_gap": 0,
            },
        )
        if result.x is None or not (whole or result.success):
            break
        turned[pairs] = result.x.round() if whole else result.x
        if result.success:
            bound = max(bound, costs @ turned[pairs])
        else:
            bound = max(bound, result.mip_dual_bound)
    gap = best - bound
    return found, gap * unit if gap > _TOLERANCE else 0.0


def _cycles(turned: Array, deadline: float) -> Array:
    """Triples i < j < k that break 0 ≤ t[i, j] + t[j, k] - t[i, k] ≤ 1 the most."""
    found: list[Array] = [np.zeros((0, 3), np.int32)]
    middles = range(1, len(turned) - 1)
    for j in itertools.takewhile(lambda _: time.monotonic() < deadline, middles):
        sums = turned[:j, j, None] + turned[j, j + 1 :] - turned[:j, j + 1 :]
        excess = np.maximum(sums - 1, -sums)
        i, k = np.nonzero(excess > _TOLERANCE)
        # Ties are spread by a fixed stride, so that the cuts do not all share an arc.
        worst = np.lexsort(((i + 7 * k) % 61, -excess[i, k]))[:_CUTS_PER_ITEM]
        found.append(np.stack([i, np.full_like(i, j), j + 1 + k], axis=1)[worst])
    return np.concatenate(found)
