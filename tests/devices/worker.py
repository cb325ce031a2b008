"""One of two processes, each with two devices: `worker.py PORT NUMBER`.

Every function marked `@check` runs on both, in order, with the mesh of all four
devices. Each must make the same calls on both, so seed its data.
"""

import sys
from functools import partial

import jax
import numpy as np
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jaxperm
from jaxperm import distributions
from jaxperm._base import meshes
from tests.reference import crosses as crosses_reference
from tests.reference import learning as learning_reference
from tests.reference import orders as reference

CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


def assert_split(k, expected):
    assert not k.is_fully_addressable
    assert not k.is_fully_replicated
    for shard in k.addressable_shards:
        np.testing.assert_array_equal(shard.data, expected[shard.index])
    np.testing.assert_array_equal(meshes.to_host(k), expected)


@check
def gram_of_wide_host_data(mesh, rng):
    ranks = rng.integers(0, 9, (7, 6))
    k = jaxperm.distributed.gram(jaxperm.discordant_pairs, 2**60 + ranks, mesh=mesh)
    assert_split(k, reference.gram(reference.discordant_pairs, ranks))


@check
def gram_of_rows_that_each_process_loads(mesh, rng):
    x = rng.integers(0, 9, (8, 6), np.int32)
    own = np.split(x, 2)[jax.process_index()]
    rows = jax.make_array_from_process_local_data(NamedSharding(mesh, P("rows")), own)
    k = jaxperm.distributed.gram(jax.numpy.inner, rows, x[:3], mesh=mesh)
    assert_split(k, x @ x[:3].T)


@check
def refusal_of_a_row_that_one_process_holds(mesh, rng):
    x = np.float32([[0, 1], [1, 0], [0, 1], [1, 1]])
    own = np.split(x, 2)[jax.process_index()]
    rows = jax.make_array_from_process_local_data(NamedSharding(mesh, P("rows")), own)
    with (
        jax.set_mesh(mesh),
        np.testing.assert_raises_regex(ValueError, "`x` holds ties"),
    ):
        jaxperm.distributed.gram(partial(jaxperm.diffusion, beta=1.0), rows, mesh=mesh)


@check
def product_with_a_gram(mesh, rng):
    x, v, u = rng.random((9, 6)), rng.random(9), rng.random(6)
    weights = jaxperm.weights.additive(u)
    kernel = partial(jaxperm.weighted_kendall, weights=weights)
    product = jaxperm.distributed.gram_matvec(kernel, x, v=v, mesh=mesh)
    k = reference.gram(reference.weighted_kendall, x, weights=np.add.outer(u, u))
    np.testing.assert_allclose(product, k @ v, rtol=1e-5)


@check
def cross_search(mesh, rng):
    codes = rng.integers(0, [3, 2, 9], (101, 3))
    y = (codes[:, 0] + codes[:, 1] + rng.integers(0, 2, 101)) > 1
    found = jaxperm.crosses.search(codes, y, 2, objective="joint", mesh=mesh)
    value = partial(crosses_reference.cross_auc, codes, y.astype(int))
    columns, values = crosses_reference.greedy(value, 3, 2)
    np.testing.assert_array_equal(found.columns, columns)
    np.testing.assert_allclose(found.auc, values, rtol=1e-6)


@check
def fit_to_rows_that_each_process_loads(mesh, rng):
    x = rng.random((200, 5), np.float32)
    y = x[:, 0] + rng.random(200) > x[:, 1] + 0.5
    sharding = NamedSharding(mesh, P("rows"))
    own = [np.split(table, 2)[jax.process_index()] for table in (x, y)]
    data = (jax.make_array_from_process_local_data(sharding, rows) for rows in own)
    fit = jaxperm.suquan.fit(*data, method="fixed", l2=0.01, mesh=mesh)
    f = np.median(np.sort(x, axis=1), axis=0)
    f = (f - f.mean()) / f.std()
    np.testing.assert_allclose(fit.params.f, f, atol=1e-5)
    features = f @ learning_reference.first_order(x)
    least = learning_reference.least_objective("logistic", features, y, 0.01)
    assert fit.converged
    np.testing.assert_allclose(np.asarray(fit.history)[-1], least, rtol=2e-5)


@check
def consensus_and_fits_of_rows_that_each_process_loads(mesh, rng):
    x = np.float32(rng.normal(np.arange(4), size=(40, 4)))
    own = np.split(x, 2)[jax.process_index()]
    rows = jax.make_array_from_process_local_data(NamedSharding(mesh, P("rows")), own)
    p = jaxperm.consensus.preferences(rows, mesh=mesh)
    np.testing.assert_array_equal(p, (x[:, :, None] < x[:, None]).sum(axis=0))
    mixture = partial(
        distributions.fit_mixture,
        num_components=1,
        family="mallows",
        key=jax.random.key(0),
        num_starts=1,
    )
    for fit in (distributions.fit_mallows, distributions.fit_plackett_luce, mixture):
        found = meshes.to_host(fit(rows, mesh=mesh))
        assert found.converged
        np.testing.assert_allclose(
            found.history[-1], -found.params.log_prob(x).mean(), rtol=1e-5
        )


@check
def features_of_rows_that_each_process_loads(mesh, rng):
    x = rng.random((8, 4), np.float32)
    own = np.split(x, 2)[jax.process_index()]
    rows = jax.make_array_from_process_local_data(NamedSharding(mesh, P("rows")), own)
    k = jaxperm.distributed.gram(jaxperm.adjacency_kernel, rows, mesh=mesh)
    assert_split(k, reference.gram(reference.adjacency_kernel, x))
    for function in (
        jaxperm.features.signs,
        partial(
            jaxperm.features.random_mallows,
            lam=1,
            num_features=6,
            key=jax.random.key(0),
        ),
        partial(jaxperm.features.nystrom, jaxperm.kendall, landmarks=x[:2]),
    ):
        found = function(rows, mesh=mesh)
        assert not found.is_fully_replicated
        np.testing.assert_allclose(meshes.to_host(found), function(x), atol=1e-5)


def main(port, number):
    address = f"127.0.0.1:{port}"
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_disable_most_optimizations", True)
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=number,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
        initialization_timeout=60,
    )
    mesh = jax.make_mesh((4,), ("rows",))
    for function in CHECKS:
        function(mesh, np.random.default_rng(0))
        print("passed", function.__name__, flush=True)
    jax.distributed.shutdown()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
