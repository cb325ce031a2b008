"""A user's kernel as an argument of a jitted function."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, Self, TypeAlias, get_args

import jax
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh

from jaxperm._base import meshes
from jaxperm._base.pytrees import pytree
from jaxperm._inputs import checks
from jaxperm._inputs.pair_weights import Weights
from jaxperm._pairs.blocks import check_block

Kernel: TypeAlias = Callable[[Any, Any], Array]


@pytree
@dataclasses.dataclass(frozen=True)
class KernelArgument:
    """A function or a callable pytree, whose arrays are traced. The rest is static.

    Attributes:
      arrays: the kernel's leaves, with `None` for those in `others`.
      others: the leaves that are no arrays, such as a plain function itself.
      structure: the kernel's structure.
    """

    arrays: list[Any]
    others: tuple[Any, ...] = dataclasses.field(metadata={"static": True})
    structure: Any = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, kernel: Kernel, mesh: Mesh | None, *blocks: tuple[Any, Any]) -> Self:
        """For the mesh that `meshes.call` gave, and pairs of shapes from `block_of`."""
        kernel = _with_options_as_leaves(kernel, blocks[0])
        if mesh is not None:
            if not jax.sharding.get_abstract_mesh().empty:
                kernel = _with_tracers_as_leaves(kernel, mesh, blocks)
            kernel = meshes.to_auto_axes(kernel, mesh)
            kernel = jax.tree.map(functools.partial(_off_its_device, mesh), kernel)
        leaves, structure = jax.tree.flatten(kernel)
        is_array = [isinstance(leaf, Array | np.ndarray) for leaf in leaves]
        pairs = [*zip(leaves, is_array, strict=True)]
        return cls(
            [leaf if traced else None for leaf, traced in pairs],
            tuple(None if traced else leaf for leaf, traced in pairs),
            structure,
        )

    def __call__(self, x: Any, y: Any) -> Array:
        both = zip(self.arrays, self.others, strict=True)
        kernel = self.structure.unflatten(b if a is None else a for a, b in both)
        block = kernel(x, y)
        check_block(block, (len(x), len(y)))
        return block


def block_of(samples: Any, rows: int) -> Any:
    """The shapes of so many rows of the samples."""
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((rows, *leaf.shape[1:]), leaf.dtype), samples
    )


def _off_its_device(mesh: Mesh, leaf: Any) -> Any:
    """An array that is committed to one device could not meet those on the mesh."""
    is_concrete = isinstance(leaf, Array) and not checks.is_traced(leaf)
    is_tied = is_concrete and leaf.committed and len(leaf.devices()) == 1
    return meshes.replicate(leaf, mesh) if is_tied else leaf


def _with_tracers_as_leaves(kernel: Kernel, mesh: Mesh, blocks: Any) -> Kernel:
    """Opens a closure, since `shard_map` cannot close over tracers of Explicit axes."""
    if not jax.tree_util.all_leaves([kernel]):
        return kernel
    manual = dict.fromkeys(mesh.axis_names, AxisType.Manual)
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh.update_axis_types(manual)):
        opened = {
            tuple(
                jax.tree.leaves(side)[0].shape[0] for side in pair
            ): jax.closure_convert(kernel, *pair)
            for pair in blocks
        }
    tracers = {shape: found for shape, (_, found) in opened.items()}

    def run(tracers: dict[Any, list[Any]], x: Any, y: Any) -> Array:
        return opened[len(x), len(y)][0](x, y, *tracers[len(x), len(y)])

    return jax.tree_util.Partial(run, tracers) if any(tracers.values()) else kernel


def _with_options_as_leaves(kernel: Kernel, block: tuple[Any, Any]) -> Kernel:
    """Opens a `partial` of one of our kernels, whose real options can all be traced."""
    if not (isinstance(kernel, functools.partial) and inspect.isfunction(kernel.func)):
        return kernel
    if str(kernel.func.__module__).partition(".")[0] != "jaxperm":
        return kernel
    # The kernel can refuse a bad option only while that is concrete.
    jax.eval_shape(lambda x, y: kernel(x, y), *block)
    options = dict(kernel.keywords)
    for name, parameter in inspect.signature(kernel.func).parameters.items():
        value = options.get(name)
        if value is None or Array not in get_args(parameter.annotation):
            continue
        if isinstance(value, int | float):
            # Weakly typed, so that it widens no result.
            options[name] = jax.device_put(float(value))
        elif not isinstance(value, Weights | Array):
            options[name] = checks.to_parameter(checks.as_array(value, name))
    return jax.tree_util.Partial(kernel.func, *kernel.args, **options)
