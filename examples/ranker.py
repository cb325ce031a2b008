"""Trains a small network to rank lists of unequal length, through `kendall_loss`."""

import argparse

import jax
import jax.numpy as jnp
import optax
from jax import Array

import jaxperm

LONGEST, FEATURES, HIDDEN = 30, 6, 32
Params = dict[str, Array]


def sample_lists(key: Array, count: int) -> tuple[Array, Array, Array]:
    """Features, relevance grades from 0 to 4, and a mask that is false for padding."""
    feature_key, noise_key, length_key = jax.random.split(key, 3)
    x = jax.random.normal(feature_key, (count, LONGEST, FEATURES))
    relevance = x[..., 0] * x[..., 1] + jnp.sin(2 * x[..., 2])
    relevance += 0.2 * jax.random.normal(noise_key, relevance.shape)
    lengths = jax.random.randint(length_key, (count, 1), 5, LONGEST + 1)
    return x, jnp.clip(jnp.round(relevance + 2), 0, 4), jnp.arange(LONGEST) < lengths


def loss(params: Params, lists: tuple[Array, Array, Array], smoothing: float) -> Array:
    x, grades, mask = lists
    scores = jax.nn.gelu(x @ params["hidden"] + params["bias"]) @ params["output"]
    return jaxperm.kendall_loss(scores, grades, smoothing=smoothing, where=mask).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lists", type=int, default=256)
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()

    keys = jax.random.split(jax.random.key(0), 4)
    train, test = (sample_lists(key, arguments.lists) for key in keys[:2])
    params = {
        "hidden": jax.random.normal(keys[2], (FEATURES, HIDDEN)) / FEATURES**0.5,
        "bias": jnp.zeros(HIDDEN),
        "output": jax.random.normal(keys[3], (HIDDEN,)) / HIDDEN,
    }
    optimizer = optax.adam(0.03)

    @jax.jit
    def step(params: Params, state: optax.OptState) -> tuple:
        updates, state = optimizer.update(jax.grad(loss)(params, train, 1.0), state)
        return optax.apply_updates(params, updates), state

    # With no smoothing, the loss is the plain share of pairs in the wrong order.
    print(f"before training, {loss(params, test, 0.0):.1%} of held-out pairs are wrong")
    state = optimizer.init(params)
    for _ in range(arguments.steps):
        params, state = step(params, state)
    print(f"after training, {loss(params, test, 0.0):.1%}")


if __name__ == "__main__":
    main()
