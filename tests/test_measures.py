from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given

from jaxperm import measures, weights
from jaxperm._base import steps
from jaxperm._pairs import estimates
from tests import paths
from tests.reference import fourier as reference
from tests.reference.orders import gram, positions
from tests.registry.kernels import WEIGHTS, N, assert_close
from tests.strategies import scores

pytestmark = pytest.mark.usefixtures("quick_compiles")

NAMES = ["shieh", "kumar_vassilvitskii", "vigna"]
every_measure = pytest.mark.parametrize("name", NAMES)


def measure(module, name, n=N):
    """The measure or its definition, as a function of x, y and `weights`."""
    options = {"costs": np.sqrt(np.arange(n))} if "kumar" in name else {}
    return partial(getattr(module, name), **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind"), [*((name, "dense") for name in NAMES), ("shieh", "low rank")]
)
@given(x=scores(3, N), y=scores(2, N))
def test_equals_its_definition(name, kind, x, y):
    make, matrix = WEIGHTS[kind]
    expected = gram(measure(reference, name), x, y, weights=matrix)
    assert_close(measure(measures, name)(x, y, make()), expected)
    assert_close(measure(measures, name)(-x, -y, make(), descending=True), expected)
    x, expected = x.copy(), expected.astype(float)
    x[1, 2] = expected[1] = np.nan
    assert_close(measure(measures, name)(x, y, make()), expected)


def test_each_lacks_its_property_and_keeps_the_other():
    x, y = np.float32(np.random.default_rng(1).random((2, 3, N)))
    matrix = WEIGHTS["dense"][1]
    for name in NAMES:
        function = partial(measure(measures, name), weights=matrix)
        value = float(function(x, y[:2])[0, 0])
        swapped, renamed = function(y, x[:2]), function(x[:, ::-1], y[:2, ::-1])
        kept, lost = (swapped, renamed) if name == "vigna" else (renamed, swapped)
        assert float(kept[0, 0]) == pytest.approx(value, rel=1e-5)
        assert abs(lost[0, 0] - value) > 0.1


def test_vigna_of_itself_is_exactly_symmetric(rng):
    x, (make, matrix) = rng.integers(0, 9, (4, N)), WEIGHTS["low rank"]
    actual = np.asarray(measures.vigna(x, x, make()))
    assert_close(actual, gram(reference.vigna, x, weights=matrix))
    np.testing.assert_array_equal(actual, actual.T)


@pytest.mark.slow
@pytest.mark.parametrize(("n", "dense"), [(301, True), (2001, False)])
def test_long_samples_and_their_gradients(n, dense, rng):
    """Several windows of pairs, and then the O(n log n) method."""
    estimate = partial(estimates.prefers_products, 1, 1, n, passes=measures._PASSES)
    with paths.force(platform="cpu"):
        assert dense or not steps.by_platform(bool, estimate)
    x, y = rng.integers(0, n, (2, n))
    u, costs = rng.random((2, n))
    at, to = positions(x), positions(y)
    factor = np.where(at == to, 1, (costs[at] - costs[to]) / (at - to + (at == to)))
    terms = np.outer(factor, factor) * (x[:, None] < x) * (y[:, None] < y)
    slope = np.bincount(at, (terms + terms.T) @ u[at], n)

    def total(u):
        given = jnp.outer(u, u) if dense else weights.multiplicative(u)
        return measures.kumar_vassilvitskii(x, y, given, costs)

    with jax.enable_x64():
        value, gradient = jax.jit(jax.value_and_grad(total))(u)
    assert_close(value, u[at] @ terms @ u[at])
    assert_close(gradient, slope)


def test_derivative_in_the_costs_under_vmap(rng):
    x, y = rng.integers(0, 4, (2, 3, N))
    costs, change = rng.normal(size=(2, N))
    matrix = WEIGHTS["dense"][1]

    def paired(costs):
        function = partial(measures.kumar_vassilvitskii, weights=matrix, costs=costs)
        return jax.vmap(function)(x, y).sum()

    up, down = (
        gram(reference.kumar_vassilvitskii, x, y, weights=matrix, costs=moved).trace()
        for moved in (costs + change, costs - change)
    )
    with jax.enable_x64():
        slope = np.asarray(jax.jit(jax.grad(paired))(costs)) @ change
    # The measure is quadratic in the costs, so this difference is exact.
    assert slope == pytest.approx((up - down) / 2, rel=1e-12)


@every_measure
def test_has_the_shapes_of_inner(name):
    for x, y in [((1,), (1,)), ((0, 3), (3,)), ((2, 3), (0, 3))]:
        n, arrays = x[-1], [np.zeros(shape, np.float32) for shape in (x, y)]
        function = partial(measure(measures, name, n), weights=np.ones((n, n)))
        assert jax.eval_shape(function, *arrays).shape == np.inner(*arrays).shape


@every_measure
def test_bad_input(name):
    for y, given_weights, message in [
        ([0, 1], np.ones((3, 3)), "same number of items"),
        ([0, 1, 2], np.ones(3), r"`weights` must have shape \(3, 3\)"),
        ([0, 1, 2], np.full((3, 3), np.nan), "`weights` must be finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            measure(measures, name, 3)([0, 1, 2], y, given_weights)


def test_bad_costs_and_lower_triangles():
    x, ones = [0, 1, 2], np.ones((3, 3))
    for costs, message in [([0, 1], "one entry for each"), ([0, 1, np.inf], "finite")]:
        with pytest.raises(ValueError, match=f"`costs` must .*{message}"):
            measures.kumar_vassilvitskii(x, x, ones, costs)
    with pytest.raises(ValueError, match="`weights` must be finite"):
        measures.vigna(x, x, np.where(np.tri(3, k=-1), np.nan, 1))
