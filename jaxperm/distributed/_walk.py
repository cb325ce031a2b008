"""Goes through the blocks of a Gram under `jit`, on one device or shared by a mesh."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh

from jaxperm._base import meshes
from jaxperm._base.pytrees import pytree
from jaxperm._base.steps import ceil_div, even_size
from jaxperm._base.xla import Tree
from jaxperm._inputs import grams
from jaxperm._pairs.tiles import Tiling
from jaxperm.distributed._kernel import Kernel, KernelArgument, block_of
from jaxperm.distributed._narrowing import narrow


@pytree
@dataclasses.dataclass(frozen=True)
class Walk:
    """A kernel, its samples, and the blocks of their Gram."""

    kernel: KernelArgument
    x: Any
    y: Any
    tiling: Tiling = dataclasses.field(metadata={"static": True})
    mesh: Mesh | None = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, kernel: Kernel, x: Any, y: Any, most: int, mesh: Mesh | None) -> Self:
        m, p = len(x), len(x if y is None else y)
        # Enough blocks that every device has some.
        share = m if mesh is None else ceil_div(m, mesh.size)
        height = even_size(m, min(most, share))
        width = height if y is None else even_size(p, most)
        tiling = Tiling(1, (m, p), (height, width), y is None)
        samples = jax.tree.map(narrow, (x, y))
        block = block_of(samples[0], height), block_of(samples[y is not None], width)
        argument = KernelArgument.of(kernel, mesh, block)
        if mesh is not None:
            samples = meshes.replicate(samples, mesh)
        return cls(argument, samples[0], samples[1], tiling, mesh)

    def block_type(self) -> Any:
        (height, width), other = self.tiling.tile, self.x if self.y is None else self.y
        sides = block_of(self.x, height), block_of(other, width)
        return jax.eval_shape(KernelArgument.__call__, self.kernel, *sides)

    def fold(
        self,
        add: Callable[[Tree, Array, Array], Tree],
        start: Tree,
        read: Callable[[KernelArgument, Any, Any], Array] = KernelArgument.__call__,
    ) -> tuple[Tree, Array]:
        """This device's result for each row, and whether a block was asymmetric.

        Args:
          add: takes a strip's result so far, a block of its rows, and the number of
            that block's strip of columns.
          start: the result of no block, for one strip.
          read: computes a block.
        """
        tiling, mesh, m = self.tiling, self.mesh, self.tiling.shape[0]
        left, right = (
            tiling.split(jax.tree.map(lambda leaf: leaf[None], samples), side)
            for side, samples in enumerate(
                (self.x, self.x if self.y is None else self.y)
            )
        )

        def strip(tree: Tree, number: Array) -> Tree:
            return jax.tree.map(lambda leaf: leaf[number], tree)

        def updated(
            state: Tree, block: Array, i: Array, j: Array, valid: Array
        ) -> Tree:
            return jax.tree.map(
                lambda whole, new: whole.at[i].set(jnp.where(valid, new, whole[i])),
                state,
                add(strip(state, i), block, j),
            )

        @functools.partial(jax.checkpoint, prevent_cse=False)
        def step(state: Tree, tile: Array) -> tuple[Tree, Array]:
            # In the last step, some devices may have no tile left.
            valid = tile < tiling.num_tiles
            row, column = tiling.strips(jnp.where(valid, tile, 0))
            block = read(self.kernel, strip(left, row), strip(right, column))
            state = updated(state, block, row, column, valid)
            if not tiling.symmetric:
                return state, jnp.bool_(False)
            state = updated(state, block.T, column, row, valid & (row != column))
            return state, lax.cond(
                row == column, grams.is_asymmetric, lambda _: False, block
            )

        tiles = jnp.arange(0, tiling.num_tiles, mesh.size if mesh else 1, jnp.int32)
        if mesh is not None:
            tiles += lax.axis_index(mesh.axis_names)
        start = jax.tree.map(lambda leaf: lax.broadcast(leaf, tiling.grid[:1]), start)
        state, flags = lax.scan(step, start, tiles)
        asymmetric = (
            flags.sum() if mesh is None else lax.psum(flags.sum(), mesh.axis_names)
        )
        return jax.tree.map(
            lambda leaf: lax.collapse(leaf, 0, 2)[:m], state
        ), asymmetric > 0
