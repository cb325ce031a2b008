"""Sharded Grams on four simulated devices."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxperm
from jaxperm.distributed import PaddedGram, gram
from tests.reference import orders as reference

N = 6
U = np.linspace(2, 0.5, N, dtype=np.float32)
WEIGHTS = jaxperm.weights.multiplicative(U)
KERNELS = {
    "tau": (jaxperm.kendall, reference.kendall),
    "weighted": (
        partial(jaxperm.weighted_kendall, weights=WEIGHTS),
        partial(reference.weighted_kendall, weights=np.outer(U, U)),
    ),
    "average": (jaxperm.average_kendall, reference.average_kendall),
    "spearman": (jax.jit(jaxperm.spearman), reference.spearman),
    "position": (
        lambda a, b: jaxperm.position_kernel(a, b, degree=2),
        partial(reference.position_kernel, degree=2),
    ),
    "partial": (
        partial(jaxperm.partial_kendall, missing="interleave"),
        partial(reference.kendall, variant="a"),
    ),
}


def samples(rng, m):
    return rng.integers(0, 9, (m, N)).astype(np.float32)


def counts(x, y=None):
    return reference.gram(reference.discordant_pairs, x, y)


def close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def assert_split(k, expected, devices):
    """Each device holds just its own rows."""
    np.testing.assert_array_equal(k, expected)
    held = k.padded if isinstance(k, PaddedGram) else k
    most = -(-len(expected) // devices)
    assert [len(shard.data) for shard in held.addressable_shards] == [most] * devices
    assert sum(len(shard.data) for shard in k.addressable_shards) == len(expected)
    for shard in k.addressable_shards:
        np.testing.assert_array_equal(shard.data, expected[shard.index])


@pytest.mark.slow
@pytest.mark.parametrize("label", KERNELS)
def test_kernels_match_their_definitions(label, mesh, rng):
    kernel, definition = KERNELS[label]
    x, y = samples(rng, 7), samples(rng, 5)
    close(gram(kernel, x, y, mesh=mesh), reference.gram(definition, x, y))


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "m"), [(4, 8), (4, 7), (4, 1), (3, 6), (1, 2)])
def test_counts_are_exact_and_no_device_holds_all(devices, m, rng, four_devices):
    mesh = Mesh(np.array(four_devices[:devices]), ("any name",))
    x = samples(rng, m)
    k = gram(jaxperm.discordant_pairs, x, mesh=mesh)
    assert isinstance(k, PaddedGram if m % devices else jax.Array)
    assert k.dtype == np.int32
    assert_split(k, counts(x), devices)


@pytest.mark.slow
def test_a_float_gram_is_exactly_symmetric_and_keeps_nan_apart(mesh, rng):
    x = rng.normal(size=(7, N)).astype(np.float32)
    x[-1, 0] = np.nan  # The row that the padding copies.
    k = np.asarray(gram(partial(jaxperm.kendall, smoothing=1.0), x, mesh=mesh))
    np.testing.assert_array_equal(k, k.T)
    close(k, jaxperm.kendall(x, smoothing=1.0))
    assert np.isnan(k).sum() == 13


@pytest.mark.slow
@pytest.mark.parametrize("second", [AxisType.Explicit, AxisType.Auto])
def test_sharded_samples_on_two_axes(second, rng, four_devices):
    mesh = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Explicit, second))
    x = samples(rng, 6)
    sharded = jax.device_put(x, NamedSharding(mesh, P("a")))
    call = partial(gram, jaxperm.discordant_pairs, mesh=mesh)
    assert_split(call(sharded), counts(x), 4)
    assert_split(jax.jit(call)(sharded), counts(x), 4)
    with jax.set_mesh(mesh):
        k = call(sharded)
        assert k.sharding.mesh == mesh
        np.testing.assert_array_equal(k @ np.arange(6), counts(x) @ np.arange(6))


def test_a_padded_gram_acts_as_its_array(mesh, rng):
    x = samples(rng, 7)
    k, expected = gram(jaxperm.discordant_pairs, x, mesh=mesh), counts(x)
    assert (k.shape, k.ndim, k.size, len(k)) == ((7, 7), 2, 49, 7)
    assert not k.block_until_ready().is_fully_replicated
    for use in (jnp.trace, lambda k: 1 - k.T[2:], lambda k: (k > 3).sum(axis=0)):
        np.testing.assert_array_equal(use(k), use(expected.astype(np.int32)))
    np.testing.assert_array_equal(jax.device_get(k), expected)


def test_a_mapped_padded_gram_hides_its_padding_too(mesh, rng):
    x, v = rng.integers(0, 9, (2, 7, N), np.int32), np.arange(7, dtype=np.int32)
    k, expected = jax.vmap(partial(gram, jnp.inner, mesh=mesh))(x), x @ x.mT
    assert (k.shape, k.size, len(k)) == ((2, 7, 7), 98, 2)
    np.testing.assert_array_equal(k, expected)
    np.testing.assert_array_equal(k[1], expected[1])
    np.testing.assert_array_equal(k @ v, expected @ v)
    np.testing.assert_array_equal(k @ x, expected @ x)
    for shard in k.addressable_shards:
        np.testing.assert_array_equal(shard.data, expected[shard.index])


def test_new_values_of_an_option_do_not_recompile(mesh, rng, compilations):
    x, y = samples(rng, 7), samples(rng, 5)
    for number, lam in enumerate([0.1, 0.3, 2]):
        compilations.clear()
        k = gram(partial(jaxperm.mallows, lam=lam), x, y, mesh=mesh)
        assert bool(compilations) == (number == 0)
        close(k, reference.gram(reference.mallows, x, y, lam=lam))


@pytest.mark.slow
@pytest.mark.parametrize("bind", [partial, lambda f, **o: lambda a, b: f(a, b, **o)])
def test_gradients_reach_samples_and_options(bind, explicit_mesh, rng):
    x, cotangent = (rng.normal(size=(7, k)).astype(np.float32) for k in (N, 7))

    def gradient(gram):
        def loss(x, lam):
            kernel = bind(jaxperm.mallows, lam=lam, smoothing=2.0)
            return (gram(kernel, x) * cotangent).sum()

        return jax.jit(jax.grad(loss, (0, 1)))(x, jnp.float32(0.2))

    expected = gradient(lambda kernel, x: kernel(x, x))
    with jax.set_mesh(explicit_mesh):
        jax.tree.map(close, gradient(partial(gram, mesh=explicit_mesh)), expected)


@pytest.mark.parametrize(
    "levels",
    [
        1 + np.arange(9) * 1e-12,
        [-np.inf, -2e300, -1e300, -1e-300, 0, 1e-300, 1e300, 2e300, np.inf],
        [-1.0, 0.1, 0.1 + 1e-12, 0.1 + 2e-12, 0.1 + 1e-8, 2, 3, 3 + 1e-13, 4],
        2**62 + np.arange(9),
        [-(2**63), -1, 0, 1, 2**32 + 1, 2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1],
        np.arange(9, dtype=">f4"),
    ],
)
def test_wide_host_data_gains_no_false_ties(levels, mesh, rng):
    ranks = samples(rng, 8).astype(int)
    k = gram(jaxperm.discordant_pairs, np.asarray(levels)[ranks], mesh=mesh)
    np.testing.assert_array_equal(k, counts(ranks))


@pytest.mark.slow
def test_timestamps_keep_their_differences_and_their_values(mesh, rng):
    x, y = rng.normal(size=(2, 4, N))
    x[0, 0] = np.nan
    smooth = partial(jaxperm.kendall, smoothing=1.0)
    close(gram(smooth, x + 1.7e9, y, mesh=mesh), smooth(x, y))
    close(gram(jnp.inner, x + 1e3, abs(y), mesh=mesh), (x + 1e3) @ abs(y).T)


def test_x64_gives_float64(mesh, rng):
    x = rng.normal(size=(4, N))
    with jax.enable_x64():
        k = gram(jaxperm.kendall, x, mesh=mesh)
    np.testing.assert_allclose(k, reference.gram(reference.kendall, x), atol=1e-14)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"mesh": None}, TypeError, "`mesh` must be"),
        ({"kernel": "kendall"}, TypeError, "`kernel` must be a function"),
        ({"kernel": lambda a, b: a}, ValueError, "`kernel` must give"),
        ({"kernel": partial(jaxperm.mallows, lam=-1)}, ValueError, "`lam`"),
        ({"x": np.ones(N)}, ValueError, "`x` must have shape"),
        ({"y": np.ones((2, N + 1))}, ValueError, "same number of items"),
        ({"y": np.full((2, N), np.nan)}, ValueError, "`y` holds NaN"),
    ],
)
def test_bad_arguments(changes, error, message, mesh):
    arguments = {"kernel": jaxperm.discordant_pairs, "x": np.eye(N), "mesh": mesh}
    with pytest.raises(error, match=message):
        gram(**arguments | changes)
