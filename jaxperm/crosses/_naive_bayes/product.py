"""A product of independent columns: exact while it fits the grid, then bounded."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jaxperm.crosses._metrics.roc import gini, ratio_order
from jaxperm.crosses._naive_bayes.laws import Grid, error, finite_ratios

# In units of rounding: what enumerating a column, and taking an AUC, can cost.
_ROUNDINGS_PER_FACTOR = 8
_ROUNDINGS_AT_THE_END = 16


class Bounds(NamedTuple):
    """An interval that holds auc*.

    Attributes:
      lower: at most auc*.
      upper: at least auc*.
    """

    lower: Array
    upper: Array


class Product(NamedTuple):
    """The cells of some columns that both classes reach.

    Attributes:
      cells: `(2, size)`, the masses of the cells, while there is room for them.
      filled: how many there are; `size + 1` once there is no room.
      sums: the rounded and split laws, `(2, 2, points)`.
      roundings: how often a mass can have been rounded.
      grid: where the laws lie.
    """

    cells: Array
    filled: Array
    sums: Array
    roundings: Array
    grid: Grid

    @classmethod
    def empty(cls, size: int, spread: Array) -> Self:
        """The product of no columns, on a `Grid` for this summed `spread`."""
        grid = Grid.of(size, spread)
        cells = jnp.zeros((2, size), spread.dtype).at[:, 0].set(1)
        sums = jnp.zeros((2, 2, grid.points), spread.dtype).at[..., grid.half].set(1)
        return cls(cells, jnp.int32(1), sums, jnp.int32(0), grid)

    @property
    def size(self) -> int:
        return self.cells.shape[1]

    def has_room(self, levels: Array) -> Array:
        """Whether the product with so many `finite_levels` is still exact."""
        return self.filled <= self.size // jnp.maximum(levels, 1)

    def times(self, column: Array) -> Self:
        """The product with one more column of `(2, V)` probabilities."""
        levels = finite_levels(column)

        def multiply() -> "Product":
            exact = self.enumerate(column)
            laws = map(self.grid.dense, self.grid.place(exact.cells))
            return exact._replace(sums=jnp.stack([*laws]))

        def convolve() -> "Product":
            return self._replace(
                filled=jnp.full_like(self.filled, self.size + 1),
                sums=self.grid.add(self.sums, column),
                roundings=self.roundings + self.grid.roundings(column.shape[1], levels),
            )

        return lax.cond(self.has_room(levels), multiply, convolve)

    def enumerate(self, column: Array) -> Self:
        """The `cells` with a column that there is room for; `sums` are left behind."""
        levels, column = finite_levels(column), finite_ratios(column)[1]
        finite = jnp.flatnonzero(column[0], size=min(column.shape[1], self.size))
        place = jnp.arange(self.size, dtype=jnp.int32)
        cell, level = jnp.divmod(place, jnp.maximum(levels, 1))
        return self._replace(
            cells=self.cells[:, cell] * column[:, finite[level]],
            filled=self.filled * levels,
            roundings=self.roundings + _ROUNDINGS_PER_FACTOR,
        )

    def bounds(self) -> Bounds:
        def on_grid() -> Bounds:
            return with_rounding_margin(
                error(self.sums[0]), error(self.sums[1]), self.roundings
            )

        return lax.cond(self.filled <= self.size, self.exact_bounds, on_grid)

    def exact_bounds(self) -> Bounds:
        totals = self.cells.sum(axis=1)
        zeros, ones = jnp.where((totals > 0).all(), self.cells, 1)
        wrong = totals.prod() * (1 - gini(ratio_order(ones, zeros), ones, zeros)) / 2
        return with_rounding_margin(wrong, wrong, self.roundings)


def finite_levels(column: Array) -> Array:
    return (column > 0).all(axis=0).sum(dtype=jnp.int32)


def with_rounding_margin(
    most_error: Array, least_error: Array, roundings: Array
) -> Bounds:
    """Bounds from two errors, each a sum of products of two rounded masses."""
    dtype = most_error.dtype
    relative = 2 * roundings.astype(dtype) * most_error
    margin = (
        lax.stop_gradient(relative + _ROUNDINGS_AT_THE_END) * jnp.finfo(dtype).eps / 2
    )
    return Bounds(
        (1 - most_error - margin).clip(0.5, 1), (1 - least_error + margin).clip(0.5, 1)
    )
