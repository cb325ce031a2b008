from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import jaxperm
from jaxperm import distributions
from jaxperm.distributions import (
    Mallows,
    Mixture,
    PlackettLuce,
)
from tests.derivatives import assert_derivatives
from tests.reference import rankings as reference

pytestmark = pytest.mark.usefixtures("quick_compiles")

N, KEY = 5, jax.random.key(0)
EVERY = reference.all_rankings(N)
# Every ranking, and then the top two of each.
TOP_TWO = np.float32([np.where(k > EVERY, EVERY, np.nan) for k in (5, 2)]).reshape(
    -1, N
)
BALLOTS = TOP_TWO.copy()
BALLOTS[-3:] = [[np.nan] * 5, [np.nan, 7] + [np.nan] * 3, [3, 2, np.nan, 1, 0]]
CENTERS = np.array([[3, 0, 4, 1, 2], [0, 4, 1, 2, 3]])
LOGITS = np.array([[1.0, -2, 0.5, 0, 0.5], [-1, 2, -1.5, 1, -0.5]])
SHARES, LAMS = np.array([0.7, 0.3]), np.array([0.6, 1.1])
MODELS = {
    "mallows": (Mallows(CENTERS[0], LAMS[0]), reference.mallows(CENTERS[0], LAMS[0])),
    "plackett_luce": (PlackettLuce(LOGITS[0]), reference.plackett_luce(LOGITS[0])),
    "mallows mixture": (
        Mixture(np.log(SHARES), Mallows(CENTERS, LAMS)),
        SHARES @ [*map(reference.mallows, CENTERS, LAMS)],
    ),
    "plackett_luce mixture": (
        Mixture(np.log(SHARES) + 3, PlackettLuce(LOGITS)),
        SHARES @ [*map(reference.plackett_luce, LOGITS)],
    ),
}
FAMILIES = ["mallows", "plackett_luce"]
# Most of the rows here are top-k ballots.
fit_mallows = partial(distributions.fit_mallows, missing="last")
fit_mixture = partial(distributions.fit_mixture, missing="last")
fit_plackett_luce = partial(distributions.fit_plackett_luce, missing="last")


def chances(name, missing="last"):
    return np.array([reference.chance(MODELS[name][1], b, missing) for b in BALLOTS])


def assert_follows(draws, probabilities):
    rows, counts = np.unique(draws, axis=0, return_counts=True)
    observed = (EVERY[:, None] == rows).all(axis=-1) @ counts
    assert stats.chisquare(observed, len(draws) * probabilities).pvalue > 1e-3


@pytest.mark.parametrize("name", MODELS)
def test_probabilities_and_draws_match_enumeration(name):
    model, probabilities = MODELS[name]
    found = np.exp(model.log_prob(BALLOTS, missing="last"))
    assert_allclose(found, chances(name), rtol=1e-5)
    assert_allclose(found[:120].sum(), 1, rtol=1e-5)
    assert_allclose(
        np.exp(model.log_prob(-BALLOTS, missing="last", descending=True)), found
    )
    if "plackett" in name:
        assert_allclose(
            np.exp(model.log_prob(BALLOTS, missing="omit")),
            chances(name, "omit"),
            rtol=1e-5,
        )
    assert_follows(
        np.asarray(model.sample(KEY, (2, 20_000))).reshape(-1, N), probabilities
    )


def test_groups_of_inserted_items_merge_to_the_same_draws(force):
    model = Mallows(np.arange(23)[::-1], 0.2)
    whole = model.sample(KEY, 50)
    force(inserted_in_turn=3)
    assert_array_equal(model.sample(KEY, 50), whole)


@pytest.mark.parametrize("lam", [0, 1e-30, 1e-4, 1, 80, 1e30, np.inf])
def test_mallows_is_stable_at_every_lam(lam):
    model, distances = Mallows(np.arange(N), lam), reference.cost(np.tri(N).T, EVERY)
    weights = np.exp(-min(lam, 1e30) * distances)
    assert_allclose(
        model.log_normalizer(), np.log(weights.sum()), rtol=1e-6, atol=1e-30
    )
    assert_allclose(
        model.mean_distance(), np.average(distances, weights=weights), rtol=1e-5
    )
    assert_allclose(
        np.exp(model.log_prob(BALLOTS, missing="last"))[:120],
        weights / weights.sum(),
        1e-5,
        1e-37,
    )
    drawn = reference.cost(np.tri(N).T, model.sample(KEY, (2, 20_000)))
    assert_allclose(drawn.mean(), model.mean_distance(), atol=0.04)


def test_a_long_ballot_whose_pairs_pass_int32():
    n = 70_000
    x = np.where(np.arange(n) >= 5, -np.arange(n), np.nan)
    left = n - np.arange(n - 5)
    expected = (
        -1e-3 * (left - 1).sum()
        - np.log(np.expm1(-1e-3 * left) / np.expm1(-1e-3)).sum()
    )
    assert_allclose(
        Mallows(np.arange(n), 1e-3).log_prob(x, missing="last"), expected, rtol=1e-5
    )


def test_logits_of_any_size_and_in_batches():
    far = PlackettLuce(np.array([-1e30, 1e30, 0, 1e30, 500]))
    assert_allclose(np.exp(far.log_prob([4, 0, 3, 1, 2])), 0.5)
    assert_allclose(
        far.sample(KEY, (2, 20_000)).mean(axis=(0, 1)), [4, 0.5, 3, 0.5, 2], atol=0.01
    )
    found = PlackettLuce(LOGITS[:, None]).log_prob(EVERY)
    assert_allclose(np.exp(found), [*map(reference.plackett_luce, LOGITS)], rtol=1e-5)
    assert PlackettLuce(LOGITS).sample(KEY, 3).shape == (3, 2, N)


@pytest.mark.parametrize("platform", ["cpu", "accelerator"])
def test_derivatives(platform, force):
    force(platform=platform)

    def log_probs(lam, logits, log_weights):
        padded = PlackettLuce(jnp.where(np.isnan(BALLOTS), np.nan, logits[:1]))
        mixture = Mixture(log_weights, PlackettLuce(logits))
        return (
            Mallows(CENTERS[0], lam).log_prob(BALLOTS, missing="last")
            + padded.log_prob(BALLOTS, missing="omit")
            + mixture.log_prob(BALLOTS, missing="last")
        )

    with jax.enable_x64():
        assert_derivatives(log_probs, 1e-3, LOGITS, SHARES)


def test_a_model_trains_in_an_optax_loop():
    weight, optimizer = chances("mallows"), optax.adam(0.05)

    def step(state, _):
        gradient = jax.grad(
            lambda model: -(weight * model.log_prob(BALLOTS, missing="last")).sum()
        )(state[0])
        updates, inner = optimizer.update(gradient, state[1])
        return (optax.apply_updates(state[0], updates), inner), None

    model = Mallows(jnp.float32(CENTERS[0]), jnp.float32(0))
    with jax.numpy_dtype_promotion("standard"):
        (model, _), _ = jax.lax.scan(step, (model, optimizer.init(model)), length=200)
    assert_allclose(
        model.lam, fit_mallows(BALLOTS, sample_weight=weight).params.lam, atol=1e-3
    )


@pytest.mark.parametrize("name", MODELS)
def test_fits_recover_a_planted_model_under_any_numbering(name, rng):
    fit = {"mallows": fit_mallows, "plackett_luce": fit_plackett_luce}.get(name)
    fit = fit or partial(fit_mixture, num_components=2, family=name.split()[0], key=KEY)
    model, weight = MODELS[name][0], np.tile(MODELS[name][1], 2)
    if isinstance(model, Mixture):
        model = model._replace(log_weights=np.log(SHARES))
    for renamed in (np.arange(N), rng.permutation(N)):
        found = fit(TOP_TWO[:, renamed], sample_weight=weight)
        for actual, wanted in zip(
            *map(jax.tree.leaves, (found.params, model)), strict=True
        ):
            wanted = wanted[..., renamed] if np.shape(wanted)[-1:] == (N,) else wanted
            assert_allclose(actual, wanted, atol=1e-3)
        assert found.converged
        assert np.diff(found.history).max(initial=0) < 2e-6
        assert_allclose(
            found.history[-1],
            -weight @ model.log_prob(TOP_TWO, missing="last") / 2,
            rtol=1e-5,
        )


def test_a_prior_is_normal_and_races_use_their_own_items(rng):
    weight = np.where(
        np.isin(np.arange(240), [0, 130, 170, 239]), rng.integers(1, 9, 240), 0
    )
    rows = np.flatnonzero(weight)

    def objective(logits):
        p = reference.plackett_luce(logits)
        fits = [np.log(reference.chance(p, BALLOTS[row], "omit")) for row in rows]
        return 0.3 / 2 * logits @ logits - weight[rows] @ fits

    found = fit_plackett_luce(BALLOTS, sample_weight=weight, missing="omit", prior=0.3)
    assert_allclose(
        found.params.logits, optimize.minimize(objective, np.zeros(N)).x, atol=1e-3
    )


def test_responsibilities_follow_bayes_rule():
    model = MODELS["mallows mixture"][0]
    expected = SHARES[0] * chances("mallows") / chances("mallows mixture")
    assert_allclose(
        model.responsibilities(BALLOTS, missing="last"),
        np.c_[expected, 1 - expected],
        atol=1e-5,
    )


def test_extreme_electorates_give_finite_fits_or_their_cause():
    unanimous, uniform = np.eye(240)[7], np.r_[np.ones(120), np.zeros(120)]
    fit = fit_mallows(TOP_TWO, sample_weight=unanimous)
    assert_array_equal(fit.params.center, EVERY[7])
    assert fit.params.lam == 50
    assert fit_mallows(TOP_TWO, sample_weight=uniform).params.lam < 1e-5
    unranked = np.isnan(TOP_TWO[:, 3])
    assert fit_mallows(TOP_TWO, sample_weight=unranked).params.center[3] == 4
    with pytest.raises(ValueError, match=r"items \[3\] never beat the rest.*`prior`"):
        fit_plackett_luce(TOP_TWO, sample_weight=unranked)
    with pytest.raises(ValueError, match=r"items \[3\] are never compared"):
        fit_plackett_luce(TOP_TWO, sample_weight=unranked, missing="omit")
    with pytest.raises(ValueError, match=r"items \[1\] never lose"):
        fit_plackett_luce(TOP_TWO, sample_weight=TOP_TWO[:, 1] == 0)
    found = fit_plackett_luce(TOP_TWO, sample_weight=unanimous, prior=1e-3)
    assert found.converged
    assert_array_equal(jaxperm.to_permutation(-found.params.logits), EVERY[7])


@pytest.mark.parametrize("family", FAMILIES)
def test_components_that_collapse_or_starve_stay_finite(family):
    fit = partial(fit_mixture, TOP_TWO, 2, family=family, key=KEY)
    for rare in (1, 1e-30):
        found = fit(sample_weight=np.eye(240)[0] + rare * np.eye(240)[119])
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found))
        assert_allclose(found.history[-1], np.log(2) * (rare == 1), atol=1e-4)
    with pytest.raises(ValueError, match=r"fewer distinct rows|no maximum"):
        fit(sample_weight=np.eye(240)[120] + np.eye(240)[121])


def test_under_jit_bad_data_gives_nan():
    blank, options = TOP_TWO * np.nan, {"sample_weight": np.ones(240)}
    fit = jax.jit(fit_plackett_luce)
    assert_allclose(fit(TOP_TWO, **options).params.logits, 0, atol=1e-5)
    for x, weight in (
        (blank, np.ones(240)),
        (TOP_TWO, np.eye(240)[0]),
        (TOP_TWO, -np.ones(240)),
    ):
        assert np.isnan(fit(x, sample_weight=weight).params.logits).all()
    center, lam = jax.jit(fit_mallows)(blank, **options).params
    assert (center == -1).all()
    assert np.isnan(lam)
    use = jax.jit(lambda model, x: (model.log_prob(x), model.sample(KEY)))
    for model in (
        Mallows(CENTERS[0], -1.0),
        Mallows(CENTERS[0] // 2, 1.0),
        PlackettLuce(np.inf * LOGITS[1]),
    ):
        log_prob, draw = use(model, EVERY[0])
        assert np.isnan(log_prob)
        assert (draw == -1).all()
    assert np.isnan(use(Mallows(CENTERS[0], 1.0), TOP_TWO[-1])[0])
    with pytest.raises(ValueError, match="Differentiate `log_prob`"):
        jax.eval_shape(
            jax.grad(lambda w: fit_mallows(EVERY, sample_weight=w).params.lam),
            np.ones(120),
        )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Mallows([0, 1], -1).sample(KEY), "`lam` must not be negative"),
        (lambda: Mallows([0, 0], 1).sample(KEY), "`center` must rank every item"),
        (lambda: Mallows([[0, 1]], 1).sample(KEY), "must have shapes"),
        (lambda: Mallows([0, 1], 1).log_prob([0, 1], missing="omit"), "no closed form"),
        (lambda: Mallows([0, 1], 1).log_prob([0, 1, 2]), "3 items, but the dist"),
        (lambda: Mallows([0, 1], 1).sample(0), "`key` must be one key"),
        (lambda: PlackettLuce([0, np.nan]).log_prob([0, 1]), "`logits` must be finite"),
        (lambda: PlackettLuce(LOGITS).log_prob(EVERY), "do not broadcast"),
        (lambda: Mixture([0], PlackettLuce(LOGITS)).sample(KEY), "one value for each"),
        (lambda: Mixture([0], [PlackettLuce([0, 1])]).sample(KEY), "stacked"),
        (lambda: fit_mallows([[1, 1]]), "all tied"),
        (lambda: fit_mallows([[np.nan] * 2]), "ranks no item"),
        (lambda: fit_mallows(np.zeros((0, 2))), "m ≥ 1"),
        (lambda: fit_plackett_luce([[0, 1]], sample_weight=[-1]), "not negative"),
        (lambda: fit_plackett_luce([[0, 1]], prior=-1), "`prior` must not"),
        (lambda: fit_mixture([[0, 1]], 2, family="mallows", key=KEY), "fewer distinct"),
        (lambda: fit_mixture([[0, 1]], 1, family="normal", key=KEY), "`family` must"),
        (lambda: fit_mixture([[0, 1]], 1, family="mallows", key=KEY, prior=1), "be 0"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_nascar(data):
    races = pd.read_csv(data / "nascar2002_orderings.csv").to_numpy()
    x = np.asarray(jaxperm.from_ordering(races - 1, 87))
    with pytest.raises(ValueError, match=r"\[83, 84, 85, 86\] never beat"):
        fit_plackett_luce(x, missing="omit")
    fit = fit_plackett_luce(x[:, :83], missing="omit")
    assert_allclose(36 * fit.history[-1], 4191.097, atol=2e-3)
    drivers = (data / "nascar2002_drivers.txt").read_text().splitlines()
    names = ["Austin Cameron", "PJ Jones", "Scott Pruett", "Mark Martin"]
    first, *rest = np.asarray(fit.params.logits)[[*map(drivers.index, names)]]
    assert_allclose(rest - first, [4.15, 3.62, 2.08], atol=0.005)


@pytest.mark.slow
@pytest.mark.sweep
def test_the_apa_election(data):
    x = pd.read_csv(data / "apa1980.csv.gz").to_numpy(float)

    def total(fit, x):
        return np.sum(np.asarray(fit.params.log_prob(x, missing="last"), float))

    assert_allclose(total(fit_plackett_luce(x), x), -51_598.31, atol=0.01)
    for count, least in (2, -50_377.8), (3, -50_283.8):
        assert total(fit_mixture(x, count, family="plackett_luce", key=KEY), x) > least
    x = x[~np.isnan(x).any(axis=1)]
    fit = fit_mallows(x)
    assert "".join("ABCDE"[item] for item in np.argsort(fit.params.center)) == "ACEDB"
    assert jaxperm.consensus.kemeny(x).cost == 26_967
    assert_allclose(fit.params.lam, 0.072189, atol=1e-6)
    assert_allclose(total(fit, x), -27_408.49, atol=0.01)
    assert total(fit_mixture(x, 2, family="mallows", key=KEY), x) > -26_906.2


def test_a_centre_is_proven_where_kemeny_is(rng):
    x = rng.random((7, 20))
    fit, best = fit_mallows(x), jaxperm.consensus.kemeny(x)
    assert fit.converged == (best.cost == best.bound) == np.True_
    assert_array_equal(fit.params.center, best.ranks)


def test_a_proof_does_not_depend_on_the_scale_of_the_weights(rng):
    x, counts = rng.normal(size=(30, 20)) + np.arange(20) / 8, rng.integers(1, 9, 30)
    expected, shares = fit_mallows(x, sample_weight=counts), counts / counts.sum()
    assert expected.converged
    for fit, weight in [
        *((fit_mallows, w) for w in (shares, np.float32(shares), 3e-40 * counts)),
        (fit_mallows, 3 * counts),
        (jax.jit(fit_mallows), shares),
    ]:
        found = fit(x, sample_weight=weight)
        assert found.converged
        assert_array_equal(found.params.center, expected.params.center)
    close = fit_mallows([[0, 1], [1, 0]], sample_weight=[20_000_000, 20_000_001])
    assert_array_equal(close.params.center, [1, 0])


def test_nan_needs_a_meaning():
    games = jaxperm.from_ordering([[0, 1], [1, 0], [1, 2], [2, 1]], 3)
    mixture = Mixture(np.zeros(2), PlackettLuce(np.eye(3)[:2]))
    scores = [Mallows([0, 1, 2], 1).log_prob, PlackettLuce([0, 1, 2]).log_prob]
    scores += [mixture.log_prob, mixture.responsibilities]
    fits = [distributions.fit_mallows, distributions.fit_plackett_luce] + [
        partial(distributions.fit_mixture, num_components=1, family=family, key=KEY)
        for family in FAMILIES
    ]
    for function in scores + fits:
        with pytest.raises(ValueError, match=r'missing="last".*missing="omit"'):
            function(games)
    for function in scores:
        found = jax.jit(function)(jnp.vstack([games[0], jnp.arange(3.0)]))
        assert np.isnan(found[0]).all()
        assert np.isfinite(found[1]).all()
    assert np.isnan(jax.jit(fits[1])(games).params.logits).all()
    fit = fits[1](games, sample_weight=[9, 1, 90, 10], missing="omit")
    assert_allclose(fit.params.logits, np.log([9, 1, 1 / 9]), atol=1e-4)


def test_a_weak_link_is_found_or_the_fit_has_not_converged(x64):
    x = jaxperm.from_ordering([[0, 1], [1, 0], [2, 3], [3, 2], [1, 2], [2, 1]], 4)
    for games in 10.0 ** np.arange(1, 18):
        weight = [2 * games, games, 3 * games, games, 5, 1]
        fit = fit_plackett_luce(x, missing="omit", sample_weight=weight)
        assert fit.converged or games > (1e12 if x64 else 1e4)
        if fit.converged:
            assert_allclose(np.diff(fit.params.logits)[1], -np.log(5), atol=1e-3)


def test_so_are_groups_that_only_the_prior_links(x64):
    games = jaxperm.from_ordering([[0, 1], [1, 0], [2, 3], [3, 2]], 4)
    fit = distributions.fit_plackett_luce(
        games, sample_weight=[1e5, 1e3, 1e3, 1e3], missing="omit", prior=0.01
    )
    assert fit.converged or not x64
    if fit.converged:
        assert_allclose(fit.params.logits, [np.log(10), -np.log(10), 0, 0], atol=1e-3)


def test_a_mixture_whose_logits_have_no_limit_has_not_converged():
    fit = partial(fit_mixture, TOP_TWO, 2, family="plackett_luce", key=KEY)
    opposite = np.eye(240)[0] + np.eye(240)[119]
    assert not fit(sample_weight=opposite).converged
    assert fit(sample_weight=opposite, prior=0.1).converged


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 10])
def test_a_mallows_mixture_is_as_likely_as_the_model_that_drew_it(seed, full_compiles):
    rng = np.random.default_rng(seed)
    centers = np.array([rng.permutation(10) for _ in range(3)])
    truth = Mixture(np.log([0.6, 0.3, 0.1]), Mallows(centers, np.full(3, 0.2)))
    x = truth.sample(jax.random.key(seed), 1000)
    fit = fit_mixture(x, 3, family="mallows", key=KEY)
    assert fit.params.log_prob(x).sum() > truth.log_prob(x).sum()
    assert np.diff(fit.history).max() < 1e-5


def test_labels_in_another_order_are_refused():
    frame = pd.DataFrame(np.eye(2), list("ab"), list("ab"))
    for model in Mallows(frame.iloc[0], 1), PlackettLuce(frame.iloc[0]):
        with pytest.raises(ValueError, match="different orders"):
            model.log_prob(frame[["b", "a"]])
    with pytest.raises(ValueError, match="different orders"):
        jaxperm.consensus.linear_ordering(frame[["b", "a"]])


def test_an_infinite_lam_gives_each_row_to_its_nearest_centre():
    model = Mixture(np.log(SHARES), Mallows(CENTERS, np.full(2, np.inf)))
    assert np.isfinite(model.responsibilities(BALLOTS, missing="last")).all()


@pytest.mark.slow
@pytest.mark.parametrize("family", ["mallows", "plackett_luce"])
def test_rows_split_over_a_mesh(family, mesh, rng):
    x, weight = rng.random((23, 4)), rng.integers(1, 9, 23)
    options = {"family": family, "key": jax.random.key(0), "num_starts": 1}
    for fit in (
        getattr(distributions, f"fit_{family}"),
        lambda x, **rest: distributions.fit_mixture(x, 1, **options, **rest),
    ):
        split, whole = (fit(x, sample_weight=weight, mesh=m) for m in (mesh, None))
        assert split.history[-1] == pytest.approx(float(whole.history[-1]), rel=1e-5)
