"""Classifies tumours from gene expression, as in Jiao and Vert (2015, 2017).

Compares the Kendall kernel with linear, polynomial and RBF ones, in an SVM and in
Fisher's discriminant (KFD), on all genes and on the top-scoring pairs; and those with
TSP, k-TSP and the all-pairs majority vote (APMV).

Each .npz file holds samples `X` and labels `y`. One with `is_test` is split that way,
and repeated with other inner folds; the others are cross-validated.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pandas as pd
import sklearn
from matplotlib.figure import Figure
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.svm import SVC
from tqdm import tqdm

import jaxperm
from jaxperm import machines

PENALTIES = 10.0 ** np.arange(-2, 4)
# The authors' grid: thirty steps up to 5,000, each lowered to an odd number.
PAIR_COUNTS = np.unique((np.geomspace(1, 5000, 30).astype(int) - 1) | 1)

Split = tuple[npt.NDArray, npt.NDArray]
Scores = Iterator[tuple[str, npt.NDArray]]


def standardize(gram: npt.NDArray, train: npt.NDArray) -> npt.NDArray:
    """Centres the features on the training samples, and gives each sample norm 1."""
    means = gram[train].mean(axis=0)
    gram = gram - means - means[:, None] + means[train].mean()
    norms = np.sqrt(np.maximum(np.diag(gram), 1e-12 * gram.max() + 1e-300))
    return gram / norms / norms[:, None]


def svm_accuracies(gram: npt.NDArray, y: npt.NDArray, split: Split) -> npt.NDArray:
    """The test accuracy for each penalty."""
    train, test = split
    gram = standardize(gram, train)
    seen, unseen = gram[np.ix_(train, train)], gram[np.ix_(test, train)]
    found: list[float] = []
    for c in PENALTIES:
        svm = SVC(kernel="precomputed", C=c).fit(seen, y[train])
        scores = unseen[:, svm.support_] @ svm.dual_coef_[0] + svm.intercept_
        found.append(np.mean((scores > 0) == y[test]))
        if np.abs(svm.dual_coef_).max() < c:
            break  # No coefficient is at its bound, so a larger C changes nothing.
    return np.pad(found, (0, len(PENALTIES) - len(found)), "edge")


def accuracy(model, x: npt.NDArray, y: npt.NDArray, split: Split) -> npt.NDArray:
    test = split[1]
    scores = np.asarray(machines.predict(model, x[test]))
    return np.mean((scores > 0) == y[test], keepdims=True)


def in_training(y: npt.NDArray, split: Split) -> npt.NDArray:
    """Weights that pick the training rows. Every fold then has the same shapes."""
    return np.isin(np.arange(len(y)), split[0])


def all_gene_grams(x: npt.NDArray) -> dict[str, npt.NDArray]:
    linear = x @ x.T
    distances = np.diag(linear) + np.diag(linear)[:, None] - 2 * linear
    return {
        "Kendall": np.asarray(jaxperm.kendall(x), float),
        "linear": linear,
        "poly": linear**2,
        "RBF": np.exp(-distances / np.median(distances)),
    }


def on_all_genes(
    grams: dict[str, npt.NDArray], y: npt.NDArray, split: Split, inner: bool
) -> Scores:
    for name, gram in grams.items():
        yield f"SVM-{name}-all", svm_accuracies(gram, y, split)
        if not inner:
            gram = standardize(gram, split[0])
            model = machines.kernel_fisher(gram, y, sample_weight=in_training(y, split))
            yield f"KFD-{name}-all", accuracy(model, gram, y, split)


def on_pairs(x: npt.NDArray, y: npt.NDArray, split: Split, inner: bool) -> Scores:
    weight = in_training(y, split)
    counts = PAIR_COUNTS[math.comb(x.shape[1], 2) >= PAIR_COUNTS]
    top = machines.top_scoring_pairs(
        x, y, k=counts[-1], disjoint=False, sample_weight=weight
    )
    pairs = np.asarray(top.pairs)
    all_signs = np.sign(x[:, pairs[:, 1]] - x[:, pairs[:, 0]])
    results = {}
    for k in counts:
        signs, genes = all_signs[:, :k], x[:, np.unique(pairs[:k])]
        right = (signs.sum(axis=1) > 0) == y
        results.setdefault("k-TSP", []).append(right[split[1]].mean(keepdims=True))
        linear = genes @ genes.T
        grams = {"Kendall": signs @ signs.T, "linear": linear, "poly": linear**2}
        for name, gram in grams.items():
            scores = svm_accuracies(gram, y, split)
            results.setdefault(f"SVM-{name}-top", []).append(scores)
    yield from ((name, np.concatenate(parts)) for name, parts in results.items())
    if not inner:
        yield "TSP", results["k-TSP"][0]
        model = machines.majority_vote(x, y, sample_weight=weight)
        yield "APMV", accuracy(model, x, y, split)


def tuned(methods, data, y: npt.NDArray, split: Split, seed: int) -> dict[str, float]:
    """Each method's test accuracy, at the setting that an inner 5-fold prefers."""
    train = split[0]
    # Shuffled, since the rows of a file often come in batches.
    count = min(5, np.bincount(y[train]).min())
    folds = StratifiedKFold(count, shuffle=True, random_state=seed).split(
        train, y[train]
    )
    inner = [dict(methods(data, y, (train[a], train[b]), True)) for a, b in folds]
    return {
        name: scores[np.mean([fold.get(name, [0]) for fold in inner], axis=0).argmax()]
        for name, scores in methods(data, y, split, False)
    }


def evaluate(path: Path, repeats: int) -> pd.Series:
    with np.load(path) as file:
        x, y, is_test = file["X"].astype(float), file["y"] > 0, file.get("is_test")

    if is_test is None:
        folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0)
        splits = list(folds.split(x, y))
    else:
        splits = [(np.flatnonzero(is_test == 0), np.flatnonzero(is_test))] * repeats
    methods = [(on_all_genes, all_gene_grams(x)), (on_pairs, x)]
    jobs = [
        (*method, y, split, seed)
        for method in methods
        for seed, split in enumerate(splits)
    ]
    return 100 * pd.DataFrame(tuned(*job) for job in tqdm(jobs, path.stem)).mean()


def draw(table: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    axes.bar(table.index, table.mean(axis=1), color="0.85", label="mean")
    for name, column in table.items():
        axes.plot(table.index, column, "o", label=name)
    axes.set(ylabel="test accuracy (%)", ylim=(0, 103))
    axes.tick_params("x", rotation=90)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help=".npz files with X and y")
    parser.add_argument("--repeats", type=int, default=10, help="of the 5 folds")
    parser.add_argument("--figure", type=Path, default=Path("microarrays.png"))
    arguments = parser.parse_args()
    # Checking each small Gram would take longer than fitting it.
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        table = pd.DataFrame(
            {path.stem: evaluate(path, arguments.repeats) for path in arguments.paths}
        )
    table = table.loc[table.mean(axis=1).sort_values(ascending=False).index]
    print(table.assign(mean=table.mean(axis=1)).to_string(float_format="%.1f"))
    draw(table, arguments.figure)


if __name__ == "__main__":
    main()
