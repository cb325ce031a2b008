"""The sizes past which a job is refused from its shapes. docs/limits.md lists them."""

import math
from typing import Any

import jax

MOST_ITEMS = 2**30
# For a job that visits every pair of items.
MOST_ITEMS_SQUARED = 2**20
# float32 counts no further.
_MOST_SMOOTHED_ITEMS = 2**24
_MOST_ENTRIES = 2**32
_MOST_GRAM_ENTRIES = 2**34


def check(size: int, most: int, subject: str, unit: str, advice: str) -> None:
    """Refuses in words such as "`x` has 12 items; the maximum is 9"."""
    if size > most:
        raise ValueError(
            f"{subject} {size:,} {unit}; the maximum is {most:,}. {advice}"
        )


def check_items(n: int, name: str) -> None:
    advice = "Split the sample, or take some of its items."
    check(n, MOST_ITEMS, f"`{name}` has", "items", advice)


def check_smoothed_items(n: int, by_sorting: bool) -> None:
    subject, advice = "With `smoothing`, a sample has", "Take some of them."
    if by_sorting:
        check(n, _MOST_SMOOTHED_ITEMS, subject, "items", advice)
    else:
        advice = "This function visits every pair of items, so take some of them."
        check(n, MOST_ITEMS_SQUARED, subject, "items", advice)


def check_result(shape: tuple[int, ...], source: Any, advice: str) -> None:
    """Refuses a result of this shape, unless the mesh of `source` can share it."""
    _check_entries(shape, _MOST_ENTRIES * _devices(source), "The result", advice)


def check_gram(shape: tuple[int, ...], source: Any) -> None:
    advice = (
        "`jaxperm.distributed` has `gram_matvec` and `write_gram`, which never hold it "
        "whole. To pair the rows instead, pass `paired=True`."
    )
    _check_entries(shape, _MOST_GRAM_ENTRIES * _devices(source), "The Gram", advice)


def _check_entries(shape: tuple[int, ...], most: int, what: str, advice: str) -> None:
    check(math.prod(shape), most, f"{what}, of shape {shape}, has", "entries", advice)


def _devices(source: Any) -> int:
    is_placed = isinstance(source, jax.Array)
    return max(jax.typeof(source).sharding.mesh.size, 1) if is_placed else 1
