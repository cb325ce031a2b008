"""The parameters of either model: checks on the way in, and a fit's result."""

from typing import Any, Generic, NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxperm._inputs import checks
from jaxperm._inputs.checks import AnyArray, module_for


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
    arrays = [checks.as_array(part, name) for part in params]
    positions, items, bias = shapes = [array.shape for array in arrays]
    square = len(positions) in orders and len(set(positions)) == 1
    if not square or positions != items or bias:
        raise ValueError(
            f"`{name}` must hold two arrays with n entries on each of "
            f"{' or '.join(map(str, orders))} axes, and a scalar, but has shapes "
            f"{shapes}. Use `jax.vmap` for several models."
        )
    if x is not None:
        checks.check_same_items(**{"x": x, name: arrays[0]})
    for array in arrays if finite else ():
        checks.raise_if(~module_for(array).isfinite(array), f"`{name}` must be finite.")
    return checks.beside(kind(*(jnp.asarray(array, dtype) for array in arrays)), arrays)


Params = TypeVar("Params")


class FitResult(NamedTuple, Generic[Params]):
    """The result of a fit: of `suquan`, of `learned_kendall` or of a distribution.

    Attributes:
      params: the model's `Params`, or the distribution; NaN for bad input under `jit`.
      converged: whether the optimality gap was shown to be within `tol`.
      num_steps: the steps, passes or rounds taken.
      history: the objective after each, `(max_steps,)`, with the last one repeated.
    """

    params: Params
    converged: Array
    num_steps: Array
    history: Array
