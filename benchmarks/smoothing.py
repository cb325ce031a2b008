"""Smoothed ranks and losses with their gradients, against softjax and Rax."""

import os
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from measure import (
    duration,
    in_another_process,
    in_fresh_process,
    label,
    peak_megabytes,
    ratio,
    row,
    run_sections,
    table,
    take_turns,
    timed,
)

import jaxperm

NOISES = "logistic", "uniform"


def step(function, *shape: int) -> partial:
    """The value and the gradient of a function of scores and targets, under `jit`."""
    noise, targets = np.random.default_rng(0).normal(size=(2, *shape))
    both = jax.value_and_grad(lambda s, t: function(s, t).sum())
    return partial(jax.jit(both), *jnp.float32([targets + noise, targets]))


def ours(name: str, noise: str, *shape: int) -> partial:
    options = {"smoothing": 0.5, "noise": noise}
    if name == "rank":
        return step(lambda s, t: jaxperm.rank(s, **options) * t, *shape)
    return step(partial(getattr(jaxperm, name), **options), *shape)


def warm_times(jobs: list[tuple]) -> list[float]:
    """Slow jobs are timed once, after their first call."""
    steps = [ours(*job) for job in jobs]
    return [take_turns(s, repeats=1 if timed(s)[0] > 0.6 else 15)[0] for s in steps]


def peers() -> None:
    import rax
    import softjax

    def soft_rank(s, t):
        rank = partial(softjax.rank, axis=-1, method="fast_soft_sort", mode="c0")
        return rank(s, standardize=False) * t

    columns = "Function", "Lists × items", "Peer", "Its time", "Logistic", "Uniform"
    table("A value with its gradient", *columns, "Times faster")
    for name, shape, peer, function in [
        ("rank", (4, 2000), "softjax", soft_rank),
        ("rank", (1, 20_000), "softjax", soft_rank),
        ("kendall_loss", (4096, 20), "Rax", rax.pairwise_logistic_loss),
        ("kendall_loss", (256, 200), "Rax", rax.pairwise_logistic_loss),
        ("kendall_loss", (1, 4096), "Rax", rax.pairwise_logistic_loss),
    ]:
        jobs = step(function, *shape), *(ours(name, n, *shape) for n in NOISES)
        times = take_turns(*jobs, repeats=15)
        leads = " and ".join(ratio(times[0] / own) for own in times[1:])
        row(f"`{name}`", label(*shape), peer, *map(duration, times), leads)


def at_a_million(name: str, noise: str) -> tuple[float, ...]:
    small, large = ours(name, noise, 10**5), ours(name, noise, 10**6)
    before = peak_megabytes()
    first = timed(small)[0]
    return *take_turns(small, large, repeats=5), first, peak_megabytes() - before


def growth() -> None:
    columns = "100,000 items", "1,000,000", "Ratio", "First call", "Memory beyond JAX"
    table("One long list", "Function", "Noise", *columns)
    for name in ("rank", "kendall_loss", "spearman_loss"):
        for noise in NOISES:
            small, large, first, memory = in_fresh_process(at_a_million, name, noise)
            times = duration(small), duration(large), ratio(large / small)
            row(f"`{name}`", noise, *times, duration(first), f"{memory:.0f} MB")


def paths() -> None:
    """`BASELINE` may name a folder that holds another version, to time that too."""
    shapes = [(4096, 20), (256, 200), (2048,), (16_384,), (65_536,)]
    jobs = [("kendall_loss", noise, *shape) for noise in NOISES for shape in shapes]
    jobs += [("rank", noise, *s) for noise in NOISES for s in (*shapes[:2], shapes[-1])]
    longest = [job for job in jobs if job[-1] == 65_536]
    pure = in_another_process(warm_times, longest, JAXPERM_CPU="jax")
    pure = dict(zip(longest, map(duration, pure), strict=True))
    columns = {"Native": warm_times(jobs)}
    if baseline := os.environ.get("BASELINE"):
        columns["Baseline"] = in_another_process(warm_times, jobs, PYTHONPATH=baseline)
    table("Each path", "Function", "Noise", "Shape", *columns, "Pure JAX")
    for job, *times in zip(jobs, *columns.values(), strict=True):
        name, noise, *shape = job
        row(f"`{name}`", noise, label(*shape), *map(duration, times), pure.get(job, ""))


if __name__ == "__main__":
    run_sections(__doc__, peers=peers, growth=growth, paths=paths)
