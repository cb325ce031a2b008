"""A Gram whose rows are split among devices."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxperm._base import meshes
from jaxperm._inputs import grams
from jaxperm._inputs.checks import ArrayLike
from jaxperm.distributed import _blocks
from jaxperm.distributed._kernel import Kernel, KernelArgument, block_of
from jaxperm.distributed._narrowing import narrow
from jaxperm.distributed._padded import PaddedGram


def gram(
    kernel: Kernel, x: ArrayLike, y: ArrayLike | None = None, *, mesh: Mesh
) -> Array | PaddedGram:
    """The Gram `kernel(x, y)`, with its rows split among the devices of a mesh.

    Each of D devices holds ⌈m / D⌉ rows and computes them against all of y. Without
    `y` it computes about half of them, and trades blocks with the others. Derivatives
    pass to the samples and to the kernel's options.

    Args:
      kernel: a function from `(a, n)` and `(b, n)` samples to their `(a, b)` Gram.
        It is traced once, as by `jit`. Give one of ours its options with
        `functools.partial`, and new values do not compile again. Where it gives NaN
        or -1, an eager call raises what the kernel itself would.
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
      >>> from functools import partial
      >>> mesh = jax.make_mesh((4,), ("rows",))
      >>> x = jax.random.normal(jax.random.key(0), (8, 5))
      >>> mallows = partial(jaxperm.mallows, lam=0.1)
      >>> k = jaxperm.distributed.gram(mallows, x, mesh=mesh)
      >>> k.shape, k.addressable_shards[0].data.shape
      ((8, 8), (2, 8))
    """

    def on_mesh(mesh: Mesh, x: Any, y: Any) -> Array | PaddedGram:
        x, y = _blocks.as_matrices(kernel, x, y)
        m, shards = len(x), meshes.shard_rows(narrow(x), mesh)
        rows = len(shards) // mesh.size
        own = block_of(shards, rows)
        if y is None:
            ahead = block_of(shards, rows * max(mesh.size // 2, 1))
            argument = KernelArgument.of(kernel, mesh, (own, own), (own, ahead))
            padded, marked, asymmetric = _symmetric(argument, shards, m, mesh)
            padded = _blocks.require_symmetric(padded, asymmetric)
        else:
            whole = meshes.replicate(narrow(y), mesh)
            argument = KernelArgument.of(kernel, mesh, (own, block_of(whole, len(y))))
            padded, marked = _rectangular(argument, shards, whole, mesh)
        _blocks.raise_as_kernel_would(marked, kernel, x, y)
        return padded if len(padded) == m else PaddedGram(padded, m)

    return meshes.call(on_mesh, meshes.as_mesh(mesh), x, y, by_rows=True)


@jax.jit(static_argnums=3)
def _rectangular(
    kernel: KernelArgument, x: Any, y: Any, mesh: Mesh
) -> tuple[Array, Array]:
    def local(kernel: KernelArgument, x: Any, y: Any) -> tuple[Array, Array]:
        block = kernel(x, y)
        # A bad sample marks the whole of its row or column.
        edges = jnp.concatenate([block[0], block[:, 0]])
        return block, _anywhere(_blocks.is_marked(edges), mesh)

    rows = meshes.row_spec(mesh)
    return _blocks.on_shards(local, mesh, (P(), rows, P()), (rows, P()))(kernel, x, y)


@jax.jit(static_argnums=(2, 3))
def _symmetric(kernel: KernelArgument, x: Any, m: int, mesh: Mesh) -> tuple[Array, ...]:
    """Each device computes blocks with the next half of a ring, and sends them on.

    It also says whether the Gram holds NaN or -1, and whether it is asymmetric.
    """
    count, size = mesh.size, len(x) // mesh.size
    shifts = range(1, count // 2 + 1)

    def send(tree: Any, shift: int) -> Any:
        ring = [(device, (device + shift) % count) for device in range(count)]
        return lax.ppermute(tree, mesh.axis_names, ring)

    def local(kernel: KernelArgument, x: Any) -> tuple[Array, ...]:
        blocks = {0: kernel(x, x)}
        marked = _anywhere(_blocks.is_marked(blocks[0].diagonal()), mesh)
        asymmetric = _anywhere(grams.is_asymmetric(blocks[0]), mesh)
        if count == 1:
            return blocks[0], marked, asymmetric
        device = lax.axis_index(mesh.axis_names)
        partners = (send(x, -shift) for shift in shifts)
        ahead = kernel(x, jax.tree.map(lambda *a: jnp.concatenate(a), *partners))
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
        return whole[:, :m], marked, asymmetric

    rows = meshes.row_spec(mesh)
    run = _blocks.on_shards(local, mesh, (P(), rows), (rows, P(), P()))
    return run(kernel, x)


def _anywhere(flags: Array, mesh: Mesh) -> Array:
    return lax.psum(flags.any().astype(int), mesh.axis_names) > 0
