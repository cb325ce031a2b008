"""Isotonic regression: by pooling on a CPU, and by splitting on accelerators.

Both take positive weights, or zero weights on values that copy a neighbour. Both give
the fit, and for each value the number of its pool.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.steps import by_platform, on_cpu
from jaxperm._base.sums import spread, sum_by, tally
from jaxperm._base.xla import vary_with
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.sample_weights import SampleWeights
from jaxperm._native import bridge


def isotonic_regression(
    y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> Array:
    """The non-decreasing z that minimises Σ sample_weight[i] · (z[i] - y[i])².

    The result is exact: constant on pools, where it is the weighted mean of `y`.
    A CPU pools adjacent violators in O(n). An accelerator splits all pools at once,
    in rounds of O(n) work whose number is typically about log n. Derivatives, in `y`
    and in the weights, cost O(n). For a non-increasing fit, negate `y` and the result.

    Args:
      y: values, `(..., n)`. Each row is fitted alone.
      sample_weight: `(n,)` or the shape of `y`, not negative. A value of weight 0 is
        ignored, and gets the fit of the last value before it that counts, or else of
        the first after it.

    Returns:
      Floats, `(..., n)`; all NaN for a row in which NaN or infinity counts.

    Examples:
      >>> print(jaxperm.isotonic_regression([1.0, 3.0, 2.0, 4.0]))
      [1.  2.5 2.5 4. ]
      >>> print(jaxperm.isotonic_regression([3.0, 1.0], sample_weight=[1, 3]))
      [1.5 1.5]
    """
    alongside = {"sample_weight": sample_weight}
    y = doors.samples(y, "y", by_order=False, alongside=alongside)
    dtype = checks.float_dtype(y)
    weight = None
    if sample_weight is not None:
        weight = SampleWeights.of(sample_weight, y.shape).scaled(dtype)[0]
        weight = checks.to_device(weight)
    return _fit_rows(checks.as_floats(y, dtype), weight)


@jax.jit
def _fit_rows(y: Array, weight: Array | None) -> Array:
    if y.ndim > 1:
        return jax.vmap(_fit_rows)(y, weight)
    result = jax.ShapeDtypeStruct(y.shape, y.dtype)
    return bridge.call("isotonic", [], result, _checked_row, y, weight)


def _checked_row(y: Array, weight: Array | None) -> Array:
    if weight is not None:
        counts = weight > 0
        source = jnp.where(counts, jnp.arange(len(y)), counts.argmax())
        y = y[lax.cummax(source)]
    good = (jnp.isfinite(y) & (weight is None or weight >= 0)).all()
    # Sums must not overflow. A power of two changes no digit.
    room = 2.0 ** (len(y).bit_length() + 2)
    scale = jnp.where(jnp.abs(y).max() > jnp.finfo(y.dtype).max / room, room, 1.0)
    weight = None if weight is None else jnp.where(good, weight, 1)
    fit = fit_row(jnp.where(good, y / scale, 0), weight)
    return jnp.where(good, fit * scale, jnp.nan)


@jax.jit
def fit_pools(y: Array, weight: Array | None) -> tuple[Array, Array]:
    """The fit of one row of finite values, and the pool of each."""
    results = tuple(jax.ShapeDtypeStruct(y.shape, t) for t in (y.dtype, jnp.int32))
    return bridge.call("isotonic", [], results, _fit_in_jax, y, weight)


def _fit_in_jax(y: Array, weight: Array | None) -> tuple[Array, Array]:
    weight = jnp.ones_like(y) if weight is None else weight
    return by_platform(
        lambda cpu: (pool_violators if cpu else split_pools)(y, weight), on_cpu
    )


def fit_row(y: Array, weight: Array | None) -> Array:
    """The same fit, with derivatives."""
    return _pool_means(y, weight, *fit_pools(*lax.stop_gradient((y, weight))))


@jax.custom_jvp
def _pool_means(y: Array, weight: Array | None, fit: Array, pool: Array) -> Array:
    """`fit`, as a function of the data on fixed pools."""
    return fit


@_pool_means.defjvp
def _pool_means_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (y, weight, _, pool), (change, weight_change, _, _) = primals, tangents
    fit, n = _pool_means(*primals), len(y)
    if weight is None:
        mass = tally(pool, None, n).astype(y.dtype)
    else:
        mass = sum_by(pool, weight, n)
        change = weight * change + weight_change * (y - fit)

    def means(values: Array) -> Array:
        return spread(sum_by(pool, values, n) / jnp.where(mass > 0, mass, 1), pool)

    # `means` is linear, but only its derivative can be transposed.
    return fit, jax.jvp(means, [fit], [change])[1]


# Under a plain `vmap`, each step of the loop would copy every stack.
@jax.custom_batching.sequential_vmap  # type: ignore[untyped-decorator]
def pool_violators(y: Array, weight: Array) -> tuple[Array, Array]:
    """Pools adjacent violators on a stack, in at most 2n steps."""
    n = len(y)
    State = tuple[Array, Array, Array, Array, Array, Array]

    def alone(i: Array) -> Array:
        """A pool: its mean, then Σwy and Σw, then the rounding errors of those."""
        value, mass = (lax.dynamic_index_in_dim(v, i, 0, False) for v in (y, weight))
        return jnp.stack([value, value * mass, mass, 0 * mass, 0 * mass])

    def merge(a: Array, b: Array) -> Array:
        sums = a[1:3] + b[1:3]
        share = sums - a[1:3]
        errors = (a[1:3] - (sums - share)) + (b[1:3] - share) + (a[3:] + b[3:])
        moment, mass = sums + errors
        mean = jnp.clip(moment / mass, b[0], a[0])
        mean = jnp.where(b[2] > 0, jnp.where(a[2] > 0, mean, b[0]), a[0])
        return jnp.concatenate([mean[None], sums, errors])

    def step(state: State) -> State:
        i, top, pool, start, pools, starts = state
        # Writing before reading lets XLA update the stacks in place.
        pools = lax.dynamic_update_index_in_dim(pools, pool, top, 0)
        starts = lax.dynamic_update_index_in_dim(starts, start, top, 0)
        below = jnp.maximum(top - 1, 0)
        other = pools[below]
        merges = (top > 0) & ((other[0] > pool[0]) | (other[2] == 0) | (pool[2] == 0))
        return (
            jnp.where(merges, i, i + 1),
            jnp.where(merges, below, top + 1),
            jnp.where(merges, merge(other, pool), alone(i + 1)),
            jnp.where(merges, starts[below], i + 1),
            pools,
            starts,
        )

    zero = jnp.int32(0)
    stacks = jnp.zeros((n, 5), y.dtype), jnp.zeros(n, jnp.int32)
    _, top, _, _, pools, starts = lax.while_loop(
        lambda state: state[0] < n,
        step,
        vary_with((zero, zero, alone(zero), zero, *stacks), y, weight),
    )

    def number(k: Array, i: Array) -> tuple[Array, Array]:
        k = jnp.where((k + 1 < top) & (starts[k + 1] == i), k + 1, k)
        return k, k

    _, pool = lax.scan(number, vary_with(zero, top), jnp.arange(n, dtype=jnp.int32))
    return pools[pool, 0], pool


def split_pools(y: Array, weight: Array) -> tuple[Array, Array]:
    """Cuts every pool where its fit crosses its mean, until none can be cut.

    This is Quickhull on the running sums. Each round shrinks the area left between a
    chord and the hull at least fourfold, so the range of the floats bounds the rounds.
    """
    n = len(y)
    position = jnp.arange(n, dtype=jnp.int32)
    first_that_counts = (weight > 0).argmax().astype(jnp.int32)
    may_open = (jnp.roll(y, 1) < y) & (position > first_that_counts)

    def cut(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        opens, _, _ = state
        start = lax.cummax(jnp.where(opens, position, 0))
        closes = jnp.roll(opens, -1)
        end = lax.cummin(jnp.where(closes, position, n), reverse=True)
        terms = weight[:, None] * jnp.stack([jnp.ones_like(y), y, jnp.abs(y)], axis=1)
        mass, moment, size = _sums_within_pools(terms, opens).T
        mean = moment[end] / mass[end]
        excess = _sums_within_pools((weight * (y - mean))[:, None], opens)[:, 0]
        error = excess[end] / mass[end]
        mean += error
        # How far the running sum before each value lies below the pool's chord. It
        # is deepest where y crosses the mean, which rules out what rounding suggests.
        depth = jnp.roll(error * mass - excess, 1)
        margin = 8 * jnp.finfo(y.dtype).eps * size[end] / mass[end]
        crosses = (jnp.roll(y, 1) <= mean + margin) & (y >= mean - margin)
        depth = jnp.where(may_open & crosses & ~opens, depth, 0)
        deepest = jnp.zeros_like(y).at[start].max(depth)[start]
        cuts = (depth == deepest) & (depth > 0)
        return opens | cuts, mean, cuts.any()

    opens, fit, _ = lax.while_loop(
        lambda state: state[2],
        cut,
        vary_with((position == 0, y, jnp.bool_(True)), y, weight),
    )
    # Rounding may leave the means of two pools out of order.
    return lax.cummax(fit), opens.cumsum(dtype=jnp.int32) - 1


def _sums_within_pools(terms: Array, opens: Array) -> Array:
    """Running sums that restart in each pool, so a large one costs no other digits."""

    def add(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        return jnp.where(b[1], b[0], a[0] + b[0]), a[1] | b[1]

    return lax.associative_scan(add, (terms, opens[:, None]))[0]
