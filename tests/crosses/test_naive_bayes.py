import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxperm import crosses
from tests.crosses.tables import distributions, table
from tests.reference import crosses as reference

D, V = 5, 4
MASKS = np.array([*itertools.product([False, True], repeat=D)])


def bounds_of(counts, mask, **options):
    """Padded to the one shape that most tests here share."""
    p = np.pad(counts, [(0, 0), (0, 50 - D), (0, 6 - V)])
    p[:, D:] = 1
    return crosses.naive_bayes_auc(*p, np.pad(mask, (0, 50 - D)), **options)


@pytest.mark.slow
@settings(max_examples=10)
@given(distributions(D, V))
def test_auc_is_monotone_and_submodular(native_or_pure, counts):
    bounds = [bounds_of(counts, mask) for mask in MASKS]
    lower, upper = np.array(bounds).T
    assert np.all(upper - lower < 1e-5)
    values = lower.reshape([2] * D)
    for a in range(D):
        gain = np.diff(values, axis=a)
        assert gain.min() > -1e-5
        for b in range(a):
            assert np.diff(gain, axis=b).max() < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("grid_size", [3, 16, 4096])
@given(distributions(D, V), st.sampled_from(MASKS.tolist()))
def test_bounds_hold_the_exact_value(grid_size, counts, mask):
    for chosen in (mask, [True] * D):
        lower, upper = bounds_of(counts, chosen, grid_size=grid_size)
        exact = reference.naive_bayes_auc(*counts, np.flatnonzero(chosen))
        assert float(lower) - 1e-12 <= exact <= float(upper) + 1e-12


@pytest.mark.slow
def test_wide_columns(rng):
    p1, p0 = rng.dirichlet(np.full(90, 3), (2, 3)).astype(np.float32)
    lower, upper = crosses.naive_bayes_auc(p1, p0, grid_size=256)
    assert lower <= reference.naive_bayes_auc(p1, p0, range(3)) <= upper < lower + 1e-3


@pytest.mark.slow
def test_a_larger_grid_tightens_the_bounds(rng):
    p = rng.dirichlet(np.full(6, 30), (2, 50)).astype(np.float32)
    gaps = [np.diff(crosses.naive_bayes_auc(*p, grid_size=n)) for n in (3, 16, 4096)]
    assert gaps[0] > gaps[1] > 10 * gaps[2]


@pytest.mark.parametrize("concentration", [1, 30, 3000])
def test_default_grid_is_tight_on_many_columns(rng, concentration):
    p1, p0 = rng.dirichlet(np.full(6, concentration), (2, 50)).astype(np.float32)
    for count in (50, 12, 5, 7):
        lower, upper = crosses.naive_bayes_auc(p1, p0, np.arange(50) < count)
        assert 0 < upper - lower < 1e-3
    assert lower <= reference.naive_bayes_auc(p1, p0, range(7)) <= upper


def test_rare_levels_do_not_stretch_the_grid(rng):
    p = rng.dirichlet(np.full(6, 1e5), (2, 50)).astype(np.float32)
    p[..., 0] = [[1e-5], [1e-6]]
    lower, upper = crosses.naive_bayes_auc(*p)
    assert upper - lower < 1e-3


@pytest.mark.slow
def test_bounds_can_be_mapped_and_differentiated(rng):
    p = rng.integers(0, 9, (2, D, V)).astype(np.float32)
    p[0, -1, 0], step = 0, rng.normal(size=p.shape).astype(np.float32)

    @jax.jit
    @jax.vmap
    def with_slope(mask):
        def upper(p):
            return crosses.naive_bayes_auc(*p, mask, grid_size=16).upper

        return jax.jvp(upper, (p,), (step,))

    values, slopes = with_slope(MASKS)
    assert_allclose(values, [bounds_of(p, m, grid_size=16).upper for m in MASKS], 1e-5)
    assert np.isfinite(slopes).all()
    moved = [
        p + sign * 1e-6 * np.where(p > 0, step.astype(float), 0) for sign in (1, -1)
    ]
    ahead, behind = (reference.naive_bayes_auc(*q, [3, 4]) for q in moved)
    assert_allclose(slopes[3], (ahead - behind) / 2e-6, atol=1e-6)


def test_class_conditionals(x64):
    codes, y, _ = table(0)
    weights = np.arange(len(y)) % 3
    expected = reference.conditionals(codes.repeat(weights, 0), y.repeat(weights))
    expected = np.array([*expected]) / [[[weights @ y]], [[weights @ (1 - y)]]]
    assert_allclose(
        crosses.class_conditionals(codes, y, sample_weight=weights), expected, 1e-6
    )


def test_prior_smooths_as_the_likelihood_ratio_does_and_spares_the_padding():
    codes, y = np.array([[0], [0], [1], [1], [1]]), [1, 0, 0, 0, 0]
    (p1,), (p0,) = crosses.class_conditionals(codes, y, num_levels=3, prior=2)
    expected = crosses.log_likelihood_ratio([1, 0], [1, 3], prior=2)
    assert_allclose(np.log(p1[:2] / p0[:2]), expected, 1e-6)
    assert p1[2] == p0[2] == 0


def test_class_conditionals_under_jit():
    codes, y = np.array([[0, 0, -1], [1, 2, 0]]), np.array([0, 1])
    p1, _ = jax.jit(crosses.class_conditionals, static_argnames="num_levels")(
        codes, y, num_levels=2
    )
    np.testing.assert_equal(np.asarray(p1), [[0, 1], [np.nan] * 2, [np.nan] * 2])
    with pytest.raises(TypeError, match="`num_levels` is needed"):
        jax.jit(crosses.class_conditionals)(codes, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: crosses.class_conditionals([[0], [2**40]], [0, 1]), "limit"),
        (
            lambda: crosses.class_conditionals([[0], [2]], [0, 1], num_levels=2),
            "holds 2",
        ),
        (lambda: crosses.naive_bayes_auc([1, 2], [2, 1]), r"\(columns, levels\)"),
        (lambda: crosses.naive_bayes_auc([[1]], [[1]], [True] * 2), "mask of 1"),
        (lambda: crosses.naive_bayes_auc([[1]], [[1]], grid_size=10**9), "`grid_size`"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
