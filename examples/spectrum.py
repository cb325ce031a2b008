"""
See what a kernel cannot see
============================

Shows at which frequencies rankings vary, beside those that three kernels weigh.

It samples two opposed kinds of voter, or with ``apa1980`` reads the ballots of the
American Psychological Association's election (Diaconis 1988). Only full rankings
without ties count.
"""

import argparse
import itertools
from functools import partial
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pandas as pd
from matplotlib import pyplot

import jaxperm
from jaxperm import fourier, plot


def sample_ballots(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Voters lean towards A and B, or towards D and E, and mildly favour C."""
    lean = rng.choice([-1, 1], (count, 1)) * np.array([1, 1, 0, -1, -1])
    scores = 0.6 * lean - [0, 0, 0.4, 0, 0] + rng.normal(size=(count, 5))
    return pd.DataFrame(scores, columns=list("ABCDE"))


def count_rankings(ballots: pd.DataFrame) -> npt.NDArray:
    """How many ballots give each permutation, in lexicographic order."""
    sigma = pd.DataFrame(np.asarray(jaxperm.to_permutation(ballots)))
    every = list(itertools.permutations(range(ballots.shape[1])))
    return sigma.value_counts().reindex(every, fill_value=0).to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=["apa1980"])
    parser.add_argument("--plot", type=Path, help="where to save a picture")
    parser.add_argument("--lam", type=float, default=0.5, help="for Mallows")
    parser.add_argument("--beta", type=float, default=1.0, help="for diffusion")
    arguments = parser.parse_args()
    if arguments.name is None:
        ballots = sample_ballots(5000, np.random.default_rng(0))
    else:
        # Replace this line to use your own ranks, of at most 9 items.
        ballots = pd.read_csv(jaxperm.datasets.fetch("apa1980.csv.gz").path)
    n = ballots.shape[1]
    ballots = ballots[ballots.nunique(axis=1) == n]

    spectra = {"ballots": fourier.transform(count_rankings(ballots))}
    for name, kernel in {
        "Kendall": jaxperm.kendall,
        "Mallows": partial(jaxperm.mallows, lam=arguments.lam),
        "diffusion": partial(jaxperm.diffusion, beta=arguments.beta),
    }.items():
        spectra[name] = fourier.spectrum(kernel, n)

    height = 1.4 + 0.3 * len(spectra["ballots"])
    figure = pyplot.figure(figsize=(11, height), layout="constrained")
    panels, shares = figure.subplots(1, len(spectra), sharex=True, sharey=True), {}
    for ax, (name, blocks) in zip(panels, spectra.items(), strict=True):
        plot.spectrum(blocks, of="function" if name == "ballots" else "kernel", ax=ax)
        ax.set_title(name)
        ax.label_outer()
        shares[name] = ax.containers[0].datavalues
    partitions = [tick.get_text() for tick in panels[0].get_yticklabels()]
    print(f"{len(ballots)} full rankings of {n} items")
    print("share of the variance at each partition, in %")
    print(pd.DataFrame(shares, partitions).to_string(float_format="{:z.1f}".format))
    if arguments.plot:
        figure.savefig(arguments.plot, dpi=150)
    pyplot.show()


if __name__ == "__main__":
    main()
