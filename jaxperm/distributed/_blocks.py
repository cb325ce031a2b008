"""Grams larger than memory, taken one block at a time."""

import functools
import itertools
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxperm import _inputs, _mesh
from jaxperm._inputs import ArrayLike
from jaxperm._pairs.tiles import Tiling, ceil_div, even_size
from jaxperm.distributed._samples import (
    as_matrices,
    is_lopsided,
    narrow,
    refuse_nan_in_counts,
    unless_lopsided,
)
from jaxperm.distributed._staging import Kernel, Staged, check_block, stage

Out = TypeVar("Out")

_CPU_BLOCK = 1024
_ACCELERATOR_BLOCK = 8192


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
      x: samples, `(m, n)`. float64 and int64 host data gain no false ties.
      y: `(p, n)`. By default `x`, at half the cost, for a symmetric `kernel`.
      v: `(p,)`, or `(p, k)` for k vectors at little more than the cost of one.
      block_size: the most rows and columns of a block. By default 1,024 on a CPU
        and 8,192 elsewhere.
      mesh: devices to share the blocks among. Each holds all of x, y and v.

    Returns:
      Floats, `(m,)` or `(m, k)`; with `mesh`, the same on every device.

    Examples:
      >>> x = jnp.array([[1, 2, 3], [1, 3, 2], [3, 2, 1]])
      >>> def ridge(v):
      ...     return jaxperm.distributed.gram_matvec(jaxperm.kendall, x, v=v) + v
      >>> alpha, _ = jax.scipy.sparse.linalg.cg(ridge, jnp.array([1.0, 2.0, -1.0]))
      >>> print((13 * alpha).round(2))
      [ 3. 12. -3.]
    """
    most = _as_block_size(block_size)

    def product(mesh: Mesh | None, x: Any, y: Any, v: Any) -> Array:
        x, y = jax.tree.map(narrow, as_matrices(kernel, x, y))
        v = _inputs.to_parameter(_inputs.as_array(v, "v"))
        other = x if y is None else y
        m, p = len(x), len(other)
        if v.ndim not in (1, 2) or len(v) != p:
            raise ValueError(
                f"`v` must have shape ({p},) or ({p}, k), with a row for each column "
                f"of the Gram, but has {v.shape}."
            )
        # Enough blocks that every device has some.
        share = m if mesh is None else ceil_div(m, mesh.size)
        height = even_size(m, min(most, share))
        width = height if y is None else even_size(p, most)
        staged = stage(kernel, mesh, (x, height), (other, width))
        refuse_nan_in_counts(staged, x=x, y=y)
        if mesh is not None:
            staged = _mesh.adopt(staged, mesh)
            x, y, v = _mesh.replicate((x, y, v), mesh)
        tiling = Tiling(1, (m, p), (height, width), y is None)
        return unless_lopsided(*_matvec(staged, x, y, v, tiling, mesh))

    return _mesh.call(product, mesh, x, y, v)


def write_gram(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    out: Out,
    block_size: int | None = None,
) -> Out:
    """Writes `kernel(x, y)` into an array on disk, one block at a time.

    It takes the time of the Gram and the memory of two blocks: the device computes
    one while the host writes the last. This is a host function, not for `jit`.

    Args:
      kernel: a function from `(a, n)` and `(b, n)` samples to their `(a, b)` Gram.
        It is called eagerly, on slices of x and y.
      x: samples, `(m, n)`, which may be memory-mapped too.
      y: `(p, n)`. By default `x`, at half the cost, for a symmetric `kernel`; the
        result is then exactly symmetric.
      out: an `(m, p)` array that takes `out[rows, columns] = block`, such as one from
        `np.lib.format.open_memmap`, HDF5 or Zarr. A narrower float type rounds.
      block_size: the most rows and columns of a block. By default 1,024 on a CPU
        and 8,192 elsewhere.

    Returns:
      `out`.

    Examples:
      >>> import numpy as np
      >>> x, out = [[1, 2, 3], [1, 3, 2], [3, 2, 1]], np.empty((3, 3), np.int32)
      >>> print(jaxperm.distributed.write_gram(jaxperm.discordant_pairs, x, out=out))
      [[0 1 3]
       [1 0 2]
       [3 2 0]]
    """
    most = _as_block_size(block_size)
    left, right = as_matrices(kernel, x, y)
    symmetric = right is None
    right = left if right is None else right
    target: Any = out
    shape = len(left), len(right)
    if isinstance(out, Array) or not hasattr(out, "dtype"):
        raise TypeError(
            f"`out` must be a writable array, but is a {type(out).__name__}."
        )
    if tuple(target.shape) != shape:
        raise ValueError(f"`out` must have shape {shape}, but has {target.shape}.")

    def start(rows: slice, columns: slice) -> tuple[slice, slice, Array]:
        own = left[rows]
        other = own if symmetric and rows == columns else right[columns]
        block = kernel(own, other)
        check_block(block, (len(own), len(other)))
        if isinstance(block, jax.core.Tracer):
            raise TypeError("`write_gram` runs on the host, and cannot be traced.")
        return rows, columns, block

    places = itertools.product(*(_slices(length, most) for length in shape))
    started = (start(r, c) for r, c in places if not symmetric or r.start <= c.start)
    # Looking one block ahead keeps the device busy.
    last = next(started)
    for following in started:
        _write(target, *last, mirror=symmetric)
        last = following
    _write(target, *last, mirror=symmetric)
    return out


def _as_block_size(block_size: Any) -> int:
    if block_size is not None:
        return _inputs.as_count(block_size, "block_size")
    return _CPU_BLOCK if jax.default_backend() == "cpu" else _ACCELERATOR_BLOCK


def _slices(length: int, most: int) -> list[slice]:
    """Slices of one size, so that one shape is compiled. The last may overlap."""
    size = even_size(length, most)
    starts = (min(start, length - size) for start in range(0, length, size))
    return [slice(start, start + size) for start in starts]


def _write(
    out: Any, rows: slice, columns: slice, block: Array, *, mirror: bool
) -> None:
    values = np.asarray(block)
    if mirror and rows == columns:
        unless_lopsided(values, is_lopsided(values))
    if out.dtype.kind != "f" and not (
        values.dtype.kind != "f" and np.array_equal(values.astype(out.dtype), values)
    ):
        raise TypeError(
            f"`out` has dtype {out.dtype}, which cannot hold the kernel's "
            f"{values.dtype} values."
        )
    overlap = rows.stop - columns.start
    if mirror and rows != columns and overlap > 0:
        # These rows are also columns of the block. Their own block covers them.
        values, rows = values[:-overlap], slice(rows.start, columns.start)
    out[rows, columns] = values
    if mirror and rows != columns:
        out[columns, rows] = values.T


@functools.partial(jax.jit, static_argnums=(4, 5))
def _matvec(
    kernel: Staged, x: Any, y: Any, v: Array, tiling: Tiling, mesh: Mesh | None
) -> tuple[Array, Array]:
    (m, p), (height, width), (rows, columns) = tiling.shape, tiling.tile, tiling.grid
    devices = 1 if mesh is None else mesh.size
    dtype = _inputs.float_dtype(kernel.program.jaxpr.outvars[0].aval, v)
    product = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)

    def strips(samples: Any, side: int) -> Any:
        return tiling.split(jax.tree.map(lambda leaf: leaf[None], samples), side)

    def local(kernel: Staged, x: Any, y: Any, v: Array) -> tuple[Array, Array]:
        left, right = strips(x, 0), strips(x if y is None else y, 1)
        v = jnp.pad(v.astype(dtype).reshape(p, -1), [(0, columns * width - p), (0, 0)])
        v = v.reshape(columns, width, v.shape[1])

        @functools.partial(jax.checkpoint, prevent_cse=False)
        def add(total: Array, tile: Array) -> tuple[Array, Array]:
            # The last devices may have a step to spare.
            live = tile < tiling.num_tiles
            row, column = tiling.strips(jnp.where(live, tile, 0))
            block = kernel(
                jax.tree.map(lambda leaf: leaf[row], left),
                jax.tree.map(lambda leaf: leaf[column], right),
            ).astype(dtype)
            total = total.at[row].add(jnp.where(live, product(block, v[column]), 0))
            if tiling.symmetric:
                below = product(v[row].T, block).T
                total = total.at[column].add(
                    jnp.where(live & (row != column), below, 0)
                )
                return total, (row == column) & is_lopsided(block)
            return total, jnp.bool_(False)

        tiles = jnp.arange(0, tiling.num_tiles, devices, dtype=jnp.int32)
        if mesh is not None:
            tiles += lax.axis_index(mesh.axis_names)
        total, lopsided = lax.scan(
            add, jnp.zeros_like(v, shape=(rows, height, v.shape[2])), tiles
        )
        total = lax.collapse(total, 0, 2)[:m]
        sums = total, lopsided.sum()
        return sums if mesh is None else lax.psum(sums, mesh.axis_names)

    run = local if mesh is None else _mesh.on_shards(local, mesh, P(), P())
    total, lopsided = run(kernel, x, y, v)
    return total.reshape(m, *v.shape[1:]), lopsided > 0
