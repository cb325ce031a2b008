import re

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxperm import crosses
from jaxperm.crosses._search.gain import FoldModels
from jaxperm.sklearn import CrossFeatures
from tests.base.stored import round_trip

pytestmark = pytest.mark.usefixtures("quick_compiles")

ROWS = 600


def shops(seed=0):
    """A table whose label hangs on one pair and on one triple."""
    rng = np.random.default_rng(seed)
    bits = rng.integers(0, 2, (5, ROWS))
    table = pd.DataFrame(
        {
            "town": np.array(["north", "south"])[bits[0]],
            "member": bits[1],
            "day": 3 * bits[2],
            "size": np.array(["big", "~"])[bits[3]],
            "kind": np.array(["a", "b"])[bits[4]],
            "noise": rng.normal(size=ROWS),
        }
    )
    effect = 5 * (bits[0] ^ bits[1]) + 3 * (bits[2] ^ bits[3] ^ bits[4]) - 4
    return table, np.where(effect > rng.logistic(size=ROWS), "yes", "no")


def same(a, b):
    assert_array_equal(a.toarray(), b.toarray())


@pytest.mark.slow
@parametrize_with_checks([CrossFeatures(1, max_order=2)])
@pytest.mark.sweep
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_planted_crosses_are_found_and_then_it_stops(capsys):
    table, y = shops()
    features = CrossFeatures(verbose=True).fit(table, y)
    assert features.crosses_ == [("town", "member"), ("day", "size", "kind")]
    assert re.search(r"Crosses.* \d+ of \d+ of size 3", capsys.readouterr().err)
    assert CrossFeatures(max_order=2).fit(table, y).crosses_ == [("town", "member")]
    assert not capsys.readouterr().err
    assert CrossFeatures().fit(table, shops(1)[1]).crosses_ == []


def test_gain_is_a_held_out_newton_step_on_a_fitted_model(rng):
    codes, fold = rng.integers(0, 3, (2, ROWS)), np.arange(ROWS) % 5
    y = rng.random(ROWS) < expit(codes[0] - (codes[0] == codes[1]))
    weights, cells = rng.uniform(0.5, 2, ROWS), 3 * codes[0] + codes[1]
    model = FoldModels(y[:, None], fold, weights, 1.0)
    for column in codes:
        model.add(column)
    for _ in range(30):
        model.fit()
    x, crossed, gain = np.hstack(np.eye(3)[codes]), np.eye(9)[cells], 0
    for held in fold == np.arange(5)[:, None]:
        fitted = LogisticRegression(tol=1e-8).fit(x, y, weights * ~held)
        p = fitted.predict_proba(x)[:, 1]
        g, h = weights * (y - p), weights * p * (1 - p)
        step = crossed @ ((g * ~held) @ crossed / ((h * ~held) @ crossed + 1))
        gain += (g * step - h * step**2 / 2) @ held
    assert_allclose(model.residuals().evaluate(cells.astype(np.int32), 9), gain, 1e-2)


@pytest.mark.slow
def test_an_interaction_of_ids_is_found_and_a_noise_id_is_not(rng):
    user, noise, device, hour = rng.integers(0, [[2000], [3000], [2], [4]], (4, 30_000))
    y = 2 * rng.normal(size=(2000, 2))[user, device] > rng.logistic(size=30_000)
    table = pd.DataFrame({"noise": noise, "user": user, "device": device, "hour": hour})
    features = CrossFeatures(3, categorical=True).fit(table, y)
    assert features.crosses_ == [("user", "device")]


def test_several_classes():
    table, _ = shops()
    y = np.where(table["kind"] == "a", 2, (table["day"] > 0) ^ table["member"])
    assert {"day", "member"} <= set(CrossFeatures(1).fit(table, y).crosses_[0])


def test_no_crosses_is_one_hot_encoding():
    table = shops()[0].drop(columns="noise")
    features = CrossFeatures(0).fit(table, None)
    peer = OneHotEncoder().fit(table)
    same(features.transform(table), peer.transform(table))
    names = [name.replace("_", "=") for name in peer.get_feature_names_out()]
    features.set_params(sparse_output=False).set_output(transform="pandas")
    assert_array_equal(features.transform(table).columns, names)


def test_features_are_what_their_names_say():
    table, y = shops()
    features = round_trip(CrossFeatures(1).fit(table, y))
    new = shops(1)[0]
    new.loc[0, "town"] = "unseen"
    matrix = pd.DataFrame(
        features.transform(new).toarray(), columns=features.get_feature_names_out()
    )
    expected = (new["town"] == "south") & (new["member"] == 0)
    assert_array_equal(matrix["town=south & member=0"], expected)
    assert_array_equal(matrix.sum(axis=1), [5] + [7] * (ROWS - 1))


def test_tables_as_they_come():
    clean, y = shops()
    raw = clean.assign(
        town=pd.Categorical(clean["town"], ["south", "east", "north"]),
        member=clean["member"] == 1,
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(clean["day"], "D"),
        size=clean["size"].replace("~", None),
    ).rename(columns={"town": "é town", "kind": "a-b"})
    before = raw.copy()
    expected = CrossFeatures().fit_transform(clean, y)
    features = CrossFeatures().fit(raw, y)
    same(features.transform(raw[raw.columns[::-1]]), expected)
    import polars as pl  # Late, since a GPU machine may lack it.

    same(CrossFeatures().fit_transform(pl.from_pandas(raw), pl.Series(y)), expected)
    reordered = CrossFeatures().fit(raw[raw.columns[::-1]], y == "yes")
    assert [*map(set, reordered.crosses_)] == [*map(set, features.crosses_)]
    assert_allclose(reordered.scores_, features.scores_, 1e-4)
    pd.testing.assert_frame_equal(raw, before)
    with pytest.raises(ValueError, match="a-b"):
        features.transform(raw.drop(columns="a-b"))
    with pytest.raises(ValueError, match=r"(?s)duplicate.*day"):
        features.transform(raw[[*raw.columns, "day"]])


def test_the_scale_of_the_weights_is_no_evidence():
    table, y = shops()
    assert len(CrossFeatures().fit(table, y, np.full(ROWS, 1 / ROWS)).crosses_) == 2
    assert not CrossFeatures().fit(table, shops(1)[1], np.full(ROWS, 100)).crosses_


def test_rows_of_no_weight_teach_nothing():
    (table, y), (other, _) = shops(), shops(1)
    both = pd.concat([table, other.assign(town="west")])
    features = CrossFeatures().fit(both, np.tile(y, 2), np.repeat([1, 0], ROWS))
    same(features.transform(both), CrossFeatures().fit(table, y).transform(both))


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["heldout", "joint"])
def test_the_papers_objectives(objective):
    table, y = shops()
    features = CrossFeatures(3, max_order=2, objective=objective).fit(table, y)
    assert features.crosses_[0] == ("town", "member")
    assert len(set(features.crosses_)) == (3 if objective == "joint" else 1)
    auc = crosses.cross_auc(crosses.encode(table).codes, y == "yes", [0, 1])
    assert_allclose(features.scores_[0], auc, 1e-6 if objective == "joint" else 0.02)


def test_a_grid_search_prefers_crosses():
    model = make_pipeline(CrossFeatures(), LogisticRegression())
    search = GridSearchCV(
        model, {"crossfeatures__n_crosses": [0, 2]}, cv=2, error_score="raise"
    )
    (table, y), (other, other_y) = shops(), shops(1)
    search.set_params(refit=False).fit(pd.concat([table, other]), np.r_[y, other_y])
    plain, crossed = search.cv_results_["mean_test_score"]
    assert plain < 0.6 < 0.8 < crossed


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"n_crosses": -1}, [0, 1, 1], "`n_crosses` must be at least 0"),
        ({"max_order": 1}, [0, 1, 1], "`max_order` must be at least 2"),
        ({"alpha": 0}, [0, 1, 1], "`alpha`"),
        ({"objective": "joint"}, [0, 1, 2], "3 classes"),
        ({}, [1, 1, 1], "one class"),
        ({}, [0, 1, np.nan], "NaN"),
        ({}, np.array(["a", "b", pd.NA]), "missing labels"),
        ({}, [0.5, 1, 2], "continuous"),
        ({}, [0, 1], "inconsistent numbers"),
    ],
)
def test_bad_input(options, y, message):
    with pytest.raises(ValueError, match=message):
        CrossFeatures(**options).fit(np.eye(3), y)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="too old")
def test_sparse_output_follows_the_setting():
    features = CrossFeatures(0).fit([[0], [1]], None)
    for setting, kind in {"spmatrix": "csr_matrix", "sparray": "csr_array"}.items():
        with sklearn.config_context(sparse_interface=setting):
            assert type(features.transform([[1]])).__name__ == kind
