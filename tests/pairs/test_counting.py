"""The counting layer, exactly, at shapes that cross its tiles' edges."""

import functools

import jax
import numpy as np
import pytest
from scipy import stats

import jaxperm
from jaxperm._keys import presorted, to_orders
from jaxperm._pairs import choose, contingency, grid, levels, ties, wide
from jaxperm._positions import sort_items
from tests.reference import orders as reference

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.fixture(autouse=True)
def _one_platform(monkeypatch):
    """Spares tracing the accelerators' branch, whose algorithms are forced below."""
    monkeypatch.setattr(
        jax.lax, "platform_dependent", lambda *args, cpu, default: cpu(*args)
    )


@jax.jit
def count(x, y=None):
    return choose.count_pairs(
        to_orders(x), None if y is None else to_orders(y), untied=True
    )


def integers(digits):
    digits = np.moveaxis(np.asarray(digits, np.int64), -1, 0)
    return functools.reduce(lambda high, low: high * 2**24 + low, digits)


def expected_counts(x, y):
    left, right = (
        np.array([reference.signs(r).ravel() for r in v], np.float32) for v in (x, y)
    )
    squares = [(side**2).sum(axis=1) for side in (left, right)]
    return [part / 2 for part in (left @ right.T, abs(left) @ abs(right).T, *squares)]


def assert_counts(counts, expected):
    for actual, wanted in zip(counts, expected, strict=True):
        np.testing.assert_array_equal(integers(actual), wanted, strict=False)


def with_every_kind_of_tie(rng, m, n):
    distinct = rng.permuted(np.tile(np.arange(n), (m, 1)), axis=1)
    one_tie = distinct.copy()
    one_tie[m // 2, 0] = one_tie[m // 2, -1]
    mixed = distinct // rng.choice([1, 2, 15, 16, 17, 18, n], (m, 1))
    return [distinct, one_tie, distinct // 3, distinct // 16, distinct // 17, mixed]


def test_every_algorithm_is_exact(algorithm, monkeypatch, rng):
    monkeypatch.setattr(levels, "_RUN", 16)
    # One test for all, since forcing an algorithm empties the caches.
    shapes = [(133, None, 19), (17, 66, 66), (2, 1, 259)]
    # The accelerators' variants have long pairs of their own in tests/devices.
    for shape in (
        shapes[:2] if algorithm in ("merge", "signs, large windows") else shapes
    ):
        assert_exact(rng, *shape)
    with jax.enable_x64():  # A batch, at the least n.
        x, y = rng.integers(0, 3, (3, 4, 2)), rng.integers(0, 3, (3, 5, 2))
        mapped = jax.jit(jax.vmap(count))(x, y)
    assert_counts(mapped, zip(*map(expected_counts, x, y), strict=True))


def assert_exact(rng, m, p, n):
    xs = with_every_kind_of_tie(rng, m, n)
    if p is None:
        for x in xs:
            assert_counts(count(x), expected_counts(x, x))
        return
    ys = with_every_kind_of_tie(rng, p, n)
    for x, y in [*zip(xs, ys, strict=True), (xs[0], ys[-1]), (xs[-1], ys[0])]:
        assert_counts(count(x, y), expected_counts(x, y))


@pytest.mark.parametrize("outer", [(0, 0), (0, None), (None, 0)])
@pytest.mark.parametrize("inner", [(0, 0), (0, None), (None, 0)])
def test_nested_vmaps_fold_into_one_job(outer, inner, rng):
    def stack(side, rows):
        sizes = [size for size, axes in ((2, outer), (3, inner)) if axes[side] == 0]
        samples = rng.integers(0, 4, (*sizes, rows, 6))
        shape = [2 if outer[side] == 0 else 1, 3 if inner[side] == 0 else 1, rows, 6]
        return samples, np.broadcast_to(samples.reshape(shape), (2, 3, rows, 6))

    (x, every_x), (y, every_y) = stack(0, 4), stack(1, 5)
    counts = jax.vmap(jax.vmap(count, inner), outer)(x, y)
    for index in np.ndindex(2, 3):
        expected = expected_counts(every_x[index], every_y[index])
        assert_counts([part[index] for part in counts], expected)


def test_vmap_of_a_symmetric_gram(rng):
    x = rng.integers(0, 4, (3, 4, 6))
    assert_counts(jax.vmap(count)(x), zip(*map(expected_counts, x, x), strict=True))


def with_few_ties(rng, n, pairs):
    """A permutation with about so many tied pairs, in blocks of two to four."""
    x = np.arange(n)
    for start in range(0, pairs * 4 // 3, 4):
        x[start : start + 2 + start % 3] = start
    return (x + rng.integers(n)) % n


def test_listed_ties_meet_every_other_kind(monkeypatch, rng):
    monkeypatch.setattr(choose, "fastest", lambda *_, cpu: "grid")
    monkeypatch.setattr(ties, "_ITEMS_PER_STEP", 1)
    # The samples tie the same items, so that there are joint ties. 64 can be listed.
    n, items = 600, rng.permutation(600)
    few = [with_few_ties(rng, n, pairs)[items] for pairs in (0, 3, 30, 54, 60, 66)]
    x = np.stack([*few, few[3] // 7, rng.integers(0, 9, n), np.zeros(n, int)])
    assert_counts(count(x), expected_counts(x, x))


def test_the_grid_as_for_millions_of_items(monkeypatch, rng):
    monkeypatch.setattr(choose, "fastest", lambda *_, cpu: "grid")
    monkeypatch.setattr(grid, "_layout", lambda n: (16, 64))
    monkeypatch.setattr(grid, "_MOST_BLOCKS_TO_COMPARE", 0)
    monkeypatch.setattr(grid, "_MOST_ITEMS_AT_ONCE", 600)
    monkeypatch.setattr(grid, "_MOST_IN_A_SUM", 0)
    x = rng.integers(0, 500, (3, 1001)) + np.arange(1001)
    assert_counts(count(x), expected_counts(x, x))


@pytest.mark.parametrize(("m", "p"), [(7, None), (2, 3)])
def test_few_levels_up_to_the_side_of_the_table(m, p, monkeypatch, rng):
    monkeypatch.setattr(choose, "fastest", lambda *_, cpu: "grid")
    monkeypatch.setattr(contingency, "_CELLS_PER_STEP", 10_000)
    n = 400
    side = contingency._side(n)
    for most in (1, 2, 9, side, side + 1):
        sizes = np.array([most, *rng.integers(1, most + 1, m + (p or 0) - 1)])
        both = rng.permuted(np.arange(n) % sizes[:, None], axis=1) * 3 - 7
        assert contingency.fits(sort_items(to_orders(both))) == (most <= side)
        x, y = both[:m], both[m:] if p else None
        assert_counts(count(x, y), expected_counts(x, y if p else x))


def test_products_are_exact_up_to_the_most_items(rng):
    n = wide.MAX_ITEMS
    a = rng.integers(0, n // 200, (5, 40, 3), np.int32)
    b = rng.integers(-n, n, a.shape, np.int32)
    a[..., 0], a[0, 0, 0], b[0, 0, 0] = 0, n, -n
    digits = [np.zeros_like(a[0])] * 2
    for factors in zip(a, b, strict=True):
        digits = wide.add_product(digits, *factors)
    total = wide.total_of_digits([*map(jax.numpy.asarray, digits)], n)
    np.testing.assert_array_equal(integers(total), (a.astype(np.int64) * b).sum((0, 1)))


# Each side of where counts take two digits, and then 32-bit positions.
@pytest.mark.parametrize("n", [32_768, 65_536, 150_001])
def test_large_sizes(n, rng):
    for spread in (3, 100, 700):
        x = rng.integers(0, spread, (3, n)) + rng.integers(0, spread, n)
        x[0] = x[0] < spread
        assert (len(np.unique(x[1])) <= contingency._side(n)) == (spread < 700)
        pairs = reference.gram(reference.counts_by_table, x)
        untied = pairs.sum(axis=-1)
        expected = pairs[..., 0] - pairs[..., 1], untied, *[untied.diagonal()] * 2
        assert_counts(count(x), expected)

    x = np.stack([with_few_ties(rng, n, pairs) for pairs in (0, 500, 1500)])
    x[0], x[1] = -x[2], rng.permutation(x[1])
    score, _, own, _ = (integers(part) for part in count(x))
    tau = reference.gram(lambda a, b: stats.kendalltau(a, b).statistic, x)
    np.testing.assert_allclose(
        score / np.sqrt(np.outer(own, own * 1.0)), tau, atol=1e-13, rtol=0
    )


def test_too_many_items_are_refused():
    with pytest.raises(ValueError, match="at most 134,217,727"):
        jax.eval_shape(jaxperm.kendall, jax.ShapeDtypeStruct((2, 2**27), np.float32))


@pytest.mark.parametrize("shape", [(600, 64), (1, 70_001)])
def test_large_sorts_are_stable_over_all_32_bits(shape, rng):
    limits = np.iinfo(np.int32)
    keys = rng.integers(limits.min, limits.max, shape, np.int32, endpoint=True)
    keys[:, ::3] = rng.choice(
        [limits.min, -1, 0, 1, 2**15, 2**30, limits.max], keys[:, ::3].shape
    )
    orders = to_orders(keys)
    for given in (orders, presorted(orders)):
        items = jax.jit(sort_items)(given).items
        np.testing.assert_array_equal(items, np.argsort(keys, stable=True))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_missing_values_tie_last_however_they_are_sorted(dtype, descending, rng):
    x = rng.choice([-np.inf, 0.1, 0.2, np.inf, np.nan, -np.nan], (2, 2500)).astype(
        dtype
    )
    orders = to_orders(x, descending=descending)
    with jax.transfer_guard("disallow"):
        orders = presorted(orders)
    ordered = jax.jit(sort_items)(orders)
    expected = np.argsort(-x if descending else x, stable=True)
    np.testing.assert_array_equal(ordered.items, expected)
    np.testing.assert_array_equal(ordered.start[:, -1], (~np.isnan(x)).sum(axis=1))
