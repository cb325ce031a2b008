"""What all kernels share: their two arguments, and the shape and NaNs of a result."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm._base.pytrees import pytree
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Missing, Orders, to_orders, to_values
from jaxperm._orders.smoothing import Noise, Smoothing
from jaxperm._pairs import windows
from jaxperm._pairs.count import digits
from jaxperm._pairs.statistics import mark_nan

T = TypeVar("T")


@pytree
@dataclasses.dataclass(frozen=True)
class Operands:
    """The checked arguments of `k(x, y)`.

    Attributes:
      x: orders of shape `(n,)` or `(m, n)`; if `paired`, `(..., n)`.
      y: the same, or `None` for `k(x)`.
      smoothing: `None` for a function of the orders alone.
      values: with smoothing, the values of x and y, and otherwise `None`.
      dtype: the float type of the result.
      missing: what NaN means.
      paired: whether each sample meets only its own partner; see `pairable`.
    """

    x: Orders
    y: Orders | None
    smoothing: Smoothing | None
    values: tuple[Array, Array | None] | None
    dtype: np.dtype[Any] = dataclasses.field(metadata={"static": True})
    missing: Missing = dataclasses.field(metadata={"static": True})
    paired: bool = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        x: ArrayLike,
        y: ArrayLike | None,
        *parameters: Any,
        paired: bool,
        smoothing: ArrayLike | None = None,
        noise: Noise = "uniform",
        descending: bool = False,
        missing: Missing = "propagate",
        most_items: int = digits.MAX_ITEMS,
        by_sorting: bool = False,
    ) -> Self:
        """Checks and converts. The types of `parameters` count towards the result's."""
        samples = doors.pair(x, y, paired=paired)
        n = samples[0].shape[-1]
        advice = "Compare some of the items; `spearman` and `rank` take more."
        limits.check(n, most_items, "`x` has", "items", advice)
        smooth = Smoothing.of(smoothing, noise, n, missing, by_sorting=by_sorting)
        other = samples[0] if samples[1] is None else samples[1]
        limits.check_gram(
            checks.result_shape(paired, x=samples[0], y=other), samples[0]
        )
        dtype = checks.float_dtype(samples, smoothing, parameters)
        left, right = jax.tree.map(
            lambda a: to_orders(a, descending=descending), samples
        )
        values = None
        if smoothing is not None:
            values = jax.tree.map(
                lambda a: to_values(a, dtype, descending=descending), samples
            )
        return cls(left, right, smooth, values, dtype, missing, bool(paired))

    @property
    def sides(self) -> list[tuple[Orders, Array | None]]:
        both = zip((self.x, self.y), self.values or (None, None), strict=True)
        return [(orders, values) for orders, values in both if orders]

    def with_sides(self, x: Any, y: Any = (None, None)) -> Self:
        values = self.values and (x[1], y[1])
        return dataclasses.replace(self, x=x[0], y=y[0], values=values, paired=False)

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
        x, y = jax.tree.map(jnp.atleast_2d, (self.x, self.y))
        if self.missing == "last":
            return x.with_nan_last(), y and y.with_nan_last()
        return x, y

    def working_size(self, *_: object) -> int:
        """About what a kernel's window of pairs holds, for `bounded_under_vmap`."""
        samples = sum(math.prod(side.shape[:-1]) for side in (self.x, self.y) if side)
        return samples * windows.usual_width(self.n) + math.prod(self.shape)

    def size_if_smoothed(self, *_: object) -> int | None:
        return None if self.smoothing is None else self.working_size()

    def each(self, function: Callable[[Orders], T]) -> tuple[T, T | None]:
        """Applies `function` to both `rows`."""
        x, y = self.rows
        return function(x), None if y is None else function(y)

    def values_to_smooth(
        self, *, for_cosine: bool = False
    ) -> tuple[Array, Array | None]:
        """The values of both `rows`, as `Smoothing.sign` takes them."""
        smoothing, orders = cast(Smoothing, self.smoothing), (self.x, self.y)
        values = jax.tree.map(smoothing.prepare, self.values, orders)
        if for_cosine:
            values = jax.tree.map(smoothing.magnify, values)
        return jax.tree.map(jnp.atleast_2d, values)

    def finish(self, gram: Array) -> Array:
        """Marks the samples with NaN in an `(m, p)` Gram, and shapes it as `inner`."""
        if self.smoothing is not None:
            gram = self.smoothing.mark_if_bad(gram)
        if self.missing == "propagate":
            x, y = self.rows
            gram = mark_nan(gram, x.has_nan, (y or x).has_nan)
        return gram.reshape(self.shape)
