"""The entries of a batch of Grams as a flat list of pairs of samples."""

import jax.numpy as jnp
from jax import Array, lax

from jaxperm._pairs import wide


def rectangle(batch: int, m: int, p: int) -> tuple[Array, Array]:
    """The numbers of the two samples of each entry; those of y follow those of x."""
    gram, i, j = jnp.indices((batch, m, p), jnp.int32)
    return (gram * m + i).ravel(), (batch * m + gram * p + j).ravel()


def circle(batch: int, m: int) -> tuple[Array, Array]:
    """As `rectangle` for k(x): each i ≠ j once, by their gap round a circle."""
    gram, shift, i = jnp.indices((batch, m // 2, m), jnp.int32)
    j = i + shift + 1
    first, second = (
        lax.collapse(gram * m + k, 1)[:, : wide.num_pairs(m)].ravel()
        for k in (i, jnp.where(j < m, j, j - m))
    )
    return first, second


def from_circle(counts: Array, diagonal: Array) -> Array:
    """Symmetric `(b, m, m, digits)` Grams, from the pairs of `circle`."""
    batch, m, digits = diagonal.shape
    counts = counts.reshape(batch, -1, digits)
    i, j = jnp.indices((m, m), jnp.int32)
    low, high = jnp.minimum(i, j), jnp.maximum(i, j)
    gap = jnp.maximum(high - low, 1)
    pair = jnp.where(2 * gap <= m, (gap - 1) * m + low, (m - gap - 1) * m + high)
    return jnp.where((i == j)[None, :, :, None], diagonal[:, :, None], counts[:, pair])
