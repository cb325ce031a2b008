"""
The consensus and the blocs of an election
==========================================

Finds the ranking that best sums up a PrefLib file of ballots, with a proof of how good
it is, and then the kinds of voters. With no file, it samples ballots from two blocs.
"""

import argparse

import jax
import numpy as np
from matplotlib import pyplot

from jaxperm import consensus, datasets, distributions, machines, mallows, plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", nargs="?", help="a .soc, .soi, .toc or .toi file")
parser.add_argument("--blocs", type=int, default=2)
arguments, key = parser.parse_args(), jax.random.key(0)

if arguments.path:
    ranks, counts, names = datasets.read_preflib(arguments.path)
else:
    centers = np.array([[0, 1, 2, 3, 4, 5], [4, 5, 1, 0, 3, 2]])
    blocs = distributions.Mallows(centers, np.array([0.8, 0.9]))
    ranks = distributions.Mixture(np.log([0.65, 0.35]), blocs).sample(key, 1000)
    counts, names = np.ones(1000), "ABCDEF"

# On a ballot, an unranked candidate stands below the ranked ones.
best = consensus.kemeny(ranks, missing="last", sample_weight=counts)
print("consensus:", " > ".join(names[item] for item in np.argsort(best.ranks)))
print(f"cost {best.cost:.0f}, and no ranking costs less than {best.bound:.0f}")

# For a model of each bloc, and not only its members, use `fit_mixture`.
gram = mallows(ranks, lam=2.0, normalize=True, missing="last")
labels, _ = machines.kernel_kmeans(gram, arguments.blocs, key=key, sample_weight=counts)
for bloc in range(arguments.blocs):
    voters = counts * (labels == bloc)
    top = np.argsort(consensus.borda(ranks, missing="last", sample_weight=voters))[:3]
    print(
        f"bloc {bloc}, {voters.sum() / counts.sum():.0%}:",
        " > ".join(names[item] for item in top),
    )

_, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
p = consensus.preferences(ranks, missing="last", sample_weight=counts)
plot.preferences(p, ranks=best.ranks, names=names, ax=left)
plot.positions(ranks, clusters=labels, sample_weight=counts, names=names, ax=right)
pyplot.show()
