"""What all kernels share: their two arguments, and the shape and NaNs of a result."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm import _inputs
from jaxperm._inputs import ArrayLike
from jaxperm._keys import Orders, to_orders, to_values
from jaxperm._pairs.statistics import mark_nan
from jaxperm._smoothing import Smoothing

T = TypeVar("T")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Operands:
    """The checked arguments of `k(x, y)`.

    Attributes:
      x: orders of shape `(n,)` or `(m, n)`.
      y: the same, or `None` for `k(x)`.
      smoothing: `None` for a function of the orders alone.
      values: with smoothing, the values of x and y.
      dtype: the float type of the result.
    """

    x: Orders
    y: Orders | None
    smoothing: Smoothing | None
    values: tuple[Array, Array | None] | None
    dtype: np.dtype[Any] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        x: ArrayLike,
        y: ArrayLike | None,
        *parameters: Any,
        smoothing: Smoothing | None = None,
        descending: bool = False,
    ) -> Self:
        """Checks and converts. Real `parameters` share in setting the result's type."""
        samples = _inputs.as_kernel_samples(x, y)
        dtype = _inputs.float_dtype(samples, smoothing, parameters)
        left, right = jax.tree.map(
            lambda a: to_orders(a, descending=descending), samples
        )
        values = None
        if smoothing is not None:
            values = jax.tree.map(
                lambda a: to_values(a, dtype, descending=descending), samples
            )
        return cls(left, right, smoothing, values, dtype)

    @property
    def n(self) -> int:
        return self.x.shape[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the result, which is that of `jnp.inner`."""
        return self.x.shape[:-1] + (self.y or self.x).shape[:-1]

    @property
    def rows(self) -> tuple[Orders, Orders | None]:
        """x as `(m, n)`, and y as `(p, n)` or `None`."""
        return jax.tree.map(jnp.atleast_2d, (self.x, self.y))

    def each(self, function: Callable[[Orders], T]) -> tuple[T, T | None]:
        """Applies `function` to both `rows`."""
        x, y = self.rows
        return function(x), None if y is None else function(y)

    def each_smoothed(self, function: Callable[[Array], T]) -> tuple[T, T | None]:
        """Applies `function` to the values of both `rows`, made ready to smooth."""
        smoothing, (x, y) = cast(Smoothing, self.smoothing), cast(Any, self.values)

        def apply(values: Array, orders: Orders | None) -> T:
            return function(
                jnp.atleast_2d(smoothing.prepare(values, cast(Orders, orders)))
            )

        return apply(x, self.x), None if y is None else apply(y, self.y)

    def finish(self, gram: Array) -> Array:
        """Marks the samples with NaN in an `(m, p)` Gram, and shapes it as `inner`."""
        if self.smoothing is not None:
            gram = self.smoothing.mark_if_bad(gram)
        x, y = self.rows
        return mark_nan(gram, x.has_nan, (y or x).has_nan).reshape(self.shape)
