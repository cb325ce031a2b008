"""Times missing items, top-k lists and the tests beside their peers.

Set DATA to a folder that holds prostate_singh.npz to time that too.
"""

import itertools
import math
import os
import warnings
from collections.abc import Callable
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
from jaxperm import lists, stats, weights

CATALOGUE = 100_000


def omit() -> None:
    table("A tenth of the cells missing", "Data", "Method", "pandas", "jaxperm", "Lead")
    data = {label(*shape): scores(*shape) for shape in [(1000, 64), (16, 100_000)]}
    if folder := os.environ.get("DATA"):
        x = np.load(Path(folder) / "prostate_singh.npz")["X"]
        data[f"{label(*x.shape)}, prostate"] = x
    for (name, x), method in itertools.product(data.items(), ("kendall", "spearman")):
        x = np.where(rng.random(x.shape) < 0.1, np.nan, x)
        ours, gram = warm(partial(getattr(jaxperm, method), x, missing="omit"))
        theirs, expected = timed(partial(pd.DataFrame(x.T).corr, method))
        np.testing.assert_allclose(gram, expected, atol=1e-6)
        row(name, f"`{method}`", duration(theirs), duration(ours), ratio(theirs / ours))


def top_lists(k: int, kind: str, m: int = 2000) -> npt.NDArray:
    """Lists of items that are all as popular, that follow Zipf's law, or the same."""
    draw = np.random.default_rng(0)
    size = k if kind == "the same items" else CATALOGUE
    popularity = np.arange(1.0, size + 1) ** (-1 if kind == "Zipf" else 0)
    drawn = draw.choice(size, (m, 20 * k), p=popularity / popularity.sum())
    return np.array([pd.unique(items)[:k] for items in drawn])


KINDS = ["uniform", "Zipf", "the same items"]


def by_rbo_package(a: npt.NDArray) -> list[float]:
    from rbo import RankingSimilarity

    pairs = itertools.combinations(a.tolist(), 2)
    return [RankingSimilarity(s, t).rbo_ext(p=0.9) for s, t in pairs]


def rbo() -> None:
    columns = "The package, a pair", "jaxperm, a pair", "Lead", "The Gram"
    table("`rbo` of 2,000 top-100 lists", "Items", *columns)
    for kind in KINDS:
        a = top_lists(100, kind)
        ours, gram = warm(partial(lists.rbo, a))
        theirs, expected = timed(partial(by_rbo_package, a[:100]))
        np.testing.assert_allclose(gram[np.triu_indices(100, 1)], expected, atol=1e-6)
        times = theirs / len(expected), ours / math.comb(len(a), 2)
        row(kind, *map(duration, times), ratio(times[0] / times[1]), duration(ours))


def by_sparse_products(a: npt.NDArray) -> npt.NDArray:
    """Each sign is that of membership, plus an order if both items are listed."""
    (m, k), n = a.shape, CATALOGUE

    def product(columns: npt.NDArray, *values: npt.NDArray) -> npt.NDArray:
        used, numbers = np.unique(columns, return_inverse=True)
        starts = np.arange(m + 1) * columns.shape[1]
        left, right = (
            sparse.csr_array(
                (np.broadcast_to(v, columns.shape).ravel(), numbers.ravel(), starts),
                (m, len(used)),
            )
            for v in values
        )
        return (left @ right.T).toarray()

    i, j = np.triu_indices(k, 1)
    pairs = np.minimum(a[:, i], a[:, j]) * n + np.maximum(a[:, i], a[:, j])
    signs = np.sign(a[:, j] - a[:, i])
    mixed = product(a, k - 1 - 2 * np.arange(k), np.ones(k, int))
    score = n * product(a, *[np.ones(k, int)] * 2) - k * k + mixed + mixed.T
    return (score + product(pairs, signs, signs)) / math.comb(n, 2)


def peak_of(job: Callable[[], jax.Array]) -> float:
    timed(job)
    return peak_megabytes()


def kendall_on_lists() -> None:
    columns = "SciPy", "`partial_kendall`", "Lead", "Its peak"
    others = "`kendall_distance`", "`weighted_kendall`"
    table("2,000 top-20 lists of 100,000 items", "Items", *columns, *others)
    top = weights.multiplicative(weights.hyperbolic(20))
    for kind in KINDS:
        a = top_lists(20, kind)
        jobs = [
            partial(by_sparse_products, a),
            partial(lists.partial_kendall, a, num_items=CATALOGUE),
            partial(lists.kendall_distance, a),
            partial(lists.weighted_kendall, a, weights=top),
        ]
        np.testing.assert_allclose(jobs[1](), jobs[0](), rtol=1e-6)
        theirs, ours, *rest = take_turns(*jobs)
        peak = f"{in_fresh_process(peak_of, jobs[1]):,.0f} MB"
        lead = ratio(theirs / ours)
        row(kind, duration(theirs), duration(ours), lead, peak, *map(duration, rest))


def correlation_tests() -> None:
    columns = "`kendall`", "`kendall_test`", "Ratio", "`spearman`", "`spearman_test`"
    table("All pairs of rows", "m × n", *columns, "Ratio")
    shapes = [(1000, 1000), (256, 1024), (48, 16_384), (8, 1_000_000)]
    data = {label(*shape): scores(*shape) for shape in shapes}
    data["256 × 1,024, five values"] = np.float32(rng.integers(0, 5, (256, 1024)))
    data["1,000 × 1,000, Poisson(0.03)"] = np.float32(rng.poisson(0.03, (1000, 1000)))
    holes = np.where(rng.random((256, 1024)) < 0.1, np.nan, scores(256, 1024).round(2))
    data["256 × 1,024, rounded, a tenth omitted"] = holes
    functions = (
        jaxperm.kendall,
        stats.kendall_test,
        jaxperm.spearman,
        stats.spearman_test,
    )
    for name, x in data.items():
        missing = "omit" if x is holes else "propagate"
        times = take_turns(*(partial(f, x, missing=missing) for f in functions))
        cells = [
            (duration(plain), duration(test), f"{test / plain:.2f}")
            for plain, test in (times[:2], times[2:])
        ]
        row(name, *cells[0], *cells[1])


def permutation_tests() -> None:
    from hyppo.ksample import MMD

    # On these rows of signs, hyppo's Gaussian kernel is the Mallows kernel.
    x, groups, key = scores(400, 10), np.arange(400) < 200, jax.random.key(0)
    x[groups, 0] += 0.3
    i, j = np.triu_indices(10, 1)
    signs = np.sign(x[:, i] - x[:, j]).astype(float)
    options = {"key": key, "num_permutations": 1000}

    def by_hyppo() -> tuple[float, float]:
        test = MMD(compute_kernel="rbf", gamma=0.05 / 4)
        with warnings.catch_warnings(action="ignore"):
            return test.test(
                signs[groups], signs[~groups], reps=1000, auto=False, workers=-1
            )

    def mmd() -> stats.PermutationResult:
        return stats.mmd_test(jaxperm.mallows(x, lam=0.05), groups, **options)

    def hsic() -> stats.PermutationResult:
        return stats.hsic_test(*map(jaxperm.kendall, (x[:, :5], x[:, 5:])), **options)

    table("200 + 200 rankings of 10, 1,000 shuffles", "Test", "Time", "p", "Lead")
    (theirs, result), (ours, found) = warm(by_hyppo, repeats=3), warm(mmd)
    row("hyppo's `MMD`", duration(theirs), f"{result[1]:.3f}", "")
    row("`mmd_test`", duration(ours), f"{found.pvalue:.3f}", ratio(theirs / ours))
    ours, found = warm(hsic)
    row("`hsic_test`", duration(ours), f"{found.pvalue:.3f}", "")


if __name__ == "__main__":
    run_sections(
        __doc__,
        omit=omit,
        rbo=rbo,
        lists=kendall_on_lists,
        correlations=correlation_tests,
        shuffles=permutation_tests,
    )
