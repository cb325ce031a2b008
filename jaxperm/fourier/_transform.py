"""Clausen's fast Fourier transform on S_n, and its inverse.

A permutation of k letters is c·q, where q fixes the last letter and the cycle c is one
of k. On such q, ρ_λ is the direct sum of the ρ_μ whose shapes μ have one box less. So
the k transforms on S_(k-1) at μ, stacked, give the columns at μ of every λ above it,
through one square matrix. A level is a reordering and a few batched products.
"""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax

from jaxperm._base.xla import take_rows
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.partitions import Partition, as_blocks, dimension
from jaxperm._orders import symmetric_group
from jaxperm.fourier._irreps import swaps
from jaxperm.fourier._partitions import branches, partitions

Indices: TypeAlias = npt.NDArray[np.int32]
Matrices: TypeAlias = npt.NDArray[np.float64]

# The levels up to here are one dense product, which compiles faster.
_DENSE_ITEMS = 5


class _Level(NamedTuple):
    """Takes `order` of the rows, then multiplies stretches of them by `matrices`.

    Attributes:
      order: a permutation of the k! rows.
      matrices: `(shapes, size, size)` arrays, one for each dimension of μ.
      columns: for each of those, how many columns a shape's stacked blocks have.
    """

    order: Indices
    matrices: list[Matrices]
    columns: list[int]


class _Plan(NamedTuple):
    """The values by cosets, the levels, and where the blocks' entries then lie."""

    first: Indices
    levels: list[_Level]
    last: Indices


def transform(values: ArrayLike) -> dict[Partition, Array]:
    """The Fourier transform on S_n: Σ_p values[p] ρ(p), for every `irrep` ρ.

    It turns a convolution into products of blocks. The recursion over cosets takes
    O(n d n!) operations, where d ≤ 216 is the largest dimension, in place of (n!)².

    Args:
      values: `(..., n!)` with n ≤ 9, in the lexicographic order of permutations,
        which is that of `itertools.permutations(range(n))`.

    Returns:
      A `(..., d, d)` block for each of `partitions(n)`.

    Examples:
      >>> blocks = jaxperm.fourier.transform([3, 1, 0, 0, 0, 0])
      >>> print(blocks[(3,)], blocks[(1, 1, 1)])
      [[4.]] [[2.]]

    References:
      Clausen, Fast generalized Fourier transforms, 1989.
    """
    array = checks.as_array(values, "values")
    sizes: dict[tuple[int, ...], int] = {
        (math.factorial(n),): n for n in range(1, symmetric_group.MOST_ITEMS + 1)
    }
    if array.shape[-1:] not in sizes:
        raise ValueError(
            "`values` needs a last axis of length n!, with n at most "
            f"{symmetric_group.MOST_ITEMS}, but has shape {array.shape}."
        )
    n = sizes[array.shape[-1:]]
    blocks = _transform(checks.to_parameter(array), n)
    return dict(zip(partitions(n), blocks, strict=True))


def inverse_transform(blocks: Mapping[Partition, ArrayLike]) -> Array:
    """The function with these blocks: Σ_λ d_λ ⟨blocks[λ], ρ_λ(p)⟩ / n! at each p.

    It undoes `transform`, at the same cost. A partition that is left out counts as a
    zero block, so a subset gives the projection onto those frequencies.

    Args:
      blocks: a `(..., d, d)` array for some or all partitions of one n ≤ 9. Their
        leading axes must agree.

    Returns:
      Floats, `(..., n!)`, in the lexicographic order of permutations.

    Examples:
      >>> print(jaxperm.fourier.inverse_transform({(2,): [[4]], (1, 1): [[2]]}))
      [3. 1.]
    """
    checked = as_blocks(blocks, symmetric_group.MOST_ITEMS)
    leading = {block.shape[:-2] for block in checked.values()}
    if len(leading) > 1:
        raise ValueError(
            f"`blocks` must share their leading axes, but have {sorted(leading)}."
        )
    partition, block = next(iter(checked.items()))
    shape = (*block.shape[:-2], math.factorial(sum(partition)))
    limits.check_result(shape, block, "Transform some of the functions at a time.")
    return synthesize(jax.tree.map(checks.to_parameter, checked))


@jax.jit(static_argnums=1)
def _transform(values: Array, n: int) -> list[Array]:
    plan, batch = _plan(n), values.shape[:-1]
    rows = values.astype(checks.float_dtype(values)).reshape(-1, values.shape[-1]).T
    rows = _reorder(rows, plan.first)
    for level in plan.levels:
        rows = _multiply(level, _reorder(rows, level.order), "sij,sjc->sic")
    entries = _reorder(rows, plan.last).T
    dimensions = [dimension(partition) for partition in partitions(n)]
    blocks = lax.split(entries, [d * d for d in dimensions], axis=1)
    return [b.reshape(*batch, d, d) for b, d in zip(blocks, dimensions, strict=True)]


@jax.jit
def synthesize(blocks: dict[Partition, Array]) -> Array:
    """`inverse_transform` of checked blocks: the transposed levels, in reverse."""
    some, block = next(iter(blocks.items()))
    n, batch, dtype = sum(some), block.shape[:-2], checks.float_dtype(blocks)
    plan, size = _plan(n), math.factorial(n)

    def entries(partition: Partition) -> Array:
        d = dimension(partition)
        block = blocks.get(partition, jnp.zeros((*batch, d, d), dtype))
        return (block.astype(dtype) * (d / size)).reshape(-1, d * d)

    rows = jnp.concatenate([entries(partition) for partition in partitions(n)], 1).T
    rows = _reorder(rows, _undo(plan.last))
    for level in reversed(plan.levels):
        rows = _reorder(_multiply(level, rows, "sji,sjc->sic"), _undo(level.order))
    return _reorder(rows, _undo(plan.first)).T.reshape(*batch, size)


def _reorder(rows: Array, order: Indices) -> Array:
    """Cuts the array into as many rows as `order` has, and takes them in that order."""
    rows = rows.reshape(len(order), rows.size // len(order))
    return take_rows(rows, jnp.asarray(order))


def _undo(order: Indices) -> Indices:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse


def _multiply(level: _Level, rows: Array, subscripts: str) -> Array:
    width = rows.size // len(level.order)
    shapes = [
        (*matrices.shape[:2], columns * width)
        for matrices, columns in zip(level.matrices, level.columns, strict=True)
    ]
    stretches = lax.split(rows.ravel(), [math.prod(shape) for shape in shapes])
    products = [
        jnp.einsum(
            subscripts,
            matrices.astype(rows.dtype),
            stretch.reshape(shape),
            precision=lax.Precision.HIGHEST,
        ).ravel()
        for matrices, stretch, shape in zip(
            level.matrices, stretches, shapes, strict=True
        )
    ]
    return jnp.concatenate(products)


@functools.cache
def _plan(n: int) -> _Plan:
    places: dict[Partition, Indices] = {(1,): np.zeros((1, 1), np.int32)}
    levels = []
    for k in range(2, n + 1):
        level, places = _level(k, places)
        levels.append(level)
    dense = min(n, _DENSE_ITEMS) - 1
    last = np.concatenate([places[partition].ravel() for partition in partitions(n)])
    return _Plan(_by_cosets(n), [_merge(levels[:dense]), *levels[dense:]], last)


def _by_cosets(n: int) -> Indices:
    """The permutations, by each letter's place among those before it, in turn."""
    columns = symmetric_group.elements(n)
    number = np.zeros(columns.shape[1], np.int32)
    for k in range(1, n):
        number *= k + 1
        number += (columns[:k] < columns[k]).sum(axis=0, dtype=np.int8)
    return _undo(number)


def _level(
    k: int, below: dict[Partition, Indices]
) -> tuple[_Level, dict[Partition, Indices]]:
    """The step from S_(k-1) to S_k. `below`, and the result, map entries to rows."""
    # For each μ, the λ above it, each with its cycles' columns at μ.
    above: dict[Partition, list[tuple[Partition, slice, Matrices]]] = {
        mu: [] for mu in below
    }
    places = {}
    for partition in partitions(k):
        cycles, stop = _cycles(partition), 0
        places[partition] = np.empty(cycles.shape[:2], np.int32)
        for _, mu in branches(partition):
            at = slice(stop, stop := stop + len(below[mu]))
            above[mu].append((partition, at, cycles[:, at].reshape(len(cycles), -1)))

    order, matrices, dimensions, row = [], [], [], 0
    for d, group in itertools.groupby(sorted(below, key=dimension), dimension):
        shapes = list(group)
        dimensions.append(d)
        matrices.append(
            np.stack([np.vstack([part for *_, part in above[mu]]) for mu in shapes])
        )
        for mu in shapes:
            cosets = np.arange(k, dtype=np.int32)[:, None]
            order.append((below[mu][:, None, :] * k + cosets).ravel())
            for partition, at, part in above[mu]:
                rows = np.arange(row, row := row + len(part) * d)
                places[partition][:, at] = rows.reshape(-1, d)
    return _Level(np.concatenate(order), matrices, dimensions), places


def _cycles(partition: Partition) -> Matrices:
    """`(d, d, k)`: ρ of the cycle that takes the last letter down to each place."""
    cycles = [np.eye(dimension(partition))]
    for diagonal, off_diagonal, partner in zip(
        *(part[::-1] for part in swaps(partition)), strict=True
    ):
        cycle = cycles[-1]
        cycles.append(
            diagonal[:, None] * cycle + off_diagonal[:, None] * cycle[partner]
        )
    return np.stack(cycles[::-1], axis=-1)


def _merge(levels: list[_Level]) -> _Level:
    """The first few levels as one, found by running them on an identity matrix."""
    size = math.factorial(len(levels) + 1)
    rows: npt.NDArray[Any] = np.eye(size)
    for order, matrices, columns in levels:
        rows = rows.reshape(len(order), -1)[order]
        sizes = [m[..., 0].size * c for m, c in zip(matrices, columns, strict=True)]
        stretches = np.split(rows, np.cumsum(sizes)[:-1])
        rows = np.concatenate(
            [
                (m @ stretch.reshape(*m.shape[:2], -1)).ravel()
                for m, stretch in zip(matrices, stretches, strict=True)
            ]
        )
    return _Level(np.arange(size, dtype=np.int32), [rows.reshape(1, size, size)], [1])
