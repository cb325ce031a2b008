"""Data on a mesh of devices: what every function that takes `mesh=` shares.

Rows are split over all the axes of a mesh together. A function with `mesh=` makes
its checks inside `call`, places its data with `shard_rows`, and hands a jitted function
to `rows.over_rows`. That works eagerly or traced, and on one process or several.
Every process must make the same calls, with the same host data.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import AxisType, Mesh, NamedSharding, use_abstract_mesh
from jax.sharding import PartitionSpec as P

Tree = TypeVar("Tree")


def as_mesh(mesh: Any) -> Mesh:
    """A mesh of real devices, with axes of any names, each Auto or Explicit."""
    if not isinstance(mesh, Mesh):
        raise TypeError(
            "`mesh` must be a `jax.sharding.Mesh`, static under `jit`, as from "
            f"`jax.make_mesh((jax.device_count(),), ('rows',))`, but is {mesh!r}."
        )
    if not mesh.axis_names or AxisType.Manual in mesh.axis_types:
        raise ValueError(
            f"`mesh` needs one or more axes, each Auto or Explicit, but is {mesh!r}."
        )
    return mesh


def check_axes(array: Array, name: str) -> Any:
    """Refuses an array that Explicit axes split, and adapts one that they replicate."""
    sharding, context = jax.typeof(array).sharding, jax.sharding.get_abstract_mesh()
    if not sharding.mesh.explicit_axes:
        return array
    if any(axes is not None for axes in sharding.spec):
        raise ValueError(
            f"`{name}` is split over Explicit mesh axes, as {jax.typeof(array)}. Use "
            "`jaxperm.distributed.gram` or a function's `mesh=`, make the call inside "
            "`jax.shard_map`, give the mesh Auto axes, or gather it with `np.asarray`."
        )
    # Even a replicated array mixes only with constants made on its own mesh.
    if context == sharding.mesh:
        return array
    if not isinstance(array, jax.core.Tracer):
        return np.asarray(array)
    if context.empty:
        raise ValueError(
            f"`{name}` is traced on a mesh with Explicit axes. Make the call under "
            "`jax.set_mesh`, or use `jaxperm.distributed`."
        )
    return jax.sharding.reshard(array, P())


def row_spec(mesh: Mesh) -> P:
    """Splits the first axis over every device."""
    return P(mesh.axis_names)


def divides(mesh: Any, x: Any) -> bool:
    """Whether a user's `mesh` can split the rows of `x` evenly."""
    return mesh is not None and np.ndim(x) > 0 and not len(x) % as_mesh(mesh).size


def call(
    function: Callable[..., Tree], mesh: Any, *arguments: Any, by_rows: bool = False
) -> Tree:
    """Checks `mesh`, and runs `function(mesh, *arguments)` as if its axes were Auto.

    Explicit axes are part of an array's type, and then padding, sorting and indexing
    can raise, as `checks.as_array` does. So `function` gets an Auto copy of the mesh,
    which also stands in for one from `jax.set_mesh`, and the arguments' arrays moved
    to it. Host data and options pass untouched, and concrete values stay concrete.

    Args:
      function: may be a host driver or traceable.
      mesh: the user's argument. With `None`, `function` is simply called.
      *arguments: any pytrees. Pass every JAX array here; close over none.
      by_rows: whether the result's arrays are split by rows. Otherwise they must be
        replicated on the mesh, or uncommitted.

    Returns:
      The result, with its JAX arrays on the user's own mesh.
    """
    if mesh is None:
        return function(None, *arguments)
    mesh = as_mesh(mesh)
    auto = _with_auto_axes(mesh)
    context = jax.sharding.get_abstract_mesh()
    if not (context.empty or context in (mesh.abstract_mesh, auto.abstract_mesh)):
        raise ValueError(f"`mesh` is {mesh}, but the mesh in use here is {context}.")
    split = mesh.explicit_axes if by_rows else ()

    def hand_back(leaf: Any) -> Any:
        if isinstance(leaf, jax.core.Tracer):
            return _retype(leaf, mesh, P(split) if split else P())
        if isinstance(leaf, Array):
            spec = row_spec(mesh) if by_rows else P()
            return jax.device_put(leaf, NamedSharding(mesh, spec))
        return leaf

    # To pass a mesh is to ask for the data to be moved to it.
    with jax.transfer_guard("allow"):
        with use_abstract_mesh(context if context.empty else auto.abstract_mesh):
            result = function(auto, *to_auto_axes(arguments, auto))
        return result if auto == mesh else jax.tree.map(hand_back, result)


def to_auto_axes(tree: Tree, mesh: Mesh) -> Tree:
    """Moves arrays from Explicit axes to the mesh that `call` gave."""

    def move(leaf: Any) -> Any:
        if not (
            isinstance(leaf, Array) and jax.typeof(leaf).sharding.mesh.explicit_axes
        ):
            return leaf
        if isinstance(leaf, jax.core.Tracer):
            return _retype(leaf, mesh, P())
        own: Any = leaf.sharding
        return jax.device_put(leaf, own.update(mesh=_with_auto_axes(own.mesh)))

    return jax.tree.map(move, tree)


def shard_rows(tree: Tree, mesh: Mesh, *, fill: float | None = None) -> Tree:
    """Pads each leaf's first axis to a multiple of the devices, and splits it.

    Host data goes straight to the devices that own it, narrowed as JAX narrows it:
    take its order first (`to_orders`), or encode it.

    Args:
      tree: host arrays, JAX arrays with any sharding, or tracers.
      mesh: the mesh that `call` gave.
      fill: the value of the new rows. By default they copy the last row, which keeps
        them valid input; give them no weight with
        `shard_rows(weights, mesh, fill=0)`.
    """
    return jax.tree.map(
        lambda leaf: _place(leaf, mesh, row_spec(mesh), -len(leaf) % mesh.size, fill),
        tree,
    )


def replicate(tree: Tree, mesh: Mesh) -> Tree:
    """Puts the whole of each leaf on every device of the mesh that `call` gave."""
    return jax.tree.map(lambda leaf: _place(leaf, mesh, P(), 0, None), tree)


def to_host(tree: Tree) -> Tree:
    """NumPy copies of concrete arrays, on every process. Split ones are gathered."""

    def fetch(leaf: Any) -> Any:
        if isinstance(leaf, Array) and not (
            leaf.is_fully_addressable or leaf.is_fully_replicated
        ):
            sharding: Any = leaf.sharding
            leaf = jax.device_put(leaf, sharding.update(spec=P()))
        return jax.device_get(leaf)

    return jax.tree.map(fetch, tree)


def _with_auto_axes(mesh: Mesh) -> Mesh:
    return Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))


def _retype(tracer: Array, mesh: Mesh, spec: P) -> Array:
    """Changes the mesh in a tracer's type. Auto axes keep the data where it is."""
    with use_abstract_mesh(mesh.abstract_mesh):
        return jax.sharding.reshard(tracer, NamedSharding(mesh, spec))


def _place(leaf: Any, mesh: Mesh, spec: P, extra: int, fill: float | None) -> Array:
    sharding = NamedSharding(mesh, spec)
    # Under `jit`, even host data becomes part of the program.
    if isinstance(leaf, jax.core.Tracer) or isinstance(
        jax.device_put(0), jax.core.Tracer
    ):
        return _pad_on_devices(leaf, sharding, extra, fill)
    if isinstance(leaf, Array) and getattr(leaf.sharding, "mesh", None) == mesh:
        return _pad_on_devices(leaf, sharding, extra, fill)
    # `device_put` would send all the data to every process, to compare it.
    host = _pad(np, np.asarray(to_host(leaf)), extra, fill)
    return jax.make_array_from_callback(host.shape, sharding, host.__getitem__)


@jax.jit(static_argnums=(1, 2, 3))
def _pad_on_devices(
    leaf: Array, sharding: NamedSharding, extra: int, fill: float | None
) -> Array:
    if extra:
        # Keeps the uneven split from spreading to earlier steps, where it can crash
        # the partitioner of JAX 0.10.
        leaf = lax.with_sharding_constraint(leaf, sharding.update(spec=P()))
    return lax.with_sharding_constraint(_pad(jnp, leaf, extra, fill), sharding)


def _pad(xp: Any, leaf: Any, extra: int, fill: float | None) -> Any:
    if not extra:
        return leaf
    widths = [(0, extra)] + [(0, 0)] * (leaf.ndim - 1)
    if fill is None:
        return xp.pad(leaf, widths, mode="edge")
    return xp.pad(leaf, widths, constant_values=np.array(fill, leaf.dtype))
