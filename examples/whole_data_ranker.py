"""
Rank a whole data set in every step
===================================

Trains a small network to order all the districts by the value of their houses. Each
step takes every pair of training rows, through ``kendall_loss`` or ``spearman_loss``,
and squared error is the baseline. By default the districts are simulated.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array
from matplotlib import pyplot

import jaxperm

HIDDEN = 32
LOSSES = {
    "squared": lambda scores, y: jnp.mean((scores - y) ** 2),
    "Kendall": lambda scores, y: jaxperm.kendall_loss(scores, y, smoothing=1.0),
    "Spearman": lambda scores, y: jaxperm.spearman_loss(scores, y, smoothing=1.0),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?", choices=["california_housing"])
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--seeds", type=int, default=5)
arguments = parser.parse_args()

if arguments.data:
    table = pd.read_csv(jaxperm.datasets.fetch(f"{arguments.data}.csv.gz").path)
    y = table.pop("median_house_value").to_numpy(float)
    x = pd.get_dummies(table).to_numpy(float)
else:  # A few districts are far dearer than the rest.
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 6))
    y = np.exp(x[:, 0] + np.sin(2 * x[:, 1]) * x[:, 2] + rng.normal(0, 0.5, len(x)))


def score(params: list[Array], x: Array) -> Array:
    return jnp.tanh(x @ params[0] + params[1]) @ params[2]


@jax.jit(static_argnums=0)
def held_out_spearman(name: str, key: Array, x: Array, y: Array) -> Array:
    """Trains on four fifths of the rows, and scores the others after each step."""
    split, start = jax.random.split(key)
    test, train = jnp.split(jax.random.permutation(split, len(y)), [len(y) // 5])
    x = jnp.nan_to_num((x - jnp.nanmean(x[train], 0)) / jnp.nanstd(x[train], 0))
    y = (y - y[train].mean()) / y[train].std()
    optimizer = optax.adam(0.03)

    def step(state: tuple, _: None) -> tuple:
        gradient = jax.grad(lambda p: LOSSES[name](score(p, x[train]), y[train]))
        updates, adam = optimizer.update(gradient(state[0]), state[1])
        params = optax.apply_updates(state[0], updates)
        return (params, adam), jaxperm.spearman(score(params, x[test]), y[test])

    # All scores start at 0, where both rank losses have a gradient.
    first = jax.random.normal(start, (x.shape[1], HIDDEN)) / x.shape[1] ** 0.5
    params = [first, jnp.zeros(HIDDEN), jnp.zeros(HIDDEN)]
    return jax.lax.scan(step, (params, optimizer.init(params)), length=arguments.steps)[
        1
    ]


for name in LOSSES:
    keys = jax.random.split(jax.random.key(0), arguments.seeds)
    curves = np.array([held_out_spearman(name, key, x, y) for key in keys])
    print(f"{name:9} {curves[:, -1].mean():.4f} ± {curves[:, -1].std():.4f}")
    pyplot.plot(curves.mean(axis=0), label=f"{name} loss")
    pyplot.fill_between(range(arguments.steps), curves.min(0), curves.max(0), alpha=0.2)

pyplot.xlabel("step")
pyplot.ylabel("Spearman's rho on held-out rows")
pyplot.legend()
pyplot.show()
