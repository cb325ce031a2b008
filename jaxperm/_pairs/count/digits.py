"""Exact counts of pairs, without 64-bit integers.

A count is an int32 array with a last axis of digits: one while sums of four counts
fit, and otherwise two, `(high, low)` in base 2**24. Counts add, subtract and scale
by small integers as plain arrays do. A low digit can hold the sum of 127 counts.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

MAX_ITEMS_FOR_ONE_DIGIT = 2**15
MAX_ITEMS = 2**27 - 1
_BITS = 24
_BASE = 2**_BITS
_TERMS_PER_CARRY = 32


class Counts(NamedTuple):
    """What every counting algorithm returns, for x `(b, m, n)` and y `(b, p, n)`.

    Attributes:
      score: `(b, m, p, digits)`, concordant minus discordant pairs.
      untied: likewise, concordant plus discordant pairs; `None` unless asked for.
      x_untied: `(b, m, digits)`, the pairs that each x orders, S(x, x).
      y_untied: `(b, p, digits)`, the same for y.
    """

    score: Array
    untied: Array | None
    x_untied: Array
    y_untied: Array


def num_pairs(n: int) -> int:
    return n * (n - 1) // 2


def pair_at(number: Array, n: int) -> tuple[Array, Array]:
    """The items of a pair, counting round a circle at a distance of 1, 2, and so on."""
    return number % n, (number % n + number // n + 1) % n


def num_digits(n: int) -> int:
    return 1 if n <= MAX_ITEMS_FOR_ONE_DIGIT else 2


def constant(value: int, n: int) -> Array:
    """`value` as a count over `n` items."""
    digits = [value] if n <= MAX_ITEMS_FOR_ONE_DIGIT else divmod(value, _BASE)
    return jnp.asarray(digits, jnp.int32)


def total(values: Array, n: int) -> Array:
    """The sum of int32 `values` over their first axis, as a count over `n` items."""
    if n <= MAX_ITEMS_FOR_ONE_DIGIT:
        return values.sum(axis=0, dtype=jnp.int32)[..., None]
    high, low = values >> _BITS, values & (_BASE - 1)
    while len(low) > 1:
        padding = [(0, -len(low) % _TERMS_PER_CARRY)] + [(0, 0)] * (low.ndim - 1)
        high, low = (
            jnp.pad(digit, padding)
            .reshape(-1, _TERMS_PER_CARRY, *digit.shape[1:])
            .sum(axis=1, dtype=jnp.int32)
            for digit in (high, low)
        )
        high, low = _carry(high, low)
    return jnp.stack([high[0], low[0]], axis=-1)


def to_float(count: Array, dtype: DTypeLike) -> Array:
    """Rounds a count once, at the end."""
    if count.shape[-1] == 1:
        return count[..., 0].astype(dtype)
    high, low = _carry(count[..., 0], count[..., 1])
    return high.astype(dtype) * _BASE + low.astype(dtype)


def halve_to_integer(count: Array, dtype: DTypeLike) -> Array:
    """Half of an even count. Only the half has to fit `dtype`."""
    half = count[..., -1].astype(dtype) >> 1
    if count.shape[-1] == 1:
        return half
    return count[..., 0].astype(dtype) * (_BASE // 2) + half


def _carry(high: Array, low: Array) -> tuple[Array, Array]:
    return high + (low >> _BITS), low & (_BASE - 1)
