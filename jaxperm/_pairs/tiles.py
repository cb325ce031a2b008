"""Cutting a batch of Gram matrices into tiles, and putting them together again."""

import dataclasses
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.steps import ceil_div, map_rows
from jaxperm._base.xla import Tree, take_rows
from jaxperm._inputs.orders import Orders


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

    def map(self, step: Callable[[Array], Tree], tile_bytes: int) -> Tree:
        """Assembles the Grams whose tiles `step` computes, given their numbers."""
        return jax.tree.map(self.assemble, map_rows(step, self.num_tiles, tile_bytes))

    def assemble(self, tiles: Array) -> Array:
        """`(num_tiles, *tile, ...)` to `(b, m, p, ...)`, mirroring a symmetric Gram."""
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
