"""Choices that change how a result is computed, but never the result.

Every choice of an algorithm, or of a size that small inputs would not reach, passes
through `choose`. Tests can then `force` each path by one means.
"""

import collections
import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar

import jax

Choice = TypeVar("Choice")

# A choice is made while tracing, so JAX's caches must tell forced ones apart.
_forced = jax.make_user_context(frozenset())
_made: dict[Any, set[str]] = collections.defaultdict(set)


def choose(name: str, usual: Choice) -> Choice:
    """`usual`, unless the choice of this name is being forced."""
    if not (forced := _forced.value):
        return usual
    _made[forced].add(name)
    return dict(forced).get(name, usual)


@contextlib.contextmanager
def force(**choices: Any) -> Iterator[set[str]]:
    """Overrides choices in this thread. Yields the names ever asked for under them."""
    forced = frozenset((dict(_forced.value) | choices).items())
    with _forced(forced):
        yield _made[forced]
