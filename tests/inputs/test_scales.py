"""Long sums, and numbers near the ends of float32."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxperm
from jaxperm import crosses, learned_kendall, quantiles, suquan
from jaxperm.sklearn import QuantileNormalizer
from tests.registry.calls import COLUMN, ROWS, WEIGHT, Y

LONG = 2_000_000


@pytest.mark.slow
def test_the_mean_of_a_million_rows(backend):
    x = np.full((10**6, 2), 100.0)
    assert_allclose(quantiles.mean(x), 100, rtol=2e-6)
    varied = x + np.random.default_rng(0).normal(size=x.shape) * [[0, 100]]
    expected = np.sort(varied).mean(axis=0)
    assert_allclose(QuantileNormalizer().fit(varied).target_, expected, rtol=1e-5)


@pytest.mark.slow
def test_derivatives_of_one_long_pool():
    falling = -jnp.arange(LONG, dtype=float)
    gradient = jax.grad(lambda y: jaxperm.isotonic_regression(y).mean())(falling)
    assert_allclose(LONG * gradient, 1, rtol=1e-5)
    _, change = jax.jvp(jaxperm.isotonic_regression, [falling], [jnp.full(LONG, 0.1)])
    assert_allclose(change, 0.1, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "x", [np.arange(LONG) % 2, np.tile([0, 1], (LONG // 2, 1))], ids=["ties", "rows"]
)
def test_the_gradient_in_a_target_that_many_items_share(x):
    n = x.shape[-1]
    target, ones = jnp.linspace(0, 1, n), jnp.full(n, 1 / n)
    for function in (
        partial(jaxperm.quantile_normalize, x),
        lambda f: suquan.predict(suquan.Params(f, ones, 0.0), x),
    ):
        gradient = jax.grad(lambda f, function=function: function(f).mean())(target)
        assert_allclose(n * gradient, 1, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-300, 1e-50, 1e-40, 1e38, 1e300])
def test_the_scale_of_weights_does_not_matter(scale, quick_compiles):
    weights = np.array([1, 1, 3, 1]) * scale
    assert crosses.roc_auc([0, 1, 0, 1], [1, 2, 3, 4], sample_weight=weights) == 0.625
    for function in (
        lambda w: crosses.cross_auc(ROWS, Y, [0], sample_weight=w),
        lambda w: crosses.class_conditionals(ROWS, Y, sample_weight=w),
        lambda w: crosses.fit_cross(ROWS, Y, [0], prior=0, sample_weight=w).scores,
        lambda w: crosses.max_auc(w, COLUMN),
        lambda w: crosses.log_likelihood_ratio(w, w[::-1]),
        lambda w: crosses.mutual_information(w, w[::-1]),
        lambda w: jaxperm.isotonic_regression(COLUMN, sample_weight=w),
        lambda w: quantiles.mean(ROWS * WEIGHT[:, None], sample_weight=w),
    ):
        assert_allclose(function(WEIGHT * scale), function(WEIGHT), atol=2e-6)


@pytest.mark.parametrize("scale", [1e-37, 1e38])
def test_nor_does_that_of_traced_weights(scale, quick_compiles):
    weights = jnp.array([1.0, 1, 3, 1]) * scale
    fit = jax.jit(lambda w: jaxperm.isotonic_regression([3, 1, 5, 6], sample_weight=w))
    assert_array_equal(fit(weights), [2, 2, 5, 6])
    auc = jax.jit(
        lambda w: crosses.roc_auc([0, 1, 0, 1], [1, 2, 3, 4], sample_weight=w)
    )
    assert auc(weights) == pytest.approx(0.625)


def test_a_prior_is_in_the_units_of_the_weights(quick_compiles):
    def scores(scale):
        weights = WEIGHT * scale
        return crosses.fit_cross(
            ROWS, Y, [0], prior=2 * scale, sample_weight=weights
        ).scores

    assert_allclose(scores(1e-30), scores(1), atol=1e-6)


@pytest.mark.parametrize("model", [suquan, learned_kendall])
@pytest.mark.parametrize("scale", [1e-50, 1e-25, 1e25])
def test_targets_whose_squares_leave_the_floats(model, scale):
    with pytest.raises(ValueError, match="Rescale `y`"):
        model.fit(ROWS, WEIGHT * scale, method="joint", loss="squared")


@pytest.mark.slow
def test_targets_within_the_limits_give_the_scaled_model(quick_compiles):
    def coefficients(scale):
        fit = suquan.fit(ROWS, WEIGHT * scale, method="fixed", loss="squared")
        return fit.params.w / scale

    for scale in (2e-12, 1e18):
        assert_allclose(coefficients(scale), coefficients(1), atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [jaxperm.kendall, jaxperm.spearman])
def test_at_a_huge_width_a_correlation_is_pearsons(kernel, rng, quick_compiles):
    x, y = jnp.asarray(rng.normal(size=(2, 8)))
    expected = jax.value_and_grad(lambda x: jnp.corrcoef(x, y)[0, 1])
    with jax.numpy_rank_promotion("allow"):
        value, gradient = expected(x)
    for width in (1e15, 1e30):
        found = jax.value_and_grad(partial(kernel, smoothing=width))(x, y)
        assert_allclose(found[0], value, atol=1e-5)
        assert_allclose(found[1], gradient, atol=1e-5)
