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
from jaxperm._pairs.tiles import ceil_div
from jaxperm.distributed._padded import PaddedGram
from jaxperm.distributed._samples import (
    as_matrices,
    is_lopsided,
    narrow,
    refuse_nan_in_counts,
    unless_lopsided,
)
from jaxperm.distributed._staging import Kernel, Staged, stage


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
        Give it options with `functools.partial` or a `lambda`. It is traced, so it
        checks their values only as it would under `jit`.
      x: samples, `(m, n)`: a JAX array with any sharding, or host data that is the
        same on every process. float64 and int64 host data gain no false ties.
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
        x, y = jax.tree.map(narrow, as_matrices(kernel, x, y))
        m = len(x)
        rows = ceil_div(m, mesh.size)
        if y is None:
            own = stage(kernel, mesh, (x, rows))
            others = rows * (mesh.size // 2)
            across = stage(kernel, mesh, (x, rows), (x, others)) if others else None
            refuse_nan_in_counts(own, x=x)
            own, across = _mesh.adopt((own, across), mesh)
            padded = unless_lopsided(
                *_symmetric(own, across, _mesh.shard_rows(x, mesh), m, mesh)
            )
        else:
            across = stage(kernel, mesh, (x, rows), (y, len(y)))
            refuse_nan_in_counts(across, x=x, y=y)
            x, y = _mesh.shard_rows(x, mesh), _mesh.replicate(y, mesh)
            padded = _rectangular(_mesh.adopt(across, mesh), x, y, mesh)
        return padded if len(padded) == m else PaddedGram(padded, m)

    return _mesh.call(on_mesh, _mesh.as_mesh(mesh), x, y, by_rows=True)


@functools.partial(jax.jit, static_argnums=3)
def _rectangular(kernel: Staged, x: Any, y: Any, mesh: Mesh) -> Array:
    rows = _mesh.row_spec(mesh)
    return _mesh.on_shards(Staged.__call__, mesh, (P(), rows, P()), rows)(kernel, x, y)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _symmetric(
    own: Staged, across: Staged | None, x: Any, m: int, mesh: Mesh
) -> tuple[Array, Array]:
    """Each device meets those up to half way round a ring, and mails them the block."""
    count, size = mesh.size, len(x) // mesh.size
    shifts = range(1, count // 2 + 1)

    def send(tree: Any, shift: int) -> Any:
        ring = [(device, (device + shift) % count) for device in range(count)]
        return lax.ppermute(tree, mesh.axis_names, ring)

    def local(own: Staged, across: Staged | None, x: Any) -> tuple[Array, Array]:
        blocks = {0: own(x)}
        lopsided = lax.psum(is_lopsided(blocks[0]).astype(int), mesh.axis_names) > 0
        if across is None:
            return blocks[0], lopsided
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
        return whole[:, :m], lopsided

    rows = _mesh.row_spec(mesh)
    return _mesh.on_shards(local, mesh, (P(), P(), rows), (rows, P()))(own, across, x)
