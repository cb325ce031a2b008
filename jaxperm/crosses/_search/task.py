"""A search's arguments, checked and made into a scorer."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, Self, TypeVar, get_args

import jax
import numpy as np
import numpy.typing as npt
from jax import Array
from jax.sharding import Mesh

from jaxperm._base import meshes
from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.labels import Classes, as_classes
from jaxperm.crosses._data.arguments import as_columns, as_host_rows
from jaxperm.crosses._data.columns import Columns
from jaxperm.crosses._metrics.rows import LabelledRows
from jaxperm.crosses._naive_bayes.auc import as_grid_size
from jaxperm.crosses._search.beam import Numbers, Path, Scorer
from jaxperm.crosses._search.counting import CountingScorer
from jaxperm.crosses._search.naive_bayes import NaiveBayesScorer

Objective = Literal["naive_bayes", "joint", "heldout"]
T = TypeVar("T")

_FOLDS = 5
# Two ways to count the same cells can differ by this much AUC.
ROUNDING = 1e-6


@dataclasses.dataclass(frozen=True)
class SearchTask:
    """The checked arguments that all searches share."""

    codes: npt.NDArray[Any]
    classes: Classes
    folds: ArrayLike | None
    k: int
    objective: Objective
    initial: Numbers
    candidates: Numbers
    min_gain: float

    @classmethod
    def of(
        cls,
        codes: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        folds: ArrayLike | None,
        k: int,
        objective: Objective,
        initial: ArrayLike,
        candidates: ArrayLike | None,
        min_gain: float,
    ) -> Self:
        checks.check_option(objective, "objective", get_args(Objective))
        k = checks.as_count(k, "k")
        min_gain = checks.as_nonnegative_scalar(min_gain, "min_gain", finite=False)
        data = as_host_rows(codes, y, sample_weight, folds)
        table, classes = data.x, as_classes(data)
        d = table.shape[1]
        first = np.asarray(as_columns(initial, "initial", d))
        allowed = range(d) if candidates is None else candidates
        rest = np.setdiff1d(as_columns(allowed, "candidates", d), first)
        if k > len(first) + len(rest):
            raise ValueError(
                f"`k` is {k}, but there are only {len(first) + len(rest)} columns "
                "to choose from."
            )
        if k < len(first):
            raise ValueError(f"`k` is {k}, but `initial` has {len(first)} columns.")
        if objective == "heldout":
            folds = _FOLDS if folds is None else folds
        elif folds is not None:
            raise ValueError(f"`folds` needs objective 'heldout', not {objective!r}.")
        min_gain = min_gain if objective == "heldout" else -np.inf
        return cls(table, classes, folds, k, objective, first, rest, min_gain)

    def solve(
        self,
        run: Callable[[Scorer, Path], T],
        key: Array | None,
        prior: ArrayLike | None,
        grid_size: int,
        mesh: Mesh | None,
    ) -> T:
        """Puts the data on the devices, and gives `run` a scorer and its first path."""
        grid_size = as_grid_size(grid_size)
        used = np.union1d(self.initial, self.candidates)

        def on(mesh: Mesh | None) -> T:
            rows = LabelledRows.of(self.classes, self.folds, key, prior).on(mesh)
            columns, levels = Columns.of(self.codes, used, mesh)
            scorer: Scorer
            if self.objective == "naive_bayes":
                scorer = NaiveBayesScorer(
                    rows, columns, levels, used, self.k, grid_size, mesh
                )
            else:
                scorer = CountingScorer(rows, columns, levels, len(self.codes), mesh)
            return run(scorer, Path((), (0.5,)).with_columns(self.initial, scorer))

        # A search runs on the host, and trades candidates and scores with the device.
        with jax.transfer_guard("allow"):
            return meshes.call(on, mesh)
