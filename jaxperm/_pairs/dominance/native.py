"""Dominance sums in native code, with rules for their derivatives.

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

from jaxperm._base.linear import linear
from jaxperm._inputs.orders import Orders
from jaxperm._native import bridge
from jaxperm._pairs.dominance import tiled
from jaxperm._pairs.dominance.samples import WeightFactors

# x alone for a symmetric Gram, or x and y.
_Samples: TypeAlias = list[Orders]
# For each of those, its left and then its right weights, `(r, n)`.
_Weights: TypeAlias = list[Array]


def zero_where_nan(gram: Array, x: Orders, y: Orders | None) -> Array:
    """Puts 0 in the rows and columns of the samples with NaN."""
    return jnp.where(x.has_nan[:, None] | (y or x).has_nan[None, :], 0, gram)


def as_factors(samples: Sequence[Orders], weights: _Weights) -> list[WeightFactors]:
    return list(map(WeightFactors, samples, weights[::2], weights[1::2]))


def _native_sides(
    samples: _Samples, weights: _Weights
) -> tuple[list[WeightFactors], list[int]]:
    orders, options = zip(*(side.for_native() for side in samples), strict=True)
    return as_factors(orders, weights), list(sum(options, ()))


def gram_without_derivatives(
    samples: _Samples, weights: _Weights, minimum: bool
) -> Array:
    sides, options = _native_sides(samples, weights)
    shape = samples[0].shape[0], samples[-1].shape[0]
    result = jax.ShapeDtypeStruct(shape, weights[0].dtype)
    options.append(int(minimum))
    return bridge.call("dominance", options, result, tiled.gram, sides, minimum=minimum)


@jax.custom_jvp
def gram(samples: _Samples, weights: _Weights) -> Array:
    return gram_without_derivatives(samples, weights, minimum=False)


@gram.defjvp
def _gram_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    def forward(point: Any, changes: _Weights) -> Array:
        return _pushforward(point[0], point[1], changes)

    def transposed(point: Any, cotangent: Array) -> _Weights:
        return _pullback(point[0], point[1], cotangent)

    value = gram(*primals)
    return value, linear(forward, transposed, primals, tangents[1], like=value)


@jax.custom_jvp
def _pullback(samples: _Samples, weights: _Weights, cotangent: Array) -> _Weights:
    """The gradient of Σ cotangent · gram in the weights."""
    sides, options = _native_sides(samples, weights)
    results = [jax.ShapeDtypeStruct(w.shape, w.dtype) for w in weights]
    return bridge.call(
        "dominance_pullback", options, results, _pullback_in_jax, sides, cotangent
    )


def _pullback_in_jax(sides: list[WeightFactors], cotangent: Array) -> _Weights:
    def gram(weights: _Weights) -> Array:
        return tiled.gram(as_factors([side.orders for side in sides], weights), False)

    return jax.vjp(gram, [w for side in sides for w in side[1:]])[1](cotangent)[0]


@_pullback.defjvp
def _pullback_jvp(primals: Any, tangents: Any) -> tuple[_Weights, _Weights]:
    def forward(point: Any, changes: tuple[_Weights, Array]) -> _Weights:
        samples, weights, cotangent = point
        hessian_term = _hessian_product(samples, weights, cotangent, changes[0])
        return jax.tree.map(
            jnp.add, hessian_term, _pullback(samples, weights, changes[1])
        )

    def transposed(point: Any, changes: _Weights) -> tuple[_Weights, Array]:
        samples, weights, cotangent = point
        hessian_term = _hessian_product(samples, weights, cotangent, changes)
        return hessian_term, _pushforward(samples, weights, changes)

    value = _pullback(*primals)
    return value, linear(forward, transposed, primals, tangents[1:], like=value)


def _with_each_change(weights: _Weights, changes: _Weights) -> list[_Weights]:
    return [
        [*weights[:k], change, *weights[k + 1 :]] for k, change in enumerate(changes)
    ]


def _pushforward(samples: _Samples, weights: _Weights, changes: _Weights) -> Array:
    """The Gram's derivative along `changes` to the weights."""
    copies = 2 // len(samples)
    terms = (
        gram(samples * copies, w) for w in _with_each_change(weights * copies, changes)
    )
    total = functools.reduce(operator.add, terms)
    total = zero_where_nan(total, samples[0], samples[-1])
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
