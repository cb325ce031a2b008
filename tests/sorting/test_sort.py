import jax
import numpy as np
import pytest

from jaxperm._inputs.orders import to_orders
from jaxperm._sorting.sort import sort

pytestmark = pytest.mark.usefixtures("quick_compiles")


def sorted_by(x, *fields, descending=False):
    orders = to_orders(x, descending=descending)
    return jax.jit(lambda orders: sort(orders, *fields))(orders)


@pytest.mark.parametrize("shape", [(600, 64), (1, 70_001)])
def test_large_sorts_are_stable_over_all_32_bits(shape, backend, rng):
    limits = np.iinfo(np.int32)
    keys = rng.integers(limits.min, limits.max, shape, np.int32, endpoint=True)
    keys[:, ::3] = rng.choice(
        [limits.min, -1, 0, 1, 2**15, 2**30, limits.max], keys[:, ::3].shape
    )
    np.testing.assert_array_equal(
        sorted_by(keys, "items")[0], np.argsort(keys, stable=True)
    )


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_missing_values_tie_last(dtype, descending, backend, rng):
    x = rng.choice([-np.inf, 0.1, 0.2, np.inf, np.nan, -np.nan], (2, 2500)).astype(
        dtype
    )
    items, first = sorted_by(
        x, "items", "group_start_by_position", descending=descending
    )
    expected = np.argsort(-x if descending else x, stable=True)
    np.testing.assert_array_equal(items, expected)
    np.testing.assert_array_equal(first[:, -1], (~np.isnan(x)).sum(axis=1))
