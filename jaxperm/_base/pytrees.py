"""Dataclasses as pytrees whose structures tell one class from another."""

import dataclasses
from typing import Any, TypeVar

from jax import tree_util

Class = TypeVar("Class", bound=type[Any])


def pytree(cls: Class) -> Class:
    """Registers a dataclass. A field whose metadata says `"static"` is no leaf.

    With `jax.tree_util.register_dataclass`, two classes with as many fields have equal
    structures (in JAX 0.10 to 0.12). Only their hashes differ, so `jit` now and then
    runs the program for additive weights on multiplicative ones.
    """
    fields = dataclasses.fields(cls)
    static = [field.name for field in fields if field.metadata.get("static")]
    data = [field.name for field in fields if field.name not in static]
    names, keys = data + static, [*map(tree_util.GetAttrKey, data)]

    def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(node, n) for n in data], tuple(getattr(node, n) for n in static)

    def flatten_with_keys(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        children, options = flatten(node)
        return [*zip(keys, children, strict=True)], options

    def unflatten(options: tuple[Any, ...], children: Any) -> Any:
        return cls(**dict(zip(names, (*children, *options), strict=True)))

    tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    return cls
