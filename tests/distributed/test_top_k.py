from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jaxperm
from jaxperm.distributed import gram_top_k
from tests.registry.calls import four_devices

pytestmark = pytest.mark.usefixtures("quick_compiles")

# Few values, so that many entries are equal. A constant row gives NaN.
X = np.random.default_rng(0).integers(0, 3, (14, 4)).astype(np.float32)
X[[2, 13]] = 1


def check(found, gram, k, own=False):
    for i, row in enumerate(np.asarray(gram, float)):
        others = [j for j in range(len(row)) if not (own and i == j)]
        others.sort(key=lambda j, row=row: (np.isnan(row[j]), -np.nan_to_num(row[j])))
        assert found.indices[i].tolist() == others[:k]
        assert_array_equal(found.values[i], row[others[:k]])


@pytest.mark.parametrize("k", [2, 13])
@pytest.mark.parametrize("way", ["plain", "mesh", "sparse"])
def test_partners_come_best_first(way, k):
    x = sparse.csr_array(X) if way == "sparse" else X
    mesh = four_devices() if way == "mesh" else None
    found = gram_top_k(jaxperm.kendall, x, k=k, block_size=5, mesh=mesh)
    check(found, jaxperm.kendall(X), k, own=True)


@pytest.mark.parametrize(
    "kernel",
    [
        jaxperm.concordant_pairs,
        lambda a, b: jnp.log(jaxperm.kendall(a, b).clip(0)),  # -inf, then NaN
        lambda a, b: 0.0 * jaxperm.kendall(a, b),  # 0 and -0
    ],
)
def test_two_sets_under_jit(kernel):
    found = jax.jit(partial(gram_top_k, kernel, k=14, block_size=5))(X[:7], X)
    check(found, kernel(X[:7], X), 14)


def test_values_are_differentiable():
    def of_blocks(lam):
        kernel = partial(jaxperm.mallows, lam=lam)
        return gram_top_k(kernel, X, X[:9], k=3, block_size=5).values.sum()

    def of_whole(lam):
        return jaxperm.mallows(X, X[:9], lam=lam).sort()[:, -3:].sum()

    assert_allclose(jax.grad(of_blocks)(0.3), jax.grad(of_whole)(0.3), 1e-5)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="`k` is 14, but each row has only 13"):
        gram_top_k(jaxperm.kendall, X, k=14)
    with pytest.raises(ValueError, match="takes no `mesh`"):
        gram_top_k(jaxperm.kendall, sparse.csr_array(X), k=1, mesh=four_devices())
    for x in (X, sparse.csr_array(X)):
        with pytest.raises(ValueError, match="not symmetric"):
            gram_top_k(lambda a, b: a[:, :1] - b[:, :1].T, x, k=1)
    with pytest.raises(ValueError, match="holds NaN"):
        gram_top_k(jaxperm.concordant_pairs, np.where(X > 1, np.nan, X), k=1)
