"""
Tune a Gaussian process by gradient
===================================

A tinygp Gaussian process over permutations, tuned on its marginal likelihood.

The function to learn is the value of a playlist, whose first tracks count most. The
kernel adds a Mallows kernel to a weighted Kendall kernel, and gradients find ``lam``
and the weight of each position.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tinygp
from jax import Array
from matplotlib import pyplot

import jaxperm

TRACKS = 8


class OrderKernel(tinygp.kernels.Kernel):
    lam: Array
    scale: Array
    weights: Array

    def __call__(self, x1: Array, x2: Array | None = None) -> Array:
        # One call for a whole Gram needs far less memory than tinygp's nested vmaps.
        return jax.vmap(self.evaluate)(x1, x1) if x2 is None else self.evaluate(x1, x2)

    def evaluate(self, x1: Array, x2: Array) -> Array:
        weights = jaxperm.weights.multiplicative(self.weights)
        weighted = jaxperm.weighted_kendall(x1, x2, weights=weights)
        return weighted + self.scale * jaxperm.mallows(x1, x2, lam=self.lam)


def process(logs: dict[str, Array], x: Array) -> tinygp.GaussianProcess:
    params = jax.tree.map(jnp.exp, logs)
    kernel = OrderKernel(params["lam"], params["scale"], params["weights"])
    return tinygp.GaussianProcess(kernel, x, diag=params["noise"] + 1e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=150)
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    positions = jaxperm.rank(rng.random((2 * arguments.samples, TRACKS)))
    value = 0.5**positions @ rng.normal(size=TRACKS) + rng.normal(
        0, 0.05, len(positions)
    )
    (x, x_test), (y, y_test) = (
        jnp.split(a, 2) for a in (positions, value - value.mean())
    )

    def loss(logs: dict[str, Array]) -> Array:
        return -process(logs, x).log_probability(y) / len(y)

    @jax.jit
    def evaluate(logs: dict[str, Array]) -> tuple[Array, Array]:
        predicted = process(logs, x).predict(y, x_test)
        return loss(logs), jnp.sqrt(jnp.mean((predicted - y_test) ** 2))

    optimizer = optax.adam(0.05)

    @jax.jit
    def step(logs: dict[str, Array], state: optax.OptState) -> tuple:
        updates, state = optimizer.update(jax.grad(loss)(logs), state)
        return optax.apply_updates(logs, updates), state

    start = {"lam": 0.1, "scale": 0.3, "noise": 0.1, "weights": jnp.full(TRACKS, 0.5)}
    logs = jax.tree.map(lambda v: jnp.log(jnp.float32(v)), start)
    state = optimizer.init(logs)
    print("         -log likelihood   test error")
    print("before {:17.3f} {:12.3f}".format(*evaluate(logs)))
    for _ in range(arguments.steps):
        logs, state = step(logs, state)
    print("after  {:17.3f} {:12.3f}".format(*evaluate(logs)))
    print(f"lam {jnp.exp(logs['lam']):.3f}")
    print("weights by position:", *(f"{u:.2f}" for u in jnp.exp(logs["weights"])))
    pyplot.bar(range(TRACKS), jnp.exp(logs["weights"]))
    pyplot.xlabel("position in the playlist")
    pyplot.ylabel("learned weight")
    pyplot.show()


if __name__ == "__main__":
    main()
