"""The median target of rows that are split among devices, without moving a row."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxperm import _mesh
from jaxperm._keys import floats_of, to_orders


@jax.jit(static_argnums=2)
def median_on_mesh(rows: Array, weight: Array, mesh: Mesh) -> Array:
    """`quantiles.median` of sorted rows, of which those that count have no NaN.

    Each round fixes one bit of the lower and upper medians, from 2n sums of weights.
    """

    def local(rows: Array, weight: Array) -> Array:
        (keys,) = to_orders(rows).sort_keys()
        limits = jnp.iinfo(keys.dtype)
        half = lax.psum(weight.sum(), mesh.axis_names) / 2
        margin = 4 * jnp.finfo(weight.dtype).eps * half

        def fix(bit: Array, found: Array) -> Array:
            # The first addition wraps, and so decides the sign.
            trial = found + (jnp.ones((), keys.dtype) << (limits.bits - 1 - bit))
            below = jnp.where(keys[None] < trial[:, None], weight[None, :, None], 0)
            low, high = lax.psum(below.sum(axis=1), mesh.axis_names)
            short = jnp.stack([low < half - margin, high <= half + margin])
            return jnp.where(short, trial, found)

        least = jnp.full((2, keys.shape[1]), limits.min, keys.dtype)
        first, last = (jnp.asarray(bit, keys.dtype) for bit in (0, limits.bits))
        low, high = floats_of(lax.fori_loop(first, last, fix, least), rows.dtype)
        return low / 2 + high / 2

    split = _mesh.row_spec(mesh)
    return _mesh.on_shards(local, mesh, (split, split), P())(rows, weight)
