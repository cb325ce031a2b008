"""Brute-force definitions in NumPy, for single samples. They share no library code."""

import numpy as np


def gram(kernel, x, y=None, **options):
    y = x if y is None else y
    return np.array([[kernel(a, b, **options) for b in y] for a in x])


def before(x):
    x = np.asarray(x)
    return x[:, None] < x[None, :]


def signs(x):
    """s[i, j] = sign(x[j] - x[i]), by comparison, so that infinities tie."""
    return before(x).astype(int) - before(x).T


def permutation_matrix(x):
    n = len(x)
    matrix = np.zeros((n, n))
    for item, value in enumerate(x):
        positions = np.sort(x) == value
        matrix[positions, item] = 1 / positions.sum()
    return matrix


def concordant_pairs(x, y):
    return int((before(x) & before(y)).sum())


def discordant_pairs(x, y):
    return int((before(x) & before(y).T).sum())


def score(x, y):
    return concordant_pairs(x, y) - discordant_pairs(x, y)


def num_pairs(x):
    return len(x) * (len(x) - 1) // 2


def cosine(inner, x, y):
    norms = inner(x, x) * inner(y, y)
    return inner(x, y) / np.sqrt(norms) if norms else np.nan


def kendall(x, y, variant="b"):
    return score(x, y) / num_pairs(x) if variant == "a" else cosine(score, x, y)


def kendall_distance(x, y, normalize=False):
    distance = ((signs(x) - signs(y)) ** 2).sum() / 8
    return distance / num_pairs(x) if normalize else distance


def mallows(x, y, lam, normalize=False):
    return np.exp(-lam * kendall_distance(x, y, normalize))


def position_kernel(x, y, degree=1):
    return (permutation_matrix(x) * permutation_matrix(y)).sum() ** degree


def spearman(x, y):
    return cosine(np.dot, signs(x).sum(axis=0), signs(y).sum(axis=0))


def counts_by_table(x, y):
    """(n_c, n_d) from the table of joint values, for long samples with few values."""
    rows, columns = (np.unique(v, return_inverse=True)[1] for v in (x, y))
    table = np.zeros((rows.max() + 1, columns.max() + 1), np.int64)
    np.add.at(table, (rows, columns), 1)

    def rising(table):
        return int((table[1:, 1:] * table.cumsum(0).cumsum(1)[:-1, :-1]).sum())

    return rising(table), rising(table[:, ::-1])
