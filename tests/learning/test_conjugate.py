import jax
import jax.numpy as jnp
import numpy as np

from jaxperm._learning.conjugate import conjugate_gradients
from tests.derivatives import assert_derivatives


def test_it_solves_and_has_implicit_derivatives(rng):
    def solve(root, b):
        matrix = root @ root.T + jnp.eye(5)
        return conjugate_gradients(lambda v: matrix @ v, b, 1e-13)

    root, b = rng.normal(size=(5, 5)), rng.normal(size=5)
    with jax.enable_x64():
        at = assert_derivatives(solve, root, b, order=2)
        expected = np.linalg.solve(root @ root.T + np.eye(5), b)
        for scale in (1, 1e-200, 0):
            np.testing.assert_allclose(at(root, scale * b)[0], scale * expected)
