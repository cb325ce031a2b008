"""Keeps `vmap` from multiplying a function's working memory by the size of the batch.

A function sizes its steps by its arguments' shapes, which omit mapped axes. As one
primitive it is told of each `vmap`, and can take a large batch a part at a time.
`jax.custom_batching` would do the same, but has no reverse mode.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from jaxperm._base import primitives
from jaxperm._base.linear import linear
from jaxperm._base.steps import by_platform, ceil_div, step_size

Function = TypeVar("Function", bound=Callable[..., Array])

# The derivative of a larger job is left to JAX, which spares it a second pass.
_MOST_VALUES_FOR_BOUNDED_DERIVATIVES = 2**16


def bounded_under_vmap(
    size: Callable[..., int | None],
) -> Callable[[Function], Function]:
    """Decorates a function, under its `jit`, that gives one array of floats.

    Args:
      size: takes the function's arguments to about how many values its largest
        working array has; or to `None`, if the call needs no bound.
    """

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def bounded(*arguments: Any) -> Array:
            if (values := size(*arguments)) is None:
                return function(*arguments)
            leaves, structure = jax.tree.flatten(arguments)
            places = [i for i, leaf in enumerate(leaves) if hasattr(leaf, "shape")]
            static = _replaced(leaves, places, [None] * len(places))

            def run(*arrays: Array) -> list[Array]:
                whole = jax.tree.unflatten(structure, _replaced(static, places, arrays))
                return [function(*whole)]

            return _bind(run, max(values, 1), [leaves[i] for i in places])[0]

        return bounded

    return cast(Callable[[Function], Function], decorate)


@dataclasses.dataclass(frozen=True, repr=False)
class _Job:
    run: Callable[..., list[Array]]
    size: int

    def __repr__(self) -> str:
        return f"{self.size} values"


def _bind(
    run: Callable[..., list[Array]], size: int, leaves: Sequence[Array]
) -> list[Array]:
    # Jitted, so that it is traced only once for all the rules below.
    return _bounded.bind(*leaves, job=_Job(jax.jit(run), size))


def _replaced(
    leaves: Sequence[Any], places: list[int], new: Sequence[Any]
) -> list[Any]:
    changes = dict(zip(places, new, strict=True))
    return [changes.get(place, leaf) for place, leaf in enumerate(leaves)]


def _run(*leaves: Array, job: _Job) -> list[Array]:
    return job.run(*leaves)


def _map(
    leaves: Sequence[Array], axes: Sequence[int | None], *, job: _Job
) -> list[Array]:
    places = [place for place, axis in enumerate(axes) if axis is not None]
    batches = [jnp.moveaxis(leaves[i], cast(int, axes[i]), 0) for i in places]
    length = len(batches[0])
    whole = jax.vmap(job.run, [None if axis is None else 0 for axis in axes])
    # An Explicit mesh axis cannot be cut into steps.
    is_split = any(jax.typeof(batch).sharding.spec[0] for batch in batches)

    def run(*leaves: Array) -> list[Array]:
        def in_steps(rows: int) -> list[Array]:
            if rows >= length:
                return whole(*leaves)
            step = jax.checkpoint(
                lambda parts: whole(*_replaced(leaves, places, parts)),
                prevent_cse=False,
            )
            results = lax.map(step, [_cut(leaves[i], rows) for i in places])
            return [lax.collapse(r.swapaxes(0, 1), 0, 2)[:length] for r in results]

        return by_platform(
            in_steps, lambda: length if is_split else step_size(length, 16 * job.size)
        )

    return _bind(run, job.size * max(length, 1), _replaced(leaves, places, batches))


def _cut(batch: Array, rows: int) -> Array:
    """`(steps, rows, ...)`. A step takes rows from all over, so from every device."""
    steps = ceil_div(len(batch), rows)
    if extra := steps * rows - len(batch):
        batch = jnp.concatenate([batch, batch[:extra]])
    return batch.reshape(rows, steps, *batch.shape[1:]).swapaxes(0, 1)


def _differentiate(
    primals: Sequence[Array], tangents: Sequence[Any], *, job: _Job
) -> tuple[list[Array], list[Array]]:
    places = [i for i, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]
    changes, count = [tangents[i] for i in places], len(primals)

    def near(point: Sequence[Array]) -> tuple[Callable[..., list[Array]], list[Array]]:
        """The job as a function of the leaves that change, and their values."""
        return (
            lambda *some: job.run(*_replaced(point, places, some)),
            [point[i] for i in places],
        )

    if job.size > _MOST_VALUES_FOR_BOUNDED_DERIVATIVES:
        return jax.jvp(*near(primals), changes)

    # Each mode is a job of its own, so that `vmap` of a gradient is bounded too.
    def push(*leaves: Array) -> list[Array]:
        return jax.jvp(*near(leaves[:count]), list(leaves[count:]))[1]

    def pull(*leaves: Array) -> list[Array]:
        function, values = near(leaves[:count])
        return list(jax.vjp(function, *values)[1](list(leaves[count:])))

    results = _bounded.bind(*primals, job=job)
    return results, linear(
        lambda point, changes: _bind(push, job.size, [*point, *changes]),
        lambda point, cotangents: _bind(pull, job.size, [*point, *cotangents]),
        list(primals),
        changes,
        like=results,
    )


_bounded = primitives.define("jaxperm_bounded", _run, vmap=_map, jvp=_differentiate)
