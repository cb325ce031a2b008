"""The counting layer, exactly, at shapes that cross its tiles' edges."""

import functools

import jax
import numpy as np
import pytest

from jaxperm._keys import to_orders
from jaxperm._pairs import choose, levels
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
    for shape in shapes[:2] if "large" in algorithm else shapes:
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


@pytest.mark.parametrize(("m", "n"), [(4, 32768), (4, 32769), (2, 150_001)])
def test_large_sizes_with_long_ties(m, n, rng):
    x = rng.integers(0, 200, (m, n)) + rng.integers(0, 200, n)
    x[0] = x[0] > 200
    pairs = reference.gram(reference.counts_by_table, x)
    untied = pairs.sum(axis=-1)
    expected = pairs[..., 0] - pairs[..., 1], untied, *[untied.diagonal()] * 2
    assert_counts(count(x), expected)
