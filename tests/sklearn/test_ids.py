"""Columns of IDs, and copies of columns, in `CrossFeatures`."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from jaxperm.sklearn import CrossFeatures

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.fixture
def shops(rng):
    """The shop's number means nothing, and the size of the price means all."""
    shop, price, noise = rng.integers(0, 300, (3, 6000))
    logits = 2 * rng.normal(size=300)[shop] + (price - 150) / 50
    frame = pd.DataFrame({"shop": 7 * shop + 10**5, "price": price, "noise": noise})
    return frame, logits > rng.logistic(size=6000)


def test_ids_are_binned_only_on_request(shops):
    assert [*map(len, CrossFeatures(0).fit(*shops).cells_)] == [300, 16, 16]
    features = CrossFeatures(0, detect_ids=False).fit(*shops)
    assert [*map(len, features.cells_)] == [16, 16, 16]


def test_measurements_that_help_only_together_keep_their_bins(rng):
    x = rng.normal(size=(600, 6))
    features = CrossFeatures(1).fit(x, x[:, 1] * x[:, 4] > 0)
    assert (features.ids_, features.crosses_) == ([], [(1, 4)])


@pytest.mark.sweep
def test_the_default_reads_amazons_ids(data):
    table = pd.read_csv(data / "amazon_access.csv.gz")
    y = table.pop(table.columns[0])
    x, new, y, truth = train_test_split(
        table, y, test_size=1 / 3, random_state=0, stratify=y
    )
    model = make_pipeline(CrossFeatures(), LogisticRegression(max_iter=1000)).fit(x, y)
    assert roc_auc_score(truth, model.decision_function(new)) > 0.87


def test_a_bare_array_after_a_frame_gets_the_usual_warning(shops):
    features = CrossFeatures(0).fit(*shops)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        found = features.transform(shops[0].to_numpy())
    assert (found != features.transform(shops[0])).nnz == 0


def test_detection_keeps_the_levels_of_ids_alone(shops):
    frame, y = shops
    with warnings.catch_warnings(action="error", category=UserWarning):
        scores = {}
        for name, options in {
            "detected": {},
            "named": {"categorical": ["shop"]},
            "all": {"categorical": True},
        }.items():
            model = make_pipeline(CrossFeatures(0, **options), LogisticRegression())
            scores[name] = model.fit(frame[:4000], y[:4000]).score(
                frame[4000:], y[4000:]
            )
            assert model[0].ids_ == (["shop"] if name == "detected" else [])
    assert scores["detected"] == scores["named"] > scores["all"]


def test_detection_takes_several_classes_weights_and_holes(shops, rng):
    frame, y = shops
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    y = np.where(y, "yes", np.where(frame["noise"] > 99, "no", "maybe"))
    features = CrossFeatures(0).fit(frame, y, rng.integers(0, 3, len(y)))
    assert features.ids_ == ["shop"]


def test_plain_one_hot_columns_still_take_any_target(shops, rng):
    for y in (None, rng.normal(size=6000), np.arange(6000), np.zeros(6000), [0, 1]):
        assert CrossFeatures(0).fit(shops[0], y).transform(shops[0]).shape == (6000, 48)
    with pytest.raises(ValueError, match="requires y"):
        CrossFeatures().fit(shops[0], None)


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["gain", "heldout"])
def test_copies_of_a_column_make_one_cross(rng, objective):
    a, b = rng.integers(0, 6, (2, 2000))
    y = rng.integers(0, 2, (6, 6))[a, b]
    frame = pd.DataFrame(
        {"a": a, "name": np.array(list("zxyuvw"))[a], "b": b, "b2": -b}
    )
    assert CrossFeatures(objective=objective).fit(frame, y).crosses_ == [("a", "b")]
