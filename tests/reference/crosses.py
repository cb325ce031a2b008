"""AUCs and crosses, from their definitions."""

import functools
import itertools
from fractions import Fraction

import numpy as np


def commutator_tv(p1, p0, xp=np):
    products = xp.outer(p1 / p1.sum(), p0 / p0.sum())
    return abs(products - products.T).sum() / 2


def auc(ones, zeros, scores):
    """For values that hold these masses of the two classes."""
    scores = np.asarray(scores)
    wins = (scores[:, None] > scores) + (scores[:, None] == scores) / 2
    return ones @ wins @ zeros / (np.sum(ones) * np.sum(zeros))


def product(p, columns):
    rows = (np.asarray(p[j], float) / np.sum(p[j], dtype=float) for j in columns)
    return functools.reduce(np.kron, rows, np.ones(1))


def naive_bayes_auc(p1, p0, columns):
    ones, zeros = product(p1, columns), product(p0, columns)
    if len(ones) <= 300:
        return (1 + commutator_tv(ones, zeros)) / 2
    # The area under the hull of the ROC points.
    order = np.argsort(np.arctan2(zeros, ones))
    return np.trapezoid(*(np.cumsum(np.r_[0, p[order]]) for p in (ones, zeros)))


def cell_counts(codes, y, columns, weights=None):
    """A dict from each cell to its weight with label 0 and with label 1."""
    weights = np.ones(len(y)) if weights is None else weights
    counts = {}
    for row, label, weight in zip(codes.tolist(), y, weights, strict=True):
        counts.setdefault(tuple(row[j] for j in columns), [0, 0])[label] += weight
    return counts


def conditionals(codes, y):
    levels = codes.max() + 1
    return (
        [np.bincount(column[y == c], minlength=levels) for column in codes.T]
        for c in (1, 0)
    )


def cross_auc(codes, y, columns, folds=None, prior=0, weights=None):
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)

    def one(train, test):
        learned = cell_counts(codes[train], y[train], columns, weights[train])
        totals = np.sum(list(learned.values()), axis=0)
        base = Fraction(totals[1]) / Fraction(totals.sum())

        def chance(cell):
            zeros, ones = map(Fraction, learned.get(cell, (0, 0)))
            seen = zeros + ones
            return (ones + prior * base) / (seen + prior) if seen else base

        held = cell_counts(codes[test], y[test], columns, weights[test])
        zeros, ones = np.array(list(held.values())).T
        return auc(ones, zeros, [float(chance(cell)) for cell in held])

    if folds is None:
        return one(slice(None), slice(None))
    return np.mean([one(folds != f, folds == f) for f in np.unique(folds)])


def greedy(value, d, k, min_gain=-np.inf):
    """The columns chosen, and the values after each."""
    chosen, values = [], []
    for _ in range(k):
        best = max(set(range(d)) - set(chosen), key=lambda j: value([*chosen, j]))
        if value([*chosen, best]) <= value(chosen) + min_gain:
            break
        chosen.append(best)
        values.append(value(chosen))
    return chosen, values


def optimum(value, d, sizes):
    return max(value(s) for k in sizes for s in itertools.combinations(range(d), k))
