"""Grams that are never held in memory."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxperm
from jaxperm.distributed import gram_matvec, write_gram
from tests.devices.test_gram import close, counts, samples
from tests.reference import orders as reference


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("shared", [True, False])
def test_product_is_exact(symmetric, shared, explicit_mesh, rng):
    x, y = samples(rng, 11), None if symmetric else samples(rng, 8)
    v = rng.integers(-9, 9, (11, 2) if symmetric else 8)
    product = gram_matvec(
        jaxperm.discordant_pairs,
        1 + x.astype(float) * 1e-12,
        y,
        v=v,
        block_size=3,
        mesh=explicit_mesh if shared else None,
    )
    np.testing.assert_array_equal(product, counts(x, y) @ v)
    assert product.is_fully_replicated


def test_conjugate_gradients_solve_and_differentiate(mesh, rng):
    x, b = samples(rng, 11), rng.normal(size=11).astype(np.float32)
    distance = reference.gram(reference.kendall_distance, x)

    def fit(lam):
        kernel = partial(jaxperm.mallows, lam=lam)
        ridge = lambda v: gram_matvec(kernel, x, v=v, mesh=mesh) + v  # noqa: E731
        return jax.scipy.sparse.linalg.cg(ridge, b, tol=1e-7)[0] @ b

    value, slope = jax.jit(jax.value_and_grad(fit))(0.2)
    k = np.exp(-0.2 * distance)
    alpha = np.linalg.solve(k + np.eye(11), b)
    close(value, alpha @ b)
    close(slope, alpha @ (distance * k) @ alpha)


def test_gradients_reach_samples_and_vectors(rng):
    x, y, v = (rng.normal(size=s).astype(np.float32) for s in ((5, 4), (7, 4), 7))
    kernel = partial(jaxperm.kendall, smoothing=2.0)

    def gradient(product):
        return jax.jit(jax.grad(lambda *a: (product(*a) ** 2).sum(), (0, 1, 2)))(
            x, y, v
        )

    jax.tree.map(
        close,
        gradient(lambda x, y, v: gram_matvec(kernel, x, y, v=v, block_size=3)),
        gradient(lambda x, y, v: kernel(x, y) @ v),
    )


def test_neither_product_nor_gradient_stores_the_gram():
    m = 20_000

    def loss(lam, x, v):
        return gram_matvec(partial(jaxperm.mallows, lam=lam), x, v=v, block_size=64) @ v

    shapes = (jax.ShapeDtypeStruct(s, np.float32) for s in ((), (m, 4), (m,)))
    compiled = jax.jit(jax.value_and_grad(loss, (0, 2))).lower(*shapes).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * m * m / 100


@pytest.mark.parametrize("p", [None, 8])
def test_written_gram_is_exact(p, tmp_path, rng):
    x, y = samples(rng, 11), p and samples(rng, p)
    path = tmp_path / "gram.npy"
    out = np.lib.format.open_memmap(path, "w+", np.int8, (11, p or 11))
    wide = 2**60 + x.astype(np.int64)
    write_gram(jaxperm.discordant_pairs, wide, y, out=out, block_size=4).flush()
    np.testing.assert_array_equal(np.load(path), counts(x, y))


def test_written_gram_is_symmetric_however_blocks_round(rng):
    def noisy(a, b):
        block = rng.normal(size=(len(a), len(b)))
        return block + block.T if a is b else block

    out = write_gram(noisy, np.eye(10), out=np.full((10, 10), np.nan), block_size=4)
    assert np.all(out == out.T)


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (gram_matvec, {"v": np.ones(3)}, ValueError, "`v` must have shape"),
        (gram_matvec, {"v": np.ones(4), "block_size": 0}, ValueError, "`block_size`"),
        (write_gram, {"out": np.empty((4, 3))}, ValueError, "`out` must have shape"),
        (write_gram, {"out": np.empty((4, 4), int)}, TypeError, "cannot hold"),
        (write_gram, {"out": "gram.npy"}, TypeError, "writable array"),
    ],
)
def test_bad_arguments(function, options, error, message):
    with pytest.raises(error, match=message):
        function(jnp.inner, np.eye(4), **options)


def test_ridge_example_solves_its_system(run):
    report = run("large_ridge.py", "--samples", 600, "--landmarks", 100)
    assert report["relative"][0] < 2e-3
    assert report["held-out"][0] > 0.4
