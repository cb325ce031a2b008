"""Pair counts as a product of int8 sign matrices, which matrix units do exactly."""

import jax.numpy as jnp
from jax import Array

from jaxperm._keys import Orders
from jaxperm._pairs import products, wide


def count(x: Orders, y: Orders | None, untied: bool, window_size: int) -> wide.Counts:
    """Counts pairs for x `(b, m, n)` and y `(b, p, n)`, with 2 ≤ n ≤ 2**15."""
    keys = x.keys, None if y is None else y.keys
    score, x_untied, y_untied = (
        sums[..., None] for sums in products.gram(_sign, *keys, window_size)
    )
    both = (
        products.gram(_differ, *keys, window_size).gram[..., None] if untied else None
    )
    return wide.Counts(score, both, x_untied, y_untied)


def _sign(first: Array, second: Array) -> Array:
    return (first < second).astype(jnp.int8) - (first > second).astype(jnp.int8)


def _differ(first: Array, second: Array) -> Array:
    return (first != second).astype(jnp.int8)
