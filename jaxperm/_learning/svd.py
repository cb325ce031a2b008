"""The top singular vector of a matrix that is known only by its products."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxperm._inputs.labels import Labels
from jaxperm._learning.problem import ITEMS, POSITIONS, Model, Rows

_MOST_STEPS = 500
_TOLERANCE = 1e-4


def top_vector(gram: Callable[[Array], Array], like: Array) -> tuple[Array, Array]:
    """The top eigenvector of M Mᵀ, of norm 1, and whether it has converged.

    L-BFGS maximises the Rayleigh quotient, whose line search has a closed form. A step
    takes one product, where `lobpcg_standard` takes four for as many steps.

    Args:
      gram: multiplies by M Mᵀ. If M is 0, so is the result.
      like: an array with the shape and type of the vector.
    """
    State = tuple[Array, Array, Array, optax.OptState, Array]
    optimizer = optax.scale_by_lbfgs()

    def step(state: State) -> State:
        count, vector, image, inner, _ = state
        quotient = jnp.sum(vector * image)
        residual = vector - image / quotient
        with jax.numpy_dtype_promotion("standard"):
            direction, inner = optimizer.update(residual, inner, vector)
        direction = _unit(direction - jnp.sum(direction * vector) * vector)
        other = gram(direction)
        # The best rotation in the plane of the two.
        spread = quotient - jnp.sum(direction * other)
        angle = jnp.arctan2(2 * jnp.sum(vector * other), spread) / 2
        converged = ~(jnp.sum(residual**2) > _TOLERANCE**2)
        turned = (
            jnp.cos(angle) * vector + jnp.sin(angle) * direction,
            jnp.cos(angle) * image + jnp.sin(angle) * other,
        )
        vector, image = optax.tree.where(converged, (vector, image), turned)
        return count + 1, vector, image, inner, converged

    # A start with no pattern is orthogonal to nothing that data would give.
    start = _unit(jnp.sin(jnp.arange(1, like.size + 1, dtype=like.dtype) ** 1.5))
    start = start.reshape(like.shape)
    _, _, image, _, converged = lax.while_loop(
        lambda state: ~state[-1] & (state[0] < _MOST_STEPS),
        step,
        (jnp.int32(0), start, gram(start), optimizer.init(start), jnp.bool_(False)),
    )
    return _unit(image), converged


def _unit(vector: Array) -> Array:
    # In two steps, since the square of a product of four can underflow.
    largest = jnp.abs(vector).max()
    vector = vector / jnp.where(largest > 0, largest, 1)
    return vector / jnp.maximum(jnp.linalg.norm(vector.ravel()), 1)


def discriminating_factor(
    labels: Labels, rows: Rows, model: Model, usual: Array
) -> tuple[Array, Array]:
    """The top singular vector, on positions, of the embeddings' covariance with y.

    For two classes, that covariance is a multiple of the difference of their means.
    The vector has the norm of `usual`, and a positive inner product with it. If the
    covariance is 0, it is `usual`.
    """
    centred = labels.y - labels.mean(labels.y)
    # Twice, since the mean of large targets is rounded.
    contrast = labels.weights * (centred - labels.mean(centred))
    size = labels.sum(jnp.abs(contrast).sum())
    contrast /= jnp.maximum(size, jnp.finfo(contrast.dtype).tiny)

    def form(positions: Array, items: Array) -> Array:
        scores = model.scores(
            *labels.per_device((model.restrict(positions), items)), rows
        )
        return labels.sum(jnp.sum(contrast * scores))

    def gram(positions: Array) -> Array:
        items = jax.grad(form, ITEMS)(positions, usual)
        return jax.grad(form, POSITIONS)(usual, items)

    vector, converged = top_vector(gram, usual)
    vector *= jnp.where(jnp.sum(vector * usual) < 0, -1, 1) * jnp.linalg.norm(usual)
    return jnp.where(vector.any(), vector, usual), converged
