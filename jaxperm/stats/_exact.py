"""The exact distributions of two distances between an order and a random one."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array

# For 2, 3, 4, ... items, the log-probabilities of the lower half of the distances.
Law: TypeAlias = Callable[[], Iterator[npt.NDArray[np.float64]]]


def inversions() -> Iterator[npt.NDArray[np.float64]]:
    """Kendall's distance."""
    masses = np.zeros(1)
    for n in itertools.count(2):
        # Item n adds from 0 to n - 1 inversions, each as likely as the others.
        pairs = n * (n - 1) // 2
        through = np.logaddexp.accumulate(masses[: pairs // 2 + 1])
        before = np.pad(through, (n, 0), constant_values=-np.inf)[: len(through)]
        lower = through + np.log(-np.expm1(before - through) / n)
        masses = np.concatenate([lower, lower[: (pairs + 1) // 2][::-1]])
        yield lower


def squared_differences() -> Iterator[npt.NDArray[np.float64]]:
    """Half of Σ (i - σ(i))², on which Spearman's rho rests, in O(2ⁿ n⁴)."""
    for n in itertools.count(2):
        subsets, length = np.arange(2**n), n * (n * n - 1) // 6 + 1
        sizes = np.bitwise_count(subsets)
        # By the set of ranks that the first items take, the ways to reach each sum.
        ways = np.zeros((2**n, length))
        ways[0, 0] = 1
        for item, rank in itertools.product(range(n), repeat=2):
            free = subsets[(sizes == item) & (subsets >> rank & 1 == 0)]
            square = min((item - rank) ** 2, length)
            ways[free | 1 << rank, square:] += ways[free, : length - square]
        with np.errstate(divide="ignore"):
            masses = np.log(ways[-1, ::2] / math.factorial(n))
        yield masses


def log_cdf(law: Law, distance: Array, items: Array, sizes: range) -> Array:
    """log P(at most `distance`), for one in the lower half, and `items` in `sizes`."""
    table, offsets = _lower_tails(law, sizes)
    size = (items.astype(jnp.int32) - sizes.start).clip(0, len(sizes) - 1)
    place = jnp.asarray(offsets)[size] + distance.astype(jnp.int32)
    found = jnp.asarray(table, distance.dtype)[place.clip(0, len(table) - 1)]
    return jnp.where(distance < 0, -jnp.inf, found)


@functools.lru_cache(maxsize=8)
def _lower_tails(law: Law, sizes: range) -> tuple[npt.NDArray[Any], npt.NDArray[Any]]:
    """The lower half of each size's log CDF, end to end, and where each starts."""
    masses = itertools.islice(law(), sizes.start - 2, sizes.stop - 2)
    tails = [*map(np.logaddexp.accumulate, masses)]
    return np.concatenate(tails), np.cumsum([0, *map(len, tails[:-1])], dtype=np.int32)
