"""Sharded arrays given to the plain functions, and the layer behind `mesh=`."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jaxperm
from jaxperm._base import meshes
from jaxperm._base.rows import over_rows
from jaxperm._inputs import doors
from tests.distributed.test_gram import KERNELS, U, close, counts, samples
from tests.reference import orders as reference
from tests.registry import LARGE

pytestmark = pytest.mark.slow


def is_plain(case):
    return not case.name.startswith("distributed.") and "mesh" not in case.arguments


def put(x, mesh, *spec):
    return jax.device_put(x, NamedSharding(mesh, P(*spec)))


@pytest.mark.parametrize("label", ["tau", "average"])
def test_auto_axes_work(label, mesh, rng):
    kernel, definition = KERNELS[label]
    x, y = samples(rng, 8), samples(rng, 5)
    close(kernel(put(x, mesh, "rows"), y), reference.gram(definition, x, y))


@pytest.mark.sweep
def test_every_function_refuses_a_split_over_explicit_axes(explicit_mesh):
    split = NamedSharding(explicit_mesh, P("hosts"))
    cases = [
        case
        for case in LARGE.values()
        if is_plain(case)
        and case.shapes
        and getattr(case.shapes[0], "shape", ())
        and case.shapes[0].shape[0] % 2 == 0
    ]
    assert cases
    for case in cases:
        first, *rest = case.shapes
        with pytest.raises(ValueError, match=r"jaxperm\.distributed"):
            jax.eval_shape(case.traced, first.update(sharding=split), *rest)


def test_replicated_on_explicit_axes(explicit_mesh, rng):
    x = samples(rng, 4)
    whole, kernel = put(x, explicit_mesh), jaxperm.discordant_pairs
    np.testing.assert_array_equal(kernel(whole), counts(x))
    with pytest.raises(ValueError, match=r"jax\.set_mesh"):
        jax.jit(kernel)(whole)
    with jax.set_mesh(explicit_mesh):
        np.testing.assert_array_equal(jax.jit(kernel)(whole), counts(x))
        w = jaxperm.weights.multiplicative(put(U, explicit_mesh))
        weighted = partial(jaxperm.weighted_kendall, weights=w)
        k = jaxperm.distributed.gram(weighted, x, x, mesh=explicit_mesh)
    close(k, reference.gram(KERNELS["weighted"][1], x))


def test_inside_a_users_shard_map(explicit_mesh, rng):
    x, rows = samples(rng, 4), P(("hosts", "cards"))
    mapped = jax.shard_map(jaxperm.discordant_pairs, mesh=explicit_mesh, out_specs=rows)
    k = jax.jit(mapped)(put(x, explicit_mesh, *rows), put(x, explicit_mesh))
    np.testing.assert_array_equal(k, counts(x))


@pytest.mark.parametrize(("m", "n"), [(4, 500), (400, 500), (4, 3_000_000)])
def test_every_method_traces_inside_a_users_shard_map(m, n, mesh):
    x = jax.ShapeDtypeStruct((m, n), jnp.float32)
    mapped = jax.shard_map(
        jaxperm.kendall, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows")
    )
    assert jax.eval_shape(mapped, x, x).shape == (m, m)


@pytest.mark.sweep
def test_every_function_traces_inside_a_users_shard_map(mesh):
    def on_varying(case, first, *rest):
        vary = partial(jax.lax.pcast, axis_name="rows", to="varying")
        case.traced(jax.tree.map(vary, first), *rest)

    for case in LARGE.values():
        if case.shapes and is_plain(case):
            check = not re.search("fit|greedy|kmeans", case.name)
            mapped = jax.shard_map(
                partial(on_varying, case),
                mesh=mesh,
                in_specs=P(),
                out_specs=None,
                check_vma=check,
            )
            jax.make_jaxpr(mapped)(*case.shapes)


@pytest.mark.parametrize("label", ["weighted", "normalize"])
def test_branches_trace_under_vmap_inside_a_users_shard_map(label, mesh):
    u = np.arange(600, dtype=np.float32)
    function = {
        "weighted": partial(
            jaxperm.weighted_kendall, weights=jaxperm.weights.multiplicative(u)
        ),
        "normalize": partial(jaxperm.quantile_normalize, target=u),
    }[label]
    x, rows = jax.ShapeDtypeStruct((8, 3, 600), jnp.float32), P("rows")
    mapped = jax.shard_map(jax.vmap(function), mesh=mesh, in_specs=rows, out_specs=rows)
    assert jax.eval_shape(mapped, x).shape[:2] == (8, 3)


def total(x, mesh):
    def on_mesh(mesh, x):
        rows = meshes.shard_rows(doors.samples(x, "x"), mesh, fill=0)

        def local(rows):
            return jax.lax.psum(rows.sum(axis=0), mesh.axis_names)

        return jax.jit(partial(over_rows, local, mesh))(rows)

    return meshes.call(on_mesh, mesh, x)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_padding_adds_nothing_to_a_sum(transform, explicit_mesh, rng):
    x = samples(rng, 6)
    for value in (x, jnp.asarray(x), put(x, explicit_mesh, "cards")):
        result = transform(partial(total, mesh=explicit_mesh))(value)
        assert result.sharding.mesh == explicit_mesh
        np.testing.assert_array_equal(meshes.to_host(result), x.sum(axis=0))


def test_another_mesh_in_use_is_refused(mesh, explicit_mesh):
    with jax.set_mesh(explicit_mesh), pytest.raises(ValueError, match="mesh in use"):
        total(np.eye(4), mesh)
