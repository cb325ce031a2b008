"""
Train a network with a Plackett–Luce loss
=========================================

A network gives each item of a list a logit, and is trained to make the observed top
three likely. The rest of each list is never seen.
"""

import argparse

import jax
import jax.numpy as jnp
import optax
from matplotlib import pyplot

import jaxperm
from jaxperm.distributions import PlackettLuce

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=300)
steps, keys = parser.parse_args().steps, jax.random.split(jax.random.key(0), 4)

x, x_test = jax.random.normal(keys[0], (2, 500, 12, 4))


def worth(x: jax.Array) -> jax.Array:
    return 2 * x[..., 0] * x[..., 1] + 2 * jnp.sin(2 * x[..., 2])


ranks = PlackettLuce(worth(x)).sample(keys[1])
top_three = jnp.where(ranks < 3, ranks, jnp.nan)


def network(params: dict, x: jax.Array) -> jax.Array:
    return jax.nn.gelu(x @ params["hidden"] + params["bias"]) @ params["output"]


def loss(params: dict) -> jax.Array:
    return -PlackettLuce(network(params, x)).log_prob(top_three, missing="last").mean()


@jax.jit
def step(params: dict, state: optax.OptState) -> tuple:
    tau = jaxperm.kendall(network(params, x_test), worth(x_test), paired=True).mean()
    updates, state = optimizer.update(jax.grad(loss)(params), state)
    return optax.apply_updates(params, updates), state, tau


params = {
    "hidden": jax.random.normal(keys[2], (4, 32)) / 2,
    "bias": jnp.zeros(32),
    "output": jax.random.normal(keys[3], (32,)) / 32,
}
optimizer = optax.adam(0.03)
state, taus = optimizer.init(params), []
for _ in range(steps):
    params, state, tau = step(params, state)
    taus.append(tau)
print(f"before training, tau with the true order of held-out lists is {taus[0]:.2f}")
print(f"after training, {taus[-1]:.2f}")

pyplot.plot(taus)
pyplot.xlabel("step")
pyplot.ylabel("Kendall's tau on held-out lists")
pyplot.show()
