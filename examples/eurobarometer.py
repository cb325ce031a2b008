"""Predicts age from a ranking of six news sources, as in Jiao and Vert (2018).

Compares ten fixed weighted Kendall kernels and two learned ones in an SVM. The table
holds the six ranks in its first columns, 1 being the best, and a 0/1 `label`.
"""

import argparse
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pandas as pd
import sklearn
from matplotlib.figure import Figure
from scipy import stats
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC
from tqdm import trange

import jaxperm
from jaxperm import datasets, learned_kendall, plot, weights

ITEMS, TRAIN, TEST = 6, 400, 100
PENALTIES = 10.0 ** np.arange(-2, 2)


def fixed_grams(x: npt.NDArray) -> dict[str, npt.NDArray]:
    position = np.arange(ITEMS)
    tops = {f"top-{k}": position < k for k in range(ITEMS - 1, 1, -1)}
    kinds = {"standard": weights.multiplicative(np.ones(ITEMS))}
    kinds |= {name: weights.multiplicative(1.0 * u) for name, u in tops.items()}
    for name, u in (("hb", weights.hyperbolic), ("log", weights.logarithmic)):
        kinds[f"add-{name}"] = weights.additive(u(ITEMS))
        kinds[f"mult-{name}"] = weights.multiplicative(u(ITEMS))
    grams = {name: jaxperm.weighted_kendall(x, weights=w) for name, w in kinds.items()}
    grams["average"] = jaxperm.average_kendall(x)
    return {name: np.asarray(gram, float) for name, gram in grams.items()}


def svm_accuracy(gram: npt.NDArray, y: npt.NDArray) -> float:
    """Trains on the first rows, with C from a 5-fold, and tests on the rest."""
    train, test = np.arange(TRAIN), np.arange(TRAIN, len(y))
    seen = gram[:TRAIN, :TRAIN]
    # At unit variance, one short grid of C serves every kernel.
    gram = gram / max(np.diag(seen).mean() - seen.mean(), 1e-30)

    def score(c: float, train: npt.NDArray, test: npt.NDArray) -> float:
        svm = SVC(kernel="precomputed", C=c).fit(gram[np.ix_(train, train)], y[train])
        return np.mean(svm.predict(gram[np.ix_(test, train)]) == y[test])

    folds = list(StratifiedKFold(5).split(train, y[train]))
    best = max(PENALTIES, key=lambda c: sum(score(c, *fold) for fold in folds))
    return score(best, train, test)


def balanced_draw(y: npt.NDArray, rng: np.random.Generator) -> npt.NDArray:
    size = (TRAIN + TEST) // 2
    rows = [rng.choice(np.flatnonzero(y == c), size, replace=False) for c in (0, 1)]
    return rng.permutation(np.concatenate(rows))


def draw(table: pd.DataFrame, u: npt.NDArray, path: Path) -> None:
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(2, 1))
    left.boxplot(table, tick_labels=table.columns, showmeans=True)
    left.axhline(table["standard"].mean(), color="0.6", linestyle=":")
    left.set(ylabel="test accuracy")
    left.tick_params("x", rotation=60)
    plot.weight_matrix(u, ax=right).set(title="mean U by SVD")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--figure", type=Path, default=Path("eurobarometer.png"))
    arguments = parser.parse_args()
    frame = pd.read_csv(datasets.fetch("eurobarometer55_2.csv.gz").path)
    x, y = frame.iloc[:, :ITEMS].to_numpy(), frame["label"].to_numpy()

    # There are at most 720 rankings, so each fixed Gram is computed once.
    rankings, number = np.unique(x, axis=0, return_inverse=True)
    fixed, rng, results = fixed_grams(rankings), np.random.default_rng(0), []
    learned = []
    for _ in trange(arguments.draws, desc="draws"):
        rows = balanced_draw(y, rng)
        cells = np.ix_(number[rows], number[rows])
        grams = {name: gram[cells] for name, gram in fixed.items()}
        for name, method in (("learned-svd", "svd"), ("learned-opt", "alternating")):
            train = rows[:TRAIN]
            fit = learned_kendall.fit(x[train], y[train], method=method, l2=0.01)
            grams[name] = np.asarray(learned_kendall.kernel(fit.params, x[rows]), float)
            if method == "svd":
                learned.append(fit.params.u)
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            results.append(
                {k: svm_accuracy(gram, y[rows]) for k, gram in grams.items()}
            )

    table = pd.DataFrame(results)
    print("kernel       accuracy  deviation  Wilcoxon p, against the standard")
    for name, column in table.items():
        gains = (column - table["standard"]).round(9)
        p = stats.wilcoxon(gains, alternative="greater").pvalue if gains.any() else 1
        print(f"{name:12} {column.mean():8.3f} {column.std():10.3f}  {p:.3f}")
    # A singular vector has no sign of its own.
    u = np.mean([u * np.sign(np.vdot(u, learned[0])) for u in np.array(learned)], 0)
    draw(table, u, arguments.figure)


if __name__ == "__main__":
    main()
