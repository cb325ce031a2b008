"""Vectors whose inner products are a kernel, for when its Gram is too large.

A linear model on them stands in for the kernel machine. A row's features do not depend
on the other rows, so a large data set can go through in batches.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxperm import distributed
from jaxperm._base import meshes
from jaxperm._base.steps import (
    ceil_div,
    even_size,
    map_slices,
    sized_by_platform,
    sum_over,
)
from jaxperm._base.xla import dot
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import AnyArray, ArrayLike, is_traced
from jaxperm._inputs.orders import Orders, to_orders, to_values
from jaxperm._kernels.landmarks import check_landmarks, whitening
from jaxperm._orders.smoothing import Noise, Smoothing
from jaxperm._pairs.blocks import strips
from jaxperm._pairs.count.digits import num_pairs, pair_at
from jaxperm._pairs.count.signs import sign
from jaxperm._sorting.sort import keys_of

__all__ = ["nystrom", "random_mallows", "signs"]

_MOST_ITEMS = 2**16
_MOST_FREQUENCIES = 2**28
# Part of the definition of the random map, so the same on every platform.
_PAIRS_PER_KEY = 2**12
# Enough rows that drawing the frequencies takes little of a step's time.
_VALUES_PER_STEP = 2**24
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

    return _call(run, mesh, x, smoothing)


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

    return _call(run, mesh, x, lam, key, smoothing)


def nystrom(
    kernel: Callable[[Any, Any], Array],
    x: ArrayLike,
    *,
    landmarks: ArrayLike,
    mesh: Mesh | None = None,
) -> Array:
    """Nyström features: the kernel, as far as its values at the landmarks show it.

    Their inner products are K(x, L) K(L, L)⁻¹ K(L, y), for the landmarks L. That is the
    kernel itself where x or y is a landmark. Jitter of the size of rounding error
    keeps the inverse stable when landmarks repeat. With p of them, a call costs O(p³),
    and a row p entries of the kernel and O(p²). Derivatives pass through `kernel`.

    Args:
      kernel: any positive semidefinite kernel, with its options bound by
        `functools.partial` or a `lambda`.
      x: samples, `(n,)` or `(m, n)`.
      landmarks: `(p, n)`, such as a random subset of the training rows.
      mesh: as in `signs`.

    Returns:
      Floats, `(p,)` or `(m, p)`; all NaN for a sample whose kernel is NaN.

    Examples:
      >>> x = [[1, 2, 3], [1, 3, 2]]
      >>> a, b = jaxperm.features.nystrom(jaxperm.kendall, x, landmarks=x + x)
      >>> print(f"{a @ b:.4f}")
      0.3333

    References:
      Williams and Seeger, Using the Nyström method to speed up kernel machines, 2001.
    """
    if not callable(kernel):
        raise TypeError(
            f"`kernel` must be a function such as `jaxperm.kendall`, but is {kernel!r}."
        )

    def run(mesh: Mesh | None, x: Any, landmarks: Any) -> Array:
        ndim = (1, 2) if mesh is None else (2,)
        x, other = doors.pair(x, landmarks, names=("x", "landmarks"), ndim=ndim)
        landmarks = doors.matrix(x if other is None else other, "landmarks")
        check_landmarks(len(landmarks), "landmarks")
        limits.check_result((*x.shape[:-1], len(landmarks)), x, _ADVICE)
        factor = whitening(kernel(landmarks, landmarks), len(landmarks))
        if mesh is not None:
            gram = distributed.gram(kernel, x, landmarks, mesh=mesh)
            return _whitened(getattr(gram, "padded", gram), factor, len(x))
        if x.ndim == 1 or is_traced(x) or len(x) * len(factor) <= _VALUES_PER_STEP:
            return _whitened(kernel(x, landmarks), factor, None)
        out, size = None, even_size(len(x), _VALUES_PER_STEP // len(factor))
        for rows, some in strips(x, size):
            part = _whitened(kernel(some, landmarks), factor, None)
            if out is None:
                out = jnp.zeros_like(part, shape=(len(x), len(factor)))
            out = jax.block_until_ready(_write(out, part, rows.start))
        return out  # type: ignore[return-value]

    return _call(run, mesh, x, landmarks)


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


def _call(
    run: Callable[..., Array], mesh: Mesh | None, x: Any, *arguments: Any
) -> Array:
    by_rows = (
        mesh is not None and np.ndim(x) > 0 and not len(x) % meshes.as_mesh(mesh).size
    )
    return meshes.call(run, mesh, x, *arguments, by_rows=by_rows)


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

    def local(rows: tuple[Orders, Array | None], shared: Any) -> Array:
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
    if mesh is not None:
        split = meshes.row_spec(mesh)
        local = meshes.on_shards(local, mesh, (split, jax.P()), split)
    found = local(rows, (smoothing, *shared))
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

    def some_rows(rows: tuple[Array, Array]) -> Array:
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

    def run(values: int) -> Array:
        return map_slices(some_rows, (keys, has_nan), values // (width + count))

    return sized_by_platform(run, _VALUES_PER_STEP, m * (width + count))


@jax.jit(static_argnums=2)
def _whitened(gram: Array, factor: Array, rows: int | None) -> Array:
    # Under `jit`, a kernel of integers marks the whole row of a bad sample with -1.
    marked = (gram == -1).all(axis=-1, keepdims=True) & (gram.shape[-1] > 1)
    bad = marked if jnp.issubdtype(gram.dtype, jnp.integer) else jnp.isnan(gram)
    features = dot(jnp.where(bad, 0, gram).astype(factor.dtype), factor)
    return jnp.where(bad.any(axis=-1, keepdims=True), jnp.nan, features)[:rows]


@functools.partial(jax.jit, donate_argnums=0)
def _write(out: Array, part: Array, first: Array) -> Array:
    return out.at[first + jnp.arange(len(part))].set(part, mode="drop")
