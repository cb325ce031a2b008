"""Objects that stand for an array which no plain `jax.Array` can hold."""

import dataclasses
from typing import Any

import jax
from jax import Array

from jaxperm._base.pytrees import pytree


class Proxy:
    """Forwards array methods and operators to the result of `__jax_array__`."""

    # NumPy's operators then defer to the reflected ones below.
    __array_priority__ = 100

    def __jax_array__(self) -> Array:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(jax.Array, name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.__jax_array__(), name)


def _forward(name: str) -> None:
    setattr(Proxy, name, lambda self, *rest: getattr(self.__jax_array__(), name)(*rest))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"):
    _forward(f"__{_name}__")
    _forward(f"__r{_name}__")
for _name in ("getitem", "iter", "neg", "abs", "eq", "ne", "lt", "le", "gt", "ge"):
    _forward(f"__{_name}__")


@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Shifted(Proxy):
    """Samples, such as timestamps, whose offset would use up the digits of a float32.

    Functions on orders need only differences within a sample, and take `values`.
    Any other code sees the sum.

    Attributes:
      values: `(m, n)`, each sample minus its offset.
      offset: `(m, 1)`.
    """

    values: Any
    offset: Any

    def __jax_array__(self) -> Array:
        return self.values + self.offset

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> "Array | Shifted":
        """Selecting columns keeps the offset apart. Any other index adds it back."""
        if isinstance(index, tuple) and len(index) == 2 == self.values.ndim:
            rows, values = index[0], self.values[index]
            every_row = rows is ... or (isinstance(rows, slice) and rows == slice(None))
            if every_row and values.ndim == 2:
                return Shifted(values, self.offset)
        return self.__jax_array__()[index]
