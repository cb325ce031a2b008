"""Sorts that put NaN last, and find each item's tied block without breaking ties."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax
from jax.sharding import Mesh
from jax.typing import DTypeLike

from jaxperm import _mesh
from jaxperm._inputs import AnyArray, check_flag, would_narrow
from jaxperm._keys import Orders, is_on_one_cpu, to_orders
from jaxperm._positions import gather_rows, positions_like

Tree = TypeVar("Tree")

# Few enough to stay in cache from one NumPy call to the next.
_VALUES_PER_STEP = 2**15


class Blocks(NamedTuple):
    """The tied blocks of samples, as unsigned integers, `(..., n)`.

    Attributes:
      start: for each item, the first position of its block.
      stop: for each item, one past the last position of its block.
      first: for each position, the first position of its block.
      present: `(...)`, the number of items that are not NaN.
    """

    start: Array
    stop: Array
    first: Array
    present: Array

    @property
    def has_nan(self) -> Array:
        return self.present < self.start.shape[-1]


def sort_blocks(
    x: AnyArray, *, descending: bool = False, mesh: Mesh | None = None
) -> Blocks:
    """Sorts the last axis and finds its tied blocks; on a mesh, of padded rows."""
    check_flag(descending, "descending")
    if not sorts_on_host(x):
        return _by_rows(_blocks_of, x, descending, mesh)
    n = x.shape[-1]
    rows = np.asarray(x).reshape(-1, n)
    blocks = np.empty((3, len(rows), n), _position_dtype(n))
    step = max(_VALUES_PER_STEP // n, 1)
    for row in range(0, len(rows), step):
        some = np.ascontiguousarray(rows[row : row + step])
        if descending:
            some = -some if some.dtype.kind == "f" else ~some
        _host_blocks(some, *blocks[:, row : row + step])
    count = n - np.count_nonzero(np.isnan(x), axis=-1)
    fields = *blocks.reshape(3, *x.shape), np.asarray(count, np.int32)
    return Blocks(*_to_devices(fields, mesh))


def sort_values(x: AnyArray, dtype: DTypeLike, *, mesh: Mesh | None = None) -> Array:
    """The values of each sample in rising order, as floats."""
    if not sorts_on_host(x):
        return _by_rows(_values_of, x, dtype, mesh)
    with np.errstate(over="ignore"):
        values = np.array(x, dtype, order="C")
    values.sort()
    return _to_devices(values, mesh)


def floats_of(keys: Array, dtype: DTypeLike) -> Array:
    """The floats to which `to_orders` gave these keys."""
    bits = jnp.where(keys < 0, -keys | jnp.iinfo(keys.dtype).min, keys)
    return lax.bitcast_convert_type(bits, dtype)


def sum_at(places: Array, values: Array) -> Array:
    """`out[..., places[..., i]] += values[..., i]`."""

    def one_row(places: Array, values: Array) -> Array:
        return jnp.zeros_like(values).at[places].add(values, mode="promise_in_bounds")

    return jnp.vectorize(one_row, signature="(n),(n)->(n)")(
        places.astype(jnp.uint32), values
    )


def sorts_on_host(x: AnyArray) -> bool:
    """Concrete data on a CPU goes to NumPy, whose sorts are quicker than XLA's."""
    if isinstance(x, np.ndarray):
        on_cpu = jax.default_backend() == "cpu"
    else:
        on_cpu = is_on_one_cpu(x)
    return would_narrow(x) or (on_cpu and x.dtype.kind in "biuf")


def _to_devices(tree: Any, mesh: Mesh | None) -> Any:
    return jax.device_put(tree) if mesh is None else _mesh.shard_rows(tree, mesh)


def _by_rows(
    sort: Callable[[Any, Any], Tree], x: AnyArray, option: Any, mesh: Mesh | None
) -> Tree:
    if mesh is None:
        return sort(x, option)
    return _on_each_device(sort, _mesh.shard_rows(x, mesh), option, mesh)


@functools.partial(jax.jit, static_argnums=(0, 2, 3))
def _on_each_device(
    sort: Callable[[Any, Any], Tree], x: Array, option: Any, mesh: Mesh
) -> Tree:
    split = _mesh.row_spec(mesh)
    return _mesh.on_shards(lambda x: sort(x, option), mesh, (split,), split)(x)


def _blocks_of(x: AnyArray, descending: bool) -> Blocks:
    return _device_blocks(to_orders(x, descending=descending))


def _values_of(x: AnyArray, dtype: DTypeLike) -> Array:
    return _sort_floats(jnp.asarray(x, dtype))


def _position_dtype(n: int) -> type[np.unsignedinteger[Any]]:
    return np.uint16 if n < 2**16 else np.uint32


def _host_blocks(
    x: npt.NDArray[Any],
    start: npt.NDArray[Any],
    stop: npt.NDArray[Any],
    first: npt.NDArray[Any],
) -> None:
    """Fills in the fields of `Blocks` for `(m, n)` samples."""
    n = x.shape[1]
    places, values = _host_sort(x)
    opens = np.ones(x.shape, bool)
    np.not_equal(values[:, 1:], values[:, :-1], out=opens[:, 1:])
    position = np.arange(n, dtype=first.dtype)
    np.maximum.accumulate(opens * position, axis=1, out=first)
    start.ravel()[places] = first
    # The same from the other end. A block closes just before one opens.
    closes = np.roll(opens, -1, axis=1)[:, ::-1]
    after = np.maximum.accumulate(closes * position, axis=1)
    stop.ravel()[places] = (n - after)[:, ::-1]


def _host_sort(x: npt.NDArray[Any]) -> tuple[npt.NDArray[Any], npt.NDArray[Any]]:
    """Each row's values in order, and their places in the flattened `x`."""
    n = x.shape[1]
    rows = np.arange(0, x.size, n)[:, None]
    narrow = x.dtype.kind != "f" and x.itemsize <= 2
    if not narrow:
        # A sort is twice as quick as an argsort, so the item rides in the low bits.
        low = (1 << (n - 1).bit_length()) - 1
        with np.errstate(over="ignore"):
            keys = x.astype(np.float64).view(np.int64)
        keys ^= (keys >> 63) & np.iinfo(np.int64).max
        keys &= ~low
        keys |= np.arange(n)
        keys.sort()
        keys &= low
        keys += rows
        values = x.take(keys)
        # That fails only for NaN, and for values that differ in those bits alone.
        if (values[:, 1:] >= values[:, :-1]).all():
            return keys, values
    # For narrow integers, the stable sort is a radix sort.
    places = np.argsort(x, stable=narrow) + rows
    return places, x.take(places)


def _sorted_keys(orders: Orders) -> Array:
    """The keys alone, since XLA is far quicker with one operand."""
    return lax.sort(orders.keys, is_stable=False)


@jax.jit
def _device_blocks(orders: Orders) -> Blocks:
    keys, ordered = orders.keys, _sorted_keys(orders)
    n = keys.shape[-1]
    levels = (n - 1).bit_length()

    def halve(level: Array, below: Array) -> Array:
        further = below + (jnp.int32(1) << (levels - 1 - level))
        smaller = gather_rows(ordered, jnp.minimum(further, n) - 1) < keys
        return jnp.where(smaller, further, below)

    zeros = jnp.zeros_like(keys, jnp.int32)
    start = lax.fori_loop(jnp.int32(0), jnp.int32(levels), halve, zeros)
    sizes = sum_at(start, zeros + 1)
    first = lax.cummax(jnp.where(sizes > 0, positions_like(keys), 0), keys.ndim - 1)
    stop = start + gather_rows(sizes, start)
    start, stop, first = (a.astype(_position_dtype(n)) for a in (start, stop, first))
    return Blocks(start, stop, first, (~orders.missing).sum(axis=-1, dtype=jnp.int32))


@jax.custom_jvp
@jax.jit
def _sort_floats(x: Array) -> Array:
    return floats_of(_sorted_keys(to_orders(x)), x.dtype)


@_sort_floats.defjvp
def _sort_floats_jvp(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    return jax.jvp(jnp.sort, primals, tangents)
