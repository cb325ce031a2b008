"""Each back end against the definitions, on every type and on awkward lengths."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxperm
from tests import paths
from tests.derivatives import assert_derivatives
from tests.reference import orders as reference

pytestmark = pytest.mark.usefixtures("quick_compiles")

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
# A vector holds 4 to 32 values, a word has 64 bits, and a sort 2,048 items in one go.
LENGTHS = [2, 3, 5, *(w + d for w in (8, 16, 32, 64, 256, 2048) for d in (-1, 0, 1))]


def rising_values(dtype):
    """The ends of a type's range, and neighbours that a narrower type would merge."""
    dtype = jnp.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = {low, low + 1, 0, 1, high // 2, high // 2 + 1, high - 1, high}
        return np.array(sorted(values), dtype)
    info = jnp.finfo(dtype)
    positive = [info.smallest_subnormal, info.tiny, 1, 1 + info.eps, info.max, np.inf]
    positive = np.array(positive, dtype)
    return np.concatenate([-positive[::-1], np.zeros(1, dtype), positive])


def tie_patterns(rng, n):
    """No ties, one, short and long groups, mostly zeros, and nothing but ties."""
    order = rng.permuted(np.tile(np.arange(n), (6, 1)), axis=1)
    rows = [order[0], order[1].clip(1), order[2] // 2, order[3] % 3]
    rows += [order[4].clip(2 * n // 3), 0 * order[5], np.arange(n), -np.arange(n)]
    return np.array(rows, np.float32)


def scores_and_sizes(x):
    """n_c - n_d, and the pairs that both samples order."""
    signs = np.sign(x[:, :, None] - x[:, None]).reshape(len(x), -1).astype(np.float32)
    return signs @ signs.T / 2, abs(signs) @ abs(signs).T / 2


@jax.jit
def counts(x):
    """As a Gram, a rectangle, and paired rows."""
    pairs = jaxperm.discordant_pairs
    return pairs(x), pairs(x[:3], x), jax.vmap(pairs)(x, x[::-1])


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_every_type_keeps_its_order(dtype, x64, backend, rng):
    values = rising_values(dtype)
    levels = rng.integers(0, len(values), (4, 37))
    x, ranks = values[levels], stats.rankdata(levels, axis=1) - 1
    tau = reference.gram(reference.kendall, levels)
    if dtype in FLOATS:
        x[:, ::2] = np.where(x[:, ::2] == 0, -x[:, ::2], x[:, ::2])
        x[3, 5] = ranks[3] = tau[3] = tau[:, 3] = np.nan
    assert_array_equal(jaxperm.rank(x, descending=True), 36 - ranks)
    assert_allclose(jaxperm.kendall(x), tau, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("n", LENGTHS)
def test_lengths_around_each_vector_width(n, native, rng):
    x = tie_patterns(rng, n)
    score, ordered = scores_and_sizes(x)
    discordant = (ordered - score) / 2
    expected = discordant, discordant[:3], np.fliplr(discordant).diagonal()
    u = rng.integers(0, 3, n).astype(float)
    embedded = np.array(
        [reference.weighted_embedding(r, np.outer(u, u)) for r in x[:5]]
    )
    weighted = np.tensordot(embedded, embedded, [(1, 2), (1, 2)])
    weights = jaxperm.weights.multiplicative(u)
    for name in paths.NATIVE:
        with paths.force(backend=name):
            assert_array_equal(jaxperm.rank(x), stats.rankdata(x, axis=1) - 1)
            for actual, wanted in zip(counts(x), expected, strict=True):
                assert_array_equal(actual, wanted)
            gram = jaxperm.weighted_kendall(x[:5], weights=weights)
            assert_allclose(gram, weighted, rtol=1e-6)


@pytest.mark.slow
def test_all_back_ends_agree(native, rng):
    x = tie_patterns(rng, 1001)
    results = []
    for name in paths.BACKENDS:
        with paths.force(backend=name):
            tau = jaxperm.kendall(x), jaxperm.kendall(x, variant="a")
            results.append((jaxperm.kendall_distance(x), np.array(tau)))
    for distance, tau in results[1:]:
        assert_array_equal(distance, results[0][0])
        # XLA may fuse the roundings of a quotient in its own way.
        assert_allclose(tau, results[0][1], rtol=3e-7)


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["uniform", "logistic"])
def test_smoothed_sums_equal_their_definitions(noise, backend, rng):
    x = rng.normal(size=(2, 2, 131)).round(1).astype(np.float32)
    grades, where = rng.integers(0, 4, x.shape), rng.random(x.shape) < 0.8
    options = {"smoothing": 0.7, "noise": noise, "where": where}
    ranks = np.asarray(jaxperm.rank(x, **options))
    losses = jaxperm.kendall_loss(x, grades, **options)
    for row in np.ndindex(x.shape[:2]):
        kept, found = x[row][where[row]], ranks[row][where[row]]
        assert_allclose(found, reference.smooth_ranks(kept, 0.7, noise), 2e-6, 1e-5)
        # Tied items stay exactly tied.
        assert len(set(found)) == len(set(kept))
        wanted = reference.kendall_loss(kept, grades[row][where[row]], 0.7, noise)
        assert_allclose(losses[row], wanted, rtol=2e-6)


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, 2])
def test_smoothed_derivatives_in_the_data_alone(order, native_or_pure, rng):
    grades, where = rng.integers(0, 4, (2, 19)), rng.random((2, 19)) < 0.8
    options = {"smoothing": 0.7, "noise": "logistic", "where": where}
    top = jaxperm.weights.additive(rng.random(19))

    def both(x):
        ranks = jnp.where(where, jaxperm.rank(x, **options), 0)
        loss = jaxperm.kendall_loss(x, grades, weights=top, descending=True, **options)
        return jnp.hstack([ranks / 19, loss[:, None]])

    with jax.enable_x64():
        assert_derivatives(both, rng.normal(size=(2, 19)), order=order)
