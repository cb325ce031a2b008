"""Speed, memory and quality of the cross search. DATA names a folder of real tables."""

import itertools
import os
from pathlib import Path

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
    table,
    take_turns,
    timed,
)
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from jaxperm import crosses

TABLES = ("adult", "bank_full", "mushroom", "kr_vs_kp")


def planted(rows: int, levels: list[int]) -> tuple[npt.NDArray, npt.NDArray]:
    """Uniform codes, and a label that depends on the first four columns."""
    codes = np.empty((rows, len(levels)), np.int32)
    # In pieces, so that making the data sets no peak of memory.
    for piece in np.array_split(codes, max(rows // 50_000, 1)):
        piece[:] = rng.integers(0, levels, piece.shape, np.int32)
    effect = rng.normal(size=levels[:2])[codes[:, 0], codes[:, 1]]
    for j in range(4):
        effect += np.linspace(-1.5, 1.5, levels[j])[codes[:, j]]
    return codes, (effect > rng.logistic(size=rows)).astype(np.int8)


def all_pairs() -> None:
    from interpret.utils import measure_interactions

    codes, y = planted(200_000, [32] * 40)
    pairs = list(itertools.combinations(range(40), 2))
    frame = pd.DataFrame(codes).assign(y=y)

    def group_by(pair: tuple[int, int]) -> float:
        return roc_auc_score(y, frame.groupby(list(pair))["y"].transform("mean"))

    def ours(objective: str) -> crosses.SearchResult:
        return crosses.search(codes, y, 2, objective=objective, start="pairs")

    first, found = timed(lambda: ours("joint"))
    assert abs(found.auc[-1] - group_by(tuple(found.columns))) < 1e-6
    joint, held_out, fast, some = take_turns(
        lambda: ours("joint"),
        lambda: ours("heldout"),
        lambda: measure_interactions(codes, y, feature_types=["nominal"] * 40),
        lambda: [group_by(pair) for pair in pairs[::78]],
        repeats=3,
    )
    table(
        "All 780 pairs, 200,000 × 40",
        "Search",
        "Time",
        "Against FAST",
        "Against pandas",
    )
    row("InterpretML's FAST", duration(fast), "", "")
    row("pandas, scaled from 10 pairs", duration(78 * some), "", "")
    for name, seconds in (
        ("joint", joint),
        ("joint, first call", first),
        ("heldout", held_out),
    ):
        row(
            name,
            duration(seconds),
            f"{fast / seconds:.1f}",
            f"{78 * some / seconds:.0f}",
        )


def held_out_search(rows: int) -> tuple[float, float, float]:
    codes, y = planted(rows, [8] * 4 + [2, 5, 20, 100] * 8 + [10**4] + [10**6] * 3)

    def job() -> crosses.SearchResult:
        return crosses.search(codes, y, 4, objective="heldout", start="empty")

    first, found = timed(job)
    assert set(found.columns) == {0, 1, 2, 3}
    return first, timed(job)[0], peak_megabytes() - codes.nbytes / 1e6


def many_rows() -> None:
    table(
        "Held-out search, k = 4",
        "Table",
        "First call",
        "Warm",
        "A row",
        "Beyond the codes",
    )
    for rows in (10**6, 10**7):
        first, seconds, memory = in_fresh_process(held_out_search, rows)
        times = map(duration, (first, seconds, seconds / rows))
        row(label(rows, 40), *times, f"{memory:,.0f} MB")


def many_columns() -> None:
    table(
        "Naive Bayes search, 20 of 1,000 columns",
        "Rows",
        "Levels",
        "First call",
        "Warm",
        "AUC",
        "Bound",
    )
    for rows, levels in ((100_000, 2), (100_000, 6), (100_000, 32)):
        y = np.arange(rows) % 2
        codes = np.empty((rows, 1000), np.uint8)
        # Columns of like strength, the worst case for lazy evaluation.
        for column, c in itertools.product(codes.T, (0, 1)):
            column[c::2] = rng.choice(levels, rows // 2, p=rng.dirichlet([50] * levels))

        def job(codes: npt.NDArray = codes, y: npt.NDArray = y) -> crosses.SearchResult:
            return crosses.search(codes, y, 20, objective="naive_bayes")

        first, found = timed(job)
        times = map(duration, (first, *take_turns(job, repeats=3)))
        row(
            f"{rows:,}",
            str(levels),
            *times,
            f"{found.auc[-1]:.4f}",
            f"{found.bound:.4f}",
        )


def split(name: str) -> list:
    """Training and test tables, then their labels."""
    frame = pd.read_csv(Path(os.environ["DATA"]) / f"{name}.csv.gz")
    features, y = (
        frame.drop(columns=["label", "split"], errors="ignore"),
        frame["label"],
    )
    return train_test_split(features, y, test_size=1 / 3, random_state=0, stratify=y)


def choices(name: str, k: int = 4) -> dict[str, float]:
    """The test AUC of the cross that each method chooses."""
    train, test, y, y_test = split(name)
    encoding = crosses.encode(train)
    codes, new, y = encoding.codes, encoding.transform(test), y.to_numpy()
    d = codes.shape[1]

    def test_auc(columns: npt.ArrayLike) -> float:
        return roc_auc_score(y_test, crosses.fit_cross(codes, y, columns).score(new))

    def search(objective: str, **options: object) -> float:
        return test_auc(
            crosses.search(codes, y, k, objective=objective, **options).columns
        )

    p1, p0 = crosses.class_conditionals(codes, y)
    information = crosses.mutual_information(p1 * y.mean(), p0 * (1 - y.mean()))
    draws = np.random.default_rng(0)
    return {
        "Random, mean of 20": np.mean(
            [test_auc(draws.permutation(d)[:k]) for _ in range(20)]
        ),
        "Best single columns, by auc*": test_auc(
            np.argsort(crosses.max_auc(p1, p0))[-k:]
        ),
        "Best single columns, by mutual information": test_auc(
            np.argsort(information)[-k:]
        ),
        "naive_bayes": search("naive_bayes"),
        "joint": search("joint"),
        "heldout": search("heldout"),
        "heldout, from pairs, beam of 4": search("heldout", start="pairs", beam=4),
    }


def quality() -> None:
    if "DATA" not in os.environ:
        return
    results = [choices(name) for name in TABLES]
    table("Test AUC of one cross of up to 4 columns", "Choice", *TABLES)
    for method in results[0]:
        row(method, *(f"{result[method]:.4f}" for result in results))


if __name__ == "__main__":
    run_sections(
        __doc__, pairs=all_pairs, rows=many_rows, columns=many_columns, quality=quality
    )
