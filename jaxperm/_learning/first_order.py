"""SUQUAN as a bilinear model, on samples that are already sorted."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.pytrees import pytree
from jaxperm._base.steps import map_rows
from jaxperm._base.xla import dot, look_up, take_rows
from jaxperm._learning.problem import ITEMS, look_up_for
from jaxperm._orders.isotonic import fit_row
from jaxperm._orders.targets import group_means
from jaxperm._sorting.rows import TiedGroups


@pytree
@dataclasses.dataclass(frozen=True)
class FirstOrder:
    """⟨Π, f wᵀ⟩, with f non-decreasing and mean(f²) ≤ 1."""

    l2: Array
    roughness: Array | None

    @staticmethod
    def scores(f: Array, w: Array, rows: TiedGroups) -> Array:
        values = group_means(f, rows.start, rows.stop, look_up_for(rows.start))
        return dot(values, w)

    def features(self, side: int, other: Array, rows: TiedGroups) -> Array:
        if side == ITEMS:
            return group_means(other, rows.start, rows.stop)

        def some(numbers: Array) -> Array:
            start, stop, first = (take_rows(a, numbers) for a in rows[:3])
            shares = other[None] / (stop - start).astype(other.dtype)
            # One flat scatter and gather are quicker than a batch of them.
            row = n * lax.broadcasted_iota(jnp.uint32, start.shape, 0)
            start, first = (row + a.astype(jnp.uint32) for a in (start, first))
            sums = jnp.zeros_like(shares, shape=shares.size)
            sums = sums.at[start.ravel()].add(shares.ravel(), mode="promise_in_bounds")
            return look_up(sums, first)

        m, n = rows.start.shape
        # A scatter is quick only if it and its indices stay in the nearest cache.
        return map_rows(some, m, 256 * n)

    def penalty(self, f: Array) -> Array:
        if self.roughness is None:
            return jnp.zeros((), f.dtype)
        return self.roughness * jnp.sum(jnp.diff(f) ** 2)

    def curvatures(self, f: Array) -> tuple[Array | float, Array | float]:
        if self.roughness is None:
            return 0.0, 0.0
        # The bias absorbs a constant shift of f, so no gradient points that way.
        return 8 * self.roughness / f.size**2, 8 * self.roughness

    def project(self, f: Array) -> Array:
        return project_into_ball(fit_row(f, None))

    def restrict(self, f: Array) -> Array:
        return f

    def largest_multiple(self, f: Array) -> Array:
        return lax.rsqrt(jnp.mean(f**2))


@jax.jit
def project_into_ball(f: Array) -> Array:
    """The nearest vector with mean(f²) ≤ 1."""
    # Scaling first keeps the squares within range.
    largest = lax.stop_gradient(jnp.maximum(jnp.abs(f).max(), 1))
    square = jnp.mean((f / largest) ** 2)
    outside = square * largest**2 > 1
    return jnp.where(outside, f / largest / jnp.sqrt(jnp.where(outside, square, 1)), f)
