"""
Model the blocs of voters
=========================

Fits Plackett–Luce mixtures to top-k ballots, and chooses the number of blocs on ballots
that the fit has not seen. Give it a PrefLib file, or it samples two blocs.
"""

import argparse

import jax
import numpy as np
from matplotlib import pyplot

from jaxperm import datasets, distributions, plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", nargs="?", help="a .soc or .soi file")
parser.add_argument("--most", type=int, default=3, help="the most blocs to try")
arguments, key = parser.parse_args(), jax.random.key(0)

if arguments.path:
    ranks, counts, names = datasets.read_preflib(arguments.path)
else:
    blocs = distributions.PlackettLuce(np.array([[2, 1, 0, -1, -2], [-1, -2, 1, 2, 0]]))
    ranks = distributions.Mixture(np.log([0.6, 0.4]), blocs).sample(key, 3000)
    ranks, counts, names = (
        np.where(ranks < 3, ranks, np.nan),
        np.ones(3000, int),
        "ABCDE",
    )

train = np.random.default_rng(0).binomial(counts, 0.7)
models, scores = [], []
for count in range(1, arguments.most + 1):
    fit = distributions.fit_mixture(
        ranks,
        count,
        family="plackett_luce",
        key=key,
        missing="last",
        sample_weight=train,
        prior=0.01,
    )
    models.append(fit.params)
    log_probs = fit.params.log_prob(ranks, missing="last")
    scores.append(np.average(log_probs, weights=counts - train))
    print(f"{count} bloc(s): held-out log-likelihood {scores[-1]:.3f} a ballot")
# The fewest blocs that do about as well as any.
best = np.argmax(np.array(scores) > max(scores) - 0.005)
print(f"chosen: {best + 1}")

pyplot.figure(layout="constrained")
plot.positions(models[best], key=key, names=names)
pyplot.show()
