"""
Test whether two groups differ
==============================

Tests whether two groups of people rank the same items differently.

It samples two groups that differ a little on one item. With ``eurobarometer55_2``, it
reads rankings of six sources of news, from the European Commission's survey.
"""

import argparse

import jax
import numpy as np
import pandas as pd
from matplotlib import pyplot

import jaxperm
from jaxperm import plot


def sample(count: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.Series]:
    group = np.arange(count) % 2
    scores = rng.normal(np.arange(6) / 3, size=(count, 6))
    scores[:, 2] += 0.4 * group
    ranks = pd.DataFrame(np.asarray(jaxperm.rank(scores)), columns=list("ABCDEF"))
    return ranks, pd.Series(group, name="group")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=["eurobarometer55_2"])
    parser.add_argument("--group", choices=["label", "sex"], default="label")
    parser.add_argument("--samples", type=int, default=3000, help="at most this many")
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    if arguments.name is None:
        ranks, groups = sample(arguments.samples, rng)
    else:
        # Replace this line to use your own table: ranks first, and then the group.
        table = pd.read_csv(jaxperm.datasets.fetch("eurobarometer55_2.csv.gz").path)
        table = table.sample(min(arguments.samples, len(table)), random_state=rng)
        ranks, groups = table.iloc[:, :6], table[arguments.group]

    print(
        "rankings:",
        ", ".join(
            f"{n} with {groups.name} {value}"
            for value, n in groups.value_counts().items()
        ),
    )
    distances = np.asarray(jaxperm.kendall_distance(ranks, missing="last"))
    lam = 1 / max(np.median(distances), 1)
    grams = {
        "Kendall": jaxperm.kendall(ranks, variant="a", missing="last"),
        "Mallows": jaxperm.mallows(ranks, lam=lam, missing="last"),
    }
    y = groups == groups.max()
    for name, gram in grams.items():
        test = jaxperm.stats.mmd_test(gram, y, key=jax.random.key(0))
        print(f"{name} kernel: squared MMD {test.statistic:.5f}, p = {test.pvalue:.3f}")

    # Here each item is a sample, and is compared with the group across all people.
    places = np.asarray(jaxperm.rank(ranks.fillna(np.inf)))
    items = jaxperm.stats.kendall_test(places.T, y)
    print(
        f"By item, with a positive tau if {groups.name} {groups.max()} ranks it lower:"
    )
    # A p-value can be too small for a float, unlike its logarithm.
    exponents = np.asarray(items.log_pvalue) / np.log(10)
    for item, tau, exponent in zip(ranks, items.statistic, exponents, strict=True):
        print(f"  {item:14} tau {tau:6.3f}, log10(p) {exponent:6.1f}")
    pyplot.figure(layout="constrained")
    plot.positions(places, clusters=1 * y.to_numpy(), names=list(ranks))
    pyplot.show()


if __name__ == "__main__":
    main()
