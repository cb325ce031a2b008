"""The measures on top-k lists."""

import tracemalloc
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxperm
from jaxperm import lists, weights
from tests.derivatives import assert_derivatives
from tests.reference import lists as reference
from tests.registry.kernels import LIST_CASES, LIST_ITEMS, K, assert_close
from tests.strategies import item_lists

pytestmark = pytest.mark.usefixtures("quick_compiles")

every_measure = pytest.mark.parametrize("case", LIST_CASES.values(), ids=LIST_CASES)
ONE_OF_EACH = [LIST_CASES[k] for k in ("rbo", "distance", "weighted", "partial")]
one_of_each = pytest.mark.parametrize("case", ONE_OF_EACH)
SOME = np.array([[4, 1, 7, 0, 2, 9], [1, 4, 2, 8, -1, -1], [7, 2, 4, 1, 3, -1]])


@pytest.mark.slow
@every_measure
@given(a=item_lists(5, K, LIST_ITEMS), b=item_lists(7, 4, LIST_ITEMS))
def test_equals_its_definition_on_uneven_lists(case, native_or_pure, a, b):
    assert_close(case.kernel(a, b), case.definition(a, b))
    if case is ONE_OF_EACH[2]:  # Pure JAX puts the side with more lists first.
        assert_close(case.kernel(b, a), case.definition(b, a))


@pytest.mark.slow
@one_of_each
@given(a=item_lists(5, K, LIST_ITEMS), b=item_lists(5, K, LIST_ITEMS))
def test_vmap_pairs_rows_in_double_precision(case, native_or_pure, a, b):
    with jax.enable_x64():
        found = jax.vmap(case.kernel)(a.astype(np.int64), b)
    assert found.dtype == np.float64
    assert_close(found, case.definition(a, b).diagonal())


@pytest.mark.slow
def test_one_list_at_a_time_gives_the_gram(force):
    force(step_size=2)
    found = jax.vmap(lists.rbo, (0, None))(SOME, SOME[::-1])
    assert_close(found, reference.gram(reference.rbo, SOME, SOME[::-1], p=0.9))


@pytest.mark.slow
def test_rbo_by_hand():
    # Agreements 0, 1 and 2/3; the last goes on for ever.
    expected = 0.5 * (0 + 0.5 * 1 + 0.25 * 2 / 3) + 0.125 * 2 / 3
    assert_allclose(lists.rbo([1, 2, 3], [2, 1, 4], p=0.5), expected, 1e-6)
    # Equation 32 of the paper, with s = 2, l = 4 and overlaps 1, 1, 2, 2.
    seen = 0.5 + 0.25 / 2 + 2 * 0.125 / 3 + 2 * 0.0625 / 4
    unseen = 0.125 / (2 * 3) + 2 * 0.0625 / (2 * 4)
    expected = seen + unseen + ((2 - 1) / 4 + 1 / 2) * 0.0625
    assert_allclose(lists.rbo([1, 2], [1, 5, 2, 6], p=0.5), expected, 1e-6)


def test_rbo_gives_the_top_ten_the_weight_that_its_paper_states():
    """At p = 0.9 the first ten ranks have 86% of the weight."""
    a = np.arange(500)
    assert_allclose(lists.rbo(a, np.where(a < 10, a, a + 500)), 0.8556, atol=1e-4)


@pytest.mark.slow
def test_rbo_is_exactly_one_or_zero(native_or_pure, rng):
    a = rng.permutation(300).reshape(3, 100)
    assert_array_equal(lists.rbo(a, a[:, :70], p=0.98), np.eye(3))


def test_rbo_is_not_positive_semidefinite_on_uneven_lists():
    gram = lists.rbo([[1, -1], [1, 2], [1, 3]])
    assert np.linalg.eigvalsh(gram)[0] < -0.1


def test_the_distance_on_the_example_of_its_paper():
    """Fagin, Kumar and Sivakumar break the triangle inequality with these lists."""
    for penalty in (0, 0.5, 1):
        d = lists.kendall_distance([[1, 2], [1, 3], [3, 4]], penalty=penalty)
        assert [d[0, 1], d[1, 2], d[0, 2]] == [1, 2, 4 + 2 * penalty]


@pytest.mark.slow
def test_the_longest_lists_are_counted_exactly(native_or_pure, rng):
    k = 2**15
    a = np.stack(
        [np.arange(k), np.arange(k)[::-1], rng.permutation(k), np.arange(k) + k]
    )
    tau = np.array([1, -1, stats.kendalltau(a[0], a[2]).statistic])
    pairs = k * (k - 1) / 2
    expected = [*(pairs * (1 - tau) / 2), k * k + pairs]
    assert_close(lists.kendall_distance(a[0], a), expected)
    if native_or_pure != "jax":  # The formula is the same on both paths.
        assert_close(lists.partial_kendall(a[0], a[:3], num_items=k), tau)


@pytest.mark.slow
def test_equals_the_kernels_on_ranks():
    ranks = jaxperm.from_ordering(SOME, 10)
    found = lists.partial_kendall(SOME, num_items=10)
    assert_close(found, np.asarray(jaxperm.partial_kendall(ranks)))
    found = lists.weighted_kendall(SOME[:, :4], weights=weights.top_k(4))
    top = jaxperm.weighted_kendall(ranks, weights=weights.top_k(4), missing="last")
    assert_array_equal(found, top)


@pytest.mark.slow
def test_ids_keep_all_their_bits(x64):
    case = LIST_CASES["rbo"]
    expected = case.definition(SOME)
    for ids in (
        SOME << 32,
        SOME + 2**31 - 5,
        SOME + (2**63 - 10),
        (SOME << 32) + 2**32 - 1,
    ):
        ids = np.where(SOME < 0, -1, ids)
        assert_close(case.kernel(ids), expected)
        assert_close(case.kernel(ids.tolist()), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "x64"), [("i1", False), ("u4", False), (">i8", False), ("u8", True)]
)
def test_the_two_sides_may_have_different_types(dtype, x64):
    top = int(np.iinfo(dtype).max) - (dtype[0] == "u")
    a = np.array([top, 5, top - 1], dtype)
    b = np.array([[top, 5, top - 1], [5, 6, 7]], np.uint64)
    with jax.enable_x64(x64):
        assert_array_equal(lists.kendall_distance(a, b), [0, 6])


@pytest.mark.parametrize("dtype", ["u1", "u4", "u8"])
def test_padding_survives_a_cast_to_an_unsigned_type(dtype):
    signed = np.array([[1, 2, -1], [3, 4, -1]])
    assert lists.rbo(*signed.astype(dtype)) == 0
    assert_array_equal(
        lists.partial_kendall(signed.astype(dtype), num_items=5),
        lists.partial_kendall(signed, num_items=5),
    )


@pytest.mark.slow
def test_the_catalogue_can_have_any_size():
    tracemalloc.start()
    for n in (10**10, 2**64):
        found = lists.partial_kendall(np.uint64([n - 2, 3]), [3, 8], num_items=n)
        assert_allclose(found, 2 / n, 1e-6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8


@pytest.mark.slow
def test_empty_lists_and_no_lists(native_or_pure):
    assert_array_equal(lists.rbo([], [[-1, -1], [1, 2]]), [1, 0])
    assert_array_equal(lists.kendall_distance([], [[-1, -1], [1, 2]]), [0, 0.5])
    assert lists.kendall_distance([], normalize=True) == 0
    assert lists.weighted_kendall([], weights=np.zeros((0, 0))) == 0
    assert np.isnan(lists.partial_kendall([0], num_items=1))
    none = SOME[:0]
    assert lists.rbo(none, SOME).shape == (0, 3)
    for case in ONE_OF_EACH:
        for sides in ([none], [SOME[0], none]):
            assert (
                jax.eval_shape(case.kernel, *sides).shape
                == np.inner(sides[0], sides[-1]).shape
            )


@pytest.mark.slow
def test_derivatives():
    def measures(p, u, matrix):
        b = SOME[::-1, :5]
        low_rank = weights.low_rank(u, u[::-1])
        return jnp.stack(
            [
                lists.rbo(SOME, b, p=p),
                lists.kendall_distance(SOME, penalty=p, normalize=True),
                lists.weighted_kendall(SOME, weights=matrix),
                lists.weighted_kendall(SOME, b, weights=low_rank, normalize=True),
            ]
        )

    rng = np.random.default_rng(0)
    with jax.enable_x64():
        assert_derivatives(
            measures, 0.7, rng.random((K, 2)), rng.random((K, K)), order=2
        )


def test_a_new_p_does_not_recompile(compilations):
    lists.rbo(SOME, p=0.9), lists.kendall_distance(SOME, penalty=0.5)
    compilations.clear()
    lists.rbo(SOME, p=0.3), lists.kendall_distance(SOME, penalty=1)
    assert not compilations


@pytest.mark.slow
@one_of_each
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([1, 2, 3, 4, 5, 1], "repeats an ID"),
        ([1, -1, 3, -1, -1, -1], "padding must come last"),
        ([1, 2, 3, 4, 5, -2], "below -1"),
    ],
)
def test_a_bad_list_is_named_or_nan(case, bad, cause):
    b = np.array([SOME[0], bad, SOME[2]])
    with pytest.raises(ValueError, match=f"List 1 of `b` .*{cause}"):
        case.kernel(SOME, b)
    expected = case.definition(SOME)
    expected[:, 1] = np.nan
    assert_close(jax.jit(case.kernel)(SOME, b), expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        *((partial(lists.rbo, [1], p=p), "in \\(0, 1\\)") for p in (0, 1, -1, np.nan)),
        (partial(lists.rbo, [1], p=[0.5, 0.6]), "scalar"),
        (partial(lists.kendall_distance, [1], penalty=2), "in \\[0, 1\\]"),
        (partial(lists.partial_kendall, [1, 5], num_items=5), "not below `num_items`"),
        (partial(lists.partial_kendall, [2**32], num_items=5), "not below `num_items`"),
        (partial(lists.rbo, [0.3, 0.1]), "item IDs"),
        (partial(lists.rbo, [2**64, 1]), "item IDs"),
        (partial(lists.rbo, [[1, 2], [3]]), "unequal lengths.* Pad"),
        (partial(lists.rbo, ["doc1"]), "holds text.* Number the items"),
        (partial(lists.rbo, SOME[None]), "vmap"),
        (partial(lists.weighted_kendall, [1], SOME, weights=np.eye(1)), "6, 6"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


@pytest.mark.slow
def test_bad_options_give_nan_under_jit():
    values = np.float32([0, 1, 1.5, np.nan, 0.5])
    found = jax.vmap(lambda p: lists.rbo([1, 2], p=p))(values)
    assert_array_equal(found, [np.nan] * 4 + [1])
    found = jax.vmap(lambda p: lists.kendall_distance([1, 2], penalty=p))(values)
    assert_array_equal(found, [0, 0, np.nan, np.nan, 0])
