"""Estimates of time, by which an algorithm is picked for a shape and a platform."""

from jaxperm._base.steps import on_cpu
from jaxperm._pairs.count import digits


def signs_beat_merges(batch: int, m: int, p: int | None, n: int) -> bool:
    """Which way of counting is faster in pure JAX; `p` is `None` for k(x)."""
    if n > digits.MAX_ITEMS_FOR_ONE_DIGIT:
        return False
    samples, entries = (batch * size for size in _sizes(m, p))
    item_pairs, stages = digits.num_pairs(n), n.bit_length() ** 2 / 2
    if not on_cpu():
        # Reckoned from a data-centre GPU's bandwidth and int8 rate, not measured.
        signs = item_pairs * (1e-3 * samples + 2e-6 * entries)
        return signs <= 1e6 + n * (0.1 * samples + 2e-3 * stages * entries)
    # Nanoseconds, fitted to timings. The constant leaves tiny jobs to the sign product,
    # which compiles sooner.
    signs = item_pairs * (samples + 0.02 * entries)
    return signs <= 1e5 + n * (40 * samples + (1 + 0.06 * stages) * entries)


def prefers_products(m: int, p: int | None, n: int, *, passes: int) -> bool:
    """Whether a matrix product of embeddings beats `passes` passes for each entry."""
    samples, entries = _sizes(m, p)
    if not on_cpu():
        # Nanoseconds, reckoned from a data-centre GPU's bandwidth and float32 rate.
        product = digits.num_pairs(n) * (8e-3 * samples + 8e-5 * entries)
        return product < 1e6 + passes * n * (0.2 * samples + 0.15 * entries)
    # Nanoseconds on a CPU. The constant favours the product, which compiles sooner.
    product = digits.num_pairs(n) * (4 * samples + 0.06 * entries)
    return product < 3e5 + passes * n * (60 * samples + 12 * entries)


def native_beats_products(m: int, p: int | None, n: int, *, passes: int) -> bool:
    """The same choice on a CPU, when native code does the sweeps."""
    samples, entries = _sizes(m, p)
    product = digits.num_pairs(n) * (4 * samples + 0.06 * entries)
    return 500 + 8 * n * samples + passes * (15 + 2.5 * n) * entries < product


def _sizes(m: int, p: int | None) -> tuple[int, int]:
    """The samples that a Gram reads, and the entries that it computes."""
    return (m, m * (m + 1) // 2) if p is None else (m + p, m * p)
