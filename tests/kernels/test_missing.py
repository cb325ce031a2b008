"""`missing=` on the kernels."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import jaxperm
from jaxperm import weights
from tests.derivatives import assert_derivatives
from tests.reference import orders as reference
from tests.registry.kernels import CASES, N, assert_close
from tests.strategies import with_holes

pytestmark = pytest.mark.usefixtures("quick_compiles")

NAN = np.nan
OMITTING = {
    "tau-b": (jaxperm.kendall, reference.kendall),
    "tau-a": (
        partial(jaxperm.kendall, variant="a"),
        partial(reference.kendall, variant="a"),
    ),
    "rho": (jaxperm.spearman, reference.spearman),
}
LAST = ["tau-b", "distance", "mallows", "spearman", "average", "dense", "additive"]


def holes(rng, m, n, levels=None, share=0.3):
    x = rng.normal(size=(m, n)) if levels is None else rng.integers(0, levels, (m, n))
    return np.where(rng.random((m, n)) < share, NAN, x)


@pytest.mark.slow
@pytest.mark.parametrize("label", OMITTING)
@given(x=with_holes(6, N), y=with_holes(4, N))
def test_omit_is_the_kernel_of_the_shared_items(label, native_or_pure, x, y):
    kernel, definition = OMITTING[label]
    for sides in ([x], [x, y]):
        expected = reference.gram(reference.omitting(definition), *sides)
        assert_close(kernel(*sides, missing="omit"), expected)


@pytest.mark.parametrize("method", ["kendall", "spearman"])
@pytest.mark.parametrize(("m", "n"), [(40, 12), (4, 3000)])
def test_omit_equals_pandas(method, m, n, rng):
    x = np.vstack([holes(rng, m, n), holes(rng, m, n, 5, 0.6)])
    expected = pd.DataFrame(x.T).corr(method).to_numpy()
    found = np.asarray(getattr(jaxperm, method)(x, missing="omit"))
    # pandas writes 1 on the diagonal of a Kendall matrix, even for a constant sample.
    between = ~np.eye(2 * m, dtype=bool)
    assert_close(found[between], expected[between])
    assert_array_equal(found, found.T)


@pytest.mark.slow
def test_omit_counts_exactly_past_int32(native_or_pure, rng, full_compiles):
    x = holes(rng, 3, 100_000, 40, 0.2)
    x[1] += 3 * np.nan_to_num(x[0])
    for method in ("kendall", "spearman"):
        found = getattr(jaxperm, method)(x, missing="omit")
        assert_close(found, pd.DataFrame(x.T).corr(method))


def test_omit_changes_nothing_in_complete_samples(rng):
    x = holes(rng, 6, N, 5, 0)
    for variant in "ab":
        kendall = partial(jaxperm.kendall, x, variant=variant)
        assert_array_equal(kendall(missing="omit"), kendall())


@pytest.mark.parametrize("kernel", [jaxperm.kendall, jaxperm.spearman])
def test_omit_is_not_positive_semidefinite(kernel):
    x = [[0, 1, NAN, NAN, 0, 1], [0, 1, 0, 1, NAN, NAN], [NAN, NAN, 0, 1, 1, 0]]
    assert_allclose(np.linalg.eigvalsh(kernel(x, missing="omit"))[0], -1, 1e-5)


def test_the_distance_is_no_metric_on_ties():
    d = jaxperm.kendall_distance([[0, 1], [0, 0], [1, 0]])
    assert d[0, 2] == 1 > d[0, 1] + d[1, 2] == 0.5


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [jaxperm.kendall, jaxperm.spearman])
def test_omit_needs_two_shared_items(kernel):
    kernel = partial(kernel, missing="omit")
    found = kernel([1, 2, NAN], [[NAN, 1, 2], [NAN] * 3, [2, 1, 0]])
    assert_array_equal(found, [NAN, NAN, -1])
    assert np.isnan(kernel([1.0]))
    assert kernel(np.zeros((0, 3)), np.zeros((2, 3))).shape == (0, 2)


@pytest.mark.slow
@pytest.mark.parametrize("label", LAST)
@given(x=with_holes(6, N), y=with_holes(4, N))
def test_last_ties_the_missing_items_after_all_others(label, x, y):
    case, descending = CASES[label], label != "distance"
    filled = [[reference.with_nan_last(row, descending) for row in v] for v in (x, y)]
    # Host float64 goes its own way.
    found = case.kernel(x, y.astype(float), missing="last", descending=descending)
    assert_close(found, case.definition(*map(np.array, filled)))


@pytest.mark.slow
@pytest.mark.parametrize("by_products", [False, True])
def test_interleave_is_the_distance_of_the_partial_kernel(by_products, force):
    force(partial_by_products=by_products)

    @given(x=with_holes(6, 5), y=with_holes(4, 5))
    def check(x, y):
        k = partial(reference.partial_kendall, missing="interleave")

        def definition(a, b):
            return 10 * (k(a, a) + k(b, b) - 2 * k(a, b)) / 4

        untied = (np.where(np.isnan(v), NAN, v.argsort().argsort()) for v in (x, y))
        a, b = map(np.float32, untied)
        distance = partial(jaxperm.kendall_distance, missing="interleave")
        assert_close(distance(a, b), reference.gram(definition, a, b))
        expected = reference.gram(reference.interleaved_distance, x)
        assert_close(distance(x, normalize=True), expected / 10)
        assert not distance(x, normalize=True).diagonal().any()
        found = jaxperm.mallows(x, lam=0.3, missing="interleave")
        assert_close(found, np.exp(-0.3 * expected))

    check()


def test_interleave_keeps_the_digits_of_long_samples_that_are_near(rng):
    x = np.where(rng.random(20_000) < 0.3, NAN, np.arange(20_000))
    swapped, (i, j) = x.copy(), np.flatnonzero(x >= 0)[:2]
    swapped[[i, j]] = x[[j, i]]
    found = jaxperm.kendall_distance(x, np.stack([x, swapped]), missing="interleave")
    assert_allclose(found, [0, 1], 1e-4)


SMOOTH = {"smoothing": 0.8, "noise": "logistic"}
smooth_signs = partial(reference.smooth_signs, **SMOOTH)


def smooth_score(x, y):
    return (smooth_signs(x) * smooth_signs(y)).sum() / 2


def smooth_rho(x, y):
    return np.corrcoef(*(smooth_signs(v).sum(axis=0) for v in (x, y)))[0, 1]


def far_last(function, **options):
    def definition(x, y):
        return function(*(np.nan_to_num(v, nan=1e3) for v in (x, y)), **options)

    return definition


def smooth_weighted(x, y):
    u = 1 / np.arange(2, len(x) + 2)
    embed = partial(reference.shared_weighted_embedding, weights=np.outer(u, u))
    return (embed(x, **SMOOTH) * embed(y, **SMOOTH)).sum()


def top_weighted(x, y, **options):
    u = weights.multiplicative(weights.hyperbolic(x.shape[-1]))
    return jaxperm.weighted_kendall(x, y, weights=u, **options)


smooth_tau = partial(reference.cosine, smooth_score)
SMOOTHED = {
    "tau-b, omit": (jaxperm.kendall, reference.omitting(smooth_tau)),
    "tau-a, omit": (
        partial(jaxperm.kendall, variant="a"),
        reference.omitting(lambda x, y: smooth_score(x, y) / reference.num_pairs(x)),
    ),
    "rho, omit": (jaxperm.spearman, reference.omitting(smooth_rho)),
    "weighted, last": (top_weighted, far_last(smooth_weighted)),
    "distance, interleave": (
        jaxperm.kendall_distance,
        partial(reference.interleaved_distance, among_ranked=smooth_signs),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("label", SMOOTHED)
@pytest.mark.sweep
def test_smoothing_gives_a_missing_item_a_gradient_of_zero(label, rng):
    kernel, definition = SMOOTHED[label]
    kernel = partial(kernel, missing=label.split()[-1], noise="logistic")
    x, y = holes(rng, 4, 7), holes(rng, 3, 7)
    x[0, 1:], x[1] = NAN, NAN

    def masked(x, y, width):
        gram = jnp.hstack([kernel(x, side, smoothing=width) for side in (None, y)])
        return jnp.where(jnp.isnan(gram), 7, gram)

    with np.errstate(invalid="ignore"):
        expected = reference.gram(definition, x, np.vstack([x, y]))
    with jax.enable_x64():
        evaluate = assert_derivatives(masked, x, y, 0.8)
        gram, (d_x, d_y, _) = evaluate(x, y, 0.8)
        assert_close(gram, np.nan_to_num(expected, nan=7))
        assert not d_x[np.isnan(x)].any()
        assert not d_y[np.isnan(y)].any()
        hard = evaluate(x, y, 0.0)[0][:, len(x) :]
        assert_close(hard, np.nan_to_num(np.asarray(kernel(x, y)), nan=7))


def test_smoothing_puts_a_missing_item_after_infinity():
    x, y = [0, np.inf, NAN], [0.0, 5.0, 9.0]
    assert jaxperm.kendall(x, y, missing="last", smoothing=1.0) == 1
    found = jaxperm.kendall(
        [-np.inf, 0, NAN], [5.0, 9, 0], missing="last", smoothing=1.0, descending=True
    )
    assert found == 1


@pytest.mark.slow
def test_padded_batches_compile_once(rng, compilations):
    kendall = partial(jaxperm.kendall, missing="omit", smoothing=0.5)
    gradient = jax.jit(jax.vmap(jax.grad(kendall)))
    x, y = rng.normal(size=(2, 3, 8)).astype(np.float32)

    def padded(lengths):
        return np.where(np.arange(8) < np.array(lengths)[:, None], x, NAN)

    gradient(padded([8, 8, 8]), y)
    compilations.clear()
    found = np.asarray(gradient(padded([5, 8, 3]), y))
    assert not compilations
    alone = jax.grad(partial(jaxperm.kendall, smoothing=0.5))(x[0, :5], y[0, :5])
    assert_allclose(found[0], np.pad(alone, (0, 3)), atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "missing"),
    [
        (jaxperm.kendall, "interleave"),
        (jaxperm.spearman, "drop"),
        (jaxperm.kendall_distance, "omit"),
        (partial(jaxperm.mallows, lam=1), "omit"),
        (partial(jaxperm.weighted_kendall, weights=np.eye(2)), "omit"),
        (jaxperm.average_kendall, None),
    ],
)
def test_an_unknown_meaning_is_refused(kernel, missing):
    with pytest.raises(
        ValueError, match="`missing` must be one of 'propagate', 'last'"
    ):
        kernel([1, 2], missing=missing)
