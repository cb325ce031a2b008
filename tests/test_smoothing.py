from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from jax.test_util import check_grads

import jaxperm
from tests.kernels.catalogue import KERNELS, WEIGHTS, N, assert_close
from tests.reference import orders as reference
from tests.strategies import permutations, scores, seeds

M = 5
SMOOTH = {
    label: KERNELS[label]
    for label in (
        "tau-b",
        "tau-a",
        "distance",
        "mallows",
        "spearman",
        "dense",
        "low rank",
    )
}
FUNCTIONS = {**SMOOTH, "rank": jaxperm.rank}
every_function = pytest.mark.parametrize("label", FUNCTIONS)
every_noise = pytest.mark.parametrize("noise", ["uniform", "logistic"])


def definition(label, x, **options):
    def inner(embed):
        embedded = np.array([embed(row, **options).ravel() for row in x])
        return embedded @ embedded.T

    def cosines(gram):
        return gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))

    if label in WEIGHTS:
        matrix = WEIGHTS[label][1]
        if label == "dense":
            matrix = np.triu(matrix) + np.triu(matrix, 1).T
        return inner(partial(reference.smooth_weighted_embedding, weights=matrix))
    ranks = np.array([reference.smooth_ranks(row, **options) for row in x])
    score = inner(reference.smooth_signs) / 2
    distance = (np.add.outer(score.diagonal(), score.diagonal()) - 2 * score) / 4
    return {
        "rank": ranks,
        "spearman": np.corrcoef(ranks),
        "tau-b": cosines(score),
        "tau-a": score / reference.num_pairs(x[0]),
        "distance": distance,
        "mallows": np.exp(-0.1 * distance),
    }[label]


@every_noise
@every_function
@given(seed=seeds)
def test_equals_its_definition(label, noise, seed):
    x = np.random.default_rng(seed).normal(size=(M, N)).round(1).astype(np.float32)
    options = {"smoothing": 0.7, "noise": noise}
    assert_close(FUNCTIONS[label](x, **options), definition(label, x, **options))


@pytest.mark.parametrize("label", SMOOTH)
@given(seed=seeds, renaming=permutations(N))
def test_is_a_symmetric_right_invariant_kernel(label, seed, renaming):
    x = np.random.default_rng(seed).normal(size=(M, N)).round(1).astype(np.float32)
    gram = np.asarray(SMOOTH[label](x, smoothing=0.7))
    np.testing.assert_array_equal(gram, gram.T)
    renamed = x[:, renaming]
    assert_close(SMOOTH[label](renamed, renamed[:2], smoothing=0.7), gram[:, :2])
    if label != "distance":
        assert np.linalg.eigvalsh(gram.astype(float)).min() > -1e-5 * gram.max()


@every_function
@given(x=scores(M, N))
def test_width_zero_gives_the_hard_result(label, x):
    assert_close(FUNCTIONS[label](x, smoothing=0.0), FUNCTIONS[label](x))


@every_noise
@every_function
def test_tends_to_the_hard_result(label, noise, rng):
    x = rng.normal(size=(M, N)).astype(np.float32)
    function, hard = partial(FUNCTIONS[label], x, noise=noise), FUNCTIONS[label](x)
    assert abs(function(smoothing=1.0) - hard).max() > 1e-2
    assert_close(function(smoothing=1e-5), hard)


@pytest.mark.parametrize(
    "label", ["rank", "tau-b", "mallows", "spearman", "dense", "low rank"]
)
def test_derivatives_in_the_data_and_the_width(label, quick_compiles, rng):
    with jax.enable_x64():
        function = jax.jit(
            lambda x, w: FUNCTIONS[label](x, smoothing=w, noise="logistic")
        )
        check_grads(function, (rng.normal(size=(2, N)), 0.7), order=2, eps=1e-6)


def test_derivatives_with_uniform_noise_across_windows(quick_compiles, rng):
    x, y = rng.normal(size=(2, 2, 101))
    with jax.enable_x64():
        function = jax.jit(lambda x, y, w: jaxperm.kendall(x, y, smoothing=w))
        check_grads(function, (x, y, 0.7), order=2, eps=1e-8, atol=1e-4, rtol=1e-4)


@every_function
def test_gradients_are_finite_at_any_width_once_nan_is_masked(
    label, quick_compiles, rng
):
    x = rng.normal(size=(4, N)).astype(np.float32)
    x[0, :4], x[1, 0], x[2] = [np.inf, np.inf, -np.inf, 3e38], np.nan, 1

    def total(x, width):
        result = FUNCTIONS[label](x, smoothing=width)
        return jnp.nansum(result), result

    gradient = jax.jit(jax.grad(total, (0, 1), has_aux=True))
    for width in (0.0, 1e-30, 1e-8, 1.0):
        (in_data, in_width), result = gradient(x, width)
        assert np.isfinite(in_data).all()
        assert np.isfinite(in_width)
        assert np.isnan(result[1]).all()
        assert np.isfinite(result[0, 0])
    assert np.isnan(gradient(x, -1.0)[1]).all()


def test_soft_ranks_keep_their_precision():
    x = np.float32([0.1, 0.9, 0.5])
    for width in (1e-8, 0.0, 0):
        np.testing.assert_array_equal(jaxperm.rank(x, smoothing=width), [0, 2, 1])
    for x in (1 + 1e-12 * np.array([0, 2, 1]), 2**60 + 2**10 * np.array([0, 2, 1])):
        np.testing.assert_array_equal(jaxperm.rank(x, smoothing=1e-13), [0, 2, 1])


def test_soft_ranks_with_options(rng):
    x = rng.integers(0, 50, (2, 3, 70)).astype(np.uint8)
    where = rng.random(x.shape) < 0.7
    expected = np.full(x.shape, np.nan)
    for row in np.ndindex(2, 3):
        expected[row][where[row]] = reference.smooth_ranks(
            50 - x[row][where[row]], 9, "uniform"
        )
    rank = partial(jaxperm.rank, smoothing=9, descending=True)
    assert_close(rank(x, where=where), expected)
    assert_close(jax.vmap(lambda x, where: rank(x, where=where))(x, where), expected)


def test_gram_across_strips_and_windows(rng):
    x = rng.normal(size=(259, 100)).astype(np.float32)
    expected = definition("tau-b", x, smoothing=0.5, noise="uniform")
    kernel = partial(jaxperm.kendall, smoothing=0.5)
    assert_close(kernel(x), expected)
    assert_close(jax.vmap(kernel)(x[:3], x[3:6]), expected[:3, 3:6].diagonal())


def test_structured_weights_smooth_as_their_matrix_does(rng):
    x = rng.normal(size=(M, N))
    make, matrix = WEIGHTS["additive"]
    kernel = partial(jaxperm.weighted_kendall, smoothing=0.5)
    assert_close(kernel(x, weights=make(), descending=True), kernel(-x, weights=matrix))


@pytest.mark.parametrize(
    "x",
    [
        1.7e9 + np.array([0.0, 10, 20]),
        np.int64(1.7e18) + np.array([0, 10, 20]),
        np.uint64(2**64 - 99) + np.uint64([0, 10, 20]),
        np.int32([-1_700_000_020, -1_700_000_010, -1_700_000_000]),
        np.array([0, 10, 20], ">f4"),
    ],
)
def test_a_shared_offset_costs_no_precision_whatever_the_padding(x64, x):
    padded = np.append(x, np.zeros(1, x.dtype)).astype(x.dtype)
    ranks = jaxperm.rank(padded, smoothing=20, where=np.arange(4) < 3)
    np.testing.assert_array_equal(ranks, [0.125, 1, 1.875, np.nan])


def test_small_distances_survive_float32(rng):
    x = np.arange(6000, dtype=np.float32)
    swapped = np.concatenate([x[1::-1], x[2:]])
    others = np.stack([x[::-1], swapped])
    assert jaxperm.kendall_distance(others, x, smoothing=0.0)[1] == 1
    near = np.float32(rng.normal(size=2000) + 3e-4 * rng.normal(size=(4, 2000)))
    signs = np.array(
        [reference.smooth_signs(row, 1, "uniform").ravel() for row in near]
    )
    expected = [((signs - row) ** 2).sum(axis=1) / 8 for row in signs]
    actual = jaxperm.kendall_distance(near, smoothing=1.0)
    np.testing.assert_allclose(actual, expected, rtol=1e-2)
