"""The top singular vector of a matrix that is known only by its products."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._dot import dot
from jaxperm._learning.problem import ITEMS, POSITIONS, Model, Rows
from jaxperm._learning.shards import Shard

_BASIS = 24
_MOST_STEPS = 500
_TOLERANCE = 1e-4


def top_vector(gram: Callable[[Array], Array], like: Array) -> tuple[Array, Array]:
    """The top eigenvector of M Mᵀ by restarted Lanczos steps, and if they converged.

    Args:
      gram: multiplies by M Mᵀ.
      like: an array with the shape and type of the vector.

    Returns:
      A vector of norm 1, or of zeros if M is 0.
    """
    State = tuple[Array, Array, Array, Array, Array, Array]

    def unit(vector: Array) -> Array:
        # In two steps, since the square of a product of four can underflow.
        largest = jnp.abs(vector).max()
        vector = vector / jnp.where(largest > 0, largest, 1)
        return vector / jnp.maximum(jnp.linalg.norm(vector), 1)

    def step(state: State) -> State:
        count, basis, images, residual, _, _ = state
        for _ in range(2):
            residual = unit(residual - dot(dot(basis, residual), basis))
        place = 1 + count % (_BASIS - 1)
        basis = basis.at[place].set(residual)
        images = images.at[place].set(gram(residual.reshape(like.shape)).ravel())
        values, vectors = jnp.linalg.eigh(dot(basis, images.T))
        best, image = dot(vectors[:, -1], basis), dot(vectors[:, -1], images)
        residual = image / jnp.where(values[-1] > 0, values[-1], 1) - best
        converged = (jnp.linalg.norm(residual) <= _TOLERANCE) | ~(values[-1] > 0)
        basis, images = (
            jnp.where(place == _BASIS - 1, jnp.zeros_like(rows).at[0].set(kept), rows)
            for rows, kept in ((basis, best), (images, image))
        )
        return count + 1, basis, images, residual, unit(image), converged

    # A start with no pattern is orthogonal to nothing that data would give.
    start = jnp.sin(jnp.arange(1, like.size + 1, dtype=like.dtype) ** 1.5)
    blank = jnp.zeros((_BASIS, like.size), like.dtype)
    *_, vector, converged = lax.while_loop(
        lambda state: ~state[-1] & (state[0] < _MOST_STEPS),
        step,
        (jnp.int32(0), blank, blank, start, start, jnp.bool_(False)),
    )
    return vector.reshape(like.shape), converged


def discriminating_factor(
    labels: Shard, rows: Rows, model: Model, usual: Array
) -> tuple[Array, Array]:
    """The top singular vector, on positions, of the embeddings' covariance with y.

    For two classes, that covariance is a multiple of the difference of their means.
    The vector has the norm of `usual` and points its way. If the covariance is 0, it
    is `usual`.
    """
    centred = labels.y - labels.mean(labels.y)
    # Twice, since the mean of large targets is rounded.
    contrast = labels.weight * (centred - labels.mean(centred))
    size = labels.total(jnp.abs(contrast).sum())
    contrast /= jnp.maximum(size, jnp.finfo(contrast.dtype).tiny)

    def form(positions: Array, items: Array) -> Array:
        scores = model.scores(*labels.own((model.restrict(positions), items)), rows)
        return labels.total(jnp.sum(contrast * scores))

    def gram(positions: Array) -> Array:
        items = jax.grad(form, ITEMS)(positions, usual)
        return jax.grad(form, POSITIONS)(usual, items)

    vector, converged = top_vector(gram, usual)
    vector *= jnp.where(jnp.sum(vector * usual) < 0, -1, 1) * jnp.linalg.norm(usual)
    return jnp.where(vector.any(), vector, usual), converged
