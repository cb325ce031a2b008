import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from sklearn import metrics

from jaxperm import crosses
from tests.crosses.tables import distributions
from tests.reference import crosses as reference


def as_rows(p1, p0):
    """Labels, values and weights with these counts."""
    return np.repeat([1, 0], len(p1)), np.tile(range(len(p1)), 2), np.r_[p1, p0]


@given(distributions(6))
def test_sorted_form_is_the_double_sum_and_the_best_auc(counts):
    p1, p0 = counts
    tv = reference.commutator_tv(*counts.astype(float))
    assert_allclose(crosses.commutator_tv(p1, p0), tv, atol=1e-6)
    best = crosses.max_auc(p1, p0)
    y, value, weights = as_rows(p1, p0)
    scores = np.clip(crosses.log_likelihood_ratio(p1, p0), -99, 99)[value]
    assert_allclose(best, metrics.roc_auc_score(y, scores, sample_weight=weights), 1e-6)
    for other in np.random.default_rng(0).integers(0, 6, (50, 6)):
        assert reference.auc(p1, p0, other) <= best + 1e-6


@given(distributions(6))
def test_derivative_is_that_of_the_double_sum_zeros_included(counts):
    def double_sum(p1, p0):
        signs = np.sign(np.outer(*counts) - np.outer(*counts).T)
        return p1 @ signs @ p0 / (p1.sum() * p0.sum())

    expected = jax.grad(double_sum, (0, 1))(*counts)
    assert_allclose(
        jax.grad(crosses.commutator_tv, (0, 1))(*counts), expected, 1e-5, 1e-6
    )


@given(distributions(6))
def test_mutual_information_matches_scikit_learn(counts):
    nats = metrics.mutual_info_score(None, None, contingency=counts.astype(int))
    assert_allclose(crosses.mutual_information(*counts), nats / np.log(2), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [crosses.max_auc, crosses.mutual_information, crosses.log_likelihood_ratio],
)
def test_transformations(function, rng):
    p = rng.uniform(1, 2, (2, 3, 6))
    with jax.enable_x64(True):
        assert_allclose(jax.vmap(function)(*p), function(*p))
        step = rng.normal(size=p.shape)
        slope = (function(*(p + 1e-6 * step)) - function(*(p - 1e-6 * step))) / 2e-6
        assert_allclose(jax.jvp(function, tuple(p), tuple(step))[1], slope, atol=1e-7)
    with_zeros = np.float32([[0, 0, 1, 2, 0, 3], [0, 1, 0, 2, 0, 1]])
    assert np.isfinite(jax.grad(lambda p: function(*p).sum())(with_zeros)).all()
    assert np.isnan(jax.jit(function)(with_zeros[0] - 1, with_zeros[1])).all()


def test_likelihood_ratio_with_a_prior():
    p1, p0 = np.array([0, 3, 1, 0]), np.array([2, 2, 8, 0])
    expected = np.log((p1 + 2 * 4 / 16) / 4) - np.log((p0 + 2 * 12 / 16) / 12)
    assert_allclose(crosses.log_likelihood_ratio(p1, p0, prior=2), expected, atol=1e-6)


def test_separable_and_useless_columns_are_exact():
    assert crosses.max_auc([0.1, 0.7, 0, 0], [0, 0, 0.3, 0.9]) == 1
    assert crosses.max_auc([1, 3, 7, 0], [3, 9, 21, 0]) == 0.5
    assert_allclose(crosses.max_auc([3e30, 1e30], [1e-30, 3e-30]), 0.75)


@pytest.mark.parametrize("classes", [(0, 1), (-1, 1), (False, True), (1.0, 2.0)])
def test_roc_auc_matches_scikit_learn(classes, rng, x64):
    y, scores, weights = rng.integers(0, 2, 99), rng.integers(0, 9, 99), rng.random(99)
    for w in (None, weights * (weights > 0.2)):
        assert_allclose(
            crosses.roc_auc(np.array(classes)[y], scores, sample_weight=w),
            metrics.roc_auc_score(y, scores, sample_weight=w),
            1e-12 if x64 else 1e-6,
        )


@pytest.mark.slow
def test_roc_auc_is_differentiable_in_weights_and_maps_over_scores(rng):
    y, scores = np.arange(99) % 2, rng.integers(0, 9, (2, 99))
    weights = rng.integers(0, 3, 99).astype(np.float32)

    def by_definition(w):
        return reference.auc(w * np.float32(y), w * np.float32(1 - y), scores[0])

    gradient = jax.grad(lambda w: crosses.roc_auc(y, scores[0], sample_weight=w))
    assert_allclose(gradient(weights), jax.grad(by_definition)(weights), atol=1e-7)
    expected = [metrics.roc_auc_score(y, row) for row in scores]
    assert_allclose(jax.vmap(crosses.roc_auc, (None, 0))(y, scores), expected, 1e-6)


def test_roc_auc_known_values():
    assert crosses.roc_auc([1, 0], [0.5, 0.5]) == 0.5
    assert crosses.roc_auc([1, 0], [0.0, -0.0]) == 0.5
    assert crosses.roc_auc([1, 0], [np.inf, np.inf]) == 0.5
    assert crosses.roc_auc([1, 0], [1 + 1e-12, 1]) == 1
    assert np.isnan(crosses.roc_auc([1, 0], [np.nan, 1]))
    assert crosses.roc_auc(np.arange(100_000) % 2, np.zeros(100_000)) == 0.5
    assert (
        crosses.roc_auc([1, 0, 1, 0], [1, 1, 0, 0], sample_weight=[3, 1, 1, 3]) == 0.75
    )


@pytest.mark.slow
def test_forty_million_weights_do_not_stall(full_compiles):
    y, column = (
        np.tile(np.uint8(v), 5_000_000) for v in ([1] * 7 + [0], [1] * 6 + [0] * 2)
    )
    column.sort()
    y = np.where(column, 1, y)
    weights = np.ones(len(y), np.float32)
    # Of 38,750,000 positives, 30,000,000 score above every negative, and the rest tie.
    expected = (30 + 8.75 / 2) / 38.75
    assert_allclose(crosses.roc_auc(y, column, sample_weight=weights), expected, 1e-6)
    auc = crosses.cross_auc(column[:, None], y, [0], sample_weight=weights)
    assert_allclose(auc, expected, 1e-6)


@pytest.mark.parametrize("y", [[1, 1, 1], [0, 1, 2], [0, 1, np.nan]])
def test_a_bad_label_is_nan_under_jit(y):
    assert np.isnan(jax.jit(crosses.roc_auc)(np.float32(y), jnp.arange(3)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: crosses.max_auc([1, -1], [1, 1]), "`p1` must be finite and not neg"),
        (lambda: crosses.max_auc([1, 1], [np.nan, 1]), "`p0` must be finite"),
        (lambda: crosses.max_auc([0, 0], [1, 1]), "`p1` is all zeros"),
        (lambda: crosses.max_auc([1, 2, 3], [1, 1]), "same shape"),
        (lambda: crosses.mutual_information([0], [0]), "both all zeros"),
        (lambda: crosses.log_likelihood_ratio([1], [1], prior=-1), "`prior`"),
        (lambda: crosses.roc_auc([1, 1], [0, 1]), "one class"),
        (lambda: crosses.roc_auc([0, 1], [0, 1, 2]), "same length"),
        (lambda: crosses.roc_auc([0, 1], [[0, 1]]), "`scores` must have shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
