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
