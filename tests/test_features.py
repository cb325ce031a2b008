from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import jaxperm
from jaxperm import features
from tests import paths
from tests.reference import orders as reference
from tests.strategies import scores

pytestmark = pytest.mark.usefixtures("quick_compiles")

KEY = jax.random.key(0)
X = np.random.default_rng(0).integers(0, 9, (8, 6)).astype(np.float32)
MALLOWS = partial(jaxperm.mallows, lam=0.2)
MAPS = {
    "signs": features.signs,
    "random": partial(features.random_mallows, lam=0.2, num_features=7, key=KEY),
    "nystrom": partial(features.nystrom, MALLOWS, landmarks=X[:3]),
}


@given(scores(8, 6))
def test_signs_are_those_of_the_upper_triangle(x):
    i, j = np.triu_indices(6, 1)
    assert_array_equal(features.signs(x), 1 * (x[:, i] < x[:, j]) - (x[:, i] > x[:, j]))


def test_smoothed_features_give_the_smoothed_kernels():
    signs = np.asarray(features.signs(X, smoothing=3.0))
    assert_allclose(
        signs @ signs.T / 15, jaxperm.kendall(X, variant="a", smoothing=3.0), atol=1e-6
    )
    waves = np.asarray(MAPS["random"](X, smoothing=3.0, num_features=40_000))
    assert_allclose(waves @ waves.T, MALLOWS(X, smoothing=3.0), atol=0.02)


@pytest.mark.parametrize(("n", "count"), [(6, 1), (5, 3), (100, 2)])
def test_random_features_are_unbiased(n, count, rng):
    x = rng.normal(np.arange(n) * 4 / n, size=(3, n)).round(1)
    draw = partial(
        features.random_mallows, x, lam=3, normalize=True, num_features=count
    )
    waves = np.asarray(jax.vmap(lambda key: draw(key=key))(jax.random.split(KEY, 4000)))
    expected = reference.gram(reference.mallows, x, lam=3, normalize=True)
    assert_allclose((waves @ waves.mT).mean(axis=0), expected, atol=0.04)


@pytest.mark.parametrize("name", MAPS)
def test_a_row_has_the_same_features_in_any_company(name, monkeypatch, explicit_mesh):
    function, holed = MAPS[name], X.copy()
    holed[5, 0] = np.nan
    expected = np.array(function(X))
    assert_allclose(function(X[2]), expected[2], atol=1e-6)
    assert_allclose(function(X[:7], mesh=explicit_mesh), expected[:7], atol=1e-6)
    assert function(X[:0]).shape == (0, expected.shape[1])
    expected[5] = np.nan
    split = function(holed, mesh=explicit_mesh)
    assert len(split.addressable_shards[0].data) == 2
    assert_allclose(split, expected, atol=1e-6)
    monkeypatch.setattr(features._nystrom, "_VALUES_PER_STEP", 9)
    with paths.force(step_size=2):
        assert_allclose(function(2**40 + holed.astype(float)), expected, atol=1e-6)


def score(x, y=None):
    return jaxperm.concordant_pairs(x, y) - jaxperm.discordant_pairs(x, y)


@pytest.mark.parametrize("kernel", [MALLOWS, score])
def test_nystrom_is_the_projection_on_landmarks_that_repeat(kernel):
    gram = np.asarray(kernel(X), float)
    found = np.asarray(features.nystrom(kernel, X, landmarks=np.tile(X[:3], (40, 1))))
    expected = gram[:, :3] @ np.linalg.inv(gram[:3, :3]) @ gram[:3]
    assert_allclose(found @ found.T, expected, atol=1e-4 * gram.max())


@pytest.mark.slow
def test_nystrom_keeps_the_variance_of_samples_that_nearly_agree(rng):
    x = np.arange(500) + rng.normal(size=(2000, 500))
    gram = np.asarray(jaxperm.kendall(x), float)
    found = np.asarray(features.nystrom(jaxperm.kendall, x, landmarks=x), float)
    variance = gram.diagonal().mean() - gram.mean()
    assert 0.99 < found.var(axis=0).sum() / variance < 1.001


def test_nystrom_has_a_finite_gradient_beside_repeats_and_nan():
    def total(lam):
        x = np.vstack([X, np.full(6, np.nan)])
        found = features.nystrom(partial(MALLOWS, lam=lam), x, landmarks=X[[0, 0, 1]])
        return found[0] @ found[2]

    distance = jaxperm.kendall_distance(X[0], X[2])
    assert_allclose(
        jax.grad(total)(0.2), -distance * np.exp(-0.2 * distance), rtol=1e-3
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: MAPS["nystrom"](X[:, :5]), "same number of items"),
        (lambda: MAPS["nystrom"](X, landmarks=X[:0]), "`landmarks` must have shape"),
        (lambda: MAPS["nystrom"](X, landmarks=X[:3] * np.nan), "gives NaN"),
        (lambda: features.nystrom(jaxperm.kendall_distance, X, landmarks=X), "semidef"),
        (lambda: features.nystrom(np.add, X, landmarks=X), "must give the Gram"),
        (lambda: features.nystrom("kendall", X, landmarks=X), "must be a function"),
        (lambda: MAPS["random"](X, num_features=0), "`num_features` must be at least"),
        (lambda: MAPS["random"](X, num_features=10**8), "several keys"),
        (lambda: MAPS["random"](X, lam=-1), "`lam` must not be negative"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
