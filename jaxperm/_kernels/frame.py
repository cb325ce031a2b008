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
from jaxperm._keys import Orders, presorted, to_orders, to_values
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
        if smoothing is None:
            left, right = presorted(left), right and presorted(right)
        else:
            values = jax.tree.map(
                lambda a: to_values(a, dtype, descending=descending), samples
            )
        return cls(left, right, smoothing, values, dtype)

    @property
    def n(self) -> int:
        return self.x.keys.shape[-1]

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

    def finish(self, gram: Array, bad: float = jnp.nan) -> Array:
        """Marks the samples with NaN in an `(m, p)` Gram, and shapes it as `inner`."""
        rows, columns = self.x.has_nan, (self.y or self.x).has_nan
        if self.smoothing is not None:
            gram = self.smoothing.mark_if_bad(gram)
        gram = jnp.where(rows.reshape(-1, 1) | columns.reshape(1, -1), bad, gram)
        return gram.reshape(self.shape)


def cosine(gram: Array, x_squared: Array, y_squared: Array) -> Array:
    """gram / √(x_squared · y_squared), within [-1, 1] and NaN for a zero vector."""
    x_squared, y_squared = x_squared[:, None], y_squared[None, :]
    x_scale, y_scale = (jnp.where(s > 0, s, 1) ** -0.5 for s in (x_squared, y_squared))
    ratio = gram * (x_scale * y_scale)
    # Rounding must not keep a sample from matching itself exactly.
    same = (jnp.abs(gram) == x_squared) & (x_squared == y_squared)
    ratio = tidy(ratio, jnp.where(same, jnp.sign(gram), jnp.clip(ratio, -1, 1)))
    return jnp.where((x_squared > 0) & (y_squared > 0), ratio, jnp.nan)


@jax.custom_jvp
def tidy(value: Array, corrected: Array) -> Array:
    """`corrected`, which differs only by rounding, with the derivatives of `value`."""
    return corrected


tidy.defjvp(lambda primals, tangents: (tidy(*primals), tangents[0]))


def share_of_pairs(count: Array, n: int) -> Array:
    """`count` divided by n(n - 1)/2; NaN if there is no pair."""
    pairs = n * (n - 1) / 2
    if not pairs:
        return jnp.full_like(count, jnp.nan)
    # XLA multiplies by the reciprocal, which can miss ±1.
    share = count / pairs
    return tidy(
        share, jnp.where(jnp.abs(count) == pairs, jnp.sign(count), share.clip(-1, 1))
    )
