"""Shows at which frequencies rankings vary, beside those that three kernels weigh.

Give it a CSV file with a column for each of at most 9 items and ranks in its cells
(the smallest is best). Only full rankings without ties count. With no file it samples
two opposed kinds of voter.
"""

import argparse
import itertools
from functools import partial
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pandas as pd
from matplotlib.figure import Figure

import jaxperm
from jaxperm import fourier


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


def draw(shares: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(11, 1.6 + 0.3 * len(shares)), layout="constrained")
    panels = figure.subplots(1, shares.shape[1], sharex=True, sharey=True)
    for axes, (name, column) in zip(panels, shares.items(), strict=True):
        bars = axes.barh(
            shares.index, column, color="C1" if name == "ballots" else "C0"
        )
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set(title=name, xlim=(0, 1.2 * shares.max(axis=None)))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    panels[0].set_ylabel("partition")
    figure.supxlabel("share of the variance, %", fontsize="medium")
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path)
    parser.add_argument("--plot", type=Path, help="where to save a picture")
    parser.add_argument("--lam", type=float, default=0.5, help="for Mallows")
    parser.add_argument("--beta", type=float, default=1.0, help="for diffusion")
    arguments = parser.parse_args()
    if arguments.path is None:
        ballots = sample_ballots(5000, np.random.default_rng(0))
    else:
        ballots = pd.read_csv(arguments.path)
    n = ballots.shape[1]
    ballots = ballots[ballots.nunique(axis=1) == n]
    if not 2 <= n <= 9 or ballots.empty:
        parser.error("the file needs 2 to 9 columns, and a full ranking without ties")

    # By Plancherel, a block adds d ‖block‖² to the variance of the counts. For a
    # Gaussian process with a kernel's spectrum, it adds d trace(block).
    blocks = fourier.transform(count_rankings(ballots))
    variances = {"ballots": [len(b) * np.square(b).sum() for b in blocks.values()]}
    for name, kernel in {
        "Kendall": jaxperm.kendall,
        "Mallows": partial(jaxperm.mallows, lam=arguments.lam),
        "diffusion": partial(jaxperm.diffusion, beta=arguments.beta),
    }.items():
        blocks = fourier.spectrum(kernel, n)
        variances[name] = [len(b) * np.trace(np.asarray(b)) for b in blocks.values()]

    names = [str(partition).replace(" ", "") for partition in blocks]
    # The first block is only the mean. Rounding can leave a zero block just negative.
    frame = pd.DataFrame(variances, index=names).iloc[1:].clip(lower=0)
    shares = 100 * frame / frame.sum()
    print(f"{len(ballots)} full rankings of {n} items")
    print("share of the variance at each partition, in %")
    print(shares.to_string(float_format="{:.1f}".format))
    if arguments.plot:
        draw(shares, arguments.plot)


if __name__ == "__main__":
    main()
