"""Every cell of the table in docs/gradients.md, against finite differences."""

import re
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

from tests.registry import CALLS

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


def prepare(key):
    """A function of a call's real arguments, by name, and values that tie nowhere."""
    call, rng = CALLS[key], np.random.default_rng(3)

    def jittered(name, leaf):
        noise = rng.uniform(0.1, 0.4, leaf.shape)
        return leaf + (noise @ noise.T if name.startswith("gram") else noise)

    reals = {
        name: jax.tree.map(partial(jittered, name), argument.value)
        for name, argument in call.arguments.items()
        if {leaf.dtype.kind for leaf in jax.tree.leaves(argument.shape)} == {"f"}
        if not argument.fixed
    }

    def function(reals):
        return call(*(reals.get(n, a.value) for n, a in call.arguments.items()))

    return function, reals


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
    field, smooth, constant, with_smoothing = TABLE[name]
    with jax.enable_x64():
        call, reals = prepare(name)
        assert set(reals) == smooth | constant
        assert classify(call, reals, field) == smooth
        if with_smoothing:
            found = classify(*prepare(f"{name} smoothed"), field)
            assert found == smooth | with_smoothing


@pytest.mark.parametrize("name", REFUSING)
def test_a_fit_refuses(name):
    call, reals = prepare(name)
    with pytest.raises(ValueError, match="has no gradient"):
        jax.eval_shape(
            jax.grad(lambda w: call({"sample_weight": w}).history[-1]),
            reals["sample_weight"],
        )


def test_every_public_function_is_accounted_for():
    traced = {call.name for call in CALLS.values() if not call.is_host}
    samplers = {name for name in traced if name.endswith(".sample")}
    assert traced - samplers - {*TABLE, *REFUSING} == set(INTEGERS_ONLY.split())
