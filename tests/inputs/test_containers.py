"""Every function, crossed with every container and type of data."""

import datetime
import subprocess
import sys
import warnings
from decimal import Decimal

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jaxperm
from jaxperm import sklearn as estimators
from tests.registry import SMALL
from tests.registry.calls import ROWS, Y
from tests.registry.kernels import TAKE_SPARSE

pytestmark = pytest.mark.usefixtures("quick_compiles")

WORDS = ["low", "mid", "high", "top"]
START = np.datetime64("2024-01-01", "ns")
DATES = START + ROWS.astype("m8[ns]")


def pandas(x, dtype=None):
    table = pd.DataFrame(x).rename(columns=str) if x.ndim == 2 else pd.Series(x)
    return table if dtype is None else table.astype(dtype)


def polars(x, dtype=None):
    table = pl.from_pandas(pandas(x))
    return table if dtype is None else table.cast(dtype)


def arrow(table, make=pa.table):
    return make(table) if table.ndim == 2 else pa.array(table)


def ordered(x, categories):
    dtype = pd.CategoricalDtype(categories, ordered=True)
    return pandas(np.array(categories)[x], dtype)


def in_zone(x):
    return (
        pandas(START + x.astype("m8[ns]"))
        .apply(pd.to_datetime, utc=True)
        .astype("datetime64[ns, Asia/Tokyo]")
    )


def objects(function):
    return lambda x: np.frompyfunc(function, 1, 1)(x.astype(object))


SAME_VALUES = {
    "list": lambda x: x.tolist(),
    "objects": lambda x: x.astype(object),
    "pandas": pandas,
    "pandas, nullable": lambda x: pandas(x, "Int64"),
    "pandas, Arrow types": lambda x: pandas(x, "int64[pyarrow]"),
    "Polars": polars,
    "Polars, Int128": lambda x: polars(x, pl.Int128),
    "Arrow": lambda x: arrow(pandas(x)),
    "Arrow, RecordBatch": lambda x: arrow(pandas(x), pa.record_batch),
}
SAME_ORDER = {
    "words": lambda x: ordered(x, WORDS),
    "falling categories": lambda x: ordered(x, [3, 2, 1, 0]),
    "Polars, Enum": lambda x: polars(np.array(WORDS)[x], pl.Enum(WORDS)),
    "Arrow, dictionary": lambda x: arrow(ordered(x, WORDS)),
    "pandas, Arrow dictionary": lambda x: arrow(ordered(x, WORDS)).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "NumPy dates": lambda x: START + x.astype("m8[ns]"),
    "pandas dates": lambda x: pandas(START + x.astype("m8[ns]")),
    "dates in a zone": in_zone,
    "Polars durations": lambda x: polars(x.astype("m8[ns]")),
    "Python dates": objects(lambda k: datetime.date(2024, 1, 1 + k)),
    "Python durations": objects(datetime.timedelta),
    "Decimals": objects(lambda k: 1 + k * Decimal("1e-25")),
    "Polars, Decimal": lambda x: polars(x, pl.Decimal(10, 1)),
    "huge integers": lambda x: objects(lambda k: 10**30 + k)(x).tolist(),
}
UNREADABLE = {
    "toarray": lambda x: sparse.csr_matrix(x),
    "data frame of it": lambda x: dict(enumerate(x.T)),
    "collect": lambda x: pl.LazyFrame(x),
}


def assert_same(found, expected, label):
    for a, b in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert_allclose(a, b, rtol=1e-4, atol=1e-5, err_msg=label)


WITH_DATA = {key: c for key, c in SMALL.items() if c.kind not in ("scalar", "pytree")}


@pytest.mark.sweep
@pytest.mark.parametrize("call", WITH_DATA.values(), ids=WITH_DATA)
def test_each_container_gives_the_clean_result_or_its_cause(call):
    x, *rest = call.values
    expected = call(x, *rest)
    for label, wrap in SAME_VALUES.items():
        assert_same(call(wrap(x), *rest), expected, label)
    for advice, wrap in UNREADABLE.items():
        if advice == "toarray" and call.name in TAKE_SPARSE and call.kind == "order":
            assert_same(call(wrap(x), *rest), expected, "sparse")
            continue
        smooths = advice == "toarray" and call.name in TAKE_SPARSE
        with pytest.raises(ValueError if smooths else TypeError, match=advice):
            call(wrap(x), *rest)
    if call.kind == "order":
        for label in ("words", "falling categories", "Polars, Enum", "dates in a zone"):
            assert_same(call(SAME_ORDER[label](x), *rest), expected, label)
    elif call.kind != "table":
        with pytest.raises(TypeError, match="holds text"):
            call(pandas(x.astype(str)), *rest)


@pytest.mark.sweep
@pytest.mark.parametrize("call", SMALL.values(), ids=SMALL)
def test_jax_arrays_give_the_same_on_their_own_device(call):
    (x, *rest), second = call.values, jax.devices("cpu")[1]
    on_second = jax.device_put(call.values, second)
    with jax.transfer_guard("disallow"), jax.transfer_guard_device_to_device("allow"):
        found = call(*on_second)
    assert_same(found, call(x, *rest), "JAX")
    # A mesh says where its result goes, a host driver gives NumPy arrays, and a
    # function hides its arrays.
    if not (call.is_host or "mesh" in call.arguments or call.kind == "scalar"):
        for leaf in jax.tree.leaves([found, call(on_second[0], *rest)]):
            assert leaf.devices() == {second}


@pytest.mark.parametrize("wrap", SAME_ORDER.values(), ids=SAME_ORDER)
def test_each_type_is_ranked_in_its_order(wrap, x64):
    assert_array_equal(jaxperm.rank(wrap(ROWS)), ROWS)
    assert_array_equal(jaxperm.rank(wrap(ROWS[0])), ROWS[0])


@pytest.mark.parametrize(
    "estimator",
    [
        estimators.QuantileNormalizer("uniform"),
        estimators.SuquanClassifier("fixed"),
        estimators.LearnedKendallClassifier("fixed"),
        estimators.TopScoringPairsClassifier(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.slow
def test_estimators_take_the_same_containers(estimator):
    def outputs(x):
        is_transformer = hasattr(estimator, "transform")
        return (
            estimator.transform(x) if is_transformer else estimator.decision_function(x)
        )

    for label, wrap in (SAME_VALUES | SAME_ORDER).items():
        estimator.fit(wrap(ROWS), Y)
        with warnings.catch_warnings(action="ignore"):  # An array has no names.
            assert_same(outputs(wrap(ROWS)), outputs(ROWS), label)
    for advice, wrap in UNREADABLE.items():
        with pytest.raises(TypeError, match=advice):
            estimator.fit(wrap(ROWS), Y)


@pytest.mark.parametrize(
    "x",
    [
        [2**63 + 1, 2**63, 5],
        [2**53 + 1, 2**53, 0.5],
        [2**64, 2**64 - 1, -1],
        [Decimal("0.10000000000000000001"), Decimal("0.1"), 0],
        pd.DataFrame({"a": [2**53 + 1], "b": [2**53], "c": [0.5]}),
        pl.DataFrame({"a": [2**53 + 1], "b": [2**53], "c": [0.5]}),
        pa.table({"a": np.uint64([2**63]), "b": [2**63 - 1], "c": [-1]}),
        pd.Categorical([1, 2, 3], categories=[3, 2, 1], ordered=True),
        pd.Index(START - np.arange(3).astype("m8[ns]")),
        pa.chunked_array([[3], [2, 1]]),
    ],
)
def test_conversion_makes_no_ties(x):
    assert_array_equal(jaxperm.rank(x).ravel(), [2, 1, 0])


@pytest.mark.parametrize(
    "holes",
    [
        pd.array([2**62 + 1, None, 2**62], "Int64"),
        pl.Series([2**62 + 1, None, 2**62]),
        pa.array([7, None, 3]),
        np.array([7, pd.NA, 3]),
        np.array([1, "NaT", 0], "M8[ns]"),
        pd.Categorical(["mid", None, "low"], WORDS, ordered=True),
    ],
)
def test_a_missing_cell_is_nan(holes):
    assert_array_equal(jaxperm.rank(holes, where=[True, False, True]), [1, np.nan, 0])
    assert np.isnan(jaxperm.rank(holes)).all()


def test_a_nullable_frame_acts_as_one_with_nan():
    plain = np.where(ROWS == 2, np.nan, ROWS)
    plain[0] = ROWS[0]
    frame = pandas(plain, "Int64")
    for function in (
        jaxperm.kendall,
        jaxperm.partial_kendall,
        lambda x: jaxperm.rank(x, where=frame.notna()),
        lambda x: jaxperm.quantile_normalize(x, [0.0, 1.0, 2.0, 4.0]),
    ):
        assert_array_equal(function(frame), function(plain))


def test_the_normalizer_takes_nanoseconds_as_their_integers():
    dates = DATES
    for target in ("mean", "uniform"):
        normalize = estimators.QuantileNormalizer(target).fit_transform
        assert_array_equal(normalize(pandas(dates)), normalize(dates.astype(np.int64)))
    assert_array_equal(normalize(dates), (ROWS + 0.5) / 4)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (pandas(np.array(WORDS)[ROWS], "category"), "Column '0' of `x` holds text"),
        (ordered(ROWS, WORDS).assign(last=1), "'last' of `x` lacks the ordered"),
        (pandas(DATES).assign(last=1), "numbers.*against the dates of column"),
    ],
)
def test_cells_with_no_common_order_are_refused(x, cause):
    with pytest.raises(TypeError, match=cause):
        jaxperm.kendall(x)


def test_functions_of_values_refuse_what_has_only_an_order():
    with pytest.raises(TypeError, match="only the order can be used"):
        jaxperm.quantiles.mean(DATES)
    with pytest.raises(TypeError, match="holds text"):
        jaxperm.isotonic_regression(ordered(ROWS, WORDS))
    falling = ordered(ROWS, [6, 4, 2, 0])
    assert_array_equal(jaxperm.quantiles.mean(falling), [0, 2, 4, 6])


def test_frames_may_repeat_a_name_and_series_may_hold_rows():
    mixed = pandas(ROWS).astype({"0": float}).set_axis(list("aabb"), axis=1)
    for x in (mixed, pd.Series(list(ROWS)), pl.Series(ROWS)):
        assert_array_equal(jaxperm.rank(x), ROWS)


def test_float_ranks_are_pointed_to_permutations():
    for function in (jaxperm.inverse, jaxperm.is_permutation):
        with pytest.raises(TypeError, match="to_permutation"):
            function(jaxperm.from_ordering([2, 0, 1], 3))


def test_functions_without_data_work_under_a_transfer_guard():
    worth = jax.device_put(np.arange(3.0))
    for function in (
        jaxperm.quantiles.cauchy,
        jaxperm.quantiles.exponential,
        jaxperm.quantiles.gaussian,
        jaxperm.weights.hyperbolic,
        jaxperm.weights.logarithmic,
        lambda n: jaxperm.fourier.spectrum(jaxperm.kendall, n),
        lambda n: jaxperm.crosses.greedy(lambda mask: worth.sum(where=mask), n, 2),
    ):
        with jax.transfer_guard("disallow"):
            found = function(3)
        assert_same(found, function(3), str(function))


@pytest.mark.slow
def test_frames_of_numbers_need_no_extra():
    program = """
import sys, jaxperm, pandas as pd, polars as pl
sys.modules["narwhals"] = None
columns = {"a": [1], "b": [0.5]}
for x in pl.DataFrame(columns), pd.DataFrame(columns).astype({"a": "Int64"}):
    assert jaxperm.rank(x).tolist() == [[1, 0]]
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
