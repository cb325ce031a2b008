"""A sparse matrix gives what the dense one does, a few rows at a time."""

from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jaxperm
from tests.reference import orders as reference

pytestmark = pytest.mark.usefixtures("quick_compiles")

_rng = np.random.default_rng(0)
X = _rng.integers(-2, 4, (11, 40)) * (_rng.random((11, 40)) < 0.3)
X[4] = 0
TAU = reference.gram(reference.kendall, X)


@pytest.fixture(autouse=True)
def short_strips(monkeypatch):
    monkeypatch.setattr("jaxperm._inputs.sparse._STRIP_BYTES", 4 * 40 * 4)
    toarray = sparse.csr_array.toarray

    def of_few_rows(self, **options):
        assert self.ndim == 1 or self.shape[0] <= 4
        return toarray(self, **options)

    monkeypatch.setattr(sparse.csr_array, "toarray", of_few_rows)


def untidy(x):
    """Every entry is stored as two that add up to it, and the columns fall."""
    m, n = x.shape
    data = np.stack([x[:, ::-1] - 1, np.ones_like(x)], axis=-1).ravel()
    columns = np.tile(np.arange(n)[::-1].repeat(2), m)
    return sparse.csr_array((data, columns, np.arange(m + 1) * 2 * n), x.shape)


@pytest.mark.parametrize(
    "make",
    [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.dok_array, untidy],
)
def test_every_format_gives_the_definition(make):
    matrix = make(X)
    stored = matrix.nnz
    assert_allclose(jaxperm.kendall(matrix), TAU, atol=1e-6)
    assert matrix.nnz == stored


@pytest.mark.parametrize(
    "function",
    [
        jaxperm.kendall_distance,
        partial(jaxperm.mallows, lam=0.01),
        jaxperm.spearman,
        jaxperm.stats.kendall_test,
        jaxperm.stats.spearman_test,
    ],
)
def test_every_function(function):
    assert_allclose(function(sparse.csr_array(X), X[:4]), function(X, X[:4]), atol=1e-5)


def test_one_sample_and_paired_rows():
    rows, paired = sparse.csr_array(X), partial(jaxperm.kendall, paired=True)
    for found, expected in [
        (jaxperm.kendall(X[2], rows), TAU[2]),
        (jaxperm.kendall(rows, sparse.coo_array(X[2])), TAU[2]),
        (jaxperm.kendall(sparse.coo_array(X[2]), X[3]), TAU[2, 3]),
        (paired(rows, X[::-1]), TAU[:, ::-1].diagonal()),
        (paired(rows, X[2]), TAU[2]),
        (jaxperm.kendall(rows[:0], rows), TAU[:0]),
    ]:
        assert found.shape == expected.shape
        assert_allclose(found, expected, atol=1e-6)


def test_wide_values_do_not_tie():
    for row in ([0, 2**53, 2**53 + 1], [0, 1, 1 + 1e-12]):
        assert_array_equal(jaxperm.kendall(sparse.csr_array([row]), [0, 1, 2]), [1])


def test_smoothing_and_tracing_are_refused():
    rows = sparse.csr_array(X)
    with pytest.raises(ValueError, match="no sparse matrix"):
        jaxperm.kendall(rows, smoothing=1.0)
    for traced in (partial(jaxperm.kendall, rows), lambda _: jaxperm.kendall(rows)):
        with pytest.raises(TypeError, match=r"sparse matrix.*outside `jit`"):
            jax.jit(traced)(X)
    with pytest.raises(ValueError, match="same number of items"):
        jaxperm.kendall(rows, rows[:, 1:])
