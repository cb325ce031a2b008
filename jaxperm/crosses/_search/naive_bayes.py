"""Scores crosses under naive Bayes, lazily, and bounds the best one."""

import functools
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxperm._base.sums import Axes
from jaxperm.crosses._data.columns import Columns
from jaxperm.crosses._metrics.rows import LabelledRows
from jaxperm.crosses._naive_bayes.auc import conditionals
from jaxperm.crosses._naive_bayes.laws import spread
from jaxperm.crosses._naive_bayes.product import (
    Bounds,
    Product,
    finite_levels,
    with_rounding_margin,
)
from jaxperm.crosses._search.beam import Numbers, Values
from jaxperm.crosses._search.counting import BATCH, map_first, over_columns, padded

_NARROWEST = 8
# What scoring a candidate holds for each cell, or each pair of levels.
_VALUES_PER_CELL = 8


class Prefix(NamedTuple):
    """A cross so far.

    Attributes:
      product: its cells, or the laws that bound them.
      gain_bounds: `(d,)`, the most that each column can add. By submodularity, what
        holds for a prefix holds for every longer one.
      own: a lower and an upper bound on its auc*.
      known: `(d, 2)`, such bounds with each column added, as `score` finds them.
    """

    product: Product
    gain_bounds: Values
    own: Values
    known: Values

    @classmethod
    def of(cls, product: Product, gain_bounds: Values, own: Values) -> Self:
        return cls(
            product, gain_bounds, own, np.tile([own[0], 1], (len(gain_bounds), 1))
        )


class NaiveBayesScorer:
    """A `Scorer` whose values are certified lower bounds on auc*.

    Attributes:
      bound: no k of the columns have a higher auc*.
      highest: no set that was offered for scoring has a higher one.
    """

    def __init__(
        self,
        rows: LabelledRows,
        columns: Columns,
        levels: Numbers,
        used: Numbers,
        k: int,
        grid_size: int,
        mesh: Mesh | None,
    ) -> None:
        self.k, self.bound, self.highest = k, 1.0, 0.5
        self.tables: dict[int, Array] = {}
        self.width, self.place, self.finite = np.zeros((3, len(levels)), int)
        self.width[used] = _NARROWEST
        while (narrow := used[self.width[used] < levels[used]]).size:
            self.width[narrow] *= 4
        spreads = []
        for width in np.unique(self.width[used]).tolist():
            members = used[self.width[used] == width]
            table, finite, far = jax.device_get(
                _tabulate(rows, columns, members.astype(np.int32), width, mesh)
            )
            self.tables[width] = jnp.asarray(table)
            self.place[members], self.finite[members] = np.arange(len(members)), finite
            spreads += [*far]
        self._empty = Product.empty(
            grid_size, jnp.asarray(np.sort(spreads, axis=0)[-k:].sum(axis=0))
        )

    def root(self) -> Prefix:
        return Prefix.of(self._empty, np.where(self.width > 0, 0.5, 0), np.full(2, 0.5))

    def extend(self, prefix: Prefix, column: int) -> Prefix:
        gain_bounds = prefix.gain_bounds.copy()
        gain_bounds[column] = 0
        table = self.tables[self.width[column]]
        product = _times(prefix.product, table, int(self.place[column]))
        return Prefix.of(product, gain_bounds, prefix.known[column])

    def score(
        self,
        prefix: Prefix,
        candidates: Numbers,
        keep: int,
        advance: Callable[[int], None],
    ) -> Values:
        product, gain_bounds, (own_lower, own_upper), known = prefix
        curves = _curves(product)
        lower, upper = np.full((2, len(candidates)), -np.inf)

        def evaluate(function: Callable[..., Bounds], places: Numbers) -> None:
            for width, table in self.tables.items():
                some = places[self.width[candidates[places]] == width]
                for start in range(0, len(some), BATCH):
                    batch = some[start : start + BATCH]
                    bounds = function(table, *padded(self.place[candidates[batch]]))
                    lower[batch], upper[batch] = np.asarray(bounds)[:, : len(batch)]

        waiting = np.argsort(-gain_bounds[candidates], kind="stable")
        while len(waiting):
            # Stop when no other column can be kept, or be among the bound's k gains.
            ceiling = gain_bounds[candidates[waiting[0]]]
            if own_upper + ceiling < min(_nth(lower, keep), _nth(upper, self.k)):
                break
            batch, waiting = waiting[:BATCH], waiting[BATCH:]
            evaluate(functools.partial(_on_grid, product, curves), batch)
            advance(len(batch))
        advance(len(waiting))
        fits = (
            int(product.filled) * np.maximum(self.finite[candidates], 1) <= product.size
        )
        matters = upper >= min(_nth(lower, keep), _nth(lower, self.k))
        evaluate(functools.partial(_exactly, product), np.flatnonzero(fits & matters))

        known[candidates] = np.where(
            upper > -np.inf, [lower, upper], known[candidates].T
        ).T
        np.minimum(gain_bounds, known[:, 1] - own_lower, out=gain_bounds)
        self.bound = min(self.bound, own_upper + np.sort(gain_bounds)[-self.k :].sum())
        self.highest = upper.max(initial=self.highest)
        return lower


def _nth(values: Values, n: int) -> float:
    """The nth largest, or -inf if there are fewer."""
    return np.partition(values, -n)[-n] if n <= len(values) else -np.inf


@jax.jit(static_argnums=(3, 4))
def _tabulate(
    rows: LabelledRows, columns: Columns, members: Array, width: int, mesh: Mesh | None
) -> tuple[Array, Array, Array]:
    def local(
        axes: Axes, rows: LabelledRows, columns: Columns, members: Array
    ) -> Array:
        return jax.lax.map(
            lambda c: conditionals(columns.take(c), rows, width, axes), members
        )

    table = over_columns(local, mesh, rows, columns, members)
    return table, jax.vmap(finite_levels)(table), jax.vmap(spread)(table)


@jax.jit
def _times(product: Product, table: Array, place: Array) -> Product:
    return product.times(table[place])


@jax.jit
def _curves(product: Product) -> Array:
    return jax.vmap(product.grid.error_curve)(product.sums)


@jax.jit
def _on_grid(
    product: Product, curves: Array, table: Array, batch: Array, count: Array
) -> Bounds:
    """Needs no convolution: each pair of a column's levels looks up its error."""
    grid = product.grid

    def bounds(place: Array) -> Bounds:
        most, least = map(grid.error_with, curves, grid.place(table[place]))
        # At most two dense convolutions: one for the curves, and one here.
        roundings = 2 * grid.roundings(grid.points, jnp.int32(grid.points))
        return with_rounding_margin(most, least, product.roundings + roundings)

    return map_first(bounds, batch, count, _VALUES_PER_CELL * table.shape[-1] ** 2)


@jax.jit
def _exactly(product: Product, table: Array, batch: Array, count: Array) -> Bounds:
    return map_first(
        lambda i: product.enumerate(table[i]).exact_bounds(),
        batch,
        count,
        _VALUES_PER_CELL * product.size,
    )
