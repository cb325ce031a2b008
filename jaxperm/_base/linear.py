"""A linear function with a transpose of our own, as a primitive."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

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


def differentiate(
    run: Callable[..., Any],
    primals: Sequence[Array],
    tangents: Sequence[Any],
    **params: Any,
) -> Any:
    """The rule for `jvp` of a primitive that `run` defines."""
    tangents = [ad.instantiate_zeros(tangent) for tangent in tangents]
    return jax.jvp(functools.partial(run, **params), list(primals), tangents)


@dataclasses.dataclass(frozen=True)
class _Linear:
    forward: _Flat
    transposed: _Flat
    num_fixed: int
    types: tuple[Any, ...] | None


_linear = Primitive("jaxperm_linear")
_linear.multiple_results = True


def _run(*leaves: Array, pair: _Linear) -> list[Array]:
    return pair.forward(leaves[: pair.num_fixed], leaves[pair.num_fixed :])


def _result_types(*types: Any, pair: _Linear) -> list[Any]:
    if pair.types is not None and all(t.sharding.mesh.empty for t in types):
        return list(pair.types)
    # On a mesh, a type also says how its array is split, and where it varies.
    return jax.make_jaxpr(functools.partial(_run, pair=pair))(*types).out_avals


def _transpose(cotangents: Sequence[Any], *leaves: Any, pair: _Linear) -> Any:
    fixed, tangents = leaves[: pair.num_fixed], leaves[pair.num_fixed :]
    results = pair.transposed(fixed, [ad.instantiate_zeros(c) for c in cotangents])
    return [None] * len(fixed) + [
        result if ad.is_undefined_primal(tangent) else None
        for result, tangent in zip(results, tangents, strict=True)
    ]


def _map(
    leaves: Sequence[Array], mapped: Sequence[int | None], *, pair: _Linear
) -> tuple[list[Array], list[int]]:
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
    results = _linear.bind(*leaves[:count], *tangents, pair=pair)
    return results, [0] * len(results)


_linear.def_impl(_run)
_linear.def_abstract_eval(_result_types)
ad.primitive_jvps[_linear] = functools.partial(differentiate, _run)
ad.primitive_transposes[_linear] = _transpose
batching.primitive_batchers[_linear] = _map
mlir.register_lowering(_linear, mlir.lower_fun(_run, multiple_results=True))
