from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxperm
from jaxperm import distributed
from tests.distributed.test_gram import counts, samples


def one_way(a, b):
    return jnp.subtract.outer(a[:, 0], b[:, 1])


def test_an_asymmetric_kernel_is_not_mirrored(mesh, rng):
    x = rng.random((8, 2), np.float32)

    def product(x):
        return distributed.gram_matvec(one_way, x, v=np.ones(8), block_size=4)

    for call in (
        product,
        lambda x: distributed.gram(one_way, x, mesh=mesh),
        lambda x: distributed.write_gram(
            one_way, x, out=np.empty((8, 8)), block_size=4
        ),
    ):
        with pytest.raises(ValueError, match="not symmetric"):
            call(x)
    assert np.isnan(jax.jit(product)(x)).all()
    np.testing.assert_array_equal(
        distributed.gram(one_way, x, x, mesh=mesh), one_way(x, x)
    )


def test_a_kernel_on_values_sees_their_offset(rng):
    def of_fits(a, b):
        return jnp.inner(*map(jaxperm.isotonic_regression, (a, b)))

    x = np.sort(1000 + rng.normal(size=(3, 4)))
    product = distributed.gram_matvec(of_fits, x, v=np.ones(3))
    np.testing.assert_allclose(product, (x @ x.T).sum(axis=1), 1e-5)


def test_a_kernel_on_some_columns_keeps_their_order(rng):
    def first_three(a, b):
        return jaxperm.discordant_pairs(a[:, :3], b[..., np.arange(3)])

    ranks = rng.integers(0, 9, (4, 6))
    product = distributed.gram_matvec(first_three, 2**60 + ranks, v=np.eye(4))
    np.testing.assert_array_equal(product, counts(ranks[:, :3]))


@pytest.mark.slow
def test_what_a_kernel_refuses_is_refused(explicit_mesh):
    kernel = partial(jaxperm.diffusion, beta=1.0)
    good = np.float32([[0, 1], [1, 0], [0, 1], [np.nan, 0]])
    tied = np.vstack([good[1:], [[2, 2]]]).astype(np.float32)
    gram = partial(distributed.gram, kernel, mesh=explicit_mesh)
    product = partial(distributed.gram_matvec, kernel, v=np.ones(4))
    with jax.set_mesh(explicit_mesh):
        for call, arguments, name in [
            (gram, (tied,), "x"),
            (gram, (tied, good), "x"),
            (gram, (good, tied), "y"),
        ]:
            with pytest.raises(ValueError, match=f"`{name}` holds ties"):
                call(*arguments)
        assert np.isnan(gram(good)).sum() == 7
    with pytest.raises(ValueError, match="`x` holds ties"):
        product(tied)


def test_a_kernel_is_shown_jax_arrays_when_its_gram_has_nan():
    def without_first(a, b):
        return a.at[:, 0].set(0) @ b.T

    x = np.array([[1.0, 2.0], [3.0, np.nan]])
    product = distributed.gram_matvec(without_first, x, x[:1], v=np.ones(1))
    np.testing.assert_array_equal(product, [4, np.nan])


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (partial(jaxperm.kendall, smoothing=-1), "smoothing"),
        (partial(jaxperm.kendall, smoothing=np.inf), "smoothing"),
        (partial(jaxperm.mallows, lam="small"), "lam"),
        (partial(jaxperm.weighted_kendall, weights=np.full((3, 3), np.nan)), "weights"),
        (partial(jaxperm.lists.rbo, p=1.5), "p"),
        (partial(jaxperm.lists.kendall_distance, penalty=2), "penalty"),
    ],
)
def test_a_bad_option_is_refused_although_it_is_traced(kernel, name):
    with pytest.raises((TypeError, ValueError), match=f"`{name}`"):
        distributed.gram_matvec(kernel, [[0, 1, 2], [0, 1, 2]], v=np.ones(2))


def test_a_sum_does_not_hide_the_mark_of_a_count(rng):
    x, y = samples(rng, 3), samples(rng, 2)
    expected = counts(x, y).sum(axis=1, dtype=float)
    x[1, 0] = expected[1] = np.nan
    product = partial(distributed.gram_matvec, jaxperm.discordant_pairs, v=np.ones(2))
    np.testing.assert_array_equal(jax.jit(product)(x, y), expected)


def test_nan_passes_through_an_eager_derivative():
    x = np.float32([[1, 2], [np.nan, 0]])
    product = partial(distributed.gram_matvec, jnp.inner, y=x[:1], v=np.ones(1))
    value, slope = jax.jvp(product, (x,), (np.ones_like(x),))
    np.testing.assert_array_equal([value, slope], [[5, np.nan], [3, 3]])
