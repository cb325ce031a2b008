"""Grams from exact counts of pairs, by native code or in pure JAX."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._keys import Orders
from jaxperm._native import bridge
from jaxperm._pairs import choose, merge, signs, statistics, wide
from jaxperm._pairs.statistics import Statistic
from jaxperm._pairs.wide import Counts
from jaxperm._steps import even_size, map_in_steps, take_rows, vary_with

Algorithm: TypeAlias = Callable[[Orders, Orders | None, bool], Counts]

# Those in pure JAX. Native code has its own, and chooses among them itself.
ALGORITHMS: dict[str, Algorithm] = {
    "signs": functools.partial(signs.count, window=2**20, cpu=True),
    "signs, large windows": functools.partial(signs.count, window=2**28, cpu=False),
    "merge": functools.partial(merge.count, cpu=True),
    "merge, large steps": functools.partial(merge.count, cpu=False),
}


class Counted(NamedTuple):
    """An `(m, p)` Gram, and flags for the samples of each side that have NaN."""

    gram: Array
    x_has_nan: Array
    y_has_nan: Array

    def transposed(self) -> "Counted":
        return Counted(self.gram.mT, self.y_has_nan, self.x_has_nan)


def count_pairs(
    x: Orders, y: Orders | None, statistic: Statistic, dtype: np.dtype[Any]
) -> Counted:
    """The Gram of x `(m, n)` and y `(p, n)`, exact until it is rounded to `dtype`.

    A sample with NaN gives NaN or -1, except in the `"score"`, where its NaN tie last.
    """
    if x.shape[-1] > wide.MAX_ITEMS:
        raise ValueError(
            f"`x` has {x.shape[-1]:,} items, but pairs are counted for at most "
            f"{wide.MAX_ITEMS:,}."
        )
    counted = _batched(statistic, dtype)(*jax.tree.map(lambda leaf: leaf[None], (x, y)))
    return jax.tree.map(lambda leaf: leaf.squeeze(0), counted)


def _count(
    x: Orders, y: Orders | None, statistic: Statistic, dtype: np.dtype[Any]
) -> Counted:
    """The same for x `(b, m, n)` and y `(b, p, n)`."""
    (batch, m, n), p = x.shape, (y or x).shape[1]
    sides, options = zip(*(side.for_native() for side in (x, y) if side), strict=True)
    if n == 1:
        gram, has_nan = _count_in_jax(x, y, statistic=statistic, dtype=dtype)
    else:
        gram, has_nan = bridge.call(
            "count",
            [*sum(options, ()), get_args(Statistic).index(statistic)],
            (
                jax.ShapeDtypeStruct((batch, m, p), dtype),
                [jax.ShapeDtypeStruct(side.shape[:2], bool) for side in sides],
            ),
            _count_in_jax,
            *sides,
            statistic=statistic,
            dtype=dtype,
        )
    return Counted(gram, has_nan[0], has_nan[-1])


def _count_in_jax(
    x: Orders, y: Orders | None = None, *, statistic: Statistic, dtype: np.dtype[Any]
) -> tuple[Array, list[Array]]:
    (batch, m, n), p = x.shape, (y or x).shape[1]
    if y is not None and m > p:
        # The algorithms run their vectors along y.
        gram, has_nan = _count_in_jax(y, x, statistic=statistic, dtype=dtype)
        return gram.mT, has_nan[::-1]
    if 0 in (batch, m, p, n - 1):
        digits = wide.num_digits(n)
        left, right = (jnp.zeros((batch, k, digits), jnp.int32) for k in (m, p))
        zeros = left[:, :, None] + right[:, None]
        counts = Counts(zeros, zeros, left, right)
    else:
        run = functools.partial(_run, untied=statistic in statistics.INTEGERS)
        counts = lax.platform_dependent(
            x if y is None else vary_with(x, y.values),
            y and vary_with(y, x.values),
            cpu=functools.partial(run, cpu=True),
            default=functools.partial(run, cpu=False),
        )
    gram = statistics.from_counts(counts, statistic, n, dtype)
    has_nan = [side.has_nan for side in (x, y) if side]
    if statistic != "score":
        gram = statistics.mark_nan(gram, has_nan[0], has_nan[-1])
    return gram, has_nan


def _run(x: Orders, y: Orders | None, *, untied: bool, cpu: bool) -> Counts:
    batch, m, n = x.shape
    p = None if y is None else y.shape[1]
    # A long batch goes through in parts, whose working arrays stay in cache.
    size = even_size(batch, (2**18 if cpu else 2**26) // ((m + (p or 0)) * n))
    algorithm = ALGORITHMS[choose.fastest(size, m, p, n, cpu=cpu)]
    if size == batch:
        return algorithm(x, y, untied)

    def part(grams: Array) -> Counts:
        left, right = jax.tree.map(lambda leaf: take_rows(leaf, grams), (x, y))
        return algorithm(left, right, untied)

    return map_in_steps(part, batch, size)


@functools.cache
def _batched(
    statistic: Statistic, dtype: np.dtype[Any]
) -> Callable[[Orders, Orders | None], Counted]:
    """`_count`, with a mapped axis folded into its own axes.

    The choice, the tile sizes and the tests for ties then see the whole job, and a
    Gram written as two nested `vmap`s runs as a Gram.
    """

    @jax.custom_batching.custom_vmap
    def count(x: Orders, y: Orders | None) -> Counted:
        return _count(x, y, statistic, dtype)

    @count.def_vmap
    def fold(
        size: int, mapped: list[Any], x: Orders, y: Orders | None
    ) -> tuple[Counted, Counted]:
        def whole(side: Any, flags: Any) -> Any:
            """Maps every field of a side if any is."""
            if not any(jax.tree.leaves(flags)):
                return side
            return jax.tree.map(
                lambda leaf, flag: leaf if flag else lax.broadcast(leaf, (size,)),
                side,
                flags,
            )

        x, y = map(whole, (x, y), mapped)
        x_mapped, y_mapped = (any(jax.tree.leaves(flags)) for flags in mapped)
        if y is None or (x_mapped and y_mapped):
            batch = x.shape[1]
            counts = count(*jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), (x, y)))
            counts = jax.tree.map(
                lambda c: c.reshape(size, batch, *c.shape[1:]), counts
            )
        elif x_mapped:
            counts = more_rows(x, y)
        else:
            counts = more_rows(y, x).transposed()
        return counts, jax.tree.map(lambda _: True, counts)

    def more_rows(x: Orders, y: Orders) -> Counted:
        size, batch, m, _ = x.shape
        rows = jax.tree.map(lambda leaf: lax.collapse(leaf.swapaxes(0, 1), 1, 3), x)
        *by_row, y_has_nan = count(rows, y)
        gram, x_has_nan = (
            c.reshape(batch, size, m, *c.shape[2:]).swapaxes(0, 1) for c in by_row
        )
        return Counted(gram, x_has_nan, lax.broadcast(y_has_nan, (size,)))

    return count
