"""For pairs of items, Σ contrast[s] · sign(x[s, j] - x[s, i]) over the samples s.

`ranks` are `(m, n)` floats that differ by at least 1 unless they tie.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.choices import choose
from jaxperm._base.steps import ceil_div, even_size
from jaxperm._base.xla import keep_threads, vary_with

_TILE = 384


def contrasts(left: Array, right: Array, contrast: Array) -> Array:
    """The sums for items i from `(m, a)` ranks and j from `(m, b)` ones, `(a, b)`.

    They are summed as integers. A sum within rounding error of 0 becomes 0, since its
    sign decides a vote.
    """
    limits, size = jnp.finfo(contrast.dtype), jnp.abs(contrast).sum()
    unit = jnp.ldexp(jnp.ones_like(size), jnp.frexp(size)[1] - (limits.bits - 2))
    units = jnp.round(contrast / unit)
    exact = (contrast % 1 == 0).all() & (jnp.abs(contrast).max() * limits.eps < 1)
    noise = jnp.abs(contrast - units * unit).sum() + jnp.where(
        exact, 0, 8 * limits.eps * size
    )

    # One sample at a time: XLA vectorises this, but not a reduction or a longer sum.
    def add(total: Array, sample: tuple[Array, Array, Array]) -> tuple[Array, None]:
        a, b, weight = sample
        return total + (weight * _signs(a, b)).astype(total.dtype), None

    zeros = jnp.zeros((left.shape[1], right.shape[1]), f"int{limits.bits}")
    samples = left, right, units
    sums = (
        lax.scan(add, vary_with(zeros, *samples), samples)[0].astype(size.dtype) * unit
    )
    # NaN in the contrast marks bad input, and stays.
    return sums * (jnp.abs(sums) > noise).astype(size.dtype) + 0 * size


def row_maxima(ranks: Array, contrast: Array) -> Array:
    """For each item i, the greatest sum over j, itself included."""
    size, corners = _tiles(ranks.shape[1])

    def visit(best: Array, corner: Array) -> tuple[Array, None]:
        # The last tiles overlap their neighbours, which does not change a maximum.
        i, j = jnp.minimum(corner, len(best) - size)
        left, right = (lax.dynamic_slice_in_dim(ranks, k, size, 1) for k in (i, j))
        sums = contrasts(left, right, contrast)
        for k, found in ((i, sums.max(axis=1)), (j, -sums.min(axis=0))):
            found = jnp.maximum(found, lax.dynamic_slice_in_dim(best, k, size))
            best = lax.dynamic_update_slice_in_dim(best, found, k, 0)
        return best, None

    return lax.scan(visit, vary_with(jnp.zeros_like(ranks[0]), contrast), corners)[0]


def total_votes(ranks: Array, contrast: Array, new: Array) -> Array:
    """For `(p, n)` new ranks, Σ sign(sum) · sign(new[j] - new[i]) over i < j."""
    n = ranks.shape[1]
    size, corners = _tiles(n)
    ranks, new = (jnp.pad(a, [(0, 0), (0, -n % size)]) for a in (ranks, new))
    offsets = jnp.arange(size, dtype=jnp.int32)

    def visit(total: Array, corner: Array) -> tuple[Array, None]:
        i, j = keep_threads(corner[0]), corner[1]
        left, right, new_left, new_right = (
            lax.dynamic_slice_in_dim(a, k, size, 1)
            for a in (ranks, new)
            for k in (i, j)
        )
        first, second = (i + offsets)[:, None], (j + offsets)[None]
        sides = jnp.sign(contrasts(left, right, contrast))
        sides = jnp.where((first < second) & (second < n), sides, 0)

        def count(pair: tuple[Array, Array]) -> Array:
            return jnp.vdot(sides, _signs(*pair), precision=lax.Precision.HIGHEST)

        return total + lax.map(count, (new_left, new_right)), None

    zeros = vary_with(jnp.zeros(len(new), new.dtype), ranks, contrast, new)
    return lax.scan(visit, zeros, corners)[0]


def _tiles(n: int) -> tuple[int, Array]:
    """The side of the square tiles that cover i ≤ j, and their first items."""
    size = even_size(n, choose("vote_tile", _TILE))
    corners = np.stack(np.triu_indices(ceil_div(n, size)), axis=1) * size
    return size, jnp.asarray(corners, jnp.int32)


def _signs(left: Array, right: Array) -> Array:
    return jnp.clip(right[None] - left[:, None], -1, 1)
