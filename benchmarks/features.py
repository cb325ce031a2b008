"""Classification past the size of a Gram, and the kernel and the search for tours.

It writes docs/features.svg.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from measure import (
    duration,
    in_fresh_process,
    label,
    peak_megabytes,
    rng,
    row,
    run_sections,
    table,
    timed,
    warm,
)
from scipy.linalg import solve

import jaxperm
from jaxperm import distributions, features, machines

N, BLOCS, BATCH = 50, 6, 10_000
LAM, L2 = 4.0, 1e-4
KEY = jax.random.key(0)


def rankings(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each of two classes mixes three Mallows blocs, which overlap."""
    centers = np.random.default_rng(0).random((BLOCS, N)).argsort()
    blocs = distributions.Mallows(centers, np.full(BLOCS, 0.06))
    x = [
        jax.tree.map(lambda field, bloc=bloc: field[bloc], blocs).sample(
            key, count // BLOCS + 1
        )
        for bloc, key in enumerate(jax.random.split(jax.random.key(seed), BLOCS))
    ]
    y = np.repeat(1.0 - 2 * (np.arange(BLOCS) % 2), len(x[0]))
    order = np.random.default_rng(seed).permutation(len(y))[:count]
    return np.vstack(x)[order], y[order]


def maps(x: np.ndarray, count: int, lam: float) -> dict[str, Callable]:
    kernel = partial(jaxperm.mallows, lam=lam, normalize=True)
    return {
        "Nyström": partial(features.nystrom, kernel, landmarks=x[:count]),
        "Random": partial(
            features.random_mallows,
            lam=lam,
            normalize=True,
            num_features=count,
            key=KEY,
        ),
    }


def ridge(embed: Callable, x: np.ndarray, y: np.ndarray, l2: float) -> Callable:
    """Ridge regression by the normal equations, which are summed over batches."""
    origin = np.mean(np.asarray(embed(x[:BATCH])), axis=0)
    products, moments = (
        np.eye(len(origin), dtype=np.float32) * np.float32(l2 * len(x)),
        0,
    )
    for first in range(0, len(x), BATCH):
        rows = np.asarray(embed(x[first : first + BATCH])) - origin
        products += rows.T @ rows
        moments += np.float32(y[first : first + BATCH]) @ rows
    weights = solve(products, moments, overwrite_a=True, assume_a="pos")
    return lambda x: (np.asarray(embed(x)) - origin) @ weights


def exact(x: np.ndarray, y: np.ndarray, lam: float, l2: float) -> Callable:
    kernel = partial(jaxperm.mallows, lam=lam, normalize=True)
    model = machines.kernel_ridge(kernel(x), y, l2=l2)
    return lambda new: machines.predict(model, kernel(new, x))


def accuracy(predict: Callable, seed: int = 2) -> float:
    x, y = rankings(10_000, seed)
    return np.mean(
        np.sign(np.concatenate([predict(part) for part in np.split(x, 2)])) == y
    )


def tuning() -> None:
    """The source of LAM and L2: the exact machine, on rows that no other table uses."""
    penalties = 1e-4, 1e-3, 1e-2
    table("Validation accuracy, 3,000 rows", "lam", *(f"l2 = {l2}" for l2 in penalties))
    x, y = rankings(3000, 3)
    for lam in (1, 2, 4, 8):
        row(str(lam), *(f"{accuracy(exact(x, y, lam, l2), 4):.2%}" for l2 in penalties))


def against_the_gram() -> None:
    x, y = rankings(10_000, 1)
    best, counts = accuracy(exact(x, y, LAM, L2)), [256, 512, 1024, 2048, 4096]
    title = f"10,000 rankings: accuracy (exact: {best:.2%}), and the Gram's RMS error"
    table(title, "Features", "Nyström", "Its error", "Random", "Its error")
    new = rankings(1000, 2)[0]
    gram = np.asarray(jaxperm.mallows(new, lam=LAM, normalize=True))
    results: dict[str, list] = {"Nyström": [], "Random": []}
    for count in counts:
        for name, embed in maps(x, count, LAM).items():
            rows = np.asarray(embed(new))
            error = np.sqrt(np.mean((rows @ rows.T - gram) ** 2))
            results[name].append((accuracy(ridge(embed, x, y, L2)), error))
        row(
            f"{count:,}",
            *(f"{r[-1][0]:.2%} | {r[-1][1]:.4f}" for r in results.values()),
        )
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, values in results.items():
        accuracies, errors = np.transpose(values)
        left.loglog(counts, errors, "o-", label=name)
        right.semilogx(counts, 100 - 100 * accuracies, "o-", label=name)
    right.axhline(100 - 100 * best, color="grey", linestyle="--", label="exact kernel")
    left.set(xlabel="features", ylabel="RMS error of the Gram")
    right.set(xlabel="features", ylabel="test error, %")
    right.legend()
    figure.savefig(
        Path(__file__).parents[1] / "docs" / "features.svg", metadata={"Date": None}
    )


def more_features_than_rows() -> None:
    table(
        "The same with more random features, solved through their Gram",
        "Features",
        "Accuracy",
    )
    x, y = rankings(10_000, 1)
    embed = maps(x, 16_384, LAM)["Random"]
    rows = np.asarray(embed(x))
    model = machines.kernel_ridge(rows @ rows.T, y, l2=L2)
    weights = np.asarray(model.alpha) @ rows
    row("16,384", f"{accuracy(lambda new: embed(new) @ weights + model.b):.2%}")


def classify(name: str, count: int) -> list[str]:
    x, y = rankings(200_000, 1)
    seconds, found = timed(lambda: accuracy(ridge(maps(x, count, LAM)[name], x, y, L2)))
    return [duration(seconds), f"{peak_megabytes():,.0f} MB", f"{found:.2%}"]


def at_scale() -> None:
    table(
        "200,000 rankings of 50 items", "Map", "Features", "Time", "Memory", "Accuracy"
    )
    for name, count in ("Nyström", 1024), ("Random", 4096):
        row(name, f"{count:,}", *in_fresh_process(classify, name, count))


def search_tours(starts: int) -> list[str]:
    cities = rng.random((200, 2))
    distances = jnp.asarray(np.linalg.norm(cities[:, None] - cities, axis=-1))

    def length(ranks: jax.Array) -> jax.Array:
        order = jaxperm.inverse(ranks)
        return distances[order, jnp.roll(order, 1)].sum()

    search = jax.jit(jax.vmap(partial(jaxperm.local_search, length, max_steps=10)))
    seconds, _ = warm(partial(search, rng.random((starts, 200)).argsort()), repeats=1)
    return [duration(seconds / 10), f"{peak_megabytes():,.0f} MB"]


def tours() -> None:
    table(
        "`adjacency_kernel` Gram", "Samples × items", "Time", "For each pair and item"
    )
    for shape in (1000, 100), (1000, 1000), (1000, 10_000):
        x = rng.random(shape).argsort().astype(np.int32)
        seconds, _ = warm(partial(jaxperm.adjacency_kernel, x, cyclic=True), repeats=1)
        row(label(*shape), duration(seconds), duration(seconds / (len(x) * x.size)))
    table("`local_search` on tours of 200 cities", "Starts", "A step", "Memory")
    for starts in (1, 8):
        row(str(starts), *in_fresh_process(search_tours, starts))


if __name__ == "__main__":
    run_sections(
        __doc__,
        tuning=tuning,
        accuracy=against_the_gram,
        more=more_features_than_rows,
        scale=at_scale,
        tours=tours,
    )
