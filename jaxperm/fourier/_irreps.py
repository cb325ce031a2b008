"""The irreducible representations of S_n, in Young's orthogonal form."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax

from jaxperm._base.choices import choose
from jaxperm._base.steps import by_platform, ceil_div, in_parts, map_rows, on_cpu
from jaxperm._base.xla import keep_threads, take_rows, vary_with
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.partitions import Partition, as_partition, dimension
from jaxperm._orders.permutations import as_permutations
from jaxperm.fourier._partitions import branches

_MOST_ITEMS = 256
_MOST_ITEMS_TIMES_DIMENSION = 2**16
# On an accelerator, which would idle through a longer chain of steps.
_MOST_SWAPS_IN_TURN = 64


class Swaps(NamedTuple):
    """The matrices of the swaps (k, k + 1), as `(n - 1, d)` arrays.

    Row t of swap k holds `diagonal[k, t]` in column t, `off_diagonal[k, t]` in column
    `partner[k, t]`, and nothing else.
    """

    diagonal: npt.NDArray[np.float64]
    off_diagonal: npt.NDArray[np.float64]
    partner: npt.NDArray[np.int32]


def irrep(p: ArrayLike, partition: Sequence[int]) -> Array:
    """The matrix ρ(p) of an irreducible representation, in Young's orthogonal form.

    It is orthogonal, and ρ(compose(p, q)) = ρ(p) ρ(q). Its dimension d is the number
    of standard tableaux of the partition's shape. They are in last-letter order, so ρ
    is block diagonal on the permutations that fix n - 1. A matrix costs O(n² d²).

    Args:
      p: permutations of 0, ..., n - 1, `(..., n)`, with n ≤ 256.
      partition: a partition of n, static under `jit`, with n · d ≤ 65,536. That
        admits all of them up to n = 11, and (n - 2, 1, 1) up to n = 51.

    Returns:
      Floats, `(..., d, d)`. Under `jit`, NaN for a row that is no permutation.

    Examples:
      >>> with jnp.printoptions(precision=2):
      ...     print(jaxperm.fourier.irrep([0, 2, 1], (2, 1)))
      [[-0.5   0.87]
       [ 0.87  0.5 ]]

    References:
      Diaconis, Group representations in probability and statistics, 1988.
    """
    p = doors.samples(p, "p", by_order=False)
    n = p.shape[-1]
    if n > _MOST_ITEMS:
        raise ValueError(f"`p` must have at most {_MOST_ITEMS} items, but has {n}.")
    shape = as_partition(partition, "`partition`", n)
    check_dimension(shape, "partition")
    d, advice = dimension(shape), "`spectral_kernel` gives inner products without them."
    limits.check_result((*p.shape[:-1], d, d), p, advice)
    return _irrep(*as_permutations(p, "p"), shape)


def check_dimension(partition: Partition, name: str) -> None:
    n, d = sum(partition), dimension(partition)
    if n * d > _MOST_ITEMS_TIMES_DIMENSION:
        raise ValueError(
            f"`{name}` is too large: {partition} has dimension {d:,}, and at n = {n} "
            f"that must be at most {_MOST_ITEMS_TIMES_DIMENSION // n:,}."
        )


@jax.jit(static_argnums=2)
def _irrep(p: Array, valid: Array, partition: Partition) -> Array:
    identity = jnp.eye(dimension(partition), dtype=checks.float_dtype())
    flat = matrices(p.reshape(-1, p.shape[-1]), partition, identity)
    shaped = flat.reshape(*valid.shape, *flat.shape[1:])
    return jnp.where(valid[..., None, None], shaped, jnp.nan)


def matrices(p: Array, partition: Partition, right: Array) -> Array:
    """ρ(p) @ right for `(m, n)` permutations, one adjacent swap at a time.

    The swaps build p as an insertion sort would: each item in turn moves down to its
    place among the earlier ones.
    """
    (m, n), (d, width), dtype = p.shape, right.shape, right.dtype
    if n == 1 or m == 0:
        return jnp.broadcast_to(right, (m, d, width))
    rule = swaps(partition)
    diagonal, off_diagonal = (jnp.asarray(a[..., None], dtype) for a in rule[:2])
    partner = jnp.asarray(rule.partner)
    earlier = np.tri(n, k=-1, dtype=bool)[None]
    places = ((p[:, None, :] < p[:, :, None]) & earlier).sum(axis=-1, dtype=jnp.int32)
    item, distance = np.tril_indices(n, -1)
    steps = np.stack([item, item - 1 - distance], axis=1).astype(np.int32)

    def apply(steps: Array, place: Array, start: Array) -> Array:
        """`start`, after these swaps, for each sample of `(samples, n)` places."""
        # The matrices stand side by side, so that a swap copies long rows.
        width = start.shape[1]
        place = jnp.repeat(place.T, width, axis=1)

        def swap(rows: Array, step: Array) -> tuple[Array, None]:
            item, k = step[0], keep_threads(step[1])
            swapped = diagonal[k] * rows + off_diagonal[k] * take_rows(rows, partner[k])
            return jnp.where(place[item][None] <= k, swapped, rows), None

        rows = jnp.tile(start, place.shape[1] // width)
        rows, _ = lax.scan(swap, vary_with(rows, place), steps)
        return rows.reshape(d, -1, width).swapaxes(0, 1)

    def in_turn(samples: Array) -> Array:
        return apply(jnp.asarray(steps), take_rows(places, samples), right)

    def in_stretches(samples: Array) -> Array:
        """Takes stretches of the swaps side by side, and multiplies their matrices."""
        # No place is at most -1, so the padding swaps nothing.
        parts = in_parts(jnp.asarray(steps), ceil_div(len(steps), stretches), fill=-1)
        own = functools.partial(
            apply, place=take_rows(places, samples), start=jnp.eye(d, dtype=dtype)
        )
        products = jax.vmap(own)(parts)
        multiply = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)
        while len(products) > 1:
            pairs = len(products) // 2 * 2
            joined = multiply(products[1:pairs:2], products[:pairs:2])
            products = jnp.concatenate([joined, products[pairs:]])
        return multiply(products[0], jnp.broadcast_to(right, (len(samples), d, width)))

    stretches = ceil_div(len(steps), choose("swaps_in_turn", _MOST_SWAPS_IN_TURN))

    def run(is_serial: bool) -> Array:
        if is_serial:
            return map_rows(in_turn, m, 32 * right.size)
        return map_rows(in_stretches, m, 16 * stretches * d * d)

    return by_platform(run, lambda: on_cpu() or stretches == 1)


def swaps(partition: Partition) -> Swaps:
    """Young's rule, from the axial distance of k and k + 1 in each tableau."""
    rows, contents = _tableaux(partition)
    n, d = rows.shape
    number = {tableau.tobytes(): t for t, tableau in enumerate(rows.T)}
    partner = np.empty((n - 1, d), np.int32)
    for k in range(n - 1):
        swapped = rows.copy()
        swapped[[k, k + 1]] = rows[[k + 1, k]]
        # A swap that leaves no standard tableau has nothing off the diagonal.
        partner[k] = [number.get(s.tobytes(), t) for t, s in enumerate(swapped.T)]
    diagonal = 1 / np.diff(contents, axis=0)
    return Swaps(diagonal, np.sqrt(1 - diagonal**2), partner)


def _tableaux(partition: Partition) -> npt.NDArray[Any]:
    """The row, and the column less the row, of each letter: `(2, n, d)`."""
    # From the last letter back, which sorts the tableaux by it.
    partial: list[tuple[Partition, list[tuple[int, int]]]] = [(partition, [])]
    branch = functools.cache(branches)
    for _ in range(sum(partition)):
        partial = [
            (rest, [(row, shape[row] - 1 - row), *boxes])
            for shape, boxes in partial
            for row, rest in branch(shape)
        ]
    return np.array([boxes for _, boxes in partial]).T
