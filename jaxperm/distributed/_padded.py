"""A sharded Gram whose rows do not divide by the number of devices."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from jaxperm._base.proxies import Proxy
from jaxperm._base.pytrees import pytree


@dataclasses.dataclass(frozen=True)
class _Shard:
    device: Any
    index: tuple[slice, ...]
    data: Array


@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class PaddedGram(Proxy):
    """An `(m, p)` Gram split by rows among devices whose number does not divide m.

    A `jax.Array` has equal shards, so it could hold such a Gram only by repeating it.
    This pytree holds a few more rows instead, and hides them. `gram @ v`, `np.asarray`,
    `shape`, `dtype`, `sharding` and `addressable_shards` leave it split. Any other
    method, operator or `jax.numpy` function first makes an ordinary array, which
    puts the whole Gram on every device. `jax.vmap` adds its axis in front.

    Attributes:
      padded: the row-sharded array, with fewer extra rows than there are devices.
      num_rows: m.

    Examples:
      >>> mesh = jax.make_mesh((4,), ("rows",))
      >>> k = jaxperm.distributed.gram(jaxperm.kendall, jnp.eye(7), mesh=mesh)
      >>> k.shape, k.padded.shape
      ((7, 7), (8, 7))
      >>> [shard.data.shape for shard in k.addressable_shards]
      [(2, 7), (2, 7), (2, 7), (1, 7)]
    """

    padded: Array
    num_rows: int = dataclasses.field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, ...]:
        *mapped, _, columns = self.padded.shape
        return *mapped, self.num_rows, columns

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def addressable_shards(self) -> list[_Shard]:
        """The `device`, `index` and `data` of this process's shards, less padding."""

        def crop(shard: Any) -> _Shard:
            *mapped, rows, columns = shard.index
            start, stop, _ = rows.indices(self.num_rows)
            whole = shard.data.shape[-2] == stop - start
            data = shard.data if whole else shard.data[..., : stop - start, :]
            return _Shard(shard.device, (*mapped, slice(start, stop), columns), data)

        return [crop(shard) for shard in self.padded.addressable_shards]

    def block_until_ready(self) -> "PaddedGram":
        """Waits until every shard is computed, and returns the Gram."""
        return jax.block_until_ready(self)

    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "ndim", "sharding", "devices") or name.startswith("is_"):
            return getattr(self.padded, name)
        return super().__getattr__(name)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(
        self, dtype: Any = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        return np.array(self.padded, dtype, copy=copy)[..., : self.num_rows, :]

    def __jax_array__(self) -> Array:
        return _replicated(self.padded)[..., : self.num_rows, :]

    def __matmul__(self, other: Any) -> Array:
        product, rows = _replicated(jnp.matmul(self.padded, other)), self.num_rows
        return product[..., :rows] if np.ndim(other) == 1 else product[..., :rows, :]


def _replicated(padded: Array) -> Array:
    mesh = jax.typeof(padded).sharding.mesh
    if mesh.explicit_axes:
        padded = jax.sharding.reshard(padded, NamedSharding(mesh, P()))
    elif not mesh.empty:
        padded = lax.with_sharding_constraint(padded, NamedSharding(mesh, P()))
    return jnp.asarray(padded)
