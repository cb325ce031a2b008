"""The learned Kendall model as a bilinear one, on the positions of each item."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._learning.problem import ITEMS, Face
from jaxperm._learning.sorting import sum_at
from jaxperm._learning.targets import look_up
from jaxperm._pairs.products import of_itself
from jaxperm._pairs.tiles import even_size, map_in_steps
from jaxperm._pairs.windows import sum_over

MOST_STORED_FEATURES = 2**26
TERMS_PER_STEP = 2**20


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class HigherOrder:
    """⟨Π⊗Π, vec(U) vec(β)ᵀ⟩, or the same with Π⊗Π⊗Π."""

    l2: Array
    triangular: bool = dataclasses.field(metadata={"static": True})

    @staticmethod
    def scores(u: Array, beta: Array, rows: Array) -> Array:
        """Σ β[i, j] U[σ(i), σ(j)], a few rows at a time."""

        def some(rows: Array) -> Array:
            return jnp.dot(
                embed(u, rows), beta.ravel(), precision=lax.Precision.HIGHEST
            )

        if len(rows) * u.size <= TERMS_PER_STEP:
            return some(rows)
        step = jax.checkpoint(lambda numbers: some(rows[numbers]), prevent_cse=False)
        return map_in_steps(
            step, len(rows), even_size(len(rows), TERMS_PER_STEP // u.size)
        )

    def features(self, side: int, other: Array, rows: Array) -> Array | None:
        if len(rows) * other.size > MOST_STORED_FEATURES:
            return None
        if side == ITEMS:
            return embed(other, rows)
        cells = _cells(rows, other.ndim)
        return sum_at(cells, jnp.broadcast_to(other.ravel(), cells.shape))

    def penalty(self, u: Array) -> Array:
        return self.l2 / 2 * jnp.sum(u**2)

    def curvatures(self, u: Array) -> tuple[Array, Array]:
        return self.l2, self.l2

    def project(self, u: Array) -> Array:
        return self.restrict(u)

    def restrict(self, u: Array) -> Array:
        return upper(u) if self.triangular else u

    def face(self, u: Array) -> Face:
        def along(vectors: Array) -> Array:
            return vectors * self.restrict(jnp.ones_like(u)).reshape(1, -1)

        return Face(self.project(u).ravel(), along, 0.0, lambda v, c: v / (c + self.l2))

    def room(self, u: Array) -> float:
        return jnp.inf


def rising_cells(n: int, order: int) -> Array:
    """Flags for a < b, or for a < b < c."""
    axes = jnp.indices((n,) * order, jnp.int32)
    return (axes[:-1] < axes[1:]).all(axis=0)


def upper(u: Array) -> Array:
    return jnp.where(rising_cells(len(u), u.ndim), u, 0)


def embed(u: Array, rows: Array) -> Array:
    """U[σ(i), σ(j)] for each of `(m, n)` rows, flattened."""
    return look_up(u.ravel(), _cells(rows, u.ndim))


def gram(u: Array, x: Array, y: Array | None) -> Array:
    """The inner products of `embed`, one first item at a time."""
    n = len(u)

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def product(item: Array) -> Array:
        def part(rows: Array) -> Array:
            first = rows[:, item, None].astype(jnp.uint32) * n ** (u.ndim - 1)
            return look_up(u.ravel(), first + _cells(rows, u.ndim - 1))

        left = part(x)
        right = left if y is None else part(y)
        return jnp.inner(left, right, precision=lax.Precision.HIGHEST)

    total = sum_over(product, jnp.arange(n))
    return of_itself(total).gram if y is None else total


def _cells(rows: Array, order: int) -> Array:
    """For each tuple of items, the place in the flattened U of their positions."""
    (m, n), rows = rows.shape, rows.astype(jnp.uint32)

    def extend(cells: Array, _: int) -> Array:
        return (cells[:, :, None] * n + rows[:, None, :]).reshape(m, cells.shape[1] * n)

    return functools.reduce(extend, range(order - 1), rows)
