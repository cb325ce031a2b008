"""The mean and the median of sorted rows, position by position."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh

from jaxperm._base.floats import from_keys
from jaxperm._base.rows import over_rows
from jaxperm._base.sums import weighted_sum
from jaxperm._base.xla import gather_rows
from jaxperm._inputs.checks import AnyArray, is_traced, to_device
from jaxperm._inputs.orders import Orders, to_orders
from jaxperm._native import bridge
from jaxperm._orders.targets import interpolate, places_like, stretch
from jaxperm._sorting.rows import sort_values
from jaxperm._sorting.sort import argsort


@jax.jit
def mean_of_sorted(values: Array, weight: Array) -> Array:
    """Sorts each row of `(m, n)` values, and gives their weighted mean."""
    _, options = Orders(values).for_native()
    result = jax.ShapeDtypeStruct(values.shape[1:], values.dtype)
    return bridge.call("mean_quantiles", options, result, _mean_in_jax, values, weight)


def median_of_sorted(rows: Array, weight: AnyArray, mesh: Mesh | None = None) -> Array:
    """The weighted median of sorted rows. On a mesh, rows and weights are split."""
    if mesh is not None:
        return _median_on_mesh(rows, weight, mesh)
    equal = not is_traced(weight) and (weight == weight[0]).all()
    return _median(rows) if equal else _weighted_median(rows, to_device(weight))


def _stretched(rows: Array) -> tuple[Array, Array]:
    """Stretches each sorted row's values over its NaN. Also flags the rows with any."""
    n = rows.shape[1]

    def fill() -> Array:
        count = (~jnp.isnan(rows)).sum(axis=1, keepdims=True, dtype=jnp.int32)
        places = stretch(places_like(rows, rows.dtype), n, count)
        return interpolate(jnp.where(jnp.isnan(rows), 0, rows), places, count)

    filled = lax.cond(jnp.isnan(rows[:, -1]).any(), fill, lambda: rows)
    return filled, ~jnp.isnan(rows[:, 0])


def _mean_in_jax(values: Array, weight: Array) -> Array:
    rows, present = _stretched(sort_values(values, values.dtype))
    weight = weight * present.astype(weight.dtype)
    rows = jnp.where((weight[:, None] == 0) & jnp.isinf(rows), 0, rows)
    return weighted_sum(weight, rows) / weight.sum()


@jax.jit
def _median(rows: Array) -> Array:
    rows, present = _stretched(rows)
    columns = sort_values(jnp.where(present[:, None], rows, jnp.nan).T, rows.dtype)
    count = present.sum()
    return columns[:, (count - 1) // 2] / 2 + columns[:, count // 2] / 2


@jax.jit
def _weighted_median(rows: Array, weight: Array) -> Array:
    rows, present = _stretched(rows)
    weight = lax.stop_gradient(weight) * present.astype(weight.dtype)
    order = argsort(rows.T)
    through = weight[order].cumsum(axis=1)
    half = through[:, -1:] / 2
    # Weights such as 0.1 split evenly only up to rounding.
    margin = 4 * jnp.finfo(weight.dtype).eps * half
    low, high = (
        gather_rows(rows.T, gather_rows(order, past.argmax(axis=1, keepdims=True)))
        for past in (through >= half - margin, through > half + margin)
    )
    return jnp.where(half > 0, low / 2 + high / 2, jnp.nan)[:, 0]


@jax.jit(static_argnums=2)
def _median_on_mesh(rows: Array, weight: Array, mesh: Mesh) -> Array:
    """The median without moving a row. The rows that count must have no NaN.

    Each round fixes one bit of the lower and upper medians, from 2n sums of weights.
    """

    def local(own: tuple[Array, Array]) -> Array:
        rows, weight = own
        (keys,) = to_orders(rows).sort_keys()
        limits = jnp.iinfo(keys.dtype)
        half = lax.psum(weight.sum(), mesh.axis_names) / 2
        margin = 4 * jnp.finfo(weight.dtype).eps * half

        def fix(bit: Array, found: Array) -> Array:
            # The first addition wraps, and so decides the sign.
            trial = found + (jnp.ones((), keys.dtype) << (limits.bits - 1 - bit))
            below = jnp.where(keys[None] < trial[:, None], weight[None, :, None], 0)
            low, high = lax.psum(below.sum(axis=1), mesh.axis_names)
            short = jnp.stack([low < half - margin, high <= half + margin])
            return jnp.where(short, trial, found)

        least = jnp.full((2, keys.shape[1]), limits.min, keys.dtype)
        first, last = (jnp.asarray(bit, keys.dtype) for bit in (0, limits.bits))
        low, high = from_keys(lax.fori_loop(first, last, fix, least), rows.dtype)
        return low / 2 + high / 2

    return over_rows(local, mesh, (rows, weight))
