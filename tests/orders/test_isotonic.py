import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from jaxperm import isotonic_regression

pytestmark = pytest.mark.usefixtures("quick_compiles")

N = 13


def scipy_fit(y, weight=None):
    return optimize.isotonic_regression(y, weights=weight).x


@pytest.fixture(params=["native", "cpu", "accelerator"])
def fit(request, force):
    """The public function, in native code or by pure JAX's algorithm for a platform."""
    if request.param == "native":
        request.getfixturevalue("native")
    else:
        force(backend="jax", platform=request.param)
    return lambda y, weight: isotonic_regression(y, sample_weight=weight)


@pytest.mark.slow
def test_every_algorithm_matches_scipy(fit, rng):
    line = np.arange(N)
    rows = [line, -line, 0 * line + 0.1, np.append(line[1:], -1e3), 9.0**line]
    rows += [np.append(-1e20, 1e-9 * rng.normal(size=N - 1))]
    rows += [np.linspace(3.4e38, 3e38, N), 3e38 * (-1) ** line]
    rows += [*rng.integers(0, 4, (50, N)), *(rng.normal(size=(50, N)) + line / 4)]
    for y in np.float32(rows):
        for weight in np.float32([np.ones(N), np.exp(4 * rng.normal(size=N))]):
            weight /= weight.max()
            result, scale = np.asarray(fit(y, weight)), np.abs(y[1:]).max()
            assert_allclose(result, scipy_fit(y, weight), rtol=2e-6, atol=1e-6 * scale)
            assert (result[1:] >= result[:-1]).all()


@pytest.mark.slow
def test_a_weight_of_zero_drops_the_value(fit, rng):
    for _ in range(50):
        y, weight = np.float32([rng.normal(size=N), rng.integers(0, 3, N)])
        kept = weight > 0
        expected = scipy_fit(y[kept], weight[kept])[np.maximum(kept.cumsum() - 1, 0)]
        assert_allclose(fit(np.where(kept, y, np.nan), weight), expected, atol=1e-6)


def test_one_long_pool_keeps_its_precision():
    y = np.linspace(1, 0, 300_001, dtype=np.float32)
    assert_allclose(isotonic_regression(y), 0.5, rtol=1e-6)


@pytest.mark.parametrize("noise", [1, 0.01])
def test_a_long_row_with_weights_matches_scipy(noise, rng):
    y = (np.linspace(0, 3, 1500) + rng.normal(0, noise, 1500)).astype(np.float32)
    weight = rng.integers(0, 4, 1500)
    fit, kept = isotonic_regression(y, sample_weight=weight), weight > 0
    assert_allclose(fit[kept], scipy_fit(y[kept], weight[kept]), atol=1e-6)
    assert (np.diff(fit) >= 0).all()


def test_rows_are_fitted_alone(rng, x64):
    y = rng.normal(size=(2, 3, N))
    expected = np.apply_along_axis(scipy_fit, -1, y)
    y[1, 2, 4], expected[1, 2] = np.nan, np.nan
    result = jax.vmap(isotonic_regression)(y)
    assert_allclose(result, expected, atol=1e-14 if x64 else 1e-6)


def test_derivatives_match_differences_of_scipy(rng):
    y, weight, cotangent = rng.normal(size=N), rng.uniform(1, 3, N), rng.normal(size=N)

    def total(y, weight):
        return isotonic_regression(y, sample_weight=weight) @ cotangent

    def theirs(v):
        return scipy_fit(v[:N], v[N:]) @ cotangent

    expected = optimize.approx_fprime(np.append(y, weight), theirs)
    assert_allclose(
        np.ravel(jax.jit(jax.grad(total, (0, 1)))(y, weight)), expected, atol=1e-5
    )


def test_one_value_and_bad_weights():
    assert_array_equal(isotonic_regression([3]), [3])
    for weight in ([1], [1, -1], [0, 0], [1, np.nan]):
        with pytest.raises(ValueError, match="`sample_weight`"):
            isotonic_regression([1, 2], sample_weight=weight)
