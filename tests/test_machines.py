import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from jaxperm import machines
from tests.reference import learning as reference

pytestmark = pytest.mark.usefixtures("quick_compiles")

M, N = 19, 11
RNG = np.random.default_rng(2)
X, NEW = RNG.integers(0, 6, (2, M, N)).astype(float)
Y, TARGETS, WEIGHT = RNG.integers(0, 2, M), RNG.normal(size=M), RNG.integers(0, 4, M)
REPEATED = X.repeat(WEIGHT, axis=0), Y.repeat(WEIGHT)


def test_under_jit_nan_spoils_a_model_only_from_a_row_of_some_weight():
    def scores(x):
        return machines.predict(machines.majority_vote(x, Y, sample_weight=WEIGHT), NEW)

    holes = [np.where((weight == WEIGHT)[:, None], np.nan, X) for weight in (0, 1)]
    ignored, spoiled = map(jax.jit(scores), holes)
    assert_allclose(ignored, scores(X), atol=1e-6)
    assert np.isnan(spoiled).all()


@pytest.mark.parametrize("intercept", [False, True])
def test_kernel_ridge_matches_scikit_learn(intercept):
    gram = X @ X.T
    gram[WEIGHT == 0] = gram[:, WEIGHT == 0] = np.nan
    model = machines.kernel_ridge(
        gram, TARGETS, l2=0.5, intercept=intercept, sample_weight=WEIGHT
    )
    peer = (Ridge if intercept else KernelRidge)(alpha=0.5 * WEIGHT.sum())
    expected = peer.fit(X, TARGETS, sample_weight=WEIGHT).predict(NEW)
    assert_allclose(machines.predict(model, NEW @ X.T), expected, atol=1e-4)


def test_kernel_ridge_is_differentiable_in_its_kernel_and_penalty():
    @jax.jit
    @jax.value_and_grad
    def error(point):
        scale, l2 = point[:N], point[N]
        x, new = X * scale[None], NEW * scale[None]
        model = machines.kernel_ridge(x @ x.T, TARGETS, l2=l2)
        return (machines.predict(model, new @ x.T) ** 2).mean()

    with jax.enable_x64(True):
        point, step = np.ones(N + 1), 1e-6 * RNG.normal(size=N + 1)
        change = error(point + step)[0] - error(point - step)[0]
        assert_allclose(change, 2 * error(point)[1] @ step, rtol=1e-5)


def test_fisher_matches_the_discriminant_of_explicit_features():
    model = machines.kernel_fisher(X @ X.T, Y, l2=0.5, sample_weight=WEIGHT)
    expected = reference.fisher_scores(*REPEATED, 0.5, NEW)
    assert_allclose(machines.predict(model, NEW @ X.T), expected, atol=1e-3)
    blind = machines.kernel_fisher(np.ones((M, M)), Y, l2=0.5)
    assert_array_equal(machines.predict(blind, np.ones((M, M))), 0)


def mean_vote(pairs):
    return np.mean([np.sign(s * (NEW[:, j] - NEW[:, i])) for s, i, j in pairs], axis=0)


@pytest.mark.slow
@pytest.mark.parametrize(("disjoint", "k"), [(True, 5), (False, 55)])
def test_top_scoring_pairs_match_a_search_of_all_pairs(disjoint, k, rng, force):
    force(vote_tile=4)
    for weight in rng.integers(0, 3, (10, M)):
        expected = []
        for s, i, j in reference.ranked_pairs(
            X.repeat(weight, axis=0), Y.repeat(weight)
        ):
            if not disjoint or all({i, j}.isdisjoint(pair[1:]) for pair in expected):
                expected.append((s, i, j))
        model = machines.top_scoring_pairs(
            X, Y, k=k, disjoint=disjoint, sample_weight=weight
        )
        assert_array_equal(model.pairs, np.array(expected)[:, 1:])
        assert_allclose(model.scores, np.array(expected)[:, 0], atol=1e-6)
        assert_allclose(machines.predict(model, NEW), mean_vote(expected), atol=1e-6)


def test_pairs_can_be_written_down():
    votes = machines.predict(machines.TopPairs([[3, 1]], [1.0], N), NEW)
    assert_array_equal(votes, np.sign(NEW[:, 1] - NEW[:, 3]))


def test_majority_vote_counts_every_pair(force):
    force(vote_tile=4)
    model, new = machines.majority_vote(X, Y, sample_weight=WEIGHT), NEW.copy()
    expected = mean_vote(reference.ranked_pairs(*REPEATED))
    new[3, 0] = expected[3] = np.nan
    assert_allclose(machines.predict(model, new), expected, atol=1e-6)


def test_one_class_under_jit_is_flagged():
    model = jax.jit(machines.top_scoring_pairs)(np.float32(X), 0 * Y)
    assert_array_equal(model.pairs, -1)
    assert np.isnan(machines.predict(model, NEW)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: machines.kernel_ridge(X, Y, l2=1), "square"),
        (lambda: machines.kernel_ridge(X @ X.T, Y, l2=0), "positive"),
        (lambda: machines.kernel_fisher(np.nan * X @ X.T, Y), "`gram` holds NaN"),
        (lambda: machines.kernel_fisher(X @ X.T, 0 * Y), "one class"),
        (
            lambda: machines.predict(machines.kernel_fisher(X @ X.T, Y), X),
            "each training",
        ),
        (lambda: machines.top_scoring_pairs(X, Y, k=6), "only 5 disjoint pairs"),
        (lambda: machines.predict(machines.majority_vote(X, Y), X.T), "11 items"),
        (lambda: machines.predict(None, X), "`model`"),
        (
            lambda: machines.predict(machines.TopPairs([[0, N]], [1], N), X),
            "at most 10",
        ),
        (lambda: machines.predict(machines.TopPairs([0, 1], [1], N), X), "shapes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(("rows", "weight"), [(10, 0.1), (10, 0.7), (20_001, 1)])
def test_rounding_casts_no_vote(rows, weight):
    x, y = np.tile([0, 1, 2], (rows, 1)), np.arange(rows) < 0.45 * rows - 2
    model = machines.majority_vote(x, y, sample_weight=np.full(rows, weight))
    assert machines.predict(model, [0, 1, 2]) == 0


def test_a_penalty_below_rounding_is_refused(rng):
    x, y = rng.lognormal(6, 1, (40, 6)), np.arange(40) % 2
    with pytest.raises(ValueError, match="`l2` is too small"):
        machines.kernel_fisher(x @ x.T, y)
    with pytest.raises(ValueError, match="`l2` is too small"):
        machines.kernel_ridge(x @ x.T, y, l2=1e-3)
