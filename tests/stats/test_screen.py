"""`screen` against SciPy's rule on the whole matrix of p-values."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import jaxperm

pytestmark = pytest.mark.usefixtures("quick_compiles")

_rng = np.random.default_rng(0)
X = _rng.normal(size=(45, 60)) + _rng.normal(size=60) * _rng.uniform(-1, 1, (45, 1))
X[7] = 1


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("jaxperm.stats._screen._LONGEST_SIDE", 12)
    monkeypatch.setattr("jaxperm.stats._screen._STRETCH", 7)


def check(x, y=None, *, test="kendall", fdr=0.05, wrap=np.asarray, **options):
    steps = []
    found = jaxperm.stats.screen(
        wrap(x), y, test=test, fdr=fdr, callback=lambda *s: steps.append(s), **options
    )
    whole = jax.device_get(getattr(jaxperm.stats, f"{test}_test")(x, y, **options))
    tested = ~np.isnan(whole.pvalue)
    rows, columns = np.nonzero(np.triu(tested, 1) if y is None else tested)
    kept = stats.false_discovery_control(whole.pvalue[rows, columns]) <= fdr
    pairs = sorted(zip(found.rows, found.columns, strict=True))
    assert pairs == [*zip(rows[kept], columns[kept], strict=True)]
    assert found.num_tests == len(rows)
    assert_allclose(found.statistic, whole.statistic[found[:2]], atol=1e-6)
    assert_allclose(found.log_pvalue, whole.log_pvalue[found[:2]], 1e-4)
    assert (found.log_pvalue[1:] >= found.log_pvalue[:-1]).all()
    assert steps[-1][0] == steps[-1][1] > steps[0][0]
    return len(pairs), steps[-1][1]


@pytest.mark.parametrize("test", ["kendall", "spearman"])
@pytest.mark.parametrize("fdr", [0.005, 0.05, 0.9])
def test_it_keeps_what_scipy_does(test, fdr):
    kept, tried = check(X, test=test, fdr=fdr)
    assert 0 < kept < tried == 45 * 44 // 2


def test_two_sets_with_holes():
    x = np.where(X > 2, np.nan, X)
    assert check(x, x[:20], missing="omit")[0] > 20


def test_sparse_rows():
    assert check(np.where(X > 0.5, X, 0), wrap=sparse.csr_array)[0] > 0


def test_with_x64():
    with jax.enable_x64():
        assert check(X)[0] > 0


def test_too_many_candidates_take_a_second_pass(monkeypatch):
    monkeypatch.setattr("jaxperm.stats._screen._SPARE_CANDIDATES", 0)
    noise = np.random.default_rng(1).normal(size=X.shape)
    assert check(noise) == (0, 45 * 44)
    noise[-5:] = X[np.argsort(-X.std(axis=1))[:5]]
    kept, tried = check(noise)
    assert kept > 0
    assert tried == 45 * 44


def test_rows_with_no_p_value_give_nothing():
    found = jaxperm.stats.screen(np.ones((12, 60)))
    assert (len(found.rows), found.num_tests) == (0, 0)


@pytest.mark.parametrize("fdr", [0, 1, -0.1, np.nan, [0.1, 0.2]])
def test_a_bad_rate_is_refused(fdr):
    with pytest.raises(ValueError, match=r"`fdr` must be a number in \(0, 1\)"):
        jaxperm.stats.screen(X, fdr=fdr)
