"""Consensus and distributions, by enumeration."""

import itertools

import numpy as np


def all_rankings(n):
    return np.array([*itertools.permutations(range(n))])


def preferences(x, weight, missing="last"):
    p = np.zeros((x.shape[1],) * 2)
    for row, amount in zip(x, weight, strict=True):
        for (i, a), (j, b) in itertools.product(enumerate(row), repeat=2):
            if a < b or (missing == "last" and np.isnan(b) and not np.isnan(a)):
                p[i, j] += amount
    return p


def cost(p, ranks):
    """Of one ranking, or of each of many."""
    ranks = np.asarray(ranks)
    return ((ranks[..., :, None] > ranks[..., None, :]) * p).sum(axis=(-2, -1))


def mallows(center, lam):
    """The probability of each of `all_rankings`."""
    center = np.asarray(center)
    weights = np.exp(-lam * cost(center[:, None] < center, all_rankings(len(center))))
    return weights / weights.sum()


def plackett_luce(logits):
    worth = np.exp(logits)
    return np.array(
        [
            np.prod(
                [worth[i] / worth[ranks >= ranks[i]].sum() for i in range(len(ranks))]
            )
            for ranks in all_rankings(len(logits))
        ]
    )


def chance(probabilities, ballot, missing="last"):
    """The total probability of the rankings that agree with a ballot."""
    p = preferences(ballot[None], [1], missing)
    return probabilities[cost(p, all_rankings(len(ballot))) == 0].sum()


def bradley_terry(first, second, outcome, covariates, weight, prior=0.0, clusters=None):
    """Logistic regression on the whole design: parameters, inverse and sandwich."""
    n, d = max(first.max(), second.max()) + 1, covariates.shape[1]
    design = np.hstack([np.eye(n)[first] - np.eye(n)[second], covariates])
    ridge = np.zeros((n + d, n + d))
    ridge[:n, :n] = prior * (np.eye(n) - 1 / n)
    params = np.zeros(n + d)
    for _ in range(30):
        chances = 1 / (1 + np.exp(-design @ params))
        information = design.T * (weight * chances * (1 - chances)) @ design + ridge
        inverse = np.linalg.pinv(information, 1e-12)
        scores = design * (outcome - chances)[:, None]
        params += inverse @ (weight @ scores - ridge @ params)
    spread = scores.T * weight @ scores
    if clusters is not None:
        sums = (np.unique(clusters)[:, None] == clusters) * weight @ scores
        spread = sums.T @ sums
    return params, inverse, inverse @ (spread + ridge) @ inverse
