"""Which fold holds each row."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm._inputs import checks
from jaxperm._inputs.checks import AnyArray, ArrayLike
from jaxperm._inputs.labels import Classes


def as_folds(
    folds: ArrayLike, key: Array | None, classes: Classes
) -> tuple[AnyArray, int | None]:
    """Each row's fold from 0 on, and the number of folds unless that is traced."""
    if checks.as_array(folds, "folds").ndim == 0:
        count = _at_least_two(checks.as_count(folds, "folds"))
        fewest = [
            (classes.counted & c).sum() for c in (classes.positive, ~classes.positive)
        ]
        checks.raise_if(
            (fewest[0] < count) | (fewest[1] < count),
            f"`folds` is {count}, but one class of `y` has fewer rows than that.",
        )
        arguments = jax.device_put((classes.positive, classes.counted, count))
        return _assign_folds(*arguments, key), count
    given = checks.as_column(folds, "folds", len(classes.positive))
    if not jnp.issubdtype(given.dtype, jnp.integer):
        raise TypeError(f"`folds` must hold integers, but has dtype {given.dtype}.")
    checks.raise_if(given < 0, "`folds` must not be negative.")
    if checks.is_traced(given):
        return given.clip(max=min(len(given), jnp.iinfo(given.dtype).max)), None
    names, numbers = np.unique(given, return_inverse=True)
    if not checks.is_traced(classes.positive, classes.counted):
        for members in (classes.positive, ~classes.positive):
            rows = np.bincount(numbers[classes.counted & members], minlength=len(names))
            checks.raise_if(
                rows == 0,
                f"Fold {names[rows.argmin()]} of `folds` does not hold both classes.",
            )
    return numbers.astype(np.int32), _at_least_two(len(names))


def _at_least_two(count: int) -> int:
    if count < 2:
        raise ValueError(f"`folds` must make at least 2 folds, but makes {count}.")
    return count


@jax.jit
def _assign_folds(
    positive: Array, counted: Array, count: int, key: Array | None
) -> Array:
    """Assigns each class's rows to the folds in turn, which stratifies with no sort.

    Every round starts at a scrambled fold, so that no period in the rows lines up
    with the folds.
    """
    ones, zeros = (
        jnp.cumsum(counted & c, dtype=jnp.int32) for c in (positive, ~positive)
    )
    turn, offset = jnp.divmod(jnp.where(positive, ones, zeros) - 1, jnp.int32(count))
    mixed = (2 * turn + positive.astype(jnp.int32)).astype(jnp.uint32)
    if key is not None:
        mixed += jax.random.bits(key, dtype=jnp.uint32)
    for _ in range(3):
        mixed *= jnp.uint32(2654435769)  # 2**32 divided by the golden ratio.
        mixed ^= mixed >> 15
    return (offset + (mixed >> 1).astype(jnp.int32) % jnp.int32(count)) % jnp.int32(
        count
    )
