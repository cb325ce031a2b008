import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given

import jaxperm
from jaxperm import weighted_kendall, weights
from tests.derivatives import assert_derivatives
from tests.paths import SUMS
from tests.reference import orders as reference
from tests.registry.kernels import WEIGHTS, N, assert_close, every_kind_of_weights
from tests.strategies import scores, seeds

pytestmark = pytest.mark.usefixtures("quick_compiles")


def definition(x, y, matrix, **options):
    return reference.gram(reference.weighted_kendall, x, y, weights=matrix, **options)


@pytest.fixture
def short_unrolling(weighted_algorithm, force):
    if weighted_algorithm == "buckets":
        force(**SUMS["buckets"])


@jax.jit
@jax.vmap
def mapped_grams(x, y, left, right):
    gram = weighted_kendall(x, y, weights=weights.low_rank(left, right), normalize=True)
    return gram, jaxperm.average_kendall(x[0], y[0])


@pytest.mark.slow
@given(x=scores(2, 3, 21), y=scores(2, 2, 21), seed=seeds)
def test_every_algorithm_equals_the_definition_under_vmap(
    weighted_algorithm, short_unrolling, x, y, seed
):
    left, right = np.random.default_rng(seed).normal(size=(2, 2, 21, 2))
    with jax.enable_x64():
        grams, averages = jax.device_get(
            mapped_grams(x.astype(float), y.astype(float), left, right)
        )
    assert grams.dtype == averages.dtype == np.float64
    for i, matrix in enumerate(left @ right.mT):
        assert_close(grams[i], definition(x[i], y[i], matrix, normalize=True))
        assert_close(averages[i], reference.average_kendall(x[i, 0], y[i, 0]))


@pytest.mark.slow
def test_every_algorithm_across_tiles(weighted_algorithm, full_compiles, rng):
    x = rng.permuted(np.tile(np.arange(70), (133, 1)), axis=1)
    x[::5] //= rng.integers(2, 50, (27, 1))
    if weighted_algorithm == "halving":  # Whose tiles are single pairs.
        x = x[:7]
    make, matrix = every_kind_of_weights(70)["additive"]
    embedded = np.array([reference.weighted_embedding(r, matrix).ravel() for r in x])
    gram = weighted_kendall(x, weights=make())
    assert_close(gram, embedded @ embedded.T)
    np.testing.assert_array_equal(gram, gram.T)


@pytest.fixture(scope="module")
def long_samples():
    """x, two y, and for two u the exact sums and the scale of their errors."""
    rng, n = np.random.default_rng(0), 20_000
    x = rng.normal(size=n).round(2)
    y = np.stack([x + rng.normal(size=n), -x + rng.normal(size=n)]).round(3)
    own, *others = (np.searchsorted(np.sort(v), v) for v in (x, *y))
    cases = []
    for u in (1 / np.arange(2, n + 2), rng.normal(size=n)):
        both = u[own] * u[np.array(others)]
        sums = [
            reference.dominance_sum(own, other, g, g)
            for other, g in zip(others, both, strict=True)
        ]
        cases.append(
            (u, sums, np.minimum((u @ u) ** 2 / 2, abs(both).sum(axis=1) ** 2))
        )
    return x, y, cases


@pytest.mark.slow
@pytest.mark.parametrize(
    "weighted_algorithm", ["native", "buckets", "halving"], indirect=True
)
def test_float32_error_at_20000_items(weighted_algorithm, full_compiles, long_samples):
    """The bound that the manual states: 1e-5 of √(K(x, x) K(y, y))."""
    x, y, cases = long_samples
    for u, expected, scale in cases:
        gram = np.asarray(weighted_kendall(x, y, weights=weights.multiplicative(u)))
        assert gram.dtype == np.float32
        np.testing.assert_array_less(abs(gram - expected), 1e-5 * scale)


@pytest.mark.slow
@pytest.mark.parametrize(
    "weighted_algorithm", ["native", "products", "buckets"], indirect=True
)
def test_gradients_are_finite_once_nan_is_masked(weighted_algorithm):
    x = np.array([[0, 1, 2, 3], [1, 0, 3, 2], [0, np.nan, 1, 2], [1, 1, 1, 1]])

    def total(u, x):
        return jnp.nansum(
            weighted_kendall(x, weights=weights.multiplicative(u), normalize=True)
        )

    gradient, u = jax.jit(jax.grad(total)), weights.hyperbolic(4)
    # With every sample twice, each entry of the Gram comes four times.
    expected = np.asarray(gradient(u, x[[0, 1, 0, 1]])) / 4
    assert np.abs(expected).min() > 0
    assert_close(gradient(u, x), expected)


@pytest.mark.slow
def test_every_algorithm_is_differentiable_in_the_weights(
    weighted_algorithm, short_unrolling, rng
):
    x, y = rng.integers(0, 12, (2, 35)), rng.integers(0, 99, (3, 35))

    # Two have derivative rules of their own, and share their norms with `halving`.
    own_rule = weighted_algorithm in ("native", "buckets")
    order, normalize = (2, False) if own_rule else (1, True)

    def kernel(left, right):
        factors = weights.low_rank(left, right)
        return weighted_kendall(x, y, weights=factors, normalize=normalize)

    left, right = rng.normal(size=(2, 35, 1))
    with jax.enable_x64():
        gram, _ = assert_derivatives(kernel, left, right, order=order)(left, right)
    assert_close(gram, definition(x, y, left @ right.T, normalize=normalize))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dense", "additive", "multiplicative"])
def test_weights_are_differentiable_pytrees(kind, rng):
    x = rng.integers(0, 6, (3, N))
    with jax.enable_x64():
        assert_derivatives(lambda w: weighted_kendall(x, weights=w), WEIGHTS[kind][0]())


@pytest.mark.slow
@pytest.mark.parametrize("kind", WEIGHTS)
@given(x=scores(6, N))
def test_embedding(kind, x):
    make, matrix = WEIGHTS[kind]
    for descending, values in ((False, x), (True, -x)):
        embedded = jaxperm.weighted_kendall_embedding(x, make(), descending=descending)
        assert_close(
            embedded, [reference.weighted_embedding(v, matrix) for v in values]
        )
        flat = np.asarray(embedded, float).reshape(6, -1)
        # Each kind has its Gram checked among the properties, rising.
        if kind in ("dense", "top-k"):
            gram = weighted_kendall(x, weights=make(), descending=descending)
            assert_close(gram, flat @ flat.T)


def test_average_kendall_descends(rng):
    x = rng.integers(0, 6, (3, N)).astype(np.uint8)
    expected = reference.gram(reference.average_kendall, 9 - x)
    assert_close(jaxperm.average_kendall(x, descending=True), expected)


def test_only_the_upper_triangle_counts():
    x, matrix = [[0, 1, 1], [2, 0, 1]], np.arange(9.0).reshape(3, 3)
    littered = np.where(np.tri(3), np.nan, matrix)
    assert_close(weighted_kendall(x, weights=littered), definition(x, x, matrix))


def test_known_values():
    x, y = [5, 4, 3, 2, 1], [4, 5, 1, 3, 2]
    hyperbolic, logarithmic = weights.hyperbolic(5), weights.logarithmic(5)
    for given_weights, expected in [
        (np.ones((5, 5)), 7),
        (weights.top_k(3), 1),
        (weights.additive(hyperbolic), 2.23055556),
        (weights.multiplicative(hyperbolic), 0.03888889),
        (weights.additive(logarithmic), 9.22110216),
        (weights.multiplicative(logarithmic), 0.68099927),
    ]:
        assert float(weighted_kendall(x, y, weights=given_weights)) == pytest.approx(
            expected
        )
    assert float(jaxperm.average_kendall(x, y)) == pytest.approx(1.8)


def test_nothing_to_weigh():
    assert weighted_kendall([3], weights=weights.top_k(1)) == 0
    assert jaxperm.average_kendall([3]) == 0
    assert np.isnan(weighted_kendall([1, 2], weights=weights.top_k(1), normalize=True))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: weights.top_k(0), ValueError, "`k` must be at least 1"),
        (lambda: weights.top_k(4), ValueError, "`k` must lie in 1..3"),
        (lambda: weights.top_k(1.5), TypeError, "`k` must be an integer"),
        (lambda: weights.additive([1, 2]), ValueError, "each of the 3 positions"),
        (lambda: weights.multiplicative(np.eye(3)), ValueError, "`u` must be 1-dim"),
        (
            lambda: weights.multiplicative([1, np.nan, 1]),
            ValueError,
            "`u` must be finite",
        ),
        (lambda: weights.low_rank(np.eye(3), np.eye(2)), ValueError, "one shape"),
        (lambda: weights.low_rank(np.eye(4), np.eye(4)), ValueError, "each of the 3"),
        (lambda: weights.hyperbolic(3), ValueError, r"shape \(3, 3\).*multiplicative"),
        (lambda: np.full((3, 3), np.inf), ValueError, "`weights` must be finite"),
        (lambda: "top", TypeError, "`weights` must be an array, or come from"),
        (lambda: np.eye(3) * 1j, TypeError, "`weights` must hold real"),
    ],
)
def test_bad_weights(make, error, message):
    with pytest.raises(error, match=message):
        weighted_kendall([1, 2, 3], weights=make())
    with pytest.raises(error, match=message):
        jaxperm.weighted_kendall_embedding([1, 2, 3], make())


def test_a_smoothed_diagonal_must_be_finite():
    with pytest.raises(ValueError, match="finite diagonal"):
        weighted_kendall([0, 1], weights=[[np.inf, 1], [1, 1]], smoothing=0.1)


def test_norms_keep_their_digits_where_weights_nearly_cancel():
    u, x, y = np.float32([1, 0.5, -1.001]), [0, 0, 1], [0, 1, 2]
    tau = weighted_kendall(x, y, weights=weights.additive(u), normalize=True)
    matrix = np.add.outer(u, u).astype(float)
    assert_close(tau, definition([x], [y], matrix, normalize=True)[0, 0])


@pytest.mark.parametrize("n", [256, 257])
def test_norms_by_either_formula(n, rng):
    x, y = rng.integers(0, 50, (2, 2, n))
    left, right = rng.normal(size=(2, n, 2))
    gram = weighted_kendall(x, y, weights=weights.low_rank(left, right), normalize=True)
    assert_close(gram, definition(x, y, left @ right.T, normalize=True))


def test_normalising_takes_weights_of_any_scale():
    @jax.jit
    @jax.value_and_grad
    def kernel(u):
        return weighted_kendall(
            [0, 1, 2], [0, 2, 1], weights=weights.multiplicative(u), normalize=True
        )

    u = np.float32([3, 2, 1])
    for scale in (1e-11, 1e7, 1e10):
        value, gradient = kernel(scale * u)
        assert_close(value, 36 / 49)
        assert_close(gradient * scale, kernel(u)[1])
