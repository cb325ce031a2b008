"""Weighted rows, on one device or split over a mesh, and the one way to run on them.

A function of rows is written once, for one device's part. Without a mesh, that part is
all of them.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxperm._base.meshes import row_spec
from jaxperm._base.sums import Axes
from jaxperm._base.xla import Tree


@dataclasses.dataclass(frozen=True)
class Rows:
    """A base for pytrees whose arrays are scalars, or have a first axis of rows.

    Attributes:
      weights: `(m,)`; 0 for padding.
      axes: the mesh axes over which the rows are split, inside `over_rows`.
    """

    weights: Array
    axes: Axes = dataclasses.field(default=(), kw_only=True, metadata={"static": True})

    def sum(self, part: Tree) -> Tree:
        """The sum over devices."""
        return lax.psum(part, self.axes) if self.axes else part

    def mean(self, values: Array) -> Array:
        """Σ weight · value over all rows of `(m, ...)` values, if the weights sum to 1.

        A row of no weight adds nothing, whatever it holds.
        """
        weights = jnp.expand_dims(self.weights, range(1, values.ndim))
        return self.sum(jnp.where(weights == 0, 0, weights * values).sum(axis=0))

    def per_device(self, tree: Tree) -> Tree:
        """Each device's copy of shared values. Their gradients are summed here, once.

        JAX would otherwise sum them wherever they meet the rows, even within a loop.
        """
        return lax.pcast(tree, self.axes, to="varying") if self.axes else tree

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


def over_rows(
    function: Callable[..., Tree],
    mesh: Mesh | None,
    rows: Any,
    *shared: Any,
    by_rows: bool = False,
) -> Tree:
    """`function(rows, *shared)` on each device's rows. `jax.grad` is right inside.

    Args:
      function: joins the devices with `Rows.sum`. A loop in it that starts from a
        constant needs `xla.vary_with`.
      mesh: the mesh that `meshes.call` gave, or `None`.
      rows: a pytree, whose arrays are split by their first axis unless they are
        scalars. Each `Rows` in it learns its `axes`.
      *shared: pytrees of which each device gets the whole.
      by_rows: whether the results are split too. If not, JAX checks that they are the
        same on every device.
    """
    if mesh is None:
        return function(rows, *shared)

    def is_rows(node: Any) -> bool:
        return isinstance(node, Rows)

    def on_mesh(node: Any) -> Any:
        return node.replace(axes=mesh.axis_names) if is_rows(node) else node

    rows, split = jax.tree.map(on_mesh, rows, is_leaf=is_rows), row_spec(mesh)
    specs = jax.tree.map(lambda leaf: split if jnp.ndim(leaf) else P(), rows)
    return jax.shard_map(
        lambda rows, shared: function(rows, *shared),
        mesh=mesh,
        in_specs=(specs, P()),
        out_specs=split if by_rows else P(),
    )(rows, shared)
