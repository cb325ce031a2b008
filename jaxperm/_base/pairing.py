"""Turns a function of two sets of samples into one of each sample and its partner."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])


def pairable(function: Function) -> Function:
    """Decorates a function, under its `jit`, whose first argument may be `paired`.

    That argument gives its `sides`, whose leaves are `(..., k)`, and `with_sides` puts
    single samples in their place.
    """

    @functools.wraps(function)
    def either(operands: Any, *rest: Any) -> Any:
        if not operands.paired:
            return function(operands, *rest)
        return broadcasting_map(
            lambda *sides: function(operands.with_sides(*sides), *rest), *operands.sides
        )

    return cast(Function, either)


def broadcasting_map(function: Callable[..., Any], *sides: Any) -> Any:
    """Maps a function of single samples over the leading axes of `(..., n)` pytrees.

    A side is not mapped along an axis that it lacks, so it is sorted only once.
    """
    shapes = [jax.tree.leaves(side)[0].shape[:-1] for side in sides]
    if not (whole := np.broadcast_shapes(*shapes)):
        return function(*sides)
    arguments, axes = [], []
    for side, shape in zip(sides, shapes, strict=True):
        length = shape[0] if len(shape) == len(whole) else None
        is_broadcast = length == 1 != whole[0]
        arguments.append(jax.tree.map(lambda a: a[0], side) if is_broadcast else side)
        axes.append(0 if length == whole[0] else None)
    return jax.vmap(functools.partial(broadcasting_map, function), axes)(*arguments)
