"""Measures on two top-k lists, as their papers define them."""

import itertools

import numpy as np


def listed(padded):
    return [int(item) for item in padded if item != -1]


def gram(measure, a, b=None, **options):
    b = a if b is None else b
    return np.array([[measure(listed(s), listed(t), **options) for t in b] for s in a])


def rbo(a, b, p):
    """The infinite sum, with the agreement carried on past each list's end."""
    short, long = sorted([a, b], key=len)
    if not short:
        return float(not long)

    def agreement(depth):
        seen = len(set(short[:depth]) & set(long[:depth]))
        at_the_end = len(set(short) & set(long[: len(short)])) / len(short)
        return (seen + max(depth - len(short), 0) * at_the_end) / depth

    within = sum(p ** (d - 1) * agreement(d) for d in range(1, len(long) + 1))
    return (1 - p) * within + p ** len(long) * agreement(len(long))


def kendall_distance(a, b, penalty=0.5, normalize=False):
    if normalize:
        largest = kendall_distance(a, [("other", item) for item in b], penalty)
        return kendall_distance(a, b, penalty) / largest if largest else 0
    places = [{item: at for at, item in enumerate(side)} for side in (a, b)]
    total = 0
    for i, j in itertools.combinations({*a, *b}, 2):
        first, second = (p.get(i, len(p)) - p.get(j, len(p)) for p in places)
        total += penalty if first * second == 0 else first * second < 0
    return total


def weighted_kendall(a, b, weights, normalize=False):
    if normalize:
        norms = weighted_kendall(a, a, weights) * weighted_kendall(b, b, weights)
        return weighted_kendall(a, b, weights) / np.sqrt(norms) if norms else np.nan
    return sum(
        weights[a.index(i), a.index(j)] * weights[b.index(i), b.index(j)]
        for i, j in itertools.combinations([item for item in a if item in b], 2)
        if b.index(i) < b.index(j)
    )


def partial_kendall(a, b, num_items):
    """The mean product of the signs; that of two unlisted items averages to 0."""
    x, y = (
        np.array([s.index(i) if i in s else len(s) for i in range(num_items)])
        for s in (a, b)
    )
    products = np.sign(x[:, None] - x) * np.sign(y[:, None] - y)
    return products.sum() / (num_items * (num_items - 1))
