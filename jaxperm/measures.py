"""Three earlier weighted versions of Kendall's tau, none a right-invariant kernel.

Each is a sum over concordant pairs, not normalised, as in Vert's talk "Machine
learning on the symmetric group". `jaxperm.weighted_kendall` is the one to learn with.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.pairing import pairable
from jaxperm._base.steps import by_platform, map_rows, sum_over
from jaxperm._base.xla import positions_like, take_rows
from jaxperm._inputs import alignment, checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.pair_weights import Weights, as_pair_weights, as_square, factors
from jaxperm._kernels.operands import Operands, T
from jaxperm._pairs import estimates, products
from jaxperm._pairs.dominance import halving, tiled
from jaxperm._pairs.dominance.samples import WeightedSamples
from jaxperm._pairs.windows import sum_over_pairs
from jaxperm._sorting.sort import starts

__all__ = ["kumar_vassilvitskii", "shieh", "vigna"]

# What one of `halving`'s sums costs, in the passes that `estimates` counts.
_PASSES = 32
# Windows are sized for at least this many samples, since `vmap` may add some.
_FEWEST_SAMPLES = 2**8


def shieh(
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | Weights,
    *,
    descending: bool = False,
    paired: bool = False,
) -> Array:
    """Shieh's measure: Σ w[σx(i), σx(j)] over the pairs with i before j in both.

    Only x's positions set the weights, so it is right-invariant but not symmetric.
    Tied items share their smallest position, and are not concordant. An entry costs
    O(n²) for an array of weights, and O(n log n) for those of `jaxperm.weights`.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`.
      weights: w, by position: an `(n, n)` array of which only a < b counts, or from
        `jaxperm.weights`. The result is differentiable in them.
      descending: whether position 0 goes to the largest value, not the smallest.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats shaped as `jnp.inner(x, y)`; NaN for a sample with NaN.

    Examples:
      >>> x, y, weights = [0, 1, 2], [1, 2, 0], jaxperm.weights.top_k(2)
      >>> shieh = jaxperm.measures.shieh
      >>> print(shieh(x, y, weights), shieh(y, x, weights))
      1.0 0.0

    References:
      Shieh, A weighted Kendall's tau statistic, 1998.
    """
    x, other = doors.pair(x, y, paired=paired)
    checked = as_pair_weights(weights, x.shape[-1])
    return _shieh(
        Operands.of(x, other, checked, descending=descending, paired=paired), checked
    )


def kumar_vassilvitskii(
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | Weights,
    costs: ArrayLike,
    *,
    descending: bool = False,
    paired: bool = False,
) -> Array:
    """Kumar and Vassilvitskii's measure: `shieh`, with a factor for each item's move.

    It is Σ w[σx(i), σx(j)] f_i f_j over the pairs with i before j in both samples.
    Here f_i = (costs[σx(i)] - costs[σy(i)]) / (σx(i) - σy(i)), or 1 for an item that
    does not move. It is right-invariant but not symmetric. Ties, and the order of the
    cost, are as in `shieh`.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`.
      weights: w, as for `shieh`.
      costs: `(n,)`, the total cost of moving from the top to each position. The
        result is differentiable in these and in the weights.
      descending: whether position 0 goes to the largest value, not the smallest.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats shaped as `jnp.inner(x, y)`; NaN for a sample with NaN.

    Examples:
      >>> x, y, costs = [0, 1, 2], [1, 0, 2], [0, 3, 4]
      >>> print(jaxperm.measures.kumar_vassilvitskii(x, y, jnp.ones((3, 3)), costs))
      6.0

    References:
      Kumar and Vassilvitskii, Generalized distances between rankings, 2010.
    """
    x, other = doors.pair(x, y, paired=paired)
    n = x.shape[-1]
    checked, costs = (
        as_pair_weights(weights, n),
        checks.as_finite(costs, "costs", ndim=1),
    )
    if len(costs) != n:
        raise ValueError(
            f"`costs` must have one entry for each of the {n} positions, but has "
            f"{len(costs)}."
        )
    operands = Operands.of(
        x, other, checked, costs, descending=descending, paired=paired
    )
    return _kumar_vassilvitskii(operands, checked, costs)


def vigna(
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | Weights,
    *,
    descending: bool = False,
    paired: bool = False,
) -> Array:
    """Vigna's measure: Σ w[i, j] over the pairs with i before j in both samples.

    The weights belong to the items, so it is symmetric but not right-invariant. Tied
    items are not concordant. The cost is that of `shieh`.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`.
      weights: w, by item number: an `(n, n)` array of which both triangles count, or
        from `jaxperm.weights`. The result is differentiable in them.
      descending: whether the largest value comes first, not the smallest.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats shaped as `jnp.inner(x, y)`; NaN for a sample with NaN.

    Examples:
      >>> weights = jaxperm.weights.additive([4, 2, 1])
      >>> print(jaxperm.measures.vigna([0, 1, 2], [1, 0, 2], weights))
      8.0

    References:
      Vigna, A weighted correlation index for rankings with ties, 2015.
    """
    alignment.check_items(x=x, y=y, weights=weights)
    alignment.check_square(weights, "weights")
    x, other = doors.pair(x, y, paired=paired)
    n = x.shape[-1]
    if isinstance(weights, Weights):
        checked = as_pair_weights(weights, n)
    else:
        pairs = _without_diagonal(as_square(weights, n))
        checked = checks.as_finite(pairs, "weights", ndim=2)
    return _vigna(
        Operands.of(x, other, checked, descending=descending, paired=paired), checked
    )


@jax.jit
@pairable
@bounded_under_vmap(Operands.working_size)
def _shieh(operands: Operands, weights: Array | Weights) -> Array:
    x, y = _positions(operands)
    ones = jnp.ones_like(y, operands.dtype)
    return operands.finish(_concordant_sum(weights, x, x, y, ones))


@jax.jit
@pairable
@bounded_under_vmap(Operands.working_size)
def _vigna(operands: Operands, weights: Array | Weights) -> Array:
    x, y = _positions(operands)
    ones = jnp.ones_like(y, operands.dtype)
    gram = _concordant_sum(weights, x, positions_like(x), y, ones)
    return operands.finish(
        products.symmetrized(gram).gram if operands.y is None else gram
    )


@jax.jit
@pairable
@bounded_under_vmap(Operands.working_size)
def _kumar_vassilvitskii(
    operands: Operands, weights: Array | Weights, costs: Array
) -> Array:
    (x, y), costs = _positions(operands), costs.astype(operands.dtype)

    def row(number: Array) -> Array:
        own = take_rows(x, number)[None]
        moved = own != y
        distance = jnp.where(moved, own - y, 1).astype(operands.dtype)
        factor = jnp.where(moved, (costs[own] - costs[y]) / distance, 1)
        return _concordant_sum(weights, own, own, y, factor)[0]

    # Each row holds a window of pairs.
    return operands.finish(map_rows(jax.vmap(row), len(x), 2**10 * y.size))


@jax.jit
def _without_diagonal(matrix: Array) -> Array:
    return jnp.fill_diagonal(matrix, 0, inplace=False)


def _positions(operands: Operands) -> tuple[Array, Array]:
    x, y = operands.each(starts)
    return x, x if y is None else y


def _concordant_sum(
    weights: Array | Weights, x: Array, index: Array, y: Array, factor: Array
) -> Array:
    """The `(m, p)` sums of w[index[i], index[j]] factor[i] factor[j], for i before j.

    Args:
      weights: w.
      x: positions, `(m, n)`.
      index: for each of those, its row and column of w.
      y: positions, `(p, n)`.
      factor: a float for each of those.
    """
    (m, n), p, dtype = x.shape, len(y), factor.dtype
    if 0 in (m, p):
        return jnp.zeros((m, p), dtype)
    if not isinstance(weights, Weights):
        matrix = weights.astype(dtype)
        # The derivative of a look-up fills an n × n array, so a window should match it.
        window = max(n * n, products.WINDOW)
        return _by_pairs(lambda a, b: matrix[a, b], (x, index), (y, factor), window)

    left, right = (columns.T[:, index] for columns in factors(weights, n, dtype))

    def weight(earlier: list[list[Array]], later: list[list[Array]]) -> Array:
        return sum(map(jnp.multiply, earlier[0], later[1]), jnp.zeros((), dtype))

    def term(items: int, columns: tuple[Array, Array]) -> Array:
        # `halving` breaks ties itself, and reads only where the tied groups start.
        sides = (
            WeightedSamples(x, x, x, *columns),
            WeightedSamples(y, y, y, factor, factor),
        )
        return halving.gram(*sides, jnp.multiply, items)

    def items_per_step() -> int | None:
        if estimates.prefers_products(m, p, n, passes=_PASSES * len(left)):
            return None
        return min(m * p * n, tiled.items_per_step())

    def run(items: int | None) -> Array:
        if items is not None:
            return sum_over(functools.partial(term, items), (left, right))
        at = [list(left), list(right)]
        return _by_pairs(weight, (x, at), (y, factor), products.WINDOW)

    return by_platform(run, items_per_step)


def _by_pairs(
    weight: Callable[[T, T], Array],
    x: tuple[Array, T],
    y: tuple[Array, Array],
    window: int,
) -> Array:
    """`_concordant_sum` as a matrix product, about `window` pairs at a time."""

    def ordered(earlier: Any, later: Any, valid: Array) -> Array:
        ((x_i, at_i), (y_i, factor_i)), ((x_j, at_j), (y_j, factor_j)) = earlier, later
        return jnp.inner(
            jnp.where(valid[None] & (x_i < x_j), weight(at_i, at_j), 0),
            jnp.where(y_i < y_j, factor_i * factor_j, 0),
            precision=lax.Precision.HIGHEST,
        )

    slots = window // max(len(x[0]) + len(y[0]), _FEWEST_SAMPLES)
    return sum_over_pairs(
        lambda a, b, valid: ordered(a, b, valid) + ordered(b, a, valid), (x, y), slots
    )
