import pickle
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from jaxperm import plot
from jaxperm._base.choices import force
from jaxperm.comparisons import fit
from tests.derivatives import assert_derivatives
from tests.reference.rankings import bradley_terry

pytestmark = pytest.mark.usefixtures("quick_compiles")

N, M = 6, 600
LOGITS = np.linspace(-1, 1, N)
_rng = np.random.default_rng(0)
FIRST = _rng.integers(N, size=M)
SECOND = (FIRST + _rng.integers(1, N, M)) % N
OUTCOME = _rng.binomial(2, expit(LOGITS[FIRST] - LOGITS[SECOND])) / 2
COVARIATES = np.stack([np.ones(M), _rng.normal(size=M) * 1000], axis=1)
WEIGHT, JUDGES = _rng.integers(0, 4, M), np.arange(M) % 60
BATTLES = FIRST, SECOND, OUTCOME


def polars(names):
    return pytest.importorskip("polars").Series(names)


def assert_same(found, expected, tolerance=2e-5):
    for field in ("logits", "coefficients", "covariance"):
        assert_allclose(getattr(found, field), getattr(expected, field), 0, tolerance)


@pytest.mark.parametrize(
    ("d", "options"),
    [
        (0, {}),
        (0, {"robust": False, "prior": 30.0}),
        (0, {"clusters": JUDGES}),
        (2, {"prior": 30.0}),
        (2, {"clusters": JUDGES}),
    ],
)
def test_it_is_logistic_regression(d, options):
    columns, more = COVARIATES[:, :d], {k: options[k] for k in options if k != "robust"}
    found = fit(*BATTLES, covariates=columns, sample_weight=WEIGHT, **options)
    params, *covariances = bradley_terry(*BATTLES, columns, WEIGHT, **more)
    covariance = covariances[options.get("robust", True)]
    errors = np.sqrt(covariance.diagonal())
    assert found.converged
    assert_allclose(
        np.r_[found.logits, found.coefficients] / errors, params / errors, 0, 1e-3
    )
    scale = np.outer(errors, errors)
    assert_allclose(found.covariance / scale, covariance / scale, 0, 1e-3)
    assert_allclose(found.standard_errors, errors, 1e-3)
    odds = params[FIRST] - params[SECOND] + columns @ params[N:]
    assert_allclose(found.win_probability(FIRST, SECOND, columns), expit(odds), 1e-4)


def test_clusters_in_several_steps_and_under_jit():
    with force(step_size=128):
        found = jax.jit(partial(fit, num_items=N))(
            *BATTLES, clusters=np.arange(M) // 2 * -7
        )
    expected = bradley_terry(
        *BATTLES, COVARIATES[:, :0], np.ones(M), 0, np.arange(M) // 2
    )
    assert found.names is None
    assert_allclose(found.covariance, expected[2], atol=1e-6)


@pytest.mark.parametrize(
    "wrap", [list, tuple, np.array, pd.Series, pd.Categorical, polars]
)
def test_names_and_sides_change_nothing(wrap):
    names = np.array([*"fedcba"])
    found = fit(wrap(names[SECOND].tolist()), wrap(names[FIRST].tolist()), 1 - OUTCOME)
    expected = fit(*BATTLES)
    assert (found.names, expected.names) == ((*"abcdef",), (*range(N),))
    assert_allclose(found.logits[::-1], expected.logits, atol=1e-5)
    assert_allclose(found.covariance[::-1, ::-1], expected.covariance, atol=1e-6)
    assert_allclose(
        found.win_probability("f", wrap(["a", "b"])),
        expected.win_probability(0, [5, 4]),
        1e-5,
    )


@pytest.mark.parametrize(
    "names",
    [[2**63, 2**63 + 1], [("a", 1), ("a", 2)], [1, 2.5], [*np.array([0, 1], "M8[ns]")]],
)
def test_names_of_any_kind(names):
    found = fit(names[:1], names[1:], [0.75])
    assert [*found.names] == names
    assert_allclose(found.win_probability(*names), 0.75, 1e-5)


@pytest.mark.parametrize("clustered", [False, True])
def test_whole_weights_act_as_repeats(clustered):
    judges = JUDGES if clustered else None
    *repeated, again = jax.tree.map(lambda a: a.repeat(WEIGHT), (*BATTLES, judges))
    assert_same(
        fit(*BATTLES, sample_weight=WEIGHT, clusters=judges),
        fit(*repeated, clusters=again),
    )


def test_intervals_cover_and_with_correlated_judges_only_clustered_ones_do():
    rng, trials = np.random.default_rng(1), 400
    odds = LOGITS[FIRST] - LOGITS[SECOND]
    # A judge's taste links its battles, and keeps the chance of each.
    taste = rng.random((trials, 100, 1))
    judges = np.argsort(np.argsort(FIRST * N + SECOND, stable=True)) // 6
    independent = rng.random((trials, M)) < expit(odds)
    correlated = taste[:, judges, 0] < expit(odds)

    def coverage(outcomes, **options):
        def one(outcome):
            found = fit(FIRST, SECOND, outcome, num_items=N, prior=0.01, **options)
            inside = abs(found.logits - LOGITS) < 1.96 * found.standard_errors
            (best, worst), ranks = found.rank_intervals(), np.arange(N)[::-1]
            return (
                inside.mean(),
                ((best <= ranks) & (ranks <= worst)).all(),
                worst - best,
            )

        return [np.mean(a) for a in jax.jit(jax.vmap(one))(outcomes)]

    logits, ranks, width = coverage(independent)
    assert 0.93 < logits < 0.97
    assert ranks >= 0.95
    assert width < 3
    assert coverage(correlated)[0] < 0.7
    assert 0.9 < coverage(correlated, clusters=judges)[0] < 0.97


def test_a_newcomer_with_one_draw_is_as_uncertain_as_the_model_says():
    battles = np.r_[FIRST, N], np.r_[SECOND, 0], np.r_[OUTCOME, 0.5]
    for options in {}, {"clusters": np.r_[JUDGES, 0]}:
        found = fit(*battles, **options)
        lead = np.eye(N + 1)[N] - np.eye(N + 1)[0]
        # One even game has the information 1/4.
        assert lead @ found.covariance @ lead == pytest.approx(4, rel=1e-3)
        assert np.transpose(found.rank_intervals())[N].tolist() == [0, N]


@pytest.mark.parametrize("games", [2, 5])
def test_intervals_cover_a_newcomer(games):
    rng, logits = np.random.default_rng(1), np.r_[LOGITS, 0.7]
    first, second = np.r_[FIRST, [N] * games], np.r_[SECOND, [2] * games]
    chances = expit(logits[first] - logits[second])
    outcomes = rng.binomial(2, chances, (400, len(first))) / 2
    found = jax.vmap(partial(fit, first, second, num_items=N + 1, prior=0.01))(outcomes)
    errors = abs(found.logits[:, N] - (logits[N] - logits.mean()))
    assert (errors < 1.96 * found.standard_errors[:, N]).mean() > 0.95


def test_implicit_derivatives():
    def params(outcome, covariates, prior, weight):
        found = fit(
            FIRST[:60],
            SECOND[:60],
            outcome,
            covariates=covariates,
            prior=prior,
            sample_weight=weight,
        )
        return jax.numpy.r_[found.logits, found.coefficients]

    with jax.enable_x64():
        point = (
            OUTCOME[:60].clip(0.1, 0.9),
            COVARIATES[:60, 1:] / 1000,
            0.5,
            WEIGHT[:60] + 1.0,
        )
        assert_derivatives(params, *point)


def test_a_ladder():
    rungs = np.arange(999).repeat(3)
    found = fit(rungs, rungs + 1, np.tile([1, 1, 0], 999))
    assert found.converged
    assert_allclose(found.logits, (499.5 - np.arange(1000)) * np.log(2), 0, 1e-3)


def test_a_link_that_rounding_hides_has_not_converged():
    for weight, converged in (1e-3, True), (1e-9, False):
        found = fit([0, 2, 1], [1, 3, 2], [0.3, 0.6, 0.8], sample_weight=[1, 1, weight])
        assert found.converged == converged


def test_with_a_prior_an_unbeaten_item_is_uncertain():
    found = fit([0, 1, 1], [1, 2, 2], [1, 1, 0], prior=0.01, num_items=4)
    assert found.logits.argmax() == 0
    assert np.transpose(found.rank_intervals()).tolist() == [[0, 3]] * 4


def test_past_the_limit_there_is_no_covariance(monkeypatch):
    monkeypatch.setattr("jaxperm._learning.logits.MOST_IN_COVARIANCE", 5)
    found = fit(*(a[:99] for a in BATTLES))
    expected = bradley_terry(
        *(a[:99] for a in (*BATTLES, COVARIATES[:, :0])), np.ones(99)
    )
    assert found.converged
    assert_allclose(found.logits, expected[0], atol=1e-5)
    assert found.covariance is found.standard_errors is None
    with pytest.raises(ValueError, match="no covariance"):
        found.rank_intervals()
    assert len(plot.leaderboard(found, ax=Figure().subplots()).get_yticks()) == N


def test_ratings_pickle_by_their_public_name():
    ratings = fit(FIRST.astype(str), SECOND.astype(str), OUTCOME)
    stored = pickle.dumps(ratings)
    assert b"_ratings" not in stored
    assert pickle.loads(stored).names == ratings.names
    assert_same(pickle.loads(stored), ratings, 0)


def test_the_plot_has_the_best_first_with_their_intervals():
    ratings = fit(*BATTLES)
    ax = plot.leaderboard(ratings, top=2, names="abcdef", ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["f", "e"]
    (low, _), (high, _) = ax.collections[0].get_segments()[0]
    assert_allclose(high - low, 2 * 1.96 * ratings.standard_errors[5], 1e-3)
    assert ax.child_axes[0].get_yticklabels()[0].get_text().startswith("1")


def test_the_home_advantage_in_baseball(data):
    games = pd.read_csv(data / "baseball1987.csv")
    played = games.home_wins + games.away_wins
    found = fit(
        games.home_team,
        games.away_team,
        games.home_wins / played,
        covariates=np.ones((42, 1)),
        sample_weight=played,
        robust=False,
    )
    contrast = np.subtract(
        *np.eye(8)[[*map(found.names.index, ["Milwaukee", "Baltimore"])]]
    )
    assert_allclose(
        [found.coefficients[0], found.standard_errors[7]], [0.3023, 0.1309], 0, 1e-4
    )
    lead, variance = contrast[:7] @ found.logits, contrast @ found.covariance @ contrast
    assert_allclose([lead, variance**0.5], [1.6196, 0.3474], 0, 1e-4)


def test_the_battles_of_language_models(data):
    table = pd.read_csv(data / "llmfao.csv.gz")
    outcome = table.winner.map({"left": 1, "tie": 0.5, "right": 0})
    for options, error in [
        ({"robust": False}, 0.1931),
        ({}, 0.1604),
        ({"clusters": table.prompt}, 0.2089),
    ]:
        found = fit(table.left, table.right, outcome, **options)
        best = found.names.index("GPT 4")
        assert_allclose(softmax(found.logits)[best], 0.04121787, 1e-5)
        assert_allclose(
            [found.logits[best], found.standard_errors[best]], [0.9909, error], 0, 1e-4
        )


A, B, DRAWS = [*"abc"], [*"bca"], [0.5] * 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fit(A, B, [0, 2, 1]), r"\[0, 1\], but is 2 in row 1"),
        (lambda: fit(A, B, [0, np.nan, 1]), "but is nan in row 1"),
        (lambda: fit(A, B, ["left", "tie", "tie"]), "holds text. It is 1 if"),
        (lambda: fit(A, B, [1]), "same length"),
        (lambda: fit(A, B[:2], DRAWS), "same shape"),
        (lambda: fit([0, 1], ["1", "0"], [1, 1], prior=1), "Only one of `first` and"),
        (lambda: fit([], [], []), "m ≥ 1"),
        (
            lambda: fit(A, ["b", None, "a"], DRAWS),
            "`second` has a missing name, in row 1",
        ),
        (lambda: fit(pd.Series(["a", "b", None]), B, DRAWS), "missing name, in row 2"),
        (lambda: fit(np.array([0, np.nan]), [1, 0], [1, 0]), "missing name, in row 1"),
        (lambda: fit(A, [*"bba"], DRAWS), "'b' meets itself, in row 1"),
        (lambda: fit(A, B, DRAWS, num_items=3), "need no `num_items`"),
        (
            lambda: fit([0], [3], [0.5], num_items=3),
            "item 3, but items run from 0 to 2",
        ),
        (lambda: fit([*"aac"], [*"bbd"], DRAWS), r"\['c', 'd'\] are never compared"),
        (lambda: fit(A, B, [1, 0.5, 0]), r"\['a'\] never lose to the rest.*`prior`"),
        (lambda: fit(A, B, DRAWS, clusters=["x"] * 3), "only one cluster, 'x'"),
        (lambda: fit(A, B, DRAWS, clusters=A, robust=False), "needs `robust=True`"),
        (lambda: fit(A, B, DRAWS, covariates=[1, 1, 1]), r"shape \(3, d\)"),
        (lambda: fit(A, B, DRAWS, covariates=[[np.nan]] * 3), "must be finite"),
        (lambda: fit(A, B, DRAWS).win_probability("a", ["b", "z"]), r"names \['z'\]"),
        (lambda: fit(A, B, DRAWS).win_probability("a", "b", [1]), "must have shapes"),
        (lambda: fit(A, B, DRAWS).rank_intervals(95), r"in \(0, 1\)"),
        (lambda: jax.jit(fit)(*BATTLES), "integers, with `num_items`"),
        (lambda: fit(pd.Series(A), B, pd.Series(DRAWS)[::-1]), "different orders"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (LOGITS[FIRST] ** 2 - LOGITS[SECOND] ** 2, r"\[1\] are already determined"),
        (np.zeros(M), r"\[1\] are already determined"),
        (np.full(M, 3.0), r"\[0, 1\] are already determined"),
        ((OUTCOME == 1) & (np.arange(M) < 50), r"\[1\] predict some outcomes"),
    ],
)
def test_a_covariate_with_no_best_coefficient_is_named(column, cause):
    with pytest.raises(ValueError, match=cause):
        fit(*BATTLES, covariates=np.c_[np.ones(M), column], sample_weight=WEIGHT)


def test_a_prior_does_not_excuse_a_covariate_that_the_items_determine():
    with pytest.raises(ValueError, match="already determined"):
        fit(*BATTLES, covariates=(LOGITS[FIRST] - LOGITS[SECOND])[:, None], prior=0.01)


@pytest.mark.parametrize("kind", ["year", "outlier", "heavy tail", "no weight"])
def test_awkward_covariates_keep_their_errors(kind):
    z = np.float32(OUTCOME + COVARIATES[:, 1] / 1000).astype(float)
    column = {
        "year": z.round() + 2020,
        "outlier": np.where(np.arange(M) == np.argmax(OUTCOME * WEIGHT), 99_999, z),
        "heavy tail": np.where((OUTCOME == 1) & (z > 2), 10 ** z.clip(max=4), z),
        "no weight": np.where(WEIGHT == 0, 1e30, z),
    }[kind]
    found = fit(*BATTLES, covariates=np.c_[np.ones(M), column], sample_weight=WEIGHT)
    plain = z if kind == "no weight" else column - 2020 * (kind == "year")
    params, _, covariance = bradley_terry(*BATTLES, np.c_[np.ones(M), plain], WEIGHT)
    assert found.converged
    assert_allclose(found.coefficients[1], params[-1], 1e-3)
    assert_allclose(found.standard_errors[-1], covariance[-1, -1] ** 0.5, 1e-3)
    assert_allclose(found.logits, params[:N], atol=1e-3)


def test_covariates_are_not_taken_in_another_order():
    frame = pd.DataFrame(COVARIATES, columns=["home", "length"])
    ratings = fit(*BATTLES, covariates=frame, sample_weight=WEIGHT)
    assert ratings.win_probability(0, 1, frame).shape == (M,)
    with pytest.raises(ValueError, match="different orders"):
        ratings.win_probability(0, 1, frame[["length", "home"]])


def test_under_jit_bad_data_gives_nan():
    traced = jax.jit(partial(fit, num_items=N))
    for battles in [
        (FIRST, FIRST, OUTCOME),
        (FIRST + 1, SECOND + 1, OUTCOME),
        (FIRST, SECOND, 2 * OUTCOME),
        (FIRST, SECOND, 1.0 * (FIRST > SECOND)),
    ]:
        found = traced(*battles)
        assert np.isnan(found.logits).all()
        assert not found.converged
        assert_array_equal(found.rank_intervals(), -1)
