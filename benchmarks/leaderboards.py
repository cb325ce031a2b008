"""Times `comparisons.fit` beside evalica, arena-rank and choix, and Plackett-Luce fits.

Set DATA to a folder that holds the PrefLib files, to time a small one.
"""

import os
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from measure import (
    duration,
    in_fresh_process,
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

import jaxperm
from jaxperm import comparisons, distributions


def battles(m: int, n: int) -> list[np.ndarray]:
    logits, first = 0.5 * rng.standard_normal(n, np.float32), rng.integers(n, size=m)
    second = (first + rng.integers(1, n, m)) % n
    return [first, second, 1 * (rng.logistic(size=m) < logits[first] - logits[second])]


def named_battles() -> pd.DataFrame:
    first, second, won = battles(100_000, 100)
    names = np.array([f"model {number:02}" for number in range(100)])
    return pd.DataFrame({"model_a": names[first], "model_b": names[second], "won": won})


def arena_rank() -> float:
    """For a fresh process, since it turns on x64."""
    from arena_rank.models.bradley_terry import BradleyTerry
    from arena_rank.utils.data_utils import PairDataset

    frame = named_battles()
    frame["winner"] = np.where(frame["won"], "model_a", "model_b")

    def job() -> dict:
        data = PairDataset.from_pandas(frame)
        return BradleyTerry(n_competitors=100).compute_ratings_and_cis(data)

    return warm(job, repeats=3)[0]


def peers() -> None:
    import evalica

    table("100,000 battles of 100 named items", "Peer", "Its time", "jaxperm", "Lead")
    first, second, won = (column for _, column in named_battles().items())
    winners = [evalica.Winner.X if w else evalica.Winner.Y for w in won]
    # evalica reads lists faster than it does series.
    jobs = (
        partial(comparisons.fit, first, second, won),
        partial(evalica.bradley_terry, [*first], [*second], winners),
    )
    expected = np.log(jobs[1]().scores.sort_index())
    np.testing.assert_allclose(jobs[0]().logits, expected - expected.mean(), atol=1e-4)
    ours, theirs = take_turns(*jobs, repeats=15)
    for peer, seconds in (
        ("evalica", theirs),
        ("arena-rank", in_fresh_process(arena_rank)),
    ):
        row(peer, duration(seconds), duration(ours), ratio(seconds / ours))


def first_call(job: str) -> tuple[float, float]:
    jax.numpy.zeros(1).block_until_ready()
    if job == "named":
        call = partial(comparisons.fit, *(c for _, c in named_battles().items()))
    elif job == "choix":
        import choix

        first, second, won = battles(30_000, 1000)
        pairs = np.where(won, [first, second], [second, first]).T.tolist()
        call = partial(choix.ilsr_pairwise, 1000, pairs)
    elif job == "thousand":
        call = partial(comparisons.fit, *battles(30_000, 1000))
    elif job == "huge":
        call = partial(comparisons.fit, *battles(10**7, 10**5), prior=0.01)
    elif job == "ladder":
        rungs = np.arange(999).repeat(3)
        call = partial(comparisons.fit, rungs, rungs + 1, np.tile([1, 1, 0], 999))
    elif job == "preflib":
        path = Path(os.environ["DATA"]) / "preflib/00035-00000002.soc"
        ranks, counts, _ = jaxperm.datasets.read_preflib(path)
        call = partial(distributions.fit_plackett_luce, ranks, sample_weight=counts)
    else:
        x = rng.standard_exponential((10**6, 20), np.float32)
        x *= np.linspace(1, 5, 20, dtype=np.float32)
        ranks = np.asarray(jaxperm.to_permutation(x))
        del x
        call = partial(distributions.fit_plackett_luce, ranks)
    return timed(call)[0], peak_megabytes()


def first_calls() -> None:
    table("First calls, in a fresh process", "Job", "Time", "Peak of the process")
    jobs = {
        "named": "100,000 battles of 100 items",
        "thousand": "30,000 battles of 1,000 items",
        "choix": "The same by choix, with no covariance",
        "huge": "10 million battles of 100,000 items, with a prior",
        "ladder": "A ladder of 1,000 players, who meet only their neighbours",
        "ballots": "`fit_plackett_luce`, 1,000,000 × 20",
    }
    if "DATA" in os.environ:
        jobs["preflib"] = "`fit_plackett_luce`, a small PrefLib file"
    for job, name in jobs.items():
        seconds, megabytes = in_fresh_process(first_call, job)
        row(name, duration(seconds), f"{megabytes:,.0f} MB")


if __name__ == "__main__":
    run_sections(__doc__, peers=peers, first=first_calls)
