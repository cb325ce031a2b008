"""Cutting a batch of Gram matrices into tiles, and putting them together again."""

import dataclasses
from collections.abc import Callable
from typing import Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._keys import Orders

Tree = TypeVar("Tree")


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_size(length: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal parts, each at most `most`, that cover `length`."""
    size = ceil_div(length, ceil_div(length, max(most, 1)))
    return ceil_div(size, multiple) * multiple


def take_rows(x: Array, rows: Array) -> Array:
    """`x[rows]` for rows known to be in range."""
    return x.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def look_up(table: Array, rows: Array, columns: Array) -> Array:
    """`table[rows[k], columns[k, ...]]`, for indices known to be in range."""
    rows = lax.broadcast_in_dim(rows.astype(jnp.uint32), columns.shape, (0,))
    columns = columns.astype(jnp.uint32)
    if table.size >= 2**31:
        return table[rows, columns]
    # One index is quicker than two.
    return take_rows(table.ravel(), rows * table.shape[1] + columns)


def unfused(function: Callable[..., Array], *arrays: Array) -> Array:
    """`function` of non-empty integer arrays, as a pass of its own over memory.

    Fused into a sum or a transpose, XLA would compile it as scalar code.
    """
    if jax.__version_info__ >= (0, 12):
        return lax.optimization_barrier(function(*lax.optimization_barrier(arrays)))
    # JAX 0.10 fuses across barriers, but not out of a branch. The other branch is
    # never taken; were it zeros, XLA would make the two a select.
    traced = jax.jit(function)
    result = traced.eval_shape(*arrays)

    def never(first: Array, *_: Array) -> Array:
        blank = jnp.zeros_like(first, result.dtype, result.shape)
        return blank + lax.broadcasted_iota(blank.dtype, blank.shape, blank.ndim - 1)

    return lax.cond(arrays[0].ravel()[0] | 1 != 0, traced, never, *arrays)


def keep_threads(step: Array) -> Array:
    """Returns a loop's counter, in a way that lets the loop's body use every core.

    In JAX 0.12, XLA turns a CPU loop of plain arithmetic into one function
    on one thread. It leaves alone a loop that holds a sort.
    """
    return lax.sort(jnp.stack([step, step + 1]))[0]


def map_in_steps(step: Callable[[Array], Tree], length: int, size: int) -> Tree:
    """Joins what `step` gives for the numbers below `length`, `size` at a time.

    The last step repeats a number, so that one compiled step serves for all.
    """
    offsets = jnp.arange(size, dtype=jnp.int32)
    steps = lax.map(
        lambda first: step(jnp.minimum(first + offsets, length - 1)),
        jnp.arange(0, length, size, dtype=jnp.int32),
    )
    return jax.tree.map(lambda parts: lax.collapse(parts, 0, 2)[:length], steps)


@dataclasses.dataclass(frozen=True)
class Tiling:
    """A flat list of the tiles of `batch` Grams; of symmetric ones, the upper half.

    Attributes:
      batch: the number of Grams.
      shape: the shape `(m, p)` of each.
      tile: the shape of a tile, square if `symmetric`.
      symmetric: whether the two sides are the same samples.
    """

    batch: int
    shape: tuple[int, int]
    tile: tuple[int, int]
    symmetric: bool

    @classmethod
    def of(cls, x: Orders, y: Orders | None, side: Callable[[int], int]) -> Self:
        """For x `(b, m, n)` and y `(b, p, n)`, in tiles of `(side(m), side(p))`."""
        m, p = x.shape[1], (x if y is None else y).shape[1]
        return cls(x.shape[0], (m, p), (side(m), side(p)), y is None)

    @property
    def grid(self) -> tuple[int, int]:
        (m, p), (rows, columns) = self.shape, self.tile
        return ceil_div(m, rows), ceil_div(p, columns)

    @property
    def tiles_per_gram(self) -> int:
        rows, columns = self.grid
        return rows * (rows + 1) // 2 if self.symmetric else rows * columns

    @property
    def num_tiles(self) -> int:
        return self.batch * self.tiles_per_gram

    def split(self, samples: Tree, side: int) -> Tree:
        """`(b, m, ...)` to `(strips, tile, ...)`; `side` is 0 for x and 1 for y.

        Copies of the last sample fill the last strip, since zeros would be ties.
        """
        size, strips = self.tile[side], self.grid[side]
        source = jnp.arange(strips * size, dtype=jnp.int32).clip(
            max=self.shape[side] - 1
        )

        def cut(leaf: Array) -> Array:
            if len(source) > self.shape[side]:
                leaf = leaf.at[:, source].get(mode="promise_in_bounds")
            return leaf.reshape(self.batch * strips, size, *leaf.shape[2:])

        return jax.tree.map(cut, samples)

    def join(self, strips: Array, side: int) -> Array:
        """Undoes `split`."""
        return strips.reshape(self.batch, -1, *strips.shape[2:])[:, : self.shape[side]]

    def strips(self, tiles: Array | None = None) -> tuple[Array, Array]:
        """The strips of x and of y that meet in each of `tiles` (by default, all)."""
        if tiles is None:
            tiles = jnp.arange(self.num_tiles, dtype=jnp.int32)
        rows, columns = self.grid
        gram, tile = jnp.divmod(tiles, self.tiles_per_gram)
        if self.symmetric:
            # Rows r and rows - 1 - r of the triangle together hold rows + 1 tiles.
            fold, place = jnp.divmod(tile, rows + 1)
            upper = place < rows - fold
            row = jnp.where(upper, fold, rows - 1 - fold)
            column = jnp.where(upper, fold + place, place - 1)
        else:
            row, column = jnp.divmod(tile, columns)
        return gram * rows + row, gram * columns + column

    def map(self, step: Callable[[Array], Tree], tiles_per_step: int) -> Tree:
        """Assembles the Grams whose tiles `step` computes, given their numbers."""
        return jax.tree.map(
            self.assemble, map_in_steps(step, self.num_tiles, tiles_per_step)
        )

    def assemble(self, tiles: Array) -> Array:
        """`(num_tiles, *tile, ...)` to `(b, m, p, ...)`, exactly symmetric if due."""
        (m, p), (height, width), (rows, columns) = self.shape, self.tile, self.grid
        rest = tiles.shape[3:]
        if self.symmetric:
            gram, i, j = jnp.indices((self.batch, rows, rows), jnp.int32)
            row, column = jnp.minimum(i, j), jnp.maximum(i, j)
            tile = jnp.where(
                2 * row < rows,
                row * (rows + 1) + column - row,
                (rows - 1 - row) * (rows + 1) + column + 1,
            )
            tiles = take_rows(tiles, gram * self.tiles_per_gram + tile)
        grams = tiles.reshape(self.batch, rows, columns, height, width, *rest)
        if self.symmetric:
            i, j, down, across = (
                lax.broadcasted_iota(jnp.int32, grams.shape, a) for a in (1, 2, 3, 4)
            )
            grams = jnp.where(
                i * height + down <= j * width + across, grams, grams.swapaxes(3, 4)
            )
        grams = grams.swapaxes(2, 3).reshape(self.batch, rows * height, -1, *rest)
        return grams[:, :m, :p]
