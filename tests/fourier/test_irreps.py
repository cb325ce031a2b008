import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxperm.fourier import irrep, partitions
from tests.reference import fourier as reference

pytestmark = pytest.mark.usefixtures("quick_compiles")


def test_partitions():
    for n in range(1, 9):
        assert partitions(n) == reference.partitions(n)
    assert len(partitions(30)) == 5604


@pytest.mark.parametrize("n", [1, 4])
def test_schur_orthogonality_homomorphism_and_characters(n):
    group = reference.group(n)
    products = reference.numbers(group[:, group])
    entries = []
    for partition in partitions(n):
        with jax.enable_x64():
            rho = np.asarray(irrep(group, partition))
        assert_allclose(rho[products], rho[:, None] @ rho[None], atol=1e-14)
        characters = [reference.character(partition, p) for p in group]
        assert_allclose(np.trace(rho, axis1=1, axis2=2), characters, atol=1e-14)
        entries.append(rho.reshape(len(group), -1) * len(rho[0]) ** 0.5)
    entries = np.hstack(entries)
    assert_allclose(entries.T @ entries / len(group), np.eye(len(group)), atol=1e-14)


@pytest.mark.parametrize("partition", [(19, 1), (18, 1, 1), (4, 3, 1, 1)])
def test_large_n_under_jit_and_vmap(partition, rng):
    p, q = (rng.permutation(sum(partition)) for _ in range(2))
    rho = jax.jit(jax.vmap(lambda p: irrep(p, partition)))
    of_p, of_q, of_both, of_none = np.asarray(rho(np.stack([p, q, p[q], p // 2])))
    assert_allclose(of_p @ of_q, of_both, atol=1e-5)
    assert_allclose(of_p @ of_p.T, np.eye(len(of_p)), atol=1e-5)
    assert of_p.trace() == pytest.approx(reference.character(partition, p), abs=1e-4)
    assert np.isnan(of_none).all()


def test_a_batch_of_several_steps(rng):
    p = rng.permuted(np.tile(np.arange(9), (5, 3, 1)), axis=-1)
    traces = np.trace(np.asarray(irrep(p, (4, 3, 1, 1))), axis1=2, axis2=3)
    expected = [[reference.character((4, 3, 1, 1), q) for q in row] for row in p]
    assert_allclose(traces, expected, atol=1e-4)
    assert irrep(p[:0], (8, 1)).shape == (0, 3, 8, 8)


def test_dimensions_count_the_standard_tableaux():
    identity, sizes = np.arange(6), []
    for partition in partitions(6):
        d = reference.character(partition, identity)
        shape = jax.eval_shape(lambda p, at=partition: irrep(p, at), identity).shape
        assert shape == (d, d)
        sizes.append(d * d)
    assert sum(sizes) == math.factorial(6)


def test_is_youngs_orthogonal_form():
    swaps = [[1, 0, 2], [0, 2, 1]]
    root = 0.75**0.5
    expected = [[[1, 0], [0, -1]], [[-0.5, root], [root, 0.5]]]
    assert_allclose(irrep(swaps, [2, 1]), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("p", "partition", "error", "message"),
    [
        ([0, 1, 2], (2, 2), ValueError, "`partition` must be a partition of 3"),
        ([0, 1, 2], (1, 2), ValueError, "`partition`.*do not rise"),
        ([0, 1, 2], (3, 0), ValueError, "`partition` must hold positive"),
        ([0, 1, 2], (), ValueError, "`partition` must hold positive"),
        ([0, 1, 2], (2.0, 1.0), TypeError, "`partition` must be a tuple of integers"),
        ([0, 1, 2], 3, TypeError, "`partition` must be a tuple"),
        ([1, 2, 3], (2, 1), ValueError, "`p` must hold permutations"),
        ([0.0, 1.0], (2,), TypeError, "`p` must hold integers"),
        (np.arange(257), (257,), ValueError, "at most 256 items"),
        (np.arange(52), (50, 1, 1), ValueError, "dimension 1,275.*at most 1,260"),
        (np.arange(100), (10,) * 10, ValueError, "`partition` is too large"),
    ],
)
def test_bad_input(p, partition, error, message):
    with pytest.raises(error, match=message):
        irrep(p, partition)


@pytest.mark.parametrize(
    ("n", "error"), [(0, ValueError), (51, ValueError), (2.0, TypeError)]
)
def test_bad_n(n, error):
    with pytest.raises(error, match="`n` must be"):
        partitions(n)
