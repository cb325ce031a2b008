"""Products with a Gram that is never stored."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from jax.typing import DTypeLike

from jaxperm._base import meshes
from jaxperm._base.steps import ceil_div, even_size
from jaxperm._base.xla import dot
from jaxperm._inputs import alignment, checks, grams
from jaxperm._inputs.checks import ArrayLike
from jaxperm._pairs.tiles import Tiling
from jaxperm.distributed import _blocks
from jaxperm.distributed._blocks import as_block_size
from jaxperm.distributed._kernel import Kernel, KernelArgument, block_of
from jaxperm.distributed._narrowing import narrow


def gram_matvec(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    v: ArrayLike,
    block_size: int | None = None,
    mesh: Mesh | None = None,
) -> Array:
    """`kernel(x, y) @ v`, without storing the Gram.

    It takes the time of the Gram and the memory of one block. So do its derivatives,
    which pass to `v`, the samples and the kernel's options. It is linear in `v`, as
    the solvers of `jax.scipy.sparse.linalg` need.

    Args:
      kernel: as for `gram`.
      x: samples, `(m, n)`, as for `gram`.
      y: `(p, n)`. By default `x`, at half the cost, for a symmetric `kernel`.
      v: `(p,)`, or `(p, k)` for k vectors at little more than the cost of one.
      block_size: the most rows and columns of a block. By default 1,024 on a CPU
        and 8,192 elsewhere.
      mesh: devices to share the blocks among. Each holds all of x, y and v.

    Returns:
      Floats, `(m,)` or `(m, k)`; with `mesh`, the same on every device. Under `jit`,
      a bad value gives NaN, even from a kernel that gives integers.

    Examples:
      >>> x = jnp.array([[1, 2, 3], [1, 3, 2], [3, 2, 1]])
      >>> def ridge(v):
      ...     return jaxperm.distributed.gram_matvec(jaxperm.kendall, x, v=v) + v
      >>> alpha, _ = jax.scipy.sparse.linalg.cg(ridge, jnp.array([1.0, 2.0, -1.0]))
      >>> print((13 * alpha).round(2))
      [ 3. 12. -3.]
    """
    most = as_block_size(block_size)

    def product(mesh: Mesh | None, x: Any, y: Any, v: Any) -> Array:
        alignment.check_rows(**{"x": x} if y is None else {"y": y}, v=v)
        x, y = _blocks.as_matrices(kernel, x, y)
        v = checks.to_parameter(checks.as_array(v, "v"))
        m, p = len(x), len(x if y is None else y)
        if v.ndim not in (1, 2) or len(v) != p:
            raise ValueError(
                f"`v` must have shape ({p},) or ({p}, k), with a row for each column "
                f"of the Gram, but has {v.shape}."
            )
        # Enough blocks that every device has some.
        share = m if mesh is None else ceil_div(m, mesh.size)
        height = even_size(m, min(most, share))
        width = height if y is None else even_size(p, most)
        samples = jax.tree.map(narrow, (x, y))
        block = block_of(samples[0], height), block_of(samples[y is not None], width)
        argument = KernelArgument.of(kernel, mesh, block)
        if mesh is not None:
            samples, v = meshes.replicate((samples, v), mesh)
        tiling = Tiling(1, (m, p), (height, width), y is None)
        total, marked, asymmetric = _matvec(argument, *samples, v, tiling, mesh)
        _blocks.raise_as_kernel_would(marked, kernel, x, y)
        return _blocks.require_symmetric(total, asymmetric)

    return meshes.call(product, mesh, x, y, v)


@jax.jit(static_argnums=(4, 5))
def _matvec(
    kernel: KernelArgument, x: Any, y: Any, v: Array, tiling: Tiling, mesh: Mesh | None
) -> tuple[Array, Array, Array]:
    (m, p), (height, width), (rows, columns) = tiling.shape, tiling.tile, tiling.grid
    devices = 1 if mesh is None else mesh.size

    def strips(samples: Any, side: int) -> Any:
        return tiling.split(jax.tree.map(lambda leaf: leaf[None], samples), side)

    def local(kernel: KernelArgument, x: Any, y: Any, v: Array) -> tuple[Array, Array]:
        left, right = strips(x, 0), strips(x if y is None else y, 1)
        firsts = jax.tree.map(lambda leaf: leaf[0], (left, right))
        dtype = checks.float_dtype(
            jax.eval_shape(KernelArgument.__call__, kernel, *firsts), v
        )
        v = jnp.pad(v.astype(dtype).reshape(p, -1), [(0, columns * width - p), (0, 0)])
        v = v.reshape(columns, width, v.shape[1])

        @functools.partial(jax.checkpoint, prevent_cse=False)
        def add(total: Array, tile: Array) -> tuple[Array, Array]:
            # In the last step, some devices may have no tile left.
            valid = tile < tiling.num_tiles
            row, column = tiling.strips(jnp.where(valid, tile, 0))
            block = _float_block(
                kernel,
                jax.tree.map(lambda leaf: leaf[row], left),
                jax.tree.map(lambda leaf: leaf[column], right),
                dtype,
            )
            total = total.at[row].add(jnp.where(valid, dot(block, v[column]), 0))
            if tiling.symmetric:
                below = dot(v[row].T, block).T
                total = total.at[column].add(
                    jnp.where(valid & (row != column), below, 0)
                )
                return total, (row == column) & grams.is_asymmetric(block)
            return total, jnp.bool_(False)

        tiles = jnp.arange(0, tiling.num_tiles, devices, dtype=jnp.int32)
        if mesh is not None:
            tiles += lax.axis_index(mesh.axis_names)
        total, asymmetric = lax.scan(
            add, jnp.zeros_like(v, shape=(rows, height, v.shape[2])), tiles
        )
        total = lax.collapse(total, 0, 2)[:m]
        sums = total, asymmetric.sum()
        return sums if mesh is None else lax.psum(sums, mesh.axis_names)

    run = local if mesh is None else _blocks.on_shards(local, mesh, P(), P())
    total, asymmetric = run(kernel, x, y, v)
    return total.reshape(m, *v.shape[1:]), jnp.isnan(total).any(), asymmetric > 0


def _float_block(kernel: KernelArgument, x: Any, y: Any, dtype: DTypeLike) -> Array:
    """A count of -1 for a sample with NaN becomes NaN, so that it shows in a sum."""
    block = kernel(x, y)
    if jnp.issubdtype(block.dtype, jnp.floating):
        return block.astype(dtype)
    rows, columns = (jnp.isnan(jnp.asarray(side)).any(axis=1) for side in (x, y))
    bad = _blocks.is_marked(block) & (rows[:, None] | columns[None, :])
    return jnp.where(bad, jnp.nan, block.astype(dtype))
