"""The blocks of a Gram: their sizes, and checks on what a kernel gives."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jaxperm._base import meshes
from jaxperm._base.steps import even_size
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._pairs.blocks import strips
from jaxperm.distributed._kernel import Kernel
from jaxperm.distributed._narrowing import narrow


def as_block_size(block_size: Any) -> int:
    if block_size is not None:
        return checks.as_count(block_size, "block_size")
    return 1024 if jax.default_backend() == "cpu" else 8192


def as_matrices(
    kernel: Any, x: ArrayLike, y: ArrayLike | None, *, sparse: bool = False
) -> tuple[Any, Any]:
    """Checks the three arguments that all functions here share."""
    if not callable(kernel):
        raise TypeError(
            f"`kernel` must be a function, like `jaxperm.kendall`, but is {kernel!r}."
        )
    left, right = doors.pair(x, y, ndim=(2,), sparse=sparse)
    # Here a `y` that is `x` says that the kernel need not be symmetric.
    return left, left if y is x else right


def on_shards(function: Callable[..., Any], mesh: Mesh, *specs: Any) -> Any:
    """`jax.shard_map` without its checks, which a user's kernel need not pass."""
    return jax.shard_map(
        function, mesh=mesh, in_specs=specs[0], out_specs=specs[1], check_vma=False
    )


def require_symmetric(result: Any, asymmetric: Any) -> Any:
    """Raises if an asymmetric kernel was mirrored; if traced, gives NaN or -1."""
    checks.raise_if(asymmetric, "`kernel` is not symmetric, so pass `x` as `y` too.")
    if not isinstance(asymmetric, jax.core.Tracer):
        return result
    return jnp.where(asymmetric, jnp.nan if result.dtype.kind == "f" else -1, result)


def is_marked(values: Array) -> Array:
    """Where a traced kernel may have met a bad value: at NaN, or -1 in integers."""
    if jnp.issubdtype(values.dtype, jnp.signedinteger):
        return values == -1
    return jnp.isnan(values)


def raise_as_kernel_would(marked: Array, kernel: Kernel, x: Any, y: Any) -> None:
    """Raises the errors that a traced kernel could report only as NaN or -1.

    Only the kernel knows whether a mark stands for an error, as for ties in
    `diffusion`, or for a result. So it sees each sample once more, eagerly.
    """
    leaves = jax.tree.leaves((marked, x, y))
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves) or not meshes.to_host(
        marked
    ):
        return
    x, y = meshes.to_host((x, y))
    most = as_block_size(None)

    def show(left: Any, right: Any) -> None:
        kernel(*jax.tree.map(jnp.asarray, (narrow(left), narrow(right))))

    for _, some in strips(x, even_size(len(x), most)):
        show(some, (x if y is None else y)[:1])
    for _, some in () if y is None else strips(y, even_size(len(y), most)):
        show(x[:1], some)
