"""Checks on training data: rows, labels, sample weights and parameters."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm import _inputs, _mesh
from jaxperm._inputs import AnyArray, ArrayLike


class Labels(NamedTuple):
    """What is known of each row, `(m,)`.

    Attributes:
      y: ±1 for classes, or real targets; 0 in a row of no weight.
      weight: the row's share of the total weight; NaN for bad input under `jit`.
    """

    y: Array
    weight: Array

    @property
    def is_bad(self) -> Array:
        return jnp.isnan(self.weight).any()

    def mean(self, values: Array) -> Array:
        """The weighted mean over rows, to which rows of no weight add nothing."""
        return jnp.where(self.weight == 0, 0, self.weight * values).sum()

    def spoiled_by(self, bad: Array) -> "Labels":
        """NaN weights, if a row that counts is `bad`."""
        spoiled = (bad & (self.weight > 0)).any()
        return self._replace(weight=jnp.where(spoiled, jnp.nan, self.weight))


def as_table(value: ArrayLike, name: str) -> AnyArray:
    """At least one sample, `(m, n)`."""
    array = _inputs.as_samples(value, name, by_order=False)
    if array.ndim != 2 or not len(array):
        raise ValueError(
            f"`{name}` must have shape (m, n) with m ≥ 1, but has {array.shape}."
        )
    return array


def as_sample_weight(
    value: ArrayLike | None, shape: tuple[int, ...], dtype: DTypeLike
) -> Array:
    """Weights whose largest, along the last axis, is about 1; NaN if they are bad."""
    if value is None:
        return jnp.ones(shape, dtype)
    weight = _readable(_inputs.as_array(value, "sample_weight"))
    if weight.shape not in (shape, shape[-1:]):
        raise ValueError(
            f"`sample_weight` must have shape {shape}, but has {weight.shape}."
        )
    xp = module_for(weight)
    weight = xp.asarray(weight).astype(dtype if xp is jnp else np.float64)
    bad = ~(weight >= 0) | xp.isinf(weight)
    largest = weight.max(axis=-1, keepdims=True)
    _inputs.refuse(bad, "`sample_weight` must be finite and not negative.")
    _inputs.refuse(largest == 0, "`sample_weight` must not be all zero.")
    bad = bad.any(axis=-1, keepdims=True) | (largest == 0)
    # A power of two keeps sums of integer weights exact.
    exponent = xp.frexp(lax.stop_gradient(largest) if xp is jnp else largest)[1]
    weight = xp.where(bad, np.nan, weight * xp.ldexp(xp.ones_like(largest), -exponent))
    return jnp.broadcast_to(jnp.asarray(weight, dtype), shape)


def as_labels(
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    rows: int,
    dtype: DTypeLike,
    *,
    classes: bool,
    both: bool = True,
) -> Labels:
    """Checks class labels, or real targets, and their weights."""
    y = _readable(_inputs.as_array(y, "y"))
    if y.shape != (rows,):
        raise ValueError(
            f"`y` must have one entry for each of the {rows} rows, "
            f"but has shape {y.shape}."
        )
    # Inside a caller's `jit`, data that is not traced can still be checked.
    with jax.ensure_compile_time_eval():
        weight = as_sample_weight(sample_weight, (rows,), dtype)
    xp = module_for(y, weight)
    with np.errstate(over="ignore"):
        y, weight = xp.asarray(y).astype(dtype), xp.asarray(weight)
    counts = weight > 0

    def some(flags: AnyArray) -> AnyArray:
        return (flags & counts).any()

    faults = {"`y` holds NaN or infinity.": some(~xp.isfinite(y))}
    if classes:
        faults["`y` must hold class labels: 0/1, ±1 or bool."] = some(
            (y != 1) & (y != 0)
        ) & some(xp.abs(y) != 1)
        if both:
            message = "`y` has only one class among the rows of positive weight."
            faults[message] = ~(some(y == 1) & some(y != 1))
        y = xp.where(y == 1, 1, -1).astype(dtype)
    for message, fault in faults.items():
        _inputs.refuse(fault, message)
        weight = xp.where(fault, np.nan, weight)
    return Labels(
        jnp.asarray(xp.where(counts, y, 0), dtype),
        jnp.asarray(weight / weight.sum(), dtype),
    )


def without_nan(labels: Labels, has_nan: Array, name: str = "x") -> Labels:
    """Refuses NaN in the rows that count."""
    xp = module_for(has_nan, labels.weight)
    _inputs.refuse(
        xp.asarray(_readable(has_nan)) & (xp.asarray(_readable(labels.weight)) > 0),
        f"`{name}` holds NaN, which cannot be fitted. Drop or fill those rows.",
    )
    return labels if xp is np else labels.spoiled_by(has_nan)


def as_penalty(value: ArrayLike, name: str, dtype: DTypeLike) -> Array:
    """A finite scalar ≥ 0; NaN if only tracing let it through."""
    penalty = _inputs.as_non_negative(value, name)
    xp = module_for(penalty)
    _inputs.refuse(xp.isinf(penalty), f"`{name}` must be finite.")
    good = (penalty >= 0) & xp.isfinite(penalty)
    return jnp.asarray(xp.where(good, penalty, np.nan), dtype)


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


def _readable(array: AnyArray) -> AnyArray:
    """Gathers a value for each row, if other processes hold some of them."""
    if isinstance(array, np.ndarray | jax.core.Tracer) or array.is_fully_addressable:
        return array
    return _mesh.to_host(array)


def module_for(*arrays: Any) -> Any:
    """NumPy for concrete arrays, on which each `jnp` call would compile."""
    return jnp if any(isinstance(a, jax.core.Tracer) for a in arrays) else np
