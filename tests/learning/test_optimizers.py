"""Optax's less usual optimisers, and derivatives of a fit."""

from functools import partial

import jax
import optax
import pytest

from jaxperm import suquan
from tests.registry.calls import ROWS, Y

pytestmark = pytest.mark.slow

FIT = partial(suquan.fit, ROWS, Y, method="fixed", l2=0.1)


@pytest.mark.parametrize(
    "optimizer",
    [optax.MultiSteps(optax.adam(0.03), 3), optax.contrib.sophia(0.01)],
    ids=["MultiSteps", "sophia"],
)
def test_wrapped_and_second_order_optimisers_converge(optimizer):
    result = FIT(optimizer=optimizer)
    assert result.converged
    assert result.history[-1] == pytest.approx(float(FIT().history[-1]), rel=1e-4)


def test_lookahead_is_refused_with_its_reason():
    with pytest.raises(TypeError, match="lookahead` keeps two"):
        FIT(optimizer=optax.lookahead(optax.sgd(0.1), 5, 0.5))


@pytest.mark.parametrize("method", ["fixed", "joint"])
def test_a_gradient_through_a_fit_points_to_the_objective(method):
    with pytest.raises(ValueError, match="Differentiate `objective`"):
        jax.grad(lambda l2: FIT(method=method, l2=l2).params.w.sum())(0.1)


def test_forward_mode_gives_the_slope_of_the_least_objective():
    _, slope = jax.jvp(lambda l2: FIT(l2=l2).history[-1], [0.1], [1.0])
    assert slope == pytest.approx(float((FIT().params.w ** 2).sum()) / 2, rel=0.01)
