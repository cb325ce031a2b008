"""
Withstand a batch effect
========================

Classifies tumours whose test samples were measured on another scale.

A model of raw values fails there, and models of each sample's order do not. The data
are simulated. With ``prostate_singh``, it reads the microarrays of Singh et al. (2002),
whose test set comes from another experiment.
"""

import argparse

import numpy as np
from matplotlib import pyplot
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import jaxperm
from jaxperm.sklearn import QuantileNormalizer, RankKernel, SuquanClassifier

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", nargs="?", choices=["prostate_singh"])
if parser.parse_args().name:
    with np.load(jaxperm.datasets.fetch("prostate_singh.npz").path) as file:
        x, y, is_test = file["X"], file["y"], file["is_test"] > 0
else:
    rng, y, is_test = (
        np.random.default_rng(0),
        np.arange(140) % 2,
        np.arange(140) >= 100,
    )
    levels = rng.normal(3, 1, 500) + np.outer(y, np.arange(500) < 40)
    x = np.exp(rng.normal(levels, 0.7)) * np.where(is_test, 10, 1)[:, None]

models = {
    "raw": make_pipeline(StandardScaler(), LogisticRegression()),
    "normalised": make_pipeline(
        QuantileNormalizer(), StandardScaler(), LogisticRegression()
    ),
    "SUQUAN": SuquanClassifier("joint"),
    "Kendall": make_pipeline(RankKernel(), SVC(kernel="precomputed")),
}
accuracies = {}
for name, model in models.items():
    accuracies[name] = 100 * model.fit(x[~is_test], y[~is_test]).score(
        x[is_test], y[is_test]
    )
    print(f"{name:11} {accuracies[name]:5.1f}%")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
for label, rows in {"training": ~is_test, "test": is_test}.items():
    left.semilogy(np.flatnonzero(rows), x[rows].std(axis=1), "o", label=label)
left.set(xlabel="sample", ylabel="standard deviation of its values")
left.legend()
right.bar(accuracies.keys(), accuracies.values())
right.set(ylabel="test accuracy (%)")
pyplot.show()
