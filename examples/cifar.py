"""Learns how to normalise images for a linear model, as in Le Morvan and Vert (2017).

Compares logistic regression after quantile normalisation to five fixed targets with
the three SUQUAN methods, on every pair of classes. The .npz file holds grey images
`X_train` and `X_test`, and labels `y_train` and `y_test`. With two classes it draws the
learned targets, and with more it draws the AUCs of all the pairs.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

import jaxperm
from jaxperm import plot, quantiles, suquan

FIXED = ("cauchy", "exponential", "uniform", "gaussian", "median")
LEARNED = ("svd", "bnd", "spav")


def learn(name: str, x: npt.NDArray, y: npt.NDArray, l2: float):
    if name in LEARNED:
        return suquan.fit(x, y, method=name, l2=l2)
    target = getattr(quantiles, name)(x if name == "median" else x.shape[1])
    initial = suquan.init(x, y, target=target)
    return suquan.fit(x, y, method="fixed", l2=l2, initial=initial)


def draw_targets(
    aucs: dict[str, float],
    targets: dict[str, npt.NDArray],
    image: npt.NDArray,
    path: Path,
) -> None:
    shown = ("median", *LEARNED)
    figure = Figure(figsize=(15, 6), layout="constrained")
    axes = figure.subplot_mosaic(
        [["auc", *shown], ["original", *(f"{name} image" for name in shown)]]
    )
    axes["auc"].plot(aucs.values(), aucs.keys(), "o")
    axes["auc"].set(title="test AUC")
    axes["auc"].grid(axis="y", color="0.9")
    pictures = {"original": image}
    for name in shown:
        # The first panel sets the median against the named distributions.
        fixed = None if name == "median" else {"median": targets["median"]}
        plot.quantile_function(targets[name], fixed=fixed, label=name, ax=axes[name])
        axes[name].set(title=f"f: {name}", xlabel="quantile, from dark to bright")
        pixels = jaxperm.quantile_normalize(image.ravel(), targets[name])
        pictures[f"{name} image"] = pixels.reshape(image.shape)
    for name, picture in pictures.items():
        axes[name].imshow(picture, cmap="gray")
        axes[name].set(title=name, xticks=[], yticks=[])
    figure.savefig(path)


def draw_pairs(aucs: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(12, 5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.boxplot(aucs, tick_labels=aucs.columns)
    left.set(ylabel="test AUC")
    left.tick_params("x", rotation=30)
    for name in LEARNED:
        right.plot(aucs["median"], aucs[name], "o", label=name)
    right.axline((aucs["median"].min(),) * 2, slope=1, color="0.6")
    right.set(xlabel="AUC with the median target", ylabel="AUC with SUQUAN")
    right.legend()
    figure.savefig(path)


def compare(
    data: dict[str, npt.NDArray], pair: tuple[int, int], l2: float
) -> tuple[dict, dict]:
    """Each method's test AUC and its target, for one pair of classes."""

    def part(name: str) -> tuple[npt.NDArray, npt.NDArray]:
        kept = np.isin(data[f"y_{name}"], pair)
        return data[f"X_{name}"][kept].reshape(kept.sum(), -1), data[f"y_{name}"][
            kept
        ] == pair[1]

    (x, y), (x_test, y_test), aucs, targets = part("train"), part("test"), {}, {}
    for name in tqdm(FIXED + LEARNED, leave=False):
        fit = learn(name, x, y, l2)
        if not fit.converged:
            tqdm.write(f"The {name} fit of the classes {pair} did not converge.")
        aucs[name] = roc_auc_score(y_test, suquan.predict(fit.params, x_test))
        targets[name] = np.asarray(fit.params.f)
    return aucs, targets


def all_pairs(data: dict[str, npt.NDArray], l2: float, folder: Path) -> pd.DataFrame:
    """Keeps each pair's AUCs in a file of its own, so that a run can resume."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for pair in tqdm([*itertools.combinations(np.unique(data["y_train"]).tolist(), 2)]):
        path = folder / f"{pair[0]} and {pair[1]} at l2 = {l2}.json"
        if not path.exists():
            pd.Series(compare(data, pair, l2)[0]).to_json(folder / "unfinished")
            (folder / "unfinished").replace(path)
        rows.append(pd.read_json(path, typ="series"))
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="an .npz file of images and labels")
    parser.add_argument("--l2", type=float, default=1.0)
    parser.add_argument("--figure", type=Path, default=Path("cifar.png"))
    arguments = parser.parse_args()
    with np.load(arguments.path) as file:
        data = dict(file)
    if len(classes := tuple(np.unique(data["y_train"]).tolist())) == 2:
        aucs, targets = compare(data, classes, arguments.l2)
        draw_targets(
            aucs, targets, data["X_train"][data["y_train"].argmax()], arguments.figure
        )
        table = pd.DataFrame([aucs])
    else:
        table = all_pairs(data, arguments.l2, arguments.path.with_suffix(".aucs"))
        draw_pairs(table, arguments.figure)
    wins = table.gt(table["median"], axis=0).sum()
    summary = pd.DataFrame({"mean test AUC": table.mean(), "wins over median": wins})
    print(summary.to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
