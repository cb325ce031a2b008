"""Smoothed ranks and losses by sorting, against float64 sums over all pairs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxperm
from jaxperm import weights
from tests import paths
from tests.derivatives import assert_derivatives

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compiles")]
both_noises = pytest.mark.parametrize("noise", ["uniform", "logistic"])

N = 700
WIDTHS = [1e-6, 1e-3, 0.1, 1, 1e3, 1e6]


@pytest.fixture(autouse=True)
def _sorting():
    with paths.force(most_unsorted=8):
        yield


def samples(rng):
    normal, far = rng.normal(size=N), 1e4 * rng.integers(0, 3, N)
    ends = np.where(rng.random(N) < 0.02, np.inf * normal, normal)
    kinds = [normal, rng.standard_cauchy(N), normal + far, normal.round(1), ends]
    return np.float32(kinds)


def signs_and_slopes(x, width, noise):
    """g((x[j] - x[i]) / width) at [i, j], and its derivative in x[j]."""
    x = x.astype(float).clip(-1e30, 1e30)
    t = (x[None] - x[:, None]) / width
    if noise == "logistic":
        decay = np.exp(-abs(t))
        return t, np.tanh(t / 2), 2 * decay / (1 + decay) ** 2 / width
    near = np.minimum(abs(t), 1)
    return t, np.sign(t) * near * (2 - near), 2 * (1 - near) / width


def by_all_pairs(x, width, u, grades, where, cotangent, noise):
    """The ranks and the loss, and their gradients in x and in the width."""
    t, signs, slopes = signs_and_slopes(x, width, noise)
    kept = where[:, None] & where[None] & ~np.eye(len(x), dtype=bool)
    at = (where[:, None] & (grades[:, None] < grades[None])).sum(axis=0)
    pairs = (kept & (grades[:, None] < grades[None])) * np.add.outer(u[at], u[at])
    pairs /= pairs.sum()

    def gradients(factors):
        terms = factors * slopes / 2
        own = (terms.sum(axis=0) - terms.sum(axis=1)) * np.isfinite(x)
        return own, -(terms * t).sum()

    ranks = (kept * (1 + signs)).sum(axis=0) / 2
    loss = (pairs * (1 - signs)).sum() / 2
    return (ranks, gradients(kept * cotangent[None])), (loss, gradients(-pairs))


@jax.jit(static_argnums=(6, 7))
def found(x, width, u, grades, where, cotangent, noise, moving):
    options = {"noise": noise, "where": where}

    def ranks(x, width):
        ranks = jnp.where(where, jaxperm.rank(x, smoothing=width, **options), 0)
        return (ranks * cotangent).sum(), ranks

    def loss(x, width):
        top = weights.additive(u)
        value = jaxperm.kendall_loss(x, grades, smoothing=width, weights=top, **options)
        return value, value

    return [jax.grad(f, moving, has_aux=True)(x, width)[::-1] for f in (ranks, loss)]


def assert_equals_all_pairs(x, width, noise, rng, moving):
    n, x64 = len(x), x.dtype == np.float64
    where, grades = rng.random(n) < 0.9, rng.integers(0, rng.choice([2, 9, n]), n)
    u, cotangent = rng.random((2, n)).astype(x.dtype)
    arguments = x, x.dtype.type(width), u, np.int32(grades), where, cotangent
    results = jax.device_get(found(*arguments, noise, moving))
    wanted = by_all_pairs(*arguments[:2], u.astype(float), *arguments[3:], noise)
    bounds = (1e-10 * n, 1e-10) if x64 else (2e-6 * n, 1e-6)
    for (value, slopes), (exact, truth), bound in zip(
        results, wanted, bounds, strict=True
    ):
        assert_allclose(value, exact, rtol=0, atol=bound)
        # The width's is one sum, whose terms of either sign are as large as those in x.
        spread = min(width, np.ptp(x[np.isfinite(x)])) / width
        scales = abs(truth[0]).max(), max(abs(truth[1]), abs(truth[0]).sum() * spread)
        for slope, true, scale in zip(slopes, truth, scales, strict=False):
            room = (1e-10 if x64 else 1e-4) * scale + 1e-25 / width
            assert_allclose(slope, true, rtol=0, atol=room)


@both_noises
def test_values_and_gradients_at_any_width(noise, x64, native_or_pure, rng):
    # Native code has the gradient in the data alone.
    moving = (0, 1) if native_or_pure == "jax" else (0,)
    for x in samples(rng).astype(float if x64 else np.float32):
        for width in WIDTHS:
            assert_equals_all_pairs(x, width, noise, rng, moving)


@both_noises
def test_both_sides_of_each_native_switch(noise, backend, rng):
    if backend == "jax":
        pytest.skip("its switch is the one that is forced")
    x = np.float32(rng.normal(size=N))
    for kept in (47, 48, 64, 65, 191, 192, 255, 256, 511, 512):
        where, grades = np.arange(N) < kept, np.int32(rng.permutation(N))
        u = cotangent = np.float32(rng.random(N))
        arguments = x, np.float32(0.3), u, grades, where, cotangent
        results = found(*arguments, noise, (0,))
        for (value, (slope,)), (exact, (true, _)) in zip(
            results, by_all_pairs(*arguments, noise), strict=True
        ):
            assert_allclose(value, exact, rtol=2e-6, atol=2e-6 * np.max(exact))
            assert_allclose(slope, true, atol=1e-5 * abs(true).max())


@both_noises
def test_width_zero_is_hard_and_ties_stay_tied(noise, native_or_pure, rng):
    x, where = np.float32(rng.normal(size=N).round(1)), np.ones(N, bool)
    u, grades = np.ones(N, np.float32), np.int32(rng.integers(0, 9, N))
    moving = (0, 1) if native_or_pure == "jax" else (0,)
    hard, smooth = (
        found(x, np.float32(width), u, grades, where, u, noise, moving)
        for width in (0, 0.3)
    )
    assert_array_equal(hard[0][0], stats.rankdata(x) - 1)
    signs = np.sign(x[None] - x[:, None])[grades[:, None] < grades[None]]
    assert hard[1][0] == np.float32((1 - signs).sum()) / np.float32(2 * len(signs))
    assert len(set(np.asarray(smooth[0][0]))) == len(set(x))


@pytest.mark.sweep
@both_noises
def test_second_derivatives_in_the_data_the_width_and_the_weights(noise, rng):
    grades = rng.integers(0, 5, 30)

    def loss(x, width, u):
        options = {"smoothing": width, "noise": noise, "weights": weights.additive(u)}
        return jaxperm.kendall_loss(x, grades, **options)

    with jax.enable_x64():
        assert_derivatives(loss, rng.normal(size=30), 0.7, 1 + rng.random(30), order=2)


@both_noises
def test_tiny_signs_keep_their_digits(noise, native_or_pure, rng):
    """Far above the spread, smoothed ranks are linear in the data."""
    x = np.float32(rng.normal(size=(2, N)))
    rho = jax.jit(functools.partial(jaxperm.spearman, noise=noise))
    for width in (1e6, 1e30):
        assert_allclose(rho(x, smoothing=width), np.corrcoef(x), atol=2e-6)


def test_missing_items_and_batches(native_or_pure, rng):
    x = np.float32(rng.normal(size=(2, 2, N)))
    x[0, 1, ::7] = np.nan
    found = jaxperm.quantile_normalize(x, np.arange(N, dtype=np.float32), smoothing=0.3)
    for row, values in zip(found.reshape(4, N), x.reshape(4, N), strict=True):
        kept = ~np.isnan(values)
        signs = signs_and_slopes(values[kept], 0.3, "uniform")[1]
        ranks = (signs.sum(axis=0) + kept.sum() - 1) / 2
        assert_allclose(row[kept], ranks * (N - 1) / (kept.sum() - 1), atol=2e-6 * N)
        assert np.isnan(row[~kept]).all()


def test_binary_targets_give_the_auc_past_a_million_items(native, rng):
    y = rng.random(2**20 + 5) < 0.3
    x = np.float32(rng.normal(size=len(y)) + y)
    wins = stats.mannwhitneyu(x[y], x[~y]).statistic / y.sum() / (~y).sum()
    assert jaxperm.kendall_loss(x, y, smoothing=0.0) == pytest.approx(
        1 - wins, abs=1e-6
    )
