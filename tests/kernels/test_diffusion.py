import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm

from jaxperm import diffusion
from tests.reference import fourier as reference

BETAS = [0, 0.01, 0.5, 3, 40, 200]


def test_equals_the_matrix_exponential(x64, quick_compiles):
    group, laplacian = reference.group(5), reference.laplacian(5)
    for beta in BETAS:
        gram = np.asarray(diffusion(group, beta=beta))
        assert gram.dtype == (np.float64 if x64 else np.float32)
        tolerances = (
            {"rtol": 1e-11, "atol": 1e-15} if x64 else {"rtol": 1e-5, "atol": 1e-9}
        )
        assert_allclose(gram, expm(-beta * laplacian), **tolerances)
        assert_array_equal(gram, gram.T)
    assert_allclose(diffusion(group, beta=np.inf), 1 / len(group), rtol=1e-7)


@pytest.mark.slow
def test_tiny_values_keep_their_relative_precision(rng):
    x = np.vstack([np.arange(8), -np.arange(8), rng.normal(size=(299, 8))])
    places = reference.quotients(x, x[:37])
    for beta in (0.3, 2, 20):
        expected = reference.heat(8, beta, terms=100 + 10 * int(beta))[places]
        assert expected.min() < 1e-25 or beta > 1
        assert_allclose(diffusion(x, x[:37], beta=beta), expected, rtol=1e-5)


@pytest.mark.slow
def test_nine_items_follow_one_items_walk_on_a_path():
    """The item at the top walks on the path of positions, whatever the others do."""
    group = reference.group(9).astype(np.int8)
    heat = np.asarray(diffusion(group, group[0], beta=1.5), float)
    edges = np.diff(np.eye(9), axis=0)
    expected = expm(-1.5 * edges.T @ edges)[0]
    assert_allclose(np.bincount(group[:, 0], heat), expected, rtol=1e-5)


def test_known_values(quick_compiles):
    others = [[0, 1, 2, 3], [1, 0, 2, 3], [0, 2, 1, 3]]
    values = diffusion([0, 1, 2, 3], others, beta=0.5)
    assert_allclose(values, [0.317258, 0.141884, 0.136937], atol=1e-6)
    assert diffusion([7], beta=0.5) == 1


def test_derivatives_follow_the_heat_equation(quick_compiles, rng):
    group, laplacian = reference.group(4), reference.laplacian(4)
    cotangent = rng.normal(size=(24, 24))

    def total(beta):
        return (diffusion(group, beta=beta) * cotangent).sum()

    def derivatives(beta):
        return jax.jacfwd(total)(beta), *jax.jvp(jax.grad(total), (beta,), (1.0,))

    with jax.enable_x64():
        actual = np.transpose(jax.jit(jax.vmap(derivatives))(np.array(BETAS)))
    for beta, row in zip(BETAS, actual, strict=True):
        slope = -laplacian @ expm(-beta * laplacian)
        expected = np.tensordot([slope, slope, -laplacian @ slope], cotangent)
        assert_allclose(row, expected, atol=1e-11)


def test_nan_and_ties_stay_in_their_rows(quick_compiles):
    x = np.float32([[0, 1, 2], [1, 0, np.inf], [np.nan, np.nan, 1], [0.0, -0.0, 1]])
    expected = np.full((4, 4), np.nan)
    expected[:2, :2] = expm(-reference.laplacian(3))[np.ix_([0, 2], [0, 2])]
    assert_allclose(diffusion(x[:3], beta=1), expected[:3, :3], rtol=1e-5)

    def total(beta, x):
        gram = diffusion(x, beta=beta)
        return jnp.nansum(gram), gram

    gradient = jax.jit(jax.grad(total, (0, 1), has_aux=True))
    (in_beta, in_data), gram = gradient(1.0, x)
    assert_allclose(gram, expected, rtol=1e-5)
    assert in_beta < 0
    assert_array_equal(in_data, 0)
    for bad in (-1.0, np.nan):
        assert np.isnan(gradient(bad, x)[1]).all()


def test_wide_host_values_gain_no_ties_and_a_new_beta_does_not_recompile(
    quick_compiles, caplog
):
    x = 1 + 1e-12 * np.array([[0, 1], [1, 0]])
    with jax.log_compiles():
        assert_array_equal(diffusion(x, beta=0), np.eye(2))
        assert "Compiling" in caplog.text
        caplog.clear()
        assert_allclose(
            diffusion(x, beta=2.5), expm(-2.5 * reference.laplacian(2)), 1e-5
        )
    assert "Compiling" not in caplog.text


def test_has_the_shapes_of_inner():
    for shapes in [[(3,)], [(0, 3)], [(3,), (2, 3)], [(4, 3), (0, 3)]]:
        arrays = [np.zeros(shape, np.float32) for shape in shapes]
        expected = np.inner(arrays[0], arrays[-1]).shape
        assert jax.eval_shape(diffusion, *arrays, beta=1.0).shape == expected


@pytest.mark.parametrize(
    ("x", "y", "beta", "message"),
    [
        (np.arange(10), None, 1, "`x` must have at most 9 items"),
        (np.broadcast_to(0.0, (10**6, 10**6)), None, 1, "at most 9 items"),
        ([0, 1, 2], [0, 1, 1], 1, "`y` holds ties"),
        ([np.inf, 1, np.inf], None, 1, "`x` holds ties"),
        ([0, 1, 2], [0, 1], 1, "same number of items"),
        ([0, 1, 2], None, -1, "`beta` must not be negative"),
        ([0, 1, 2], None, [1, 2], "`beta` must be a scalar"),
    ],
)
def test_bad_input(x, y, beta, message):
    with pytest.raises(ValueError, match=message):
        diffusion(x, y, beta=beta)
