import jax
import numpy as np
import pytest
from scipy import stats

import jaxperm
from tests.reference import orders as reference
from tests.reference.rankings import all_rankings
from tests.registry.kernels import assert_close


@pytest.mark.slow
def test_spearman_agrees_with_scipy_at_a_large_odd_size(rng):
    x = (rng.normal(size=(3, 200_003)) + rng.normal(size=(1, 200_003))).round(3)
    expected = stats.spearmanr(x, axis=1).statistic
    assert_close(jaxperm.spearman(x), expected)
    assert_close(jaxperm.spearman(x[:2], x), expected[:2])


def test_position_kernel_over_several_steps(rng):
    x = np.argsort(np.arange(1001) + rng.normal(size=(71, 1001)), axis=1)
    expected = (x[:, None] == x[None]).sum(axis=-1)
    np.testing.assert_array_equal(jaxperm.position_kernel(x), expected)


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize("directed", [False, True])
def test_neighbours_in_the_shortest_tours(n, directed, quick_compiles):
    x, options = all_rankings(n), {"cyclic": True, "directed": directed}
    expected = reference.gram(reference.adjacency_kernel, x, **options)
    np.testing.assert_array_equal(jaxperm.adjacency_kernel(x, **options), expected)


def test_a_tie_has_no_neighbours(force):
    force(step_size=2)
    x = np.array([[0, 1, 2], [0, 0, 2], [2, 0, 1]])
    with pytest.raises(ValueError, match="`y` holds ties"):
        jaxperm.adjacency_kernel(x[0], x)
    expected = [[2, np.nan, 1], [np.nan] * 3, [1, np.nan, 2]]
    np.testing.assert_array_equal(jax.jit(jaxperm.adjacency_kernel)(x), expected)
