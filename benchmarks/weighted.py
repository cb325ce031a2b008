"""Times the weighted and smoothed kernels and their gradients, and their memory."""

import itertools
from functools import partial

import jax
import numpy as np
import numpy.typing as npt
from jax import Array
from measure import (
    duration,
    in_fresh_process,
    label,
    peak_megabytes,
    row,
    run_sections,
    scores,
    table,
    take_turns,
    timed,
)
from scipy import stats

import jaxperm
from jaxperm import weights

# SciPy would take minutes for the whole Gram; its time is the same for every pair.
SCIPY_PAIRS = 200


def gram_jobs() -> tuple[npt.NDArray, partial, partial]:
    """Samples, their multiplicative Gram, and a value with its gradient."""
    x, u = scores(256, 1024), weights.hyperbolic(1024)

    def gram(u: Array) -> Array:
        return jaxperm.weighted_kendall(x, weights=weights.multiplicative(u))

    gradient = jax.jit(jax.value_and_grad(lambda u: (gram(u) ** 2).sum()))
    return x, partial(gram, u), partial(gradient, u)


def first_call_overhead(number: int) -> float:
    job = gram_jobs()[number]
    return timed(job)[0] - timed(job)[0]


def multiplicative_gram() -> None:
    x, gram, gradient = gram_jobs()
    u = weights.hyperbolic(x.shape[1])
    pairs = list(itertools.combinations(x, 2))

    def scipy_loop() -> list[float]:
        return [
            stats.weightedtau(*p, rank=False, additive=False).statistic
            for p in pairs[:SCIPY_PAIRS]
        ]

    embedded = jaxperm.weighted_kendall_embedding(x[:3], weights.multiplicative(u))
    embedded = np.asarray(embedded, float).reshape(3, -1)
    expected = embedded @ embedded.T
    np.testing.assert_allclose(gram()[:3, :3], expected, rtol=1e-4)

    ours, backward, theirs = take_turns(gram, gradient, scipy_loop)
    theirs *= len(pairs) / SCIPY_PAIRS
    columns = "Job", "Time", "Ratio", "First call, less a warm one"
    table(f"Multiplicative Gram, {label(*x.shape)}", *columns)
    row("`weightedtau` loop, scaled up", duration(theirs), "", "")
    first = [duration(in_fresh_process(first_call_overhead, k)) for k in (1, 2)]
    row("jaxperm", duration(ours), f"{theirs / ours:.0f} times faster", first[0])
    slower = f"{backward / ours:.1f} times as long"
    row("with its gradient", duration(backward), slower, first[1])


def additive_job(n: int) -> partial:
    def kernel(u: Array, x: Array, y: Array) -> Array:
        return jaxperm.weighted_kendall(x, y, weights=weights.additive(u))

    return partial(
        jax.jit(jax.value_and_grad(kernel)), weights.hyperbolic(n), *scores(2, n)
    )


def additive_memory(n: int) -> tuple[float, float]:
    seconds, _ = timed(additive_job(n))
    return peak_megabytes(), seconds


def additive_pair() -> None:
    sizes = 10_000, 100_000
    times = take_turns(*map(additive_job, sizes), repeats=15)
    columns = "n", "Time", "Ratio to the row above", "First call", "Peak of the process"
    table("One additive pair with its gradient", *columns)
    for n, seconds, before in zip(sizes, times, [None, *times], strict=False):
        megabytes, first = in_fresh_process(additive_memory, n)
        ratio = f"{seconds / before:.1f}" if before else ""
        row(label(n), duration(seconds), ratio, duration(first), f"{megabytes:.0f} MB")


def smoothed_gradient(name: str) -> tuple[float, float]:
    x = scores(64, 2000)
    kernel = partial(getattr(jaxperm, name), smoothing=0.1)
    if name == "weighted_kendall":
        kernel = partial(
            kernel, weights=weights.multiplicative(weights.hyperbolic(2000))
        )
    job = partial(jax.jit(jax.grad(lambda x: (kernel(x) ** 2).sum())), x)
    (seconds,) = take_turns(job, repeats=1)
    return peak_megabytes(), seconds


def smoothed_gram() -> None:
    table(
        "Gradient of a smoothed 64 × 2,000 Gram",
        "Kernel",
        "Time",
        "Peak of the process",
    )
    for name in ("kendall", "weighted_kendall"):
        megabytes, seconds = in_fresh_process(smoothed_gradient, name)
        row(f"`{name}`", duration(seconds), f"{megabytes:.0f} MB")


if __name__ == "__main__":
    run_sections(
        __doc__,
        gram=multiplicative_gram,
        pair=additive_pair,
        smoothed=smoothed_gram,
    )
