"""Labels that are uncorrelated with every feature of the usual start."""

import itertools

import jax
import numpy as np
import pytest

from jaxperm import learned_kendall, suquan

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compiles")]

X = np.array([*itertools.permutations(range(4))], np.float32)


def test_learned_kendall_leaves_the_constant_score():
    y = abs(X[:, 0] - X[:, 1]) == 1
    result = learned_kendall.fit(X, y, method="alternating")
    assert result.converged
    np.testing.assert_array_equal(learned_kendall.predict(result.params, X) > 0, y)


def test_suquan_does_so_when_traced():
    y = np.isin(X[:, 0], [1, 2])
    result = jax.jit(lambda l2: suquan.fit(X, y, method="joint", l2=l2))(0.01)
    assert result.converged
    assert result.history[-1] < 0.9 * np.log(2)
