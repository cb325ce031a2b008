"""Permutation tests on Grams: of two groups, and of independence."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.steps import map_rows
from jaxperm._base.xla import dot, take_rows
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import AnyArray, ArrayLike
from jaxperm._inputs.labels import as_classes
from jaxperm._inputs.scales import exponent_of, scaled_down
from jaxperm._sorting.sort import argsort

_MOST_ROWS_IN_CACHE = 768
_MOST_SHUFFLES = 2**24 - 1
# Shares of a centred entry's size. To count shuffles as tied within the first costs a
# test no power. Within the second it is worth a little, where rounding can explain it.
_HARMLESS_ERROR, _LARGEST_ERROR = 1e-4, 1e-2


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
    Shuffles tie if errors of `rounding` in the entries can explain their difference.
    `too_coarse` says that those errors are about all that is left.
    """

    gram: Array
    exponent: Array
    rounding: Array
    too_coarse: Array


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
    rows, bad_gram = _as_gram(gram, "gram", y=y)
    labels = checks.as_column(y, "y", len(rows.x))
    is_small = ((labels == labels.min()).sum() < 2) | (
        (labels == labels.max()).sum() < 2
    )
    checks.raise_if(
        (labels == labels[0]).all(), "`y` has only one group, but needs two."
    )
    classes = as_classes(rows)
    checks.raise_if(is_small, "`y` needs at least two members in each group.")
    group, bad_labels = jax.device_put((classes.positive, classes.bad | is_small))
    centred = _centred(rows.x, "gram", checks.float_dtype(rows.x))
    bad = [bad_labels, bad_gram, centred.too_coarse]
    return _run(_mmd, [centred, group, key], bad, count)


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
    (x, *_), bad_x = _as_gram(gram_x, "gram_x", per_row={"gram_y": gram_y})
    (y, *_), bad_y = _as_gram(gram_y, "gram_y")
    if x.shape != y.shape:
        raise ValueError(
            "`gram_x` and `gram_y` must have a row for each of the same observations, "
            f"but have shapes {x.shape} and {y.shape}."
        )
    dtype = checks.float_dtype(x, y)
    x, y = _centred(x, "gram_x", dtype), _centred(y, "gram_y", dtype)
    return _run(_hsic, [x, y, key], [bad_x, bad_y, x.too_coarse, y.too_coarse], count)


def _as_shuffles(key: Array, num_permutations: int) -> int:
    checks.check_key(key)
    count = checks.as_count(num_permutations, "num_permutations")
    advice = "Pool the counts from several keys."
    limits.check(count, _MOST_SHUFFLES, "`num_permutations` is", "shuffles", advice)
    return count


def _as_gram(
    value: ArrayLike,
    name: str,
    y: ArrayLike | None = None,
    per_row: dict[str, Any] | None = None,
) -> tuple[doors.TrainingData, Array]:
    advice = "Test some of them."
    rows, bad = doors.gram(value, y, name=name, advice=advice, per_row=per_row)
    if len(rows.x) < 4:
        raise ValueError(f"`{name}` needs at least 4 samples, but has {len(rows.x)}.")
    return rows, bad


def _centred(gram: AnyArray, name: str, dtype: np.dtype[Any]) -> _Centred:
    """Wide host data is centred before it is narrowed, or an offset would swamp it."""
    is_float = jnp.issubdtype(gram.dtype, jnp.floating)
    if checks.would_narrow(gram):
        wide = np.promote_types(gram.dtype, float)
        values, exponent, rounding, too_coarse = _centre(np, gram, wide, is_float)
        parts = values.astype(dtype), exponent, rounding.astype(dtype), too_coarse
        centred = _Centred(*jax.device_put(parts))
    else:
        centred = _centre_on_device(jnp, checks.to_device(gram), dtype, is_float)
    checks.raise_if(
        centred.too_coarse,
        f"`{name}` is too coarse as {gram.dtype}: once its rows are centred, little "
        "but rounding error is left. Compute it in a wider type, or from centred data.",
    )
    return centred


def _centre(xp: Any, given: AnyArray, dtype: np.dtype[Any], is_float: bool) -> _Centred:
    def root_mean_square(values: Any) -> Any:
        return xp.sqrt((checks.without_gradient(values) ** 2).mean())

    m, eps = len(given), float(jnp.finfo(dtype).eps)
    eps = max(eps, float(jnp.finfo(given.dtype).eps)) if is_float else eps
    between, gram = ~xp.eye(m, dtype=bool), given.astype(dtype)
    gram = xp.where(between, gram / 2 + gram.T / 2, 0)
    exponent = exponent_of(gram, None)[0, 0]
    gram = scaled_down(gram, exponent)
    size = root_mean_square(gram)
    gram = xp.where(between, gram - gram[0, 1], 0)
    spread = root_mean_square(gram)
    # The second pass takes off the rounding of the first.
    for _ in range(2):
        rows = gram.sum(axis=1)
        share = rows / (m - 2) - rows.sum() / (2.0 * (m - 1) * (m - 2))
        gram = xp.where(between, gram - (share[:, None] + share[None]), 0)
    left, error = root_mean_square(gram), eps * size
    # Rounding beside an offset leaves more than this, so nothing was there to test.
    is_empty = (left <= error / 100 + 8 * eps * spread) & (eps < _HARMLESS_ERROR)
    # Even a float64 Gram has often been float32 before.
    as_float32 = xp.minimum(4 * 2.0**-23 * size, _HARMLESS_ERROR * left)
    rounding = xp.maximum(xp.minimum(4 * error, _LARGEST_ERROR * left), as_float32)
    rounding = xp.where(is_empty, 4 * xp.maximum(error, left), rounding)
    return _Centred(gram, exponent, rounding, (left < error) & ~is_empty)


_centre_on_device = jax.jit(_centre, static_argnums=(0, 2, 3))


@jax.jit(static_argnums=(0, 3))
def _run(
    test: Callable[..., Array], arguments: list[Any], bad: list[Array], count: int
) -> PermutationResult:
    m = len(arguments[0].gram)
    size = m * max(m, min(count * m, 2**19 // m))
    results = bounded_under_vmap(lambda *_: size)(test)(*arguments, count)
    return PermutationResult(*jnp.where(jnp.stack(bad).any(), jnp.nan, results))


def _mmd(centred: _Centred, group: Array, key: Array, count: int) -> Array:
    m, members = len(group), group.astype(centred.gram.dtype)

    def within_group(orders: Array) -> Array:
        # Rows sum to zero, so this decides the sums within and between both groups.
        shuffled = take_rows(members, orders)
        return (dot(shuffled, centred.gram) * shuffled).sum(axis=1)

    a, b = members.sum(), m - members.sum()
    rounding = 2 * jnp.minimum(a, b) * centred.rounding
    observed, pvalue = _shuffle_test(within_group, m, m, rounding, key, count)
    statistic = observed * (1 / (a * (a - 1)) + 1 / (b * (b - 1)) + 2 / (a * b))
    return jnp.stack([scaled_down(statistic, -centred.exponent), pvalue])


def _hsic(x: _Centred, y: _Centred, key: Array, count: int) -> Array:
    m = len(x.gram)

    def product(order: Array) -> Array:
        if m <= _MOST_ROWS_IN_CACHE:  # Whole rows move faster than single entries.
            inverse = (
                jnp.zeros_like(order).at[order].set(jnp.arange(m, dtype=order.dtype))
            )
            return (
                (take_rows(x.gram, inverse).T * take_rows(y.gram, order)).sum(1).sum()
            )

        def of_rows(rows: Array) -> Array:
            # Each row of y is shuffled while it is in cache.
            shuffled = take_rows(y.gram, take_rows(order, rows))
            shuffled = shuffled.at[:, order].get(
                mode="promise_in_bounds", wrap_negative_indices=False
            )
            return (take_rows(x.gram, rows) * shuffled).sum(axis=1)

        return map_rows(of_rows, m, 128 * m).sum()

    x_norm, y_norm = jnp.linalg.norm(x.gram), jnp.linalg.norm(y.gram)
    rounding = x.rounding * y_norm + y.rounding * x_norm
    observed, pvalue = _shuffle_test(jax.vmap(product), m, m * m, rounding, key, count)
    statistic = scaled_down(observed / (m * (m - 3.0)), -x.exponent - y.exponent)
    return jnp.stack([statistic, pvalue])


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
    null = map_rows(shuffled, count, 32 * size, least=64 if size == m else 1)
    rounding += 32 * jnp.finfo(observed.dtype).eps * jnp.abs(observed)
    larger = (null >= observed - rounding).sum(dtype=jnp.int32)
    # XLA would multiply by the reciprocal of a constant, and 10/1000 could exceed 0.01.
    total = lax.optimization_barrier(jnp.asarray(1 + count, observed.dtype))
    return observed, (1 + larger).astype(observed.dtype) / total
