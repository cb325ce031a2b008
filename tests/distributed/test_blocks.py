"""Grams that are never held in memory."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxperm
from jaxperm.distributed import gram_matvec, write_gram
from tests.distributed.test_gram import close, counts, samples
from tests.reference import orders as reference


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_ridge_example_solves_its_system(run):
    report = run("large_ridge.py", "--samples", 600, "--landmarks", 100)
    assert report["relative"][0] < 2e-3
    assert report["held-out"][0] > 0.4


def tau(a, b):
    return jaxperm.kendall(a, b)


WRAPPED = {
    "relu": lambda a, b: jax.nn.relu(tau(a, b)),
    "cond": lambda a, b: lax.cond(a.sum() > 0, lambda k: k, lambda k: -k, tau(a, b)),
    "map": lambda a, b: lax.map(lambda row: tau(row, b), a),
    "checkpoint": lambda a, b: jax.checkpoint(lambda a: tau(a, b))(a),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_a_kernel_with_inner_programs_compiles_once(name, rng, compilations):
    x, v = samples(rng, 5), np.ones(5, np.float32)
    expected = reference.gram(reference.kendall, x)
    for is_first in (True, False):
        compilations.clear()
        product = gram_matvec(WRAPPED[name], x, v=v)
        assert bool(compilations) == is_first
        close(product, (expected.clip(0) if name == "relu" else expected) @ v)


def scaled_inner(a, b, scale, power):
    return (scale * jnp.inner(a, b)) ** {"one": 1, "two": 2}[power]


@pytest.mark.parametrize(
    "kernel_with",
    [
        lambda v: partial(jaxperm.mallows, lam=v, smoothing=v / 2, noise="logistic"),
        lambda v: partial(jaxperm.diffusion, beta=np.float64(v)),
        lambda v: partial(jaxperm.weighted_kendall, weights=[[v, 1, 2, v]] * 4),
        lambda v: jax.tree_util.Partial(
            scaled_inner, scale=np.float32([[v]]), power="two"
        ),
    ],
)
def test_new_real_options_do_not_recompile(kernel_with, rng, compilations):
    x, v = rng.random((5, 4), np.float32), np.ones(5, np.float32)
    gram_matvec(kernel_with(0.5), x, v=v)
    expected = np.asarray(kernel_with(2)(x, x)) @ v
    compilations.clear()
    close(gram_matvec(kernel_with(2), x, v=v), expected)
    assert not compilations


def test_a_partial_of_the_users_function_keeps_its_options_concrete():
    def signed(a, b, sign):
        return jnp.inner(a, b) if sign > 0 else -jnp.inner(a, b)

    x = np.eye(2, dtype=np.float32)
    for sign in (1.0, -1.0):
        close(gram_matvec(partial(signed, sign=sign), x, v=x[0]), sign * x[0])


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, jax.checkpoint])
@pytest.mark.parametrize("shape", [(), (1, 1)])
def test_kernels_that_differ_in_a_value_share_no_result(wrap, shape):
    x = np.eye(2, dtype=np.float32)
    for value in (2.0, 3.0):
        scale = np.full(shape, value, np.float32)
        kernel = wrap(lambda a, b, scale=scale: scale * jnp.inner(a, b))
        close(gram_matvec(kernel, x, v=x[0]), value * x[0])


def test_kernels_that_differ_in_a_derivative_share_none():
    x = np.eye(2, dtype=np.float32)

    def total(x, slope):
        same = jax.custom_jvp(lambda k: k)
        same.defjvp(lambda primals, tangents: (primals[0], slope * tangents[0]))
        return gram_matvec(lambda a, b: same(a @ b.T), x, np.eye(2), v=np.ones(2)).sum()

    for slope in (2.0, 3.0):
        close(jax.grad(total)(x, slope), np.full((2, 2), slope))
