"""Columns of IDs, and copies of columns, in `CrossFeatures`."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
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


def test_the_default_bins_ids_and_says_so(shops):
    with pytest.warns(UserWarning, match=r"\['shop'\].*detect_ids=True") as caught:
        features = CrossFeatures(0).fit(*shops)
    assert len(caught) == 1
    assert [*map(len, features.cells_)] == [16, 16, 16]


def test_detection_keeps_the_levels_of_ids_alone(shops):
    frame, y = shops
    with warnings.catch_warnings(action="error", category=UserWarning):
        scores = {}
        for name, options in {
            "detected": {"detect_ids": True},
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
    features = CrossFeatures(0, detect_ids=True).fit(
        frame, y, rng.integers(0, 3, len(y))
    )
    assert features.ids_ == ["shop"]


def test_plain_one_hot_columns_still_take_any_target(shops, rng):
    for y in (None, rng.normal(size=6000), np.arange(6000), np.zeros(6000), [0, 1]):
        assert CrossFeatures(0).fit(shops[0], y).transform(shops[0]).shape == (6000, 48)
    with pytest.raises(ValueError, match="requires y"):
        CrossFeatures(0, detect_ids=True).fit(shops[0], None)


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["gain", "heldout"])
def test_copies_of_a_column_make_one_cross(rng, objective):
    a, b = rng.integers(0, 6, (2, 2000))
    y = rng.integers(0, 2, (6, 6))[a, b]
    frame = pd.DataFrame(
        {"a": a, "name": np.array(list("zxyuvw"))[a], "b": b, "b2": -b}
    )
    assert CrossFeatures(objective=objective).fit(frame, y).crosses_ == [("a", "b")]
