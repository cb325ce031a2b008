"""The AUC of a column of cells, on the sample or held out."""

import dataclasses
from typing import Self

import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh

from jaxperm._base import meshes
from jaxperm._base.choices import choose
from jaxperm._base.floats import exponent, power_of_two
from jaxperm._base.pytrees import pytree
from jaxperm._base.sums import Axes, tally
from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.labels import Classes
from jaxperm.crosses._data.folds import as_folds
from jaxperm.crosses._metrics.roc import gini, ratio_order

# One row of each class, if they are balanced. On real tables 1 to 3 did best.
HELD_OUT_PRIOR = 2.0

# All folds share one pass over the rows while their table has this many counts a row.
_COUNTS_PER_ROW = 2
_ALWAYS_ONE_PASS = 2**20


@pytree
@dataclasses.dataclass(frozen=True)
class LabelledRows:
    """What is needed of each row, besides its cell, to evaluate a cross.

    Attributes:
      group: `(m,)`, twice the fold plus the label; negative for a row of padding.
      weights: `(m,)`, or `None`.
      prior: the weight added to each cell.
      num_folds: 1 for the AUC on the sample itself; `None` if the folds are traced.
      num_rows: m, without padding.
    """

    group: Array
    weights: Array | None
    prior: Array
    num_folds: int | None = dataclasses.field(metadata={"static": True})
    num_rows: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        classes: Classes,
        folds: ArrayLike | None,
        key: Array | None,
        prior: ArrayLike | None,
    ) -> Self:
        if key is not None:
            checks.check_key(key)
        group, num_folds = classes.positive.astype(jnp.int32), 1
        if folds is not None:
            fold, num_folds = as_folds(folds, key, classes)  # type: ignore[assignment]
            group = group + 2 * checks.on_host(fold).astype(jnp.int32)
        weights = None if classes.weights is None else checks.to_device(classes.weights)
        prior = classes.as_prior(prior, 0.0 if folds is None else HELD_OUT_PRIOR)
        return cls(checks.to_device(group), weights, prior, num_folds, len(group))

    def on(self, mesh: Mesh | None) -> Self:
        """Split by rows over a mesh."""
        if mesh is None:
            return self
        return dataclasses.replace(
            self,
            group=meshes.shard_rows(self.group, mesh, fill=-1),
            weights=meshes.shard_rows(self.weights, mesh, fill=0),
            prior=meshes.replicate(self.prior, mesh),
        )

    def evaluate(self, cells: Array, size: int, axes: Axes = ()) -> Array:
        """The AUC of cells numbered below `size`; NaN if a fold lacks a class."""
        rows, folds = self.num_rows, self.num_folds

        def count(group: Array, groups: int) -> Array:
            counts = tally(group * size + cells, self.weights, groups * size, axes)
            return counts.reshape(-1, 2, size)

        def one_fold(fold: Array) -> Array:
            held = (self.group >> 1 == fold).astype(jnp.int32)
            group = jnp.where(self.group < 0, -1, 2 * held + (self.group & 1))
            return self._score(*count(group, 4))

        if folds is None:
            # Each step goes on to the next fold number in use.
            def add_fold(
                state: tuple[Array, Array, Array],
            ) -> tuple[Array, Array, Array]:
                fold, total, done = state
                later = jnp.where(numbers > fold, numbers, rows).min()
                return later, total + one_fold(fold), done + 1

            numbers, zero = self.group >> 1, jnp.zeros((), self.dtype)
            _, total, done = lax.while_loop(
                lambda state: state[0] < rows, add_fold, (numbers.min(), zero, zero)
            )
            good = (numbers.min() >= 0) & (numbers.max() < rows)
            return jnp.where(good, total / done, jnp.nan)
        if folds > 1 and 2 * folds * size > max(
            _COUNTS_PER_ROW * rows, choose("one_pass_counts", _ALWAYS_ONE_PASS)
        ):
            return _mean(lax.map(one_fold, jnp.arange(folds, dtype=jnp.int32)))
        return self.from_counts(count(self.group, 2 * folds))

    def from_counts(self, counts: Array) -> Array:
        """The same from the counts of each fold, class and cell."""
        if len(counts) == 1:
            return self._score(counts[0], counts[0])
        return _mean(
            lax.map(lambda pair: self._score(*pair), (other_folds(counts), counts))
        )

    def _score(self, train: Array, test: Array) -> Array:
        merged = _merge_rare_cells(train, test, self.num_rows)
        return _auc(*merged, train.sum(axis=1), self.prior)

    @property
    def dtype(self) -> jnp.dtype:
        return (self.prior if self.weights is None else self.weights).dtype


def other_folds(table: Array) -> Array:
    """For each fold, along the first axis, the sum over all the others."""
    if jnp.issubdtype(table.dtype, jnp.integer):
        return table.sum(axis=0, keepdims=True, dtype=table.dtype) - table
    # Subtracting floats would leak a fold's own labels through the rounding error.
    others = 1 - jnp.eye(len(table), dtype=table.dtype)
    return jnp.tensordot(others, table, 1, precision=lax.Precision.HIGHEST)


def _mean(values: Array) -> Array:
    """Exact for equal values."""
    return values[0] + (values - values[0]).mean()


def _auc(train: Array, test: Array, totals: Array, prior: Array) -> Array:
    """The AUC on the `(2, cells)` counts `test` of scores learned from `train`."""
    dtype = train.dtype if jnp.issubdtype(train.dtype, jnp.floating) else prior.dtype
    train, totals = (lax.stop_gradient(a).astype(dtype) for a in (train, totals))
    # Scaled by a power of two, small counts stay exact and equal ratios tie.
    totals = totals * power_of_two(-exponent(totals.sum()), dtype)
    unseen = (train[0] == 0) & (train[1] == 0)
    zeros, ones = (
        jnp.where(unseen, total, counts * totals.sum() + prior.astype(dtype) * total)
        for counts, total in zip(train, totals, strict=True)
    )
    auc = (1 + gini(ratio_order(ones, zeros), test[1], test[0])) / 2
    return jnp.where((totals > 0).all() & (prior >= 0), auc, jnp.nan)


def _merge_rare_cells(train: Array, test: Array, rows: int) -> tuple[Array, Array]:
    """Merges the cells that have the same few training rows, and so the same score.

    At most rows / few cells have more, which leaves little of a wide cross to sort.
    """
    size, few = train.shape[1], round((rows / 2) ** (1 / 3)) + 1
    merged_size = few * few + rows // few
    if jnp.issubdtype(train.dtype, jnp.floating) or size < 3 * merged_size:
        return train, test
    heavy = (train[0] >= few) | (train[1] >= few)
    own = few * few - 1 + jnp.cumsum(heavy, dtype=jnp.int32)
    merged = jnp.where(heavy, own, train[0] * few + train[1])
    member = (
        jnp.zeros(merged_size, jnp.int32)
        .at[merged]
        .set(jnp.arange(size, dtype=jnp.int32))
    )
    totals = [
        jnp.zeros(merged_size, jnp.int32).at[merged].add(counts) for counts in test
    ]
    return train[:, member], jnp.stack(totals)
