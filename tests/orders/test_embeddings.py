import jax
import numpy as np
import pytest
from hypothesis import given

import jaxperm
from tests.reference import orders as reference
from tests.strategies import scores

pytestmark = pytest.mark.usefixtures("quick_compiles")

every_embedding = pytest.mark.parametrize(
    ("embed", "definition"),
    [
        (jaxperm.permutation_matrix, reference.permutation_matrix),
        (jaxperm.kendall_embedding, reference.before),
    ],
)


@every_embedding
@given(x=scores(3, 8))
def test_equals_its_definition(embed, definition, x):
    np.testing.assert_allclose(embed(x), [definition(row) for row in x], atol=1e-7)
    np.testing.assert_allclose(
        embed(x[0], descending=True), definition(-x[0]), atol=1e-7
    )


@pytest.mark.parametrize("weights", [None, "top_k", jaxperm.weights.top_k])
def test_what_is_no_weights_is_told_where_to_get_them(weights):
    with pytest.raises(TypeError, match=r"`weights` must .*top_k\(3\)"):
        jaxperm.weighted_kendall_embedding([0, 1], weights)


@every_embedding
def test_nan_fills_its_own_sample(embed, definition):
    x = np.array([[2, 1, 2], [0, np.nan, 1]])
    matrices = jax.jit(jax.vmap(embed))(x)
    np.testing.assert_array_equal(matrices[0], definition(x[0]))
    assert np.isnan(matrices[1]).all()
