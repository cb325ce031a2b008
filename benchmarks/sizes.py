"""How time and memory grow at ten times the usual size, and how soon a limit speaks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from measure import (
    duration,
    in_fresh_process,
    peak_megabytes,
    rng,
    row,
    run_sections,
    scores,
    table,
    timed,
)

import jaxperm
from jaxperm import crosses, fourier, machines, suquan, weights

Job = Callable[[], Any]

SMOOTHED = partial(jaxperm.kendall, smoothing=0.1)
INTERLEAVED = partial(jaxperm.partial_kendall, missing="interleave")


def weighted(x: jax.Array, y: jax.Array) -> jax.Array:
    u = weights.hyperbolic(x.shape[-1])
    return jaxperm.weighted_kendall(x, y, weights=weights.multiplicative(u))


def paired(kernel: Callable[..., jax.Array], pairs: int) -> Job:
    return partial(jax.jit(jax.vmap(kernel)), scores(pairs, 100), scores(pairs, 100))


def nested(entries: int) -> Job:
    x = scores(math.isqrt(entries), 100)
    return partial(jax.jit(jax.vmap(jax.vmap(SMOOTHED, (None, 0)), (0, None))), x, x)


def spectral(m: int) -> Job:
    x = rng.permuted(np.tile(np.arange(12), (m, 1)), axis=1)
    return partial(fourier.spectral_kernel, x, blocks={(9, 2, 1): np.eye(320)})


def nullable(m: int) -> Job:
    frame = pd.DataFrame(rng.integers(0, 99, (m, 100))).astype("Int64")
    return partial(
        jaxperm.rank, frame.mask(frame == 0), where=(frame != 0).to_numpy(bool)
    )


def labelled(function: Callable[..., Any], x: np.ndarray, **options: Any) -> Job:
    return partial(function, x, x[:, 0] + rng.normal(size=len(x)) > x[:, 1], **options)


def pairs_search(d: int) -> Job:
    codes = rng.integers(0, 4, (2000, d))
    return labelled(crosses.search, codes, k=2, objective="joint", start="pairs")


# For each job, its usual size and what makes it at a size.
JOBS: dict[str, tuple[int, Callable[[int], Job]]] = {
    "`kendall` Gram, n = 100: samples": (
        1000,
        lambda m: partial(jaxperm.kendall, scores(m, 100)),
    ),
    "`kendall` of one pair: items": (
        10**6,
        lambda n: partial(jaxperm.kendall, *scores(2, n)),
    ),
    "`vmap` of `weighted_kendall`, n = 100: pairs": (10**4, partial(paired, weighted)),
    "The same, `partial_kendall`, interleaved": (10**4, partial(paired, INTERLEAVED)),
    "The same, smoothed `kendall`": (10**4, partial(paired, SMOOTHED)),
    "The same, its gradient": (10**4, partial(paired, jax.grad(SMOOTHED))),
    "Its Gram by two nested `vmap`s: entries": (10**4, nested),
    "`spectral_kernel`, a block of 320 × 320: samples": (200, spectral),
    "`rank` of a nullable frame, n = 100: rows": (10**4, nullable),
    "`isotonic_regression`: values": (
        10**6,
        lambda n: partial(jaxperm.isotonic_regression, scores(n)),
    ),
    "`suquan.fit`, joint, n = 100: rows": (
        10**4,
        lambda m: labelled(suquan.fit, scores(m, 100), method="joint"),
    ),
    "`top_scoring_pairs`, 100 rows: items": (
        2000,
        lambda n: labelled(machines.top_scoring_pairs, scores(100, n)),
    ),
    "`search` of all pairs, 2,000 rows: columns": (50, pairs_search),
}


def measure(name: str, size: int) -> tuple[float, float]:
    job = JOBS[name][1](size)
    timed(job)
    megabytes = peak_megabytes()
    return timed(job)[0], megabytes


def growth() -> None:
    columns = "Job: what grows", "Usual size", "Time", "Memory"
    table("Growth", *columns, "Time at 10 ×", "Memory at 10 ×")
    for name, (usual, _) in JOBS.items():
        cells = [f"{usual:,}"]
        for size in (usual, 10 * usual):
            seconds, megabytes = in_fresh_process(measure, name, size)
            cells += duration(seconds), f"{megabytes:,.0f} MB"
        row(name, *cells)


def refusals() -> None:
    long, wide = np.zeros(2**27), np.zeros((100, 20_000), int)
    jobs = {
        "`kendall`, n = 2²⁷": partial(jaxperm.kendall, long),
        "The same, smoothed": partial(SMOOTHED, long),
        "`kendall_embedding`, n = 200,000": partial(
            jaxperm.kendall_embedding, long[:200_000]
        ),
        "`search` of all pairs of 20,000 columns": labelled(
            crosses.search, wide, k=2, objective="joint", start="pairs"
        ),
    }

    def refused(job: Job) -> None:
        try:
            job()
        except ValueError as error:
            if "maximum" in str(error):
                return
            raise
        raise RuntimeError("The job was not refused.")

    table("Refusals", "Job", "Time")
    for name, job in jobs.items():
        row(name, duration(timed(partial(refused, job))[0]))


if __name__ == "__main__":
    run_sections(__doc__, growth=growth, refusals=refusals)
