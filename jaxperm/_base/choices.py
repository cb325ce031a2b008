"""Choices that change how a result is computed, but never the result.

Every choice of an algorithm, or of a size that small inputs would not reach, passes
through `choose`. Tests and benchmarks can then `force` each path by one means.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar

import jax

Choice = TypeVar("Choice")

_forced: dict[str, Any] = {}
_unused: set[str] = set()


def choose(name: str, usual: Choice) -> Choice:
    """`usual`, unless the choice of this name is being forced."""
    _unused.discard(name)
    return _forced.get(name, usual)


@contextlib.contextmanager
def force(**choices: Any) -> Iterator[set[str]]:
    """Overrides choices in every thread. Yields the names of those not yet made."""
    before = dict(_forced)
    _forced.update(choices)
    _unused.update(choices)
    # A choice is made while tracing, and a cached trace would keep the old one.
    jax.clear_caches()
    try:
        yield _unused
    finally:
        _forced.clear()
        _forced.update(before)
        _unused.difference_update(choices)
        jax.clear_caches()
