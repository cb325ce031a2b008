"""Times quantile normalisation, isotonic regression and the learned models.

The rows on real data run if `DATA` names the folder that holds it.
"""

import os
import sys
import warnings
from functools import partial
from pathlib import Path

import jax
import numpy as np
import numpy.typing as npt
from measure import (
    duration,
    in_fresh_process,
    label,
    peak_megabytes,
    rng,
    row,
    run_sections,
    scores,
    table,
    take_turns,
    timed,
)
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import jaxperm
from jaxperm import learned_kendall, quantiles, suquan

DATA = Path(os.environ.get("DATA", "."))
CIFAR = DATA / "cifar10_airplane_horse.npz"
EUROBAROMETER = DATA / "eurobarometer55_2.csv.gz"


def normalize() -> None:
    import qnorm

    x = rng.standard_normal((1000, 2048)).round(2)
    table(f"Tied {label(*x.shape)}", "Target", "qnorm", "jaxperm", "Times faster")

    def race(name: str, target: npt.NDArray | None) -> None:
        def ours() -> jax.Array:
            wanted = quantiles.mean(x) if target is None else target
            return jaxperm.quantile_normalize(x, wanted)

        peer = partial(qnorm.quantile_normalize, x, axis=0, target=target)
        np.testing.assert_allclose(ours(), peer(), atol=1e-5)
        times = take_turns(peer, ours, repeats=15)
        row(name, *map(duration, times), f"{times[0] / times[1]:.1f}")

    race("Given", np.asarray(quantiles.gaussian(x.shape[1]), float))
    race("The mean of the sorted rows", None)


def isotonic() -> None:
    gradient = jax.jit(jax.grad(lambda y: (jaxperm.isotonic_regression(y) ** 2).sum()))
    table("Isotonic regression of a noisy line", "n", "SciPy", "jaxperm", "Gradient")
    for n in (1024, 1_000_000):
        y = scores(n) + np.linspace(0, 10, n, dtype=np.float32)
        jobs = optimize.isotonic_regression, jaxperm.isotonic_regression, gradient
        np.testing.assert_allclose(jobs[1](y), jobs[0](y).x, atol=1e-5)
        row(label(n), *map(duration, take_turns(*(partial(job, y) for job in jobs))))


def images(part: str) -> tuple[npt.NDArray, npt.NDArray]:
    with np.load(CIFAR) as file:
        x, y = file[f"X_{part}"], file[f"y_{part}"]
    return x.reshape(len(x), -1), y


def scipy_alternation(x: npt.NDArray, y: npt.NDArray, l2: float, goal: float) -> int:
    """BND by scikit-learn for w, and accelerated projected gradients for f.

    Returns the rounds that it takes to bring the objective down to `goal`.
    """
    (m, n), sign = x.shape, 2.0 * y - 1
    start, stop = (stats.rankdata(x, r, axis=1).astype(int) for r in ("min", "max"))
    start -= 1
    size, rows = stop - start, (n + 1) * np.arange(m)[:, None]
    f = stats.zscore(np.median(np.sort(x, axis=1), axis=0))
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        model = LogisticRegression(C=1 / (m * l2), warm_start=True)
        for rounds in range(1, 100):
            sums = np.append(0, f.cumsum())
            normalized = (sums[stop] - sums[start]) / size
            w, b = model.fit(normalized, y).coef_[0], model.intercept_[0]
            loss = np.logaddexp(0, -sign * (normalized @ w + b)).mean()
            if loss + l2 / 2 * w @ w <= goal:
                return rounds
            rises, falls = (
                np.bincount((rows + edge).ravel(), (w / size).ravel(), m * (n + 1))
                for edge in (start, stop)
            )
            features = (rises - falls).reshape(m, n + 1).cumsum(axis=1)[:, :n]
            f = best_target(
                features - features.mean(axis=0), sign, f, b + (features @ f).mean()
            )
    raise RuntimeError("The alternation did not reach the goal.")


def best_target(
    features: npt.NDArray, sign: npt.NDArray, f: npt.NDArray, b: float
) -> npt.NDArray:
    vector = f
    for _ in range(3):
        vector = features @ (vector / np.linalg.norm(vector)) @ features
    rate, ahead = 4 * len(sign) / np.linalg.norm(vector), f
    for step in range(200):
        slopes = -sign * special.expit(-sign * (features @ ahead + b)) / len(sign)
        new = optimize.isotonic_regression(ahead - rate * (slopes @ features)).x
        new /= max(1, np.sqrt(np.mean(new**2)))
        if np.abs(new - f).max() < 1e-2:
            return new
        f, ahead = new, new + step / (step + 3) * (new - f)
    return f


def first_fit() -> tuple[float, float]:
    x, y = images("train")
    return timed(lambda: suquan.fit(x, y, method="bnd", l2=1.0))[0], peak_megabytes()


def cifar() -> None:
    if not CIFAR.exists():
        print(f"Skipped: no {CIFAR}", file=sys.stderr)
        return
    (x, y), (x_test, y_test) = images("train"), images("test")
    ours = partial(suquan.fit, x, y, method="bnd", l2=1.0)
    result = ours()
    # The peer need only come within the tolerance of our fit.
    peer = partial(scipy_alternation, x, y, 1.0, float(result.history[-1]) * (1 + 1e-5))
    (time, _), (peer_time, rounds) = timed(ours), timed(peer)
    cold, megabytes = in_fresh_process(first_fit)
    auc = roc_auc_score(y_test, suquan.predict(result.params, x_test))
    table(f"SUQUAN BND on CIFAR, {label(*x.shape)}", "Job", "Time", "Notes")
    row("scikit-learn and SciPy", duration(peer_time), f"{rounds} rounds")
    row("jaxperm", duration(time), f"{result.num_steps} rounds, test AUC {auc:.3f}")
    row("its first call", duration(cold), f"{megabytes:.0f} MB at the peak")


def planted(m: int, n: int) -> tuple[npt.NDArray, npt.NDArray]:
    x, (u, beta) = scores(m, n), scores(2, n, n)
    values = learned_kendall.predict(learned_kendall.Params(u, beta, 0.0), x)
    return x, np.asarray(values > np.median(values))


def kendall() -> None:
    problems = [
        ("Planted", planted(8000, 7), 6000, ("alternating", "joint")),
        ("Planted", planted(3000, 100), 2000, ("svd",)),
    ]
    if EUROBAROMETER.exists():
        data = np.genfromtxt(EUROBAROMETER, delimiter=",", skip_header=1)
        methods = "svd", "alternating", "joint"
        problems.append(("Eurobarometer", (data[:, :6], data[:, -1]), 8000, methods))
    columns = "Data", "Method", "First call", "Time", "Converged", "Test AUC"
    table("Learned Kendall weights at l2 = 0.001", *columns)
    for name, (x, y), m, methods in problems:
        for method in methods:
            fit = partial(learned_kendall.fit, x[:m], y[:m], method=method, l2=0.001)
            (first, _), (time, result) = timed(fit), timed(fit)
            auc = roc_auc_score(y[m:], learned_kendall.predict(result.params, x[m:]))
            cells = duration(first), duration(time), str(result.converged), f"{auc:.3f}"
            row(f"{name}, {label(m, x.shape[1])}", method, *cells)


if __name__ == "__main__":
    run_sections(
        __doc__, normalize=normalize, isotonic=isotonic, cifar=cifar, kendall=kendall
    )
