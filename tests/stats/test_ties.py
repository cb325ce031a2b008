"""The size and the power of the correlation tests on sparse, tied and short samples."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from jaxperm.stats import kendall_test, spearman_test
from tests import paths
from tests.paths import BACKENDS

pytestmark = pytest.mark.parametrize("test", [kendall_test, spearman_test])

ALTERNATIVES = ["two-sided", "less", "greater"]
N, SHUFFLES = 100, 40_000


def overlapping(ones, others):
    """A binary row, and one row for each number of ones that another can share."""
    shared = np.arange(min(ones, others) + 1)[:, None]
    items = np.arange(N)
    rows = (items < shared) | (items >= N - others + shared)
    return items < ones, rows, stats.hypergeom(N, ones, others), shared[:, 0]


def test_two_by_two_tables_against_fishers_exact_test(test):
    for ones, others in [(1, 1), (3, 3), (10, 10), (5, 50), (30, 30), (50, 50)]:
        x, y, law, shared = overlapping(ones, others)
        y = np.resize(y, (51, N))
        for alternative in ALTERNATIVES:
            found = np.asarray(test(x, y, alternative=alternative).pvalue)[shared]
            tables = (
                [[k, ones - k], [others - k, N - ones - others + k]] for k in shared
            )
            exact = np.array([stats.fisher_exact(t, alternative)[1] for t in tables])
            assert (found > 0.8 * exact).all()
            assert (found < 3 * exact)[exact > 1e-4].all()
            for level in (0.05, 1e-3, 1e-6):
                assert law.pmf(shared) @ (found <= level) <= 1.1 * level


def test_pure_noise_gives_no_discoveries(test, rng):
    x = rng.poisson(0.03, (200, N))
    pvalues = np.asarray(test(x).pvalue)[np.triu_indices(200, 1)]
    assert stats.false_discovery_control(pvalues[~np.isnan(pvalues)]).min() > 0.05


def kinds_of_ties(rng):
    """Two samples of each kind, and how much of the level a test must use at 0.05."""
    shape = 2, N
    counts = rng.poisson(1, shape)
    return [
        (rng.poisson(0.1, shape), 0.1),
        (counts, 0.6),
        (rng.choice([-1, 0, 1], shape, p=[0.05, 0.9, 0.05]), 0.1),
        (rng.random(shape) * (rng.random(shape) < 0.3), 0.4),
        (rng.integers(0, 5, shape), 0.8),
        ([rng.poisson(0.1, N), rng.random(N)], 0.7),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("missing", ["propagate", "omit"])
@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_the_size_holds_under_shuffles(test, alternative, missing, rng):
    for (x, y), least in kinds_of_ties(rng):
        x, y = (
            np.float32(x),
            rng.permuted(np.tile(np.float32(y), (SHUFFLES, 1)), axis=1),
        )
        if missing == "omit":
            x[:20], y[rng.random(y.shape) < 0.1] = np.nan, np.nan
        found = np.asarray(test(x, y, alternative=alternative, missing=missing).pvalue)
        for level in (0.05, 0.001):
            error = np.sqrt(level / SHUFFLES)
            assert np.mean(found <= level) < level + 3 * error
        if alternative != "less":
            assert np.mean(found <= 0.05) > least * 0.05


@pytest.mark.slow
@pytest.mark.parametrize("n", [13, 25])
def test_the_size_holds_on_short_untied_samples(test, n, rng):
    found = np.asarray(test(np.arange(n), rng.random((10 * SHUFFLES, n))).pvalue)
    for level in (0.05, 0.001):
        assert 0.45 * level < np.mean(found <= level) < 1.1 * level


@pytest.mark.parametrize("alternative", ["less", "greater"])
def test_short_tied_samples_against_all_their_permutations(test, alternative):
    samples = [[0, 0, 0, 0, 1, 1, 2], [0, 0, 1, 1, 2, 2, 3], [0, 1, 2, 3, 4, 5, 5]]
    orders = np.array([*itertools.permutations(range(7))])
    side = 1 if alternative == "greater" else -1
    for x, y in itertools.combinations_with_replacement(np.array(samples), 2):
        statistic, found, _ = map(
            np.asarray, test(x, y[orders], alternative=alternative)
        )
        exact = stats.rankdata(-side * statistic.round(5), "max") / len(orders)
        assert (found > 0.7 * exact).all()
        assert (found < 3 * exact)[exact > 0.02].all()


@pytest.mark.slow
@pytest.mark.parametrize("missing", ["propagate", "omit"])
@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_the_power_is_near_that_of_the_exact_test(test, alternative, missing, rng):
    x = np.arange(N) < 20
    chances = np.where(x, *((0.1, 0.5) if alternative == "less" else (0.5, 0.1)))
    y = np.float32(rng.random((SHUFFLES, N)) < chances)
    if missing == "omit":
        y[rng.random(y.shape) < 0.1] = np.nan
    found = test(np.float32(x), y, alternative=alternative, missing=missing).pvalue
    present = ~np.isnan(y[:2000])
    law = stats.hypergeom(present.sum(1), present @ (1 * x), np.nansum(y[:2000], 1))
    shared = np.nansum(y[:2000] * x, 1)
    exact = law.cdf(shared) if alternative == "less" else law.sf(shared - 1)
    exact *= 2 if alternative == "two-sided" else 1
    for level in (0.05, 0.001):
        assert np.mean(found[:2000] <= level) > 0.85 * np.mean(exact <= level) > 0.2


@pytest.mark.slow
def test_omitted_items_and_pure_jax_leave_the_same_pvalue(test, rng):
    x = np.float32([side for sides, _ in kinds_of_ties(rng) for side in sides])
    x[-1, 0] = x[-1, 1]
    expected = test(x).pvalue
    holes = np.hstack([x, rng.integers(0, 3, (len(x), 30))])
    holes[::2, N:] = np.nan
    for backend in {BACKENDS[0], "jax"}:
        with paths.force(backend=backend):
            assert_allclose(test(x).pvalue, expected, 2e-3)
            found = test(holes[::2], holes[1::2], missing="omit").pvalue
            assert_allclose(found, expected[::2, 1::2], 2e-3)
