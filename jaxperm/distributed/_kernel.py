"""A user's kernel as an argument of a jitted function."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, Self, TypeAlias, get_args

import jax
import numpy as np
from jax import Array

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
    def of(cls, kernel: Kernel) -> Self:
        leaves, structure = jax.tree.flatten(_with_options_as_leaves(kernel))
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


def _with_options_as_leaves(kernel: Kernel) -> Kernel:
    """Opens a `partial` of one of our kernels, whose real options can all be traced."""
    if not isinstance(kernel, functools.partial):
        return kernel
    if not getattr(kernel.func, "__module__", "").startswith("jaxperm"):
        return kernel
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
