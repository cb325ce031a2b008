"""The largest entries in each row of a Gram that is never stored."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxperm._base import meshes
from jaxperm._base.steps import even_size
from jaxperm._inputs import checks, grams, limits, sparse
from jaxperm._inputs.checks import ArrayLike
from jaxperm._pairs.blocks import blocks
from jaxperm.distributed import _blocks
from jaxperm.distributed._kernel import Kernel
from jaxperm.distributed._walk import Walk

# The index of a place that no entry has taken yet.
_VACANT = np.iinfo(np.int32).max


class TopK(NamedTuple):
    """Each row's largest entries, best first.

    Attributes:
      values: the entries, `(m, k)`.
      indices: their columns, which are rows of `y`.
    """

    values: Array
    indices: Array


def gram_top_k(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    k: int,
    block_size: int | None = None,
    mesh: Mesh | None = None,
) -> TopK:
    """The k largest entries in each row of `kernel(x, y)`, without storing the Gram.

    It takes about the time of the Gram, and the memory of one block. Equal entries
    come in the order of their columns, and NaN comes last. For nearest neighbours by a
    distance, negate it. The values are differentiable wherever the kernel is.

    Args:
      kernel: as for `gram`.
      x: samples, `(m, n)`, as for `gram`. Outside `jit` and with no `mesh`, it and `y`
        may be SciPy sparse matrices.
      y: `(p, n)`. By default `x`, at half the cost, for a symmetric `kernel`; a row is
        then not its own partner.
      k: how many entries to keep, static under `jit`.
      block_size: the most rows and columns of a block. By default 1,024 on a CPU
        and 8,192 elsewhere.
      mesh: devices to share the blocks among. Each holds all of x and y.

    Returns:
      A `TopK`; with `mesh`, the same on every device.

    Examples:
      >>> x = [[1, 2, 3, 4], [4, 3, 2, 1], [1, 2, 4, 3], [3, 4, 2, 1]]
      >>> print(jaxperm.distributed.gram_top_k(jaxperm.kendall, x, k=1).indices.T)
      [[2 3 0 1]]
    """
    most, k = _blocks.as_block_size(block_size), checks.as_count(k, "k")

    def search(mesh: Mesh | None, x: Any, y: Any) -> TopK:
        x, y = _blocks.as_matrices(kernel, x, y, sparse=True)
        if k > (partners := len(x) - 1 if y is None else len(y)):
            raise ValueError(f"`k` is {k}, but each row has only {partners} partners.")
        limits.check_result((len(x), k), None, "Lower `k`, or use `write_gram`.")
        if any(isinstance(side, sparse.SparseRows) for side in (x, y)):
            if mesh is not None:
                raise ValueError(
                    "A sparse matrix stays on the host, and takes no `mesh`."
                )
            return _on_host(kernel, x, y, k, sparse.most_rows(most, x, y))
        best, marked, asymmetric = _top_k(Walk.of(kernel, x, y, most, mesh), k)
        _blocks.raise_as_kernel_would(marked, kernel, x, y)
        return best._replace(values=_blocks.require_symmetric(best.values, asymmetric))

    return meshes.call(search, mesh, x, y)


@jax.jit(static_argnums=1)
def _top_k(walk: Walk, k: int) -> tuple[TopK, Array, Array]:
    mesh, (height, width), p = walk.mesh, walk.tiling.tile, walk.tiling.shape[1]
    places = k + walk.tiling.symmetric

    def add(state: Any, block: Array, column: Array) -> tuple[TopK, Array]:
        best, marked = state
        marked |= _blocks.is_marked(block).any(axis=1)
        return _with_block(best, block, column * width, p), marked

    def local(walk: Walk) -> tuple[TopK, Array, Array]:
        start = (
            _vacant(height, places, walk.block_type().dtype),
            jnp.zeros(height, bool),
        )
        (best, marked), asymmetric = walk.fold(add, start)
        if mesh is not None:
            best, marked = lax.all_gather(
                (best, marked[:, None]), mesh.axis_names, axis=1, tiled=True
            )
            best = _first(best, places)
        return best, marked.any(), asymmetric

    run = local if mesh is None else _blocks.on_shards(local, mesh, P(), P())
    best, marked, asymmetric = run(walk)
    return _without_own(best) if places > k else best, marked, asymmetric


def _on_host(kernel: Kernel, x: Any, y: Any, k: int, most: int) -> TopK:
    m, p = len(x), len(x if y is None else y)
    shape, found = (even_size(m, most), even_size(p, most)), dict[int, TopK]()
    for rows, columns, block in blocks(kernel, x, y, shape):
        if y is None and rows == columns:
            _blocks.require_symmetric(block, grams.is_asymmetric(block))
        best = found.get(rows.start) or _vacant(
            len(block), k + (y is None), block.dtype
        )
        found[rows.start] = _with_block(best, block, columns.start, p)
    whole = jax.tree.map(lambda *parts: jnp.concatenate(parts), *found.values())
    return _without_own(whole) if y is None else whole


def _vacant(rows: int, k: int, dtype: Any) -> TopK:
    return TopK(jnp.zeros((rows, k), dtype), jnp.full((rows, k), _VACANT, jnp.int32))


def _keys(values: Array, is_entry: Array) -> Array:
    """Numbers that order as `values` should, with NaN, and what is no entry, least."""
    values = lax.stop_gradient(values)
    if not jnp.issubdtype(values.dtype, jnp.floating):
        values = values.astype(jnp.int8) if values.dtype == bool else values
        return jnp.where(is_entry, values, jnp.iinfo(values.dtype).min)
    # `top_k` would put 0 before -0.
    finite = jnp.where(values == 0, 0, jnp.maximum(values, jnp.finfo(values.dtype).min))
    return jnp.where(is_entry & ~jnp.isnan(values), finite, -jnp.inf)


@jax.jit
def _with_block(best: TopK, block: Array, first: Any, p: Any) -> TopK:
    """Takes in a block whose columns start at `first`. Those from p on are padding."""
    k, width = best.values.shape[1], block.shape[1]
    first, p = (jnp.asarray(number, jnp.int32) for number in (first, p))
    keys = _keys(block, first + jnp.arange(width, dtype=jnp.int32)[None] < p)
    chosen = lax.top_k(keys, min(k, width))[1]
    columns = jnp.where(first + chosen < p, first + chosen, _VACANT).astype(jnp.int32)
    new = TopK(jnp.take_along_axis(block, chosen, axis=1), columns)
    return _first(jax.tree.map(lambda *both: jnp.hstack(both), best, new), k)


def _first(entries: TopK, k: int) -> TopK:
    keys = _keys(entries.values, entries.indices != _VACANT)
    # Rising by key and falling by index, read from the end.
    order = jnp.lexsort((-entries.indices, keys), axis=1)[:, : -k - 1 : -1]
    return jax.tree.map(lambda leaf: jnp.take_along_axis(leaf, order, axis=1), entries)


@jax.jit
def _without_own(best: TopK) -> TopK:
    """Drops each row's own entry, or else its last."""
    is_own = best.indices == jnp.arange(len(best.indices), dtype=jnp.int32)[:, None]
    is_past = is_own.cumsum(axis=1)[:, :-1] > 0
    return jax.tree.map(
        lambda leaf: jnp.where(is_past, leaf[:, 1:], leaf[:, :-1]), best
    )
