import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from jax.test_util import check_grads

import jaxperm
from jaxperm import weighted_kendall, weights
from jaxperm._pairs import blocks
from tests.kernels.catalogue import WEIGHTS, N, assert_close, every_kind_of_weights
from tests.reference import orders as reference
from tests.strategies import scores


def definition(x, y, matrix, **options):
    return reference.gram(reference.weighted_kendall, x, y, weights=matrix, **options)


@given(x=scores(3, 37), y=scores(2, 37))
def test_every_algorithm_equals_the_dense_definition(weighted_algorithm, x64, x, y):
    make, matrix = every_kind_of_weights(37)["low rank"]
    gram = weighted_kendall(x, y, weights=make(), normalize=True)
    assert_close(gram, definition(x, y, matrix, normalize=True))


def test_every_algorithm_across_tiles(weighted_algorithm, rng):
    x = rng.permuted(np.tile(np.arange(70), (133, 1)), axis=1)
    x[::5] //= rng.integers(2, 50, (27, 1))
    make, matrix = every_kind_of_weights(70)["additive"]
    embedded = np.array([reference.weighted_embedding(r, matrix).ravel() for r in x])
    gram = weighted_kendall(x, weights=make())
    assert_close(gram, embedded @ embedded.T)
    np.testing.assert_array_equal(gram, gram.T)


def test_every_algorithm_under_vmap(weighted_algorithm, rng):
    x, y = rng.integers(0, 30, (2, 3, 41))
    u = rng.normal(size=(3, 41))

    def kernel(x, y, u):
        pair = weighted_kendall(x, y, weights=weights.multiplicative(u))
        return jnp.stack([pair, jaxperm.average_kendall(x, y)])

    expected = [
        [
            reference.weighted_kendall(a, b, np.outer(v, v)),
            reference.average_kendall(a, b),
        ]
        for a, b, v in zip(x, y, u, strict=True)
    ]
    assert_close(jax.jit(jax.vmap(kernel))(x, y, u), expected)


def test_every_algorithm_is_differentiable_in_the_weights(
    weighted_algorithm, quick_compiles, monkeypatch, rng
):
    monkeypatch.setattr(blocks, "_UNROLLED", 2)
    x, y = rng.integers(0, 12, (2, 35)), rng.integers(0, 99, (3, 35))

    @jax.jit
    def kernel(left, right):
        return weighted_kendall(
            x, y, weights=weights.low_rank(left, right), normalize=True
        )

    with jax.enable_x64():
        check_grads(kernel, tuple(rng.normal(size=(2, 35, 1))), order=2)


@pytest.mark.parametrize("kind", ["dense", "additive", "multiplicative"])
def test_weights_are_differentiable_pytrees(kind, quick_compiles, rng):
    x = rng.integers(0, 6, (3, N))
    with jax.enable_x64():
        kernel = jax.jit(lambda w: weighted_kendall(x, weights=w))
        check_grads(kernel, (WEIGHTS[kind][0](),), order=2)


@pytest.mark.parametrize("kind", WEIGHTS)
@given(x=scores(3, N))
def test_embedding(kind, x):
    make, matrix = WEIGHTS[kind]
    for descending, values in ((False, x), (True, -x)):
        embedded = jaxperm.weighted_kendall_embedding(x, make(), descending=descending)
        assert_close(
            embedded, [reference.weighted_embedding(v, matrix) for v in values]
        )
        flat = np.asarray(embedded, float).reshape(3, -1)
        assert_close(
            weighted_kendall(x, weights=make(), descending=descending), flat @ flat.T
        )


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


@pytest.mark.parametrize("weighted_algorithm", ["blocks", "halving"], indirect=True)
def test_float32_error_at_20000_items(weighted_algorithm, rng):
    """The bound that the manual states: 1e-5 of √(K(x, x) K(y, y))."""
    n = 20_000
    x = rng.normal(size=n).round(2)
    y = np.stack([x + rng.normal(size=n), -x + rng.normal(size=n)]).round(3)
    at = [np.searchsorted(np.sort(v), v) for v in (x, *y)]
    for u in (1 / np.arange(2, n + 2), rng.normal(size=n)):
        gram = weighted_kendall(x, y, weights=weights.multiplicative(u))
        assert gram.dtype == np.float32
        norm = (u @ u) ** 2 / 2
        for actual, other in zip(np.asarray(gram), at[1:], strict=True):
            both = u[at[0]] * u[other]
            expected = reference.dominance_sum(at[0], other, both, both)
            assert abs(actual - expected) < 1e-5 * min(norm, abs(both).sum() ** 2)


@pytest.mark.parametrize("weighted_algorithm", ["products", "blocks"], indirect=True)
def test_gradients_are_finite_once_nan_is_masked(weighted_algorithm):
    x = np.array([[0, 1, 2, 3], [1, 0, 3, 2], [0, np.nan, 1, 2], [1, 1, 1, 1]])

    def total(u, x):
        return jnp.nansum(
            weighted_kendall(x, weights=weights.multiplicative(u), normalize=True)
        )

    gradient = jax.grad(total)
    u = weights.hyperbolic(4)
    assert_close(gradient(u, x), gradient(u, x[:2]))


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
        (lambda: "top", TypeError, "`weights` must hold real"),
    ],
)
def test_bad_weights(make, error, message):
    with pytest.raises(error, match=message):
        weighted_kendall([1, 2, 3], weights=make())
    with pytest.raises(error, match=message):
        jaxperm.weighted_kendall_embedding([1, 2, 3], make())


@pytest.mark.parametrize("scale", [1e-11, 1e7, 1e10])
def test_normalising_takes_weights_of_any_scale(scale):
    def kernel(u):
        return weighted_kendall(
            [0, 1, 2], [0, 2, 1], weights=weights.multiplicative(u), normalize=True
        )

    u = jnp.array([3.0, 2.0, 1.0])
    value, gradient = jax.value_and_grad(kernel)(scale * u)
    assert_close(value, 36 / 49)
    assert_close(gradient * scale, jax.grad(kernel)(u))


def test_a_smoothed_diagonal_must_be_finite():
    with pytest.raises(ValueError, match="finite diagonal"):
        weighted_kendall([0, 1], weights=[[np.inf, 1], [1, 1]], smoothing=0.1)
