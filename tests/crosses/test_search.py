import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxperm import crosses
from jaxperm.crosses._search import counting, naive_bayes
from tests.crosses.tables import LEVELS, ROWS, XOR, table
from tests.reference import crosses as reference

D = len(LEVELS)
SEEDS = st.integers(0, 999)
NARROW = [0, 1, 2, 3, 5]


def objective_of(name, codes, y, folds):
    """The reference set function, and the options that give it."""
    if name == "naive_bayes":
        p1, p0 = (
            [p[:n] for p, n in zip(side, LEVELS, strict=True)]
            for side in reference.conditionals(codes, y)
        )
        return functools.partial(reference.naive_bayes_auc, p1, p0), {}
    if name == "joint":
        return functools.partial(reference.cross_auc, codes, y), {}
    value = functools.partial(reference.cross_auc, codes, y, folds=folds, prior=2)
    return value, {"folds": folds}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["joint", "heldout", "naive_bayes"])
@settings(max_examples=2)
@given(SEEDS)
def test_searches_match_brute_force(name, seed):
    codes, y, folds = table(seed)
    value, options = objective_of(name, codes, y, folds)
    stops = name == "heldout"
    _, values = reference.greedy(value, D, 3, 1e-6 if stops else -1)
    found = crosses.search(codes, y, 3, objective=name, start="empty", **options)
    assert_allclose(found.auc, values, atol=1e-4)
    best = crosses.exhaustive(codes, y, 3, objective=name, **options)
    optimum = reference.optimum(value, D, range(1, 4) if stops else [3])
    assert_allclose(best.auc[-1], optimum, atol=1e-4)
    wide = crosses.search(
        codes, y, 3, objective=name, start="pairs", beam=15, **options
    )
    assert_allclose(wide.auc[-1], optimum, atol=1e-4)
    for result in (found, best, wide):
        prefixes = [result.columns[: i + 1] for i in range(len(result.columns))]
        assert_allclose(result.auc, [*map(value, prefixes)], atol=1e-4)
        assert (result.bound is None) == (name != "naive_bayes")


@pytest.mark.slow
@pytest.mark.parametrize("grid_size", [8, 4096])
@settings(max_examples=10)
@given(SEEDS, st.integers(1, 4))
def test_the_guarantee_and_the_bound(grid_size, seed, k):
    rng = np.random.default_rng(seed)
    y = np.arange(ROWS) % 2
    # Rare levels leave zeros in the distributions.
    chances = rng.dirichlet(np.full(4, 0.5), (D, 1)) * rng.gamma(2, size=(D, 2, 4))
    below = np.cumsum(chances / chances.sum(axis=-1, keepdims=True), axis=-1)[:, y]
    codes = (rng.random((D, ROWS, 1)) > below).sum(axis=-1).T
    value = functools.partial(
        reference.naive_bayes_auc, *reference.conditionals(codes, y)
    )
    optimum = reference.optimum(value, D, [k])
    for search in (crosses.search, crosses.exhaustive):
        found = search(codes, y, k, objective="naive_bayes", grid_size=grid_size)
        assert (
            found.auc[-1]
            <= value(found.columns)
            <= optimum + 1e-12
            <= found.bound + 2e-12
        )
        if grid_size > 4**k:
            assert 2 * found.auc[-1] - 1 >= (1 - 1 / np.e) * (2 * optimum - 1)


@pytest.mark.slow
def test_lazy_evaluation_skips_columns_but_changes_nothing(rng, monkeypatch):
    y = np.arange(ROWS) % 2
    strength = np.r_[np.zeros(190), np.linspace(0.05, 0.2, 10)]
    codes = (rng.random((ROWS, 200)) < 0.4 + strength * y[:, None]).astype(int)
    scored, on_grid = [], naive_bayes._on_grid
    monkeypatch.setattr(
        naive_bayes, "_on_grid", lambda *a: scored.append(a[-1]) or on_grid(*a)
    )
    lazy = crosses.search(codes, y, 4, objective="naive_bayes")
    assert sum(scored) < 3 * 200

    p1, p0 = reference.conditionals(codes, y)
    value = functools.partial(reference.naive_bayes_auc, p1, p0)
    columns, _ = reference.greedy(value, 200, 4)
    assert_array_equal(lazy.columns, columns)

    def bound(prefix):
        gains = [
            value([*prefix, j]) - value(prefix) for j in range(200) if j not in prefix
        ]
        return value(prefix) + sum(sorted(gains)[-4:])

    assert_allclose(lazy.bound, min(bound(columns[:i]) for i in range(5)), atol=1e-4)


@pytest.mark.slow
def test_wide_columns_under_naive_bayes():
    codes, y, _ = table(0)
    codes[:, 4] = np.minimum(codes[:, 4] + 9 * y, 299)
    found = crosses.search(
        codes, y, 2, objective="naive_bayes", initial=[2], candidates=[4]
    )
    exact = reference.naive_bayes_auc(*reference.conditionals(codes, y), [2, 4])
    assert exact - 1e-4 < found.auc[-1] <= exact <= found.bound


@pytest.mark.slow
def test_xor_needs_pairs_and_an_id_fools_all_but_held_out(rng):
    codes, _, folds = table(0)
    codes[:, 4] = rng.permutation(ROWS) + 2**40
    y = codes[:, 0] ^ codes[:, 5]
    found = crosses.search(codes, y, 4, objective="heldout", start="pairs", folds=folds)
    assert set(found.columns) == {0, 5}
    assert found.auc[-1] == 1
    assert crosses.search(codes, y, 1, objective="joint").columns == [4]
    nothing = crosses.search(
        codes, y, 1, objective="heldout", candidates=[4], folds=folds
    )
    assert len(nothing.columns) == len(nothing.auc) == 0


@pytest.mark.parametrize("search", [crosses.search, crosses.exhaustive])
def test_initial_candidates_and_progress(search):
    codes, y, _ = table(0)
    reports = []
    found = search(
        codes,
        y,
        3,
        objective="joint",
        initial=[5, 3],
        candidates=np.isin(range(D), [0, 1, 5]),
        callback=reports.append,
    )
    best = max([0, 1], key=lambda j: reference.cross_auc(codes, y, [5, 3, j]))
    assert_array_equal(found.columns, [5, 3, best])
    assert reports[-1][:4] == (3, 2, 2, (5, 3))


@pytest.mark.slow
def test_weights_repeat_rows():
    codes, y, folds = table(0)
    weights = np.arange(ROWS) // 3 % 3
    found = crosses.search(
        codes,
        y,
        2,
        objective="heldout",
        folds=folds,
        sample_weight=weights,
        candidates=NARROW,
    )
    codes, y, folds = (a.repeat(weights, axis=0) for a in (codes, y, folds))
    expected = crosses.search(
        codes, y, 2, objective="heldout", folds=folds, candidates=NARROW
    )
    assert_array_equal(found.columns, expected.columns)
    assert_allclose(found.auc, expected.auc, 1e-6)


@pytest.mark.slow
def test_a_longer_search_on_new_data_compiles_nothing_more():
    codes, y, _ = table(0)
    crosses.search(codes, y, 3, objective="joint", start="pairs", beam=20)
    programs = counting._score._cache_size()
    crosses.search(*table(1)[:2], 6, objective="joint", beam=3)
    assert counting._score._cache_size() == programs


def test_greedy_maximises_coverage_traced_or_not(rng):
    sets = rng.random((7, 30)) < 0.3
    items, values = reference.greedy(lambda s: sets[s].any(axis=0).sum(), 7, 4)

    def traceable(mask):
        return (mask[:, None] & sets).any(axis=0).sum()

    def plain(mask):
        return len(set(itertools.chain(*map(np.flatnonzero, sets[np.asarray(mask)]))))

    for result in (
        jax.jit(lambda: crosses.greedy(traceable, 7, 4, batch_size=3))(),
        crosses.greedy(plain, 7, 4),
    ):
        assert_array_equal(result, (items, values))


def test_greedy_over_cross_auc_is_the_joint_search():
    codes, y, _ = table(0)
    result = crosses.greedy(lambda mask: crosses.cross_auc(codes, y, mask), D, 2)
    found = crosses.search(codes, y, 2, objective="joint", start="empty")
    assert_array_equal(result.items, found.columns)
    assert_allclose(result.values, found.auc, 1e-6)


def test_greedy_never_repeats_and_flags_nan():
    assert_array_equal(crosses.greedy(lambda _: -jnp.inf, 3, 3).items, [0, 1, 2])

    def fails_later(mask):
        return jnp.where(mask[0] & mask[2], jnp.nan, 1.0)

    assert_array_equal(
        jax.jit(lambda: crosses.greedy(fails_later, 3, 3))().items, [0, -1, -1]
    )
    with pytest.raises(ValueError, match="returned NaN"):
        crosses.greedy(fails_later, 3, 3)
    with pytest.raises(ValueError, match="only 3 items"):
        crosses.greedy(fails_later, 3, 4)


@pytest.mark.parametrize(
    "function",
    [
        functools.partial(crosses.search, k=1, objective="heldout"),
        functools.partial(crosses.exhaustive, k=1, objective="joint"),
        functools.partial(crosses.cross_auc, columns=[0]),
        functools.partial(crosses.fit_cross, columns=[0]),
        crosses.class_conditionals,
    ],
    ids=["search", "exhaustive", "cross_auc", "fit_cross", "class_conditionals"],
)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"codes": XOR[0] - 1}, "`codes` must not be negative"),
        ({"codes": XOR[0] / 1}, "`codes` must hold integers"),
        ({"codes": XOR[1]}, "`codes` must have shape"),
        ({"y": [0, 1, 2, 2]}, "3 classes"),
        ({"y": [1, 1, 1, 1]}, "one class"),
        ({"y": [0, 1, np.nan, 1]}, "`y` holds NaN"),
        ({"y": [0, 1, 1]}, "same length"),
        ({"sample_weight": [1, 1, 1]}, "same length"),
        ({"sample_weight": [1, 1, 1, -1]}, "finite and not negative"),
        ({"sample_weight": [0] * 4}, "all zero"),
        ({"sample_weight": XOR[1]}, "only one class"),
    ],
)
def test_bad_data(function, change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function(**{"codes": XOR[0], "y": XOR[1]} | change)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 3}, "only 2 columns"),
        ({"k": 0}, "at least 1"),
        ({"initial": [0, 1]}, "`initial` has 2"),
        ({"objective": "auc"}, "`objective` must be one of"),
        ({"folds": 2}, "needs objective 'heldout'"),
        ({"key": 0}, "`key` must be one key"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        crosses.search(*XOR, **{"k": 1, "objective": "joint"} | options)


def test_a_large_exhaustive_search_is_refused():
    with pytest.raises(ValueError, match="100,000 sets"):
        crosses.exhaustive(
            np.eye(60, dtype=int), np.arange(60) % 2, 30, objective="joint"
        )


def test_the_default_finds_xor_unless_the_pairs_are_too_many(rng, force):
    codes = rng.integers(0, 2, (600, 12))
    y = codes[:, 3] ^ codes[:, 8]
    for objective in ("heldout", "joint"):
        assert set(crosses.search(codes, y, 2, objective=objective).columns) == {3, 8}
    force(long_search=0)
    steps = []
    crosses.search(codes, y, 2, objective="joint", callback=steps.append)
    assert steps[-1].total == 11
