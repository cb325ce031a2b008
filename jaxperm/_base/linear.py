"""A linear function with a transpose of our own, as a primitive."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from jaxperm._base import primitives

Tree = TypeVar("Tree")
_Flat = Callable[[Sequence[Array], Sequence[Array]], list[Array]]


def linear(
    forward: Callable[[Any, Any], Tree],
    transposed: Callable[[Any, Any], Any],
    fixed: Any,
    tangents: Any,
    *,
    like: Tree,
) -> Tree:
    """`forward(fixed, tangents)`, for a function that is linear in `tangents`.

    Reverse mode uses `transposed(fixed, cotangents)`, and further derivatives are those
    of the two functions. This gives one `custom_jvp` rule its own code for each mode.
    The result has the structure and types of `like`, so that only the function in use
    is ever traced.
    """
    (fixed_leaves, fixed_tree), (leaves, tree), (results, result_tree) = map(
        jax.tree.flatten, (fixed, tangents, like)
    )

    def flat(function: Callable[[Any, Any], Any], structure: Any) -> _Flat:
        return lambda fixed, leaves: jax.tree.leaves(
            function(jax.tree.unflatten(fixed_tree, fixed), structure.unflatten(leaves))
        )

    pair = _Linear(
        flat(forward, tree),
        flat(transposed, result_tree),
        len(fixed_leaves),
        tuple(map(jax.typeof, results)),
    )
    outputs = _linear.bind(*fixed_leaves, *leaves, pair=pair)
    return jax.tree.unflatten(result_tree, outputs)


@dataclasses.dataclass(frozen=True)
class _Linear:
    forward: _Flat
    transposed: _Flat
    num_fixed: int
    types: tuple[Any, ...] | None


def _run(*leaves: Array, pair: _Linear) -> list[Array]:
    return pair.forward(leaves[: pair.num_fixed], leaves[pair.num_fixed :])


def _transpose(cotangents: Sequence[Any], *leaves: Any, pair: _Linear) -> Any:
    fixed, tangents = leaves[: pair.num_fixed], leaves[pair.num_fixed :]
    results = pair.transposed(fixed, [ad.instantiate_zeros(c) for c in cotangents])
    return [None] * len(fixed) + [
        result if ad.is_undefined_primal(tangent) else None
        for result, tangent in zip(results, tangents, strict=True)
    ]


def _map(
    leaves: Sequence[Array], mapped: Sequence[int | None], *, pair: _Linear
) -> list[Array]:
    count, both = pair.num_fixed, list(zip(leaves, mapped, strict=True))
    size = next(leaf.shape[axis] for leaf, axis in both if axis is not None)
    # A shared tangent is repeated, so that JAX sums its cotangents.
    tangents = [
        lax.broadcast(leaf, (size,)) if axis is None else jnp.moveaxis(leaf, axis, 0)
        for leaf, axis in both[count:]
    ]
    axes = tuple(mapped[:count]), 0
    forward, transposed = (jax.vmap(f, axes) for f in (pair.forward, pair.transposed))
    pair = _Linear(forward, transposed, count, None)
    return _linear.bind(*leaves[:count], *tangents, pair=pair)


_linear = primitives.define(
    "jaxperm_linear",
    _run,
    vmap=_map,
    types=lambda *_, pair: pair.types,
    transpose=_transpose,
)
