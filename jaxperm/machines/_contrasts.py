"""For pairs of items, Σ contrast[s] · sign(x[s, j] - x[s, i]) over the samples s.

`ranks` are `(m, n)` int32. Each function must be called inside `on_each_platform`.
"""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.floats import exponent, power_of_two
from jaxperm._base.steps import even_size, on_cpu, step_bytes
from jaxperm._base.xla import keep_threads, vary_with
from jaxperm._native import bridge
from jaxperm._pairs.tiles import Tiling


class Units(NamedTuple):
    """A contrast in whole units, whose sums are exact.

    Attributes:
      weights: `(m,)` integers.
      size: the worth of a unit; NaN for bad input.
      noise: in units. A sum within it counts as 0, since its sign decides a vote.
    """

    weights: Array
    size: Array
    noise: Array

    @classmethod
    def of(cls, contrast: Array) -> Self:
        limits, total = jnp.finfo(contrast.dtype), jnp.abs(contrast).sum()
        e = exponent(total) - (limits.bits - 2)
        size, per_unit = (power_of_two(k, total.dtype) for k in (e, -e))
        weights = jnp.round(contrast * per_unit)
        exact = (contrast % 1 == 0).all() & (jnp.abs(contrast).max() * limits.eps < 1)
        noise = jnp.abs(contrast - weights * size).sum()
        noise += jnp.where(exact, 0, 8 * limits.eps * total)
        return cls(
            weights.astype(f"int{limits.bits}"), size + 0 * total, noise * per_unit
        )


def contrasts(left: Array, right: Array, units: Units) -> Array:
    """The sums, in units, for items i from `(m, a)` ranks and j from `(m, b)` ones."""
    operands = left, right, units.weights
    if on_cpu() and units.weights.dtype == jnp.int32:
        like = jax.ShapeDtypeStruct((left.shape[1], right.shape[1]), jnp.int32)
        sums = bridge.call("votes", [], like, _sum_in_turn, *operands)
    elif on_cpu():
        sums = _sum_in_turn(*operands)
    else:  # An accelerator sums the terms as it makes them, and stores none.
        sums = jax.vmap(_term)(*operands).sum(axis=0, dtype=units.weights.dtype)
    sums = sums.astype(units.size.dtype)
    return jnp.where(jnp.abs(sums) > units.noise, sums, 0)


def _term(left: Array, right: Array, weight: Array) -> Array:
    return weight * _signs(left, right).astype(weight.dtype)


def _sum_in_turn(*samples: Array) -> Array:
    # One sample at a time: XLA vectorises this, but not a reduction or a longer sum.
    zeros = jnp.zeros((samples[0].shape[1], samples[1].shape[1]), samples[2].dtype)
    return lax.scan(
        lambda total, one: (total + _term(*one), None),
        vary_with(zeros, *samples),
        samples,
    )[0]


def row_maxima(ranks: Array, units: Units) -> Array:
    """For each item i, the greatest sum over j, itself included."""
    size, corners = _tiles(ranks.shape[1])

    def visit(best: Array, corner: Array) -> tuple[Array, None]:
        # The last tiles overlap their neighbours, which does not change a maximum.
        i, j = jnp.minimum(corner, len(best) - size)
        left, right = (lax.dynamic_slice_in_dim(ranks, k, size, 1) for k in (i, j))
        sums = contrasts(left, right, units)
        for k, found in ((i, sums.max(axis=1)), (j, -sums.min(axis=0))):
            found = jnp.maximum(found, lax.dynamic_slice_in_dim(best, k, size))
            best = lax.dynamic_update_slice_in_dim(best, found, k, 0)
        return best, None

    return lax.scan(
        visit,
        vary_with(jnp.zeros_like(ranks[0], units.size.dtype), units.size),
        corners,
    )[0]


def total_votes(ranks: Array, units: Units, new: Array) -> Array:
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
        sides = jnp.sign(contrasts(left, right, units))
        sides = jnp.where((first < second) & (second < n), sides, 0)
        if on_cpu():
            votes = lax.map(
                lambda pair: jnp.vdot(
                    sides, _signs(*pair), precision=lax.Precision.HIGHEST
                ),
                (new_left, new_right),
            )
        else:
            # In integers, or XLA would make it a matrix product and store its terms.
            agree = (sides[None] * jax.vmap(_signs)(new_left, new_right)).astype(
                jnp.int32
            )
            votes = agree.sum(axis=(1, 2), dtype=jnp.int32).astype(new.dtype)
        return total + votes, None

    zeros = vary_with(jnp.zeros(len(new), new.dtype), ranks, units.size, new)
    # NaN marks bad input, and stays.
    return lax.scan(visit, zeros, corners)[0] + 0 * units.size


def _tiles(n: int) -> tuple[int, Array]:
    """The side of the square tiles that cover i ≤ j, and their first items."""
    size = even_size(n, math.isqrt(step_bytes() // (112 if on_cpu() else 16)))
    strips = Tiling(1, (n, n), (size, size), symmetric=True).strips()
    return size, size * jnp.stack(strips, axis=1)


def _signs(left: Array, right: Array) -> Array:
    return jnp.clip(right[None] - left[:, None], -1, 1)
