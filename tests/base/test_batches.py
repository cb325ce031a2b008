"""Under `vmap`, a large batch goes in steps: the same numbers, in bounded memory."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose

import jaxperm
from jaxperm import fourier, learned_kendall, measures, weights

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compiles")]


def ones(x, *axes):
    return np.ones(axes or x.shape[-1], np.float32)


def square(x):
    return ones(x, x.shape[-1], x.shape[-1])


SMOOTHED = partial(jaxperm.kendall, smoothing=1.0)
PAIRWISE = {
    "factors": lambda x, y: jaxperm.weighted_kendall(
        x, y, weights=weights.additive(ones(x)), normalize=True
    ),
    "matrix": lambda x, y: jaxperm.weighted_kendall(x, y, weights=square(x)),
    "average": jaxperm.average_kendall,
    "partial": partial(jaxperm.partial_kendall, missing="interleave"),
    "smoothed": SMOOTHED,
    "its gradient": lambda x, y: jax.grad(SMOOTHED)(x, y)[0],
    "mallows": partial(jaxperm.mallows, lam=0.1, smoothing=1.0),
    "spearman": partial(jaxperm.spearman, smoothing=1.0),
    "loss": partial(jaxperm.kendall_loss, smoothing=1.0),
    "shieh": lambda x, y: measures.shieh(x, y, square(x)),
    "learned": lambda x, y: learned_kendall.predict(
        learned_kendall.Params(square(x), square(x), 0.0), x + y
    ),
}


def nested(function):
    return jax.vmap(jax.vmap(function, (None, 0)), (0, None))


def working_bytes(function, *shapes):
    types = (jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes)
    compiled = jax.jit(function).lower(*types).compile()
    return compiled.memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize("function", PAIRWISE.values(), ids=PAIRWISE)
def test_the_program_for_many_pairs_plans_little_memory(function):
    """The pairs themselves take 80 MB, and their 4,950 signs 4 GB."""
    assert working_bytes(jax.vmap(function), *[(100_000, 100)] * 2) < 5e8


def test_so_do_nested_maps_their_gradient_and_many_spectra():
    gram = nested(SMOOTHED)
    assert working_bytes(gram, *[(300, 100)] * 2) < 2e8
    assert working_bytes(jax.grad(lambda x: gram(x, x).sum()), (300, 100)) < 2e8
    spectral = partial(fourier.spectral_kernel, blocks={(9, 2, 1): np.eye(320)})
    assert working_bytes(spectral, (5000, 12)) < 6e8  # Its matrices take 2 GB.


def test_so_does_every_derivative_of_the_loss(native_or_pure):
    def loss(x, t, u=None, width=1.0):
        top = None if u is None else weights.additive(u)
        return jaxperm.kendall_loss(x, t, smoothing=width, weights=top)

    def steepness(x, t):
        return (jax.grad(loss)(x, t) ** 2).sum()

    n = (8000,)  # A number for each pair takes 128 MB.
    assert working_bytes(jax.grad(loss, (0, 2, 3)), n, n, n, ()) < 2e7
    assert working_bytes(jax.grad(steepness), n, n) < 2e7
    assert working_bytes(nested(loss), *[(3000, 100)] * 2) < 1e8


def test_so_do_one_list_against_many_and_many_shuffle_tests():
    def overlaps(a):
        return jax.vmap(jaxperm.lists.rbo, (0, None))(a.astype(int), a.astype(int))

    def pvalue(gram, y):
        key = jax.random.key(0)
        mmd = jaxperm.stats.mmd_test(gram, y > 0, key=key)
        return mmd, jaxperm.stats.hsic_test(gram, jnp.outer(y, y), key=key)

    assert working_bytes(overlaps, (2000, 100)) < 2e8
    assert working_bytes(jax.vmap(pvalue, (None, 0)), (100, 100), (2000, 100)) < 5e8


def test_steps_give_the_gram_and_its_derivatives(rng, force):
    x, y, change = (jnp.asarray(rng.normal(size=(m, 6))) for m in (7, 5, 7))

    def derivatives(kernel):
        def loss(x):
            return jnp.sin(kernel(x, y)).sum()

        return kernel(x, y), *jax.jvp(jax.grad(loss), [x], [change])

    expected = derivatives(SMOOTHED)
    force(step_size=3)
    for found, wanted in zip(derivatives(nested(SMOOTHED)), expected, strict=True):
        assert_allclose(found, wanted, atol=2e-5)


def test_steps_give_each_pairs_own_gradient(rng, force):
    x, y = jnp.asarray(rng.normal(size=(2, 5, 6)))
    gradient = jax.grad(
        lambda u, x, y: jaxperm.weighted_kendall(
            x, y, weights=weights.multiplicative(u)
        )
    )
    u = weights.hyperbolic(6)
    expected = [gradient(u, *pair) for pair in zip(x, y, strict=True)]
    force(step_size=2)
    assert_allclose(jax.vmap(gradient, (None, 0, 1))(u, x, y.T), expected, atol=1e-6)


def test_steps_over_sharded_rows(rng, force, mesh):
    x = rng.normal(size=(16, 6)).astype(np.float32)
    expected = np.diag(SMOOTHED(x, -(x**2)))
    paired = jax.vmap(lambda x: SMOOTHED(x, -(x**2)))
    force(step_size=3)
    by_shard = jax.shard_map(paired, mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
    rows = jax.device_put(x, NamedSharding(mesh, P("rows")))
    for function in (paired, by_shard):
        assert_allclose(jax.jit(function)(rows), expected, atol=1e-6)
