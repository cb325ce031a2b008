import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from jaxperm import partial_kendall
from tests.kernels.catalogue import PARTIAL, assert_close
from tests.reference import orders as reference
from tests.strategies import permutations, scores

nan = np.nan
both_paths = pytest.mark.parametrize(
    "weighted_algorithm", ["products", "blocks"], indirect=True
)


@both_paths
@pytest.mark.parametrize("missing", PARTIAL)
@given(x=scores(4, 5), unranked=arrays(bool, (4, 5)), renaming=permutations(5))
def test_equals_the_mean_over_completions(
    weighted_algorithm, missing, x, unranked, renaming
):
    x = np.where(unranked, np.float32(nan), x)
    expected = reference.gram(reference.partial_kendall, x, missing=missing)
    gram = np.asarray(partial_kendall(x, missing=missing))
    assert_close(gram, expected)
    np.testing.assert_array_equal(gram, gram.T)
    assert np.linalg.eigvalsh(gram.astype(float)).min() > -1e-6
    renamed = -x[:, renaming]
    turned = partial_kendall(renamed, renamed[:3], missing=missing, descending=True)
    assert_close(turned, expected[:, :3])


def expected_signs(x):
    ranked = ~np.isnan(x)
    signs = reference.signs(x).astype(float)
    lead = signs.sum(axis=1) / (ranked.sum() + 1)
    return signs + np.outer(lead, ~ranked) - np.outer(~ranked, lead)


def test_long_interleaving_rankings(x64, rng):
    x = (rng.normal(size=(4, 1501)) + rng.normal(size=1501)).round(2)
    x[rng.random(x.shape) < [[0], [0.3], [0.6], [0.99]]] = nan
    embedded = np.array([expected_signs(row).ravel() for row in x])
    expected = embedded @ embedded.T / (1501 * 1500)
    assert_close(partial_kendall(x, missing="interleave"), expected)
    paired = jax.vmap(lambda a, b: partial_kendall(a, b, missing="interleave"))
    assert_close(paired(x, x[::-1]), expected[:, ::-1].diagonal())


def test_known_values():
    x, y = [1, 2, nan, 3, nan], [nan, nan, 2, 1, nan]
    assert float(partial_kendall(x, y)) == pytest.approx(-0.2)
    assert float(partial_kendall(x, y, missing="interleave")) == pytest.approx(-7 / 60)
