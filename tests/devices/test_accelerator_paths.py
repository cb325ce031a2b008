"""The paths for accelerators, forced on a CPU."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxperm
from jaxperm import weights
from jaxperm._base import choices
from jaxperm._pairs import windows
from tests.devices.table import real
from tests.reference import orders as reference

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True, scope="module")
def _as_on_an_accelerator():
    with choices.force(backend="jax", platform="accelerator"):
        yield


def close(actual, expected):
    scale = np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * scale)


def longest_chain(jaxpr):
    """The most steps in a nest of loops whose lengths are known."""

    def inner(equation):
        for value in jax.tree.leaves(equation.params):
            if hasattr(value, "eqns"):
                yield longest_chain(value)

    return max(
        (e.params.get("length", 1) * max(inner(e), default=1) for e in jaxpr.eqns),
        default=1,
    )


def smoothed(function):
    return partial(function, smoothing=1.0)


def multiplicative(x):
    u = weights.hyperbolic(x.shape[-1])
    return jaxperm.weighted_kendall(x, weights=weights.multiplicative(u))


@pytest.mark.parametrize(
    ("function", "shape", "most"),
    [
        (jaxperm.kendall, (10_000, 1000), 20),
        (jaxperm.kendall, (64, 100_000), 100),
        (smoothed(jaxperm.kendall), (1000, 1000), 10),
        (smoothed(jaxperm.rank), (100, 1000), 5),
        (lambda x: smoothed(jaxperm.kendall_loss)(x, x), (256, 200), 2),
        (multiplicative, (256, 1024), 10),
        (jaxperm.average_kendall, (2000, 20), 20),
        (jaxperm.position_kernel, (2000, 100), 2),
    ],
)
def test_steps_are_few(function, shape, most):
    assert longest_chain(jax.make_jaxpr(function)(real(*shape))) <= most


def test_one_long_pair(rng):
    x, y = rng.integers(0, 200, (2, 33_001), np.int32)
    assert jaxperm.concordant_pairs(x, y) == reference.counts_by_table(x, y)[0]


def test_merge_network_in_several_large_steps(force, rng):
    force(count="merge", merge_keys=100 * 23)
    x = rng.integers(0, 15, (17, 23))
    expected = reference.gram(reference.discordant_pairs, x)
    np.testing.assert_array_equal(jaxperm.discordant_pairs(x), expected)


@pytest.mark.parametrize("n", [40, 41])
def test_windows_hold_each_pair_once(n, force):
    force(window_turns=3)

    def term(first, second, live):
        return jnp.zeros((n, n), int).at[first, second].add(live.astype(int))

    seen = jax.jit(partial(windows.sum_over_pairs, term, width=1))(jnp.arange(n))
    np.testing.assert_array_equal(seen + seen.T, 1 - np.eye(n))


def test_smoothed_weights_and_their_gradient(force, rng):
    force(window_turns=5, step_size=7)
    x, direction = rng.normal(size=(2, 3, 101))
    u = np.linspace(2, 1, 101)

    def kernel(x):
        w = weights.multiplicative(u)
        return jaxperm.weighted_kendall(x, weights=w, smoothing=0.5).sum()

    def definition(x):
        embed = partial(reference.smooth_weighted_embedding, weights=np.outer(u, u))
        return (sum(embed(row, smoothing=0.5, noise="uniform") for row in x) ** 2).sum()

    value, gradient = jax.jit(jax.value_and_grad(kernel))(x)
    close(value, definition(x))
    slope = (definition(x + 1e-6 * direction) - definition(x - 1e-6 * direction)) / 2e-6
    assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-3)


def test_loss(rng):
    scores, targets = rng.normal(size=100), rng.integers(0, 5, 100)
    expected = reference.kendall_loss(scores, targets, 0.5, "logistic")
    close(jaxperm.kendall_loss(scores, targets, smoothing=0.5), expected)


@pytest.mark.parametrize(("algorithm", "n"), [("buckets", 37), ("halving", 13)])
def test_dominance_sums_in_large_tiles(algorithm, n, force, rng):
    force(dominance=algorithm, dominance_items=50 * n)
    x, y = rng.integers(0, 20, (3, n)), rng.integers(0, 20, (60, n))
    close(
        jaxperm.average_kendall(x, y), reference.gram(reference.average_kendall, x, y)
    )


def test_partial_rankings_and_positions_in_steps(force, rng):
    force(partial_by_products=False, step_size=2)
    x = rng.permuted(np.tile(np.arange(5.0), (5, 1)), axis=1)
    close(jaxperm.position_kernel(x), reference.gram(reference.position_kernel, x))
    x[x > 2] = np.nan
    expected = reference.gram(reference.partial_kendall, x, missing="interleave")
    close(jaxperm.partial_kendall(x, missing="interleave"), expected)
