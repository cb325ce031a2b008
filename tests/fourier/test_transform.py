import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxperm.fourier import inverse_transform, irrep, partitions, transform
from tests.reference import fourier as reference


def test_equals_the_direct_sum(quick_compiles, rng):
    """At n = 7, past the dense first level."""
    group, values = reference.group(7), np.zeros(5040, np.float32)
    support = rng.choice(5040, 20, replace=False)
    values[support] = rng.normal(size=20)
    blocks = transform(values)
    assert list(blocks) == partitions(7)
    for partition, block in blocks.items():
        characters = [reference.character(partition, p) for p in group[support]]
        assert np.trace(block) == pytest.approx(values[support] @ characters, abs=1e-4)
    for partition in [(6, 1), (3, 2, 1, 1)]:
        rho = np.asarray(irrep(group[support], partition))
        assert_allclose(
            blocks[partition], np.tensordot(values[support], rho, 1), atol=1e-5
        )


@pytest.mark.parametrize("n", [1, 2, 6])
def test_convolution_and_inversion_in_double_precision(n, quick_compiles, rng):
    f, g = rng.normal(size=(2, math.factorial(n)))
    values = np.stack([f, g, reference.convolve(f, g, n)])
    with jax.enable_x64():
        blocks = transform(values)
        assert_allclose(inverse_transform(blocks), values, atol=1e-12)
    for of_f, of_g, of_both in map(np.asarray, blocks.values()):
        assert_allclose(of_f @ of_g, of_both, atol=1e-10)


@pytest.mark.slow
def test_plancherel_and_inversion_at_the_limit(quick_compiles, rng):
    values = rng.normal(size=math.factorial(9))
    blocks = transform(values)
    energy = sum(len(b) * np.square(b, dtype=float).sum() for b in blocks.values())
    assert energy / len(values) == pytest.approx(values @ values, rel=1e-5)
    assert blocks[9,].dtype == np.float32
    assert_allclose(inverse_transform(blocks), values, atol=1e-5)


def test_a_subset_projects_under_vmap_and_both_derivatives(quick_compiles, rng):
    group, (values, change) = reference.group(4), np.float32(rng.random((2, 3, 24)))
    characters = np.array([reference.character((3, 1), p) for p in group])
    projection = characters[reference.quotients(group, group)] * 3 / 24

    @jax.vmap
    def project(values):
        return inverse_transform({(3, 1): transform(values)[3, 1]})

    @jax.jit
    def with_derivatives(values, change):
        backward = jax.vjp(project, values)[1](change)[0]
        return *jax.jvp(project, (values,), (change,)), backward

    expected = np.stack([values, change, change]) @ projection
    assert_allclose(with_derivatives(values, change), expected, atol=1e-6)


def test_counts_do_not_wrap_and_nan_stays_in_its_function(quick_compiles):
    assert transform(np.int32([2**30] * 2))[2,] == 2.0**31
    assert transform(np.int64([2**40] * 2))[2,] == 2.0**41
    assert_allclose(transform([[1, np.nan], [1, 2]])[2,][:, 0, 0], [np.nan, 3])


def test_an_empty_batch():
    blocks = jax.eval_shape(transform, np.zeros((0, 720), np.float32))
    assert blocks[5, 1].shape == (0, 5, 5)
    assert jax.eval_shape(inverse_transform, blocks).shape == (0, 720)


@pytest.mark.parametrize(
    "values", [1.0, [], np.ones(7), np.broadcast_to(0.0, math.factorial(10))]
)
def test_bad_values(values):
    with pytest.raises(ValueError, match=r"`values` needs .* length n!.* at most 9"):
        transform(values)


@pytest.mark.parametrize(
    ("blocks", "error", "message"),
    [
        ([np.eye(2)], TypeError, "`blocks` must be a dict"),
        ({}, ValueError, "at least one block"),
        ({(2,): [[1]], (3,): [[1]]}, ValueError, "must be a partition of 2"),
        ({(1, 2): np.eye(2)}, ValueError, "key of `blocks`.*do not rise"),
        ({(2, 1): np.eye(3)}, ValueError, r"`blocks\[\(2, 1\)\]` must be 2 × 2"),
        ({(2,): [[1]], (1, 1): [[[1]]]}, ValueError, "share their leading axes"),
        ({(10,): [[1]]}, ValueError, "at most 9 items"),
        ({(2,): [[1j]]}, TypeError, "must hold real"),
    ],
)
def test_bad_blocks(blocks, error, message):
    with pytest.raises(error, match=message):
        inverse_transform(blocks)
