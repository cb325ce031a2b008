"""
Find blocs in incomplete ballots
================================

Splits voters into two blocs by kernel PCA on their incomplete rankings.

It samples two kinds of voter, or with ``apa1980`` reads the ballots of the American
Psychological Association's election (Diaconis 1988).
"""

import argparse

import numpy as np
import numpy.typing as npt
import pandas as pd
from matplotlib import pyplot
from sklearn.decomposition import KernelPCA

import jaxperm


def sample_ballots(
    count: int, missing: str, rng: np.random.Generator
) -> tuple[pd.DataFrame, npt.NDArray]:
    """Ballots that rank 3 to 6 of 10 items, and the kind of voter who cast each."""
    kind = rng.integers(2, size=count)
    ranks = jaxperm.rank(
        rng.normal(size=(2, 10))[kind] + rng.normal(0, 0.5, (count, 10))
    )
    listed = ranks if missing == "last" else jaxperm.rank(rng.random(ranks.shape))
    ballots = np.where(listed < rng.integers(3, 7, (count, 1)), ranks, np.nan)
    return pd.DataFrame(ballots, columns=list("ABCDEFGHIJ")), kind


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=["apa1980"])
    parser.add_argument("--missing", choices=["last", "interleave"], default="last")
    parser.add_argument("--samples", type=int, default=3000, help="at most this many")
    arguments = parser.parse_args()

    rng, kind = np.random.default_rng(0), None
    if arguments.name is None:
        ballots, kind = sample_ballots(arguments.samples, arguments.missing, rng)
    else:
        # Replace this line to use your own ranks, with NaN for an unranked item.
        ballots = pd.read_csv(jaxperm.datasets.fetch("apa1980.csv.gz").path)
        ballots = ballots.sample(min(arguments.samples, len(ballots)), random_state=rng)

    gram = np.asarray(jaxperm.partial_kendall(ballots, missing=arguments.missing))
    ranked = ballots.count(axis=1).mean()
    print(
        f"{len(ballots)} ballots rank a mean {ranked:.1f} of {ballots.shape[1]} items"
    )
    between = gram[~np.eye(len(gram), dtype=bool)]
    print(f"mean expected tau between two voters: {between.mean():.4f}")

    pca = KernelPCA(2, kernel="precomputed", random_state=0)
    components = pca.fit_transform(gram)
    bloc = components[:, 0] > 0
    filled = ballots.fillna(np.inf) if arguments.missing == "last" else ballots
    places = np.asarray(jaxperm.rank(filled, where=filled.notna()))
    for members in (bloc, ~bloc):
        best = (
            pd.DataFrame(places[members], columns=ballots.columns).mean().nsmallest(5)
        )
        print(f"bloc of {members.sum()}:", " > ".join(best.index))
    if kind is not None:
        agreement = max(np.mean(bloc == kind), np.mean(bloc != kind))
        print(f"agreement with the true kinds of voter: {agreement:.0%}")
    pyplot.scatter(
        *components.T, s=6, c=bloc if kind is None else kind, cmap="coolwarm"
    )
    pyplot.xlabel("first principal component")
    pyplot.ylabel("second")
    pyplot.show()


if __name__ == "__main__":
    main()
