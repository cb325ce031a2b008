"""Lets a kernel take SciPy's sparse matrices, a dense strip at a time.

The native code leaves out a sample's zeros, so an entry costs only its nonzeros.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import jax
import numpy as np

from jaxperm._base.steps import even_size
from jaxperm._inputs import checks, doors, limits, sparse
from jaxperm._pairs.blocks import blocks, strips, to_host

Function = TypeVar("Function", bound=Callable[..., Any])

_MOST_ROWS = 2048


def takes_sparse(kernel: Function) -> Function:
    """Decorates a symmetric kernel, or a test, that has a `paired` option."""

    @functools.wraps(kernel)
    def either(x: Any, y: Any = None, **options: Any) -> Any:
        if not (sparse.is_sparse(x) or sparse.is_sparse(y)):
            return kernel(x, y, **options)
        if options.get("smoothing") is not None:
            raise ValueError(
                "`smoothing` visits every item, so it takes no sparse matrix. Make "
                "the matrix dense with `.toarray()`."
            )
        paired = options.get("paired", False)
        left, right = doors.pair(x, y, paired=paired, sparse=True)
        return _in_strips(functools.partial(kernel, **options), left, right, paired)

    return cast(Function, either)


def _in_strips(kernel: Callable[..., Any], x: Any, y: Any, paired: bool) -> Any:
    other = x if y is None else y
    if max(x.ndim, other.ndim) > 2:
        raise ValueError("Beside a sparse matrix, samples must be (n,) or (m, n).")
    shape = checks.result_shape(paired, x=x, y=other)
    limits.check_gram(shape, None)
    most = sparse.most_rows(_MOST_ROWS, x, y)
    if not shape:
        return kernel(x, y)
    if 0 in shape:
        none = kernel(*(np.zeros((0, x.shape[-1]), np.float32) for _ in range(2)))
        return jax.tree.map(lambda leaf: leaf.reshape(shape), none)
    x, y = (
        side[None] if side is not None and side.ndim == 1 else side for side in (x, y)
    )
    size: tuple[int, ...] = len(x), len(x if y is None else y)
    if paired:
        size, parts = shape, _paired_strips(kernel, x, y, even_size(shape[0], most))
    else:
        sides = even_size(size[0], most), even_size(size[1], most)
        parts = (((i, j), block) for i, j, block in blocks(kernel, x, y, sides))
    wholes: list[Any] = []
    for place, part in parts:
        leaves, structure = jax.tree.flatten(part)
        wholes = wholes or [checks.aligned_empty(size, leaf.dtype) for leaf in leaves]
        for whole, leaf in zip(wholes, leaves, strict=True):
            whole[place] = leaf
    return jax.tree.unflatten(
        structure, [checks.to_device(w.reshape(shape)) for w in wholes]
    )


def _paired_strips(
    kernel: Callable[..., Any], x: Any, y: Any, height: int
) -> Iterator[tuple[Any, Any]]:
    """The rows and the results of each strip. A side of one row meets every strip."""
    sides = [side for side in (x, y) if side is not None]
    for rows, numbers in strips(np.arange(max(map(len, sides))), height):
        part = to_host(kernel(*(s[numbers] if len(s) > 1 else s[:] for s in sides)))
        yield (
            rows,
            jax.tree.map(operator.itemgetter(slice(rows.stop - rows.start)), part),
        )
