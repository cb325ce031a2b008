"""A Gram whose rows are split among devices."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxperm import _mesh
from jaxperm._inputs import ArrayLike
from jaxperm.distributed import _checks
from jaxperm.distributed._checks import Kernel
from jaxperm.distributed._narrowing import narrow
from jaxperm.distributed._padded import PaddedGram
from jaxperm.distributed._staging import Staged, stage


def gram(
    kernel: Kernel, x: ArrayLike, y: ArrayLike | None = None, *, mesh: Mesh
) -> Array | PaddedGram:
    """The Gram `kernel(x, y)`, with its rows split among the devices of a mesh.

    Each of D devices holds ⌈m / D⌉ rows and computes them against all of y. Without
    `y` it computes about half of them, and trades blocks with the others. A new
    `lambda`, or new values of its real options, do not recompile. Derivatives pass to
    the samples and to the options.

    Args:
      kernel: a function from `(a, n)` and `(b, n)` samples to their `(a, b)` Gram.
        Give it options with `functools.partial` or a `lambda`. It is traced. Where
        that gives NaN or -1, an eager call raises what the kernel itself would.
      x: samples, `(m, n)`: a JAX array with any sharding, or host data that is the
        same on every process. float64 and int64 host data gain no false ties,
        unless `kernel` does arithmetic of its own on them.
      y: `(p, n)`. By default `x`, for a symmetric `kernel`; the result is then
        exactly symmetric.
      mesh: a mesh with Auto or Explicit axes. Rows are split over all of them.

    Returns:
      `(m, p)`, as one device gives it: exactly for counts, and up to rounding for
      floats. It is a `jax.Array` if D divides m, and otherwise a `PaddedGram`.

    Examples:
      >>> mesh = jax.make_mesh((4,), ("rows",))
      >>> x = jax.random.normal(jax.random.key(0), (8, 5))
      >>> mallows = lambda a, b: jaxperm.mallows(a, b, lam=0.1)
      >>> k = jaxperm.distributed.gram(mallows, x, mesh=mesh)
      >>> k.shape, k.addressable_shards[0].data.shape
      ((8, 8), (2, 8))
    """

    def on_mesh(mesh: Mesh, x: Any, y: Any) -> Array | PaddedGram:
        x, y = jax.tree.map(narrow, _checks.as_matrices(kernel, x, y))
        m, shards = len(x), _mesh.shard_rows(x, mesh)
        rows = len(shards) // mesh.size
        if y is None:
            own = stage(kernel, mesh, (x, rows))
            others = rows * (mesh.size // 2)
            across = stage(kernel, mesh, (x, rows), (x, others)) if others else None
            padded, marked, lopsided = _symmetric(own, across, shards, m, mesh)
            padded = _checks.unless_lopsided(padded, lopsided)
        else:
            across = stage(kernel, mesh, (x, rows), (y, len(y)))
            y = _mesh.replicate(y, mesh)
            padded, marked = _rectangular(across, shards, y, mesh)
        _checks.raise_as_kernel_would(marked, kernel, x, y)
        return padded if len(padded) == m else PaddedGram(padded, m)

    return _mesh.call(on_mesh, _mesh.as_mesh(mesh), x, y, by_rows=True)


@functools.partial(jax.jit, static_argnums=3)
def _rectangular(kernel: Staged, x: Any, y: Any, mesh: Mesh) -> tuple[Array, Array]:
    def local(kernel: Staged, x: Any, y: Any) -> tuple[Array, Array]:
        block = kernel(x, y)
        # A bad sample marks the whole of its row or column.
        edges = jnp.concatenate([block[0], block[:, 0]])
        return block, _anywhere(_checks.is_marked(edges), mesh)

    rows = _mesh.row_spec(mesh)
    return _mesh.on_shards(local, mesh, (P(), rows, P()), (rows, P()))(kernel, x, y)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _symmetric(
    own: Staged, across: Staged | None, x: Any, m: int, mesh: Mesh
) -> tuple[Array, ...]:
    """Each device meets those up to half way round a ring, and mails them the block.

    The Gram comes with two flags: whether it holds a mark, and whether it is lopsided.
    """
    count, size = mesh.size, len(x) // mesh.size
    shifts = range(1, count // 2 + 1)

    def send(tree: Any, shift: int) -> Any:
        ring = [(device, (device + shift) % count) for device in range(count)]
        return lax.ppermute(tree, mesh.axis_names, ring)

    def local(own: Staged, across: Staged | None, x: Any) -> tuple[Array, ...]:
        blocks = {0: own(x)}
        marked = _anywhere(_checks.is_marked(blocks[0].diagonal()), mesh)
        lopsided = _anywhere(_checks.is_lopsided(blocks[0]), mesh)
        if across is None:
            return blocks[0], marked, lopsided
        device = lax.axis_index(mesh.axis_names)
        partners = (send(x, -shift) for shift in shifts)
        ahead = across(x, jax.tree.map(lambda *a: jnp.concatenate(a), *partners))
        for shift, block in zip(shifts, jnp.hsplit(ahead, len(shifts)), strict=True):
            behind = send(block.T, shift)
            if 2 * shift == count:
                # Both ends have computed this block, and may have rounded differently.
                blocks[shift] = jnp.where(device < shift, block, behind)
            else:
                blocks[shift], blocks[-shift] = block, behind
        whole = jnp.zeros((size, count * size), ahead.dtype)
        for shift, block in blocks.items():
            start = (device + shift) % count * size
            whole = lax.dynamic_update_slice_in_dim(whole, block, start, 1)
        return whole[:, :m], marked, lopsided

    rows = _mesh.row_spec(mesh)
    run = _mesh.on_shards(local, mesh, (P(), P(), rows), (rows, P(), P()))
    return run(own, across, x)


def _anywhere(flags: Array, mesh: Mesh) -> Array:
    return lax.psum(flags.any().astype(int), mesh.axis_names) > 0
