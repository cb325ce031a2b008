"""Grams of dominance sums, which are the kernel trick for weights of low rank.

Native code has a Gram and its gradient. The Gram is linear in each of four arrays, the
left and right weights of x and of y, so those two give every higher derivative too.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._dot import dot
from jaxperm._keys import Orders
from jaxperm._native import bridge, library
from jaxperm._pairs import choose, dominance_jax
from jaxperm._pairs.statistics import mark_nan
from jaxperm._pairs.weighted import Factors
from jaxperm._pairs.windows import sum_over
from jaxperm._sorting import sort
from jaxperm._steps import vary_with

# x alone for a symmetric Gram, or x and y.
_Samples: TypeAlias = list[Orders]
# For each of those, its left and then its right weights, `(r, n)`.
_Weights: TypeAlias = list[Array]

_MOST_ITEMS_TO_SQUARE = 256


def gram(
    x: Orders, y: Orders | None, left: Array, right: Array, *, minimum: bool = False
) -> Array:
    """Σ U[σx(i), σx(j)] U[σy(i), σy(j)] over concordant pairs, for U = left @ right.T.

    A sample with NaN gives NaN, and adds nothing to a derivative.

    Args:
      x: orders `(m, n)`.
      y: orders `(p, n)`, or `None` for x.
      left: `(n, r)` weights by position. The sum is r² dominance sums.
      right: the same.
      minimum: whether the lesser of x's and y's `right` weights stands for their
        product. The weights must then be constants.
    """
    (n, rank), m, p = left.shape, x.shape[0], y.shape[0] if y else None
    if 0 in (m, p, rank, n - 1):
        zeros = jnp.zeros((m, m if p is None else p), left.dtype)
        return mark_nan(zeros, x.has_nan, (y or x).has_nan)
    samples = [x] if y is None else [x, y]
    weights = [left.T, right.T] * len(samples)
    if not library.is_active():
        return dominance_jax.gram(_sides(samples, weights), minimum)
    if minimum:
        return _native_gram(samples, weights, minimum=True)
    if not choose.native_beats_products(m, p, n, passes=rank**2):
        return dominance_jax.gram(_sides(samples, weights), minimum)
    return _gram(samples, vary_with(weights, *(side.values for side in samples)))


def without_nan(gram: Array, x: Orders, y: Orders | None) -> Array:
    """Puts 0 in the rows and columns of the samples with NaN."""
    return jnp.where(x.has_nan[:, None] | (y or x).has_nan[None, :], 0, gram)


def squares(x: Orders, left: Array, right: Array) -> Array:
    """The diagonal of `gram(x, None, left, right)`, in O(n r²) for each sample."""
    (start,) = sort(x, "first")
    if len(left) <= _MOST_ITEMS_TO_SQUARE:
        # A square that is multiplied out loses digits where its terms nearly cancel.
        table = jnp.triu(dot(left, right.T) ** 2, 1)
        sizes = jax.vmap(functools.partial(jnp.bincount, length=len(left)))(start)
        sizes = sizes.astype(table.dtype)
        return (dot(sizes, table) * sizes).sum(axis=1)
    earlier, later = left.T[:, start], right.T[:, start]

    def term(number: Array) -> Array:
        a, b = jnp.divmod(number, len(earlier))
        sums = jnp.pad(jnp.cumsum(earlier[a] * earlier[b], axis=1), [(0, 0), (1, 0)])
        return (later[a] * later[b] * jnp.take_along_axis(sums, start, axis=1)).sum(
            axis=1
        )

    return sum_over(term, jnp.arange(len(earlier) ** 2, dtype=jnp.int32))


def _sides(samples: Sequence[Orders], weights: _Weights) -> list[Factors]:
    return list(map(Factors, samples, weights[::2], weights[1::2]))


def _native_sides(
    samples: _Samples, weights: _Weights
) -> tuple[list[Factors], list[int]]:
    orders, options = zip(*(side.for_native() for side in samples), strict=True)
    return _sides(orders, weights), list(sum(options, ()))


def _native_gram(samples: _Samples, weights: _Weights, minimum: bool) -> Array:
    sides, options = _native_sides(samples, weights)
    shape = samples[0].shape[0], samples[-1].shape[0]
    result = jax.ShapeDtypeStruct(shape, weights[0].dtype)
    options.append(int(minimum))
    return bridge.call(
        "dominance", options, result, dominance_jax.gram, sides, minimum=minimum
    )


@jax.custom_jvp
def _gram(samples: _Samples, weights: _Weights) -> Array:
    return _native_gram(samples, weights, minimum=False)


@_gram.defjvp
def _gram_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    def slope(point: Any, changes: _Weights) -> Array:
        return _slope(point[0], point[1], changes)

    def transposed(point: Any, cotangent: Array) -> _Weights:
        return _pullback(point[0], point[1], cotangent)

    return _gram(*primals), bridge.linear(slope, transposed, primals, tangents[1])


@jax.custom_jvp
def _pullback(samples: _Samples, weights: _Weights, cotangent: Array) -> _Weights:
    """The gradient of Σ cotangent · gram in the weights."""
    sides, options = _native_sides(samples, weights)
    results = [jax.ShapeDtypeStruct(w.shape, w.dtype) for w in weights]
    return bridge.call(
        "dominance_pullback", options, results, _pullback_in_jax, sides, cotangent
    )


def _pullback_in_jax(sides: list[Factors], cotangent: Array) -> _Weights:
    def gram(weights: _Weights) -> Array:
        return dominance_jax.gram(
            _sides([side.orders for side in sides], weights), False
        )

    return jax.vjp(gram, [w for side in sides for w in side[1:]])[1](cotangent)[0]


@_pullback.defjvp
def _pullback_jvp(primals: Any, tangents: Any) -> tuple[_Weights, _Weights]:
    def slope(point: Any, changes: tuple[_Weights, Array]) -> _Weights:
        samples, weights, cotangent = point
        bend = _hessian_product(samples, weights, cotangent, changes[0])
        return jax.tree.map(jnp.add, bend, _pullback(samples, weights, changes[1]))

    def transposed(point: Any, changes: _Weights) -> tuple[_Weights, Array]:
        samples, weights, cotangent = point
        bend = _hessian_product(samples, weights, cotangent, changes)
        return bend, _slope(samples, weights, changes)

    return _pullback(*primals), bridge.linear(slope, transposed, primals, tangents[1:])


def _with_each_change(weights: _Weights, changes: _Weights) -> list[_Weights]:
    return [
        [*weights[:k], change, *weights[k + 1 :]] for k, change in enumerate(changes)
    ]


def _slope(samples: _Samples, weights: _Weights, changes: _Weights) -> Array:
    """The Gram's derivative along `changes` to the weights."""
    copies = 2 // len(samples)
    terms = (
        _gram(samples * copies, w) for w in _with_each_change(weights * copies, changes)
    )
    total = functools.reduce(operator.add, terms)
    total = without_nan(total, samples[0], samples[-1])
    # In a symmetric Gram, changing y's weights gives the transpose of changing x's.
    return total + total.T if len(samples) == 1 else total


def _hessian_product(
    samples: _Samples, weights: _Weights, cotangent: Array, changes: _Weights
) -> _Weights:
    """The derivative of `_pullback` along `changes` to the weights."""
    if len(samples) == 1:
        both = _hessian_product(samples * 2, weights * 2, cotangent, changes * 2)
        return [both[0] + both[2], both[1] + both[3]]
    terms = [
        _pullback(samples, w, cotangent) for w in _with_each_change(weights, changes)
    ]
    # The gradient in one array does not depend on that array itself.
    return [
        functools.reduce(operator.add, (terms[k][j] for k in range(4) if k != j))
        for j in range(4)
    ]
