import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxperm
from jaxperm import distributed


def one_way(a, b):
    return jnp.subtract.outer(a[:, 0], b[:, 1])


def test_an_asymmetric_kernel_is_not_mirrored(mesh, rng):
    x = rng.random((8, 2), np.float32)

    def product(x):
        return distributed.gram_matvec(one_way, x, v=np.ones(8), block_size=4)

    for call in (
        product,
        lambda x: distributed.gram(one_way, x, mesh=mesh),
        lambda x: distributed.write_gram(
            one_way, x, out=np.empty((8, 8)), block_size=4
        ),
    ):
        with pytest.raises(ValueError, match="not symmetric"):
            call(x)
    assert np.isnan(jax.jit(product)(x)).all()
    np.testing.assert_array_equal(
        distributed.gram(one_way, x, x, mesh=mesh), one_way(x, x)
    )


def test_a_kernel_on_values_sees_their_offset(rng):
    def of_fits(a, b):
        return jnp.inner(*map(jaxperm.isotonic_regression, (a, b)))

    x = np.sort(1000 + rng.normal(size=(3, 4)))
    product = distributed.gram_matvec(of_fits, x, v=np.ones(3))
    np.testing.assert_allclose(product, (x @ x.T).sum(axis=1), 1e-5)
