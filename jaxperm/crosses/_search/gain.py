"""A cross-fitted logistic model of one-hot columns, and what a cross would add to it.

There is one model for each fold, fitted on the other folds, and in it one head for
each class that is told from the rest. Arrays by row are `(m, folds, heads)`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax

from jaxperm._base.sums import Axes
from jaxperm.crosses._metrics.cells import table_size

_MOST_SWEEPS = 30
_TOLERANCE = 1e-3
_LEAST_PENALTY = 2**-6
# Newton's method on a logistic loss can overshoot by more than this.
_LONGEST_STEP = 2.0


class FoldRows(NamedTuple):
    """The rows, with their weights in the model of each fold.

    Attributes:
      targets: `(m, 1, heads)`, 0 or 1.
      fold: `(m,)`.
      train: `(m, folds, 1)`, each row's weight; 0 in its own fold's model.
      test: the same, but 0 in all the others.
    """

    targets: Array
    fold: Array
    train: Array
    test: Array

    def slopes(self, logits: Array) -> Array:
        """The residual and the curvature of the log loss, on a new last axis."""
        chances = jax.nn.sigmoid(logits)
        return jnp.stack([self.targets - chances, chances * (1 - chances)], axis=-1)


class Residuals(NamedTuple):
    """An `Evaluator` of the held-out log loss that one more column would save.

    Attributes:
      train: `(m, folds, heads, 2)`, weighted `slopes` where a row is fitted.
      test: `(m, heads, 2)`, the same under the model that has not seen the row.
      fold: `(m,)`.
      l2: the ridge penalty.
    """

    train: Array
    test: Array
    fold: Array
    l2: Array

    def evaluate(self, cells: Array, size: int, axes: Axes = ()) -> Array:
        """Takes a Newton step on the other folds, and estimates its held-out gain."""
        folds = self.train.shape[1]
        train = lax.psum(_sum_by(cells, self.train, size), axes)
        test = lax.psum(
            _sum_by(cells * folds + self.fold, self.test, size * folds), axes
        )
        step = newton_step(train[..., 0], train[..., 1], 0, self.l2)
        test = test.reshape(train.shape)
        return (step * (test[..., 0] - step * test[..., 1] / 2)).sum()


class FoldModels:
    """Fitted a column at a time, since the Hessian of a one-hot column is diagonal."""

    def __init__(
        self,
        targets: npt.NDArray[np.bool_],
        fold: npt.NDArray[Any],
        weights: npt.NDArray[Any],
        l2: float,
    ) -> None:
        held = (fold[:, None] == np.arange(fold.max() + 1))[..., None]
        train, test = (weights[:, None, None] * mask for mask in (~held, held))
        self.rows = FoldRows(
            jnp.asarray(targets[:, None], float),
            jnp.asarray(fold, jnp.int32),
            jnp.asarray(train, float),
            jnp.asarray(test, float),
        )
        self.l2 = l2
        self.logits = jnp.zeros((*held.shape[:2], targets.shape[1]))
        self.cells: list[Array] = []
        self.weights: list[Array] = []
        self.penalties: list[float] = []
        self.add(np.zeros(len(fold), np.int32))
        self.penalties[0] = 0.0  # The intercept.
        self.fit()

    def add(self, cells: npt.NDArray[Any]) -> None:
        """Adds a column of cell numbers with no gaps, whose weights start at 0."""
        size = table_size(int(cells.max()) + 1, len(cells)) or len(cells)
        self.cells.append(jnp.asarray(cells.astype(np.int32)))
        self.weights.append(jnp.zeros((size, *self.logits.shape[1:])))
        self.penalties.append(self.l2)

    def fit(self) -> None:
        """Sweeps over the columns, in turn, until the training loss settles."""
        loss = np.inf
        for _ in range(_MOST_SWEEPS):
            for j, cells in enumerate(self.cells):
                self.logits, self.weights[j] = _refit(
                    self.rows,
                    self.logits,
                    cells,
                    self.weights[j],
                    self.penalties[j],
                )
            before, loss = loss, float(_loss(self.rows, self.logits))
            if abs(before - loss) <= _TOLERANCE * loss:
                break

    def relax_penalties(self, evidence: float) -> bool:
        """Halves the penalty of each column whose next step would gain `evidence`.

        Otherwise any cross that holds such a column would take the credit for it.
        """
        residuals = self.residuals()
        tight = [
            j
            for j, penalty in enumerate(self.penalties)
            if penalty > self.l2 * _LEAST_PENALTY
            and _gain(residuals, self.cells[j], len(self.weights[j])) > evidence
        ]
        for j in tight:
            self.penalties[j] /= 2
        return bool(tight)

    def residuals(self) -> Residuals:
        return _residuals(self.rows, self.logits, self.l2)


_gain = jax.jit(Residuals.evaluate, static_argnums=2)


def _sum_by(cells: Array, values: Array, size: int) -> Array:
    table = jnp.zeros((size, *values.shape[1:]), values.dtype)
    return table.at[cells].add(values, wrap_negative_indices=False)


def newton_step(slope: Any, curvature: Any, weights: Any, l2: Any) -> Any:
    """The change in each cell's weight under a ridge penalty, in NumPy or in JAX."""
    curvature = (curvature + l2).clip(min=np.finfo(slope.dtype).tiny)
    return ((slope - l2 * weights) / curvature).clip(-_LONGEST_STEP, _LONGEST_STEP)


@jax.jit(donate_argnums=1)
def _refit(
    rows: FoldRows, logits: Array, cells: Array, weights: Array, l2: Array
) -> tuple[Array, Array]:
    sums = _sum_by(cells, rows.slopes(logits) * rows.train[..., None], len(weights))
    step = newton_step(sums[..., 0], sums[..., 1], weights, l2)
    return logits + step[cells], weights + step


@jax.jit
def _loss(rows: FoldRows, logits: Array) -> Array:
    return (rows.train * (jax.nn.softplus(logits) - rows.targets * logits)).sum()


@jax.jit
def _residuals(rows: FoldRows, logits: Array, l2: Array) -> Residuals:
    slopes = rows.slopes(logits)
    test = (slopes * rows.test[..., None]).sum(axis=1)
    return Residuals(slopes * rows.train[..., None], test, rows.fold, l2)
