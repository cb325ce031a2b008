import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxperm
from jaxperm import fourier, measures
from jaxperm.fourier import spectral_kernel, spectrum
from tests.reference import fourier as reference
from tests.reference import orders
from tests.registry.kernels import assert_close

pytestmark = pytest.mark.usefixtures("quick_compiles")

GROUP = reference.group(5).astype(np.int32)
U = np.random.default_rng(0).normal(size=(5, 5))
KERNELS = {
    "concordant": jaxperm.concordant_pairs,
    "kendall": jaxperm.kendall,
    "mallows": partial(jaxperm.mallows, lam=0.5),
    "weighted": partial(jaxperm.weighted_kendall, weights=U),
    "average": jaxperm.average_kendall,
    "partial": jaxperm.partial_kendall,
    "position": partial(jaxperm.position_kernel, degree=2),
    "spearman": jaxperm.spearman,
    "diffusion": partial(jaxperm.diffusion, beta=0.5),
    "spectral": partial(spectral_kernel, blocks={(4, 1): U[:4] @ U[:4].T}),
}


def support(blocks):
    return [shape for shape, block in blocks.items() if np.abs(block).max() > 1e-3]


@pytest.fixture(params=["table", "matrices"])
def method(request, force):
    """Forces each way to evaluate `spectral_kernel` in turn."""
    force(spectral_by_table=request.param == "table")


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_bochner(kernel):
    blocks = [np.asarray(block, float) for block in spectrum(kernel, 5).values()]
    # Two columns at a time, which `spectrum` has compiled.
    gram = np.hstack([kernel(GROUP, y) for y in np.split(GROUP, 60)])
    tolerance = 1e-6 * np.abs(gram).sum(axis=0).max()
    for block in blocks:
        assert_allclose(block, block.T, atol=tolerance)
    eigenvalues = np.concatenate([np.linalg.eigvalsh(b).repeat(len(b)) for b in blocks])
    assert eigenvalues.min() > -tolerance
    assert_allclose(np.sort(eigenvalues), np.linalg.eigvalsh(gram), atol=tolerance)


def test_kendall_lives_on_two_partitions_and_mallows_on_all():
    assert support(spectrum(jaxperm.kendall, 5)) == [(4, 1), (3, 1, 1)]
    mallows = spectrum(KERNELS["mallows"], 5)
    assert all(np.linalg.eigvalsh(block).min() > 1e-3 for block in mallows.values())


def test_the_kronecker_square_splits_into_first_and_second_order():
    group = reference.group(5)
    pi = np.asarray(jaxperm.permutation_matrix(group))
    square = np.array([np.kron(matrix, matrix) for matrix in pi])
    same = np.eye(5, dtype=bool).ravel()
    assert not square[:, same][:, :, ~same].any()
    assert not square[:, ~same][:, :, same].any()
    assert_array_equal(square[:, same][:, :, same], pi)

    def multiplicities(matrices):
        # A character's transform is n!/d times the multiplicity, times the identity.
        blocks = fourier.transform(np.trace(matrices, axis1=1, axis2=2))
        counts = {shape: round(np.trace(b) / 120) for shape, b in blocks.items()}
        return {shape: count for shape, count in counts.items() if count}

    assert multiplicities(pi) == {(5,): 1, (4, 1): 1}
    second = multiplicities(square[:, ~same][:, :, ~same])
    assert second == {(5,): 1, (4, 1): 2, (3, 2): 1, (3, 1, 1): 1}


def test_spectrum_is_differentiable_in_what_the_kernel_closes_over():
    def total(beta):
        return spectrum(partial(jaxperm.diffusion, beta=beta), 3)[1, 1, 1][0, 0]

    # The sign is an eigenvector of the Laplacian, with eigenvalue 2(n - 1).
    value, slope = jax.jit(jax.value_and_grad(total))(0.25)
    assert_allclose([value, slope], np.exp(-1) * np.array([1, -4]), rtol=1e-5)


def test_spectrum_refuses_what_is_not_right_invariant():
    def kernel(x, y):
        return jnp.outer(x[:, 0], y[:, 0])

    with pytest.raises(ValueError, match="not right-invariant"):
        spectrum(kernel, 5)
    assert np.isnan(jax.jit(lambda: spectrum(kernel, 5))()[4, 1]).all()


@pytest.mark.slow
def test_spectral_kernel_undoes_spectrum(method, rng):
    """Shieh's measure is not symmetric, so a transposed block would show."""
    x, y = np.float32(rng.random((120, 5))), np.float32(rng.random((2, 5)))
    blocks = spectrum(partial(measures.shieh, weights=U), 5)
    del blocks[1, 1, 1, 1, 1]  # Which is zero.
    expected = orders.gram(reference.shieh, x, y, weights=U)
    assert_close(spectral_kernel(x, y, blocks=blocks), expected)
    assert_close(spectral_kernel(-x, -y, blocks=blocks, descending=True), expected)


@pytest.mark.slow
def test_spectral_kernel_of_itself_and_its_derivatives(method, rng):
    x = rng.random((6, 4))
    x[4, 0], x[5, 0] = np.nan, x[5, 1]
    square, change = rng.normal(size=(2, 3, 3))
    cotangent = rng.normal(size=(6, 6))

    @jax.jit
    def with_derivatives(x, block):
        def kernel(block):
            return spectral_kernel(x, blocks={(3, 1): block})

        backward = jax.grad(lambda b: jnp.nansum(kernel(b) * cotangent))(block)
        return *jax.jvp(kernel, (block,), (change,)), backward

    with jax.enable_x64():
        rho = np.asarray(fourier.irrep(reference.group(4), (3, 1))) * 3 / 24
        rho = rho[reference.quotients(x[:4], x[:4])]
        for block in (square, square @ square.T):
            gram, forward, backward = map(np.asarray, with_derivatives(x, block))
            assert_close(gram[:4, :4], np.tensordot(rho, block))
            assert_close(forward[:4, :4], np.tensordot(rho, change))
            assert_close(backward, np.tensordot(cotangent[:4, :4], rho))
    assert np.isnan(gram[4:]).all()
    assert_array_equal(gram, gram.T)


def test_spectral_kernel_beyond_the_size_of_a_table(rng):
    x, y = rng.permuted(np.tile(np.arange(20), (2, 3, 1)), axis=-1)
    y[0] = x[0]
    size = float(math.factorial(20))
    blocks = {(20,): [[size]], (19, 1): np.eye(19) * size / 19}
    paired = jax.vmap(partial(spectral_kernel, blocks=blocks))(x, y)
    assert_close(paired, (x == y).sum(axis=1))


def test_spectral_kernel_has_the_shapes_of_inner(method):
    kernel = partial(spectral_kernel, blocks={(2, 1): np.eye(2)})
    for shapes in [[(3,)], [(0, 3)], [(3,), (2, 3)], [(4, 3), (0, 3)]]:
        arrays = [np.zeros(shape, np.float32) for shape in shapes]
        expected = np.inner(arrays[0], arrays[-1]).shape
        assert jax.eval_shape(kernel, *arrays).shape == expected


@pytest.mark.parametrize(
    ("x", "blocks", "message"),
    [
        ([0, 1, 1], {(3,): [[1]]}, "`x` holds ties"),
        ([0, 1, 2], {(4,): [[1]]}, "must be a partition of 3"),
        ([0, 1, 2], {(3,): [[np.nan]]}, "must be finite"),
        ([0, 1, 2], {(3,): [[[1]]]}, "must be one matrix"),
        (np.arange(33), {(33,): [[1]]}, "at most 32 items"),
        (np.arange(30), {(27, 3): np.broadcast_to(0.0, (3625, 3625))}, "too large"),
    ],
)
def test_spectral_kernel_refuses(x, blocks, message):
    with pytest.raises(ValueError, match=message):
        spectral_kernel(x, blocks=blocks)


@pytest.mark.parametrize(
    ("kernel", "n", "error", "message"),
    [
        (jaxperm.kendall, 10, ValueError, "`n` must be at most 9"),
        (jaxperm.kendall, 0, ValueError, "`n` must be at least 1"),
        ("kendall", 3, TypeError, "`kernel` must be a function"),
        (lambda x, y: 1.0, 3, ValueError, r"`kernel` must give the \(6, 2\) Gram"),
    ],
)
def test_spectrum_refuses(kernel, n, error, message):
    with pytest.raises(error, match=message):
        spectrum(kernel, n)


def test_a_few_columns_at_a_time_give_the_same_kernel(rng, force):
    x, y = rng.normal(size=(2, 4, 5))
    blocks = {(3, 1, 1): rng.normal(size=(6, 6)), (3, 2): rng.normal(size=(5, 5))}
    force(spectral_by_table=True)
    expected = fourier.spectral_kernel(x, y, blocks=blocks)
    force(spectral_by_table=False, spectral_columns=2)
    found = fourier.spectral_kernel(x, y, blocks=blocks)
    np.testing.assert_allclose(found, expected, atol=1e-6)
