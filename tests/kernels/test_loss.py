import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from scipy import stats

import jaxperm
from jaxperm import kendall_loss, weights
from tests.derivatives import assert_derivatives
from tests.reference import orders as reference
from tests.registry.kernels import assert_close
from tests.strategies import scores, seeds

pytestmark = pytest.mark.usefixtures("quick_compiles")

with_gradient = jax.jit(jax.value_and_grad(kendall_loss))


def definition(predictions, targets, where, smoothing, noise="logistic"):
    rows = zip(predictions, targets, where, strict=True)
    return [reference.kendall_loss(s[w], t[w], smoothing, noise) for s, t, w in rows]


@pytest.mark.parametrize("noise", ["uniform", "logistic"])
@given(seed=seeds, targets=scores(3, 8), where=arrays(bool, (3, 8)))
def test_equals_its_definition(noise, seed, targets, where):
    predictions = np.random.default_rng(seed).normal(size=(3, 8)).round(1)
    loss = kendall_loss(predictions, targets, smoothing=0.5, noise=noise, where=where)
    assert_close(loss, definition(predictions, targets, where, 0.5, noise))


@pytest.mark.slow
def test_long_lists_under_vmap(x64, full_compiles, rng):
    predictions, targets = rng.normal(size=(3, 201)), rng.integers(0, 5, (3, 201))
    loss = jax.jit(jax.vmap(lambda s, t: kendall_loss(s, t, smoothing=2)))
    assert_close(
        loss(predictions, targets), definition(predictions, targets, targets >= 0, 2)
    )


def test_derivatives(rng):
    targets, where = rng.integers(0, 5, (2, 100)), rng.random((2, 100)) < 0.8
    with jax.enable_x64():
        assert_derivatives(
            lambda s, w: kendall_loss(s, targets, smoothing=w, where=where),
            rng.normal(size=(2, 100)),
            0.5,
        )


@pytest.mark.parametrize("smoothing", [1e-6, 0.0, 1.0])
@pytest.mark.parametrize("padding", [0.0, np.nan, -np.inf])
def test_padding_is_not_counted(smoothing, padding):
    predictions = np.array([3, 2, 1] + [padding] * 7, np.float32)
    targets = np.array([1, 2, 3] + [padding] * 7)
    value, gradient = with_gradient(
        predictions, targets, smoothing=smoothing, where=np.arange(10) < 3
    )
    alone = with_gradient(predictions[:3], targets[:3], smoothing=smoothing)
    assert value == (1 if smoothing < 1 else pytest.approx(float(alone[0])))
    assert_close(gradient, np.pad(alone[1], (0, 7)))


def test_nan_marks_its_own_list():
    rising, broken = [0, 1, 2], [0, np.nan, 2]
    loss = kendall_loss([rising, broken, rising], [rising, rising, broken], smoothing=0)
    np.testing.assert_array_equal(loss, [0, np.nan, np.nan])


def test_no_ordered_pair_gives_zero():
    assert kendall_loss([1.0], [1], smoothing=1) == 0
    assert kendall_loss([1.0, 2.0], [4, 4], smoothing=1) == 0


@pytest.mark.parametrize("kind", ["dense", "additive", "top-k"])
@given(seed=seeds, targets=scores(3, 8), where=arrays(bool, (3, 8)))
def test_weights_follow_the_positions_of_the_targets(kind, seed, targets, where):
    rng = np.random.default_rng(seed)
    predictions, u, dense = rng.normal(size=(3, 8)), rng.random(8), rng.random((8, 8))
    given, matrix = {
        "dense": (dense, dense),
        "additive": (weights.additive(u), np.add.outer(u, u)),
        "top-k": (weights.top_k(3), reference.top_k(3, 8)),
    }[kind]

    def weighted(s, t):
        above = t[:, None] > t
        weight = matrix[np.ix_(*[above.sum(axis=0)] * 2)] * above
        return (weight / (1 + np.exp(s[:, None] - s))).sum() / (weight.sum() or 1)

    found = kendall_loss(
        predictions, targets, smoothing=1, where=where, weights=given, descending=True
    )
    rows = zip(predictions, targets, where, strict=True)
    assert_close(found, [weighted(s[w], t[w]) for s, t, w in rows])


def test_a_negative_weight_is_a_bad_value():
    def loss(u):
        return kendall_loss(
            [0, 1, 2], [1, 0, 2], smoothing=0, weights=weights.additive(u)
        )

    assert loss(np.array([2.0, 1, -1])) == 0.75
    with pytest.raises(ValueError, match="`weights` must not be negative"):
        loss(np.array([2.0, 0, -1]))
    assert np.isnan(jax.jit(loss)(np.array([2.0, 0, -1])))


@pytest.mark.parametrize("u", [[-1, -2, 0], [-1, 0, 3], [-1, 1, 3], [1, -2, 3], [-1]])
def test_only_the_weights_of_pairs_must_not_be_negative(u):
    u, pairs = np.array(u, float), np.triu_indices(len(u), 1)
    for given_weights, matrix in (
        (weights.additive(u), np.add.outer(u, u)),
        (weights.multiplicative(u), np.outer(u, u)),
        (weights.low_rank(u[:, None], u[::-1, None]), np.outer(u, u[::-1])),
    ):
        loss = jax.jit(kendall_loss)(u, u, smoothing=1.0, weights=given_weights)
        assert np.isnan(loss) == (matrix[pairs] < 0).any()


@pytest.mark.parametrize("noise", ["uniform", "logistic"])
def test_spearman_loss_equals_its_definition(noise, rng):
    scores, targets = rng.normal(size=(3, 12)), rng.integers(0, 5, (3, 12))
    where = np.arange(12)[None] < np.array([[12], [7], [1]])
    scores[~where] = np.nan

    def loss(scores):
        options = {"smoothing": 0.5, "noise": noise, "where": where}
        return jaxperm.spearman_loss(scores, 1e-9 * targets**3, **options)

    found = loss(scores)
    for row, n in enumerate([12, 7]):
        ranks = reference.smooth_ranks(scores[row, :n], 0.5, noise)
        squares = (ranks - (stats.rankdata(targets[row, :n]) - 1)) ** 2
        assert_close(found[row], 3 * squares.sum() / (n * (n * n - 1)))
    assert found[2] == 0
    assert not jax.grad(lambda s: loss(s).sum())(scores)[~where].any()


def test_spearman_loss_at_width_zero_at_equal_scores_and_with_nan(rng):
    scores, targets = rng.normal(size=(2, 12))
    rho = stats.spearmanr(scores, targets).statistic
    assert_close(jaxperm.spearman_loss(scores, targets, smoothing=0.0), (1 - rho) / 2)
    step = jax.value_and_grad(jaxperm.spearman_loss)
    loss, gradient = step(np.zeros(12), targets, smoothing=1.0)
    assert_close(loss, 0.25)
    np.testing.assert_array_equal(np.argsort(-gradient), np.argsort(targets))
    scores[3] = np.nan
    assert np.isnan(jaxperm.spearman_loss(scores, targets, smoothing=0.0))
    with pytest.raises(ValueError, match="same shape"):
        jaxperm.spearman_loss(scores, targets[1:], smoothing=1.0)
