"""The signs of all pairs of items, and random features of those."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxperm._base import meshes
from jaxperm._base.rows import over_rows
from jaxperm._base.steps import ceil_div, even_size, map_rows, sum_over
from jaxperm._base.xla import dot, take_rows
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import AnyArray, ArrayLike
from jaxperm._inputs.orders import Orders, to_orders, to_values
from jaxperm._orders.smoothing import Noise, Smoothing
from jaxperm._pairs.count.digits import num_pairs, pair_at
from jaxperm._pairs.count.signs import sign
from jaxperm._sorting.sort import keys_of

_MOST_ITEMS = 2**16
_MOST_FREQUENCIES = 2**28
# Part of the definition of the random map, so the same on every platform.
_PAIRS_PER_KEY = 2**12
# Enough rows that drawing the frequencies takes little of a step's time.
_ADVICE = "Take some of the rows at a time."


def signs(
    x: ArrayLike,
    *,
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
    mesh: Mesh | None = None,
) -> Array:
    """The sign of x[j] - x[i] for each pair i < j, in O(n²).

    The inner product of two such vectors is n_c - n_d: with C = n(n - 1)/2 pairs, it is
    C times `kendall(variant="a")`.

    Args:
      x: scores or ranks, `(..., n)`.
      smoothing: a width ≥ 0, in the units of the data, that makes the result
        differentiable in the data and in itself.
      noise: the smooth sign's shape, `"uniform"` or `"logistic"`; see `rank`.
      mesh: devices over which to split `(m, n)` rows. The result is split in the same
        way if their number divides m, and is otherwise whole on each.

    Returns:
      Floats, `(..., C)`, in the order of `numpy.triu_indices(n, 1)`; all NaN for a
      sample with NaN.

    Examples:
      >>> print(jaxperm.features.signs([5, 9, 5]))
      [ 1.  0. -1.]
    """

    def run(mesh: Mesh | None, x: Any, smoothing: Any) -> Array:
        x = _as_samples(x, mesh)
        limits.check_result((*x.shape[:-1], num_pairs(x.shape[-1])), x, _ADVICE)
        samples = _Samples.of(x, smoothing, noise, mesh)
        return _by_rows(_signs, (), mesh, x.shape[:-1], *samples)

    return meshes.call(run, mesh, x, smoothing, by_rows=meshes.divides(mesh, x))


def random_mallows(
    x: ArrayLike,
    *,
    lam: ArrayLike,
    num_features: int,
    key: Array,
    normalize: bool = False,
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
    mesh: Mesh | None = None,
) -> Array:
    """Random Fourier features, whose inner products are unbiased for `mallows`.

    That kernel is Gaussian in the `signs`, and the features are sines and cosines of
    random sums of those. The error of an entry has a standard deviation of at most
    1/√`num_features`. A row costs O(n² · `num_features`) time, and the signs are
    never held whole.

    Args:
      x: scores or ranks, `(..., n)`.
      lam: a scalar ≥ 0, as in `mallows`. The result is differentiable in it above 0.
      num_features: how many. An even number is best, since they come in pairs.
      key: the same key gives the same map, for any rows.
      normalize: whether the distance is divided by n(n - 1)/2, as in `mallows`.
      smoothing: as in `signs`.
      noise: as in `signs`.
      mesh: as in `signs`.

    Returns:
      Floats, `(..., num_features)`; all NaN for a sample with NaN.

    Examples:
      >>> x, key = [[1, 2, 3], [1, 3, 2]], jax.random.key(0)
      >>> a, b = jaxperm.features.random_mallows(x, lam=0.5, num_features=9000, key=key)
      >>> print(f"{a @ b:.1f} {jaxperm.mallows(*x, lam=0.5):.1f}")
      0.6 0.6

    References:
      Rahimi and Recht, Random features for large-scale kernel machines, 2007.
    """
    checks.check_flag(normalize, "normalize")
    checks.check_key(key)
    count = checks.as_count(num_features, "num_features")

    def run(mesh: Mesh | None, x: Any, lam: Any, key: Any, smoothing: Any) -> Array:
        x = _as_samples(x, mesh)
        limits.check_result((*x.shape[:-1], count), x, _ADVICE)
        drawn = count * min(num_pairs(x.shape[-1]), _PAIRS_PER_KEY)
        subject, advice = "`num_features` needs", "Join the features of several keys."
        limits.check(drawn, _MOST_FREQUENCIES, subject, "numbers at once", advice)
        samples = _Samples.of(x, smoothing, noise, mesh, lam)
        rate = checks.as_nonnegative_scalar(lam, "lam", samples.like.dtype)
        return _by_rows(
            _random, (count, normalize), mesh, x.shape[:-1], *samples, rate, key
        )

    by_rows = meshes.divides(mesh, x)
    return meshes.call(run, mesh, x, lam, key, smoothing, by_rows=by_rows)


class _Samples(NamedTuple):
    """Rows, as orders and perhaps values; the smoothing; and a float of their type."""

    rows: tuple[Orders, Array | None]
    smoothing: Smoothing | None
    like: Any

    @classmethod
    def of(
        cls,
        x: AnyArray,
        smoothing: Any,
        noise: Noise,
        mesh: Mesh | None,
        *parameters: Any,
    ) -> "_Samples":
        smooth = Smoothing.of(smoothing, noise, x.shape[-1])
        dtype = checks.float_dtype(x, smoothing, parameters)
        rows = to_orders(x), None if smooth is None else to_values(x, dtype)
        like = checks.to_device(np.zeros((), dtype))
        return cls(
            rows if mesh is None else meshes.shard_rows(rows, mesh), smooth, like
        )


def _as_samples(x: ArrayLike, mesh: Mesh | None) -> AnyArray:
    x = doors.samples(x, "x", ndim=None if mesh is None else (2,))
    advice = "`nystrom` never forms the pairs."
    limits.check(x.shape[-1], _MOST_ITEMS, "`x` has", "items", advice)
    return x


@jax.jit(static_argnums=(0, 1, 2, 3))
def _by_rows(
    features: Callable[..., Array],
    options: tuple[Any, ...],
    mesh: Mesh | None,
    shape: tuple[int, ...],
    rows: tuple[Orders, Array | None],
    smoothing: Smoothing | None,
    like: Array,
    *shared: Any,
) -> Array:
    """Gives `features` a way to compare pairs, the rows, and their flags for NaN."""

    def local(rows: tuple[Orders, Array | None], *shared: Any) -> Array:
        (orders, values), (smoothing, *rest) = rows, shared
        keys = (
            keys_of(orders) if smoothing is None else smoothing.prepare(values, orders)
        )

        def compare(keys: Array, first: Array, second: Array) -> Array:
            pair = keys[:, first], keys[:, second]
            if smoothing is None:
                return sign(*pair).astype(like.dtype)
            return smoothing.mark_if_bad(smoothing.sign(*pair))

        return features(compare, keys, orders.has_nan[:, None], *rest, *options)

    rows = jax.tree.map(lambda leaf: leaf.reshape(-1, leaf.shape[-1]), rows)
    found = over_rows(local, mesh, rows, smoothing, *shared, by_rows=True)
    return found[: math.prod(shape)].reshape(*shape, found.shape[1])


def _signs(compare: Callable[..., Array], keys: Array, has_nan: Array) -> Array:
    n = keys.shape[1]
    # Row i of the triangle has n - 1 - i pairs.
    items, count = jnp.arange(n, dtype=jnp.int32), num_pairs(n)
    lengths = n - 1 - items
    first = jnp.repeat(items, lengths, total_repeat_length=count)
    ends = lengths.cumsum(dtype=jnp.int32)
    second = n - (ends[first] - jnp.arange(count, dtype=jnp.int32))
    return jnp.where(has_nan, jnp.nan, compare(keys, first, second))


def _random(
    compare: Callable[..., Array],
    keys: Array,
    has_nan: Array,
    lam: Array,
    key: Array,
    count: int,
    normalize: bool,
) -> Array:
    (m, n), half = keys.shape, ceil_div(count, 2)
    pairs = num_pairs(n)
    width = even_size(max(pairs, 1), _PAIRS_PER_KEY)
    phase_key, key = jax.random.split(key)
    # In float32 whatever the result's type, so that the map is the same.
    phases = jax.random.uniform(phase_key, (1, half), jnp.float32, 0, 2 * math.pi)
    scale = jnp.sqrt(lam / 2 / (float(pairs) if normalize else 1))

    def some_rows(numbers: Array) -> Array:
        rows = [take_rows(a, numbers) for a in (keys, has_nan)]

        def some_pairs(number: Array) -> Array:
            slots = number * width + jnp.arange(width, dtype=jnp.int32)
            first, second = pair_at(slots, n)
            drawn = jax.random.normal(
                jax.random.fold_in(key, number), (width, half), jnp.float32
            )
            frequencies = jnp.where(slots[:, None] < pairs, drawn, 0).astype(lam.dtype)
            return dot(compare(rows[0], first, second), frequencies)

        sums = sum_over(
            some_pairs, jnp.arange(ceil_div(max(pairs, 1), width), dtype=jnp.int32)
        )
        # The phase cancels in a pair, and makes an odd last feature unbiased.
        angles = scale * sums + phases.astype(lam.dtype)
        waves = jnp.hstack([jnp.cos(angles), jnp.sin(angles)[:, : count - half]])
        return jnp.where(rows[1], jnp.nan, math.sqrt(2 / count) * waves)

    # Each step draws all the frequencies again.
    return map_rows(some_rows, m, 16 * (width + count), least=2**11)
