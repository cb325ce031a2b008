"""Every jittable function and its gradient at a real size, against a CPU's results.

In `make gpu DEVICE=cpu`, the CPU takes the accelerator's paths in its place.
"""

import os

import jax
import numpy as np
import pytest

from tests import paths
from tests.registry import LARGE, calls

pytestmark = pytest.mark.skipif(
    paths.ON_CPU and os.environ.get("DEVICE") != "cpu", reason="there is no accelerator"
)

# On random data these search for minutes, and need not find the same local optimum.
SEARCHES = "distributions.fit_mixture", "local_search"
CALLS = {k: c for k, c in LARGE.items() if c.shapes and c.name not in SEARCHES}


def draw(call, name, like, rng):
    """A valid value for the argument of this name, with ties where they may stand."""
    shape, size = like.shape, like.shape[-1:]
    if like.dtype == bool:
        return rng.random(shape) < 0.7
    if name in ("p", "q") and like.dtype == np.int32:
        return rng.random(shape).argsort()
    if name in ("items", "a", "b"):
        return rng.random((shape[0], 7 if name == "items" else 40)).argsort()[
            :, : size[0]
        ]
    if name in ("first", "second"):
        return 2 * rng.integers(0, call.options["num_items"] // 2, shape) + (
            name == "first"
        )
    if like.dtype == np.int32:
        return rng.integers(0, 7 if name in ("codes", "clusters") else 2, shape)
    if name.startswith("gram"):
        factor = rng.normal(size=(*size, 20))
        return factor @ factor.T / 20
    if name in ("x", "y", "targets") and size[0] > 20:
        return rng.integers(0, 16 * size[0], shape) / size[0]
    return rng.uniform(0.1, 0.9, shape)


def arguments(call, rng):
    return [
        jax.tree.map(
            lambda like, name=name: np.asarray(draw(call, name, like, rng), like.dtype),
            argument.shape,
        )
        for name, argument in call.arguments.items()
        if argument.shape is not None
    ]


def results(call, values):
    return jax.tree.leaves(jax.device_get(jax.jit(call.with_gradient)(*values)))


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_an_accelerator_agrees_with_a_cpu(call, rng, full_compiles, monkeypatch):
    values = arguments(call, rng)
    with paths.force(
        **{"backend": "jax", "platform": "accelerator"} if paths.ON_CPU else {}
    ):
        found = results(call, values)
    cpus = jax.devices("cpu")
    monkeypatch.setattr(
        calls, "four_devices", lambda: jax.sharding.Mesh(cpus, ("rows",))
    )
    with jax.default_device(cpus[0]):
        expected = results(call, values)
    for a, b in zip(found, expected, strict=True):
        if b.dtype.kind == "f":
            scale = np.abs(b[np.isfinite(b)]).max(initial=0)
            np.testing.assert_allclose(a, b, rtol=0, atol=5e-4 * scale)
        else:
            np.testing.assert_array_equal(a, b)
    assert any(np.isfinite(b).any() for b in expected), "the arguments are not valid"
