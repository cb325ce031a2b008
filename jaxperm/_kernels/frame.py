"""What all kernels share: their two arguments, and the shape and NaNs of a result."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxperm import _inputs
from jaxperm._inputs import ArrayLike
from jaxperm._keys import Orders, to_orders


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Operands:
    """The checked arguments of `k(x, y)`.

    Attributes:
      x: orders of shape `(n,)` or `(m, n)`.
      y: the same, or `None` for `k(x)`.
      dtype: the float type of the result.
    """

    x: Orders
    y: Orders | None
    dtype: np.dtype[Any] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, x: ArrayLike, y: ArrayLike | None, *parameters: Any) -> Self:
        """Checks and converts. Real `parameters` share in setting the result's type."""
        x, y = _inputs.as_kernel_samples(x, y)
        return cls(
            to_orders(x),
            None if y is None else to_orders(y),
            _inputs.float_dtype(x, y, parameters),
        )

    @property
    def n(self) -> int:
        return self.x.keys.shape[-1]

    @property
    def rows(self) -> tuple[Orders, Orders | None]:
        """x as `(m, n)`, and y as `(p, n)` or `None`."""
        return jax.tree.map(jnp.atleast_2d, (self.x, self.y))

    def finish(self, gram: Array, bad: float = jnp.nan) -> Array:
        """Marks the samples with NaN in an `(m, p)` Gram, and shapes it as `inner`."""
        rows, columns = self.x.has_nan, (self.y or self.x).has_nan
        gram = jnp.where(rows.reshape(-1, 1) | columns.reshape(1, -1), bad, gram)
        return gram.reshape(rows.shape + columns.shape)


def cosine(gram: Array, x_squared: Array, y_squared: Array) -> Array:
    """gram / √(x_squared · y_squared), within [-1, 1] and NaN for a zero vector."""
    x_squared, y_squared = x_squared[:, None], y_squared[None, :]
    ratio = gram * (x_squared**-0.5 * y_squared**-0.5)
    # Rounding must not keep a sample from matching itself exactly.
    same = (jnp.abs(gram) == x_squared) & (x_squared == y_squared)
    ratio = jnp.where(same, jnp.sign(gram), jnp.clip(ratio, -1, 1))
    return jnp.where((x_squared > 0) & (y_squared > 0), ratio, jnp.nan)
