"""`mmd_test` and `hsic_test`."""

import itertools
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxperm
from jaxperm.stats import hsic_test, mmd_test
from tests.derivatives import assert_derivatives

pytestmark = pytest.mark.usefixtures("quick_compiles")

KEY = jax.random.key(0)
GROUPS = np.array([1, 0, 0, 1, 0, 1, 0])


def mmd(gram, y):
    """The mean over all distinct members i, j of one group and k, l of the other."""
    a, b = (itertools.permutations(np.flatnonzero(y == group), 2) for group in (0, 1))
    return np.mean(
        [
            gram[i, j] + gram[k, q] - gram[i, k] - gram[j, q]
            for (i, j), (k, q) in itertools.product(a, b)
        ]
    )


def hsic(x, y):
    """The mean over all distinct i, j, k and q."""
    i, j, k, q = np.array([*itertools.permutations(range(len(x)), 4)]).T
    return np.mean(x[i, j] * (y[i, j] + y[k, q] - 2 * y[i, k]))


def gram_of(rng, m):
    """With many equal entries, none of which a float holds exactly."""
    x = np.sign(np.diff(rng.random((m, 4))))
    return x @ x.T / 3


@pytest.mark.slow
def test_mmd_is_unbiased_and_counts_tied_shuffles(rng, x64):
    for _ in range(5):
        gram = gram_of(rng, 7)
        result = mmd_test(gram, GROUPS, key=KEY, num_permutations=20_000)
        assert_allclose(result.statistic, mmd(gram, GROUPS), atol=1e-6)
        splits = {*itertools.permutations(GROUPS)}
        null = np.array([mmd(gram, np.array(y)) for y in splits])
        exact = np.mean(null >= mmd(gram, GROUPS) - 1e-9)
        assert_allclose(result.pvalue, exact, atol=0.012)


@pytest.mark.slow
def test_so_does_hsic(rng, x64):
    for _ in range(5):
        x, y = gram_of(rng, 5), gram_of(rng, 5)
        result = hsic_test(x, y, key=KEY, num_permutations=20_000)
        assert_allclose(result.statistic, hsic(x, y), atol=1e-6)
        null = [hsic(x, y[np.ix_(p, p)]) for p in itertools.permutations(range(5))]
        exact = np.mean(np.array(null) >= hsic(x, y) - 1e-9)
        assert_allclose(result.pvalue, exact, atol=0.012)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mmd", "hsic"])
def test_holds_its_size_under_the_null(name, rng):
    def pvalue(x, key):
        first, second = (jaxperm.mallows(side, lam=0.3) for side in x)
        if name == "hsic":
            return hsic_test(first, second, key=key, num_permutations=99).pvalue
        return mmd_test(first, np.arange(20) < 7, key=key, num_permutations=99).pvalue

    trials = 2000
    x = np.float32(rng.normal(size=(trials, 2, 20, 5)) + np.arange(5) / 2)
    p = np.asarray(jax.jit(jax.vmap(pvalue))(x, jax.random.split(KEY, trials)))
    for level in (0.01, 0.05, 0.5):
        error = np.sqrt(level * (1 - level) / trials)
        assert abs(np.mean(p <= level) - level) < 3.5 * error


def test_mallows_sees_a_difference_that_kendall_cannot():
    # Each group holds an order and its reverse, so it splits evenly on every pair.
    orders = np.array([[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2], [2, 0, 3, 1]])
    x, y = orders.repeat(15, axis=0), np.arange(60) < 30
    assert mmd_test(jaxperm.kendall(x), y, key=KEY).pvalue == 1
    assert mmd_test(jaxperm.mallows(x, lam=0.5), y, key=KEY).pvalue == np.float32(0.001)


@pytest.mark.slow
def test_scale_offset_and_step_size_change_nothing(rng, force):
    x, y = rng.normal(size=(2, 300, 6))
    gram, other = (np.asarray(jaxperm.kendall(v), float) for v in (x, y))
    calls = partial(mmd_test, y=y[:, 0] > 0), partial(hsic_test, gram_y=other)
    calls = [partial(call, key=KEY, num_permutations=199) for call in calls]
    plain = [call(gram) for call in calls]
    force(step_size=7)
    for call, expected in zip(calls, plain, strict=True):
        assert 0.01 < expected.pvalue < 0.99
        for scale, offset in ((1e-25, 0), (1e30, 0), (1, 20)):
            found = call(gram * scale + offset)
            assert_allclose(found.statistic, expected.statistic * scale, 2e-3)
            assert_allclose(found.pvalue, expected.pvalue, atol=0.006)
        assert call(np.full_like(gram, 0.1)).pvalue == 1


@pytest.mark.slow
def test_ties_survive_a_change_of_type(rng):
    gram, y = np.float32(gram_of(rng, 7)), GROUPS[:, None] == GROUPS
    with jax.enable_x64():
        expected = hsic_test(gram, np.float32(y), key=KEY).pvalue
        for narrow in (gram, gram.astype(float), gram.astype(np.float16)):
            found = hsic_test(narrow, np.float64(y), key=KEY).pvalue
            assert_allclose(found, expected, 1e-6)


def test_an_offset_in_float64_changes_nothing(rng, x64):
    day = rng.integers(0, 365, 100)
    x = day + rng.normal(0, 100, 100)
    calls = partial(hsic_test, gram_y=np.outer(x, x)), partial(mmd_test, y=x > 180)
    for test in calls:
        plain, dates = (
            test(np.outer(days, days), key=KEY) for days in (day + 0.0, day + 739_000.0)
        )
        assert_allclose([plain.pvalue, dates.pvalue], 0.001)
        assert_allclose(dates.statistic, plain.statistic, 1e-4)
        with pytest.raises(ValueError, match="too coarse as float32"):
            test(np.float32(np.outer(day + 739_000, day + 739_000)), key=KEY)


def test_a_bfloat16_gram_gives_the_same_verdict_or_an_error(rng):
    y = np.arange(100) < 50
    gram = jaxperm.kendall(rng.normal(size=(100, 8)) + np.outer(y, np.arange(8)) / 5)
    test = partial(mmd_test, y=y, key=KEY)
    assert test(gram).pvalue < 0.005
    assert test((1 + gram / 10).astype("bfloat16")).pvalue < 0.005
    for scale in (300, 1e5):
        with pytest.raises(ValueError, match="too coarse as bfloat16"):
            test((1 + gram / scale).astype("bfloat16"))


def test_one_odd_sample_is_no_evidence():
    for odd, similarity in itertools.product(np.eye(7), np.linspace(-1, 0.99, 9)):
        gram = np.float32(np.where(odd[:, None] == odd, 1, similarity))
        for given in (gram, np.float64(gram)):
            assert mmd_test(given, GROUPS, key=KEY, num_permutations=9).pvalue == 1


@pytest.mark.slow
def test_the_statistics_are_differentiable(rng):
    def statistics(x):
        gram, options = x @ x.T, {"key": KEY, "num_permutations": 3}
        first = mmd_test(gram, GROUPS, **options).statistic
        return first + hsic_test(gram, gram**2, **options).statistic

    with jax.enable_x64():
        assert_derivatives(statistics, rng.normal(size=(7, 3)))


EYE = np.eye(7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "first", "second", "cause"),
    [
        (mmd_test, EYE, np.ones(7), "only one group"),
        (mmd_test, EYE, np.arange(7) % 3, "binary label"),
        (mmd_test, EYE, EYE[0], "two members"),
        (mmd_test, np.where(EYE, np.nan, 1), GROUPS, "`gram` holds NaN"),
        (mmd_test, np.tri(7), GROUPS, "far from symmetric"),
        (mmd_test, 1 - EYE, GROUPS, "holds distances"),
        (hsic_test, EYE, 1 - EYE, "holds distances"),
        (hsic_test, EYE, EYE + np.inf, "`gram_y` holds NaN or infinity"),
        (hsic_test, np.tri(7), EYE, "`gram_x` is far from symmetric"),
    ],
)
def test_bad_values_are_named_or_nan(test, first, second, cause):
    test = partial(test, key=KEY, num_permutations=9)
    with pytest.raises(ValueError, match=cause):
        test(first, second)
    assert_array_equal(jax.jit(test)(first, second), [np.nan] * 2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (partial(mmd_test, EYE, GROUPS[:6], key=KEY), "same length"),
        (partial(mmd_test, EYE[:, :5], GROUPS, key=KEY), "must be square"),
        (partial(mmd_test, EYE, GROUPS, key=0), "`key`"),
        (partial(mmd_test, EYE, GROUPS, key=KEY, num_permutations=0), "at least 1"),
        (partial(hsic_test, EYE, np.eye(6), key=KEY), "same observations"),
        (partial(hsic_test, np.eye(3), np.eye(3), key=KEY), "at least 4"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
