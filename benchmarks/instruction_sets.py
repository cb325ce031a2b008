"""Times the native code on each instruction set of this CPU, and compares results."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from measure import duration, label, rng, row, run_sections, scores, table, timed

import jaxperm
from jaxperm._native import library


def jobs() -> Iterator[tuple[str, Callable[[], Any]]]:
    for shape in [
        (2000, 64),
        (512, 256),
        (256, 1024),
        (128, 2048),
        (48, 16_384),
        (16, 10**5),
        (8, 10**6),
    ]:
        yield f"`kendall`, {label(*shape)}", partial(jaxperm.kendall, scores(*shape))
    counts = rng.poisson(rng.lognormal(-1, 1.5, 20_000), (100, 20_000))
    yield (
        f"`kendall`, {label(*counts.shape)}, {np.mean(counts == 0):.0%} zeros",
        partial(jaxperm.kendall, counts.astype(np.float32)),
    )
    for shape in [(10_000, 100), (1, 10**6)]:
        yield f"`rank`, {label(*shape)}", partial(jaxperm.rank, scores(*shape))
    weights = jaxperm.weights.multiplicative(jaxperm.weights.hyperbolic(1024))
    yield (
        f"`weighted_kendall`, {label(256, 1024)}",
        partial(jaxperm.weighted_kendall, scores(256, 1024), weights=weights),
    )

    def loss(x: jax.Array, targets: jax.Array) -> jax.Array:
        return jaxperm.kendall_loss(x, targets, smoothing=0.5, noise="logistic").sum()

    for shape in [(4096, 20), (256, 200), (1, 10**5)]:
        yield (
            f"`kendall_loss` and its gradient, {label(*shape)}",
            partial(jax.jit(jax.grad(loss)), *scores(2, *shape)),
        )


def instruction_sets() -> None:
    names = library.supported()
    table("Instruction sets", "Job", *(f"`{name}`" for name in names))
    for title, job in jobs():
        expected = np.asarray(job())
        times: dict[str, list[float]] = {name: [] for name in names}
        # Not `take_turns`, which would also time the check that `select` runs.
        for name in names * 11:
            selected = library.select(name)
            assert selected == name
            seconds, found = timed(job)
            np.testing.assert_allclose(found, expected, 0, 1e-5 * abs(expected).max())
            times[name].append(seconds)
        row(title, *(duration(statistics.median(each)) for each in times.values()))


if __name__ == "__main__":
    run_sections(__doc__, sets=instruction_sets)
