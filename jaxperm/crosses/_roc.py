"""The one sorted sum behind every AUC."""

import jax.numpy as jnp
from jax import Array, lax


def gini(keys: Array, ones: Array, zeros: Array, order: Array | None = None) -> Array:
    """2·AUC - 1 for `(V,)` integer scores that hold these masses of the two classes.

    Integer masses are accumulated exactly. `order` is an argsort of the keys, if there
    is one already.
    """
    size = len(keys)
    place = jnp.arange(size, dtype=jnp.int32)
    if order is None:
        # An integer key with one payload is the only quick sort that XLA has on a CPU.
        keys, order = lax.sort((keys, place), num_keys=1, is_stable=False)
    else:
        keys = keys[order]
    block = number_runs(keys)
    starts = jnp.full(size + 1, size, jnp.int32).at[block].min(place)
    before = jnp.pad(jnp.cumsum(zeros[order], dtype=zeros.dtype), (1, 0))
    lead = before[starts[block]] - (before[-1] - before[starts[block + 1]])
    dtype = ones.dtype if jnp.issubdtype(ones.dtype, jnp.floating) else float
    ones = ones[order].astype(dtype)
    value = (ones * divide(lead.astype(dtype), before[-1].astype(dtype))).sum()
    value = value / ones.sum()
    # Rounding must not leave the range, nor clipping touch the derivative.
    return value + lax.stop_gradient(value.clip(-1, 1) - value)


def number_runs(*keys: Array) -> Array:
    """0, 1, 2, ... for the runs of rows in which none of `keys` changes."""
    changes = jnp.stack([key[1:] != key[:-1] for key in keys]).any(axis=0)
    return jnp.cumsum(jnp.pad(changes, (1, 0)), dtype=jnp.int32)


def ratio_keys(ones: Array, zeros: Array) -> Array:
    """Integers in the order of `ones / zeros`, for floats that are not negative."""
    ratio = jnp.abs(lax.stop_gradient(ones) / lax.stop_gradient(zeros))
    return lax.bitcast_convert_type(ratio, f"int{8 * ratio.itemsize}")


def divide(values: Array, total: Array) -> Array:
    """A quotient that is exactly ±1 where it should be.

    XLA divides by a scalar through its reciprocal, which can miss.
    """
    quotient = values / total
    whole = (jnp.abs(values) == total) & (total > 0)
    return quotient + lax.stop_gradient(
        jnp.where(whole, jnp.sign(values) - quotient, 0)
    )
