"""Scores crosses from the rows: one compiled loop over a batch of candidate columns."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from jaxperm._base import meshes
from jaxperm._base.choices import choose
from jaxperm._base.rows import over_rows
from jaxperm._base.steps import by_platform, on_cpu, step_size
from jaxperm._base.sums import Axes, tally
from jaxperm._native import bridge
from jaxperm.crosses._data.columns import Columns
from jaxperm.crosses._metrics.cells import (
    largest_table,
    number_pairs,
    renumber,
    sort_by_pair,
    table_size,
)
from jaxperm.crosses._metrics.rows import LabelledRows
from jaxperm.crosses._search.beam import Numbers, Values

BATCH = 64
# A few seconds of work, after which progress is reported.
_ROWS_PER_BATCH = 2**28
_COST_OF_A_WIDE_TABLE = 16
_MOST_COUNTS_AT_ONCE = 2**16
# Closing the gaps among this few would cost more than it saves.
_FEW_LEVELS = 32

_take = jax.jit(Columns.take)


class Evaluator(Protocol):
    """A pytree of scalars and of arrays by row, which scores a column of cells."""

    def evaluate(self, cells: Array, size: int, axes: Axes = ()) -> Array: ...


class Cells(NamedTuple):
    """A cross so far: each row's cell, numbered from 0 to below `total`."""

    numbers: Array
    total: int


class CountingScorer:
    """A `Scorer` that counts each candidate's cells in a table, or sorts its rows."""

    def __init__(
        self,
        evaluator: Evaluator,
        columns: Columns,
        levels: Numbers,
        rows: int,
        mesh: Mesh | None = None,
    ) -> None:
        self.evaluator, self.columns, self.levels = evaluator, columns, levels
        self.rows, self.mesh = rows, mesh

    def root(self) -> Cells:
        numbers: Any = np.zeros(self.rows, np.int32)
        mesh = self.mesh
        return Cells(
            meshes.shard_rows(numbers, mesh) if mesh else jnp.asarray(numbers), 1
        )

    def extend(self, cells: Cells, column: int) -> Cells:
        levels = int(self.levels[column])
        if cells.total == 1 and levels <= _FEW_LEVELS and self.mesh is None:
            return Cells(_take(self.columns, int(column)), levels)
        size = self._size(cells, column)
        if size is not None and cells.total > 1:
            size = largest_table(self.rows)  # One size, so as to compile only once.
        numbers, total = _extend(self.columns, *cells, int(column), size, self.mesh)
        return Cells(numbers, int(total))

    def score(
        self,
        cells: Cells,
        candidates: Numbers,
        keep: int,
        advance: Callable[[int], None],
    ) -> Values:
        values = np.empty(len(candidates))
        sizes = np.array([self._size(cells, c) or 0 for c in candidates])
        for size in np.unique(sizes).tolist():
            places = np.flatnonzero(sizes == size)
            work = self.rows + _COST_OF_A_WIDE_TABLE * (size or self.rows)
            step = int(np.clip(_ROWS_PER_BATCH // work, 1, BATCH))
            step = min(step * (self.mesh.size if self.mesh else 1), BATCH)
            for batch in np.split(places, range(step, len(places), step)):
                scores = _score(
                    self.evaluator,
                    self.columns,
                    *cells,
                    *padded(candidates[batch]),
                    size or self.rows,
                    not size,
                    self.mesh,
                )
                values[batch] = np.asarray(scores)[: len(batch)]
                advance(len(batch))
        return values

    def _size(self, cells: Cells, column: int) -> int | None:
        return table_size(cells.total * int(self.levels[column]), self.rows)


def padded(batch: Numbers) -> tuple[Numbers, int]:
    """A batch at the one length that is compiled, and its own length."""
    return np.resize(batch, BATCH).astype(np.int32), len(batch)


def map_first(
    function: Callable[[Array], Any],
    batch: Array,
    count: Array,
    values_each: int | None,
) -> Any:
    """`lax.map` over the first `count` of a batch; the other results mean nothing.

    A CPU takes them one at a time. An accelerator takes as many as fit in a step, at
    `values_each`; with `None`, it too takes one.
    """
    # Traced once, though it is asked for its shapes first.
    function = jax.jit(function)
    shapes = jax.eval_shape(function, batch[0])
    blank = jax.tree.map(
        lambda like: jnp.zeros_like(like, shape=(len(batch), *like.shape)), shapes
    )

    def run(size: int) -> Any:
        def step(i: Array, results: Any) -> Any:
            some = lax.dynamic_slice_in_dim(batch, i * size, size)
            found = jax.vmap(function)(some) if size > 1 else function(some[0])
            return jax.tree.map(
                lambda a, new: lax.dynamic_update_index_in_dim(a, new, i * size, 0),
                results,
                found,
            )

        return lax.fori_loop(
            jnp.int32(0), -(-count.astype(jnp.int32) // size), step, blank
        )

    def size() -> int:
        if on_cpu() or values_each is None:
            return 1
        return step_size(len(batch), 16 * values_each)

    return by_platform(run, size)


def over_columns(
    function: Callable[..., Any],
    mesh: Mesh | None,
    by_row: Any,
    columns: Columns,
    *shared: Any,
    by_rows: bool = False,
) -> Any:
    """`over_rows` for `function(axes, by_row, columns, *shared)`."""
    axes = () if mesh is None else mesh.axis_names

    def local(own: Any, *shared: Any) -> Any:
        stores = tuple(store.T for store in own[1])
        return function(axes, own[0], Columns(stores, *shared[:2]), *shared[2:])

    rows = by_row, [store.T for store in columns.stores]
    return over_rows(local, mesh, rows, *columns[1:], *shared, by_rows=by_rows)


def _all_rows(tree: Any, axes: Axes) -> Any:
    return _each_by_row(lambda leaf: lax.all_gather(leaf, axes, tiled=True), tree)


def _each_by_row(function: Callable[[Array], Array], tree: Any) -> Any:
    return jax.tree.map(lambda leaf: function(leaf) if leaf.ndim else leaf, tree)


@jax.jit(static_argnums=(6, 7, 8))
def _score(
    evaluator: Evaluator,
    columns: Columns,
    cells: Array,
    total: Array,
    batch: Array,
    count: Array,
    size: int,
    sort: bool,
    mesh: Mesh | None,
) -> Array:
    def local(
        axes: Axes,
        by_row: tuple[Evaluator, Array],
        columns: Columns,
        total: Array,
        batch: Array,
        count: Array,
    ) -> Array:
        def value(
            evaluator: Evaluator, cells: Array, codes: Array, axes: Axes
        ) -> Array:
            if not sort:
                return evaluator.evaluate(codes * total + cells, size, axes)
            order, numbers = sort_by_pair(cells, codes)
            return _each_by_row(lambda leaf: leaf[order], evaluator).evaluate(
                numbers, size
            )

        rows, cells = by_row
        if (
            not (axes or sort)
            and isinstance(rows, LabelledRows)
            and _counts_at_once(rows, size)
        ):
            return _score_at_once(rows, columns, cells, total, batch, count, size)
        small = choose("wide_table_cost", _COST_OF_A_WIDE_TABLE) * size <= len(
            by_row[1]
        )
        if not axes or (small and not sort):
            by_rows = sum(leaf.size for leaf in jax.tree.leaves(by_row))
            values_each = by_rows + size * _COST_OF_A_WIDE_TABLE
            return map_first(
                lambda c: value(*by_row, columns.take(c), axes),
                batch,
                count,
                values_each,
            )

        # The table costs more to send than a column, so each device takes one column.
        devices = lax.axis_size(axes)
        whole_evaluator, all_cells = _all_rows(by_row, axes)

        def one_each(chosen: Array) -> Array:
            codes = lax.all_to_all(lax.map(columns.take, chosen), axes, 0, 0).ravel()
            own = value(whole_evaluator, all_cells, codes, ())
            return lax.all_gather(own, axes, to="invarying")

        rounds = jnp.pad(batch, (0, -BATCH % devices), "edge").reshape(-1, devices)
        return map_first(one_each, rounds, -(-count // devices), None).ravel()

    return over_columns(local, mesh, (evaluator, cells), columns, total, batch, count)


def _counts_at_once(rows: LabelledRows, size: int) -> bool:
    most = choose("counts_at_once", _MOST_COUNTS_AT_ONCE)
    return rows.weights is None and 2 * (rows.num_folds or most) * size <= most


def _score_at_once(
    rows: LabelledRows,
    columns: Columns,
    cells: Array,
    total: Array,
    batch: Array,
    count: Array,
    size: int,
) -> Array:
    """Counts the tables of a whole batch first, in native code on a CPU."""
    width = 2 * cast(int, rows.num_folds) * size
    tables = bridge.call(
        "cells",
        [],
        jax.ShapeDtypeStruct((len(batch), width), jnp.int32),
        _count_cells,
        rows.group * size + cells,
        *(number.astype(jnp.int32) for number in (total, count)),
        columns.store[batch],
        columns.place[batch],
        columns.stores,
        width=width,
    )
    return map_first(
        rows.from_counts,
        tables.reshape(len(batch), -1, 2, size),
        count,
        _COST_OF_A_WIDE_TABLE * width,
    )


def _count_cells(
    places: Array,
    total: Array,
    count: Array,
    store: Array,
    place: Array,
    stores: tuple[Array, ...],
    *,
    width: int,
) -> Array:
    def table(number: Array) -> Array:
        return tally(
            places + total * Columns(stores, store, place).take(number), None, width
        )

    return map_first(
        table, jnp.arange(len(store), dtype=jnp.int32), count, len(places) + width
    )


@jax.jit(static_argnums=(4, 5))
def _extend(
    columns: Columns,
    cells: Array,
    total: Array,
    column: Array,
    size: int | None,
    mesh: Mesh | None,
) -> tuple[Array, Array]:
    def local(
        axes: Axes, cells: Array, columns: Columns, total: Array, column: Array
    ) -> Array:
        codes = columns.take(column)
        if size is not None:
            return renumber(codes * total + cells, size, axes)
        if not axes:
            return number_pairs(cells, codes)
        numbers = number_pairs(*_all_rows((cells, codes), axes))
        return numbers.reshape(-1, len(cells))[lax.axis_index(axes)]

    numbers = over_columns(local, mesh, cells, columns, total, column, by_rows=True)
    return numbers, numbers.max() + 1
