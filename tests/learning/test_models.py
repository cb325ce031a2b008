"""Both models, on problems of one shape, since each new shape compiles."""

from functools import partial

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from sklearn.metrics import roc_auc_score

import jaxperm
from jaxperm import learned_kendall, suquan
from tests.base.stored import round_trip
from tests.learning.problems import (
    FIRST,
    L2,
    PLANTED_BETA,
    PLANTED_F,
    PLANTED_U,
    SECOND,
    STEPS,
    Y_FIRST,
    Y_SECOND,
    M,
    N,
    X,
    fitted,
    labels_for,
)
from tests.reference import learning as reference

MODELS = pytest.mark.parametrize("model", [suquan, learned_kendall], ids=["f", "u"])


def random_params(model, rng, order=2):
    shape = (N,) if model is suquan else (N,) * order
    return model.Params(*np.float32(rng.normal(size=(2, *shape))), np.float32(0.3))


def true_objective(model, params, loss="logistic", l2=L2, roughness=0.0):
    positions, items, _ = (np.asarray(p, float) for p in params)
    scores = reference.scores(FIRST if model is suquan else SECOND, params)
    penalty = l2 / 2 * np.sum(items**2) + roughness * np.sum(np.diff(positions) ** 2)
    penalty += l2 / 2 * np.sum(positions**2) * (model is learned_kendall)
    return reference.mean_loss(loss, scores, labels_for(model)) + penalty


def checked(model, result, **options):
    """The objective of a fit, whose report must be true."""
    history, value = (
        np.asarray(result.history),
        true_objective(model, result.params, **options),
    )
    assert result.converged
    assert_allclose(history[max(int(result.num_steps) - 1, 0) :], value, rtol=1e-5)
    return value


def assert_feasible(f):
    f = np.asarray(f)
    assert (np.diff(f) >= 0).all()
    assert np.mean(f**2) <= 1 + 1e-6


@MODELS
def test_scores_equal_the_explicit_form_and_ignore_increasing_maps(model, rng, x64):
    params = random_params(model, rng)
    scores = model.predict(params, X)
    expected = reference.scores(FIRST if model is suquan else SECOND, params)
    assert_allclose(scores, expected, atol=1e-5)
    assert scores.dtype == (np.float64 if x64 else np.float32)
    assert_array_equal(model.predict(params, np.exp(X) + rng.random((M, 1))), scores)


def test_order_three_in_steps_equals_the_explicit_form(rng, force):
    force(step_size=3)
    params, x = random_params(learned_kendall, rng, order=3), X[:7]
    embeddings = reference.higher_order(x, 3)
    scores = learned_kendall.predict(params, x)
    assert_allclose(scores, reference.scores(embeddings, params), atol=1e-4)
    features = params.u.ravel() @ embeddings
    gram = learned_kendall.kernel(params, x, x[:2])
    assert_allclose(gram, features @ features[:2].T, atol=1e-4)


def test_a_triangular_kernel_is_the_weighted_kendall_kernel(rng):
    params = learned_kendall.project(
        random_params(learned_kendall, rng), triangular=True
    )
    gram = np.asarray(learned_kendall.kernel(params, X[:9], descending=True))
    embedded = params.u.ravel() @ reference.higher_order(-X[:9])
    assert_array_equal(np.tril(params.u), 0)
    assert_array_equal(gram, gram.T)
    assert_allclose(gram, embedded @ embedded.T, atol=1e-5)
    assert_allclose(gram, jaxperm.weighted_kendall(-X[:9], weights=params.u), atol=1e-5)


@MODELS
@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared"])
def test_objective_matches_its_definition(model, loss, rng):
    params, y = random_params(model, rng), labels_for(model)
    for labels in (y, y > 0) if loss == "squared" else (y, y > 0, 2 * y - 1):
        value = model.objective(params, X, labels, loss=loss, l2=L2)
        assert value == pytest.approx(true_objective(model, params, loss), 1e-5)


@MODELS
def test_a_row_with_nan_spoils_only_itself(model, rng):
    params, x, y = random_params(model, rng), X.copy(), labels_for(model)
    x[0, 1] = np.nan
    assert_array_equal(np.isnan(model.predict(params, x)), np.arange(M) == 0)
    assert np.isnan(model.objective(params, x, y, l2=L2))

    def masked(params):
        return model.objective(params, x, y, l2=L2, sample_weight=np.arange(M) > 0)

    assert all(np.isfinite(g).all() for g in jax.jit(jax.grad(masked))(params))


def test_smoothed_scores_tend_to_the_hard_ones(rng):
    params, x = random_params(suquan, rng), rng.random((3, N))
    smoothed = jax.jit(
        lambda x: suquan.predict(params, -x, descending=True, smoothing=1e-6)
    )(x)
    assert_allclose(
        smoothed, reference.scores(reference.first_order(x), params), atol=1e-5
    )


def test_project_finds_the_nearest_feasible_target(rng):
    params = random_params(suquan, rng)
    for f in (params.f / 9, np.float32([-3, 1, 0, 5, 4])):
        constraints = [
            {"type": "ineq", "fun": np.diff},
            {"type": "ineq", "fun": lambda z: 1 - np.mean(z**2)},
        ]
        nearest = optimize.minimize(
            lambda z, f=f: np.sum((z - f) ** 2),
            np.zeros(N),
            constraints=constraints,
            tol=1e-12,
        )
        assert_allclose(suquan.project(params._replace(f=f)).f, nearest.x, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "loss"),
    [(suquan, "hinge"), (learned_kendall, "squared")],
)
def test_svd_matches_a_dense_svd_and_an_independent_solver(model, loss):
    y, embeddings = labels_for(model), FIRST if model is suquan else SECOND
    result = fitted(model, "svd", loss)
    vector = np.asarray(result.params[0], float).ravel()
    overlap = vector @ reference.top_singular_vector(embeddings, y)
    assert abs(overlap) == pytest.approx(np.linalg.norm(vector), 1e-5)
    least = reference.least_objective(loss, vector @ embeddings, y, L2)
    if model is suquan:
        assert vector @ np.arange(N) > 0
        assert np.mean(vector**2) == pytest.approx(1, 1e-5)
    else:
        least += L2 / 2 * vector @ vector
    assert checked(model, result, loss=loss) == pytest.approx(least, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("roughness", [0.0, 0.01, 10.0])
def test_suquan_solves_both_half_steps_and_never_rises(roughness):
    result = suquan.fit(X, Y_FIRST, method="spav", l2=L2, roughness_penalty=roughness)
    f, w, _ = (np.asarray(p, float) for p in result.params)
    value = checked(suquan, result, roughness=roughness)
    assert_feasible(f)
    assert (np.diff(result.history) <= 0).all()
    over_w = reference.least_objective("logistic", f @ FIRST, Y_FIRST, L2)
    over_f = reference.least_over_targets("logistic", FIRST @ w, Y_FIRST, roughness)
    assert value == pytest.approx(over_w + roughness * np.sum(np.diff(f) ** 2), 3e-5)
    assert value == pytest.approx(over_f + L2 / 2 * w @ w, 3e-5)
    if not roughness:
        assert np.corrcoef(f, PLANTED_F)[0, 1] > 0.99


@pytest.mark.slow
def test_learned_kendall_solves_both_half_steps_and_never_rises():
    result = fitted(learned_kendall, "alternating")
    u, beta, _ = (np.asarray(p, float).ravel() for p in result.params)
    value = checked(learned_kendall, result)
    assert (np.diff(result.history) <= 0).all()
    for features, held in ((u @ SECOND, u), (SECOND @ beta, beta)):
        least = reference.least_objective("logistic", features, Y_SECOND, L2)
        assert value == pytest.approx(least + L2 / 2 * held @ held, 5e-5)


@pytest.mark.slow
def test_a_planted_u_is_recovered(rng):
    # Each irreducible part of U can trade scale with β's, so plant a single part.
    centre = np.eye(N) - 1 / N
    u, beta = (centre @ (v - v.T) @ centre for v in (PLANTED_U, PLANTED_BETA))
    x = rng.random((M, N))
    y = reference.scores(reference.higher_order(x), (u, beta, 0)) > 0
    found = learned_kendall.fit(x, y, method="alternating", l2=L2).params.u
    assert abs(np.corrcoef(np.ravel(found), u.ravel())[0, 1]) > 0.9


@pytest.mark.slow
def test_a_path_of_joint_fits_flags_bad_values():
    path = jax.jit(
        jax.vmap(lambda l2: learned_kendall.fit(X, Y_SECOND, method="joint", l2=l2))
    )
    for l2s in np.float32([[0.003, L2, -1], [L2, 0.03, np.nan]]):
        results = jax.tree.map(np.asarray, path(l2s))
        for i, l2 in enumerate(l2s[:2]):
            result = jax.tree.map(lambda a, i=i: a[i], results)
            other = learned_kendall.fit(X, Y_SECOND, method="alternating", l2=float(l2))
            value = checked(learned_kendall, result, l2=l2)
            assert value == pytest.approx(np.asarray(other.history)[-1], 2e-4)
        assert not results.converged[2]
        assert np.isnan(results.params.beta[2]).all()


@pytest.mark.slow
@pytest.mark.parametrize("steps", STEPS)
def test_every_kind_of_step_reaches_the_same_objective(steps):
    result = fitted(suquan, "joint", "logistic", steps)
    other = suquan.fit(X, Y_FIRST, method="spav", l2=L2, roughness_penalty=0.0)
    assert_feasible(result.params.f)
    assert checked(suquan, result) == pytest.approx(
        true_objective(suquan, other.params), 5e-5
    )


@pytest.mark.slow
def test_an_optimizer_that_crawls_has_not_converged():
    result = learned_kendall.fit(
        X, Y_SECOND, method="alternating", optimizer=optax.sgd(1e-4), max_steps=3
    )
    assert (result.converged, result.num_steps, len(result.history)) == (False, 3, 3)
    assert (np.diff(result.history) < 0).all()


@pytest.mark.slow
def test_weights_count_as_repeats_and_a_warm_start_stays(rng):
    weight, x = rng.multinomial(M, np.ones(M) / M), X.copy()
    x[weight == 0] = np.nan
    options = {"method": "spav", "l2": L2}
    weighted = suquan.fit(x, Y_FIRST, sample_weight=weight, **options)
    x, y = x.repeat(weight, axis=0), Y_FIRST.repeat(weight)
    repeated = suquan.fit(x, y, **options)
    resumed = suquan.fit(x, y, initial=repeated.params, **options)
    assert resumed.num_steps <= 3
    for result in (weighted, resumed):
        assert_allclose(np.hstack(result.params), np.hstack(repeated.params), atol=5e-3)


@pytest.mark.slow
def test_descending_is_the_order_of_the_negated_values():
    x, options = np.uint8(X), {"l2": L2, "descending": True}
    assert_allclose(
        suquan.init(x, Y_FIRST, descending=True).f, suquan.init(-X, Y_FIRST).f
    )
    result = suquan.fit(x, Y_FIRST, method="joint", **options)
    f, w, b = fitted(suquan, "joint", "logistic", "default").params
    assert_allclose(np.hstack(result.params), [*-f[::-1], *-w, b], atol=0.02)
    expected = reference.scores(reference.first_order(-X), result.params)
    assert_allclose(
        suquan.predict(result.params, x, descending=True), expected, atol=1e-5
    )
    value = suquan.objective(result.params, x, Y_FIRST, **options)
    assert value == pytest.approx(np.asarray(result.history)[-1], 1e-5)


@pytest.mark.parametrize("model", [suquan, learned_kendall])
@pytest.mark.parametrize("descending", [False, True])
def test_fitted_parameters_know_their_direction(model, descending):
    fit = partial(model.fit, X, Y_FIRST, method="fixed", l2=L2)
    params = fit(descending=descending).params
    bare = model.Params(*params)
    uses = [partial(model.predict, x=X), partial(model.objective, x=X, y=Y_FIRST, l2=1)]
    uses += [partial(model.kernel, x=X[:9])] if model is learned_kendall else []
    copies = [
        round_trip(jax.device_get(params)),
        model.project(params)._replace(b=params.b),
        optax.apply_updates(params, optax.tree.zeros_like(params)),
        fit(initial=params).params,
    ]
    assert [bool(copy.descending) for copy in copies] == 4 * [descending]
    assert ("descending" in repr(params)) == descending
    mask = model.Params(False, True, False, descending=descending or None)
    assert optax.adamw(0.1, mask=mask).init(params)
    for use in uses:
        assert_allclose(jax.jit(use)(params), use(bare, descending=descending), 1e-4)
        with pytest.raises(ValueError, match=f"made with `descending={descending}`"):
            use(params, descending=not descending)
    with pytest.raises(ValueError, match="`initial` was made with"):
        fit(initial=params, descending=not descending)


@pytest.mark.slow
def test_an_offset_in_real_targets_goes_to_the_bias():
    near = fitted(learned_kendall, "svd", "squared")
    far = learned_kendall.fit(X, Y_SECOND + 1e6, method="svd", loss="squared", l2=L2)
    assert far.converged
    assert_allclose(far.params.beta, near.params.beta, atol=2e-3)
    assert_allclose(far.params.b, 1e6 + near.params.b, atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "method", "loss"),
    [
        (suquan, "svd", "hinge"),
        (suquan, "spav", "logistic"),
        (learned_kendall, "alternating", "logistic"),
    ],
)
def test_constant_rows_and_separable_data_give_finite_results(model, method, loss):
    y = X[:, 0] == X.max(axis=1)
    for x, l2 in ((0 * X, L2), (X + np.outer(y, np.eye(N)[0]), 0.0)):
        result = model.fit(x, y, method=method, loss=loss, l2=l2)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))
        auc = roc_auc_score(y, model.predict(result.params, x))
        assert auc == 0.5 if l2 else auc > 0.999


@pytest.mark.slow
def test_triangular_order_three_without_stored_features(force):
    force(stored_features=0)
    x = X[:300, :4]
    y = ((x[:, 0] < x[:, 1]) & (x[:, 1] < x[:, 2])).astype(int)
    result = learned_kendall.fit(x, y, method="svd", order=3, triangular=True, l2=L2)
    u, (a, b, c) = np.asarray(result.params.u, float).ravel(), np.indices((4, 4, 4))
    kept = ((a < b) & (b < c)).ravel()
    embeddings = reference.higher_order(x, 3) * kept[:, None]
    assert_array_equal(u[~kept], 0)
    assert abs(u @ reference.top_singular_vector(embeddings, y)) == pytest.approx(
        2, 1e-4
    )
    least = reference.least_objective("logistic", u @ embeddings, y, L2)
    assert np.asarray(result.history)[-1] == pytest.approx(least + L2 / 2 * u @ u, 1e-4)


@MODELS
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.ones(M)}, "only one class"),
        ({"sample_weight": Y_FIRST}, "only one class"),
        ({"y": np.where(Y_FIRST, 1, np.nan)}, "`y` holds NaN"),
        ({"y": Y_FIRST + 1}, "class labels"),
        ({"y": np.arange(M) % 3 - 1}, "class labels"),
        ({"y": Y_FIRST[1:]}, "same length as the data, 603"),
        ({"x": np.where(X == 3, np.nan, X)}, "`x` holds NaN"),
        ({"x": X[0]}, r"shape \(m, n\)"),
        ({"sample_weight": -X[:, 0]}, "`sample_weight`"),
        ({"l2": -1}, "`l2`"),
        ({"l2": np.inf}, "`l2`"),
        ({"loss": "huber"}, "`loss`"),
        ({"method": "newton"}, "`method`"),
        ({"batch_size": 8}, "`key`"),
        ({"batch_size": 8, "key": 0}, "`key` must be one key"),
        ({"batch_size": 8, "key": np.zeros((3, 2), np.uint32)}, "`key` must be one"),
        ({"optimizer": optax.adam}, "`optimizer`"),
        ({"initial": (1, 2, 3)}, "`initial`"),
    ],
)
def test_bad_arguments_of_fit(model, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(**{"x": X, "y": Y_FIRST, "method": "joint"} | changes)


@MODELS
def test_another_n_at_prediction(model, rng):
    with pytest.raises(ValueError, match="same number of items"):
        model.predict(random_params(model, rng), X[:, 1:])


def test_options_that_do_not_fit():
    with pytest.raises(ValueError, match="at most 64 items"):
        learned_kendall.fit(np.eye(2, 65), [0, 1], method="svd", order=3)
    with pytest.raises(ValueError, match="`roughness_penalty`"):
        suquan.fit(X, Y_FIRST, method="bnd", roughness_penalty=1.0)
    with pytest.raises(ValueError, match="constant"):
        suquan.init(X, Y_FIRST, target=np.ones(N))
