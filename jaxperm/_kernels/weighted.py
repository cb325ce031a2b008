"""Kernels that weight a concordant pair by the positions of its items."""

import functools
from collections.abc import Callable
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.pairing import pairable
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders
from jaxperm._inputs.pair_weights import (
    Weights,
    as_pair_weights,
    factors,
    to_unit_scale,
)
from jaxperm._kernels.operands import Operands, T
from jaxperm._orders.smoothing import Noise, Smoothing
from jaxperm._orders.targets import neighbours
from jaxperm._pairs import products
from jaxperm._pairs.dominance.dispatch import dominance_diagonal, dominance_gram
from jaxperm._pairs.dominance.native import zero_where_nan
from jaxperm._pairs.products import Products
from jaxperm._pairs.statistics import cosine
from jaxperm._sorting.sort import starts

Weighting = Literal["interpolated", "shared"]


def weighted_kendall(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    weights: ArrayLike | Weights,
    normalize: bool = False,
    descending: bool = False,
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
    weighting: Weighting | None = None,
    missing: Literal["propagate", "last"] = "propagate",
    paired: bool = False,
) -> Array:
    """The weighted Kendall kernel, positive semidefinite for weights of any sign.

    It is the sum of U[σx(i), σx(j)] · U[σy(i), σy(j)] over the pairs that both
    samples put with i strictly before j; tied items share their smallest position
    σ. An entry costs O(n²) for an array of weights and O(n log n) for those of
    `jaxperm.weights`; for those, pure JAX has a faster O(n^(4/3)) method up to
    n = 2**19. Derivatives in the weights have the same order of cost.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`; by default, `x`.
      weights: U, as an `(n, n)` array of which only a < b counts, or from
        `jaxperm.weights`.
      normalize: whether to give K(x, y) / √(K(x, x) K(y, y)), which is NaN for a
        sample with no weighted pair.
      descending: whether position 0 goes to the largest value, not the smallest.
      smoothing: a width ≥ 0, in the units of the data, that makes the result
        differentiable in the data and in itself, at O(n²) for each entry.
      noise: the smooth sign's shape, `"uniform"` or `"logistic"`; see `rank`.
      weighting: how smoothing reads the weights. `"shared"`, the default for weights
        from `jaxperm.weights`, gives each item the mean weight of the items near it in
        value, so that the top always counts. `"interpolated"`, the only way for an
        array, reads them at the smoothed ranks, which bunch in the middle. An array is
        first mirrored from its upper triangle, and its diagonal then counts too.
      missing: what NaN means. `"propagate"` gives NaN for that sample, and `"last"`
        ties the missing items after all others.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats shaped as `jnp.inner(x, y)`.

    Examples:
      >>> weights = jaxperm.weights.multiplicative(jaxperm.weights.hyperbolic(4))
      >>> swaps = [[1, 0, 2, 3], [0, 1, 3, 2]]  # At the top, and at the bottom.
      >>> k = jaxperm.weighted_kendall([0, 1, 2, 3], swaps, weights=weights)
      >>> print(k.round(3))
      [0.037 0.064]

    References:
      Jiao and Vert, The weighted Kendall and high-order kernels for permutations,
      2018.
    """
    checks.check_flag(normalize, "normalize")
    checks.check_option(missing, "missing", ("propagate", "last"))
    x, y = doors.pair(x, y, paired=paired)
    checked = as_pair_weights(weights, x.shape[-1], diagonal=smoothing is not None)
    if weighting is None:
        weighting = "shared" if isinstance(checked, Weights) else "interpolated"
    checks.check_option(weighting, "weighting", get_args(Weighting))
    if weighting == "shared" and not isinstance(checked, Weights):
        raise ValueError(
            "`weighting` 'shared' needs weights from `jaxperm.weights`, not an array. "
            "`weights.low_rank` takes the factors of one."
        )
    operands = Operands.of(
        x,
        y,
        checked,
        smoothing=smoothing,
        noise=noise,
        descending=descending,
        missing=missing,
        paired=paired,
    )
    return _weighted_kendall(operands, checked, normalize, weighting)


def average_kendall(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    descending: bool = False,
    missing: Literal["propagate", "last"] = "propagate",
    paired: bool = False,
) -> Array:
    """The mean of the top-k Kendall kernels over k = 1, ..., n.

    A concordant pair whose later item has positions b and b' counts
    (n - max(b, b')) / n, so the top matters most and there is nothing to tune. An
    entry costs what one of `weighted_kendall` does with multiplicative weights.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`; by default, `x`.
      descending: whether position 0 goes to the largest value, not the smallest.
      missing: what NaN means. `"propagate"` gives NaN for that sample, and `"last"`
        ties the missing items after all others.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats shaped as `jnp.inner(x, y)`.

    Examples:
      >>> print(f"{jaxperm.average_kendall([5, 4, 3, 2, 1], [4, 5, 1, 3, 2]):.4f}")
      1.8000

    References:
      Jiao and Vert, The weighted Kendall and high-order kernels for permutations,
      2018.
    """
    checks.check_option(missing, "missing", ("propagate", "last"))
    return _average_kendall(
        Operands.of(x, y, descending=descending, missing=missing, paired=paired)
    )


@jax.jit
@pairable
@bounded_under_vmap(Operands.working_size)
def _average_kendall(operands: Operands) -> Array:
    n = operands.n
    from_end = jnp.arange(n, 0, -1, dtype=operands.dtype)[:, None]
    gram = dominance_gram(
        *operands.rows, jnp.ones_like(from_end), from_end, minimum=True
    )
    return gram.reshape(operands.shape) / n


@jax.jit(static_argnums=(2, 3))
@pairable
@bounded_under_vmap(Operands.working_size)
def _weighted_kendall(
    operands: Operands, weights: Array | Weights, normalize: bool, weighting: Weighting
) -> Array:
    if normalize:
        weights = to_unit_scale(weights, operands.dtype)
    if not isinstance(weights, Weights):
        sums = _from_matrix(operands, weights.astype(operands.dtype))
        return operands.finish(cosine(*sums) if normalize else sums.gram)
    left, right = factors(weights, operands.n, operands.dtype)
    if operands.smoothing is not None:
        sums = _from_smoothed_factors(
            operands, operands.smoothing, left, right, weighting
        )
        return operands.finish(cosine(*sums) if normalize else sums.gram)
    x, y = operands.rows
    gram = dominance_gram(x, y, left, right)
    if not normalize:
        return gram.reshape(operands.shape)
    # NaN would spread through the derivatives of the norms.
    gram = zero_where_nan(gram, x, y)
    if y is None:
        return operands.finish(cosine(gram, gram.diagonal(), gram.diagonal()))
    squares = (dominance_diagonal(side, left, right) for side in (x, y))
    return operands.finish(cosine(gram, *squares))


def _from_smoothed_factors(
    operands: Operands,
    smoothing: Smoothing,
    left: Array,
    right: Array,
    weighting: Weighting,
) -> Products:
    def at(values: Array, orders: Orders) -> list[list[Array]]:
        columns, rank = [*left.T, *right.T], left.shape[1]
        if weighting == "shared":
            start = starts(orders)
            read = smoothing.share(values, [column[start] for column in columns])
        else:
            position = smoothing.positions(values)
            read = [_interpolate(column, position) for column in columns]
        return [read[:rank], read[rank:]]

    def weight(earlier: list[list[Array]], later: list[list[Array]]) -> Array:
        return functools.reduce(jnp.add, map(jnp.multiply, earlier[0], later[1]))

    sides = jax.tree.map(
        lambda values, orders: (values, at(values, orders)),
        operands.values_to_smooth(),
        operands.rows,
    )
    return _pair_products(operands, sides, lambda a, b: (weight(a, b), weight(b, a)))


def _from_matrix(operands: Operands, matrix: Array) -> Products:
    n = operands.n
    mirrored = matrix + jnp.triu(matrix, 1).T

    def weights(a: Array, b: Array) -> tuple[Array, Array]:
        corners = (
            a_fraction * b_fraction * mirrored[i, j]
            for i, a_fraction in neighbours(a, n)
            for j, b_fraction in neighbours(b, n)
        )
        weight = functools.reduce(jnp.add, corners)
        return weight, weight

    # The derivative of a look-up fills an n × n array, so a window should match it.
    window = max(n * n, products.WINDOW)
    if (smoothing := operands.smoothing) is None:
        sides = jax.tree.map(lambda start: (start, start), operands.each(starts))
    else:
        sides = jax.tree.map(
            lambda v: (v, smoothing.positions(v)), operands.values_to_smooth()
        )
    return _pair_products(operands, sides, weights, window)


def _pair_products(
    operands: Operands,
    sides: tuple[tuple[Array, T], tuple[Array, T] | None],
    weights: Callable[[T, T], tuple[Array, Array]],
    window: int = products.WINDOW,
) -> Products:
    """The inner products of the weighted embeddings, pair by pair.

    Args:
      operands: the samples.
      sides: for x and y, the `(m, n)` values that order the items, and what `weights`
        needs to know of each item.
      weights: maps that, for two items, to their weights with each as the earlier.
      window: as for `products.gram`.
    """
    smoothing = operands.smoothing

    def before(a: Array, b: Array) -> Array:
        return (
            (a < b).astype(operands.dtype)
            if smoothing is None
            else smoothing.before(a, b)
        )

    def embed(first: tuple[Array, T], second: tuple[Array, T]) -> list[Array]:
        (a, at_a), (b, at_b) = first, second
        forward, backward = weights(at_a, at_b)
        return [before(a, b) * forward, before(b, a) * backward]

    return products.gram(embed, *sides, window=window)


def _interpolate(u: Array, position: Array) -> Array:
    terms = (fraction * u[i] for i, fraction in neighbours(position, len(u)))
    return functools.reduce(jnp.add, terms)
