"""Tells the Gram of some samples with themselves from what is mistaken for one."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._inputs import checks
from jaxperm._inputs.checks import AnyArray

MOST_ROWS = 2**16
# The asymmetry that rounding explains: shares of the entries' range, and of their size.
_SHARE_OF_RANGE, _SHARE_OF_SIZE = 1e-2, 1e-4


def check(gram: AnyArray, weights: AnyArray, name: str) -> Array:
    """Raises unless the rows with weight make a Gram; if it is traced, says so."""
    if checks.would_narrow(gram):
        gram = checks.as_floats(gram, checks.float_dtype())
    arrays = map(checks.to_device, (gram, weights))
    is_bad, not_finite, asymmetric, like_distances = _faults(*arrays)
    checks.raise_if(not_finite, f"`{name}` holds NaN or infinity. Drop those samples.")
    checks.raise_if(
        asymmetric,
        f"`{name}` is far from symmetric, so it is no Gram of some samples with "
        "themselves. Pass `kernel(x)`, with rows and columns in one order.",
    )
    checks.raise_if(
        like_distances,
        f"`{name}` has a zero diagonal and no negative entry, so it holds distances "
        "and is no kernel. Pass a kernel, such as `mallows`, or the distances negated.",
    )
    return is_bad


def is_asymmetric(gram: Any) -> Any:
    """Whether the Gram of some samples with themselves is clearly not symmetric."""
    is_float = jnp.issubdtype(gram.dtype, jnp.floating)
    share = max(float(jnp.finfo(gram.dtype).eps) if is_float else 0, _SHARE_OF_SIZE)
    gram = gram if is_float and gram.dtype.itemsize >= 4 else gram.astype("float32")
    rounding = _SHARE_OF_RANGE * (gram.max() - gram.min()) + share * abs(gram).max()
    return abs(gram - gram.T).max() > rounding


@jax.jit
def _faults(gram: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    counted = weights > 0
    # A sample that counts stands in for the others, which keeps the range as it is.
    first = counted.argmax()
    gram = jnp.where(counted[:, None] & counted[None], gram, gram[first, first])
    not_finite, asymmetric = ~jnp.isfinite(gram).all(), is_asymmetric(gram)
    gram = gram.astype(checks.float_dtype(gram))
    # A computed distance from a sample to itself is seldom exactly 0.
    zero = _SHARE_OF_RANGE * gram.max()
    like_distances = (gram > -zero).all() & (abs(gram.diagonal()) < zero).all()
    is_bad = not_finite | asymmetric | like_distances
    return is_bad, not_finite, asymmetric, like_distances
