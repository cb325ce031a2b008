"""
Compare retrieval systems
=========================

Shows which of several retrieval systems agree at the top of their results.

Each system searches scikit-learn's handwritten digits for the images nearest to a
query. Two systems are compared by the mean rank-biased overlap of their top lists.
"""

import argparse
from functools import partial
from pathlib import Path

import jax
import numpy as np
import numpy.typing as npt
from matplotlib import pyplot
from scipy.cluster import hierarchy
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist, squareform
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import jaxperm


def top_lists(queries: int, k: int) -> dict[str, npt.NDArray]:
    """Each system's `(queries, k)` image numbers, best first."""
    digits = load_digits()
    pixels = digits.data
    blurred = gaussian_filter(digits.images, 1, axes=(1, 2)).reshape(pixels.shape)
    systems = {
        "Euclidean": (pixels, cdist),
        "cosine": (pixels, partial(cdist, metric="cosine")),
        "Manhattan": (pixels, partial(cdist, metric="cityblock")),
        "Kendall": (pixels, jaxperm.kendall_distance),
        "binary": (pixels > 7, partial(cdist, metric="hamming")),
        "blurred": (blurred, cdist),
        "PCA": (PCA(10, random_state=0).fit_transform(pixels), cdist),
        "sketch": (pixels @ np.random.default_rng(0).normal(size=(64, 10)), cdist),
    }
    return {
        name: queries
        + np.argsort(distance(x[:queries], x[queries:]), stable=True)[:, :k]
        for name, (x, distance) in systems.items()
    }


def draw(names: list[str], overlap: npt.NDArray, title: str, path: Path | None) -> None:
    tree = hierarchy.linkage(squareform(1 - overlap), "average", optimal_ordering=True)
    order = hierarchy.leaves_list(tree)
    overlap, labels = overlap[np.ix_(order, order)], [names[i] for i in order]
    figure = pyplot.figure(figsize=(6, 5.6), layout="constrained")
    ax = figure.subplots()
    ax.imshow(overlap, cmap="Blues", vmin=0, vmax=1)
    for (i, j), value in np.ndenumerate(overlap):
        colour = "white" if value > 0.6 else "black"
        ax.text(j, i, f"{value:.2f}", ha="center", va="center", color=colour)
    ax.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
    ax.set_yticks(range(len(labels)), labels)
    ax.set_title(title)
    if path:
        figure.savefig(path)
    pyplot.show()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=200, help="up to 1,000")
    parser.add_argument("--k", type=int, default=20, help="the length of a list")
    parser.add_argument("--p", type=float, default=0.9, help="lower stresses the top")
    parser.add_argument("--figure", type=Path, help="where to save the picture")
    arguments = parser.parse_args()
    if not (
        1 <= arguments.queries <= 1000 and arguments.k >= 1 and 0 < arguments.p < 1
    ):
        parser.error("give 1 to 1,000 queries, a positive k, and a p between 0 and 1")

    results = top_lists(arguments.queries, arguments.k)
    names, by_query = [*results], np.stack([*results.values()], axis=1)
    # One Gram of the systems for each query.
    grams = jax.vmap(partial(jaxperm.lists.rbo, p=arguments.p))(by_query)
    overlap = np.mean(np.asarray(grams), axis=0)
    for name, row in zip(names, overlap - np.eye(len(names)), strict=True):
        print(f"{name:10} is nearest to {names[row.argmax()]:10} {row.max():.2f}")
    title = f"Mean overlap of the top {arguments.k}, at p = {arguments.p}"
    draw(names, overlap, title, arguments.figure)


if __name__ == "__main__":
    main()
