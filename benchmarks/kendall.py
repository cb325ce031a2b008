"""Times `jaxperm.kendall` beside pandas, SciPy and Numba, and checks that they agree.

Set DATA to a folder that holds prostate_singh.npz to time that too, and CHART to the
name of a file to draw the Grams' times in it.
"""

import math
import os
import statistics
import sys
from functools import partial
from pathlib import Path

import chart
import fenwick
import jax
import numpy as np
import numpy.typing as npt
import pandas as pd
from measure import (
    duration,
    in_fresh_process,
    label,
    peak_megabytes,
    ratio,
    rng,
    row,
    run_sections,
    scores,
    table,
    take_turns,
    timed,
    warm,
)
from scipy import stats

import jaxperm

SHAPES = [
    (2000, 64),
    (512, 256),
    (256, 1024),
    (128, 2048),
    (64, 4096),
    (48, 16_384),
    (16, 100_000),
    (8, 1_000_000),
]


def pandas_gram(x: npt.NDArray) -> tuple[float, npt.NDArray]:
    frame = pd.DataFrame(x.T)
    seconds, gram = timed(lambda: frame.corr("kendall"))
    return seconds, gram.to_numpy()


def check(ours: jax.Array, theirs: npt.ArrayLike) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)


def in_pure_jax(x: npt.NDArray) -> tuple[float, npt.NDArray]:
    """For a fresh process, which has not yet chosen its back end."""
    os.environ["JAXPERM_CPU"] = "jax"
    seconds, gram = warm(partial(jaxperm.kendall, x), repeats=3)
    return seconds, np.asarray(gram)


def race(name: str, x: npt.NDArray) -> dict[str, float]:
    """Prints a row for the Gram of `x`, and returns each one's seconds for a pair."""
    jobs = partial(jaxperm.kendall, x), partial(fenwick.kendall, x)
    native, numba = take_turns(*jobs)
    pandas, expected = pandas_gram(x)
    pure, pure_gram = in_fresh_process(in_pure_jax, x)
    for gram in (pure_gram, *(job() for job in jobs)):
        check(gram, expected)
    times = {"pandas": pandas, "Numba": numba, "pure JAX": pure, "native": native}
    leads = pandas / native, numba / native, pandas / pure
    row(name, *map(duration, times.values()), *map(ratio, leads))
    return {who: seconds / math.comb(len(x), 2) for who, seconds in times.items()}


def grams() -> None:
    columns = ["m × n", "pandas", "Numba", "Pure JAX", "Native"]
    columns += ["pandas / native", "Numba / native", "pandas / pure"]
    table("Grams", *columns)
    times = {n: race(label(m, n), scores(m, n)) for m, n in SHAPES}
    if path := os.environ.get("CHART"):
        chart.draw(times, path)

    table("Grams with many ties", *columns)
    shapes = [(512, 256), (128, 2048), (48, 16_384), (16, 100_000)]
    for shape in shapes:
        ratings = rng.integers(1, 6, shape).astype(np.float32)
        race(f"{label(*shape)}, five values", ratings)
    for shape in shapes:
        race(f"{label(*shape)}, rounded", scores(*shape).round(2))
    # As in single-cell data: each gene has a rate of its own, and most are low.
    counts = rng.poisson(rng.lognormal(-1, 1.5, 20_000), (100, 20_000))
    name = f"{label(*counts.shape)}, Poisson, {np.mean(counts == 0):.0%} zeros"
    race(name, counts.astype(np.float32))
    if data := os.environ.get("DATA"):
        prostate = Path(data) / "prostate_singh.npz"
        x = np.load(prostate)["X"]
        race(f"{label(*x.shape)}, {prostate.stem}", x)


def other_shapes() -> None:
    table(
        "Other shapes", "Job", "Peer", "Peer, a pair", "jaxperm, a pair", "Times faster"
    )

    def report(job: str, peer: str, theirs: float, ours: float) -> None:
        row(job, peer, duration(theirs), duration(ours), ratio(theirs / ours))

    for dtype in ("float32", "float64"):
        x, y = rng.standard_normal((2, 10**6)).astype(dtype)
        jobs = (
            partial(jaxperm.kendall, x, y),
            partial(stats.kendalltau, x, y),
            partial(fenwick.kendall, np.stack([x, y])),
        )
        ours, scipy, numba = take_turns(*jobs, repeats=21)
        check(jobs[0](), jobs[1]().statistic)
        check(jobs[0](), jobs[2]()[0, 1])
        report(f"One pair, n = 1,000,000, {dtype}", "SciPy", scipy, ours)
        report("", "Numba", numba, ours)

    for m, n in [(48, 16_384), (8, 1_000_000)]:
        x, pairs = scores(m, n), math.comb(m, 2)
        jobs = partial(jax.jit(jaxperm.kendall), x), partial(fenwick.kendall, x)
        ours, theirs = take_turns(*jobs)
        check(*(job() for job in jobs))
        report(f"{label(m, n)} Gram under `jit`", "Numba", theirs / pairs, ours / pairs)

    # pandas has only the square Gram, so its time for a pair comes from one.
    x, y = scores(2, 10_000, 100)
    ours, taus = warm(partial(jax.vmap(jaxperm.kendall), x, y))
    theirs, expected = pandas_gram(np.concatenate([x[:200], y[:200]]))
    check(taus[:200], expected[:200, 200:].diagonal())
    report(
        "`vmap` over 10,000 pairs, n = 100",
        "pandas",
        theirs / (200 * 399),
        ours / 10_000,
    )

    x, y = scores(8, 1000), scores(5000, 1000)
    ours, gram = warm(partial(jaxperm.kendall, x, y))
    theirs, expected = pandas_gram(np.concatenate([x, y[:92]]))
    check(gram[:, :92], expected[:8, 8:])
    report("8 × 5,000 Gram, n = 1,000", "pandas", theirs / (50 * 99), ours / 40_000)


def ranks() -> None:
    table("Ranks", "m × n", "`rankdata`", "`rank`", "Times faster")
    for shape in [(10_000, 100), (1000, 2048), (1, 10**6)]:
        x = scores(*shape)
        jobs = partial(stats.rankdata, x, axis=1), partial(jaxperm.rank, x)
        check(jobs[1]() + 1, jobs[0]())
        theirs, ours = take_turns(*jobs)
        row(label(*shape), duration(theirs), duration(ours), ratio(theirs / ours))


def first_call_overhead(*shapes: tuple[int, ...]) -> float:
    arrays = [scores(*shape) for shape in shapes]
    first, second = (timed(partial(jaxperm.kendall, *arrays))[0] for _ in range(2))
    return first - second


def first_call() -> None:
    table("First call, less a warm one, in a fresh process", "Shapes", "Time")
    for shapes in [
        *([shape] for shape in SHAPES),
        [(10, 10)],
        [(8, 1000), (5000, 1000)],
        [(10**6,), (10**6,)],
    ]:
        name = " with ".join(label(*shape) for shape in shapes)
        row(name, duration(in_fresh_process(first_call_overhead, *shapes)))


def one_gram() -> tuple[float, float]:
    """The size of Golub's leukaemia data. jaxperm's time includes starting JAX."""
    x = rng.lognormal(5, 1.5, (72, 7129)).round()
    ours, gram = timed(partial(jaxperm.kendall, x))
    theirs, expected = pandas_gram(x)
    check(gram, expected)
    return theirs, ours


def new_lengths() -> tuple[float, float]:
    times = []
    for n in range(10**6, 10**6 + 9):
        x, y = rng.standard_normal((2, n))
        jobs = stats.kendalltau, jaxperm.kendall
        (theirs, expected), (ours, tau) = (timed(partial(f, x, y)) for f in jobs)
        check(tau, expected.statistic)
        times.append((theirs, ours))
    return tuple(map(statistics.mean, zip(*times, strict=True)))


def many_lengths() -> tuple[float, int, float]:
    x, y = scores(2, 52_000)
    seconds = sum(
        timed(partial(jaxperm.kendall, x[:n], y[:n]))[0] for n in range(50_000, 52_000)
    )
    return seconds, Path("/proc/self/maps").read_text().count("\n"), peak_megabytes()


def one_off() -> None:
    table("Jobs that run once", "Job", "Peer", "Its time", "jaxperm", "Times faster")
    for name, peer, job in [
        ("A tied 72 × 7,129 Gram", "pandas", one_gram),
        ("A pair of about 1,000,000 items, at a new length", "SciPy", new_lengths),
    ]:
        theirs, ours = in_fresh_process(job)
        row(name, peer, duration(theirs), duration(ours), ratio(theirs / ours))
    if sys.platform == "linux":
        table("Pairs of 2,000 lengths", "Time", "Memory maps", "Peak of the process")
        seconds, maps, megabytes = in_fresh_process(many_lengths)
        row(duration(seconds), label(maps), f"{megabytes:.0f} MB")


def extra_memory(m: int, n: int) -> tuple[float, float]:
    timed(partial(jaxperm.kendall, scores(3, 5)))
    x = scores(m, n)
    before = peak_megabytes()
    seconds, gram = timed(partial(jaxperm.kendall, x))
    return peak_megabytes() - before - gram.nbytes / 1e6, seconds


def memory() -> None:
    table("Peak memory beyond input, output and JAX", "m × n", "Memory", "First call")
    megabytes, seconds = in_fresh_process(extra_memory, 500, 20_000)
    row(label(500, 20_000), f"{megabytes:.0f} MB", duration(seconds))


def growth() -> None:
    table("Growth", "From", "To", "Time from", "Time to", "Ratio")
    powers = [
        (2000, 64),
        (512, 256),
        (128, 2048),
        (48, 16384),
        (24, 32768),
        (24, 65536),
    ]
    for small, large in [
        *(((m, n), (m, n + 1)) for m, n in powers),
        ((512, 256), (513, 256)),
        ((64, 8192), (65, 8192)),
        ((2, 2**20), (2, 2**20 + 1)),
        ((200, 256), (2000, 256)),
        ((20, 8000), (200, 8000)),
        ((256, 100), (256, 1000)),
        ((48, 3000), (48, 30_000)),
    ]:
        before, after = take_turns(
            *(partial(jaxperm.kendall, scores(*shape)) for shape in (small, large))
        )
        row(
            label(*small),
            label(*large),
            duration(before),
            duration(after),
            f"{after / before:.2f}",
        )


if __name__ == "__main__":
    run_sections(
        __doc__,
        grams=grams,
        shapes=other_shapes,
        ranks=ranks,
        first=first_call,
        once=one_off,
        memory=memory,
        growth=growth,
    )
