"""
Bayesian optimisation over permutations
=======================================

Looks for the best assignment or tour when each evaluation is costly. A tinygp Gaussian
process models the cost, and ``local_search`` finds the permutation with the largest
expected improvement. The data is padded to its final size, so all of it compiles once.

Give it quadratic assignment problems (``.npz`` files with ``A`` and ``B``) or TSPLIB
files with GEO distances. With no file, it draws a tour of twelve cities.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tinygp
from jax import Array
from matplotlib import pyplot

import jaxperm

RANDOM_FIRST, STARTS = 10, 3


class OrderKernel(tinygp.kernels.Kernel):
    """Sums kernels of the pairs' order, of the positions and of the neighbours."""

    scales: Array
    rates: Array

    def __call__(self, x1: Array, x2: Array | None = None) -> Array:
        return (
            jnp.full(len(x1), self.scales.sum())
            if x2 is None
            else self.evaluate(x1, x2)
        )

    def evaluate(self, x1: Array, x2: Array) -> Array:
        n = x1.shape[-1]
        distances = [
            jaxperm.kendall_distance(x1, x2, normalize=True),
            1 - jaxperm.position_kernel(x1, x2) / n,
            1 - jaxperm.adjacency_kernel(x1, x2, cyclic=True) / n,
        ]
        return jnp.exp(-self.rates * jnp.stack(distances, axis=-1)) @ self.scales


def bayesian(cost: Callable, x: Array, key: Array) -> Array:
    """The cost of each evaluation. The rows of `x` are replaced, but for the first."""
    optimizer = optax.adam(0.1)

    def step(state: tuple, count: Array) -> tuple:
        x, y, logs, adam = state
        seen = jnp.arange(len(x)) < count
        scaled = jnp.where(seen, (y - y.mean(where=seen)) / y.std(where=seen), 0)

        def process(logs: Array) -> tinygp.GaussianProcess:
            # With so much noise, a row that is only padding says nothing.
            return tinygp.GaussianProcess(
                OrderKernel(*jnp.exp(logs)), x, diag=jnp.where(seen, 1e-3, 1e6)
            )

        def loss(logs: Array) -> Array:
            return jnp.sum(logs**2) / 8 - process(logs).log_probability(scaled)

        updates, adam = optimizer.update(jax.grad(loss)(logs), adam)
        logs = optax.apply_updates(logs, updates)
        model = process(logs)

        def regret(ranks: Array) -> Array:
            """Minus the expected improvement, or 1 for a permutation like one seen."""
            mean, variance = model.predict(scaled, ranks[None], return_var=True)
            spread = jnp.sqrt(jnp.maximum(variance[0], 1e-6))
            z, normal = (scaled.min() - mean[0]) / spread, jax.scipy.stats.norm
            is_known = ((x == ranks).all(axis=1) & seen).any()
            return jnp.where(is_known, 1, -spread * (z * normal.cdf(z) + normal.pdf(z)))

        best = x[jnp.argsort(jnp.where(seen, y, jnp.inf))[: STARTS - 1]]
        search = partial(jaxperm.local_search, regret, max_steps=10)
        found = jax.lax.map(search, jnp.vstack([best, x[count]]))
        ranks = found.ranks[found.value.argmin()]
        return (x.at[count].set(ranks), y.at[count].set(cost(ranks)), logs, adam), None

    y = jnp.zeros(len(x)).at[:RANDOM_FIRST].set(jax.vmap(cost)(x[:RANDOM_FIRST]))
    logs = jnp.zeros((2, 3))
    state = x, y, logs, optimizer.init(logs)
    return jax.lax.scan(step, state, jnp.arange(RANDOM_FIRST, len(x)))[0][1]


def hill_climbing(cost: Callable, x: Array, key: Array, *, reverse: bool) -> Array:
    """Tries one random swap or reversal at a time, and keeps it if it helps."""

    def step(state: tuple, key: Array) -> tuple:
        ranks, least = state
        a, b = jnp.sort(jax.random.choice(key, len(ranks), (2,), replace=False))
        moved = (a <= ranks) & (ranks <= b) if reverse else (ranks == a) | (ranks == b)
        trial = jnp.where(moved, a + b - ranks, ranks)
        value = cost(trial)
        return (
            jnp.where(value < least, trial, ranks),
            jnp.minimum(value, least),
        ), value

    first = jax.vmap(cost)(x[:RANDOM_FIRST])
    keys = jax.random.split(key, len(x) - RANDOM_FIRST)
    return jnp.append(
        first, jax.lax.scan(step, (x[first.argmin()], first.min()), keys)[1]
    )


def random_search(cost: Callable, x: Array, key: Array) -> Array:
    return jax.vmap(cost)(x)


def read(path: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """A and B, such that ranks p cost the sum of A[p[i], p[j]] · B[i, j]."""
    if path is None:
        cities = np.random.default_rng(0).uniform(0, 1000, (12, 2))
        distances = np.linalg.norm(cities[:, None] - cities, axis=-1)
    elif path.suffix == ".npz":
        with np.load(path) as file:
            return file["A"], file["B"]
    else:
        header, _, rows = path.read_text().partition("NODE_COORD_SECTION")
        if "GEO" not in header.split():
            raise SystemExit(f"{path} is no TSPLIB file with GEO distances.")
        minutes, degrees = np.modf(
            np.loadtxt(rows.split("EOF")[0].splitlines())[:, 1:].T
        )
        latitude, longitude = np.radians(degrees + minutes * 100 / 60)
        cosines = np.outer(np.sin(latitude), np.sin(latitude))
        cosines += np.outer(np.cos(latitude), np.cos(latitude)) * np.cos(
            longitude[:, None] - longitude
        )
        distances = np.floor(6378.388 * np.arccos(cosines.clip(-1, 1)) + 1)
    return np.roll(np.eye(len(distances)), 1, axis=1), distances


def compare(path: Path | None, evaluations: int, seeds: int, ax: pyplot.Axes) -> None:
    a, b = (jnp.asarray(matrix, float) for matrix in read(path))
    is_tour, title = (
        path is None or path.suffix != ".npz",
        path.stem if path else "tour",
    )
    methods = {
        "Bayesian": bayesian,
        "hill climbing": partial(hill_climbing, reverse=is_tour),
        "random": random_search,
    }
    print(f"{title}: the least cost after {evaluations} evaluations")
    for name, method in methods.items():
        run = jax.jit(partial(method, lambda p: (a[p][:, p] * b).sum()))
        curves = []
        for seed in range(seeds):
            first, second = jax.random.split(jax.random.key(seed))
            x = jaxperm.to_permutation(jax.random.uniform(first, (evaluations, len(a))))
            curves.append(np.minimum.accumulate(run(x, second)))
        mean, error = np.mean(curves, 0), np.std(curves, 0) / max(seeds - 1, 1) ** 0.5
        print(f"  {name:14} {mean[-1]:7.0f} ± {error[-1]:.0f}", flush=True)
        counts = np.arange(1, evaluations + 1)
        ax.plot(counts, mean, label=name)
        ax.fill_between(counts, mean - error, mean + error, alpha=0.2)
    ax.set(title=title, xlabel="evaluations", ylabel="least cost so far")
    ax.legend()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("paths", nargs="*", type=Path, default=[None])
parser.add_argument("--evaluations", type=int, default=80, help="more than 10")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--figure", type=Path, help="where to save the picture")
arguments = parser.parse_args()
if arguments.evaluations <= RANDOM_FIRST or arguments.seeds < 1:
    parser.error("give more than 10 evaluations, and at least one seed")

count = len(arguments.paths)
figure = pyplot.figure(figsize=(5.5 * count, 4), layout="constrained")
for number, path in enumerate(arguments.paths, 1):
    compare(
        path,
        arguments.evaluations,
        arguments.seeds,
        figure.add_subplot(1, count, number),
    )
if arguments.figure:
    figure.savefig(arguments.figure)
pyplot.show()
