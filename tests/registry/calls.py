"""A call of a public function, whose arguments each have two sizes.

The small one is a value, which the sweeps over containers, devices and gradients run.
The large one is a shape, at which the call is lowered for accelerators and never run.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxperm

CALLS = {}


@dataclasses.dataclass(frozen=True, eq=False)
class Argument:
    """An array, or a pytree of them.

    Attributes:
      value: the small one; `None` for a call that is only lowered.
      shape: the large one, real if it has a gradient. With `None`, `value` serves.
      kind: what it may hold, if it comes first: "order", "values", "integers", "table".
      make: turns it into what the function takes.
      fixed: whether the table of gradients leaves it out, though it is real.
    """

    value: Any
    shape: Any
    kind: str = "values"
    make: Callable = lambda value: value
    fixed: bool = False

    def but(self, **changes):
        return dataclasses.replace(self, **changes)


def real(*shape, value=None, **more):
    return Argument(value, jax.ShapeDtypeStruct(shape, np.float32), **more)


def integer(*shape, value=None, **more):
    return Argument(value, jax.ShapeDtypeStruct(shape, np.int32), "integers", **more)


def flags(*shape, value=None):
    return Argument(value, jax.ShapeDtypeStruct(shape, np.bool_))


def several(make, *parts):
    """One argument from several, such as a model's parameters."""
    return Argument(make(*(p.value for p in parts)), make(*(p.shape for p in parts)))


@dataclasses.dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Argument]
    options: dict[str, Any]
    use: Callable
    is_host: bool
    has_gradient: bool

    @property
    def values(self):
        return [argument.value for argument in self.arguments.values()]

    @property
    def is_small(self):
        leaves = jax.tree.leaves(self.values, lambda leaf: leaf is None)
        return bool(leaves) and all(leaf is not None for leaf in leaves)

    @property
    def kind(self):
        return next(iter(self.arguments.values())).kind

    @property
    def shapes(self):
        return [a.shape for a in self.arguments.values() if a.shape is not None]

    def __call__(self, *values, **options):
        """With a value for each argument, in order. A method gets its fields first."""
        pairs = zip(self.arguments.items(), values, strict=True)
        given = {name: argument.make(value) for (name, argument), value in pairs}
        *path, last = self.name.split(".")
        owner = functools.reduce(getattr, path, jaxperm)
        first = []
        if isinstance(owner, type):
            first = [owner(*map(given.pop, owner._fields))]
        return self.use(getattr(owner, last)(*first, **given, **self.options | options))

    def traced(self, *tracers):
        """With a tracer for each of `shapes`."""
        tracers = iter(tracers)
        given = self.arguments.values()
        return self(*(a.value if a.shape is None else next(tracers) for a in given))

    def with_gradient(self, *tracers):
        """The outputs of `traced`, and any gradient in every float argument."""
        if not self.has_gradient:
            return self.traced(*tracers)

        def is_real(leaf):
            return jnp.issubdtype(leaf.dtype, jnp.floating)

        def floats(*tracers):
            leaves = jax.tree.leaves(self.traced(*tracers))
            return [leaf for leaf in leaves if is_real(leaf)], leaves

        outputs, pull_back, leaves = jax.vjp(floats, *tracers, has_aux=True)
        return leaves, list(filter(is_real, jax.tree.leaves(pull_back(outputs))))


def add(name, label="", *, use=lambda r: r, host=False, gradient=True, **given):
    """Adds a call of `jaxperm.<name>`, with its data first. Other values are static.

    The call with no label, and any with the label "smoothed", give every real argument.
    `use` takes the result to arrays, and `host` marks a Python driver.
    """
    arguments = {n: v for n, v in given.items() if isinstance(v, Argument)}
    options = {n: v for n, v in given.items() if n not in arguments}
    key = f"{name} {label}".strip()
    assert key not in CALLS, key
    CALLS[key] = Call(name, arguments, options, use, host, gradient)


def four_devices():
    return jax.sharding.Mesh(jax.devices()[:4], ("rows",))


ROWS = np.array([[2, 0, 1, 3], [0, 1, 3, 2], [3, 2, 0, 1], [1, 3, 2, 0]] * 2)
ROWS[4:] = ROWS[4:, [1, 0, 2, 3]]
SQUARE = ROWS[:4] @ ROWS[:4].T
COLUMN = np.array([2, 0, 1, 3, 3, 0, 1, 2])
Y = np.array([0, 1, 1, 0, 0, 1, 0, 1])
WEIGHT = np.linspace(1, 2, 8)
U = np.array([1.0, 0.5, 0.3, 0.1])

# At 200 × 300, a call takes the paths that real jobs take.
ORDERS = real(200, 300, value=ROWS, kind="order")
VALUES = ORDERS.but(kind="values")
OTHERS = real(50, 300, value=ROWS[2:5, ::-1].copy())
PAIRED = real(200, 300, value=ROWS[::-1] * 1.0)
BY_ITEM = real(300, value=U)
MATRIX = real(300, 300, value=np.outer(U, U))
BY_ROW, LABELS = real(200, value=WEIGHT), integer(200, value=Y)
SCALAR, WIDTH = real(value=np.array(0.5)), real(value=np.array(1.5))
KEY = Argument(jax.random.key(0), None)
MESH = Argument(0, None, make=lambda _: four_devices())
KERNEL = SCALAR.but(make=lambda lam: functools.partial(jaxperm.mallows, lam=lam))
