"""A Gram written to disk, one block at a time."""

import itertools
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array

from jaxperm._inputs import grams
from jaxperm._inputs.checks import ArrayLike
from jaxperm.distributed import _blocks
from jaxperm.distributed._blocks import Kernel, as_block_size, slices

Out = TypeVar("Out")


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
    most = as_block_size(block_size)
    left, right = _blocks.as_matrices(kernel, x, y)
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
        _blocks.check_block(block, (len(own), len(other)))
        if isinstance(block, jax.core.Tracer):
            raise TypeError("`write_gram` runs on the host, and cannot be traced.")
        return rows, columns, block

    places = itertools.product(*(slices(length, most) for length in shape))
    started = (start(r, c) for r, c in places if not symmetric or r.start <= c.start)
    with jax.transfer_guard("allow"):  # This function is there to move blocks.
        # Looking one block ahead keeps the device busy.
        last = next(started)
        for following in started:
            _write(target, *last, mirror=symmetric)
            last = following
    _write(target, *last, mirror=symmetric)
    return out


def _write(
    out: Any, rows: slice, columns: slice, block: Array, *, mirror: bool
) -> None:
    values = np.asarray(jax.device_get(block))
    if mirror and rows == columns:
        _blocks.require_symmetric(values, grams.is_asymmetric(values))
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
