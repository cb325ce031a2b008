"""Consensus and distributions, beside corankco, choix and prefsampling.

Set DATA to a folder with `preflib/`, `apa1980.csv.gz` and `xlolib_be75eec_150.txt`.
"""

import os
from functools import partial
from pathlib import Path

import jax
import numpy as np
from measure import (
    duration,
    in_fresh_process,
    label,
    peak_megabytes,
    ratio,
    rng,
    row,
    run_sections,
    table,
    take_turns,
    timed,
    warm,
)

from jaxperm import consensus, datasets, distributions

DATA = Path(os.environ.get("DATA", "data"))
KEY = jax.random.key(0)
BEST_KNOWN = 3_482_828


def bioconsert(profile: datasets.Profile) -> partial:
    """With ties in the consensus ruled out by their price, so that costs compare."""
    from corankco import BioConsert, Dataset, ScoringScheme

    levels = np.nan_to_num(profile.ranks, nan=len(profile.names))
    ballots = [
        [{*map(int, np.flatnonzero(x == level))} for level in np.unique(x)]
        for x in levels
    ]
    voters = Dataset.from_raw_list(
        [
            b
            for b, count in zip(ballots, profile.counts, strict=True)
            for _ in range(count)
        ]
    )
    scheme = ScoringScheme(
        [[0.0, 1.0, 0.0, 0.0, 0.0, 0.0], [9.0, 9.0, 0.0, 0.0, 0.0, 0.0]]
    )
    return partial(BioConsert().compute_consensus_rankings, voters, scheme, True)


def cost_of(found: object, p: np.ndarray) -> float:
    """Items stay tied only if every voter ties them, and then either order is free."""
    order = [item.value for group in found.consensus_rankings[0] for item in group]
    return np.tril(p[np.ix_(order, order)]).sum()


def kemeny() -> None:
    table(
        "Kemeny",
        "File",
        "Voters × items",
        "Cost",
        "Bound",
        "Time",
        "With `exact=True`",
        "BioConsert's cost",
        "Its time",
    )
    for path in sorted((DATA / "preflib").iterdir()):
        ranks, counts, _ = profile = datasets.read_preflib(path)
        search = partial(consensus.kemeny, ranks, missing="last", sample_weight=counts)
        peer = bioconsert(profile)
        seconds, found = warm(search)
        proof = warm(partial(search, exact=True), repeats=1)[0]
        theirs, order = timed(peer) if counts.sum() > 1000 else warm(peer, repeats=1)
        p = np.asarray(
            consensus.preferences(ranks, missing="last", sample_weight=counts)
        )
        row(
            path.name,
            label(counts.sum(), ranks.shape[1]),
            f"{found.cost:,.0f}",
            f"{found.bound:,.0f}",
            duration(seconds),
            duration(proof),
            f"{cost_of(order, p):,.0f}",
            duration(theirs),
        )


def hard_matrix() -> None:
    table(
        "xLOLIB's be75eec_150",
        "Kicks",
        "Below the best known",
        "Worst of ten keys",
        "First call",
        "Warm",
    )
    p = np.fromfile(DATA / "xlolib_be75eec_150.txt", sep=" ")[1:].reshape(150, 150)

    def shortfall(found: consensus.OrderingResult) -> float:
        return 1 - (p.sum() - p.trace() - float(found.cost)) / BEST_KNOWN

    for kicks in (None, 5000):
        search = partial(consensus.linear_ordering, p, num_kicks=kicks)
        (first, _), (seconds, found) = timed(search), timed(search)
        worst = max(shortfall(search(key=key)) for key in jax.random.split(KEY, 10))
        row(
            str(kicks or "default"),
            f"{shortfall(found):.2%}",
            f"{worst:.2%}",
            duration(first),
            duration(seconds),
        )


def models() -> None:
    import choix
    from prefsampling.ordinal import mallows

    table("Distributions", "Job", "jaxperm", "Peer", "Lead", "Check")
    x = np.asarray(distributions.PlackettLuce(rng.normal(size=50)).sample(KEY, 2000))
    fit = partial(distributions.fit_plackett_luce, x)
    theirs, logits = timed(partial(choix.ilsr_rankings, 50, np.argsort(x).tolist()))
    (ours,) = take_turns(fit)
    totals = [
        np.sum(np.float64(m.log_prob(x)))
        for m in (fit().params, distributions.PlackettLuce(logits))
    ]
    check = "log-likelihoods {:,.2f} and {:,.2f}".format(*totals)
    row(
        "Plackett–Luce fit, 2,000 × 50",
        duration(ours),
        f"choix, {duration(theirs)}",
        ratio(theirs / ours),
        check,
    )

    model = distributions.Mallows(np.arange(100), 0.1)
    theirs, orders = timed(partial(mallows, 10_000, 100, np.exp(-0.1), seed=0))
    ours, ranks = warm(partial(model.sample, KEY, 10_000))
    means = [model.log_prob(draws).mean() for draws in (ranks, np.argsort(orders))]
    check = "mean log-probabilities {:.1f} and {:.1f}".format(*means)
    row(
        "10,000 Mallows draws of 100 items",
        duration(ours),
        f"prefsampling, {duration(theirs)}",
        ratio(theirs / ours),
        check,
    )


def fit_apa() -> tuple[float, float, float]:
    x = np.genfromtxt(DATA / "apa1980.csv.gz", delimiter=",", skip_header=1)
    fit = partial(
        distributions.fit_mixture, x, 3, family="plackett_luce", key=KEY, missing="last"
    )
    (first, _), (seconds, found) = timed(fit), timed(fit)
    return first, seconds, np.sum(np.float64(found.params.log_prob(x, missing="last")))


def mixture() -> None:
    table(
        "Three Plackett–Luce components, all APA ballots",
        "First call",
        "Warm",
        "Log-likelihood",
    )
    first, seconds, total = in_fresh_process(fit_apa)
    row(duration(first), duration(seconds), f"{total:,.2f}")


JOBS = {
    "`preferences`": consensus.preferences,
    "`kemeny`": consensus.kemeny,
    "`fit_mallows`": distributions.fit_mallows,
    "`fit_plackett_luce`": distributions.fit_plackett_luce,
}


def at_size(name: str, m: int, n: int) -> str:
    # Noisy votes on a true order. In float64, so that no two scores tie.
    x = rng.standard_normal((m, n))
    x += np.linspace(0, 2, n)
    seconds, _ = timed(partial(JOBS[name], x))
    return f"{duration(seconds)}, {peak_megabytes():,.0f} MB"


def memory() -> None:
    shapes = (10**6, 20), (200, 2000)
    table("First call and peak memory", "Function", *(label(*s) for s in shapes))
    for name in JOBS:
        row(name, *(in_fresh_process(at_size, name, *shape) for shape in shapes))


if __name__ == "__main__":
    run_sections(
        __doc__,
        kemeny=kemeny,
        matrix=hard_matrix,
        models=models,
        mixture=mixture,
        memory=memory,
    )
