"""
Rank models by their battles
============================

Draws a leaderboard with its intervals, and then a consensus of benchmarks.

The data are simulated. With ``llmfao``, it reads the battles of language models that
Dmitry Ustalov's crowd annotators judged, and the scores that Ruan, Maddison and
Hashimoto collected.
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib import pyplot

import jaxperm
from jaxperm import comparisons, consensus, datasets, plot


def simulate() -> tuple[pd.DataFrame, pd.DataFrame]:
    rng, names = np.random.default_rng(0), np.array([*"ABCDEFGHIJKL"])
    # Each prompt suits some models, so its battles are not independent.
    skill = np.linspace(1, -1, 12)[:, None] + rng.normal(0, 0.7, (12, 50))
    prompt, left = rng.integers(50, size=4000), rng.integers(12, size=4000)
    right = (left + rng.integers(1, 12, 4000)) % 12
    lead = rng.logistic(skill[left, prompt] - skill[right, prompt])
    winner = np.select([lead > 0.5, lead < -0.5], ["left", "right"], "tie")
    battles = {"prompt": prompt, "left": names[left], "right": names[right]}
    scores = pd.DataFrame(skill[:, :6], names).mask(rng.random((12, 6)) < 0.1)
    return pd.DataFrame(battles).assign(winner=winner), scores.add_prefix("task ")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", nargs="?", choices=["llmfao"])
if parser.parse_args().name:
    battles = pd.read_csv(datasets.fetch("llmfao.csv.gz").path)
    scores = pd.read_csv(datasets.fetch("llm_benchmarks.csv").path, index_col="Model")
else:
    battles, scores = simulate()

outcome = battles["winner"].map({"left": 1, "tie": 0.5, "right": 0})
ratings = comparisons.fit(
    battles["left"], battles["right"], outcome, clusters=battles["prompt"]
)
best = int(ratings.logits.argmax())
logit, error = ratings.logits[best], ratings.standard_errors[best]
print(f"logit {logit:.2f} ± {error:.2f} is the best, that of {ratings.names[best]}")
pyplot.figure(layout="constrained")
plot.leaderboard(ratings, top=20)

# Each benchmark is a voter, and says nothing of a model that it has not scored.
order = consensus.kemeny(scores.T, missing="omit", descending=True)
print("consensus:", ", ".join(scores.index[np.argsort(order.ranks)[:3]]))
agreement = np.asarray(jaxperm.kendall(scores.T, missing="omit"))
print(pd.DataFrame(agreement, scores.columns, scores.columns).round(2))
pyplot.show()
