from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from scipy import spatial, stats

import jaxperm
from tests.derivatives import assert_derivatives
from tests.reference import orders as reference
from tests.registry.kernels import DEFINITIONS, KERNELS, WEIGHTS, N, assert_close
from tests.strategies import permutations, scores, seeds

pytestmark = pytest.mark.usefixtures("quick_compiles")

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
# One function makes the signs, so a few of its users can try the second shape.
every_function_and_noise = pytest.mark.parametrize(
    ("label", "noise"),
    [(label, "uniform") for label in FUNCTIONS]
    + [(label, "logistic") for label in ("rank", "tau-b", "dense")],
)


def definition(label, x, **options):
    def inner(embed):
        embedded = np.array([embed(row, **options).ravel() for row in x])
        return embedded @ embedded.T

    def cosines(gram):
        return gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))

    if label in WEIGHTS:
        matrix, embed = WEIGHTS[label][1], reference.shared_weighted_embedding
        if label == "dense":
            matrix = np.triu(matrix) + np.triu(matrix, 1).T
            embed = reference.smooth_weighted_embedding
        return inner(partial(embed, weights=matrix))
    if label in ("rank", "spearman"):
        ranks = np.array([reference.smooth_ranks(row, **options) for row in x])
        return ranks if label == "rank" else np.corrcoef(ranks)
    score = inner(reference.smooth_signs) / 2
    distance = (np.add.outer(score.diagonal(), score.diagonal()) - 2 * score) / 4
    return {
        "tau-b": cosines(score),
        "tau-a": score / reference.num_pairs(x[0]),
        "distance": distance,
        "mallows": np.exp(-0.1 * distance),
    }[label]


def hard_definition(label, x):
    return stats.rankdata(x, axis=1) - 1 if label == "rank" else DEFINITIONS[label](x)


@pytest.mark.slow
@every_function_and_noise
@given(seed=seeds)
def test_equals_its_definition(label, noise, seed):
    x = np.random.default_rng(seed).normal(size=(M, N)).round(1).astype(np.float32)
    options = {"smoothing": 0.7, "noise": noise}
    assert_close(FUNCTIONS[label](x, **options), definition(label, x, **options))


@pytest.mark.slow
@pytest.mark.parametrize("label", SMOOTH)
@given(seed=seeds, renaming=permutations(N))
def test_is_a_symmetric_right_invariant_kernel(label, seed, renaming):
    x = np.random.default_rng(seed).normal(size=(M, N)).round(1).astype(np.float32)
    gram = np.asarray(SMOOTH[label](x, smoothing=0.7))
    np.testing.assert_array_equal(gram, gram.T)
    renamed = x[:, renaming]
    others = None if label in ("tau-a", "mallows", "dense") else renamed[::-1]
    expected = gram if others is None else gram[:, ::-1]
    assert_close(SMOOTH[label](renamed, others, smoothing=0.7), expected)
    if label != "distance":
        assert np.linalg.eigvalsh(gram.astype(float)).min() > -1e-5 * gram.max()


@pytest.mark.slow
@every_function
@given(x=scores(M, N))
def test_width_zero_gives_the_hard_result(label, x):
    assert_close(FUNCTIONS[label](x, smoothing=0.0), hard_definition(label, x))


@every_function_and_noise
def test_tends_to_the_hard_result(label, noise, rng):
    x = rng.normal(size=(M, N)).astype(np.float32)
    function, hard = (
        partial(FUNCTIONS[label], x, noise=noise),
        hard_definition(label, x),
    )
    assert abs(np.asarray(function(smoothing=1.0)) - hard).max() > 1e-2
    assert_close(function(smoothing=1e-5), hard)


def assert_finite_at_any_width_once_nan_is_masked(value_and_gradient, x):
    limits = np.finfo(x.dtype)
    x[0, :4], x[1, 0], x[2] = [np.inf, np.inf, -np.inf, 0.9 * limits.max], np.nan, 1
    for width in (0.0, float(limits.tiny) * 1e8, 1e-8, 1.0):
        result, (in_data, in_width) = value_and_gradient(x, width)
        assert np.isfinite(in_data).all()
        assert np.isfinite(in_width)
        assert np.isnan(result[1]).all()
        assert np.isfinite(result[0, 0])
    assert np.isnan(value_and_gradient(x, -1.0)[0]).all()


# Tau-a is a part of tau-b, and the distance a part of Mallows.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "noise", "order"),
    [
        ("rank", "logistic", 2),
        ("tau-b", "logistic", 2),  # Whose rounding is corrected by a derivative rule.
        ("mallows", "uniform", 1),
        ("spearman", "uniform", 1),
        ("dense", "uniform", 1),
        ("low rank", "uniform", 1),
    ],
)
def test_derivatives_in_the_data_and_the_width(label, noise, order, rng):
    def function(x, width):
        return FUNCTIONS[label](x, smoothing=width, noise=noise)

    x = rng.normal(size=(4, N))
    with jax.enable_x64():
        compiled = assert_derivatives(function, x, 0.7, order=order)
        assert_finite_at_any_width_once_nan_is_masked(compiled, x)


def test_gradients_are_finite_in_float32(rng):
    @jax.jit
    def value_and_gradient(x, width):
        def total(x, width):
            gram = jaxperm.kendall(x, smoothing=width)
            return jnp.nansum(gram), gram

        return jax.grad(total, (0, 1), has_aux=True)(x, width)[::-1]

    x = rng.normal(size=(4, N)).astype(np.float32)
    assert_finite_at_any_width_once_nan_is_masked(value_and_gradient, x)


@pytest.mark.slow
def test_derivatives_with_uniform_noise_across_windows(rng):
    def function(x, y, width):
        return jaxperm.kendall(x, y, smoothing=width)

    with jax.enable_x64():
        assert_derivatives(function, *rng.normal(size=(2, 2, 101)), 0.7)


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


@pytest.mark.slow
def test_gram_across_strips_and_windows(full_compiles, rng):
    x = rng.normal(size=(259, 100)).astype(np.float32)
    expected = definition("tau-b", x, smoothing=0.5, noise="uniform")
    kernel = partial(jaxperm.kendall, smoothing=0.5)
    assert_close(kernel(x), expected)
    assert_close(jax.vmap(kernel)(x[:3], x[3:6]), expected[:3, 3:6].diagonal())


def test_structured_weights_smooth_as_their_matrix_does(rng):
    x = rng.normal(size=(M, N)).astype(np.float32)
    make, matrix = WEIGHTS["additive"]
    kernel = partial(jaxperm.weighted_kendall, smoothing=0.5, weighting="interpolated")
    assert_close(kernel(x, weights=make(), descending=True), kernel(-x, weights=matrix))


@pytest.mark.slow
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
def test_a_shared_offset_costs_no_precision_whatever_the_padding(x):
    padded = np.append(x, np.zeros(1, x.dtype)).astype(x.dtype)
    ranks = jaxperm.rank(padded, smoothing=20, where=np.arange(4) < 3)
    np.testing.assert_array_equal(ranks, [0.125, 1, 1.875, np.nan])
    if x.dtype.kind in "iu" and x.itemsize == 8:  # Which even float64 would round.
        with jax.enable_x64():
            ranks = jaxperm.rank(padded, smoothing=20, where=np.arange(4) < 3)
        np.testing.assert_array_equal(ranks, [0.125, 1, 1.875, np.nan])


@pytest.mark.slow
def test_small_distances_survive_float32(full_compiles, rng):
    x = np.arange(6000, dtype=np.float32)
    swapped = np.concatenate([x[1::-1], x[2:]])
    others = np.stack([x[::-1], swapped])
    assert jaxperm.kendall_distance(others, x, smoothing=0.0)[1] == 1
    near = np.float32(rng.normal(size=2000) + 3e-4 * rng.normal(size=(4, 2000)))
    signs = np.array(
        [reference.smooth_signs(row, 1, "uniform").ravel() for row in near]
    )
    expected = spatial.distance.cdist(signs, signs, "sqeuclidean") / 8
    actual = jaxperm.kendall_distance(near, smoothing=1.0)
    np.testing.assert_allclose(actual, expected, rtol=1e-2)


@pytest.mark.slow
def test_shared_weights_train_the_top_of_every_row(rng):
    x = jnp.asarray(0.3 * rng.normal(size=(200, 12)))
    kernel = partial(
        jaxperm.weighted_kendall,
        weights=jaxperm.weights.top_k(4),
        smoothing=1.0,
        noise="logistic",
    )
    for normalize in (False, True):
        gram, pull = jax.vjp(partial(kernel, normalize=normalize), x)
        (gradient,) = pull(jnp.ones_like(gram))
        assert np.isfinite(gram).all()
        assert (np.abs(gradient).max(axis=1) > 1e-3).all()


def test_a_wide_smoothing_leaves_the_top_its_weight():
    options = {"smoothing": 1, "noise": "logistic", "normalize": True}
    kernel = partial(
        jaxperm.weighted_kendall, weights=jaxperm.weights.top_k(5), **options
    )
    value, slope = jax.value_and_grad(kernel)(np.linspace(0, 1, 50), np.arange(50))
    assert value == pytest.approx(0.116, abs=1e-3)
    assert abs(slope).max() > 1e-3


@pytest.mark.parametrize("width", [0.0, 0.7])
def test_shared_weights_against_their_definition(rng, width):
    x, (left, right) = rng.integers(0, 9, (3, 7)) / 4, rng.normal(size=(2, 7, 2))
    weights = jaxperm.weights.low_rank(left, right)
    kernel = partial(jaxperm.weighted_kendall, x, weights=weights)
    expected = kernel()
    if width:
        embed = reference.shared_weighted_embedding
        rows = [embed(row, left @ right.T, width, "logistic") for row in x]
        embedding = np.reshape(rows, (3, -1))
        expected = embedding @ embedding.T
    found = kernel(smoothing=width, noise="logistic")
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    with pytest.raises(ValueError, match="low_rank"):
        kernel(weights=np.eye(7), smoothing=width, weighting="shared")


@pytest.mark.parametrize("width", [0.0, 0.8])
def test_the_smoothed_matrix_gives_both_smoothed_models(width, rng):
    x, options = rng.normal(size=(4, 5)), {"smoothing": width, "descending": True}
    x[3, 0], f = np.nan, rng.normal(size=5)
    pi = np.asarray(jaxperm.permutation_matrix(x, **options))
    hats = 1 - abs(
        np.arange(5)[:, None] - np.asarray(jaxperm.rank(x, **options))[:, None]
    )
    assert_close(pi, np.maximum(hats, 0))
    assert_close(jaxperm.quantile_normalize(x, f, **options)[:3], f @ pi[:3])
    for formula in ("ab,ij,sai,sbj->s", "abc,ijk,sai,sbj,sck->s"):
        order = formula.index(",")
        params = jaxperm.learned_kendall.Params(
            *rng.normal(size=(2, *[5] * order)), 0.5
        )
        expected = np.einsum(formula, *params[:2], *[pi] * order) + 0.5
        assert_close(jaxperm.learned_kendall.predict(params, x, **options), expected)
    if not width:
        predict = partial(jaxperm.learned_kendall.predict, params, x.round())
        assert_close(predict(**options), predict(descending=True))
