from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from jaxperm import consensus, datasets
from jaxperm.consensus import _integer_program
from tests import paths
from tests.reference import rankings as reference
from tests.strategies import seeds, with_holes

pytestmark = pytest.mark.usefixtures("quick_compiles")

M, N = 9, 7
EVERY = reference.all_rankings(N)


def tournament(rng, n):
    return rng.integers(0, 9, (n, n)).astype(np.float32)


@pytest.mark.parametrize("missing", ["last", "omit"])
@given(x=with_holes(M, N), seed=seeds)
def test_every_rule_matches_its_definition(missing, x, seed):
    rng = np.random.default_rng(seed)
    weight, renamed = rng.integers(0, 4, M) + np.eye(M)[0], rng.permutation(N)
    options = {"missing": missing, "sample_weight": weight}
    p = reference.preferences(x, weight, missing)
    assert_array_equal(consensus.preferences(x, **options), p)
    present = ~np.isnan(x) | (missing == "last")
    comparisons = weight @ (present * (present.sum(axis=1, keepdims=True) - 1))
    for rule, scores in (
        (consensus.borda, (p - p.T).sum(axis=1) / np.maximum(comparisons, 1)),
        (consensus.copeland, np.sign(p - p.T).sum(axis=1)),
    ):
        expected = rankdata(-scores) - 1
        assert_array_equal(rule(x, **options), expected)
        assert_array_equal(rule(x[:, renamed], **options), expected[renamed])
    costs = reference.cost(p, EVERY)
    ranks, cost, bound = consensus.kemeny(x[:, renamed], **options)
    assert (
        cost
        == bound
        == costs.min()
        == reference.cost(p[np.ix_(renamed, renamed)], ranks)
    )
    assert sorted(ranks) == list(range(N))


def test_descending_keeps_unranked_items_last():
    p = consensus.preferences([[1, 2, np.nan]], missing="last", descending=True)
    assert_array_equal(p, [[0, 0, 1], [1, 0, 1], [0, 0, 0]])


@pytest.mark.parametrize("platform", ["cpu", "accelerator"])
def test_long_sums_keep_their_digits(platform, force, full_compiles):
    force(platform=platform)
    x = np.tile(np.float32([[0, 1, 2], [2, 1, 0]]), (150_000, 1))
    x[-2:] = [1, 0, 2]
    weight = np.full(len(x), 0.1)
    p = consensus.preferences(x, sample_weight=weight)
    assert_allclose(p[:2, :2], [[0, 14_999.9], [15_000.1, 0]], rtol=1e-6)


RULES = {
    "borda": consensus.borda,
    "copeland": consensus.copeland,
    "kemeny": lambda *a, **k: consensus.kemeny(*a, **k).ranks,
}
every_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
WINS_ALL_IT_ENTERS = np.array([[0.9, 0.8, 0.7]] + 3 * [[np.nan, 0.8, 0.7]])


@every_rule
def test_nan_needs_a_meaning(rule):
    rule, x = partial(rule, descending=True), WINS_ALL_IT_ENTERS
    for function in (rule, consensus.preferences):
        with pytest.raises(ValueError, match=r'missing="last".*missing="omit"'):
            function(x)
    assert not (jax.jit(rule)(x) >= 0).any()
    assert_array_equal(rule(x, missing="omit"), [0, 1, 2])
    assert_array_equal(rule(x, missing="last"), [2, 0, 1])
    assert_array_equal(rule(x, sample_weight=[1, 0, 0, 0]), [0, 1, 2])


@every_rule
@pytest.mark.parametrize("missing", ["last", "omit"])
def test_one_voter_decides_among_millions(rule, missing):
    rule, x = partial(rule, missing=missing), np.array([[0, 1, 2], [1, 0, 2]])
    for voters in (20_000_000, 10**11):
        assert_array_equal(rule(x, sample_weight=[voters, voters + 1]), [1, 0, 2])
    counts = np.int32([2**31 - 2, 2**31 - 1])
    assert_array_equal(jax.jit(rule)(x, sample_weight=counts), [1, 0, 2])


def test_a_cycle_of_large_margins_is_proven_only_by_exact_sums():
    x = [[0, 1, 2], [2, 0, 1], [1, 2, 0]]
    for largest in range(3):
        counts = 10**9 + np.eye(3, dtype=int)[largest]
        quick = consensus.kemeny(x, sample_weight=counts)
        assert quick.bound < quick.cost
        ranks, cost, bound = consensus.kemeny(x, sample_weight=counts, exact=True)
        assert_array_equal(ranks, x[largest])
        assert cost == bound


@pytest.mark.parametrize("rule", [consensus.borda, consensus.copeland])
def test_shares_tie_as_their_counts_do(rule):
    x = np.array([[0, 1], [0, 1], [1, 0], [0, 0]])
    # The last row counts for neither, and can leave the weights no common unit.
    for last in (0, np.pi, np.e / 1000):
        weight = np.array([0.1, 0.2, 0.3, last])
        for function in (rule, jax.jit(rule)):
            assert_array_equal(function(x, sample_weight=weight), [0.5, 0.5])


@pytest.mark.parametrize("huge", [1e10, 1e15, 1e38])
def test_a_huge_entry_does_not_hide_the_others(huge, rng):
    p = tournament(rng, 20).astype(float)
    p[0, 1] = p[1, 2] = p[2, 3] = 1e4
    expected = consensus.linear_ordering(p, exact=True).cost
    p[p == 1e4] = huge
    assert consensus.linear_ordering(p).cost == expected
    weak = consensus.linear_ordering(p, exact=True, num_starts=1, num_kicks=0)
    assert weak.cost == weak.bound == expected


def test_no_scale_turns_a_gap_into_a_proof(rng):
    x, search = (
        rng.random((5, 40)),
        partial(consensus.kemeny, num_starts=1, num_kicks=0),
    )
    for scale in (1e-50, 1, 1e37):
        found = search(x, sample_weight=np.full(5, scale))
        assert found.bound < found.cost


def test_a_narrow_majority_of_fractional_weights_decides():
    counts = np.array([2e7, 2e7 + 1])
    for weight in (counts / counts.sum(), counts - [0, 0.1]):
        found = consensus.kemeny([[0, 1], [1, 0]], sample_weight=weight)
        assert_array_equal(found.ranks, [1, 0])


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_the_gradient_in_weights_of_any_scale(transform):
    def first(weight):
        return consensus.preferences([[0, 1], [0, 1], [1, 0]], sample_weight=weight)[
            0, 1
        ]

    for scale in (1e-35, 1e-28, 1, 1e30):
        slope = transform(jax.grad(first))(np.float32([1, 2.3, np.pi]) * scale)
        assert_allclose(slope, [1, 1, 0], 1e-6)


def test_ties_survive_rounding():
    with jax.enable_x64():
        close = consensus.kemeny(
            np.eye(2, dtype="f4"), sample_weight=[2**24, 2**24 + 1]
        )
    assert_array_equal(close.ranks, [0, 1])
    x, weight = [[0, 1], [0, 1], [1, 0]], [0.1, 0.7, 0.8]
    assert_array_equal(consensus.copeland(x, sample_weight=weight), [0.5, 0.5])
    # One voter decides among a hundred million.
    ranks = consensus.borda(
        [[0, 1, 2], [1, 0, 2], [1, 0, 2]], sample_weight=[2**26, 2**26, 1]
    )
    assert_array_equal(ranks, [1, 0, 2])


@pytest.mark.parametrize("scale", [1e-50, 1e37])
def test_the_scale_of_the_weights_leaves_the_order(scale):
    x, weight = [[1, 0], [0, 1], [1, 0]], scale * np.array([9, 9, 1])
    for rule in RULES.values():
        assert_array_equal(rule(x, sample_weight=weight), [1, 0])


def test_the_search_finds_the_optimum_and_its_bound_never_passes_it(rng, force):
    force(ordering_by_subsets=0)
    whole = [tournament(rng, N) for _ in range(40)]
    p = np.float32([*whole, *rng.normal(size=(40, N, N)), *np.zeros((1, N, N))])
    found = jax.device_get(jax.jit(jax.vmap(consensus.linear_ordering))(p))
    least = np.array([reference.cost(one.astype(float), EVERY).min() for one in p])
    assert_allclose(found.cost, least, atol=1e-5)
    assert (found.bound <= least + 1e-5).all()
    assert np.mean(found.bound[:40] == least[:40]) > 0.9
    assert np.median((least - found.bound)[40:]) < 0.01


def test_native_code_and_jax_search_alike(rng, native):
    p = np.float32([tournament(rng, 110), rng.normal(size=(110, 110))])
    search = jax.vmap(
        partial(
            consensus.linear_ordering, key=jax.random.key(1), num_starts=2, num_kicks=6
        )
    )
    found = search(p)
    with paths.force(backend="jax"):
        assert_array_equal(search(p).ranks, found.ranks)
    assert (found.bound < found.cost).all()
    assert_allclose(found.cost, reference.cost(p, found.ranks), rtol=1e-5)


def test_exact_improves_on_a_weak_search_and_stops_in_time(rng):
    p = tournament(rng, 22)
    weak = partial(consensus.linear_ordering, p, num_starts=1, num_kicks=0)
    best, hurried = weak(exact=True), weak(exact=True, time_limit=0)
    assert best.cost == best.bound == reference.cost(p, best.ranks) < weak().cost
    assert hurried.bound <= best.cost < hurried.cost
    assert_array_equal(weak(start=best.ranks).ranks, best.ranks)
    with pytest.raises(TypeError, match="runs on the host"):
        jax.jit(partial(consensus.linear_ordering, exact=True))(p)


def test_the_integer_program_matches_enumeration(rng):
    # Paley's tournament, on which the relaxation is not tight; and split ones.
    paley = np.isin(np.subtract.outer(range(N), range(N)) % N, [1, 2, 4]) * 1.0
    split = [tournament(rng, N) + 9 * np.tri(N, k=-3) for _ in range(9)]
    for p in [paley, *split, *1e-9 * rng.normal(size=(9, N, N))]:
        ranks, gap = _integer_program.improve(
            _integer_program.solver(), p - p.T, rng.permutation(N), 60
        )
        assert gap == 0
        assert_allclose(reference.cost(p, ranks), reference.cost(p, EVERY).min())


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("00015-00000001", 14_459),
        ("00035-00000002", 1530),
        ("00009-00000001", 1295),
        ("00052-00000070", 929),
    ],
)
def test_known_kemeny_costs(data, name, cost):
    ranks, counts, _ = datasets.read_preflib(data / "preflib" / f"{name}.soc")
    found = consensus.kemeny(ranks, sample_weight=counts, exact=True)
    assert found.cost == found.bound == cost


def test_a_hard_matrix_is_ordered_nearly_as_well_as_is_known(data, native):
    p = np.fromfile(data / "xlolib_be75eec_150.txt", sep=" ")[1:].reshape(150, 150)
    found = consensus.linear_ordering(p)
    assert reference.cost(p.T, found.ranks) > 0.995 * 3_482_828
    assert found.bound < p.sum() - p.trace() - 3_482_828


def test_rows_split_over_a_mesh(explicit_mesh, rng):
    x, weight = rng.integers(0, 4, (M, N)), rng.integers(0, 4, M)
    for rule in (consensus.borda, consensus.copeland, consensus.kemeny):
        found = rule(x, sample_weight=weight, mesh=explicit_mesh)
        jax.tree.map(assert_array_equal, found, rule(x, sample_weight=weight))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sample_weight": [1, -1]}, "not negative"),
        ({"sample_weight": [0, 0]}, "all zero"),
        ({"sample_weight": [1]}, "same length"),
        ({"x": np.zeros((0, 2))}, "m ≥ 1"),
        ({"missing": "propagate"}, "`missing` must be"),
        ({"num_starts": 0}, "`num_starts` must be"),
        ({"time_limit": -1}, "`time_limit` must not"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(ValueError, match=cause):
        consensus.kemeny(**{"x": [[0, 1], [1, 0]], **options})


def test_bad_values_are_refused_or_marked():
    for p, cause in ([[0, np.inf], [1, 0]], "finite"), ([[0, 1]], "square"):
        with pytest.raises(ValueError, match=cause):
            consensus.linear_ordering(p)

    @jax.jit
    def rules(weight):
        x, names = [[0, 0], [0, 0]], ("preferences", "borda", "copeland", "kemeny")
        return [getattr(consensus, name)(x, sample_weight=weight) for name in names]

    for leaf in jax.tree.leaves(rules(np.array([1.0, -1]))):
        assert (np.isnan(leaf) | (leaf == -1)).all()
