"""Times sparse rows, paired rows and screens.

Set DATA to a folder that holds prostate_singh.npz to screen its genes.
"""

import os
import statistics
from functools import partial
from pathlib import Path

import jax
import numpy as np
from fast_kendall_sc.metrics import batch_kendall_tau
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
from scipy import sparse

import jaxperm


def large_sparse() -> tuple[float, float]:
    m, n, stored = 2000, 100_000, 5000
    columns = np.empty((m, stored), np.int32)
    for own in columns:
        own[:] = np.sort(rng.choice(n, stored, replace=False))
    starts = np.arange(m + 1, dtype=np.int32) * stored
    x = sparse.csr_array((rng.integers(1, 9, m * stored), columns.ravel(), starts))
    timed(partial(jaxperm.kendall, scores(3, 5)))
    before = peak_megabytes()
    return timed(partial(jaxperm.kendall, x))[0], peak_megabytes() - before


def sparse_rows() -> None:
    table("Sparse rows", "Job", "Time", "Beside it")
    cells = 20_000
    genes = sparse.csr_array(rng.poisson(0.5, (50, cells)) * rng.random(cells))
    peaks = sparse.csr_array(rng.random((200, cells)) < 0.05)
    tables = genes.T.toarray(), sparse.csc_matrix(peaks.T, dtype=float)
    jobs = (
        partial(jaxperm.kendall, genes, peaks),
        partial(batch_kendall_tau, *tables, *np.indices((50, 200)).reshape(2, -1)),
    )
    np.testing.assert_allclose(jobs[0]().ravel(), jobs[1](), atol=1e-6)
    ours, theirs = take_turns(*jobs)
    lead = f"fast-kendall-sc: {duration(theirs)}, {ratio(theirs / ours)} times as long"
    row("50 genes against 200 binary rows, 20,000 cells", duration(ours), lead)
    seconds, megabytes = in_fresh_process(large_sparse)
    row("2,000 × 100,000, 5% nonzero", duration(seconds), f"{megabytes:.0f} MB")


def on_all_genes(name: str) -> tuple[float, float, float]:
    genes = np.load(Path(os.environ["DATA"]) / "prostate_singh.npz")["X"].T.copy()
    job = {
        "kendall": jaxperm.kendall,
        "gram_top_k": partial(jaxperm.distributed.gram_top_k, jaxperm.kendall, k=10),
        "screen": jaxperm.stats.screen,
    }[name]
    timed(partial(jaxperm.kendall, scores(3, 5)))
    before = peak_megabytes()
    result = timed(partial(job, genes))[1]
    size = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(result)) / 1e6
    further = peak_megabytes() - before - size
    del result
    return timed(partial(job, genes))[0], size, further


def screens() -> None:
    if "DATA" not in os.environ:
        return
    table("12,600 genes of 136 people", "Call", "Time", "Result", "Further memory")
    for name in ("kendall", "gram_top_k", "screen"):
        seconds, *sizes = in_fresh_process(on_all_genes, name)
        row(f"`{name}`", duration(seconds), *(f"{size:,.0f} MB" for size in sizes))


def paired_rows() -> None:
    table("Paired rows", "Function", "m × n", "`paired=True`", "`vmap`")
    for function in (jaxperm.kendall, jaxperm.spearman):
        for shape in [(10_000, 100), (2000, 3000)]:
            x, y = jax.device_put([*scores(2, *shape)])
            jobs = (
                partial(function, x, y, paired=True),
                partial(jax.vmap(function), x, y),
            )
            row(
                f"`{function.__name__}`",
                label(*shape),
                *map(duration, take_turns(*jobs)),
            )


def small_jobs() -> None:
    table("Small jobs", "Job", "Time")
    for function in (jaxperm.kendall, jaxperm.spearman):
        times = [timed(partial(function, *scores(2, n)))[0] for n in range(500, 530)]
        row(
            f"`{function.__name__}` at a new length", duration(statistics.median(times))
        )
    for m in (400, 4000):
        grams = [jaxperm.kendall(scores(m, 10)) for _ in range(2)]
        job = partial(jaxperm.stats.hsic_test, *grams, key=jax.random.key(0))
        seconds = warm(job)[0] if m == 400 else timed(job)[0]
        row(f"`hsic_test`, {label(m)} rows", duration(seconds))


if __name__ == "__main__":
    run_sections(
        __doc__,
        sparse=sparse_rows,
        screens=screens,
        paired=paired_rows,
        small=small_jobs,
    )
