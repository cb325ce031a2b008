"""Planted problems of one shape, since each new shape compiles, and fits to them."""

import functools

import jax
import numpy as np
import optax
from scipy import stats

from jaxperm import suquan
from tests.reference import learning as reference

M, N, L2 = 603, 5, 0.01
PLANTED_F = stats.zscore([-1.0, -0.9, -0.8, 0.5, 3.0])
RNG = np.random.default_rng(1)
X = RNG.integers(0, 12, (M, N)).astype(float)
FIRST, SECOND = reference.first_order(X), reference.higher_order(X)
PLANTED_U, PLANTED_BETA = RNG.normal(size=(2, N, N))


def noisy_labels(scores):
    return (stats.zscore(scores) + 0.3 * RNG.normal(size=M) > 0.2).astype(int)


Y_FIRST = noisy_labels(reference.scores(FIRST, (PLANTED_F, [2, -1, 0, 1, -2], 0)))
Y_SECOND = noisy_labels(reference.scores(SECOND, (PLANTED_U, PLANTED_BETA, 0)))
STEPS = {
    "default": {},
    "adam": {"optimizer": optax.adam(0.01)},
    "lbfgs": {"optimizer": optax.lbfgs()},
    "minibatches": {"batch_size": 32, "key": jax.random.key(0)},
}


def labels_for(model):
    return Y_FIRST if model is suquan else Y_SECOND


@functools.cache
def fitted(model, method, loss="logistic", steps="default"):
    """A fit on one device, on the host, shared by the tests that look at it."""
    options = {"method": method, "loss": loss, "l2": L2} | STEPS[steps]
    return jax.device_get(model.fit(X, labels_for(model), **options))
