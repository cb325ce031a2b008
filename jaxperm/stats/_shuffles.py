"""Permutation tests on Grams: of two groups, and of independence."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.steps import accelerator_values, even_size, map_in_steps
from jaxperm._base.xla import by_platform, dot, take_rows
from jaxperm._inputs import checks, doubts, limits
from jaxperm._inputs.checks import AnyArray, ArrayLike
from jaxperm._inputs.labels import as_classes, as_column
from jaxperm._inputs.scales import exponent_of, scaled_down
from jaxperm._sorting.sort import argsort

_MOST_ROWS = 2**16
_MOST_SHUFFLES = 2**24 - 1
_VALUES_PER_STEP = 2**19


class PermutationResult(NamedTuple):
    """The result of a permutation test.

    Attributes:
      statistic: an unbiased estimate, which can therefore be negative.
      pvalue: (1 + the shuffles at least as large) / (1 + `num_permutations`).
    """

    statistic: Array
    pvalue: Array


class _Centred(NamedTuple):
    """A Gram with a zero diagonal, whose rows sum to zero, over 2^`exponent`.

    Both unbiased statistics ignore what was taken off, and keep more digits without it.
    `rounding` is about the error that an entry had before.
    """

    gram: Array
    exponent: Array
    rounding: Array


def mmd_test(
    gram: ArrayLike, y: ArrayLike, *, key: Array, num_permutations: int = 999
) -> PermutationResult:
    """Tests whether two groups of rankings come from one distribution.

    The statistic is the unbiased squared maximum mean discrepancy: the mean kernel
    between different members of each group, added up, less twice that between the
    groups. With `mallows` the test can detect any difference. With `kendall`, it sees
    only those in pairwise preferences. A shuffle of the labels costs O(m²).

    Args:
      gram: the kernel of all the rankings with themselves, `(m, m)`.
      y: each one's group, `(m,)`, as any two numbers. A group needs two members.
      key: a JAX random key, for the shuffles.
      num_permutations: how many shuffles, static under `jit`.

    Returns:
      A `PermutationResult` of scalars, whose statistic is differentiable in `gram`.
      Under `jit`, bad values give NaN.

    Examples:
      >>> x, y = jnp.array([[0, 1, 2]] * 10 + [[2, 1, 0]] * 10), jnp.arange(20) < 10
      >>> test = jaxperm.stats.mmd_test(jaxperm.kendall(x), y, key=jax.random.key(0))
      >>> print(f"{test.statistic:.1f} {test.pvalue:.3f}")
      4.0 0.001

    References:
      Gretton, Borgwardt, Rasch, Schölkopf and Smola, A kernel two-sample test, 2012.
      Mania, Ramdas, Wainwright, Jordan and Recht, On kernel methods for covariates
      that are rankings, 2018.
    """
    count = _as_shuffles(key, num_permutations)
    matrix = _as_gram(gram, "gram")
    labels = as_column(y, "y", len(matrix))
    is_small = ((labels == labels.min()).sum() < 2) | (
        (labels == labels.max()).sum() < 2
    )
    checks.raise_if(
        (labels == labels[0]).all(), "`y` has only one group, but needs two."
    )
    classes = as_classes(labels, None, len(matrix))
    checks.raise_if(is_small, "`y` needs at least two members in each group.")
    group, bad_labels = jax.device_put((classes.positive, classes.bad | is_small))
    floats, eps = _to_floats(matrix, matrix)
    bad = [bad_labels, _is_bad(floats, "gram")]
    return _run(_mmd, [floats, group, key], bad, (eps,), count)


def hsic_test(
    gram_x: ArrayLike, gram_y: ArrayLike, *, key: Array, num_permutations: int = 999
) -> PermutationResult:
    """Tests whether paired observations, such as rankings and ages, are independent.

    The statistic is the unbiased Hilbert–Schmidt independence criterion. Each side
    may have any kernel. A shuffle of the pairing costs O(m²).

    Args:
      gram_x: the kernel of one side with itself, `(m, m)` with m ≥ 4.
      gram_y: that of the other side, with its rows in the same order.
      key: a JAX random key, for the shuffles.
      num_permutations: how many shuffles, static under `jit`.

    Returns:
      A `PermutationResult` of scalars, whose statistic is differentiable in the Grams.
      Under `jit`, bad values give NaN.

    Examples:
      >>> x = jax.random.normal(jax.random.key(0), (30, 5))
      >>> grams = jaxperm.kendall(x), jaxperm.mallows(-x, lam=0.2)
      >>> print(f"{jaxperm.stats.hsic_test(*grams, key=jax.random.key(1)).pvalue:.3f}")
      0.001

    References:
      Gretton, Fukumizu, Teo, Song, Schölkopf and Smola, A kernel statistical test of
      independence, 2007. Song, Smola, Gretton, Bedo and Borgwardt, Feature selection
      via dependence maximization, 2012.
    """
    count = _as_shuffles(key, num_permutations)
    grams = _as_gram(gram_x, "gram_x"), _as_gram(gram_y, "gram_y")
    if grams[0].shape != grams[1].shape:
        raise ValueError(
            "`gram_x` and `gram_y` must have a row for each of the same observations, "
            f"but have shapes {grams[0].shape} and {grams[1].shape}."
        )
    doubts.warn_if_rows_differ(gram_x=gram_x, gram_y=gram_y)
    floats, eps = zip(*(_to_floats(gram, grams) for gram in grams), strict=True)
    bad = [*map(_is_bad, floats, ("gram_x", "gram_y"))]
    return _run(_hsic, [*floats, key], bad, eps, count)


def _as_shuffles(key: Array, num_permutations: int) -> int:
    checks.check_key(key)
    count = checks.as_count(num_permutations, "num_permutations")
    advice = "Pool the counts from several keys."
    limits.check(count, _MOST_SHUFFLES, "`num_permutations` is", "shuffles", advice)
    return count


def _as_gram(value: ArrayLike, name: str) -> AnyArray:
    gram = checks.as_array(value, name)
    if gram.ndim != 2 or gram.shape[0] != gram.shape[1] or len(gram) < 4:
        raise ValueError(
            f"`{name}` must be the Gram of at least 4 samples with themselves, (m, m), "
            f"but has shape {gram.shape}."
        )
    limits.check(len(gram), _MOST_ROWS, f"`{name}` has", "rows", "Test some of them.")
    return gram


def _to_floats(gram: AnyArray, every_gram: object) -> tuple[Array, float]:
    """The Gram in the result's type, and the relative rounding that it may have."""
    # Even a float64 Gram has often been float32 before.
    is_float = jnp.issubdtype(gram.dtype, jnp.floating)
    types = [jnp.float32, gram.dtype if is_float else jnp.float32]
    eps = max(float(jnp.finfo(dtype).eps) for dtype in types)
    return checks.to_device(checks.as_floats(gram, checks.float_dtype(every_gram))), eps


def _is_bad(gram: Array, name: str) -> Array:
    """Raises for a bad Gram; if it is traced, says so."""
    is_bad, *faults = _faults(gram)
    not_finite, asymmetric, like_distances = map(checks.on_host, faults)
    checks.raise_if(not_finite, f"`{name}` holds NaN or infinity. Drop those samples.")
    checks.raise_if(
        asymmetric,
        f"`{name}` is far from symmetric, so it is no Gram of some samples with "
        "themselves. Pass `kernel(x)`, with rows and columns in one order.",
    )
    if not checks.is_traced(like_distances) and like_distances:
        doubts.warn(
            f"`{name}` has a zero diagonal and no negative entry, as distances do. The "
            "test needs a kernel, such as `mallows`, or the distances negated."
        )
    return is_bad


@jax.jit
def _faults(gram: Array) -> tuple[Array, Array, Array, Array]:
    not_finite, asymmetric = ~jnp.isfinite(gram).all(), doubts.is_asymmetric(gram)
    like_distances = (gram.min() == 0) & (gram.max() > 0) & ~gram.diagonal().any()
    return not_finite | asymmetric, not_finite, asymmetric, like_distances


@jax.jit(static_argnums=(0, 3, 4))
def _run(
    test: Callable[..., Array],
    arrays: list[Array],
    bad: list[Array],
    eps: tuple[float, ...],
    count: int,
) -> PermutationResult:
    m = len(arrays[0])
    size = m * max(m, min(count * m, _VALUES_PER_STEP // m))
    results = bounded_under_vmap(lambda *_: size)(test)(*arrays, eps, count)
    return PermutationResult(*jnp.where(jnp.stack(bad).any(), jnp.nan, results))


def _mmd(
    gram: Array, group: Array, key: Array, eps: tuple[float, ...], count: int
) -> Array:
    m, centred, members = len(gram), _centre(gram, *eps), group.astype(gram.dtype)

    def within_group(orders: Array) -> Array:
        # Rows sum to zero, so this decides the sums within and between both groups.
        shuffled = take_rows(members, orders)
        return (dot(shuffled, centred.gram) * shuffled).sum(axis=1)

    a, b = members.sum(), m - members.sum()
    rounding = 2 * jnp.minimum(a, b) * centred.rounding
    observed, pvalue = _shuffle_test(within_group, m, m, rounding, key, count)
    statistic = observed * (1 / (a * (a - 1)) + 1 / (b * (b - 1)) + 2 / (a * b))
    return jnp.stack([scaled_down(statistic, -centred.exponent), pvalue])


def _hsic(
    gram_x: Array, gram_y: Array, key: Array, eps: tuple[float, ...], count: int
) -> Array:
    m, (x, y) = len(gram_x), map(_centre, (gram_x, gram_y), eps)

    def product(order: Array) -> Array:
        # Whole rows are moved on each side, which is quicker than single entries.
        inverse = jnp.zeros_like(order).at[order].set(jnp.arange(m, dtype=order.dtype))
        return (take_rows(x.gram, inverse).T * take_rows(y.gram, order)).sum(1).sum()

    x_norm, y_norm = jnp.linalg.norm(x.gram), jnp.linalg.norm(y.gram)
    rounding = x.rounding * y_norm + y.rounding * x_norm
    observed, pvalue = _shuffle_test(jax.vmap(product), m, m * m, rounding, key, count)
    statistic = scaled_down(observed / (m * (m - 3.0)), -x.exponent - y.exponent)
    return jnp.stack([statistic, pvalue])


def _centre(gram: Array, eps: float) -> _Centred:
    m = len(gram)
    between = ~jnp.eye(m, dtype=bool)
    gram = jnp.where(between, gram / 2 + gram.T / 2, 0)
    exponent = exponent_of(gram, None)[0, 0]
    gram = scaled_down(gram, exponent)
    rounding = 4 * eps * jnp.sqrt((gram**2).mean())
    # The second pass takes off the rounding of the first.
    for _ in range(2):
        rows = gram.sum(axis=1)
        share = rows / (m - 2) - rows.sum() / (2.0 * (m - 1) * (m - 2))
        gram = jnp.where(between, gram - (share[:, None] + share[None]), 0)
    return _Centred(gram, exponent, rounding)


def _shuffle_test(
    statistics: Callable[[Array], Array],
    m: int,
    size: int,
    rounding: Array,
    key: Array,
    count: int,
) -> tuple[Array, Array]:
    """A statistic of the rows as they stand, and its p-value.

    Args:
      statistics: maps `(shuffles, m)` permutations to a number for each.
      m: the number of rows.
      size: the values that one shuffle holds at once.
      rounding: how far statistics that are equal may differ by the Grams' rounding.
        Rankings repeat, so ties are common, and to miss them would lower the p-value.
      key: the source of the shuffles.
      count: their number.
    """

    def bits(number: Array) -> Array:
        return jax.random.bits(jax.random.fold_in(key, number), (m,), jnp.uint32)

    def shuffled(numbers: Array) -> Array:
        # Several times quicker on a CPU than `jax.random.permutation`.
        return lax.stop_gradient(statistics(argsort(jax.vmap(bits)(numbers))))

    (observed,) = statistics(jnp.arange(m, dtype=jnp.int32)[None])
    null = by_platform(
        functools.partial(map_in_steps, shuffled, count),
        even_size(count, max(_VALUES_PER_STEP // size, 64 if size == m else 1)),
        even_size(count, accelerator_values(8) // size),
    )
    rounding += 32 * jnp.finfo(observed.dtype).eps * jnp.abs(observed)
    larger = (null >= observed - rounding).sum(dtype=jnp.int32)
    # XLA would multiply by the reciprocal of a constant, and 10/1000 could exceed 0.01.
    total = lax.optimization_barrier(jnp.asarray(1 + count, observed.dtype))
    return observed, (1 + larger).astype(observed.dtype) / total
