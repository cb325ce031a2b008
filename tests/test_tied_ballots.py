"""A tied row has the probability of all its completions; and the errors of a fit."""

from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special

import jaxperm
from jaxperm.distributions import (
    Mallows,
    Mixture,
    PlackettLuce,
    fit_mallows,
    fit_mixture,
    fit_plackett_luce,
)
from tests.reference import rankings as reference

pytestmark = pytest.mark.usefixtures("quick_compiles")

_rng = np.random.default_rng(0)
ROWS = np.where(_rng.random((24, 5)) < 0.2, np.nan, _rng.integers(0, 3, (24, 5)))
ROWS[:3] = [[1] * 5, [0, 1, 2, 3, 4], [0, 0, 0, 0, 1]]
LOGITS, CENTER = np.array([1.0, -2, 0.5, 0, 4]), np.array([3, 0, 4, 1, 2])
AGREES = {
    missing: np.array(
        [
            reference.cost(
                reference.preferences(row[None], [1], missing),
                reference.all_rankings(5),
            )
            == 0
            for row in ROWS
        ]
    )
    for missing in ("last", "omit")
}


def of_logits(logits, missing="last"):
    return np.log(AGREES[missing] @ reference.plackett_luce(logits))


def of_lam(lam, center=CENTER):
    return np.log(AGREES["last"] @ reference.mallows(center, lam))


def slopes(function, point, step=1e-4):
    changes = step * np.eye(len(point))
    return np.transpose(
        [function(point + h) - function(point - h) for h in changes]
    ) / (2 * step)


@pytest.mark.parametrize("missing", ["last", "omit"])
def test_plackett_luce_and_its_gradient(missing):
    def log_prob(logits, x):
        return PlackettLuce(logits).log_prob(x, missing=missing)

    expected = partial(of_logits, missing=missing)
    assert_allclose(log_prob(LOGITS, ROWS), expected(LOGITS), 1e-6, 5e-6)
    by_row = jax.jit(jax.vmap(jax.grad(log_prob), (None, 0)))(LOGITS, ROWS)
    assert_allclose(by_row, slopes(expected, LOGITS), atol=2e-5)


def test_mallows_and_its_gradient():
    def log_prob(lam):
        return Mallows(CENTER, lam).log_prob(ROWS, missing="last")

    assert_allclose(log_prob(0.7), of_lam(0.7), atol=3e-6)
    assert_allclose(
        jax.jacrev(log_prob)(0.7), slopes(of_lam, np.array([0.7]))[:, 0], atol=1e-5
    )


def test_a_mixture():
    model = Mixture(np.log([0.3, 0.7]), PlackettLuce(np.stack([LOGITS, -LOGITS])))
    expected = np.log([0.3, 0.7] @ np.exp([of_logits(LOGITS), of_logits(-LOGITS)]))
    assert_allclose(model.log_prob(ROWS, missing="last"), expected, atol=1e-5)


def test_groups_of_hundreds():
    def by_quadrature(logits):
        def log_integrand(s):
            return s - np.exp(s) + np.log(-np.expm1(-np.exp(s + logits))).sum()

        grid = np.linspace(-30, 8, 20_000)
        values = np.array([*map(log_integrand, grid)])
        return values.max() + np.log(
            integrate.trapezoid(np.exp(values - values.max()), grid)
        )

    rng = np.random.default_rng(1)
    groups = [
        mean + spread * rng.normal(size=500)
        for mean in (-30, -3, 0, 3, 6, 9)
        for spread in (0, 3)
    ]
    groups = np.array(
        [*groups, *(np.r_[0, np.full(499, top)] for top in (4.0, 7.0, 10.0))]
    )
    found = PlackettLuce(np.pad(groups, [(0, 0), (0, 1)])).log_prob(
        np.arange(501) == 500
    )
    assert_allclose(found, [*map(by_quadrature, groups)], 2e-6, 1e-5)
    equal = PlackettLuce(np.zeros(900)).log_prob(np.arange(900) // 300)
    assert_allclose(equal, 3 * special.gammaln(301) - special.gammaln(901), 2e-6)


def test_huge_logits_keep_a_gradient():
    def log_prob(logits):
        return PlackettLuce(logits).log_prob([0, 0, 1])

    value, gradient = jax.value_and_grad(log_prob)(np.float32([-1e20, 1e20, 0]))
    assert_allclose([value / 1e20, *gradient], [-1, 1, 0, -1], atol=1e-5)


@pytest.mark.parametrize("missing", ["last", "omit"])
def test_the_best_logits_and_their_covariance(missing):
    weight = np.arange(24) % 3

    def loss(logits):
        return logits @ logits / 4 - weight @ of_logits(logits, missing)

    options = {"missing": missing, "sample_weight": weight, "prior": 0.5}
    fit, best = fit_plackett_luce(ROWS, **options), optimize.minimize(loss, np.zeros(5))
    assert fit.converged
    assert fit.num_steps < 10
    assert_allclose(fit.params.logits, best.x, atol=1e-4)
    assert_allclose(fit.history[-1], best.fun / weight.sum(), 1e-5)
    hessian, centre = slopes(partial(slopes, loss), best.x, 1e-3), np.eye(5) - 1 / 5
    expected = centre @ np.linalg.inv(hessian) @ centre
    assert_allclose(fit.params.covariance(ROWS, **options), expected, atol=1e-4)


def test_the_best_mallows_model():
    fit = fit_mallows(ROWS, missing="last")
    p = reference.preferences(ROWS, np.ones(24))
    center = np.asarray(fit.params.center)
    assert (
        reference.cost(p, center) == reference.cost(p, reference.all_rankings(5)).min()
    )
    best = optimize.minimize_scalar(lambda lam: -of_lam(lam, center).mean(), (0, 1))
    assert_allclose([fit.params.lam, fit.history[-1]], [best.x, best.fun], 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["mallows", "plackett_luce"])
def test_mixtures_find_blocs_in_grades(family):
    key, truth = jax.random.key(0), np.stack([CENTER, 4 - CENTER])
    x = (
        np.asarray(
            Mixture(np.log([0.7, 0.3]), Mallows(truth, np.full(2, 1.5))).sample(
                key, 2000
            )
        )
        // 2
    )
    fit = fit_mixture(x, 2, family=family, key=key, num_starts=3)
    assert fit.converged
    assert_allclose(np.exp(fit.params.log_weights), [0.7, 0.3], atol=0.04)
    assert_allclose(fit.history[-1], -fit.params.log_prob(x).mean(), 1e-5)


def test_ties_for_last_among_the_items_that_took_part():
    n = np.nan
    x = [[0, 1, n], [1, 0, n], [n, 0, 1], [n, 1, 0], [0, 1, 1], [0, 1, 1]]
    logits = fit_plackett_luce(x, missing="omit").params.logits
    assert_allclose(logits, [1.060, -0.298, -0.762], atol=1e-3)


def test_many_parts_give_what_one_does(monkeypatch):
    expected = fit_plackett_luce(ROWS, missing="last").params.logits
    monkeypatch.setattr("jaxperm.distributions._races._ENTRIES_IN_A_PART", 25)
    found = fit_plackett_luce(ROWS[1:], missing="last").params.logits
    assert_allclose(found, expected, atol=1e-5)


def test_a_ladder_of_dense_rows():
    x = np.full((999, 2, 1000), np.nan, np.float32)
    rungs = np.arange(999)
    x[rungs, :, rungs], x[rungs, :, rungs + 1] = [0, 1], [1, 0]
    fit = fit_plackett_luce(
        x.reshape(-1, 1000), missing="omit", sample_weight=np.tile([2, 1], 999)
    )
    assert_allclose(np.diff(fit.params.logits), -np.log(2), 0, 1e-3)


def test_the_errors_of_the_nascar_drivers(data):
    races = np.loadtxt(
        data / "nascar2002_orderings.csv", int, delimiter=",", skiprows=1
    )
    x = np.asarray(jaxperm.from_ordering(races - 1, 87))[:, :83]
    names = (data / "nascar2002_drivers.txt").read_text().splitlines()
    model = fit_plackett_luce(x, missing="omit").params
    drivers = [*map(names.index, ["PJ Jones", "Scott Pruett", "Mark Martin"])]
    contrasts = np.eye(83)[drivers] - np.eye(83)[names.index("Austin Cameron")]
    variances = contrasts @ model.covariance(x, missing="omit") @ contrasts.T
    assert_allclose(contrasts @ model.logits, [4.148, 3.616, 2.076], atol=1e-3)
    assert_allclose(np.sqrt(variances.diagonal()), [1.568, 1.525, 1.053], atol=1e-3)


@pytest.mark.sweep
def test_every_preflib_file_fits(data):
    files = sorted((data / "preflib").iterdir())
    assert any(path.suffix == ".toi" for path in files)
    for path in files:
        ranks, counts, _ = jaxperm.datasets.read_preflib(path)
        options = {"missing": "last", "sample_weight": counts}
        fits = (
            fit_plackett_luce(ranks, prior=0.01, **options),
            fit_mallows(ranks, **options),
        )
        assert fits[0].converged, path.name
        flat = PlackettLuce(np.zeros(ranks.shape[1])).log_prob(ranks, missing="last")
        for fit in fits:
            assert 0 < fit.history[-1] < -np.average(flat, weights=counts), path.name
