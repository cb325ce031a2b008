"""A user's kernel as an argument of a jitted function.

`jit` knows a static function by its identity. So it would compile again for each new
lambda, and would miss a change in a value that an old one reads. Here a kernel is
traced at every call, which is quick since its formula is jitted. Equal traces share a
program, and the arrays that a trace reads are that program's arguments.
"""

import dataclasses
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend import core
from jax.sharding import AxisType, Mesh

from jaxperm._base import meshes
from jaxperm._base.pytrees import pytree
from jaxperm._inputs.checks import is_traced
from jaxperm.distributed._blocks import Kernel, check_block


@dataclasses.dataclass(frozen=True)
class _Trace:
    signature: Hashable
    jaxpr: Any = dataclasses.field(compare=False, repr=False)


@pytree
@dataclasses.dataclass(frozen=True)
class TracedKernel:
    """A kernel for blocks of one shape, as a pytree of the arrays that it reads."""

    arrays: list[Any]
    trace: _Trace = dataclasses.field(metadata={"static": True})

    def __call__(self, *samples: Any) -> Array:
        run = core.jaxpr_as_fun(self.trace.jaxpr.replace(consts=self.arrays))
        return run(*jax.tree.leaves(samples))[0]


def trace(kernel: Kernel, mesh: Mesh | None, *sides: tuple[Any, int]) -> TracedKernel:
    """Traces a kernel, to be run on each device of `mesh` if there is one.

    Args:
      kernel: the user's argument.
      mesh: a mesh, or `None`.
      *sides: the samples of x and of y, each with the rows in a block of them. One
        side alone gives the symmetric Gram of a block.
    """
    context = jax.sharding.get_abstract_mesh()
    if mesh is not None:
        manual = dict.fromkeys(mesh.axis_names, AxisType.Manual)
        context = mesh.abstract_mesh.update_axis_types(manual)
    with jax.sharding.use_abstract_mesh(context):
        jaxpr, result = jax.make_jaxpr(
            lambda *blocks: kernel(blocks[0], blocks[-1]), return_shape=True
        )(*(_shapes(*side) for side in sides))
    check_block(result, (sides[0][1], sides[-1][1]))
    arrays = list(jaxpr.consts)
    derivatives = is_traced(*arrays, *jax.tree.leaves(sides))
    jaxpr = jaxpr.replace(consts=[None] * len(arrays))
    traced = TracedKernel(arrays, _Trace(_signature(jaxpr, derivatives), jaxpr))
    return traced if mesh is None else meshes.to_auto_axes(traced, mesh)


def _shapes(samples: Any, rows: int) -> Any:
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((rows, *leaf.shape[1:]), leaf.dtype), samples
    )


def _signature(jaxpr: Any, derivatives: bool) -> Hashable:
    """Equal for traces that compute the same values, and if asked, derivatives."""
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    variables = inputs + [v for equation in jaxpr.eqns for v in equation.outvars]
    number = {v: i for i, v in enumerate(variables)}

    def describe(part: Any) -> Hashable:
        if isinstance(part, core.Literal):
            return part.aval, np.asarray(part.val).tobytes()
        if isinstance(part, core.Var):
            return number[part], part.aval
        if isinstance(part, tuple | list):
            return tuple(map(describe, part))
        return _signature(part, derivatives) if hasattr(part, "eqns") else part

    def options(equation: Any) -> Hashable:
        # A jitted function has the same trace object at every call.
        if equation.primitive.name == "jit":
            return tuple(equation.params.items())
        # A custom rule is a new object in each trace, and changes no value.
        if (
            equation.primitive.name.startswith(("custom_jvp", "custom_vjp"))
            and not derivatives
        ):
            return describe(equation.params["call_jaxpr"])
        return describe([*equation.params.items()])

    steps = tuple((e.primitive, options(e), describe(e.invars)) for e in jaxpr.eqns)
    constants = [*map(id, getattr(jaxpr, "consts", ()))]
    return steps, describe([inputs, jaxpr.outvars, constants])
