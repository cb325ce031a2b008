"""Registers our primitives: the one place that knows JAX's tables of rules."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_Rule = Callable[..., Any]


def define(
    name: str,
    run: Callable[..., list[Array]],
    *,
    vmap: _Rule,
    types: _Rule | None = None,
    jvp: _Rule | None = None,
    transpose: _Rule | None = None,
    on_cpu: _Rule | None = None,
) -> Primitive:
    """A primitive that means `run(*arrays, **params)`. Each rule takes `params` too.

    Args:
      name: shown in jaxprs.
      run: pure JAX that gives a list of arrays. The rules left out follow from it.
      vmap: from arrays and their mapped axes, to results that are mapped on axis 0.
      types: from the arrays' types to the results', or `None` to have `run` traced.
        It is not asked on a mesh, where a type also says how its array is split.
      jvp: from primals and tangents to the results and their tangents.
      transpose: for a primitive that is linear in some of its arrays.
      on_cpu: a lowering for CPUs, or `None` from it to have `run` lowered.
    """
    primitive = Primitive(name)
    primitive.multiple_results = True
    lower = mlir.lower_fun(run, multiple_results=True)

    def result_types(*given: Any, **params: Any) -> list[Any]:
        is_plain = all(t.sharding.mesh.empty for t in given)
        if types and is_plain and (known := types(*given, **params)) is not None:
            return list(known)
        return jax.make_jaxpr(functools.partial(run, **params))(*given).out_avals

    def differentiate(primals: Any, tangents: Any, **params: Any) -> Any:
        tangents = [*map(ad.instantiate_zeros, tangents)]
        return jax.jvp(functools.partial(run, **params), list(primals), tangents)

    def batch(
        _: Any, arrays: Any, mapped: Sequence[int | None], /, **params: Any
    ) -> Any:
        if all(axis is None for axis in mapped):
            results = primitive.bind(*arrays, **params)
            return results, [None] * len(results)
        results = vmap(arrays, mapped, **params)
        return results, [0] * len(results)

    def lower_on_cpu(*arguments: Any, **params: Any) -> Any:
        lowered = on_cpu and on_cpu(*arguments, **params)
        return lower(*arguments, **params) if lowered is None else lowered

    primitive.def_impl(run)
    primitive.def_abstract_eval(result_types)
    ad.primitive_jvps[primitive] = jvp or differentiate
    if transpose:
        ad.primitive_transposes[primitive] = transpose
    batching.fancy_primitive_batchers[primitive] = batch
    mlir.register_lowering(primitive, lower)
    if on_cpu:
        mlir.register_lowering(primitive, lower_on_cpu, platform="cpu")
    return primitive
