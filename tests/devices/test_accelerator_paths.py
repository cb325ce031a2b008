"""The paths for accelerators, forced on a CPU."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxperm
from jaxperm import machines, weights
from jaxperm._base import floats
from jaxperm._pairs import windows
from tests import paths
from tests.reference import crosses, fourier
from tests.reference import orders as reference

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True, scope="module")
def _as_on_an_accelerator():
    with paths.force(backend="jax", platform="accelerator"):
        yield


def close(actual, expected):
    scale = np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * scale)


def test_one_long_pair(rng):
    x, y = rng.integers(0, 200, (2, 33_001), np.int32)
    assert jaxperm.concordant_pairs(x, y) == reference.counts_by_table(x, y)[0]


def test_merge_network_in_several_large_steps(force, rng):
    force(count="merge", step_bytes=16 * 100 * 23)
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
        return jaxperm.weighted_kendall(
            x, weights=w, smoothing=0.5, weighting="interpolated"
        ).sum()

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
    force(dominance=algorithm, step_bytes=256 * 50 * n)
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


def test_votes_sum_over_all_samples_at_once(force, rng):
    force(step_bytes=16 * 4**2)
    x, y = rng.integers(0, 5, (12, 9)), np.arange(12) % 2
    signs = np.sign(x[:, None, :] - x[:, :, None])
    scores = (signs[y == 1].sum(axis=0) - signs[y == 0].sum(axis=0)) / 12
    close(machines.top_scoring_pairs(x, y).scores, scores.max())
    votes = (np.sign(scores) * signs).sum(axis=(1, 2)) / 72
    close(machines.predict(machines.majority_vote(x, y), x), votes)


def test_an_irrep_in_stretches_of_swaps(force, rng):
    p = rng.random((3, 6)).argsort()
    whole = np.asarray(jaxperm.fourier.irrep(p, (4, 1, 1)))
    close(np.trace(whole, 0, 1, 2), [fourier.character((4, 1, 1), row) for row in p])
    force(swaps_in_turn=4, step_size=2)
    close(jaxperm.fourier.irrep(p, (4, 1, 1)), whole)
    force(swaps_in_turn=7)
    close(jaxperm.fourier.irrep(p, (4, 1, 1)), whole)


def test_a_search_scores_several_candidates_at_once(force, rng):
    force(step_bytes=2**20)
    codes = rng.integers(0, [3, 2, 9, 4, 2, 3, 5], (101, 7))
    y = (codes[:, 0] + codes[:, 6] + rng.integers(0, 2, 101)) > 3
    found = jaxperm.crosses.search(codes, y, 2, objective="joint")
    columns, values = crosses.greedy(partial(crosses.cross_auc, codes, 1 * y), 7, 2)
    np.testing.assert_array_equal(found.columns, columns)
    close(found.auc, values)


def test_a_learned_kernel_a_few_items_at_a_time(force, rng):
    force(step_bytes=16 * 2**17)
    u, x = rng.normal(size=(101, 101)), rng.random((9, 101)).argsort()
    rows = u[x[:, :, None], x[:, None]].reshape(9, -1)
    params = jaxperm.learned_kendall.Params(u, u, 0.0)
    close(jaxperm.learned_kendall.kernel(params, x), rows @ rows.T)


def test_a_quotient_is_rounded_as_on_a_cpu(rng):
    small = rng.integers(1, 999, (2, 50_000))
    a, b = np.float32(np.hstack([small, 2.0 ** rng.uniform(-60, 60, (2, 50_000))]))
    np.testing.assert_array_equal(
        floats.quotient(np.float32([0, 1, 0]), np.float32([1, 0, 0])),
        [0, np.inf, np.nan],
    )
    # A GPU may multiply by a rounded reciprocal, which would not pass.
    assert (a * (1 / b) != a / b).any()
    np.testing.assert_array_equal(jax.jit(floats._long_division)(a, b), a / b)
    assert "rem" in str(jax.make_jaxpr(jaxperm.crosses.max_auc)(a, b))


def test_float64_keeps_its_order_as_two_float32_halves(force, rng):
    force(float64_as_halves=True)
    steps = 2.0**-40 * np.arange(-3, 4)
    x = rng.permutation(
        [*(1 + steps), *(steps - 5), 0.0, -0.0, np.inf, -np.inf, 2.0**100]
    )
    with jax.enable_x64():
        np.testing.assert_array_equal(
            jaxperm.rank(x, ties="min"), (x[:, None] > x).sum(axis=1)
        )
        np.testing.assert_array_equal(
            floats.from_keys(floats.to_keys(jnp.asarray(x)), float), x
        )
        assert (
            jaxperm.crosses.roc_auc(
                [0, 1, 0, 1], [1, 2, 3, 4], sample_weight=[1.0, 1, 3, 1]
            )
            == 0.625
        )


def test_host_float64_is_sorted_on_the_device(monkeypatch):
    for name in ("sort", "argsort", "unique", "lexsort"):
        monkeypatch.delattr(np, name)
    assert jaxperm.kendall([1, 1 + 1e-15, 1 - 1e-15], [1, 2, 0]) == 1
