import itertools
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxperm import crosses
from jaxperm._base.sums import tally
from jaxperm.crosses._data.folds import _assign_folds
from jaxperm.crosses._metrics.cells import number_pairs
from tests.crosses.tables import ROWS, XOR, table
from tests.reference import crosses as reference

SEEDS = st.integers(0, 999)


@pytest.mark.slow
@settings(max_examples=5)
@given(SEEDS)
def test_joint_auc_matches_the_definition_and_is_monotone(backend, seed):
    codes, y, _ = table(seed)
    order = np.random.default_rng(seed).permutation(6)
    values = [crosses.cross_auc(codes, y, order[:k]) for k in range(7)]
    expected = [reference.cross_auc(codes, y, order[:k]) for k in range(7)]
    assert_allclose(values, expected, 1e-6)
    assert np.diff(values).min() > -1e-6


def test_xor_is_not_submodular():
    values = [crosses.cross_auc(*XOR, columns) for columns in ([], [0], [1], [0, 1])]
    assert values == [0.5, 0.5, 0.5, 1]


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
@settings(max_examples=4)
@given(SEEDS, st.sampled_from([0, 1, 10]))
def test_held_out_auc_matches_the_definition(weighted, seed, prior):
    codes, y, folds = table(seed)
    weights = np.arange(ROWS) % 4 / 2 if weighted else None
    for columns in ([1, 2], [4, 0]):
        assert_allclose(
            crosses.cross_auc(
                codes, y, columns, folds=7 * folds, prior=prior, sample_weight=weights
            ),
            reference.cross_auc(codes, y, columns, folds, prior, weights),
            1e-6,
        )


def test_wide_tables_are_pooled_and_counted_a_fold_at_a_time(rng, force):
    force(one_pass_counts=0)
    codes = rng.zipf(1.2, (4001, 1))
    y, folds = (rng.random(4001) < codes[:, 0] % 5 / 6).astype(int), np.arange(4001) % 2
    assert_allclose(
        crosses.cross_auc(codes, y, [0], folds=folds),
        reference.cross_auc(codes, y, [0], folds, 2),
        1e-6,
    )


@pytest.mark.slow
def test_everything_can_be_traced(x64):
    codes, y, folds = table(0)
    mask = np.isin(range(6), [1, 4])
    traced = jax.jit(crosses.cross_auc)
    expected = reference.cross_auc(codes, y, [1, 4], folds, 2)
    assert_allclose(traced(codes << 20, y, mask, folds=3 * folds), expected, 1e-6)
    assert np.isnan(traced(-codes, y, mask, folds=folds))
    assert np.isnan(traced(codes, y * 0, mask, folds=folds))
    assert np.isnan(traced(codes, y, mask, folds=y))
    assert np.isnan(traced(codes, y, mask, folds=folds - 1))


@pytest.mark.slow
def test_derivative_in_the_weights():
    codes, y, _ = table(0)
    weights = np.linspace(1, 2, ROWS, dtype=np.float32)
    cells = np.unique(codes[:, 1:3], axis=0, return_inverse=True)[1]
    ones, zeros = (np.eye(15, dtype=np.float32)[cells].T * (y == c) for c in (1, 0))
    assert_allclose(
        jax.grad(lambda w: crosses.cross_auc(codes, y, [1, 2], sample_weight=w))(
            weights
        ),
        jax.grad(lambda w: crosses.max_auc(ones @ w, zeros @ w))(weights),
        atol=1e-8,
    )


def test_the_label_does_not_leak():
    _, y, _ = table(0)
    codes = np.c_[np.zeros(ROWS, int), np.arange(ROWS)]
    for column, weights in itertools.product([0, 1], [None, np.linspace(0.1, 1, ROWS)]):
        assert (
            crosses.cross_auc(codes, y, [column], folds=3, sample_weight=weights) == 0.5
        )
    assert crosses.cross_auc(codes, y, [1]) == 1


def test_folds_are_stratified_and_do_not_follow_a_period():
    column = np.arange(ROWS) % 6
    y = column % 2 == 1
    dealt = [_assign_folds(y, y | True, 3, k) for k in (None, jax.random.key(0))]
    for folds in dealt:
        assert_array_equal(np.bincount(2 * np.asarray(folds) + y), 100)
    assert np.mean(dealt[0] != dealt[1]) > 0.5
    assert crosses.cross_auc(column[:, None], y, [0], folds=3) == 1


def test_weights_count():
    codes, y = [[0], [0], [1], [1]], [1, 0, 1, 0]
    assert crosses.cross_auc(codes, y, [0], sample_weight=[3, 1, 1, 3]) == 0.75


def test_weighted_sums_do_not_drift(full_compiles):
    index = np.arange(2**21 + 1, dtype=np.int32).clip(max=1)
    weights = np.where(index, 0.1, 1e-20).astype(np.float32)
    sums = jax.jit(tally, static_argnums=2)(index, weights, 2)
    assert_allclose(sums, [1e-20, 0.1 * 2**21], 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "codes",
    [[[1, 11], [11, 1]], [[1, 0], [2**32 + 1, 0]], [[2**63 + 1, 0], [2**63, 0]]],
)
def test_cells_do_not_collide(codes):
    codes = np.array(codes, np.uint64)
    assert crosses.cross_auc(codes, [0, 1], [0, 1]) == 1
    assert (
        jax.jit(lambda mask: crosses.cross_auc(codes, [0, 1], mask))(np.ones(2, bool))
        == 1
    )
    assert len(set(crosses.fit_cross(codes, [0, 1], [0, 1]).transform(codes))) == 2


def test_traced_unsigned_codes_and_narrow_column_numbers():
    codes = np.pad(np.uint32([[0, 1], [1, 2**32 - 1]]), [(0, 0), (0, 198)])
    assert jax.jit(crosses.cross_auc)(codes, np.arange(2), np.int8([0, 1])) == 1


@pytest.mark.parametrize("top", [9, 2**16 - 1, 2**16, 2**31 - 1])
def test_pairs_are_numbered_apart_at_any_size(rng, top):
    pairs = np.int32([0, 1, top - 1, top])[rng.integers(0, 4, (2, 200))]
    numbers = jax.jit(number_pairs)(*pairs)
    same = (pairs[:, :, None] == pairs[:, None]).all(axis=0)
    assert_array_equal(np.equal.outer(numbers, numbers), same)
    assert numbers.max() == 15


def test_only_observed_cells_are_held(rng):
    codes, y = rng.integers(0, [255, 255, 10_000], (10_000, 3)), np.arange(10_000) % 2
    program = jax.jit(crosses.cross_auc).lower(codes, y, np.arange(3)).compile()
    assert program.memory_analysis().temp_size_in_bytes < 200 * len(y)
    assert program(codes, y, np.arange(3)) > 0.9999
    assert len(crosses.fit_cross(codes, y, [0, 1, 2]).cells) <= len(y)


def test_a_fitted_cross_scores_old_and_new_rows():
    codes, y, _ = table(0)
    weights = np.arange(ROWS) % 3
    cross = crosses.fit_cross(codes, y, [4, 0], prior=2, sample_weight=weights)
    cross = pickle.loads(pickle.dumps(cross))
    counts = reference.cell_counts(codes, y, [4, 0], weights)
    totals, new = np.sum([*counts.values()], axis=0), table(1)[0]
    rows = np.array([counts.get((row[4], row[0]), [0, 0]) for row in new])
    zeros, ones = ((rows + 2 * totals / totals.sum()) / totals).T
    assert_allclose(cross.score(new), np.log(ones / zeros), atol=1e-5)
    cells, seen = cross.transform(new), rows.any(axis=1)
    assert_array_equal(cross.cells[cells[seen]], new[seen][:, [4, 0]])
    assert set(cells[~seen]) == {len(cross.cells)}
    with pytest.raises(ValueError, match="fitted on 6"):
        cross.score(new[:, :5])


@settings(max_examples=10)
@given(SEEDS)
def test_the_reduction_from_densest_subgraph(seed):
    rng = np.random.default_rng(seed)
    edges = rng.permutation([*itertools.combinations(range(6), 2)])[:8]
    codes, y = crosses.hardness_instance(edges, 6)
    inside = rng.random(6) < 0.6
    share = inside[edges].all(axis=1).mean()
    assert_allclose(
        2 * crosses.cross_auc(codes, y, inside) - 1, 2 * share - share**2, atol=1e-6
    )
    cells = np.unique(codes * inside, axis=0, return_inverse=True)[1]
    counts = (np.bincount(cells[y == c], minlength=32) for c in (1, 0))
    assert_allclose(crosses.mutual_information(*counts), share, atol=1e-6)


def test_a_known_instance_of_the_reduction():
    codes, y = crosses.hardness_instance([(0, 1), (1, 2), (0, 2), (2, 3)], 4)
    assert crosses.cross_auc(codes, y, [0, 1]) == 0.71875
    zeros, ones = np.array([*reference.cell_counts(codes, y, [0, 1]).values()]).T
    assert_allclose(crosses.mutual_information(ones, zeros), 0.25, 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: crosses.cross_auc(*XOR, [2]), "holds 2"),
        (lambda: crosses.cross_auc(*XOR, [-1]), "holds -1"),
        (lambda: crosses.cross_auc(*XOR, [True]), "mask of 2"),
        (lambda: crosses.cross_auc(*XOR, [0], folds=1), "at least 2 folds"),
        (lambda: crosses.cross_auc(*XOR, [0], folds=3), "fewer rows"),
        (lambda: crosses.cross_auc(*XOR, [0], folds=XOR[1]), "both classes"),
        (lambda: crosses.hardness_instance([(0, 0)], 2), "to itself"),
        (lambda: crosses.hardness_instance([(0, 2)], 2), "vertices in 0..1"),
        (lambda: crosses.hardness_instance([(0, 1)], 10**9), "limit"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
