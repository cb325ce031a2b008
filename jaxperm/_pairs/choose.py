"""Picks the counting algorithm by shape and platform, seeing through `vmap`."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from jaxperm._keys import Orders
from jaxperm._pairs import bits, merge, signs, wide
from jaxperm._pairs.wide import Counts

Algorithm: TypeAlias = Callable[[Orders, Orders | None, bool], Counts]

ALGORITHMS: dict[str, Algorithm] = {
    "signs": functools.partial(signs.count, window_size=2**20),
    "signs, large windows": functools.partial(signs.count, window_size=2**27),
    "bits": bits.count,
    "merge": merge.count,
}


def fastest(batch: int, m: int, p: int | None, n: int, *, cpu: bool) -> str:
    """The algorithm with the least estimated time; `p` is `None` for k(x)."""
    if n > wide.MAX_ITEMS_FOR_ONE_DIGIT:
        return "merge"
    samples = batch * (m + (p or 0))
    entries = batch * (m * (m + 1) / 2 if p is None else m * p)
    item_pairs, stages = wide.num_pairs(n), n.bit_length() ** 2 / 2
    if cpu:
        # Nanoseconds, fitted to timings. The constant terms leave tiny jobs to the
        # sign product, which compiles soonest.
        times = {
            "signs": item_pairs * (samples + 0.02 * entries),
            "bits": 1e5
            + (item_pairs + 8 * n)
            * (0.15 * max(samples, 16 * batch) + 0.003 * entries),
            "merge": 1e5 + n * (40 * samples + (1 + 0.06 * stages) * entries),
        }
    else:
        # Reckoned from a data-centre GPU's bandwidth and int8 rate, not measured.
        times = {
            "signs, large windows": item_pairs * (1e-3 * samples + 2e-6 * entries),
            "merge": 1e6 + n * (0.1 * samples + 2e-3 * stages * entries),
        }
    return min(times, key=times.__getitem__)


def count_pairs(x: Orders, y: Orders | None, *, untied: bool = False) -> Counts:
    """Counts for x `(m, n)` and y `(p, n)`: `Counts`, less the batch axis."""
    counts = _batched(untied)(*jax.tree.map(lambda leaf: leaf[None], (x, y)))
    return jax.tree.map(lambda count: count[0], counts)


def _count(x: Orders, y: Orders | None, untied: bool) -> Counts:
    batch, m, n = x.shape
    p = None if y is None else y.shape[1]
    if 0 in (batch, m, p, n - 1):
        digits = len(wide.constant(0, n))
        left, right = (
            jnp.zeros((batch, k, digits), jnp.int32) for k in (m, m if p is None else p)
        )
        gram = left[:, :, None] + right[:, None]
        return Counts(gram, gram if untied else None, left, right)
    if y is not None and m > y.shape[1]:
        # The algorithms run their vectors along y.
        return _transpose(_count(y, x, untied))
    on_cpu, elsewhere = (fastest(batch, m, p, n, cpu=cpu) for cpu in (True, False))
    if on_cpu == elsewhere:
        return ALGORITHMS[on_cpu](x, y, untied)
    return lax.platform_dependent(
        cpu=lambda: ALGORITHMS[on_cpu](x, y, untied),
        default=lambda: ALGORITHMS[elsewhere](x, y, untied),
    )


def _transpose(counts: Counts) -> Counts:
    score, untied = jax.tree.map(lambda gram: gram.swapaxes(1, 2), counts[:2])
    return Counts(score, untied, counts.y_untied, counts.x_untied)


@functools.cache
def _batched(untied: bool) -> Callable[[Orders, Orders | None], Counts]:
    """`_count`, with a mapped axis folded into its own axes.

    The choice, the tile sizes and the tests for ties then see the whole job, and a
    Gram written as two nested `vmap`s runs as a Gram.
    """

    @jax.custom_batching.custom_vmap
    def count(x: Orders, y: Orders | None) -> Counts:
        return _count(x, y, untied)

    @count.def_vmap
    def fold(
        size: int, mapped: list[Any], x: Orders, y: Orders | None
    ) -> tuple[Counts, Counts]:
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
            counts = jax.vmap(_transpose)(more_rows(y, x))
        return counts, jax.tree.map(lambda _: True, counts)

    def more_rows(x: Orders, y: Orders) -> Counts:
        size, batch, m, _ = x.shape
        rows = jax.tree.map(lambda leaf: lax.collapse(leaf.swapaxes(0, 1), 1, 3), x)
        *by_row, y_untied = count(rows, y)
        score, both, x_untied = jax.tree.map(
            lambda c: c.reshape(batch, size, m, *c.shape[2:]).swapaxes(0, 1), by_row
        )
        return Counts(score, both, x_untied, lax.broadcast(y_untied, (size,)))

    return count
