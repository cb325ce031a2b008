"""Times `jaxperm.kendall` beside pandas and SciPy, and checks that they agree.

Set DATA to a folder that holds prostate_singh.npz to time that too.
"""

import os
from functools import partial
from pathlib import Path

import jax
import numpy as np
import numpy.typing as npt
import pandas as pd
from measure import (
    duration,
    in_fresh_process,
    label,
    peak_megabytes,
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

FLOORS = {(2000, 64): 100, (512, 256): 40, (128, 2048): 25, (48, 16384): 10}


def pandas_gram(x: npt.NDArray) -> tuple[float, npt.NDArray]:
    frame = pd.DataFrame(x.T)
    seconds, gram = timed(lambda: frame.corr("kendall"))
    return seconds, gram.to_numpy()


def check(ours: jax.Array, theirs: npt.ArrayLike) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)


def grams() -> None:
    table("Grams", "m × n", "pandas", "jaxperm", "Times faster", "Floor")
    cases = [(label(*shape), scores(*shape), floor) for shape, floor in FLOORS.items()]
    if data := os.environ.get("DATA"):
        prostate = Path(data) / "prostate_singh.npz"
        x = np.load(prostate)["X"]
        cases.append((f"{label(*x.shape)}, {prostate.stem}", x, 5))
    for name, x, floor in cases:
        ours, gram = warm(partial(jaxperm.kendall, x))
        theirs, expected = pandas_gram(x)
        check(gram, expected)
        row(name, duration(theirs), duration(ours), f"{theirs / ours:.0f}", str(floor))


def other_shapes() -> None:
    table(
        "Other shapes", "Job", "Peer", "Peer, a pair", "jaxperm, a pair", "Times faster"
    )

    def report(job: str, peer: str, theirs: float, ours: float) -> None:
        row(job, peer, duration(theirs), duration(ours), f"{theirs / ours:.1f}")

    for dtype in ("float32", "float64"):
        x, y = rng.standard_normal((2, 10**6)).astype(dtype)
        jobs = partial(jaxperm.kendall, x, y), partial(stats.kendalltau, x, y)
        ours, theirs = take_turns(*jobs)
        check(jobs[0](), jobs[1]().statistic)
        report(f"One pair, n = 1,000,000, {dtype}", "SciPy", theirs, ours)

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


def first_call_overhead(*shapes: tuple[int, ...]) -> float:
    arrays = [scores(*shape) for shape in shapes]
    first, second = (timed(partial(jaxperm.kendall, *arrays))[0] for _ in range(2))
    return first - second


def first_call() -> None:
    table("First call, less a warm one, in a fresh process", "Shapes", "Time")
    for shapes in [
        *([shape] for shape in FLOORS),
        [(10, 10)],
        [(16, 100_000)],
        [(8, 1000), (5000, 1000)],
        [(10**6,), (10**6,)],
    ]:
        name = " with ".join(label(*shape) for shape in shapes)
        row(name, duration(in_fresh_process(first_call_overhead, *shapes)))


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
    powers = [(2000, 64), (512, 256), (128, 2048), (48, 16384), (24, 32768)]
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
        first=first_call,
        memory=memory,
        growth=growth,
    )
