"""Fits on four devices against the same fits on one, with rows that do not divide."""

import re

import jax
import numpy as np
import optax
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

from jaxperm import _mesh, learned_kendall, suquan
from jaxperm._learning import fitting, higher_order
from jaxperm._learning.median import median_on_mesh

M, N = 403, 5
RNG = np.random.default_rng(0)
X = RNG.integers(0, 12, (M, N)).astype(np.float32)
# Sorted labels leave some devices with one class only.
Y = np.sort(X[:, 0] - X[:, 1] + RNG.normal(0, 4, M)) > 0
X = X[np.argsort(X[:, 0] - X[:, 1] + RNG.normal(0, 4, M))]
WEIGHT = RNG.integers(0, 4, M)


def assert_same(split, whole):
    assert split.history.sharding.is_fully_replicated
    assert len(split.history.devices()) == 4
    assert_allclose(split.history, whole.history, rtol=2e-5)
    for ours, theirs in zip(split.params, whole.params, strict=True):
        assert_allclose(ours, theirs, atol=2e-3)


def test_alternating_on_wide_host_data_with_weights(mesh):
    x = np.where(WEIGHT[:, None] > 0, 1 + X.astype(float) / 2**12, np.nan)
    options = {"method": "bnd", "sample_weight": WEIGHT}
    split = suquan.fit(x, Y, mesh=mesh, **options)
    assert split.converged
    assert_same(split, suquan.fit(x, Y, **options))


def test_minibatches_hold_the_same_rows(mesh):
    # Three passes are far from the optimum, so other batches would show.
    options = {"method": "fixed", "loss": "hinge", "max_steps": 3}
    options |= {"batch_size": 100, "key": jax.random.key(0)}
    options["initial"] = suquan.Params(np.arange(N) / N, np.ones(N), 0.0)
    assert_same(suquan.fit(X, Y, mesh=mesh, **options), suquan.fit(X, Y, **options))


def test_a_line_search_on_sharded_data_and_explicit_axes(explicit_mesh):
    optimizer = optax.chain(optax.sgd(1.0), optax.scale_by_backtracking_linesearch(9))
    options = {"method": "joint", "optimizer": optimizer, "max_steps": 5}
    rows = NamedSharding(explicit_mesh, P(explicit_mesh.axis_names))
    x, y = X[:400], Y[:400]
    with jax.set_mesh(explicit_mesh):
        data = jax.device_put((x, y), rows)
        split = learned_kendall.fit(*data, mesh=explicit_mesh, **options)
    assert_same(split, learned_kendall.fit(x, y, **options))


def test_a_jitted_path_keeps_rows_split(explicit_mesh, monkeypatch):
    monkeypatch.setattr(higher_order, "TERMS_PER_STEP", 40 * N**2)
    x, y, l2s = X[:396], Y[:396], np.float32([0.01, 0.1, -1])

    def fit(x, y, l2, mesh=None):
        return learned_kendall.fit(x, y, method="svd", loss="squared", l2=l2, mesh=mesh)

    rows = NamedSharding(explicit_mesh, P(explicit_mesh.axis_names))
    path = jax.vmap(lambda *a: fit(*a, explicit_mesh), (None, None, 0))
    arguments = *jax.device_put((x, y), rows), l2s
    compiled = jax.jit(path).lower(*arguments).compile()
    program = compiled.as_text()
    assert "f32[99,25]" in program
    assert not re.search(r"[\[,]396[,\]]|all-gather|all-to-all", program)
    split = jax.device_get(compiled(*arguments))
    assert_array_equal(split.converged, [True, True, False])
    for i in range(2):
        whole = fit(x, y, l2s[i])
        assert_allclose(split.history[i, -1], whole.history[-1], rtol=2e-5)
        assert_allclose(split.params.u[i], whole.params.u, atol=1e-3)


@pytest.mark.parametrize("model", [suquan, learned_kendall])
def test_host_rows_go_only_to_their_devices(model, mesh, monkeypatch):
    monkeypatch.setattr(fitting, "fit", lambda _, *data, **__: data[:2])
    for leaf in jax.tree.leaves(model.fit(X, Y, method="joint", mesh=mesh)):
        assert [len(shard.data) for shard in leaf.addressable_shards] == [101] * 4


def test_the_median_of_split_rows(mesh, rng, x64):
    x = np.sort(rng.normal(size=(10, N)), axis=1)
    x[:, 0], x[:5, -1] = -np.inf, 1e30
    for weight in (np.ones(10), rng.integers(0, 3, 10) / 1, np.full(10, 0.1)):
        rows = _mesh.shard_rows((x, weight), mesh, fill=0)
        expected = np.median(x.repeat(np.ceil(weight).astype(int), axis=0), axis=0)
        assert_allclose(median_on_mesh(*rows, mesh), expected, rtol=1e-6)


def test_bad_input(mesh):
    x = X.copy()
    x[-1, 0] = np.nan
    with pytest.raises(ValueError, match="`x` holds NaN"):
        suquan.fit(x, Y, method="bnd", mesh=mesh)
    with pytest.raises(TypeError, match="`mesh`"):
        learned_kendall.fit(X, Y, method="svd", mesh=4)
