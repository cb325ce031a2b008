"""Checks the parameters that a user gives to either model."""

from typing import Any

import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxperm import _inputs
from jaxperm._inputs import AnyArray, module_for


def as_params(
    params: Any,
    kind: type[Any],
    name: str,
    x: AnyArray | None,
    dtype: DTypeLike,
    *,
    orders: tuple[int, ...],
    finite: bool,
) -> Any:
    """Two factors of shape `(n,) * order` and a scalar, for samples like `x`."""
    if getattr(params, "_fields", None) != kind._fields:
        raise TypeError(
            f"`{name}` must be a `{kind.__module__}.Params`, such as the `params` of "
            f"a fit, but is a {type(params).__name__}."
        )
    arrays = [_inputs.as_array(part, name) for part in params]
    positions, items, bias = shapes = [array.shape for array in arrays]
    square = len(positions) in orders and len(set(positions)) == 1
    if not square or positions != items or bias:
        raise ValueError(
            f"`{name}` must hold two arrays with n entries on each of "
            f"{' or '.join(map(str, orders))} axes, and a scalar, but has shapes "
            f"{shapes}. Use `jax.vmap` for several models."
        )
    if x is not None:
        _inputs.check_same_items(**{"x": x, name: arrays[0]})
    for array in arrays if finite else ():
        _inputs.refuse(~module_for(array).isfinite(array), f"`{name}` must be finite.")
    return kind(*(jnp.asarray(array, dtype) for array in arrays))
