"""
Train an Equinox network through a top-k kernel
===============================================

The network scores ten items from a context. It is trained to raise the smoothed
top-three Kendall kernel between its scores and the true ones, so only the top of each
list steers it.
"""

import argparse

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from matplotlib import pyplot

import jaxperm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=400)
steps, keys = parser.parse_args().steps, jax.random.split(jax.random.key(0), 3)

contexts, held_out = jax.random.normal(keys[0], (2, 512, 4))
tastes = jax.random.normal(keys[1], (4, 10))


def truth(contexts: jax.Array) -> jax.Array:
    return 4 * jnp.sin(contexts @ tastes / 2)


def agreement(scores: jax.Array, true_scores: jax.Array) -> jax.Array:
    return jaxperm.weighted_kendall(
        scores,
        true_scores,
        weights=jaxperm.weights.top_k(3),
        descending=True,
        normalize=True,
        smoothing=0.5,
        noise="logistic",
    )


def loss(network: eqx.nn.MLP) -> jax.Array:
    return -jax.vmap(agreement)(jax.vmap(network)(contexts), truth(contexts)).mean()


@eqx.filter_jit
def step(network: eqx.nn.MLP, state: optax.OptState) -> tuple:
    found, wanted = (
        jaxperm.rank(-s) < 3 for s in (jax.vmap(network)(held_out), truth(held_out))
    )
    updates, state = optimizer.update(eqx.filter_grad(loss)(network), state)
    return eqx.apply_updates(network, updates), state, found.mean(where=wanted)


network = eqx.nn.MLP(4, 10, width_size=64, depth=2, key=keys[2])
optimizer = optax.adam(0.01)
state, shares = optimizer.init(eqx.filter(network, eqx.is_array)), []
for _ in range(steps):
    network, state, share = step(network, state)
    shares.append(share)
print(f"before training, it finds {shares[0]:.0%} of the top three in held-out lists")
print(f"after training, {shares[-1]:.0%}")

pyplot.plot(shares)
pyplot.xlabel("step")
pyplot.ylabel("share of the top three found")
pyplot.show()
