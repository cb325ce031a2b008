"""The measures on top-k lists, as formulas over what two lists share."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.pairing import pairable
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.item_lists import as_item_lists
from jaxperm._inputs.pair_weights import (
    Weights,
    as_pair_weights,
    to_unit_scale,
    weight_matrix,
)
from jaxperm._pairs.statistics import cosine, fix_rounding, fraction_of_pairs
from jaxperm.lists import _overlaps as overlaps
from jaxperm.lists._numbering import Sides

_MOST_WEIGHTED_LENGTH = 2**13
_MOST_NUM_ITEMS = 2**64


def rbo(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    p: ArrayLike = 0.9,
    paired: bool = False,
) -> Array:
    """Rank-biased overlap, extrapolated: agreement in both membership and order.

    It is (1 - p) Σ p^(d - 1) A(d) over all depths d, where A(d) is the share of the
    first d items that the lists have in common. Past the end of a list, the agreement
    so far is taken to go on. So a list that starts with all of the other gives 1.

    It is positive semidefinite on lists of one length, but need not be on uneven ones.
    An entry costs O(k); in native code, only as much as the lists share.

    Args:
      a: item IDs, best first and padded with -1, `(k,)` or `(m, k)`.
      b: the same, with any k; by default, `a`.
      p: the persistence, in (0, 1). The mean depth that counts is 1 / (1 - p). It is
        differentiable, and a new value does not recompile.
      paired: whether to compare each list only with its own partner. Then `a` and `b`
        are `(..., k)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Values in [0, 1], with the shapes of a kernel: 1 for equal lists, empty ones too,
      and 0 for disjoint ones. Under `jit`, a bad `p` gives NaN.

    Examples:
      >>> found = [[7, 3, 9], [3, 7, 9], [7, 3, 5], [1, 2, -1]]
      >>> print(*(f"{v:.2f}" for v in jaxperm.lists.rbo([7, 3, 9], found)))
      1.00 0.90 0.73 0.00

    References:
      Webber, Moffat and Zobel, A similarity measure for indefinite rankings, 2010,
      equation 32.
    """
    dtype = checks.float_dtype(p)
    with np.errstate(over="ignore"):
        given = checks.on_host(checks.as_array(p, "p")).astype(dtype)
    checks.raise_if(
        ~((given > 0) & (given < 1)), f"`p` must lie in (0, 1), as {dtype}."
    )
    persistence = checks.as_nonnegative_scalar(
        p, "p", checks.float_dtype(), finite=False
    )
    lists, _ = as_item_lists(a, b, paired)
    return _rbo(Sides.of(lists, p, paired=paired), persistence)


def kendall_distance(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    penalty: ArrayLike = 0.5,
    normalize: bool = False,
    paired: bool = False,
) -> Array:
    """Kendall's distance between top-k lists, K^(p), over the items in either.

    A list puts its items before those that it lacks. A pair of items counts 1 if both
    lists order it and disagree, and `penalty` if one list lacks both. On lists of one
    length it is within a constant factor of a metric, but it is not one itself.

    An entry costs about O(k log k); in native code, only as much as the lists share.

    Args:
      a: item IDs, best first and padded with -1, `(k,)` or `(m, k)`; k ≤ 32,768.
      b: the same, with any k; by default, `a`.
      penalty: in [0, 1]. 0 hopes that the unknown order agrees, and 1/2 is neutral. It
        is differentiable, and a new value does not recompile.
      normalize: whether to divide by the distance of disjoint lists of those lengths,
        which is the largest. Where that is 0, so is the result.
      paired: whether to compare each list only with its own partner. Then `a` and `b`
        are `(..., k)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats with the shapes of a kernel. Under `jit`, a bad `penalty` gives NaN.

    Examples:
      >>> print(jaxperm.lists.kendall_distance([1, 2], [[2, 1], [1, 3], [3, 4]]))
      [1. 1. 5.]

    References:
      Fagin, Kumar and Sivakumar, Comparing top k lists, 2003.
    """
    checks.check_flag(normalize, "normalize")
    given = checks.on_host(checks.as_array(penalty, "penalty"))
    checks.raise_if(~((given >= 0) & (given <= 1)), "`penalty` must lie in [0, 1].")
    cost = checks.as_nonnegative_scalar(
        penalty, "penalty", checks.float_dtype(), finite=False
    )
    lists, k = as_item_lists(a, b, paired)
    _check_length(k, overlaps.MAX_COUNTED_LENGTH)
    return _kendall_distance(Sides.of(lists, penalty, paired=paired), cost, normalize)


def weighted_kendall(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    weights: ArrayLike | Weights,
    normalize: bool = False,
    paired: bool = False,
) -> Array:
    """The weighted Kendall kernel of the listed items, positive semidefinite.

    It is the sum of U[a_i, a_j] · U[b_i, b_j] over the pairs of items that both lists
    hold in the same order, where a_i is item i's position in a. So lists that share
    fewer than two items give 0. An entry costs O(k²); in native code, the square of
    the number of shared items. It is differentiable in the weights, at O(k²).

    Args:
      a: item IDs, best first and padded with -1, `(k,)` or `(m, k)`; k ≤ 8,192.
      b: the same, with any k; by default, `a`.
      weights: U for the larger k, as a `(k, k)` array of which only the part above
        the diagonal counts, or from `jaxperm.weights`.
      normalize: whether to give K(a, b) / √(K(a, a) K(b, b)), which is NaN for a list
        with no weighted pair.
      paired: whether to compare each list only with its own partner. Then `a` and `b`
        are `(..., k)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats with the shapes of a kernel.

    Examples:
      >>> weights = jaxperm.weights.multiplicative([3, 2, 1])
      >>> print(jaxperm.lists.weighted_kendall([7, 3, 9], [7, 9, 5], weights=weights))
      18.0

    References:
      Jiao and Vert, The weighted Kendall and high-order kernels for permutations,
      2018.
    """
    checks.check_flag(normalize, "normalize")
    lists, k = as_item_lists(a, b, paired)
    _check_length(k, _MOST_WEIGHTED_LENGTH)
    checked = as_pair_weights(weights, k)
    return _weighted_kendall(
        Sides.of(lists, checked, paired=paired), checked, k, normalize
    )


def partial_kendall(
    a: ArrayLike, b: ArrayLike | None = None, *, num_items: int, paired: bool = False
) -> Array:
    """The mean of Kendall's tau-a over all completions of two top-k lists.

    It equals `jaxperm.partial_kendall` of the lists' `from_ordering`, and is positive
    semidefinite. In a large catalogue, it is near 2 / `num_items` times the number of
    shared items, so their order hardly counts; `rbo` sees both. The cost is that of
    `kendall_distance`.

    Args:
      a: item IDs, best first and padded with -1, `(k,)` or `(m, k)`; k ≤ 32,768.
      b: the same, with any k; by default, `a`.
      num_items: the size of the catalogue, static under `jit`. IDs lie below it.
      paired: whether to compare each list only with its own partner. Then `a` and `b`
        are `(..., k)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Values in [-1, 1], with the shapes of a kernel; NaN for a catalogue of one item.

    Examples:
      >>> print(f"{jaxperm.lists.partial_kendall([0, 1, 3], [3, 2], num_items=5):.4f}")
      -0.2000

    References:
      Jiao and Vert, The Kendall and Mallows kernels for permutations, 2017.
    """
    n = checks.as_count(num_items, "num_items")
    limits.check(n, _MOST_NUM_ITEMS, "`num_items` is", "items", "IDs have 64 bits.")
    lists, k = as_item_lists(a, b, paired)
    _check_length(k, overlaps.MAX_COUNTED_LENGTH)
    return _partial_kendall(Sides.of(lists, num_items=n, paired=paired), n)


def _check_length(k: int, most: int) -> None:
    advice = "Cut the lists, or use `from_ordering` and a kernel with `missing='last'`."
    limits.check(k, most, "A list has", "positions", advice)


@jax.jit
@pairable
@bounded_under_vmap(Sides.working_size)
def _rbo(sides: Sides, persistence: Array) -> Array:
    p = persistence.astype(sides.dtype)
    tables = functools.partial(_rbo_tables, sides.longest)
    sums, nested = _sum_depths(tables, sides, p)
    k_a, k_b = sides.lengths()
    overlap = jnp.where(
        nested | (k_a + k_b == 0), 1, fix_rounding(sums, sums.clip(0, 1))
    )
    return sides.finish(overlap * jnp.where((p > 0) & (p < 1), 1, jnp.nan))


def _rbo_tables(k: int, p: Array) -> Array:
    """What a shared item adds, as `sum_depths` takes it.

    It counts 1/d at each depth d from the later of its positions on. Past the end of
    the shorter list that reaches it, it counts 1 over that list's length instead.
    """
    depth = jnp.arange(k + 1, dtype=p.dtype)
    power = jnp.exp(depth * jnp.log(p))
    terms = (1 - p) * power / (depth + 1)
    from_here_on = jnp.cumsum(terms[::-1])[::-1]
    return jnp.stack([from_here_on, power / jnp.maximum(depth, 1) - from_here_on])


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sum_depths(
    tables: Callable[[Array], Array], sides: Sides, p: Array
) -> tuple[Array, Array]:
    return overlaps.sum_depths(sides, tables(p))


@_sum_depths.defjvp
def _sum_depths_jvp(tables: Any, primals: Any, tangents: Any) -> Any:
    """The sum is linear in the tables, so its derivative is another such sum."""

    def slopes(p: Array) -> Array:
        return jax.jvp(tables, (p,), (jnp.ones_like(p),))[1]

    sums, nested = _sum_depths(tables, *primals)
    no_change = jnp.zeros_like(nested, jax.dtypes.float0)
    return (sums, nested), (_sum_depths(slopes, *primals)[0] * tangents[1], no_change)


@jax.jit(static_argnums=2)
@pairable
@bounded_under_vmap(Sides.working_size)
def _kendall_distance(sides: Sides, penalty: Array, normalize: bool) -> Array:
    cost = penalty.astype(sides.dtype)

    def distance(opposed: Array | int, only_a: Array, only_b: Array) -> Array:
        unordered = (only_a * (only_a - 1) + only_b * (only_b - 1)) // 2
        certain = opposed + only_a * only_b
        return certain.astype(sides.dtype) + cost * unordered.astype(sides.dtype)

    shared, opposed = overlaps.count_overlaps(sides)
    k_a, k_b = sides.lengths()
    gram = distance(opposed, k_a - shared, k_b - shared)
    if normalize:
        largest = distance(0, k_a, k_b)
        share = gram / jnp.where(largest > 0, largest, 1)
        gram = jnp.where((shared == 0) & (largest > 0), 1, share)
    return sides.finish(gram * jnp.where((cost >= 0) & (cost <= 1), 1, jnp.nan))


@jax.jit(static_argnums=(2, 3))
@pairable
@bounded_under_vmap(Sides.working_size)
def _weighted_kendall(
    sides: Sides, weights: Array | Weights, k: int, normalize: bool
) -> Array:
    if normalize and k:
        weights = to_unit_scale(weights, sides.dtype)
    matrix = jnp.triu(weight_matrix(weights, k, sides.dtype), 1)
    matrix = jnp.pad(matrix, (0, sides.longest - k))
    gram = overlaps.sum_pair_weights(sides, matrix)
    if not normalize:
        return sides.finish(gram)
    if len(sides.lists) == 1:
        return sides.finish(cosine(gram, gram.diagonal(), gram.diagonal()))
    by_length = jnp.pad(jnp.cumsum((matrix**2).sum(axis=0)), (1, 0))
    squares = (by_length[lengths.ravel()] for lengths in sides.lengths())
    return sides.finish(cosine(gram, *squares))


@jax.jit(static_argnums=1)
@pairable
@bounded_under_vmap(Sides.working_size)
def _partial_kendall(sides: Sides, n: int) -> Array:
    shared, opposed = overlaps.count_overlaps(sides)
    k_a, k_b = sides.lengths()
    only_a, only_b = k_a - shared, k_b - shared
    # Both lists order a pair if it holds a shared item, or one item of each list.
    ordered = shared * (shared - 1) // 2 + shared * (only_a + only_b)
    among_listed = (ordered - 2 * opposed - only_a * only_b).astype(sides.dtype)
    unlisted = float(n) - (k_a + only_b).astype(sides.dtype)
    score = among_listed + shared.astype(sides.dtype) * unlisted
    if n > 2**32:  # The number of pairs may not have a reciprocal in float32.
        return sides.finish(lax.optimization_barrier(score / float(n)) * (2 / (n - 1)))
    return sides.finish(fraction_of_pairs(score, n))
