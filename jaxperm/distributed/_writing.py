"""A Gram written to disk, one block at a time."""

from typing import Any, TypeVar

import jax
import numpy as np
import numpy.typing as npt
from jax import Array

from jaxperm._base.steps import even_size
from jaxperm._inputs import grams
from jaxperm._inputs.checks import ArrayLike
from jaxperm._pairs.blocks import blocks
from jaxperm.distributed._blocks import as_block_size, as_matrices, require_symmetric
from jaxperm.distributed._kernel import Kernel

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
    left, right = as_matrices(kernel, x, y)
    target: Any = out
    shape = len(left), len(left if right is None else right)
    if isinstance(out, Array) or not hasattr(out, "dtype"):
        raise TypeError(
            f"`out` must be a writable array, but is a {type(out).__name__}."
        )
    if tuple(target.shape) != shape:
        raise ValueError(f"`out` must have shape {shape}, but has {target.shape}.")
    sides = even_size(shape[0], most), even_size(shape[1], most)
    with jax.transfer_guard("allow"):  # This function is there to move blocks.
        for rows, columns, values in blocks(kernel, left, right, sides):
            if right is None and rows == columns:
                require_symmetric(values, grams.is_asymmetric(values))
            _check_type(values, target.dtype)
            target[rows, columns] = values
    return out


def _check_type(values: npt.NDArray[Any], dtype: np.dtype[Any]) -> None:
    if dtype.kind != "f" and (
        values.dtype.kind == "f" or not np.array_equal(values.astype(dtype), values)
    ):
        raise TypeError(
            f"`out` has dtype {dtype}, which cannot hold the kernel's {values.dtype} "
            "values."
        )
