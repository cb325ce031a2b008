"""The parameters of either model: checks on the way in, and a fit's result."""

from typing import Any, Generic, NamedTuple, Self, TypeVar

import jax.numpy as jnp
from jax import Array, tree_util
from jax.typing import DTypeLike

from jaxperm._inputs import checks
from jaxperm._inputs.checks import AnyArray, module_for


class Directed:
    """Gives a named tuple of parameters the direction that they were fitted in.

    The direction is no field, so that the tuple unpacks as three arrays. A descending
    one is part of the pytree's structure, and so lasts through `jit`, `grad` and Optax.
    An ascending one is not, so that it matches a mask or a state that a user builds.
    """

    descending: bool | None = None

    def __init_subclass__(cls: Any) -> None:
        def flatten(params: Any) -> tuple[list[Any], bool | None]:
            keys = map(tree_util.GetAttrKey, cls._fields)
            return [*zip(keys, params, strict=True)], params.descending or None

        def unflatten(descending: bool | None, fields: Any) -> Any:
            return cls(*fields, descending=descending)

        tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def _with_direction(self, descending: bool | None) -> Self:
        if descending is not None:
            checks.check_flag(descending, "descending")
            self.descending = bool(descending)
        return self

    def __repr__(self) -> str:
        fields = super().__repr__()
        return f"{fields[:-1]}, descending=True)" if self.descending else fields

    def _replace(self: Any, **changes: Any) -> Any:
        return type(self)(**self._asdict() | {"descending": self.descending} | changes)


def direction_of(params: Any, descending: bool | None, name: str = "params") -> bool:
    """The parameters' own direction, or else the one that was asked for."""
    own = getattr(params, "descending", None)
    if descending is None:
        return bool(own)
    checks.check_flag(descending, "descending")
    if own not in (None, descending):
        raise ValueError(
            f"`descending` is {descending}, but `{name}` was made with "
            f"`descending={own}`. Leave it out."
        )
    return bool(descending)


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
    fields = (jnp.asarray(array, dtype) for array in arrays)
    checked = kind(*fields, descending=getattr(params, "descending", None))
    return checks.to_device_of(checked, arrays)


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
