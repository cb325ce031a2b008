"""Learns how to normalise images for a linear model, as in Le Morvan and Vert (2017).

Compares logistic regression after quantile normalisation to five fixed targets with
the three SUQUAN methods. The .npz file holds grey images `X_train` and `X_test`, and
0/1 labels `y_train` and `y_test`.
"""

import argparse
from pathlib import Path

import numpy as np
import numpy.typing as npt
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


def draw(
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="an .npz file of images and labels")
    parser.add_argument("--l2", type=float, default=1.0)
    parser.add_argument("--figure", type=Path, default=Path("cifar.png"))
    arguments = parser.parse_args()
    with np.load(arguments.path) as file:
        images, y = file["X_train"], file["y_train"]
        x_test, y_test = file["X_test"], file["y_test"]
    x, x_test = images.reshape(len(y), -1), x_test.reshape(len(y_test), -1)

    fits = {name: learn(name, x, y, arguments.l2) for name in tqdm(FIXED + LEARNED)}
    aucs = {}
    print("target       test AUC  objective  converged")
    for name, fit in fits.items():
        aucs[name] = roc_auc_score(y_test, suquan.predict(fit.params, x_test))
        print(f"{name:12} {aucs[name]:8.3f} {fit.history[-1]:10.4f}  {fit.converged}")
    targets = {name: np.asarray(fit.params.f) for name, fit in fits.items()}
    draw(aucs, targets, images[y.argmax()], arguments.figure)


if __name__ == "__main__":
    main()
