"""Functions on the whole symmetric group, and the earlier weighted taus."""

import itertools

import numpy as np
from scipy import sparse

from tests.reference.orders import positions


def group(n):
    return np.array(list(itertools.permutations(range(n))))


def numbers(p):
    """Where each permutation stands in `group`."""
    n = p.shape[-1]
    digits = n ** np.arange(n)[::-1]
    return np.searchsorted(group(n) @ digits, p @ digits)


def quotients(x, y):
    """The number of σx σy⁻¹, for every row of x and of y."""
    return numbers(np.argsort(np.argsort(x))[:, np.argsort(y)])


def partitions(n):
    sizes = range(n, 0, -1)
    every = (itertools.combinations_with_replacement(sizes, k) for k in sizes)
    return sorted((p for p in itertools.chain(*every) if sum(p) == n), reverse=True)


def character(partition, p):
    """The trace of ρ(p), by the Murnaghan-Nakayama rule on beads."""
    lengths, unseen = [], set(range(len(p)))
    while unseen:
        item = start = unseen.pop()
        lengths.append(1)
        while (item := p[item]) != start:
            unseen.remove(item)
            lengths[-1] += 1

    def remove(beads, lengths):
        if not lengths:
            return 1
        k, *rest = lengths
        return sum(
            (-1) ** sum(b - k < c < b for c in beads)
            * remove(beads - {b} | {b - k}, rest)
            for b in beads
            if b >= k and b - k not in beads
        )

    return remove({part + i for i, part in enumerate(partition[::-1])}, lengths)


def convolve(f, g, n):
    """Σ_q f(p q⁻¹) g(q), at each p."""
    return f[quotients(group(n), group(n))] @ g


def adjacency(n):
    """The Cayley graph whose edges exchange the items at positions k and k + 1."""
    p = group(n)
    ends = [numbers(p + (p == k) - (p == k + 1)) for k in range(n - 1)]
    starts = np.tile(np.arange(len(p)), n - 1)
    return sparse.csr_array((np.ones(len(starts)), (starts, np.concatenate(ends))))


def laplacian(n):
    graph = adjacency(n).toarray()
    return np.diag(graph.sum(axis=1)) - graph


def heat(n, beta, terms):
    """exp(-beta L) at the identity, by a Taylor series with no negative term."""
    graph = adjacency(n)
    total = term = np.exp(-beta * (n - 1)) * (np.arange(graph.shape[0]) == 0)
    for k in range(1, terms):
        term = graph @ term * beta / k
        total = total + term
    return total


def _concordant(x, y):
    pairs = itertools.permutations(range(len(x)), 2)
    return [(i, j) for i, j in pairs if x[i] < x[j] and y[i] < y[j]]


def shieh(x, y, weights):
    at = positions(x)
    return sum(weights[at[i], at[j]] for i, j in _concordant(x, y))


def kumar_vassilvitskii(x, y, weights, costs):
    at, to = positions(x), positions(y)
    f = [
        1 if a == b else (costs[a] - costs[b]) / (a - b)
        for a, b in zip(at, to, strict=True)
    ]
    return sum(weights[at[i], at[j]] * f[i] * f[j] for i, j in _concordant(x, y))


def vigna(x, y, weights):
    return sum(weights[i, j] for i, j in _concordant(x, y))
