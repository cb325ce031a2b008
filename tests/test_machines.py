import re
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from jaxperm import machines
from jaxperm.machines import _kmeans
from tests import paths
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
    force(step_bytes=112 * 4**2, backend="jax")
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
    force(step_bytes=112 * 4**2)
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


def inertia(x, labels, weight):
    rows = (labels == label for label in np.unique(labels))
    return sum(
        weight[r] @ ((x[r] - np.average(x[r], 0, weight[r])) ** 2).sum(1) for r in rows
    )


def test_kernel_kmeans_finds_the_best_split(rng):
    x, weight = rng.normal(size=(8, 2)), rng.integers(1, 4, 8)
    found = machines.kernel_kmeans(
        x @ x.T, 3, key=jax.random.key(0), sample_weight=weight
    )
    best = min(inertia(x, np.array((0, *s)), weight) for s in np.ndindex(*[3] * 7))
    assert_allclose(
        [found.inertia, inertia(x, np.asarray(found.labels), weight)], best, rtol=1e-5
    )
    assert (np.diff(np.bincount(found.labels, weight)) <= 0).all()


def test_kernel_kmeans_refills_an_empty_cluster(monkeypatch):
    # The middle cluster starts with 1 and 5.4, and loses both at the first step.
    x = np.array([0.0, 1, 10, 5.4, 5.6, 5.7, 5.8, 0.4])[:, None]
    monkeypatch.setattr(_kmeans, "spread_out", lambda *_: (jax.numpy.arange(3), True))
    labels, *_ = _kmeans._lloyd(*jax.device_put((x @ x.T, np.ones(8))), None, 3, 50)
    assert len(np.unique(labels)) == 3


def test_kernel_kmeans_names_bad_input():
    def cluster(gram, k=3):
        return machines.kernel_kmeans(gram, k, key=jax.random.key(0))

    two = np.kron(np.eye(2), np.ones((4, 4)))
    for gram, k, cause in [
        (two, 3, "fewer distinct"),
        (two, 9, "fewer distinct"),
        (two, 0, "`k` must be"),
        (two[:3], 3, "square"),
        (np.where(two, np.nan, 0), 3, "holds NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cluster(gram, k)
    labels, value = jax.jit(cluster)(two)
    assert (labels == -1).all()
    assert np.isnan(value)


def test_native_code_and_jax_pick_the_same_pairs(native, rng):
    x, weight = rng.integers(0, 4, (M, 300)), WEIGHT / 10
    top = partial(
        machines.top_scoring_pairs, x, Y, k=99, disjoint=False, sample_weight=weight
    )
    found = top()
    with paths.force(backend="jax"):
        jax.tree.map(assert_array_equal, top(), found)


@pytest.mark.parametrize("intercept", [False, True])
def test_ridge_fits_several_targets_with_one_factorisation(rng, intercept):
    x, y, weight = rng.normal(size=(9, 4)), rng.normal(size=(9, 3)), np.arange(9) % 3
    gram, y[0, 1] = x @ x.T, np.nan

    def fitted(y):
        model = machines.kernel_ridge(
            gram, y, l2=0.1, intercept=intercept, sample_weight=weight
        )
        return machines.predict(model, gram[:5])

    np.testing.assert_allclose(fitted(y).T, [*map(fitted, y.T)], atol=1e-5)
    (factorisation,) = re.findall(
        r"\[([\d,]+)\][^\n]* = lu ", str(jax.make_jaxpr(fitted)(y))
    )
    assert factorisation == "9,9"
    with pytest.raises(ValueError, match="NaN"):
        fitted(y[::-1])
