"""`kendall_test` and `spearman_test`, against SciPy and against exact arithmetic."""

import itertools
import math
import warnings
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import jaxperm
from jaxperm.stats import kendall_test, spearman_test
from tests.strategies import with_holes

pytestmark = pytest.mark.usefixtures("quick_compiles")

ALTERNATIVES = ["two-sided", "less", "greater"]
TESTS = {
    "kendall": (kendall_test, stats.kendalltau),
    "spearman": (spearman_test, stats.spearmanr),
}
ASYMPTOTIC = {stats.kendalltau: {"method": "asymptotic"}}
both_tests = pytest.mark.parametrize(("test", "peer"), TESTS.values(), ids=TESTS)


def by_scipy(peer, x, y, missing="propagate", **options):
    def one(a, b):
        both = ~np.isnan(a) & ~np.isnan(b)
        if both.sum() < 2 or (missing == "propagate" and not both.all()):
            return np.nan, np.nan
        if both.sum() == 2 and options.get("method") == "asymptotic":
            # SciPy divides by n - 2. Two items give a score of ±1, with variance 1.
            tau = by_scipy(peer, [a], [b], missing)[0, 0, 0]
            return tau, 2 * stats.norm.sf(abs(tau))
        with warnings.catch_warnings(action="ignore"):  # For a constant sample.
            return tuple(peer(*(stats.rankdata(v[both]) for v in (a, b)), **options))

    return np.moveaxis([[one(a, b) for b in y] for a in x], -1, 0)


def assert_as_scipy(result, expected):
    tolerance = 1e-4 if result.pvalue.dtype == np.float32 else 1e-9
    assert_allclose(result.statistic, expected[0], atol=tolerance / 100)
    # SciPy's rho can fall just short of 1, which leaves a tiny p-value in place of 0.
    floor = np.where(abs(expected[0]) > 1 - 1e-12, 1e-7, 1e-37)
    for found in (result.pvalue, np.exp(np.asarray(result.log_pvalue, float))):
        found = np.where(abs(found - expected[1]) < floor, expected[1], found)
        assert_allclose(found, expected[1], tolerance)


def related(rng, m, n):
    """Untied rows, from opposite to the first to equal to it."""
    return np.linspace(-2, 2, m)[:, None] * rng.normal(size=n) + rng.normal(size=(m, n))


@pytest.mark.slow
@both_tests
@pytest.mark.parametrize("missing", ["propagate", "omit"])
@given(x=with_holes(4, 9), y=with_holes(3, 9))
def test_equals_scipy_with_ties_and_holes(test, peer, missing, native_or_pure, x, y):
    found = test(x, y, missing=missing, method="asymptotic")
    assert_as_scipy(found, by_scipy(peer, x, y, missing, **ASYMPTOTIC.get(peer, {})))


@pytest.mark.slow
@both_tests
@pytest.mark.parametrize("alternative", ALTERNATIVES)
def test_each_alternative_on_both_sides_of_the_exact_size(test, peer, alternative, rng):
    x = related(rng, 12, 40)
    x[1], x[2] = np.arange(40), [1, 0, *range(2, 40)]
    for row, n in zip(x[5:], [2, 3, 4, 12, 33, 34], strict=False):
        row[n:] = np.nan
    options = {"alternative": alternative, "missing": "omit"}
    with jax.enable_x64(alternative == "less"):
        result = jax.device_get(test(x, **options))
    assert_array_equal(result.pvalue, result.pvalue.T)
    # On short samples, Spearman's test does better than SciPy's.
    rows = [0, 1, 2, 3, 4, 10, 11] if test is spearman_test else range(12)
    result = result._make(field[np.ix_(rows, rows)] for field in result)
    assert_as_scipy(result, by_scipy(peer, x[rows], x[rows], **options))


@pytest.mark.parametrize(
    ("n", "method"), [(33, "auto"), (34, "auto"), (120, "exact"), (8, "asymptotic")]
)
def test_each_method(n, method, rng):
    x, options = related(rng, 5, n), {"method": method, "alternative": "less"}
    assert_as_scipy(
        kendall_test(x, **options), by_scipy(stats.kendalltau, x, x, **options)
    )


def test_the_exact_pvalue_counts_permutations():
    orders = np.array([*itertools.permutations(range(5))])
    result = kendall_test(orders[0], orders, alternative="greater")
    tau = np.asarray(result.statistic)
    assert_allclose(result.pvalue, (tau[None] >= tau[:, None]).mean(axis=1), 1e-5)


def test_the_exact_tail_beyond_float64():
    n = 300
    x = np.arange(n)
    y = np.concatenate([[1, 0, 3, 2], x[4:]])
    # Permutations with 0, 1 and 2 inversions.
    ways = 1 + (n - 1) + (n - 2) * (n + 1) // 2
    result = kendall_test(x, y, method="exact", alternative="greater")
    assert_allclose(result.log_pvalue, math.log(ways) - math.lgamma(n + 1), 1e-6)


@pytest.mark.slow
def test_kendalls_far_tail(native_or_pure, rng, full_compiles):
    n = 40_000
    x = related(rng, 3, n)
    x[1], x[2] = x[0] + x[1], x[0]
    first, second = np.argsort(x[0])[:2]
    x[2, [first, second]] = x[2, [second, first]]
    tau = stats.kendalltau(x[0], x[1]).statistic
    z = 3 * tau * math.sqrt(n * (n - 1) / (2 * (2 * n + 5)))
    result = kendall_test(x, alternative="greater")
    expected = -math.lgamma(n + 1), stats.norm.logsf(z), -math.lgamma(n)
    assert_allclose(result.log_pvalue[0], expected, 1e-5)
    assert not result.pvalue[0].any()


@pytest.mark.slow
def test_the_variance_keeps_its_digits_when_nearly_all_tie(native_or_pure, rng):
    x = (rng.random((3, 40_000)) < 3e-4).astype(float)
    x[1, np.flatnonzero(x[0])[:1]] = 1
    expected = by_scipy(stats.kendalltau, x[:1], x[1:])
    assert_as_scipy(kendall_test(x[:1], x[1:], method="asymptotic"), expected)


@pytest.mark.slow
@pytest.mark.parametrize("n", [500, 1000, 300_000])
def test_spearmans_far_tail(n, rng, x64):
    x = rng.normal(size=n)
    y = np.array([0, 0.01, 0.1, 1, 5])[:, None] * x + rng.normal(size=(5, n))

    def log_tail(rho):
        t, law = rho * math.sqrt((n - 2) / (1 - rho**2)), stats.t(n - 2)
        scaled = integrate.quad(
            lambda s: np.exp(law.logpdf(s) - law.logpdf(t)), t, np.inf
        )
        return law.logpdf(t) + math.log(scaled[0])

    expected = [log_tail(stats.spearmanr(x, row).statistic) for row in y]
    found = spearman_test(x, y, alternative="greater").log_pvalue
    assert_allclose(found, expected, 1e-7 if x64 else 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", TESTS)
def test_runs_under_jit_and_vmap(name, rng):
    test = partial(TESTS[name][0], missing="last", descending=True, method="asymptotic")
    x, y = np.float32(rng.integers(0, 5, (2, 4, 9)))
    x[0, :2] = np.nan
    found = jax.jit(jax.vmap(test))(x, y)
    expected = by_scipy(TESTS[name][1], np.nan_to_num(x, nan=-1), y)
    assert_as_scipy(found, expected.diagonal(axis1=1, axis2=2))
    kernel = getattr(jaxperm, name)(x, y, missing="last", descending=True)
    assert_array_equal(found.statistic, kernel.diagonal())
    assert np.isnan(test([1.0], [2.0])).all()
    assert test(x[:0], y).pvalue.shape == (0, 4)


@both_tests
def test_exact_refuses_ties(test, peer):
    exact, x = partial(test, method="exact"), np.array([[1, 2, 3], [1, 1, 2]])
    with pytest.raises(ValueError, match="no ties"):
        exact(x)
    assert_allclose(jax.jit(exact)(x).pvalue[0], [1 / 3, np.nan], 1e-6)


@pytest.mark.parametrize("option", ["alternative", "method", "missing"])
def test_an_unknown_option_is_refused(option):
    with pytest.raises(ValueError, match=f"`{option}` must be one of"):
        kendall_test([1, 2], **{option: "interleave"})
