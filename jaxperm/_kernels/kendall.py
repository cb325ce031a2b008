"""Kernels that count concordant and discordant pairs."""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.pairing import pairable
from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._kernels.omitted import of_shared_items
from jaxperm._kernels.operands import Operands
from jaxperm._kernels.partial import interleaved_distance, smoothed_interleaved_distance
from jaxperm._kernels.sparse import takes_sparse
from jaxperm._orders.smoothing import Noise, Smoothing
from jaxperm._pairs import products
from jaxperm._pairs.count import digits
from jaxperm._pairs.count.dispatch import count_pairs
from jaxperm._pairs.statistics import Statistic, cosine, fix_rounding, fraction_of_pairs


def concordant_pairs(
    x: ArrayLike, y: ArrayLike | None = None, *, paired: bool = False
) -> Array:
    """The number of item pairs that two samples put in the same order, n_c.

    This is the Kendall kernel of Jiao and Vert (2015), and the inner product of two
    `kendall_embedding`s. A pair that either sample ties is not counted. The cost is
    that of `kendall`, or up to twice as much with ties.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`; by default, `x`.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Exact integers, shaped as `jnp.inner(x, y)`. Under `jit`, a sample with NaN
      gives -1.

    Raises:
      ValueError: for NaN, and for n > 65,536 unless x64 is on.

    Examples:
      >>> print(jaxperm.concordant_pairs([5, 4, 3, 2, 1], [4, 5, 1, 3, 2]))
      7
    """
    return _count_exactly("concordant", x, y, paired)


def discordant_pairs(
    x: ArrayLike, y: ArrayLike | None = None, *, paired: bool = False
) -> Array:
    """The number of item pairs that two samples put in opposite orders, n_d.

    A pair that either sample ties is not counted, whereas `kendall_distance` counts
    a part of it. The cost is that of `concordant_pairs`.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`; by default, `x`.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Exact integers, shaped as `jnp.inner(x, y)`. Under `jit`, a sample with NaN
      gives -1.

    Raises:
      ValueError: for NaN, and for n > 65,536 unless x64 is on.

    Examples:
      >>> print(jaxperm.discordant_pairs([5, 4, 3, 2, 1], [4, 5, 1, 3, 2]))
      3
    """
    return _count_exactly("discordant", x, y, paired)


@takes_sparse
def kendall(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    variant: Literal["a", "b"] = "b",
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
    missing: Literal["propagate", "last", "omit"] = "propagate",
    descending: bool = False,
    paired: bool = False,
) -> Array:
    """Kendall's tau, a positive semidefinite kernel on orders.

    With S(x, y) = n_c - n_d, tau-b is S(x, y) / √(S(x, x) S(y, y)) and tau-a is
    S(x, y) / C, where C = n(n - 1)/2. They differ only with ties. Pairs are counted
    exactly, for n below 2**27. At large n an entry costs O(n log n) in native code
    on a CPU (see `cpu_backend`), and O(n log² n) in pure JAX.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`, dense or SciPy sparse.
      y: `(n,)` or `(p, n)`; by default `x`, at half the cost.
      variant: `"b"`, as in SciPy and pandas, or `"a"`.
      smoothing: a width ≥ 0, in the units of the data, that makes the result
        differentiable in the data and in itself, at O(n²) for each entry.
      noise: the smooth sign's shape, `"uniform"` or `"logistic"`; see `rank`.
      missing: what NaN means. `"propagate"` gives NaN for that sample. `"last"` ties
        the missing items after all others. `"omit"` compares two samples on the items
        that both have, as pandas does; the result need not be positive semidefinite.
      descending: whether the largest value is the top. Only `"last"` depends on it.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Values in [-1, 1], shaped as `jnp.inner(x, y)`. NaN for fewer than two items and,
      in tau-b, for a constant sample.

    Examples:
      >>> print(jaxperm.kendall([[1, 2, 3, 4, 5], [2, 1, 3, 5, 4]]).round(3))
      [[1.  0.6]
       [0.6 1. ]]
      >>> print(jaxperm.kendall([1, 2, jnp.nan, 4], [1, 3, 2, 9], missing="omit"))
      1.0

    References:
      Jiao and Vert, The Kendall and Mallows kernels for permutations, 2015.
    """
    checks.check_option(variant, "variant", ("a", "b"))
    checks.check_option(missing, "missing", ("propagate", "last", "omit"))
    operands = Operands.of(
        x,
        y,
        smoothing=smoothing,
        noise=noise,
        descending=descending,
        missing=missing,
        paired=paired,
    )
    if missing == "omit":
        return of_shared_items(operands, "tau-a" if variant == "a" else "tau-b")
    return _kendall(operands, variant)


@takes_sparse
def kendall_distance(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    normalize: bool = False,
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
    missing: Literal["propagate", "last", "interleave"] = "propagate",
    descending: bool = False,
    paired: bool = False,
) -> Array:
    """The Kendall distance d = (S(x, x) + S(y, y) - 2 S(x, y)) / 4.

    S is n_c - n_d, so a discordant pair counts 1, and a pair that just one sample ties
    counts 1/4. Thus d is n_d without ties, and always a squared Euclidean distance. It
    costs what `kendall` does. It is formed exactly and then rounded, except that
    `smoothing` and `"interleave"` sum floats. On tied data d is not a metric, since it
    can break the triangle inequality; √d is one.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`, dense or SciPy sparse.
      y: `(n,)` or `(p, n)`; by default, `x`.
      normalize: whether to divide by the number of pairs, n(n - 1)/2.
      smoothing: a width ≥ 0, in the units of the data, that makes the result
        differentiable in the data and in itself, at O(n²) for each entry.
      noise: the smooth sign's shape, `"uniform"` or `"logistic"`; see `rank`.
      missing: what NaN means. `"propagate"` gives NaN for that sample. `"last"` ties
        the missing items after all others. `"interleave"` lets them stand anywhere,
        and takes the distance between the expected signs; see `partial_kendall`.
      descending: whether the largest value is the top. Only `"last"` depends on it.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats shaped as `jnp.inner(x, y)`.

    Examples:
      >>> print(jaxperm.kendall_distance([1, 2, 3], [[3, 2, 1], [1, 1, 3]]))
      [3.   0.25]
    """
    checks.check_flag(normalize, "normalize")
    checks.check_option(missing, "missing", ("propagate", "last", "interleave"))
    operands = Operands.of(
        x,
        y,
        smoothing=smoothing,
        noise=noise,
        descending=descending,
        missing=missing,
        paired=paired,
    )
    return _kendall_distance(operands, normalize)


@takes_sparse
def mallows(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    lam: ArrayLike,
    normalize: bool = False,
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
    missing: Literal["propagate", "last", "interleave"] = "propagate",
    descending: bool = False,
    paired: bool = False,
) -> Array:
    """The Mallows kernel exp(-lam · d), for the `kendall_distance` d.

    It is the Gaussian kernel of the pairs' signs, at the cost of `kendall`.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`, dense or SciPy sparse.
      y: `(n,)` or `(p, n)`; by default, `x`.
      lam: a scalar ≥ 0. It is differentiable, and a new value does not recompile.
      normalize: whether to divide d by n(n - 1)/2, so that one `lam` suits any n.
      smoothing: a width ≥ 0, in the units of the data, that makes the result
        differentiable in the data and in itself, at O(n²) for each entry.
      noise: the smooth sign's shape, `"uniform"` or `"logistic"`; see `rank`.
      missing: `"propagate"`, `"last"` or `"interleave"`, as in `kendall_distance`.
      descending: whether the largest value is the top. Only `"last"` depends on it.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Values in [0, 1], shaped as `jnp.inner(x, y)`. Under `jit`, a negative `lam` gives
      NaN.

    Examples:
      >>> print(f"{jaxperm.mallows([1, 2, 3], [1, 3, 2], lam=0.5):.4f}")
      0.6065

    References:
      Jiao and Vert, The Kendall and Mallows kernels for permutations, 2015.
    """
    checks.check_flag(normalize, "normalize")
    rate = checks.as_nonnegative_scalar(lam, "lam", checks.float_dtype(), finite=False)
    checks.check_option(missing, "missing", ("propagate", "last", "interleave"))
    operands = Operands.of(
        x,
        y,
        lam,
        smoothing=smoothing,
        noise=noise,
        descending=descending,
        missing=missing,
        paired=paired,
    )
    return _mallows(operands, rate, normalize)


def _count_exactly(
    statistic: Statistic, x: ArrayLike, y: ArrayLike | None, paired: bool
) -> Array:
    """The concordant or the discordant pairs, as integers of the default type."""
    operands = Operands.of(x, y, paired=paired)
    n = operands.n
    if digits.num_pairs(n) > np.iinfo(jax.dtypes.canonicalize_dtype(int)).max:
        raise ValueError(
            f"`x` has {n} items, whose pairs do not fit in int32. Turn on x64 "
            "(JAX_ENABLE_X64=1), or use `kendall` or `kendall_distance`."
        )
    pairs, has_nan = _pairs_that(operands, statistic)
    for name, flags in zip("xy", has_nan, strict=True):
        checks.raise_if(flags, f"`{name}` holds NaN, which has no order.")
    return pairs


@jax.jit(static_argnums=1)
@pairable
def _pairs_that(operands: Operands, statistic: Statistic) -> tuple[Array, list[Array]]:
    dtype = jax.dtypes.canonicalize_dtype(int)
    gram, *has_nan = count_pairs(*operands.rows, statistic, dtype)
    return gram.reshape(operands.shape), has_nan


@jax.jit(static_argnums=1)
@pairable
@bounded_under_vmap(Operands.size_if_smoothed)
def _kendall(operands: Operands, variant: str) -> Array:
    if operands.smoothing is None:
        return _from_counts(operands, "tau-a" if variant == "a" else "tau-b")
    sums = products.gram(*_smooth_signs(operands, operands.smoothing, variant == "b"))
    tau = fraction_of_pairs(sums.gram, operands.n) if variant == "a" else cosine(*sums)
    return operands.finish(tau)


@jax.jit(static_argnums=1)
@pairable
@bounded_under_vmap(Operands.size_if_smoothed)
def _kendall_distance(operands: Operands, normalize: bool) -> Array:
    if operands.smoothing is None and operands.missing == "interleave":
        distance = _as_distance(interleaved_distance(operands), operands.n, normalize)
        return operands.finish(distance)
    if operands.smoothing is None:
        return _from_counts(
            operands, "normalized distance" if normalize else "distance"
        )
    return operands.finish(_smoothed_distance(operands, operands.smoothing, normalize))


@jax.jit(static_argnums=2)
@pairable
@bounded_under_vmap(Operands.size_if_smoothed)
def _mallows(operands: Operands, lam: Array, normalize: bool) -> Array:
    lam = lam.astype(operands.dtype)
    # Capped, so that an infinite `lam` gives 1 at distance 0 rather than NaN.
    rate = jnp.where(lam > jnp.finfo(lam.dtype).max, jnp.finfo(lam.dtype).max, lam)

    def decay(distance: Array) -> Array:
        return jnp.exp(-rate * distance) * jnp.where(lam >= 0, 1, jnp.nan)

    if operands.smoothing is not None:
        return operands.finish(
            decay(_smoothed_distance(operands, operands.smoothing, normalize))
        )
    # XLA compiles this fastest for a flat array.
    distance = _kendall_distance(operands, normalize).ravel()
    # NaN must stay out of the derivative in `lam`.
    known = ~jnp.isnan(distance)
    return jnp.where(known, decay(jnp.where(known, distance, 0)), jnp.nan).reshape(
        operands.shape
    )


def _from_counts(operands: Operands, statistic: Statistic) -> Array:
    gram, _, _ = count_pairs(*operands.rows, statistic, operands.dtype)
    return gram.reshape(operands.shape)


def _smoothed_distance(
    operands: Operands, smoothing: Smoothing, normalize: bool
) -> Array:
    if operands.missing == "interleave":
        squared = smoothed_interleaved_distance(operands, smoothing)
    else:
        squared = products.squared_distances(*_smooth_signs(operands, smoothing))
    return _as_distance(squared, operands.n, normalize)


def _as_distance(squared: Array, n: int, normalize: bool) -> Array:
    """From the squared distance between the signs."""
    distance = fix_rounding(squared, jnp.maximum(squared, 0)) / 4
    return fraction_of_pairs(distance, n) if normalize else distance


def _smooth_signs(
    operands: Operands, smoothing: Smoothing, for_cosine: bool = False
) -> tuple[products.Embed, Array, Array | None]:
    """The embedding by smooth signs, and the values that it takes."""
    x, y = operands.values_to_smooth(for_cosine=for_cosine)
    return lambda a, b: [smoothing.sign(a, b)], x, y
