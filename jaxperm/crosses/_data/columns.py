"""Columns of codes on the device, each in the narrowest type that holds it."""

import functools
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array, lax
from jax.sharding import Mesh

from jaxperm._base.meshes import shard_rows
from jaxperm._inputs.codes import without_gaps

_TYPES = (np.uint8, np.uint16, np.int32)
_CODES_PER_COPY = 2**18


class Columns(NamedTuple):
    """Columns of several types, from which a compiled loop can take any one.

    Attributes:
      stores: for each integer type in use, its columns as a `(columns, m)` array.
      store: `(d,)`, the store that holds each column.
      place: `(d,)`, its row there.
    """

    stores: tuple[Array, ...]
    store: Array
    place: Array

    @classmethod
    def of(
        cls,
        codes: npt.NDArray[Any],
        used: npt.NDArray[Any],
        mesh: Mesh | None = None,
    ) -> tuple[Self, npt.NDArray[np.int64]]:
        """Stores the columns `used`. Also gives a bound on each column's codes."""
        tops = codes.max(axis=0)
        levels, store, place = np.ones((3, codes.shape[1]), np.int64)
        store[used] = (tops[used] >= 2**8).astype(int) + (tops[used] >= 2**16)
        stores = []
        for kind, dtype in enumerate(_TYPES):
            if not len(members := used[store[used] == kind]):
                continue
            place[members] = np.arange(len(members))
            table = _transposed(codes, members, dtype)
            for column, row in zip(members, table, strict=True):
                if kind:
                    row[:] = without_gaps(codes[:, column] if kind == 2 else row)
                levels[column] = int(row.max()) + 1
            stores.append(
                jnp.asarray(table) if mesh is None else shard_rows(table.T, mesh).T
            )
        store[used] = np.unique(store[used], return_inverse=True)[1]
        numbers = (a.astype(np.int32) for a in (store, place))
        return cls(tuple(stores), *numbers), levels  # type: ignore[arg-type]

    def take(self, column: Array) -> Array:
        """One column as int32."""

        def row(store: Array) -> Array:
            return store[self.place[column]].astype(jnp.int32)

        return lax.switch(
            self.store[column], [functools.partial(row, s) for s in self.stores]
        )


def _transposed(
    codes: npt.NDArray[Any], columns: npt.NDArray[Any], dtype: npt.DTypeLike
) -> npt.NDArray[Any]:
    """`codes[:, columns].T`, copied in pieces that stay in the cache."""
    table = np.empty((len(columns), len(codes)), dtype)
    step = max(_CODES_PER_COPY // codes.shape[1], 64)
    for start in range(0, len(codes), step):
        table[:, start : start + step] = codes[start : start + step].T[columns]
    return table
