"""Every native routine under JAX's transformations."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jaxperm
from jaxperm._native import bridge
from tests import paths
from tests.reference import learning, orders

pytestmark = pytest.mark.usefixtures("native", "quick_compiles")

N = 10
U = np.linspace(1, 2, N, dtype=np.float32)
X = np.random.default_rng(0).integers(0, 7, (4, 3, N)).astype(np.float32)


@pytest.fixture(autouse=True, scope="module")
def _no_products():
    with paths.force(dominance="native"):
        yield


def weighted(x, u=U):
    return jaxperm.weighted_kendall(x, weights=jaxperm.weights.multiplicative(u))


def weighted_by_definition(x, u=U):
    return orders.gram(orders.weighted_kendall, x, weights=np.outer(u, u))


def total_by_definition(x, u):
    """The sum of a weighted Gram, as a polynomial in u that JAX can differentiate."""
    at = np.array([orders.positions(row) for row in x])
    before = np.array([orders.before(row) for row in x])
    return (jnp.where(before, u[at][:, :, None] * u[at][:, None], 0).sum(0) ** 2).sum()


def smooth_ranks(x):
    return jaxperm.rank(x, smoothing=2.0)


# For each routine, a function of samples `(m, N)` that calls it, and its definition.
ROUTINES = {
    "sort": (jaxperm.rank, lambda x: stats.rankdata(x, axis=1) - 1),
    "count": (jaxperm.kendall, functools.partial(orders.gram, orders.kendall)),
    "dominance": (weighted, weighted_by_definition),
    "dominance_pullback": (
        lambda x: jax.grad(lambda u: weighted(x, u).sum())(varying_like(x, U)),
        lambda x: jax.jit(jax.grad(functools.partial(total_by_definition, x)))(U),
    ),
    "isotonic": (
        jaxperm.isotonic_regression,
        lambda x: [optimize.isotonic_regression(row).x for row in x],
    ),
    "normalize": (
        lambda x: jaxperm.quantile_normalize(x, U),
        lambda x: [learning.quantile_normalize(row, U) for row in x],
    ),
    "mean_quantiles": (jaxperm.quantiles.mean, lambda x: np.sort(x).mean(axis=0)),
    "signs": (
        smooth_ranks,
        lambda x: [orders.smooth_ranks(r, 2, "uniform") for r in x],
    ),
    "sign_changes": (
        jax.grad(lambda x: (smooth_ranks(x) @ U).sum()),
        lambda x: [
            (U[:, None] - U) * (1 - abs(r[:, None] - r) / 2).clip(0) @ np.full(N, 0.5)
            for r in x
        ],
    ),
    "disorder": (
        lambda x: jaxperm.kendall_loss(x, x[::-1], smoothing=2.0),
        lambda x: [*map(orders.kendall_loss, x, x[::-1], [2] * 3, ["logistic"] * 3)],
    ),
}
every_routine = pytest.mark.parametrize("name", ROUTINES)


def varying_like(x, u):
    """Under `shard_map`, the gradient in a shared u would be summed over devices."""
    return u + 0 * x[0]


@functools.cache
def expected(name):
    return np.array([ROUTINES[name][1](x) for x in X])


def check(name, function, x, wanted, *, native):
    compiled = jax.jit(function).lower(x)
    assert (f"@jaxperm_{name}(" in compiled.as_text()) == native
    assert_allclose(compiled.compile()(x), wanted, rtol=1e-5, atol=1e-6)


@pytest.fixture
def mesh():
    return Mesh(np.array(jax.devices()[:2]), ("rows",))


@every_routine
def test_nested_vmaps_stay_native(name):
    mapped = jax.vmap(jax.vmap(ROUTINES[name][0], 1))
    x = X.reshape(2, 2, 3, N).swapaxes(1, 2)
    wanted = expected(name).reshape(2, 2, *expected(name).shape[1:])
    check(name, mapped, x, wanted, native=True)


@pytest.mark.slow
@every_routine
def test_an_empty_batch(name):
    result = jax.jit(jax.vmap(ROUTINES[name][0]))(X[:0])
    assert result.shape == expected(name)[:0].shape


@pytest.mark.slow
@every_routine
def test_shard_map_stays_native(name, mesh):
    mapped = jax.shard_map(
        jax.vmap(ROUTINES[name][0]), mesh=mesh, in_specs=P("rows"), out_specs=P("rows")
    )
    check(name, mapped, X, expected(name), native=True)


@pytest.mark.slow
@every_routine
def test_sharded_inputs_run_pure_jax(name, mesh):
    x = jax.device_put(X, NamedSharding(mesh, P("rows")))
    check(name, jax.vmap(ROUTINES[name][0]), x, expected(name), native=False)


@pytest.mark.slow
@every_routine
def test_an_exported_program_needs_no_library(name):
    exported = jax.export.export(jax.jit(ROUTINES[name][0]))(X[0])
    assert "@jaxperm_" not in exported.mlir_module()
    assert_allclose(exported.call(X[0]), expected(name)[0], rtol=1e-5, atol=1e-6)


@every_routine
def test_disable_jit(name):
    with jax.disable_jit():
        result = ROUTINES[name][0](X[0])
    assert_allclose(result, expected(name)[0], rtol=1e-5, atol=1e-6)


@pytest.mark.slow
def test_the_gradient_in_shared_scores_is_summed_once(mesh):
    def loss(scores, targets):
        return jaxperm.kendall_loss(scores, targets, smoothing=1.0).sum()

    def total(scores, targets):
        return jax.lax.psum(loss(scores, targets), "rows")

    split = jax.shard_map(total, mesh=mesh, in_specs=(P(), P("rows")), out_specs=P())
    wanted = jax.grad(lambda s: loss(s, X[0, 0]) + loss(s, X[0, 1]))(U)
    check(
        "disorder",
        jax.grad(lambda s: split(s, X[0, :2].ravel())),
        U,
        wanted,
        native=True,
    )


@pytest.mark.slow
def test_each_device_may_map_over_its_own_weights_of_a_loss(mesh):
    def loss(u):
        top = jaxperm.weights.additive(u)
        return jaxperm.kendall_loss(*X[0, :2], smoothing=1.0, weights=top)

    split = jax.shard_map(
        jax.vmap(loss), mesh=mesh, in_specs=P("rows"), out_specs=P("rows")
    )
    check("disorder", split, X[:, 2], [loss(u) for u in X[:, 2]], native=True)


def test_vmap_over_widths_with_shared_samples():
    widths = np.float32([0.5, 3])
    wanted = [[orders.smooth_ranks(r, w, "uniform") for r in X[0]] for w in widths]
    mapped = jax.vmap(lambda w: jaxperm.rank(X[0], smoothing=w))
    check("signs", mapped, widths, wanted, native=True)


def test_vmap_over_weights_with_shared_samples():
    us = np.stack([U, U[::-1]])
    wanted = [weighted_by_definition(X[0], u) for u in us]
    check("dominance", jax.vmap(lambda u: weighted(X[0], u)), us, wanted, native=True)


@pytest.mark.slow
@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_second_derivatives_in_every_mode(outer, inner):
    wanted = jax.jit(jax.hessian(functools.partial(total_by_definition, X[0])))(U)
    hessian = outer(inner(lambda u: weighted(X[0], u).sum()))
    name = "dominance" if outer == inner == jax.jacfwd else "dominance_pullback"
    check(name, hessian, U, wanted, native=True)


@pytest.mark.parametrize(
    ("options", "shape", "cause"),
    [
        ([0, 4, 0, 0], (3, N + 1), "wrong shape"),
        ([0, 2, 0, 0], (3, N), "unknown size"),
        ([0, 4, 0, 99], (3, N), "unknown field"),
        ([0, 4, 0], (3, N), "option is missing"),
    ],
)
def test_a_routine_checks_its_buffers(options, shape, cause):
    result = jax.ShapeDtypeStruct(shape, np.int32)
    with pytest.raises(jax.errors.JaxRuntimeError, match=cause):
        bridge.call("sort", options, result, jnp.argsort, X[0]).block_until_ready()
