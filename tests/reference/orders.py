"""Embeddings and kernels, for single samples."""

import itertools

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


def positions(x):
    """Tied items share their smallest position."""
    return before(x).sum(axis=0)


def weighted_embedding(x, weights):
    return np.where(before(x), weights[np.ix_(positions(x), positions(x))], 0)


def weighted_kendall(x, y, weights, normalize=False):
    def inner(a, b):
        return (weighted_embedding(a, weights) * weighted_embedding(b, weights)).sum()

    return cosine(inner, x, y) if normalize else inner(x, y)


def top_k(k, n):
    return np.outer(np.arange(n) < k, np.arange(n) < k).astype(float)


def average_kendall(x, y):
    n = len(x)
    return np.mean([weighted_kendall(x, y, top_k(k, n)) for k in range(1, n + 1)])


def dominance_sum(x, y, earlier, later):
    """Σ earlier[i] later[j] over concordant i before j, a value of x at a time."""
    return sum(
        earlier[x == a] @ (y[x == a, None] < y[x > a]) @ later[x > a]
        for a in np.unique(x)
    )


def completions(x, missing):
    """Every strict order that agrees with the ranked items; a tie goes either way."""
    ranked = ~np.isnan(x)
    required = before(x)
    if missing == "last":
        required |= np.outer(ranked, ~ranked)
    orders = np.array(list(itertools.permutations(range(len(x)))))
    return orders[(orders[:, :, None] < orders[:, None])[:, required].all(axis=1)]


def partial_kendall(x, y, missing="last"):
    left, right = (
        np.sign(c[:, None] - c[:, :, None]).reshape(len(c), -1)
        for c in (completions(x, missing), completions(y, missing))
    )
    return np.mean(left @ right.T) / (2 * num_pairs(x))


def smooth_signs(x, smoothing, noise):
    x = np.asarray(x, float)
    t = (x[None, :] - x[:, None]) / smoothing
    if noise == "logistic":
        return np.tanh(t / 2)
    return np.where(abs(t) < 1, 2 * t - t * abs(t), np.sign(t))


def smooth_before(x, smoothing, noise):
    return (1 + smooth_signs(x, smoothing, noise)) / 2 * (1 - np.eye(len(x)))


def smooth_ranks(x, smoothing, noise):
    return smooth_before(x, smoothing, noise).sum(axis=0)


def smooth_weighted_embedding(x, weights, smoothing, noise):
    """With `weights` interpolated as they stand."""
    ranks = smooth_ranks(x, smoothing, noise)
    shares = np.maximum(1 - abs(ranks[:, None] - np.arange(len(x))), 0)
    return shares @ weights @ shares.T * smooth_before(x, smoothing, noise)


def shared_weighted_embedding(x, weights, smoothing, noise):
    """Each item takes the weights of the positions of those near it in value."""
    signs = smooth_signs(x, smoothing, noise)
    shares = (1 - signs**2) / (1 - signs**2).sum(axis=1, keepdims=True)
    start = (signs < 0).sum(axis=1)
    pairs = shares @ weights[np.ix_(start, start)] @ shares.T
    return pairs * smooth_before(x, smoothing, noise)


def kendall_loss(scores, targets, smoothing, noise):
    wrong = (1 - smooth_signs(scores, smoothing, noise))[before(targets)] / 2
    return wrong.mean() if wrong.size else 0


def omitting(kernel):
    """The kernel on the items that both samples have."""

    def of_shared(x, y, **options):
        both = ~np.isnan(x) & ~np.isnan(y)
        return kernel(x[both], y[both], **options) if both.sum() > 1 else np.nan

    return of_shared


def with_nan_last(x, descending=False):
    """Ranks, in which the missing items tie after all others."""
    x = -x if descending else x
    return np.where(np.isnan(x), len(x), positions(x))


def interleaved_signs(x, among_ranked=None):
    """The expected signs. An unranked item is as likely in each gap of the others."""
    ranked = ~np.isnan(x)
    expected = np.zeros((len(x), len(x)))
    own = signs(x[ranked]) if among_ranked is None else among_ranked(x[ranked])
    expected[np.ix_(ranked, ranked)] = own
    lead = own.sum(axis=1)[:, None] / (ranked.sum() + 1)
    expected[np.ix_(ranked, ~ranked)] = lead
    expected[np.ix_(~ranked, ranked)] = -lead.T
    return expected


def interleaved_distance(x, y, among_ranked=None):
    a, b = (interleaved_signs(v, among_ranked) for v in (x, y))
    return ((a - b) ** 2).sum() / 8


def adjacency_kernel(x, y, cyclic=False, directed=False):
    def pairs(values):
        items = list(np.argsort(values))
        arcs = zip(items, items[1:] + items[:cyclic], strict=False)
        return {arc if directed else frozenset(arc) for arc in arcs if arc[0] != arc[1]}

    return float(len(pairs(x) & pairs(y)))
