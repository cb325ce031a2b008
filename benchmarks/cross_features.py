"""What `CrossFeatures` adds to a logistic regression. DATA names a folder of tables."""

import itertools
import os
import warnings
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pandas as pd
from crosses import split
from measure import duration, in_fresh_process, rng, row, run_sections, table, timed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from jaxperm.sklearn import CrossFeatures


def best_auc(train: object, test: object, y: pd.Series, y_test: pd.Series) -> float:
    """The better test AUC of two penalties."""
    # The newest scikit-learn renames C, but still takes it.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        models = [
            LogisticRegression(C=c, max_iter=2000).fit(train, y) for c in (0.1, 1)
        ]
    return max(roc_auc_score(y_test, model.decision_function(test)) for model in models)


def fit(name: str) -> tuple[float, CrossFeatures]:
    train, _, y, _ = split(name)
    return timed(lambda: CrossFeatures(10).fit(train, y))


def compare(name: str) -> None:
    from interpret.utils import measure_interactions

    train, test, y, y_test = split(name)
    seconds, features = in_fresh_process(fit, name)
    codes, new = map(features.encoding_.transform, (train, test))

    def with_pairs(pairs: list[tuple[int, int]]) -> float:
        def crossed(codes: npt.NDArray) -> npt.NDArray:
            return np.column_stack(
                [codes, *(codes[:, a] << 16 | codes[:, b] for a, b in pairs)]
            )

        one_hot = OneHotEncoder(handle_unknown="ignore").fit(crossed(codes))
        return best_auc(
            *(one_hot.transform(crossed(c)) for c in (codes, new)), y, y_test
        )

    kinds = [
        "nominal" if kind == "O" else "continuous"
        for kind in (t.kind for t in train.dtypes)
    ]
    fast = measure_interactions(train, y, interactions=10, feature_types=kinds)
    aucs = (
        with_pairs([]),
        with_pairs([pair for pair, _ in fast]),
        with_pairs([*itertools.combinations(range(codes.shape[1]), 2)]),
        best_auc(*map(features.transform, (train, test)), y, y_test),
    )
    row(
        name,
        *(f"{auc:.4f}" for auc in aucs),
        str(len(features.crosses_)),
        duration(seconds),
    )


def real_tables() -> None:
    if "DATA" not in os.environ:
        return
    table(
        "Test AUC",
        "Table",
        "No crosses",
        "FAST's 10 pairs",
        "All pairs",
        "CrossFeatures",
        "Crosses",
        "First call",
    )
    for name in ("adult", "bank_full", "kr_vs_kp", "tic_tac_toe"):
        compare(name)


def integer_ids() -> None:
    names = "adult", "bank_full", "amazon_access"
    folder = Path(os.environ.get("DATA", "."))
    options = {
        "One-hot levels": {"n_crosses": 0, "categorical": True},
        "`detect_ids=False`": {"detect_ids": False},
        "`categorical=True`": {"categorical": True},
        "Default": {},
    }
    table("Test AUC, by the treatment of numbers", "Table", *options)
    for name in (n for n in names if (folder / f"{n}.csv.gz").exists()):
        train, test, y, y_test = split(name)
        fitted = [CrossFeatures(**o).fit(train, y) for o in options.values()]
        aucs = (best_auc(*map(f.transform, (train, test)), y, y_test) for f in fitted)
        row(name, *(f"{auc:.4f}" for auc in aucs))


def ids() -> None:
    levels = {"user": 3000, "noise": 5000, "shop": 2000, "device": 3, "hour": 24}
    frame = pd.DataFrame(
        {name: rng.integers(0, n, 100_000) for name, n in levels.items()}
    )
    effect = rng.normal(size=(3000, 3))[frame["user"], frame["device"]]
    y = effect + rng.normal(size=2000)[frame["shop"]] > rng.logistic(size=len(frame))
    seconds, features = timed(lambda: CrossFeatures(categorical=True).fit(frame, y))
    table("100,000 rows with three columns of IDs", "Planted", "Chosen", "First call")
    row(
        "user × device",
        ", ".join(map(" × ".join, features.crosses_)),
        duration(seconds),
    )


if __name__ == "__main__":
    run_sections(__doc__, tables=real_tables, integers=integer_ids, ids=ids)
