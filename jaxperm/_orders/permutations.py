"""The group operations on 0-based integer permutations."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.xla import positions_like, scatter_rows
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike

_ADVICE = "`to_permutation` makes permutations from scores or any ranks."


def is_permutation(p: ArrayLike) -> Array:
    """Whether each row holds every one of 0, ..., n - 1, in O(n).

    Args:
      p: integers, `(..., n)`.

    Returns:
      Booleans, `(...)`.

    Examples:
      >>> print(jaxperm.is_permutation([[2, 0, 1], [1, 2, 3]]))
      [ True False]
    """
    return _is_permutation(checks.as_indices(p, "p", _ADVICE))


def inverse(p: ArrayLike) -> Array:
    """The permutation q with q[p[i]] = i, in O(n).

    It turns positions by item into items by position, and back.

    Args:
      p: permutations of 0, ..., n - 1, `(..., n)`.

    Returns:
      Integers, `(..., n)`. Under `jit`, a row that is no permutation is all -1.

    Examples:
      >>> print(jaxperm.inverse([2, 0, 1]))
      [1 2 0]
    """
    return _inverse(*as_permutations(p, "p"))


def compose(p: ArrayLike, q: ArrayLike) -> Array:
    """The permutation that applies q and then p: p[q[i]] at i, in O(n).

    Args:
      p: permutations of 0, ..., n - 1, `(..., n)`.
      q: the same. The leading axes of the two broadcast.

    Returns:
      Integers, `(..., n)`. Under `jit`, a row is all -1 if either is no permutation.

    Examples:
      >>> print(jaxperm.compose([2, 0, 1], [1, 0, 2]))
      [0 2 1]
    """
    (p, p_valid), (q, q_valid) = as_permutations(p, "p"), as_permutations(q, "q")
    checks.check_same_items(p=p, q=q)
    try:
        shape = jnp.broadcast_shapes(p.shape, q.shape)
    except ValueError as error:
        raise ValueError(
            f"`p` and `q` have shapes {p.shape} and {q.shape}, which do not broadcast."
        ) from error
    limits.check_result(shape, p, "Compose some of the rows at a time.")
    return _compose(p, q, p_valid, q_valid)


def as_permutations(value: ArrayLike, name: str) -> tuple[Array, Array]:
    """The rows, and which are permutations: all of them, unless they are traced."""
    p = checks.as_indices(value, name, _ADVICE)
    valid = _is_permutation(p)
    checks.raise_if(
        ~valid,
        f"`{name}` must hold permutations of 0..{p.shape[-1] - 1}. {_ADVICE}",
    )
    return p, valid


@jax.jit
def _is_permutation(p: Array) -> Array:
    def covers(p: Array) -> Array:
        seen = jnp.zeros_like(p, bool)
        return seen.at[p].set(True, mode="drop", wrap_negative_indices=False).all()

    return jnp.vectorize(covers, signature="(n)->()")(p)


@jax.jit
def _inverse(p: Array, valid: Array) -> Array:
    inverses = scatter_rows(p, positions_like(p))
    return jnp.where(valid[..., None], inverses, -1).astype(int)


@jax.jit
def _compose(p: Array, q: Array, p_valid: Array, q_valid: Array) -> Array:
    p, q, p_valid, q_valid = jnp.broadcast_arrays(
        p, q, p_valid[..., None], q_valid[..., None]
    )
    composed = jnp.take_along_axis(p, q, axis=-1)
    return jnp.where(p_valid & q_valid, composed, -1).astype(int)
