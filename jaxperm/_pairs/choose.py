"""Picks the counting algorithm by shape and platform, seeing through `vmap`."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._keys import Orders
from jaxperm._pairs import bits, contingency, grid, merge, pairwise, signs, ties, wide
from jaxperm._pairs.wide import Counts
from jaxperm._positions import Sorted
from jaxperm._steps import even_size, map_in_steps, take_rows, vary_with

Algorithm: TypeAlias = Callable[[Orders, Orders | None, bool], Counts]


def _table_or_grid(
    ordered: Sorted, own: Array, x: Array, y: Array, untied: bool
) -> list[Array]:
    return lax.cond(
        contingency.fits(ordered),
        lambda: contingency.count(ordered, x, y, untied),
        lambda: ties.count(ordered, own, x, y, untied),
    )


ALGORITHMS: dict[str, Algorithm] = {
    "signs": functools.partial(signs.count, window=2**20, cpu=True),
    "signs, large windows": functools.partial(signs.count, window=2**28, cpu=False),
    "bits": bits.count,
    "grid": functools.partial(pairwise.count, method=_table_or_grid),
    "merge": merge.count,
}


def fastest(batch: int, m: int, p: int | None, n: int, *, cpu: bool) -> str:
    """The algorithm with the least estimated time; `p` is `None` for k(x)."""
    if n > wide.MAX_ITEMS_FOR_ONE_DIGIT:
        return "grid" if cpu else "merge"
    samples, entries = (batch * size for size in _sizes(m, p))
    item_pairs, stages = wide.num_pairs(n), n.bit_length() ** 2 / 2
    if cpu:
        # Nanoseconds, fitted to timings. The constant terms leave tiny jobs to the
        # sign product, which compiles soonest.
        # Diagonal tiles hold both halves, and a short side still fills a vector.
        tiled = entries + (batch * m * bits.tile_side(m) / 2 if p is None else 0)
        vectors = max(samples, 16 * (1 if m == p == 1 else batch))
        bit_cost = 0.15 * vectors + 0.0025 * tiled
        times = {
            "signs": item_pairs * (samples + 0.02 * entries),
            "bits": 1e5 + (item_pairs + 8 * n) * bit_cost,
            "grid": 2e5 + 45 * n * samples + grid.pair_time(n) * entries,
        }
    else:
        # Reckoned from a data-centre GPU's bandwidth and int8 rate, not measured.
        times = {
            "signs, large windows": item_pairs * (1e-3 * samples + 2e-6 * entries),
            "merge": 1e6 + n * (0.1 * samples + 2e-3 * stages * entries),
        }
    return min(times, key=times.__getitem__)


def prefers_products(
    m: int, p: int | None, n: int, *, passes: int, cpu: bool = True
) -> bool:
    """Whether a float embedding's product beats `passes` sweeps of n for each entry."""
    samples, entries = _sizes(m, p)
    if not cpu:
        # Nanoseconds, reckoned from a data-centre GPU's bandwidth and float32 rate.
        product = wide.num_pairs(n) * (8e-3 * samples + 8e-5 * entries)
        return product < 1e6 + passes * n * (0.2 * samples + 0.15 * entries)
    # Nanoseconds on a CPU. The constant favours the product, which compiles sooner.
    product = wide.num_pairs(n) * (4 * samples + 0.06 * entries)
    return product < 3e5 + passes * n * (60 * samples + 12 * entries)


def _sizes(m: int, p: int | None) -> tuple[int, int]:
    """The samples that a Gram reads, and the entries that it computes."""
    return (m, m * (m + 1) // 2) if p is None else (m + p, m * p)


def count_pairs(x: Orders, y: Orders | None, *, untied: bool = False) -> Counts:
    """Counts for x `(m, n)` and y `(p, n)`: `Counts`, less the batch axis."""
    if x.shape[-1] > wide.MAX_ITEMS:
        raise ValueError(
            f"`x` has {x.shape[-1]:,} items, but pairs are counted for at most "
            f"{wide.MAX_ITEMS:,}."
        )
    counts = _batched(untied)(*jax.tree.map(lambda leaf: leaf[None], (x, y)))
    return jax.tree.map(lambda count: count[0], counts)


def _count(x: Orders, y: Orders | None, untied: bool) -> Counts:
    batch, m, n = x.shape
    p = None if y is None else y.shape[1]
    if 0 in (batch, m, p, n - 1):
        digits = wide.num_digits(n)
        left, right = (
            jnp.zeros((batch, k, digits), jnp.int32) for k in (m, m if p is None else p)
        )
        gram = left[:, :, None] + right[:, None]
        return Counts(gram, gram if untied else None, left, right)
    if y is not None and m > y.shape[1]:
        # The algorithms run their vectors along y.
        return _transpose(_count(y, x, untied))
    if y is not None:
        x, y = vary_with(x, y.keys), vary_with(y, x.keys)
    return lax.platform_dependent(
        x,
        y,
        cpu=functools.partial(_run, untied=untied, cpu=True),
        default=functools.partial(_run, untied=untied, cpu=False),
    )


def _run(x: Orders, y: Orders | None, *, untied: bool, cpu: bool) -> Counts:
    batch, m, n = x.shape
    p = None if y is None else y.shape[1]
    # A long batch goes through in parts, whose working arrays stay in cache.
    size = even_size(batch, (2**18 if cpu else 2**26) // ((m + (p or 0)) * n))
    algorithm = ALGORITHMS[fastest(size, m, p, n, cpu=cpu)]
    if size == batch:
        return algorithm(x, y, untied)

    def part(grams: Array) -> Counts:
        left, right = jax.tree.map(lambda leaf: take_rows(leaf, grams), (x, y))
        return algorithm(left, right, untied)

    return map_in_steps(part, batch, size)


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
