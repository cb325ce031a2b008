"""
Learn to rank, with more weight on the top
==========================================

Trains a small network through ``kendall_loss`` on lists of unequal length, with and
without weights that favour the top. The network is too small to order a whole list
well, so the loss decides which part it gets right.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from matplotlib import pyplot

import jaxperm

LONGEST, FEATURES, HIDDEN = 30, 6, 4
Params, Lists = dict[str, Array], tuple[Array, Array, Array]


def sample_lists(key: Array, count: int) -> Lists:
    """Features, relevance, and a mask that is false for padding."""
    feature_key, noise_key, length_key = jax.random.split(key, 3)
    x = jax.random.normal(feature_key, (count, LONGEST, FEATURES))
    relevance = x[..., 0] * x[..., 1] + jnp.sin(2 * x[..., 2]) + x[..., 3] ** 2 / 2
    relevance += 0.2 * jax.random.normal(noise_key, relevance.shape)
    lengths = jax.random.randint(length_key, (count, 1), 15, LONGEST + 1)
    return x, relevance, jnp.arange(LONGEST) < lengths


def score(params: Params, x: Array) -> Array:
    return jax.nn.gelu(x @ params["hidden"] + params["bias"]) @ params["output"]


@jax.jit(static_argnums=(2, 3))
def train_and_test(key: Array, u: Array, count: int, steps: int) -> Array:
    """The precision in the top 1, 2, ..., 10 of held-out lists."""
    keys, optimizer = jax.random.split(key, 4), optax.adam(0.05)
    x, relevance, mask = sample_lists(keys[0], count)
    weights = jaxperm.weights.additive(u)

    def loss(params: Params) -> Array:
        return jaxperm.kendall_loss(
            score(params, x),
            relevance,
            smoothing=1.0,
            where=mask,
            weights=weights,
            descending=True,
        ).mean()

    def step(state: tuple, _: None) -> tuple:
        updates, adam = optimizer.update(jax.grad(loss)(state[0]), state[1])
        return (optax.apply_updates(state[0], updates), adam), None

    params = {
        "hidden": jax.random.normal(keys[1], (FEATURES, HIDDEN)) / FEATURES**0.5,
        "bias": jnp.zeros(HIDDEN),
        "output": jax.random.normal(keys[2], (HIDDEN,)) / HIDDEN,
    }
    (params, _), _ = jax.lax.scan(step, (params, optimizer.init(params)), length=steps)
    x, relevance, mask = sample_lists(keys[3], 2000)
    found, wanted = (
        jaxperm.rank(s, descending=True, where=mask)
        for s in (score(params, x), relevance)
    )
    k = jnp.arange(1, 11)
    return (jnp.maximum(found, wanted)[..., None] < k).sum(axis=1).mean(axis=0) / k


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lists", type=int, default=256)
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--seeds", type=int, default=10)
arguments = parser.parse_args()

# Equal weights give the plain loss.
curves = {}
for name, u in {
    "plain": np.ones(LONGEST),
    "weighted": 0.5 ** np.arange(LONGEST),
}.items():
    keys = jax.random.split(jax.random.key(0), arguments.seeds)
    curves[name] = np.array(
        [train_and_test(key, u, arguments.lists, arguments.steps) for key in keys]
    )
    mean = curves[name].mean(axis=0)
    print(f"{name:8} precision", *(f"at {k}: {mean[k - 1]:.3f}" for k in (1, 3, 10)))
    pyplot.plot(range(1, 11), mean, "o-", label=name)
wins = (curves["weighted"] > curves["plain"])[:, 0].sum()
print(f"weights raise the precision at 1 for {wins} of {arguments.seeds} seeds")

pyplot.xlabel("k")
pyplot.ylabel("precision in the top k of held-out lists")
pyplot.legend()
pyplot.show()
