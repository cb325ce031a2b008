"""The one mapper over rows, and the one runner on a mesh."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxperm._base import choices, steps
from jaxperm._base.pytrees import pytree
from jaxperm._base.rows import Rows, over_rows

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.mark.parametrize(
    ("platform", "length", "row_bytes", "least", "size"),
    [
        ("cpu", 10, 2**22, 1, 4),
        ("cpu", 9, 2**22, 1, 3),
        ("cpu", 10, 2**30, 5, 5),
        ("cpu", 0, 0, 1, 1),
        ("accelerator", 1024, 2**22, 1, 256),
        # At most 200 trips, unless that takes over thrice the budget.
        ("accelerator", 400, 2**30, 1, 2),
        ("accelerator", 6000, 2**30, 1, 3),
    ],
)
def test_the_size_of_a_step(platform, length, row_bytes, least, size, force):
    force(platform=platform)
    found = steps.by_platform(int, lambda: steps.step_size(length, row_bytes, least))
    assert found == size


def test_each_platform_is_lowered_with_its_own_plan():
    @jax.jit
    def inner(x):  # Its trace for one platform must not serve the other.
        return x + (111 if steps.on_cpu() else 222)

    outer = jax.jit(lambda x: steps.on_each_platform(lambda: inner(x)))
    assert outer(0) == 111
    module = jax.export.export(outer, platforms=["cuda"])(0).mlir_module()
    assert "<222>" in module
    assert "<111>" not in module
    with pytest.raises(RuntimeError, match="only inside"):
        steps.on_cpu()


def test_a_forced_choice_has_traces_of_its_own():
    function = jax.jit(lambda: choices.choose("answer", 1))
    with choices.force(answer=2) as made:
        assert (function(), made) == (2, {"answer"})
    assert function() == 1


@pytest.mark.parametrize("size", [1, 3, 7])
def test_steps_visit_each_row_once(size, force):
    force(step_size=size)
    x = jnp.arange(1.0, 8.0)

    def squares(x):
        return steps.map_rows(lambda rows: (x[rows] ** 2, rows), 7, 4)

    assert_array_equal(squares(x), [x**2, np.arange(7)])
    assert_array_equal(jax.grad(lambda x: squares(x)[0].sum())(x), 2 * x)
    assert steps.sum_rows(lambda rows: (rows * (rows < 7)).sum(), 7, 4) == 21


@pytest.fixture(autouse=True)
def _promotion():
    with jax.numpy_dtype_promotion("standard"):
        yield


@pytree
@dataclasses.dataclass(frozen=True)
class Points(Rows):
    x: jax.Array
    scale: jax.Array


def test_gradients_are_right_inside_a_run_over_rows_and_outside(mesh):
    x = jnp.arange(8.0).at[7].set(jnp.nan)
    points = Points(jnp.full(8, 1 / 7).at[7].set(0), jnp.nan_to_num(x), jnp.array(2.0))

    def loss(own, centre):
        return own.scale * own.mean((own.x - own.per_device(centre)) ** 2) + centre

    inside = jax.jit(lambda c: over_rows(jax.grad(loss, 1), mesh, points, c))
    outside = jax.jit(jax.grad(lambda c: over_rows(loss, mesh, points, c)))
    assert_allclose([inside(1.0), outside(1.0)], 2 * 2 * (1 - 3) + 1, rtol=1e-6)
    assert_allclose(points.mean(x), 3, rtol=1e-6)
    with pytest.raises(ValueError, match="out_specs"):
        over_rows(lambda own: own.x.sum(), mesh, points)
