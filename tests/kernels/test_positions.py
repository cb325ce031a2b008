import numpy as np
import pytest
from scipy import stats

import jaxperm
from tests.kernels.catalogue import assert_close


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
