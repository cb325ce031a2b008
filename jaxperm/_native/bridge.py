"""The one bridge to XLA: a native routine and its pure JAX twin, as one primitive.

A bare `jax.ffi.ffi_call` cannot be exported, gathers sharded inputs onto every device,
and loses its varying axes under `shard_map`. This primitive instead chooses when the
program is lowered, and traces the pure function only if it is needed.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from jaxperm._base import primitives
from jaxperm._native import library

Tree = TypeVar("Tree")


def call(
    name: str,
    options: Sequence[int],
    results: Any,
    pure: Callable[..., Tree],
    *operands: Any,
    **static: Any,
) -> Tree:
    """`pure(*operands, **static)`, by native code where that can run.

    Derivatives are those of `pure`, unless the caller gives a rule of its own.

    Args:
      name: the routine in an ffi*.cc file, which gets the leaves of `operands`.
      options: the integers that the routine takes.
      results: the shapes and types of what `pure` returns.
      pure: a function that stays the same object from call to call.
      *operands: pytrees of arrays.
      **static: hashable options of `pure`.
    """
    if not library.is_active():
        return pure(*operands, **static)
    leaves, structure = jax.tree.flatten(operands)
    shapes, result_structure = jax.tree.flatten(results)
    routine = _Routine(
        name, tuple(options), tuple(shapes), pure, structure, tuple(static.items())
    )
    outputs = _call.bind(*leaves, routine=routine, axes=0)
    return jax.tree.unflatten(result_structure, outputs)


def with_shortcut(
    function: Callable[..., Tree], shortcut: Callable[..., tuple[Tree, Tree]]
) -> Callable[..., Tree]:
    """`function`, with a native derivative for when only its first argument changes.

    `shortcut(change, *arguments)` gives the result and its tangent.
    """

    def is_zero(tangent: Any) -> bool:
        return isinstance(tangent, SymbolicZero)

    def rule(primals: Any, tangents: Any) -> tuple[Tree, Tree]:
        changes = jax.tree.map(
            lambda p, t: zero_from_primal(p) if is_zero(t) else t, primals, tangents
        )
        if all(map(is_zero, jax.tree.leaves(tangents[1:]))):
            return shortcut(changes[0], *primals)
        return jax.jvp(function, primals, changes)

    custom = jax.custom_jvp(function)
    custom.defjvp(rule, symbolic_zeros=True)
    # Pure JAX in a rule would lose its checkpoints, which second derivatives need.
    return lambda *arguments: (custom if library.is_active() else function)(*arguments)


@dataclasses.dataclass(frozen=True, repr=False)
class _Routine:
    name: str
    options: tuple[int, ...]
    results: tuple[jax.ShapeDtypeStruct, ...]
    pure: Callable[..., Any]
    operands: Any
    static: tuple[tuple[str, Any], ...]

    def __repr__(self) -> str:
        return self.name


def _run_pure(*leaves: Array, routine: _Routine, axes: int) -> list[Array]:
    if axes == 0:
        operands = routine.operands.unflatten(leaves)
        return jax.tree.leaves(routine.pure(*operands, **dict(routine.static)))
    (size,) = np.broadcast_shapes(*(leaf.shape[:1] for leaf in leaves))
    inner = functools.partial(_run_pure, routine=routine, axes=axes - 1)
    mapped = jax.vmap(inner, [0 if len(leaf) == size else None for leaf in leaves])
    return mapped(*(leaf if len(leaf) == size else leaf[0] for leaf in leaves))


def _run_eagerly(*leaves: Array, routine: _Routine, axes: int) -> list[Array]:
    with jax.disable_jit(False):
        return _compiled(leaves, routine, axes)


@jax.jit(static_argnums=(1, 2))
def _compiled(leaves: Sequence[Array], routine: _Routine, axes: int) -> list[Array]:
    return _call.bind(*leaves, routine=routine, axes=axes)


def _result_types(*types: Any, routine: _Routine, axes: int) -> list[Any]:
    batch = np.broadcast_shapes(*(t.shape[:axes] for t in types))
    return [jax.core.ShapedArray(batch + r.shape, r.dtype) for r in routine.results]


def _map_call(
    leaves: Sequence[Array],
    mapped: Sequence[int | None],
    *,
    routine: _Routine,
    axes: int,
) -> list[Array]:
    leaves = [
        jnp.expand_dims(leaf, 0) if axis is None else jnp.moveaxis(leaf, axis, 0)
        for leaf, axis in zip(leaves, mapped, strict=True)
    ]
    return _call.bind(*leaves, routine=routine, axes=axes + 1)


def _lower_on_cpu(ctx: Any, *values: Any, routine: _Routine, axes: int) -> Any:
    exported = ctx.module_context.lowering_parameters.for_export
    empty = any(t.size == 0 for t in ctx.avals_in)
    if exported or empty or _is_partitioned(ctx.module_context.axis_context):
        return None
    native = jax.ffi.ffi_lowering(f"jaxperm_{routine.name}")
    return native(ctx, *values, options=np.array(routine.options, np.int32))


def _is_partitioned(context: Any) -> bool:
    """Whether XLA will split this code among devices, as it cannot a native call."""
    if hasattr(context, "manual_axes"):  # Inside `shard_map`.
        sizes = context.mesh.shape.items()
        return any(size > 1 and axis not in context.manual_axes for axis, size in sizes)
    return context.num_devices > 1


# `axes` counts the leading axes that `vmap` has added to every operand and result.
# An operand that is not mapped over one has length 1 there.
_call = primitives.define(
    "jaxperm_native",
    _run_pure,
    vmap=_map_call,
    types=_result_types,
    on_cpu=_lower_on_cpu,
)
_call.def_impl(_run_eagerly)
