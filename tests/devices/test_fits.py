"""Fits on four devices against the same fits on one, with rows that do not divide."""

import re
from functools import partial

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

import jaxperm
from jaxperm import learned_kendall, suquan
from jaxperm._base import meshes
from jaxperm._learning import fitting
from jaxperm._orders.averages import median_of_sorted
from tests.learning.problems import L2, STEPS, Y_FIRST, Y_SECOND, M, N, X, fitted

pytestmark = pytest.mark.slow


def assert_same(split, whole):
    """The first steps agree closely. Rounding may change the number of the last."""
    assert split.converged
    history = np.asarray(split.history)
    assert_allclose(history[:3], whole.history[:3], rtol=1e-5)
    assert_allclose(history[-1], whole.history[-1], rtol=1e-4)
    for ours, theirs in zip(split.params, whole.params, strict=True):
        assert_allclose(ours, theirs, atol=0.02)


def sharded_data(mesh):
    """Samples, labels and weights, with one more row of NaN that does not count."""
    x = np.vstack([X, np.full(N, np.nan)])
    data = x, np.append(Y_FIRST, 0), np.arange(M + 1) < M
    return jax.device_put(data, NamedSharding(mesh, P(mesh.axis_names)))


def test_an_alternation_on_wide_host_data(mesh):
    x = 2**60 + X.astype(int)
    split = learned_kendall.fit(x, Y_SECOND, method="alternating", l2=L2, mesh=mesh)
    assert split.params.u.sharding == NamedSharding(mesh, P())
    assert_same(split, fitted(learned_kendall, "alternating"))


def test_minibatches_hold_the_same_rows(mesh):
    options = {"method": "joint", "l2": L2} | STEPS["minibatches"]
    split = suquan.fit(X, Y_FIRST, mesh=mesh, **options)
    assert_same(split, fitted(suquan, "joint", "logistic", "minibatches"))


def test_a_line_search_on_sharded_data_and_explicit_axes(explicit_mesh):
    options = {"method": "joint", "l2": L2} | STEPS["lbfgs"]
    x, y, weight = sharded_data(explicit_mesh)
    with jax.set_mesh(explicit_mesh):
        split = suquan.fit(x, y, sample_weight=weight, mesh=explicit_mesh, **options)
    assert split.params.f.sharding == NamedSharding(explicit_mesh, P())
    assert_same(jax.device_get(split), fitted(suquan, "joint", "logistic", "lbfgs"))


def test_a_jitted_path_keeps_rows_split(explicit_mesh):
    def path(x, y, weight, l2s):
        options = {"method": "svd", "loss": "hinge", "sample_weight": weight}
        fit = partial(suquan.fit, x, y, mesh=explicit_mesh, **options)
        return jax.vmap(lambda l2: fit(l2=l2))(l2s)

    arguments = *sharded_data(explicit_mesh), np.float32([L2, 1, -1])
    compiled = jax.jit(path).lower(*arguments).compile()
    assert "f32[151,5]" in compiled.as_text()
    assert not re.search(r"[\[,]604[,\]]|all-gather|all-to-all", compiled.as_text())
    results = jax.device_get(compiled(*arguments))
    assert_array_equal(results.converged, [True, True, False])
    assert results.history[1, -1] > results.history[0, -1]
    assert_same(jax.tree.map(lambda a: a[0], results), fitted(suquan, "svd", "hinge"))


@pytest.mark.parametrize("model", [suquan, learned_kendall])
def test_host_rows_go_only_to_their_devices(model, mesh, monkeypatch):
    def keep_the_data(_, rows, labels, params, *__, **___):
        data.extend(jax.tree.leaves((rows, labels)))
        return jaxperm.FitResult(params, None, None, None)

    data = []
    monkeypatch.setattr(fitting, "fit", keep_the_data)
    model.fit(X, Y_FIRST, method="joint", mesh=mesh)
    assert data
    for leaf in data:
        assert [len(shard.data) for shard in leaf.addressable_shards] == [151] * 4


def test_the_median_of_split_rows(mesh, rng, x64):
    x = np.sort(rng.normal(size=(10, N)), axis=1)
    x[:, 0], x[:5, -1] = -np.inf, 1e30
    for weight in (np.ones(10), rng.integers(0, 3, 10) / 1, np.full(10, 0.1)):
        rows = meshes.shard_rows((x, weight), mesh, fill=0)
        expected = np.median(x.repeat(np.ceil(weight).astype(int), axis=0), axis=0)
        assert_allclose(median_of_sorted(*rows, mesh), expected, rtol=1e-6)


def test_bad_input(mesh):
    x = X.copy()
    x[-1, 0] = np.nan
    with pytest.raises(ValueError, match="`x` holds NaN"):
        suquan.fit(x, Y_FIRST, method="bnd", mesh=mesh)
    with pytest.raises(TypeError, match="`mesh`"):
        learned_kendall.fit(X, Y_FIRST, method="svd", mesh=4)
