"""From sums over pairs to the numbers in a Gram.

_native/core/statistics.h has the formulas for exact counts too, and must round alike.
"""

from typing import Literal, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxperm._pairs.count import digits

# In the order of `Statistic` in that header. The score is n_c - n_d.
Statistic = Literal[
    "concordant",
    "discordant",
    "score",
    "tau-a",
    "tau-b",
    "distance",
    "normalized distance",
]
INTEGERS = ("concordant", "discordant")


def from_counts(
    counts: digits.Counts, statistic: Statistic, n: int, dtype: DTypeLike
) -> Array:
    """A `(b, m, p)` Gram of samples with n items. Only `INTEGERS` use `untied`."""
    score, untied, x_untied, y_untied = counts
    if statistic in INTEGERS:
        sign = 1 if statistic == "concordant" else -1
        return digits.halve_to_integer(cast(Array, untied) + sign * score, dtype)
    if statistic == "tau-b":
        return cosine(*(digits.to_float(c, dtype) for c in (score, x_untied, y_untied)))
    if statistic in ("score", "tau-a"):
        gram = digits.to_float(score, dtype)
    else:
        gram = (
            digits.to_float(x_untied[:, :, None] + y_untied[:, None] - 2 * score, dtype)
            / 4
        )
    return gram if statistic in ("score", "distance") else fraction_of_pairs(gram, n)


def mark_nan(gram: Array, x_has_nan: Array, y_has_nan: Array) -> Array:
    """Fills the rows and columns of flagged samples with NaN, or -1 for integers."""
    mark = jnp.nan if jnp.issubdtype(gram.dtype, jnp.floating) else -1
    return jnp.where(x_has_nan[..., :, None] | y_has_nan[..., None, :], mark, gram)


def cosine(gram: Array, x_squared: Array, y_squared: Array) -> Array:
    """gram / √(x_squared · y_squared), within [-1, 1] and NaN for a zero vector."""
    return paired_cosine(gram, x_squared[..., :, None], y_squared[..., None, :])


def paired_cosine(gram: Array, x_squared: Array, y_squared: Array) -> Array:
    """The same for arrays that broadcast together."""
    x_scale, y_scale = (jnp.where(s > 0, s, 1) ** -0.5 for s in (x_squared, y_squared))
    ratio = gram * (x_scale * y_scale)
    # Rounding must not keep a sample from matching itself exactly.
    same = (jnp.abs(gram) == x_squared) & (x_squared == y_squared)
    ratio = fix_rounding(ratio, jnp.where(same, jnp.sign(gram), jnp.clip(ratio, -1, 1)))
    return jnp.where((x_squared > 0) & (y_squared > 0), ratio, jnp.nan)


@jax.custom_jvp
def fix_rounding(value: Array, corrected: Array) -> Array:
    """Returns `corrected`, a rounding away from `value`, with `value`'s derivatives."""
    return corrected


fix_rounding.defjvp(lambda primals, tangents: (fix_rounding(*primals), tangents[0]))


def fraction_of_pairs(count: Array, n: int) -> Array:
    """`count` divided by n(n - 1)/2; NaN if there is no pair."""
    return fraction_of(count, jnp.asarray(n * (n - 1) / 2, count.dtype))


def fraction_of(count: Array, pairs: Array) -> Array:
    """`count / pairs`, within [-1, 1]; NaN if there is no pair."""
    # A product with the reciprocal may not give exactly ±1.
    share = count * (1 / jnp.maximum(pairs, 1))
    whole = jnp.abs(count) == pairs
    share = fix_rounding(share, jnp.where(whole, jnp.sign(count), share.clip(-1, 1)))
    return jnp.where(pairs > 0, share, jnp.nan)
