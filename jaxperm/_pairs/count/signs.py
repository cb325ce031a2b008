"""Pair counts as a product of int8 sign matrices, which matrix units do exactly."""

import jax.numpy as jnp
from jax import Array

from jaxperm._base.steps import on_cpu, step_bytes
from jaxperm._inputs.orders import Orders
from jaxperm._pairs import products
from jaxperm._pairs.count import digits
from jaxperm._sorting.sort import keys_of


def count(x: Orders, y: Orders | None, untied: bool) -> digits.Counts:
    """Counts pairs for x `(b, m, n)` and y `(b, p, n)`, with 2 ≤ n ≤ 2**15."""
    keys = keys_of(x), y and keys_of(y)
    window = step_bytes() // (16 if on_cpu() else 4)

    def sums(embed: products.Embed) -> list[Array]:
        parts = products.gram(embed, *keys, window=window, most_slots=window)
        return [part[..., None] for part in parts]

    score, x_untied, y_untied = sums(lambda a, b: [sign(a, b)])
    both = sums(lambda a, b: [(a != b).astype(jnp.int8)])[0] if untied else None
    return digits.Counts(score, both, x_untied, y_untied)


def sign(first: Array, second: Array) -> Array:
    """The sign of `second - first` as int8, with no subtraction to overflow."""
    return (first < second).astype(jnp.int8) - (first > second).astype(jnp.int8)
