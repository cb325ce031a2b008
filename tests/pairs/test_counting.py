"""The counting layer, exactly, at shapes that cross its tiles' edges."""

import jax
import numpy as np
import pytest
from scipy import stats

import jaxperm
from jaxperm._inputs.orders import to_orders
from jaxperm._pairs.count.dispatch import count_pairs
from tests.paths import COUNTS
from tests.reference import orders as reference

pytestmark = pytest.mark.usefixtures("quick_compiles")


@jax.jit
def count(x, y=None):
    """The concordant pairs and the distance, which between them need every count."""
    sides = to_orders(x), None if y is None else to_orders(y)
    integer, real = (jax.dtypes.canonicalize_dtype(t) for t in (int, float))
    return [
        count_pairs(*sides, "concordant", integer).gram,
        count_pairs(*sides, "distance", real).gram,
    ]


def expected_counts(x, y):
    left, right = (
        np.array([reference.signs(r).ravel() for r in v], np.float32) for v in (x, y)
    )
    squares = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1)
    score = left @ right.T
    return (abs(left) @ abs(right).T + score) / 4, (squares - 2 * score) / 8


def assert_counts(counts, expected):
    for actual, wanted in zip(counts, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=False)


def with_every_kind_of_tie(rng, m, n):
    distinct = rng.permuted(np.tile(np.arange(n), (m, 1)), axis=1)
    one_tie = distinct.copy()
    one_tie[m // 2, 0] = one_tie[m // 2, -1]
    mixed = distinct // rng.choice([1, 2, 15, 16, 17, 18, n], (m, 1))
    return [distinct, one_tie, distinct // 3, distinct // 16, distinct // 17, mixed]


@pytest.mark.slow
@pytest.mark.parametrize("path", COUNTS)
def test_every_algorithm_is_exact(path, force, rng):
    force(**COUNTS[path])
    shapes = [(133, None, 19), (17, 66, 66), (2, 1, 259)]
    # The accelerators' variants have long pairs of their own in tests/devices.
    for shape in shapes[:2] if "accelerator" in path else shapes:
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
    """A permutation with about so many tied pairs, in groups of two to four."""
    x = np.arange(n)
    for start in range(0, pairs * 4 // 3, 4):
        x[start : start + 2 + start % 3] = start
    return (x + rng.integers(n)) % n


# Each side of where counts take two digits, and then 32-bit positions.
@pytest.mark.slow
@pytest.mark.parametrize("n", [32_768, 65_536, 150_001])
@pytest.mark.sweep
def test_large_sizes(n, backend, full_compiles, rng):
    with jax.enable_x64():
        # Pure JAX treats all ties alike, and slowly.
        for spread in (100,) if backend == "jax" else (3, 100, 700):
            x = rng.integers(0, spread, (3, n)) + rng.integers(0, spread, n)
            x[0] = x[0] < spread
            expected = reference.gram(reference.counts_by_table, x)[..., 0]
            np.testing.assert_array_equal(jaxperm.concordant_pairs(x), expected)

        x = np.stack([with_few_ties(rng, n, pairs) for pairs in (0, 500, 1500)])
        x[0], x[1] = -x[2], rng.permutation(x[1])
        tau = reference.gram(lambda a, b: stats.kendalltau(a, b).statistic, x)
        np.testing.assert_allclose(jaxperm.kendall(x), tau, atol=1e-13, rtol=0)


def test_too_many_items_are_refused():
    with pytest.raises(ValueError, match="the maximum is 134,217,727"):
        jax.eval_shape(jaxperm.kendall, jax.ShapeDtypeStruct((2, 2**27), np.float32))
