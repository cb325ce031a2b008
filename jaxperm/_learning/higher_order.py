"""The learned Kendall model as a bilinear one, on the positions of each item."""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.choices import choose
from jaxperm._base.pytrees import pytree
from jaxperm._base.steps import map_rows, sum_rows
from jaxperm._base.xla import dot, inner, take_rows
from jaxperm._learning.problem import ITEMS, look_up_for
from jaxperm._orders.targets import neighbours
from jaxperm._pairs.products import symmetrized

_MOST_STORED_FEATURES = 2**26


@pytree
@dataclasses.dataclass(frozen=True)
class HigherOrder:
    """⟨Π⊗Π, vec(U) vec(β)ᵀ⟩, or the same with Π⊗Π⊗Π."""

    l2: Array
    triangular: bool = dataclasses.field(metadata={"static": True})

    @staticmethod
    def scores(u: Array, beta: Array, rows: Array) -> Array:
        """Σ β[i, j] U[σ(i), σ(j)], a few rows at a time."""

        def some(numbers: Array) -> Array:
            return dot(embed(u, take_rows(rows, numbers)), beta.ravel())

        return map_rows(some, len(rows), 16 * u.size)

    def features(self, side: int, other: Array, rows: Array) -> Array | None:
        if len(rows) * other.size > choose("stored_features", _MOST_STORED_FEATURES):
            return None
        if side == ITEMS:
            return embed(other, rows)
        return map_rows(
            lambda some: _by_position(other, rows[some]), len(rows), 256 * other.size
        )

    def penalty(self, u: Array) -> Array:
        return self.l2 / 2 * jnp.sum(u**2)

    def curvatures(self, u: Array) -> tuple[Array, Array]:
        return self.l2, self.l2

    def project(self, u: Array) -> Array:
        return self.restrict(u)

    def restrict(self, u: Array) -> Array:
        return upper(u) if self.triangular else u

    def largest_multiple(self, u: Array) -> float:
        return jnp.inf


def rising_cells(n: int, order: int) -> Array:
    """Flags for a < b, or for a < b < c."""
    axes = jnp.indices((n,) * order, jnp.int32)
    return (axes[:-1] < axes[1:]).all(axis=0)


@jax.jit
def upper(u: Array) -> Array:
    return jnp.where(rising_cells(len(u), u.ndim), u, 0)


def embed(u: Array, rows: Array) -> Array:
    """U[σ(i), σ(j)] for each of `(m, n)` rows, flattened. Real σ interpolate."""
    if jnp.issubdtype(rows.dtype, jnp.integer):
        return _entries(u, rows, rows)

    def interpolated(positions: Array) -> Array:
        table = u
        for _ in range(u.ndim):
            low, high = (
                jnp.moveaxis(table[place], 0, -1)
                * lax.broadcast(share, (1,) * (u.ndim - 1))
                for place, share in neighbours(positions, len(u))
            )
            table = low + high
        return table.ravel()

    return jax.vmap(interpolated)(rows)


def gram(u: Array, x: Array, y: Array | None) -> Array:
    """The inner products of `embed`, a few first items at a time."""
    n = len(u)
    terms = max(len(x) + (0 if y is None else len(y)), 1) * u.size // n

    def product(items: Array) -> Array:
        left = _entries(u, x[:, items], x)
        right = left if y is None else _entries(u, y[:, items], y)
        left = jnp.where(jnp.repeat(items < n, u.size // n)[None], left, 0)
        return inner(left, right)

    total = sum_rows(product, n, 128 * terms)
    return symmetrized(total).gram if y is None else total


def _by_position(beta: Array, rows: Array) -> Array:
    """The transpose of `embed`. It moves whole slices, an axis at a time."""
    (m, n), width = rows.shape, beta.size // len(beta)
    places = rows.astype(jnp.uint32) + n * jnp.arange(m, dtype=jnp.uint32)[:, None]
    cells = jnp.broadcast_to(beta, (m, *beta.shape))
    for _ in range(beta.ndim):
        slices = cells.reshape(m * n, width)
        sums = (
            jnp.zeros_like(slices)
            .at[places.ravel()]
            .add(slices, mode="promise_in_bounds")
        )
        cells = sums.reshape(m, n, width).swapaxes(1, 2)
    return cells.reshape(m, beta.size)


def _entries(u: Array, first: Array, rows: Array) -> Array:
    """U at the positions `first`, `(m, k)`, on one axis and `rows` on the others."""
    (m, n), cells = rows.shape, first.astype(jnp.uint32)
    for _ in range(u.ndim - 1):
        cells = cells.reshape(m, math.prod(cells.shape[1:]), 1) * n
        cells += rows[:, None].astype(jnp.uint32)
    # Flattened only afterwards, or XLA divides to find each index.
    return look_up_for(rows)(u.ravel(), cells).reshape(m, math.prod(cells.shape[1:]))
