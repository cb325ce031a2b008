"""
Classify by order alone
=======================

Classifies samples by the order of their features alone, with kernel SVMs.

With no argument it uses scikit-learn's handwritten digits (Alpaydin and Kaynak, UCI).
Given an .npz file with samples ``X`` and labels ``y``, it uses that.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pandas as pd
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold
from sklearn.svm import SVC

import jaxperm

PENALTIES = {"C": 10.0 ** np.arange(-2, 4)}


def distort(x: npt.NDArray, rng: np.random.Generator) -> npt.NDArray:
    """Gives each sample its own gamma, gain and offset, as another device might."""
    low, span = x.min(), np.ptp(x)
    gamma, gain = np.exp(rng.uniform(-2, 2, (2, len(x), 1)))
    offset = rng.uniform(-0.5, 0.5, (len(x), 1))
    return low + span * (gain * ((x - low) / span) ** gamma + offset)


def accuracies(
    clean: npt.NDArray, distorted: npt.NDArray, y: npt.NDArray, repeats: int
) -> npt.NDArray:
    """Cross-validates an SVM that trains on clean samples and is tested on both."""
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0)
    scores = []
    for train, test in folds.split(clean, y):
        svm = GridSearchCV(SVC(kernel="precomputed"), PENALTIES)
        svm.fit(clean[np.ix_(train, train)], y[train])
        scores.append(
            [
                svm.score(gram[np.ix_(test, train)], y[test])
                for gram in (clean, distorted)
            ]
        )
    return np.mean(scores, axis=0)


def race_pandas(x: npt.NDArray) -> None:
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        ours = np.asarray(jaxperm.kendall(x))
        seconds.append(time.perf_counter() - start)
    start = time.perf_counter()
    theirs = pd.DataFrame(x.T).corr("kendall").to_numpy()
    peer = time.perf_counter() - start
    print(f"Kendall Gram of {x.shape[0]:,} samples of {x.shape[1]:,} features")
    print(f"  pandas   {peer:7.3f} s")
    print(
        f"  jaxperm  {seconds[1]:7.3f} s, {peer / seconds[1]:.0f} times faster "
        f"on {jaxperm.cpu_backend()} ({seconds[0]:.2f} s at the first call)"
    )
    print(f"  largest difference {np.nanmax(np.abs(ours - theirs)):.0e}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, help="an .npz file with X and y")
    parser.add_argument("--samples", type=int, help="use only this many")
    parser.add_argument("--repeats", type=int, help="of the cross-validation")
    arguments = parser.parse_args()
    if arguments.path is None:
        x, y = load_digits(return_X_y=True)
    else:
        with np.load(arguments.path) as file:
            x, y = file["X"], file["y"]
    x, y = x[: arguments.samples].astype(float), y[: arguments.samples]

    race_pandas(x)

    distorted = distort(x, np.random.default_rng(0))
    centre, variance = x.mean(axis=0), x.var(axis=0).sum()
    lam = 1 / np.median(jaxperm.kendall_distance(x))
    kernels = {
        "Kendall": jaxperm.kendall,
        "Mallows": lambda a, b: jaxperm.mallows(a, b, lam=lam),
        "linear": lambda a, b: (a - centre) @ (b - centre).T / variance,
    }
    # One split says little about a small data set.
    repeats = arguments.repeats or (10 if len(x) < 100 else 1)
    print(f"SVM accuracy in {repeats} x 5-fold cross-validation")
    print("             as measured   each test sample distorted")
    results = {}
    for name, kernel in kernels.items():
        grams = np.asarray(kernel(x, x)), np.asarray(kernel(distorted, x))
        plain, changed = results[name] = accuracies(*grams, y, repeats)
        print(f"  {name:8} {plain:13.1%} {changed:28.1%}", flush=True)
    table = pd.DataFrame(results, ["as measured", "each test sample distorted"])
    table.plot.bar(rot=0, ylabel="accuracy").legend(loc="lower left")
    pyplot.show()


if __name__ == "__main__":
    main()
