"""Brute-force definitions of the learned models, and independent solvers."""

import functools
import itertools

import numpy as np
from scipy import optimize, stats

from tests.reference.orders import permutation_matrix


def stretched(values, length):
    places = np.linspace(0, 1, length) if length > 1 else [0.5]
    return np.interp(places, np.linspace(0, 1, len(values)), values)


def quantile_normalize(x, target, ties="mean"):
    x = np.asarray(x, float)
    result, present = np.full(len(x), np.nan), ~np.isnan(x)
    k = present.sum()
    if k and (ties == "mean" or k == 1):
        result[present] = permutation_matrix(x[present]).T @ stretched(target, k)
    elif k:
        places = (stats.rankdata(x[present]) - 1) / (k - 1)
        result[present] = np.interp(places, np.linspace(0, 1, len(target)), target)
    return result


def sorted_rows(x):
    rows = (np.sort(row[~np.isnan(row)]) for row in x)
    return np.array([stretched(row, x.shape[1]) for row in rows if len(row)])


def first_order(x):
    """Π for each sample, `(m, positions, items)`."""
    return np.array([permutation_matrix(row) for row in x])


def higher_order(x, order=2):
    """Π⊗Π or Π⊗Π⊗Π for each sample, with tied items at their smallest position."""
    n = x.shape[1]
    matrices = (np.eye(n)[stats.rankdata(row, "min").astype(int) - 1].T for row in x)
    return np.array([functools.reduce(np.kron, [p] * order) for p in matrices])


def scores(embeddings, params):
    positions, items, bias = (np.asarray(p, float).ravel() for p in params)
    return embeddings @ items @ positions + bias


def mean_loss(loss, scores, y):
    margins = (2.0 * y - 1) * scores
    return {
        "logistic": np.logaddexp(0, -margins),
        "hinge": np.maximum(1 - margins, 0),
        "squared": (scores - y) ** 2 / 2,
    }[loss].mean()


def least_objective(loss, features, y, l2):
    """The least mean loss + l2/2 · |w|² of a linear model with a bias."""
    if loss == "hinge":
        from sklearn.svm import SVC  # `make h100` reads this file, and has no extras.

        svm = SVC(kernel="linear", C=1 / (l2 * len(y)), tol=1e-7).fit(features, y)
        w = svm.coef_[0]
        return mean_loss(loss, svm.decision_function(features), y) + l2 / 2 * w @ w

    def objective(v):
        return mean_loss(loss, features @ v[1:] + v[0], y) + l2 / 2 * v[1:] @ v[1:]

    return optimize.minimize(objective, np.zeros(features.shape[1] + 1), tol=1e-9).fun


def least_over_targets(loss, features, y, roughness):
    """The same for a non-decreasing f with mean(f²) ≤ 1, penalised for roughness."""

    def objective(v):
        penalty = roughness * np.sum(np.diff(v[1:]) ** 2)
        return mean_loss(loss, features @ v[1:] + v[0], y) + penalty

    constraints = [
        {"type": "ineq", "fun": lambda v: np.diff(v[1:])},
        {"type": "ineq", "fun": lambda v: 1 - np.mean(v[1:] ** 2)},
    ]
    start = np.zeros(features.shape[1] + 1)
    return optimize.minimize(objective, start, constraints=constraints, tol=1e-12).fun


def top_singular_vector(embeddings, y):
    difference = embeddings[y == 1].mean(axis=0) - embeddings[y != 1].mean(axis=0)
    return np.linalg.svd(difference)[0][:, 0]


def ranked_pairs(x, y):
    """(score, i, j) for every pair, turned so that its score is not negative."""
    ranks, found = stats.rankdata(x, axis=1), []
    contrast = np.where(y == 1, np.sum(y != 1), -np.sum(y == 1))
    for i, j in itertools.combinations(range(x.shape[1]), 2):
        score = contrast @ np.sign(x[:, j] - x[:, i])
        i, j = (i, j) if score >= 0 else (j, i)
        found.append((-abs(score), contrast @ (ranks[:, i] - ranks[:, j]), i, j))
    return [(-s / np.abs(contrast).sum(), i, j) for s, _, i, j in sorted(found)]


def fisher_scores(features, y, l2, new):
    means = [features[y == c].mean(axis=0) for c in (0, 1)]
    centred = features - np.where(y[:, None] == 1, means[1], means[0])
    within = centred.T @ centred / len(y) + l2 * np.eye(features.shape[1])
    direction = np.linalg.solve(within, means[1] - means[0])
    low, high = (mean @ direction for mean in means)
    return (2 * new @ direction - low - high) / (high - low)
