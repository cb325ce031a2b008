"""A user's kernel as an argument of a jitted function.

`jit` knows a static function by its identity. So it would compile again for each new
lambda or `functools.partial`, and would miss a change in a value that an old one
reads. Here a kernel is traced at every call, which is quick since its formula is
jitted, and is known by the operations that it ran. Its numbers become arguments.
"""

import dataclasses
from collections.abc import Hashable
from typing import Any

import jax
from jax import Array
from jax.extend import core
from jax.sharding import AxisType, Mesh

from jaxperm import _mesh
from jaxperm.distributed._checks import Kernel, check_block


@dataclasses.dataclass(frozen=True)
class _Program:
    operations: Hashable
    jaxpr: core.Jaxpr = dataclasses.field(compare=False, repr=False)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Staged:
    """A kernel for blocks of one shape, as a pytree of the numbers that it reads."""

    numbers: list[Any]
    program: _Program = dataclasses.field(metadata={"static": True})

    @property
    def result(self) -> Any:
        """The shape and type of a block."""
        return self.program.jaxpr.outvars[0].aval

    def __call__(self, *samples: Any) -> Array:
        arguments = jax.tree.leaves((self.numbers, samples))
        return jax.core.eval_jaxpr(self.program.jaxpr, [], *arguments)[0]


def stage(kernel: Kernel, mesh: Mesh | None, *sides: tuple[Any, int]) -> Staged:
    """Traces a kernel, to be run on each device of `mesh` if there is one.

    Args:
      kernel: the user's argument.
      mesh: a mesh, or `None`.
      *sides: the samples of x and of y, each with the rows in a block of them. One
        side alone gives the symmetric Gram of a block.
    """
    blocks = [_block(*side) for side in sides]
    context = jax.sharding.get_abstract_mesh()
    if mesh is not None:
        manual = dict.fromkeys(mesh.axis_names, AxisType.Manual)
        context = mesh.abstract_mesh.update_axis_types(manual)
    with jax.sharding.use_abstract_mesh(context):
        closed, result = jax.make_jaxpr(
            lambda *blocks: kernel(blocks[0], blocks[-1]), return_shape=True
        )(*blocks)
    check_block(result, (sides[0][1], sides[-1][1]))
    staged = _with_numbers_as_arguments(closed)
    return staged if mesh is None else _mesh.adopt(staged, mesh)


def _block(samples: Any, rows: int) -> Any:
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((rows, *leaf.shape[1:]), leaf.dtype), samples
    )


def _with_numbers_as_arguments(closed: Any) -> Staged:
    jaxpr = closed.jaxpr
    literals = [v for e in jaxpr.eqns for v in e.invars if isinstance(v, core.Literal)]
    # Tracing is the public way to make variables.
    fresh = jax.make_jaxpr(lambda *_: None)(*(v.aval for v in literals)).jaxpr.invars
    unused = iter(fresh)
    equations = [
        e.replace(
            invars=[
                next(unused) if isinstance(v, core.Literal) else v for v in e.invars
            ]
        )
        for e in jaxpr.eqns
    ]
    inputs = [*jaxpr.constvars, *fresh, *jaxpr.invars]
    variables = inputs + [v for e in equations for v in e.outvars]
    number: dict[Any, int] = {v: i for i, v in enumerate(variables)}
    operations = (
        tuple(v.aval for v in inputs),
        tuple(
            (e.primitive, tuple(e.params.items()), tuple(number[v] for v in e.invars))
            for e in equations
        ),
        number[jaxpr.outvars[0]],
    )
    lifted = jaxpr.replace(constvars=[], invars=inputs, eqns=equations)
    return Staged(
        [*closed.consts, *(v.val for v in literals)], _Program(operations, lifted)
    )
