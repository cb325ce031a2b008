"""Estimates of time, by which an algorithm is picked for a shape and a platform."""

from jaxperm._pairs import wide


def fastest(batch: int, m: int, p: int | None, n: int, *, cpu: bool) -> str:
    """The pure JAX algorithm with the least estimated time; `p` is `None` for k(x)."""
    if n > wide.MAX_ITEMS_FOR_ONE_DIGIT:
        return "merge" if cpu else "merge, large steps"
    samples, entries = (batch * size for size in _sizes(m, p))
    item_pairs, stages = wide.num_pairs(n), n.bit_length() ** 2 / 2
    if cpu:
        # Nanoseconds, fitted to timings. The constant leaves tiny jobs to the sign
        # product, which compiles sooner.
        times = {
            "signs": item_pairs * (samples + 0.02 * entries),
            "merge": 1e5 + n * (40 * samples + (1 + 0.06 * stages) * entries),
        }
    else:
        # Reckoned from a data-centre GPU's bandwidth and int8 rate, not measured.
        times = {
            "signs, large windows": item_pairs * (1e-3 * samples + 2e-6 * entries),
            "merge, large steps": 1e6 + n * (0.1 * samples + 2e-3 * stages * entries),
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


def native_beats_products(m: int, p: int | None, n: int, *, passes: int) -> bool:
    """The same choice on a CPU, when native code does the sweeps."""
    samples, entries = _sizes(m, p)
    product = wide.num_pairs(n) * (4 * samples + 0.06 * entries)
    return 500 + 8 * n * samples + passes * (15 + 2.5 * n) * entries < product


def _sizes(m: int, p: int | None) -> tuple[int, int]:
    """The samples that a Gram reads, and the entries that it computes."""
    return (m, m * (m + 1) // 2) if p is None else (m + p, m * p)
