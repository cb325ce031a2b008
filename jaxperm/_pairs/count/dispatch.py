"""Grams from exact counts of pairs, by native code or in pure JAX."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.choices import choose
from jaxperm._base.steps import map_rows, on_each_platform
from jaxperm._base.xla import take_rows, vary_with
from jaxperm._inputs.orders import Orders
from jaxperm._native import bridge
from jaxperm._pairs import estimates, statistics
from jaxperm._pairs.count import digits, merge, signs
from jaxperm._pairs.count.digits import Counts
from jaxperm._pairs.statistics import Statistic

# The fastest, and then in the order of `CountMethod` in _native/core/count.h.
_NATIVE_METHODS = (None, "bits", "paired", "splits", "merges")


class CountedGram(NamedTuple):
    """An `(m, p)` Gram, and flags for the samples of each side that have NaN."""

    gram: Array
    x_has_nan: Array
    y_has_nan: Array

    def transposed(self) -> "CountedGram":
        return CountedGram(self.gram.mT, self.y_has_nan, self.x_has_nan)


def count_pairs(
    x: Orders, y: Orders | None, statistic: Statistic, dtype: np.dtype[Any]
) -> CountedGram:
    """The Gram of x `(m, n)` and y `(p, n)`, exact until it is rounded to `dtype`.

    A sample with NaN gives NaN or -1, except in the `"score"`, where its NaN tie last.
    """
    counted = _batched(statistic, dtype)(*jax.tree.map(lambda leaf: leaf[None], (x, y)))
    return jax.tree.map(lambda leaf: leaf.squeeze(0), counted)


def _count(
    x: Orders, y: Orders | None, statistic: Statistic, dtype: np.dtype[Any]
) -> CountedGram:
    """The same for x `(b, m, n)` and y `(b, p, n)`."""
    (batch, m, n), p = x.shape, (y or x).shape[1]
    sides, options = zip(*(side.for_native() for side in (x, y) if side), strict=True)
    method = _NATIVE_METHODS.index(choose("native_count", None))
    if n == 1:
        gram, has_nan = _count_in_jax(x, y, statistic=statistic, dtype=dtype)
    else:
        gram, has_nan = bridge.call(
            "count",
            [*sum(options, ()), get_args(Statistic).index(statistic), method],
            (
                jax.ShapeDtypeStruct((batch, m, p), dtype),
                [jax.ShapeDtypeStruct(side.shape[:2], bool) for side in sides],
            ),
            _count_in_jax,
            *sides,
            statistic=statistic,
            dtype=dtype,
        )
    return CountedGram(gram, has_nan[0], has_nan[-1])


def _count_in_jax(
    x: Orders, y: Orders | None = None, *, statistic: Statistic, dtype: np.dtype[Any]
) -> tuple[Array, list[Array]]:
    if y is not None and x.shape[1] > y.shape[1]:
        # The algorithms run their vectors along y.
        gram, has_nan = _count_in_jax(y, x, statistic=statistic, dtype=dtype)
        return gram.mT, has_nan[::-1]
    counts = counts_in_jax(x, y, untied=statistic in statistics.INTEGERS)
    gram = statistics.from_counts(counts, statistic, x.shape[2], dtype)
    has_nan = [side.has_nan for side in (x, y) if side]
    if statistic != "score":
        gram = statistics.mark_nan(gram, has_nan[0], has_nan[-1])
    return gram, has_nan


def counts_in_jax(x: Orders, y: Orders | None, untied: bool) -> Counts:
    """The exact counts of x `(b, m, n)` and y `(b, p, n)`, with NaN tied last."""
    (batch, m, n), p = x.shape, (y or x).shape[1]
    if 0 in (batch, m, p, n - 1):
        width = digits.num_digits(n)
        left, right = (jnp.zeros((batch, k, width), jnp.int32) for k in (m, p))
        zeros = left[:, :, None] + right[:, None]
        return Counts(zeros, zeros, left, right)
    sides = x if y is None else vary_with(x, y.values), y and vary_with(y, x.values)

    def part(grams: Array) -> Counts:
        left, right = sides
        if len(grams) < batch:
            left, right = jax.tree.map(lambda leaf: take_rows(leaf, grams), sides)
        by_signs = estimates.signs_beat_merges(len(grams), m, p if y else None, n)
        method = choose("count", "signs" if by_signs else "merge")
        return {"signs": signs.count, "merge": merge.count}[method](left, right, untied)

    gram_bytes = 64 * n * (m if y is None else m + p)
    return on_each_platform(lambda: map_rows(part, batch, gram_bytes))


@functools.cache
def _batched(
    statistic: Statistic, dtype: np.dtype[Any]
) -> Callable[[Orders, Orders | None], CountedGram]:
    """`_count`, with a mapped axis folded into its own axes.

    The choice, the tile sizes and the tests for ties then see the whole job, and a
    Gram written as two nested `vmap`s runs as a Gram.
    """

    @jax.custom_batching.custom_vmap
    def count(x: Orders, y: Orders | None) -> CountedGram:
        return _count(x, y, statistic, dtype)

    @count.def_vmap
    def fold(
        size: int, mapped: list[Any], x: Orders, y: Orders | None
    ) -> tuple[CountedGram, CountedGram]:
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

    def more_rows(x: Orders, y: Orders) -> CountedGram:
        size, batch, m, _ = x.shape
        rows = jax.tree.map(lambda leaf: lax.collapse(leaf.swapaxes(0, 1), 1, 3), x)
        *by_row, y_has_nan = count(rows, y)
        gram, x_has_nan = (
            c.reshape(batch, size, m, *c.shape[2:]).swapaxes(0, 1) for c in by_row
        )
        return CountedGram(gram, x_has_nan, lax.broadcast(y_has_nan, (size,)))

    return count
