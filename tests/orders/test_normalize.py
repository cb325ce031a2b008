import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jaxperm import quantile_normalize, quantiles
from tests import strategies
from tests.reference import learning as reference

pytestmark = pytest.mark.usefixtures("quick_compiles", "backend")

TARGET = np.array([-3.0, -1.0, 0.5, 1.0, 4.5, 6.0, 20.0])
traced = jax.jit(quantile_normalize, static_argnames=["ties", "descending"])


@pytest.fixture
def gappy(rng):
    """Tied rows with 0 to 7 missing values."""
    x = rng.integers(0, 4, (8, 7)).astype(float)
    return np.where(rng.permuted(np.tri(8, 7, -1), axis=1) > 0, np.nan, x)


@pytest.mark.slow
def test_known_values():
    x = [[1, np.nan, 3], [2, 4, 6]]
    result = quantile_normalize(x, quantiles.mean(x))
    assert_array_equal(result, [[1.5, np.nan, 4.5], [1.5, 3, 4.5]])
    x, target = [1, 1, 1, 2], [0.5, 1, 4.5, 6]
    assert_array_equal(quantile_normalize(x, target), [2, 2, 2, 6])
    assert_array_equal(quantile_normalize(x, target, ties="midrank"), [1, 1, 1, 6])


@pytest.mark.slow
@given(strategies.scores(8, 7))
def test_complete_rows_match_the_definition(x):
    expected = [reference.quantile_normalize(row, TARGET) for row in x]
    for normalize in (quantile_normalize, traced):
        assert_allclose(normalize(x, TARGET), expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("ties", ["mean", "midrank"])
def test_missing_values_stretch_the_target(gappy, ties):
    expected = [reference.quantile_normalize(row, TARGET, ties) for row in gappy]
    for normalize in (quantile_normalize, traced):
        assert_allclose(normalize(gappy, TARGET, ties=ties), expected, atol=1e-5)
    turned = quantile_normalize(-gappy, TARGET, ties=ties, descending=True)
    assert_allclose(turned, expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "x",
    [
        1 + np.finfo(float).eps * np.array([2, 0, 1]),
        np.array([2**62 + 2, 2**62, 2**62 + 1]),
        np.array([255, 0, 1], np.uint8),
        np.array([np.inf, -np.inf, -0.0]),
    ],
)
def test_narrowing_makes_no_ties(x):
    assert_array_equal(quantile_normalize(x, [0, 1, 2]), [2, 0, 1])
    assert_array_equal(quantile_normalize(x, [2, 1, 0], descending=True), [2, 0, 1])


def test_long_rows_keep_their_precision(rng):
    n = 70_001
    x, target = rng.integers(0, n, n), np.geomspace(1e-3, 1e6, n).astype(np.float32)
    start, stop = stats.rankdata(x, "min") - 1, stats.rankdata(x, "max")
    sums = np.append(0, target.cumsum(dtype=float))
    expected = (sums[stop.astype(int)] - sums[start.astype(int)]) / (stop - start)
    for normalize in (quantile_normalize, traced):
        assert_allclose(normalize(x, target), expected, rtol=2e-6)


@pytest.mark.slow
def test_the_derivative_in_the_target_is_the_map_itself(gappy):
    def observed(target):
        return jnp.nan_to_num(quantile_normalize(gappy, target))

    columns = [[reference.quantile_normalize(r, e) for r in gappy] for e in np.eye(7)]
    expected = np.moveaxis(np.nan_to_num(columns), 0, -1)
    assert_allclose(jax.jit(jax.jacrev(observed))(TARGET), expected, atol=1e-5)


@pytest.mark.slow
def test_smoothing_is_differentiable_and_tends_to_the_midrank(gappy, rng):
    @jax.jit
    def smoothed(x, width):
        def total(x):
            values = quantile_normalize(x, TARGET, smoothing=width)
            return (jnp.nan_to_num(values) ** 2).sum(), values

        return jax.value_and_grad(total, has_aux=True)(x)

    (_, values), grad = smoothed(gappy, 0.0)
    expected = [reference.quantile_normalize(r, TARGET, "midrank") for r in gappy]
    assert_allclose(values, expected, atol=1e-5)
    assert np.isfinite(grad).all()
    x, step = gappy + rng.random(gappy.shape), 1e-3 * rng.normal(size=gappy.shape)
    ahead, behind = (smoothed(x + s, 3.0)[0][0] for s in (step, -step))
    assert_allclose(ahead - behind, 2 * np.vdot(smoothed(x, 3.0)[1], step), rtol=0.01)


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("gaussian", stats.norm),
        ("uniform", stats.uniform),
        ("exponential", stats.expon),
        ("cauchy", stats.cauchy),
    ],
)
def test_named_targets_match_scipy_in_both_tails(name, law):
    n = 100_001
    target = jax.jit(getattr(quantiles, name), static_argnums=0)(n)
    assert_allclose(target, law.ppf((np.arange(n) + 0.5) / n), rtol=1e-5, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mean", "median"])
def test_targets_from_data_count_weights_as_repeats(gappy, rng, name):
    ours, theirs = getattr(quantiles, name), getattr(np, name)
    x = gappy + rng.normal(size=gappy.shape)
    for function in (ours, jax.jit(ours)):
        assert_allclose(function(x), theirs(reference.sorted_rows(x), 0), atol=1e-6)
    for complete in (np.nan_to_num(x), np.nan_to_num(x[1:])):
        assert_allclose(ours(complete), theirs(np.sort(complete), 0), atol=1e-6)
    for weight in rng.integers(0, 4, (10, 8)):
        expected = theirs(reference.sorted_rows(x.repeat(weight, axis=0)), 0)
        assert_allclose(ours(x, sample_weight=weight), expected, atol=1e-6)
        assert_allclose(ours(x, sample_weight=weight / 10), expected, atol=1e-6)


def test_the_mean_target_is_differentiable():
    grad = jax.jit(jax.grad(lambda x: quantiles.mean(x)[0]))
    assert_array_equal(grad(np.array([[2.0, 1.0], [0.0, 5.0]])), [[0, 0.5], [0.5, 0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: quantile_normalize([1, 2], [1, 2, 3]), "same number of items"),
        (lambda: quantile_normalize([1, 2], [1, np.nan]), "`target` must be finite"),
        (lambda: quantile_normalize([1, 2], [1, 2], ties="min"), "`ties`"),
        (lambda: quantiles.mean([1, 2]), r"shape \(m, n\)"),
        (lambda: quantiles.median([[1]], sample_weight=[-1]), "not negative"),
        (lambda: quantiles.gaussian(0), "`n`"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
