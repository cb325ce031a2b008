"""Every cell of the table in docs/gradients.md, against finite differences."""

import inspect
import re
from functools import partial, reduce
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxperm
from jaxperm import distributions, learned_kendall, machines, suquan
from tests.devices.table import HOST
from tests.test_api import PUBLIC

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("quick_compiles")]

PAGE = (Path(__file__).parents[1] / "docs" / "gradients.md").read_text("utf-8")
NAMES = partial(re.findall, r"`([\w.]+)`")
TABLE = {
    name: (field, *map(set, map(NAMES, cells)))
    for line in re.findall(r"^\| (`.*)\|$", PAGE, re.MULTILINE)
    for functions, *cells in [line.split("|")]
    for name, field in re.findall(r"`([\w.]+)`(?: \((\w+)\))?", functions)
}
REFUSING = NAMES(PAGE.split("what to differentiate:")[1])
INTEGERS_ONLY = """compose concordant_pairs discordant_pairs from_ordering inverse
is_permutation to_permutation fourier.irrep lists.partial_kendall quantiles.cauchy
quantiles.exponential quantiles.gaussian quantiles.uniform weights.hyperbolic
weights.logarithmic weights.top_k"""

M, N, KEY = 8, 4, jax.random.key(0)
RNG = np.random.default_rng(3)
LABELS, CODES = np.arange(M) % 2, RNG.integers(0, 3, (M, 2))
LISTS = np.array([[0, 1, 2, 3], [1, 0, 4, 5], [6, 7, 8, 2]])


def positive(*shape):
    return RNG.uniform(0.5, 1.5, shape)


def gram():
    rows = positive(M, M) - 1
    return rows @ rows.T


# A value for every real argument, by its name.
REALS = {
    **{name: positive(M, N) for name in ["x", "y", "scores", "targets"]},
    **{name: positive(N) for name in ["target", "u", "costs", "center", "logits"]},
    **{name: positive(2, N) for name in ["p1", "p0", "counts1", "counts0"]},
    **{name: positive(N, 2) for name in ["left", "right"]},
    **{name: gram() for name in ["gram", "gram_x", "gram_y"]},
    **{name: positive(M) for name in ["sample_weight", "v"]},
    **{name: positive() / 2 for name in ["lam", "beta", "l2", "p", "penalty", "prior"]},
    **{
        name: positive()
        for name in ["smoothing", "roughness_penalty", "kernel", "objective"]
    },
    "weights": positive(N, N),
    "values": positive(6),
    "blocks": {(3, 1): np.eye(3) + positive(3, 3) / 9},
    "log_weights": positive(2),
    "components": distributions.PlackettLuce(positive(2, N)),
    "model": machines.KernelExpansion(positive(N), positive()),
    "suquan": suquan.Params(positive(N), positive(N), positive()),
    "learned_kendall": learned_kendall.Params(
        positive(N, N), positive(N, N), positive()
    ),
}
FIXED = {
    "key": KEY,
    "num_features": 4,
    "codes": CODES,
    "a": LISTS,
    "num_permutations": 3,
}
REGRESSION, CLASSES = {"y": positive(M), "loss": "squared"}, {"y": LABELS}
VECTORS = {name: REALS[name][0] for name in ("p1", "p0")}
ONE_DEVICE = jax.sharding.Mesh(jax.devices()[:1], "rows")
ROWS = np.float32(REALS["x"]).argsort()
# Other values, for the functions that need them. Floats are differentiated.
SPECIAL = {
    "isotonic_regression": {"y": positive(M)},
    "consensus.linear_ordering": {"p": positive(N, N)},
    "stats.mmd_test": CLASSES,
    "machines.kernel_ridge": {"y": positive(M)},
    "machines.kernel_fisher": CLASSES,
    "machines.kernel_kmeans": {"k": 2},
    "machines.top_scoring_pairs": CLASSES,
    "machines.majority_vote": CLASSES,
    "crosses.roc_auc": {**CLASSES, "scores": np.arange(M) / 2},
    "crosses.class_conditionals": {**CLASSES, "num_levels": 3},
    "crosses.cross_auc": {**CLASSES, "columns": np.array([True, False]), "folds": 2},
    "crosses.naive_bayes_auc": {"grid_size": 64},
    "features.nystrom": {"x": ROWS, "landmarks": ROWS[:3]},
    "distributed.gram": {"x": ROWS, "y": None, "mesh": ONE_DEVICE},
    "distributed.gram_matvec": {"x": ROWS, "y": None},
    "fourier.spectrum": {"n": 3},
    "local_search": {"start": ROWS[0]},
    "crosses.greedy": {"num_items": N, "k": 2},
    "distributions.fit_mixture": {"num_components": 1, "family": "mallows", "prior": 0},
    **{
        f"{m}.{f}": REGRESSION
        for m in ("suquan", "learned_kendall")
        for f in ("init", "objective")
    },
    **{
        f"{m}.fit": {
            **CLASSES,
            "method": "fixed",
            "key": None,
            "roughness_penalty": None,
        }
        for m in ("suquan", "learned_kendall")
    },
}


def prepare(name):
    """A function of the real arguments, by name, and their values."""
    *path, last = name.split(".")
    owner = reduce(getattr, path, jaxperm)
    function, fields = getattr(owner, last), getattr(owner, "_fields", ())
    known = (
        REALS
        | FIXED
        | {"params": REALS.get(name.split(".")[0])}
        | SPECIAL.get(name, {})
    )
    names = [*fields, *inspect.signature(function).parameters]
    names = ["objective" if n == "set_function" else n for n in names]
    arguments = {n: known[n] for n in names if n in known}
    reals = {
        n: value
        for n, value in arguments.items()
        if any(
            getattr(leaf, "dtype", None) == np.float64
            for leaf in jax.tree.leaves(value)
        )
    }

    def call(reals, **more):
        given = arguments | reals | more
        if "kernel" in reals:
            given["kernel"] = partial(jaxperm.mallows, lam=given["kernel"])
        first = [owner(*map(given.pop, fields))] if fields else []
        if "objective" in reals:
            scale = given.pop("objective")
            first = [lambda v: scale * (v.astype(float) @ REALS["u"])]
        return function(*first, **given)

    return call, reals


def classify(call, reals, field):
    """The arguments with a gradient that is not 0, after checking each gradient."""

    def total(reals):
        result = call(reals)
        leaves = jax.tree.leaves(getattr(result, field) if field else result)
        rng = np.random.default_rng(0)
        return sum(
            (a * rng.normal(size=a.shape)).sum() for a in leaves if a.dtype == float
        )

    @jax.jit
    def evaluate(reals, direction):
        return *jax.jvp(total, [reals], [direction]), jax.grad(total)(reals)

    found, rng, step = set(), np.random.default_rng(1), 1e-6
    for name in reals:
        direction = {
            n: jax.tree.map(
                lambda a, on=n == name: on * rng.normal(size=a.shape), value
            )
            for n, value in reals.items()
        }
        if name.startswith("gram"):
            direction[name] += direction[name].T
        direction = jax.tree.map(np.asarray, direction)
        (low, _, _), (_, forward, gradient), (high, _, _) = (
            evaluate(
                jax.tree.map(lambda a, d, t=t: np.asarray(a + t * d), reals, direction),
                direction,
            )
            for t in (-step, 0, step)
        )
        reverse = sum(jax.tree.leaves(jax.tree.map(np.vdot, gradient, direction)))
        np.testing.assert_allclose(
            [forward, reverse], (high - low) / (2 * step), 1e-4, 1e-7, err_msg=name
        )
        found |= {name} if reverse else set()
    return found


@pytest.mark.parametrize("name", TABLE)
def test_a_row_of_the_table(name):
    (field, smooth, constant, with_smoothing), (call, reals) = (
        TABLE[name],
        prepare(name),
    )
    with jax.enable_x64():
        if with_smoothing:
            assert classify(call, reals, field) == smooth | with_smoothing
            call, _ = partial(call, smoothing=None), reals.pop("smoothing")
        assert set(reals) == smooth | constant
        assert classify(call, reals, field) == smooth


@pytest.mark.parametrize("name", REFUSING)
def test_a_fit_refuses(name):
    call, reals = prepare(name)
    with pytest.raises(ValueError, match="has no gradient"):
        jax.eval_shape(
            jax.grad(lambda w: call({"sample_weight": w}).history[-1]),
            reals["sample_weight"],
        )


def test_every_public_function_is_accounted_for():
    functions = {
        name.removeprefix("jaxperm.")
        for name, member in PUBLIC.items()
        if inspect.isfunction(member) and ".plot." not in name
    }
    assert functions - HOST - {*TABLE, *REFUSING} == set(INTEGERS_ONLY.split())
