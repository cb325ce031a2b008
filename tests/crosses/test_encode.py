import datetime
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from jaxperm.crosses import encode

DAYS = [datetime.date(2020, 1, day) for day in (3, 1, 2, 9)]
CELLS = {
    "tôwn name": ["b", None, "a", "b"],
    "size-m2": [2.5, 1.0, None, 9.0],
    "id": [2**60 + 1, 2**60, 5, None],
    "flag": [True, False, None, True],
    "day": [*DAYS[:3], None],
}
CODES = np.array(
    [[1, 2, 0, 1], [1, 0, 3, 2], [2, 1, 0, 3], [1, 0, 2, 1], [2, 0, 1, 3]]
).T


def typed_pandas():
    return pd.DataFrame(CELLS, dtype=object).astype(
        {
            "tôwn name": pd.CategoricalDtype(["z", "b", "a"]),
            "size-m2": "float32",
            "id": "Int64",
            "flag": "boolean",
            "day": "datetime64[ns]",
        }
    )


FRAMES = {
    "objects": lambda: pd.DataFrame(CELLS, dtype=object),
    "typed": typed_pandas,
    "arrow-backed": lambda: pa.table(CELLS).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.DataFrame(CELLS),
    "polars-enum": lambda: pl.DataFrame(CELLS).cast(
        {"tôwn name": pl.Enum(["b", "a"]), "id": pl.Int128}
    ),
    "arrow": lambda: pa.table(CELLS),
    "arrow-views": lambda: pa.table(
        CELLS | {"tôwn name": pa.array(CELLS["tôwn name"], pa.string_view())}
    ),
    "arrow-dictionary": lambda: pa.Table.from_pandas(typed_pandas()),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_table_gives_the_same_codes(kind):
    encoding = encode(FRAMES[kind](), categorical=["id"])
    assert encoding.names == tuple(CELLS)
    assert_array_equal(encoding.codes, CODES)
    assert encoding.levels[0] == ("a", "b", None)
    encoding = pickle.loads(pickle.dumps(encoding))
    for other in FRAMES.values():
        assert_array_equal(encoding.transform(other()), CODES)


def test_arrays_need_no_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("narwhals")]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setitem(sys.modules, "narwhals", None)
    rows = [*zip(*CELLS.values(), strict=True)]
    assert_array_equal(encode(rows, categorical=[2]).codes, CODES)
    assert_array_equal(encode(np.array(rows), categorical=[2]).codes, CODES)
    records = np.array([("b", 1.5), ("a", np.nan)], dtype=[("s", "U1"), ("x", float)])
    assert encode(records).levels == (("a", "b"), ((1.5, 1.5), None))
    assert encode(np.ma.masked_equal([[1], [7]], 7), categorical=True).levels == (
        (1, None),
    )
    with pytest.raises(ModuleNotFoundError, match=r"jaxperm\[tables\]"):
        encode(pd.DataFrame(CELLS))


def test_every_kind_of_missing_is_one_level():
    cells = ["a", None, np.nan, pd.NA, pd.NaT, float("nan")]
    for table in (pd.DataFrame({"x": cells}), np.array(cells, object)[:, None]):
        assert encode(table).levels == (("a", None),)
    assert_array_equal(
        encode(pl.DataFrame({"x": [1.0, None, np.nan]})).codes.T, [[0, 1, 1]]
    )


def test_mixed_types_are_levels_apart():
    assert encode(pd.DataFrame({"x": ["a", "b", "c", 1, "1"]})).levels == (
        (1, "1", "a", "b", "c"),
    )


def test_new_rows_match_by_name_and_value():
    train = pd.DataFrame({"a": [1, 2, 2, 3, 3], "b": list("xxyyz")})
    encoding = encode(train, categorical="a", min_count=2)
    assert encoding.levels == ((2, 3), ("x", "y"))
    new = pd.DataFrame({"label": 0, "b": ["y", "new", "z"], "a": [3.0, np.nan, 1.0]})
    before = new.copy()
    assert_array_equal(encoding.transform(new), [[1, 1], [2, 2], [2, 2]])
    assert encoding.transform(new[:0]).shape == (0, 2)
    assert_array_equal(encoding.transform(new.assign(b=np.nan))[:, 1], 2)
    pd.testing.assert_frame_equal(new, before)


def test_times_match_across_zones():
    times = pd.Series(pd.date_range("2020-01-01", periods=4, freq="h", tz="UTC"))
    encoding = encode(pd.DataFrame({"t": times}))
    tokyo = times.dt.tz_convert("Asia/Tokyo")
    for column in (tokyo, tokyo.astype(object)):
        assert_array_equal(
            encoding.transform(pd.DataFrame({"t": column})).T, [range(4)]
        )


def test_bins_are_quantiles_and_a_frequent_value_has_its_own(rng):
    values = rng.normal(size=1600)
    values[:2] = -np.inf, np.inf
    spiked = np.where(abs(values) < 1, 0, values)
    codes = encode(np.c_[values, spiked]).codes
    assert_array_equal(codes[:, 0], values.argsort().argsort() // 100)
    assert_array_equal(codes[:, 1] == codes[spiked == 0, 1][0], spiked == 0)
    assert len(np.unique(encode(np.where(values > 2, values, 0)[:, None]).codes)) > 12
    assert_array_equal(encode(2**60 + np.arange(3)[:, None]).codes.T, [range(3)])
    assert_array_equal(encode([[-np.inf], [0], [np.inf]]).codes.T, [range(3)])


def test_weights_repeat_rows(rng):
    table, weights = rng.integers(0, 40, (200, 2)), rng.integers(0, 4, 200)
    options = {"categorical": [0], "bins": 5, "min_count": 6}
    weighted = encode(table, sample_weight=weights, **options)
    repeated = encode(table.repeat(weights, axis=0), **options)
    assert weighted.levels == repeated.levels
    assert_array_equal(weighted.codes, repeated.transform(table))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: encode(t).transform(t[["a"]]), r"lacks the columns \['b'\]"),
        (lambda t: encode(t).transform(np.ones((1, 3))), "3 columns, but 2"),
        (lambda t: encode(t).transform(t.assign(a="1")), "'a' of `table` holds text"),
        (lambda t: encode(t).transform(t.assign(b=1)), "'b' of `table` holds numbers"),
        (lambda t: encode(t[["a", "b", "b"]]), "(?s)duplicate.*'b'"),
        (lambda t: encode(t, categorical=["c"]), r"\['c'\]"),
        (lambda t: encode(t, categorical=[True, False]), "not a mask"),
        (lambda t: encode(t.assign(b=[[1], [2]])), "Column 'b'"),
        (lambda t: encode(t[:0]), "empty"),
        (lambda t: encode(t["a"].to_numpy()), "rows and columns"),
        (lambda t: encode(pl.from_pandas(t).lazy()), "eager data frame"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}))
