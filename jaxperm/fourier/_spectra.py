"""Right-invariant kernels and their spectra."""

import functools
import math
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.choices import choose
from jaxperm._base.pairing import pairable
from jaxperm._base.steps import ceil_div, even_size, sum_over
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.partitions import Partition, as_blocks
from jaxperm._kernels.operands import Operands
from jaxperm._orders import symmetric_group
from jaxperm._pairs.statistics import fix_rounding
from jaxperm.fourier._irreps import check_dimension, matrices
from jaxperm.fourier._transform import synthesize, transform

# Beyond this, 1/n! leaves the range of float32.
_MOST_ITEMS = 32
# Relative to the range of the values; wide enough for a kernel in bfloat16 products.
_INVARIANCE_TOLERANCE = 1e-2
# How far two values that should be equal may differ, in units of the last place.
_ROUNDINGS = 64
_ENTRIES_PER_STEP = 2**24


def spectrum(
    kernel: Callable[[Array, Array], ArrayLike], n: int
) -> dict[Partition, Array]:
    """The `transform` of κ, for a right-invariant kernel k(x, y) = κ(σx σy⁻¹).

    By Bochner's theorem the kernel is positive semidefinite exactly when every block
    is. An eigenvalue of a d × d block is one of the Gram over all of S_n, d times
    over. The cost is one n! × 2 Gram and a transform, and the result is
    differentiable in whatever `kernel` closes over.

    Args:
      kernel: maps `(m, n)` and `(p, n)` integer permutations to their `(m, p)` Gram.
      n: the number of items, at most 9, static under `jit`.

    Returns:
      A `(d, d)` block for each of `partitions(n)`.

    Raises:
      ValueError: if renaming the items in a cycle changes the kernel by over 1% of
        the range of its values. Under `jit`, the blocks are then NaN.

    Examples:
      >>> blocks = jaxperm.fourier.spectrum(jaxperm.kendall, 4)
      >>> [shape for shape, block in blocks.items() if abs(block).max() > 1e-4]
      [(3, 1), (2, 1, 1)]
    """
    if not callable(kernel):
        raise TypeError(f"`kernel` must be a function k(x, y), but is {kernel!r}.")
    n = checks.as_count(n, "n")
    if n > symmetric_group.MOST_ITEMS:
        raise ValueError(
            f"`n` must be at most {symmetric_group.MOST_ITEMS}, but is {n}."
        )
    group, renaming = symmetric_group.elements(n), np.roll(np.arange(n), 1)
    x, y = (
        checks.to_device(np.array(a, int)) for a in (group.T, [np.arange(n), renaming])
    )
    gram = checks.as_array(kernel(x, y), "kernel(x, y)")
    if gram.shape != (len(x), 2):
        raise ValueError(
            f"`kernel` must give the ({len(x)}, 2) Gram of ({len(x)}, {n}) and "
            f"(2, {n}) samples, but gave shape {gram.shape}."
        )
    values, varies = _compare(
        checks.to_parameter(gram),
        checks.to_device(symmetric_group.numbers(group[renaming])),
    )
    checks.raise_if(
        varies, "`kernel` is not right-invariant: renaming the items changes it."
    )
    return transform(values)


@jax.jit
def _compare(gram: Array, renamed: Array) -> tuple[Array, Array]:
    """κ, and whether the second column shows that the kernel is not right-invariant."""
    gram = gram.astype(checks.float_dtype(gram))
    change = jnp.abs(gram[renamed, 1] - gram[:, 0]).max()
    rounding = _ROUNDINGS * jnp.finfo(gram.dtype).eps * jnp.abs(gram).max()
    varies = change > _INVARIANCE_TOLERANCE * jnp.ptp(gram) + rounding
    return gram[:, 0] * jnp.where(varies, jnp.nan, 1), varies


def spectral_kernel(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    blocks: Mapping[Partition, ArrayLike],
    descending: bool = False,
    paired: bool = False,
) -> Array:
    """The kernel with this `spectrum`: Σ_λ d_λ ⟨blocks[λ] ρ_λ(σy), ρ_λ(σx)⟩ / n!.

    It is right-invariant and differentiable in the blocks. It is symmetric or positive
    semidefinite exactly when they all are, so learn a factor A and pass A @ A.T. With
    D = Σ d² over the given blocks, a sample costs O(n² D) and an entry O(D). Up to
    n = 9, one `inverse_transform` and O(n²) an entry take over where that is faster.

    Args:
      x: scores or ranks without ties, `(n,)` or `(m, n)`, with n ≤ 32.
      y: `(n,)` or `(p, n)`; by default, `x`.
      blocks: a `(d, d)` array for some or all partitions of n, each within the limit
        of `irrep`. The others count as zero.
      descending: whether position 0 goes to the largest value, not the smallest.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats shaped as `jnp.inner(x, y)`. NaN for a sample with NaN and, under `jit`,
      for one with ties.

    Examples:
      >>> blocks = {(2, 1): 3 * jnp.eye(2)}  # The fixed points of σx σy⁻¹, less 1.
      >>> k = jaxperm.fourier.spectral_kernel([0, 1, 2], [1, 2, 0], blocks=blocks)
      >>> print(f"{k:.4f}")
      -1.0000
    """
    x, y = doors.pair(x, y, paired=paired)
    checked = {}
    for partition, block in as_blocks(blocks, _MOST_ITEMS, x.shape[-1]).items():
        check_dimension(partition, "blocks")
        checked[partition] = _as_matrix(block, f"blocks[{partition}]")
    operands = Operands.of(x, y, checked, descending=descending, paired=paired)
    symmetric_group.refuse_ties(operands.x, operands.y)
    return _spectral_kernel(operands, checked)


def _as_matrix(block: checks.AnyArray, name: str) -> Array:
    if block.ndim != 2:
        raise ValueError(
            f"`{name}` must be one matrix, but has shape {block.shape}. Use "
            "`jax.vmap` for further axes."
        )
    matrix = checks.to_parameter(block)
    # On the host, since `as_finite` would compile for each block's shape.
    if not isinstance(matrix, jax.core.Tracer):
        checks.raise_if(
            ~np.isfinite(checks.on_host(matrix)), f"`{name}` must be finite."
        )
    return matrix


def _working_size(operands: Operands, blocks: dict[Partition, Array]) -> int:
    samples = sum(side.shape[0] for side in operands.rows if side)
    return operands.working_size() + samples * max(b.size for b in blocks.values())


@jax.jit
@pairable
@bounded_under_vmap(_working_size)
def _spectral_kernel(operands: Operands, blocks: dict[Partition, Array]) -> Array:
    blocks = jax.tree.map(lambda block: block.astype(operands.dtype), blocks)
    left, right = operands.each(symmetric_group.permutations)
    (x, x_tied), (y, y_tied) = left, right or left
    entries = sum(block.size for block in blocks.values())
    if choose("spectral_by_table", _prefers_table(len(x), len(y), operands.n, entries)):
        gram = symmetric_group.gram_from_table(synthesize(blocks), x, y)
    else:
        parts = (
            _of_one_block(x, None if right is None else y, *item)
            for item in blocks.items()
        )
        gram = functools.reduce(jnp.add, parts)
    if right is None:
        gram = fix_rounding(
            gram, jnp.where(_are_symmetric(blocks), (gram + gram.T) / 2, gram)
        )
    return operands.finish(symmetric_group.mark_ties(gram, x_tied, y_tied))


def _prefers_table(m: int, p: int, n: int, entries: int) -> bool:
    """Whether κ over the whole group costs less than each sample's matrices do."""
    # Nanoseconds on a CPU.
    table = 60 * math.factorial(n) + 5 * m * p
    direct = entries * ((m + p) * n * n / 4 + 0.03 * m * p)
    return n <= symmetric_group.MOST_ITEMS and table < direct


def _of_one_block(
    x: Array, y: Array | None, partition: Partition, block: Array
) -> Array:
    """The block's part of the Gram, summed over a few columns of ρ at a time."""
    d, n = len(block), x.shape[-1]
    samples = x if y is None else jnp.concatenate([x, y])
    most = choose("spectral_columns", _ENTRIES_PER_STEP // max(len(samples) * d, 1))
    width = even_size(d, most)

    def term(columns: Array) -> Array:
        # Columns past the last are zero, and add nothing.
        basis = jax.nn.one_hot(columns, d, dtype=block.dtype, axis=0)
        rho = matrices(samples, partition, basis)
        weighted = jnp.einsum(
            "ab,pbc->pac",
            block * (d / math.factorial(n)),
            rho if y is None else rho[len(x) :],
            precision=lax.Precision.HIGHEST,
        )
        return jnp.einsum(
            "mac,pac->mp", rho[: len(x)], weighted, precision=lax.Precision.HIGHEST
        )

    columns = jnp.arange(ceil_div(d, width) * width, dtype=jnp.int32)
    return sum_over(term, columns.reshape(-1, width))


def _are_symmetric(blocks: dict[Partition, Array]) -> Array:
    """Whether all blocks are symmetric, to within the rounding of the largest."""
    entries, mirrored = (
        jnp.concatenate([block.ravel(order) for block in blocks.values()])
        for order in "CF"
    )
    rounding = jnp.finfo(entries.dtype).eps * jnp.abs(entries).max()
    return jnp.abs(entries - mirrored).max() <= _ROUNDINGS * rounding
