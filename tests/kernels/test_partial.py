from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from jaxperm import partial_kendall
from tests.reference import orders as reference
from tests.registry.kernels import PARTIAL, assert_close
from tests.strategies import permutations, scores

pytestmark = pytest.mark.usefixtures("quick_compiles")

nan = np.nan
both_paths = pytest.mark.parametrize("by_products", [True, False])


@pytest.fixture
def _path(missing, by_products, force):
    if missing == "interleave":
        force(partial_by_products=by_products)
    elif by_products:
        force(backend="jax", count="signs")


@pytest.mark.slow
@both_paths
@pytest.mark.usefixtures("_path")
@pytest.mark.parametrize("missing", PARTIAL)
@given(x=scores(4, 5), unranked=arrays(bool, (4, 5)), renaming=permutations(5))
def test_equals_the_mean_over_completions(by_products, missing, x, unranked, renaming):
    x = np.where(unranked, np.float32(nan), x)
    expected = reference.gram(reference.partial_kendall, x, missing=missing)
    gram = np.asarray(partial_kendall(x, missing=missing))
    assert_close(gram, expected)
    np.testing.assert_array_equal(gram, gram.T)
    assert np.linalg.eigvalsh(gram.astype(float)).min() > -1e-6
    renamed = -x[:, renaming]
    turned = partial(partial_kendall, missing=missing, descending=True)
    assert_close(turned(renamed), expected)
    # Each of these compiles, so the four cases share them out.
    if (by_products, missing) == (True, "last"):
        assert_close(turned(renamed, renamed[:3]), expected[:, :3])
    if (by_products, missing) == (False, "interleave"):
        with jax.enable_x64():
            paired = jax.vmap(turned)(renamed.astype(float), renamed[::-1])
        assert_close(paired, expected[:, ::-1].diagonal())


def expected_signs(x):
    ranked = ~np.isnan(x)
    signs = reference.signs(x).astype(float)
    lead = signs.sum(axis=1) / (ranked.sum() + 1)
    return signs + np.outer(lead, ~ranked) - np.outer(~ranked, lead)


def test_long_interleaving_rankings(full_compiles, rng):
    x = (rng.normal(size=(4, 1501)) + rng.normal(size=1501)).round(2)
    x[rng.random(x.shape) < [[0], [0.3], [0.6], [0.99]]] = nan
    embedded = np.array([expected_signs(row).ravel() for row in x])
    expected = embedded @ embedded.T / (1501 * 1500)
    assert_close(partial_kendall(x, x[:3], missing="interleave"), expected[:, :3])


def test_known_values():
    x, y = [1, 2, nan, 3, nan], [nan, nan, 2, 1, nan]
    assert float(partial_kendall(x, y)) == pytest.approx(-0.2)
    assert float(partial_kendall(x, y, missing="interleave")) == pytest.approx(-7 / 60)
