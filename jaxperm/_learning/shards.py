"""One device's rows of a training set, and the sums that join it to the others.

A fit is written once, for a `Shard`. Without a mesh, the one shard holds every row.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxperm._base import meshes
from jaxperm._base.pytrees import pytree
from jaxperm._inputs.labels import Labels

Tree = TypeVar("Tree")


@pytree
@dataclasses.dataclass(frozen=True)
class Shard:
    """The `Labels` of one device's rows.

    Attributes:
      length: the number of rows on all devices together, without their padding.
      axes: the mesh axes over which the rows are split.
    """

    y: Array
    weight: Array
    length: int = dataclasses.field(metadata={"static": True})
    axes: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    def total(self, part: Array) -> Array:
        """The sum over devices."""
        return lax.psum(part, self.axes) if self.axes else part

    def mean(self, values: Array) -> Array:
        """The weighted mean over the rows of all devices."""
        return self.total(Labels(self.y, self.weight).mean(values))

    def per_device(self, tree: Tree) -> Tree:
        """Each device's copy of shared values. Their gradients are summed here, once.

        JAX would otherwise sum them wherever they meet the rows, even within a loop.
        """
        return lax.pcast(tree, self.axes, to="varying") if self.axes else tree

    def local_batch(self, batch: Array) -> tuple[Array, Array]:
        """The places and weights of this device's rows, from row numbers of all."""
        if not self.axes:
            return batch, self.weight[batch]
        rows = len(self.y)
        places = batch - rows * lax.axis_index(self.axes).astype(batch.dtype)
        here = (places >= 0) & (places < rows)
        # By Bernstein's bound, fewer than one batch in 10^10 overflows this. It then
        # loses a few rows, which leaves its corrected gradient a fair estimate.
        expected = len(batch) * rows / self.length
        capacity = min(len(batch), rows, math.ceil(expected + 8 * expected**0.5 + 16))
        slots = jnp.where(here, here.cumsum(dtype=batch.dtype) - 1, capacity)
        places = jnp.full_like(places[:capacity], -1).at[slots].set(places, mode="drop")
        return places, jnp.where(places < 0, 0, self.weight[places])


def on_devices(
    function: Callable[..., Tree],
    mesh: Mesh | None,
    length: int,
    labels: Labels,
    rows: Any,
    *shared: Any,
) -> Tree:
    """`function(shard, rows, *shared)`, whose result is the same on every device."""
    if mesh is None:
        return function(Shard(*labels, length, ()), rows, *shared)

    def local(labels: Labels, rows: Any, shared: Any) -> Tree:
        return function(Shard(*labels, length, mesh.axis_names), rows, *shared)

    # Unlike `meshes.on_shards`, this tracks what varies, so `jax.grad` is right inside.
    split = meshes.row_spec(mesh)
    return jax.shard_map(local, mesh=mesh, in_specs=(split, split, P()), out_specs=P())(
        labels, rows, shared
    )
