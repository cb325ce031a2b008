import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxperm
from tests.derivatives import assert_derivatives
from tests.reference import orders as reference
from tests.registry.kernels import DEFINITIONS, assert_close

pytestmark = pytest.mark.usefixtures("quick_compiles")


def test_known_values():
    assert jaxperm.kendall([1, 1, 2], [1, 2, 3]) == pytest.approx(0.81649658)
    x, y = [1.5, 0.1, 0, -4, 0], [0, 0, 0, 3, 0]
    assert jaxperm.kendall(x, y) == pytest.approx(-2 / 3)
    assert jaxperm.kendall(x, y, variant="a") == pytest.approx(-0.4)
    assert jaxperm.kendall_distance(x, y) == 5.25
    assert jaxperm.concordant_pairs([5, 4, 3, 2, 1], [4, 5, 1, 3, 2]) == 7
    assert np.isnan(jaxperm.kendall([1, 3], [1, np.nan]))
    assert np.isnan(jaxperm.kendall([1, np.nan], [1, 3]))


def test_ranks_of_grams_over_the_whole_group():
    group = np.array(list(itertools.permutations(range(5))))
    with jax.enable_x64():
        tau = np.asarray(jaxperm.kendall(group))
        others = [jaxperm.concordant_pairs(group), jaxperm.mallows(group, lam=1.0)]
    grams = [tau, *others, *((1 + tau) ** p for p in range(1, 5))]
    ranks = [np.linalg.matrix_rank(np.asarray(gram)) for gram in grams]
    assert ranks == [10, 11, 120, 11, 46, 96, 120]


def test_nothing_to_compare():
    assert np.isnan(jaxperm.kendall([1], [2]))
    assert np.isnan(jaxperm.kendall([1], [2], variant="a"))
    assert np.isnan(jaxperm.kendall([4, 4, 4], [1, 2, 3]))
    assert jaxperm.kendall_distance([1], [2]) == 0
    assert jaxperm.concordant_pairs([1], [2]) == 0


@pytest.mark.parametrize("n", [305, 65537, 77937])
def test_counts_do_not_wrap(n, request):
    if n == 77937:
        request.getfixturevalue("full_compiles")
    x = np.arange(n)
    np.testing.assert_array_equal(jaxperm.kendall(x, np.stack([x, -x])), [1, -1])


def test_distance_is_exact_before_it_is_rounded():
    x = np.arange(100_001)
    y = np.stack([x, x, -x])
    y[1, [7, 8]] = 8, 7
    expected = np.float32([0, 1, 100_001 * 50_000])
    np.testing.assert_array_equal(jaxperm.kendall_distance(x, y), expected)


def test_integer_counts_reach_the_limit_of_int32_and_refuse_beyond():
    x = np.arange(65536)
    assert jaxperm.concordant_pairs(x, x + 1) == 65536 * 65535 // 2
    x = np.arange(70_001)
    with pytest.raises(ValueError, match="x64"):
        jaxperm.discordant_pairs(x, -x)
    with jax.enable_x64():
        assert int(jaxperm.discordant_pairs(x, -x)) == 70_001 * 35_000


def test_agrees_with_scipy_on_tied_microarrays(data, full_compiles):
    x = np.load(data / "prostate_singh.npz")["X"][:5]
    expected = reference.gram(lambda a, b: stats.kendalltau(a, b).statistic, x)
    assert_close(jaxperm.kendall(x), expected)


def test_mallows_is_differentiable_in_lam(rng):
    x = rng.integers(0, 5, (4, 7))
    with jax.enable_x64():
        assert_derivatives(lambda lam: jaxperm.mallows(x, lam=lam), 0.3, order=2)
        slope = jax.jit(jax.grad(lambda lam: jaxperm.mallows(x, lam=lam).sum()))(0.0)
        assert float(slope) == -DEFINITIONS["distance"](x).sum()


def test_gradients_are_finite_once_nan_is_masked():
    def total(lam, x):
        return jnp.nansum(jaxperm.mallows(x, lam=lam))

    x = jnp.array([[0, 1, 2], [1, 0, 2], [0, jnp.nan, 1]])
    in_lam, in_data = jax.jit(jax.grad(total, (0, 1)))(0.5, x)
    assert in_lam == pytest.approx(-2 * np.exp(-0.5))
    np.testing.assert_array_equal(in_data, 0)


def test_extreme_lam():
    x = [[0, 1, 2], [1, 0, 2]]
    np.testing.assert_array_equal(jaxperm.mallows(x, lam=0), 1)
    np.testing.assert_array_equal(jaxperm.mallows(x, lam=np.inf), np.eye(2))
    assert np.isnan(jax.jit(jaxperm.mallows)(jnp.array(x), lam=-1.0)).all()


def test_a_new_lam_does_not_recompile(caplog):
    x = np.arange(22).reshape(2, 11)
    with jax.log_compiles():
        jaxperm.mallows(x, lam=0.1)
        assert "Compiling" in caplog.text
        caplog.clear()
        jaxperm.mallows(x + 1, lam=2)
    assert "Compiling" not in caplog.text
