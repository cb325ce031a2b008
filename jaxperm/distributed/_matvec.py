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
from jaxperm._base.xla import dot
from jaxperm._inputs import alignment, checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm.distributed import _blocks
from jaxperm.distributed._blocks import as_block_size
from jaxperm.distributed._kernel import Kernel, KernelArgument
from jaxperm.distributed._walk import Walk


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
        p = len(x if y is None else y)
        if v.ndim not in (1, 2) or len(v) != p:
            raise ValueError(
                f"`v` must have shape ({p},) or ({p}, k), with a row for each column "
                f"of the Gram, but has {v.shape}."
            )
        v = v if mesh is None else meshes.replicate(v, mesh)
        total, marked, asymmetric = _matvec(Walk.of(kernel, x, y, most, mesh), v)
        _blocks.raise_as_kernel_would(marked, kernel, x, y)
        return _blocks.require_symmetric(total, asymmetric)

    return meshes.call(product, mesh, x, y, v)


@jax.jit
def _matvec(walk: Walk, v: Array) -> tuple[Array, Array, Array]:
    tiling, mesh = walk.tiling, walk.mesh
    (m, p), (height, width), columns = tiling.shape, tiling.tile, tiling.grid[1]

    def local(walk: Walk, v: Array) -> tuple[Array, Array]:
        dtype = checks.float_dtype(walk.block_type(), v)
        v = jnp.pad(v.astype(dtype).reshape(p, -1), [(0, columns * width - p), (0, 0)])
        v = v.reshape(columns, width, v.shape[1])
        total, asymmetric = walk.fold(
            lambda total, block, column: total + dot(block, v[column]),
            jnp.zeros_like(v, shape=(height, v.shape[2])),
            functools.partial(_float_block, dtype=dtype),
        )
        return total if mesh is None else lax.psum(total, mesh.axis_names), asymmetric

    run = local if mesh is None else _blocks.on_shards(local, mesh, P(), P())
    total, asymmetric = run(walk, v)
    return total.reshape(m, *v.shape[1:]), jnp.isnan(total).any(), asymmetric


def _float_block(kernel: KernelArgument, x: Any, y: Any, dtype: DTypeLike) -> Array:
    """A count of -1 for a sample with NaN becomes NaN, so that it shows in a sum."""
    block = kernel(x, y)
    if jnp.issubdtype(block.dtype, jnp.floating):
        return block.astype(dtype)
    rows, columns = (jnp.isnan(jnp.asarray(side)).any(axis=1) for side in (x, y))
    bad = _blocks.is_marked(block) & (rows[:, None] | columns[None, :])
    return jnp.where(bad, jnp.nan, block.astype(dtype))
