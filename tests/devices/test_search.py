import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

from jaxperm import crosses
from tests.crosses.tables import table

pytestmark = pytest.mark.slow


def test_summed_and_shared_out_counts_equal_one_device(mesh, rng, force):
    # Rows that do not divide, a table small enough to sum, and crosses to sort.
    force(wide_table_cost=1)
    codes = rng.integers(0, [3000, 3, 2, 2, 2, 3], (4099, 6))
    y = codes[:, 0] % 5 + codes[:, 1] + codes[:, 2] > rng.integers(0, 7, 4099)
    options = {"objective": "joint", "initial": [1, 0]}
    split = crosses.search(codes, y, 4, mesh=mesh, **options)
    whole = crosses.search(codes, y, 4, **options)
    assert_array_equal(split.columns, whole.columns)
    assert_array_equal(split.auc, whole.auc)


@pytest.mark.parametrize("objective", ["heldout", "naive_bayes"])
def test_weighted_and_sharded_data_on_an_explicit_mesh(explicit_mesh, objective):
    codes, y, _ = table(0)
    options = {
        "objective": objective,
        "sample_weight": np.arange(len(y)) % 3,
        "candidates": [0, 1, 2],
    }
    rows = NamedSharding(explicit_mesh, P(explicit_mesh.axis_names))
    split = crosses.search(
        *jax.device_put((codes, y), rows), 2, mesh=explicit_mesh, **options
    )
    whole = crosses.search(codes, y, 2, **options)
    assert_array_equal(split.columns, whole.columns)
    assert_allclose(split.auc, whole.auc, 1e-7)
