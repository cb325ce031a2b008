import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import jaxperm
from tests.registry.kernels import DEFINITIONS, KERNELS, assert_close

pytestmark = pytest.mark.usefixtures("quick_compiles")

ROWS = [[3, 0, 1, 1], [0, 1, 2, 3]]
FRAME = pd.DataFrame(ROWS, columns=list("abcd"))


@pytest.mark.parametrize(
    "x",
    [
        ROWS,
        FRAME,
        FRAME.astype("Int64"),
        FRAME.astype({"a": float}),
        np.asfortranarray(ROWS),
        np.array(ROWS, ">f4"),
        np.array(ROWS, np.longdouble),
        *(
            jnp.array(ROWS, dtype)
            for dtype in ("uint8", "uint32", "float16", "bfloat16")
        ),
    ],
)
def test_accepts_data_as_it_comes(x):
    assert_close(jaxperm.kendall(x), DEFINITIONS["tau-b"](ROWS))


def test_accepts_booleans_and_lists_of_tracers():
    assert_array_equal(jaxperm.rank([True, False, True]), [1.5, 0, 1.5])
    assert_array_equal(jax.jit(lambda a: jaxperm.rank([a, -a]))(1.0), [1, 0])


@pytest.mark.parametrize(
    "rising",
    [
        [1, 1 + 1e-12, 1 + 2e-12],
        [-1e-300, 0, 1e-300],
        [1e100, 1e200, np.inf],
        np.int64([1, 2**32 + 1, 2**33 + 1]),
        np.int64([2**62, 2**62 + 1, 2**62 + 2]),
        np.uint64([0, 2**63, 2**64 - 1]),
        np.uint32([0, 2**31, 2**32 - 1]),
    ],
)
def test_wide_host_values_keep_their_order(x64, rising):
    assert jaxperm.kendall(rising, [0, 1, 2]) == 1
    assert_array_equal(jaxperm.rank(rising, descending=True), [2, 1, 0])


def test_wide_host_values_keep_their_ties_and_nan(rng):
    x = 1 + 1e-12 * rng.integers(0, 40, (4, 150))
    assert_array_equal(
        jaxperm.rank(x, ties="ordinal"), stats.rankdata(x, "ordinal", axis=1) - 1
    )
    assert_close(jaxperm.concordant_pairs(x), DEFINITIONS["concordant"](x))
    expected = DEFINITIONS["tau-b"](x, x[:1])[:, 0]
    x[2, 5] = expected[2] = np.nan
    assert_close(jaxperm.kendall(x, x[0]), expected)


def test_result_types(x64):
    def dtype(function, *arguments, **options):
        return jax.eval_shape(lambda: function(*arguments, **options)).dtype

    default = np.float64 if x64 else np.float32
    single, half = np.float32(ROWS), np.float16(ROWS)
    assert dtype(jaxperm.rank, single) == np.float32
    assert dtype(jaxperm.kendall, single, ROWS) == np.float32
    assert dtype(jaxperm.rank, half) == dtype(jaxperm.kendall, ROWS) == default
    assert dtype(jaxperm.mallows, single, lam=1.0) == np.float32
    assert dtype(jaxperm.mallows, single, lam=np.float64(1)) == default
    assert dtype(jaxperm.to_permutation, ROWS) == (np.int64 if x64 else np.int32)


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_kernels_name_the_bad_argument(kernel):
    for x, y, error, message in [
        ([1, 2, 3], [1, 2], ValueError, "same number of items.* 3 and 2"),
        (np.zeros((2, 2, 2)), None, ValueError, "`x`.* 3 axes"),
        ([1, 2], np.zeros((2, 2, 2)), ValueError, "`y`.* 3 axes"),
        (3.0, None, ValueError, "`x` needs a last axis"),
        ([], [], ValueError, "at least one item"),
        ([[1, 2], [1]], None, ValueError, "`x` has rows of unequal lengths"),
        ([1j, 2j], None, TypeError, "`x` must hold real.*complex"),
        ([1, 2], ["a", "b"], TypeError, "`y` must hold real"),
        ([1, None], None, TypeError, "`x` must hold real"),
        (FRAME.assign(a=["1", "2"]), None, TypeError, "`x` must hold real"),
        (np.ma.masked_equal([1, 2], 2), None, TypeError, "`x` is a masked array"),
        (FRAME, FRAME[list("bacd")], ValueError, "labels in different orders"),
    ]:
        with pytest.raises(error, match=message):
            kernel(x, y)


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (jaxperm.kendall, {"variant": "c"}, ValueError, "`variant` must be one of"),
        (jaxperm.rank, {"ties": "first"}, ValueError, "`ties` must be one of"),
        (jaxperm.rank, {"descending": "no"}, ValueError, "`descending` must be one of"),
        (jaxperm.rank, {"where": [1, 0, 1]}, TypeError, "`where` must be boolean"),
        (jaxperm.rank, {"where": [True] * 2}, ValueError, "`where` has shape"),
        (jaxperm.mallows, {"lam": -0.1}, ValueError, "`lam` must not be negative"),
        (jaxperm.mallows, {"lam": np.nan}, ValueError, "`lam` must not be negative"),
        (jaxperm.mallows, {"lam": [1, 2]}, ValueError, "`lam` must be a scalar"),
        (jaxperm.mallows, {"lam": "1"}, TypeError, "`lam` must hold real"),
        (
            jaxperm.position_kernel,
            {"degree": 0},
            ValueError,
            "`degree` must be at least",
        ),
        (
            jaxperm.position_kernel,
            {"degree": 1.5},
            TypeError,
            "`degree` must be an int",
        ),
        (jax.jit(jaxperm.rank), {"descending": True}, TypeError, "must be static"),
        (jaxperm.kendall, {"smoothing": -1}, ValueError, "`smoothing` must not be neg"),
        (jaxperm.rank, {"smoothing": np.inf}, ValueError, "`smoothing` must be finite"),
        (jaxperm.spearman, {"noise": "normal"}, ValueError, "`noise` must be one of"),
        (
            jaxperm.rank,
            {"smoothing": 1, "ties": "min"},
            ValueError,
            "must be 'average'",
        ),
        (
            jaxperm.partial_kendall,
            {"missing": "first"},
            ValueError,
            "`missing` must be",
        ),
        (
            jaxperm.kendall_loss,
            {"targets": [1, 2], "smoothing": 1},
            ValueError,
            "same shape",
        ),
        (
            jaxperm.kendall_loss,
            {"targets": [1, 2, 3], "smoothing": None},
            TypeError,
            "must be a number",
        ),
        (jaxperm.from_ordering, {"n": 0}, ValueError, "`n` must be at least 1"),
        (jaxperm.compose, {"q": [0, 1]}, ValueError, "same number of items"),
        (jaxperm.compose, {"q": [0.0, 1.0, 2.0]}, TypeError, "`q` must hold integers"),
    ],
)
def test_bad_options(function, options, error, message):
    with pytest.raises(error, match=message):
        function(np.array([2, 0, 1]), **options)


def test_a_negative_lam_is_refused_under_grad():
    with pytest.raises(ValueError, match="`lam` must not be negative"):
        jax.grad(lambda lam: jaxperm.mallows([0, 1], lam=lam))(-1.0)


def test_wide_host_parameters_do_not_wrap():
    x, large = [0, 1], np.int64(2**32)
    assert jaxperm.mallows(x, [1, 0], lam=large) == 0
    assert_array_equal(jaxperm.rank([0, 2**31], smoothing=large), [0.125, 0.875])
    for weights in (np.full((2, 2), large), jaxperm.weights.additive([large, 0])):
        assert jaxperm.weighted_kendall(x, weights=weights) == 2.0**64


def test_labels_must_agree_in_order_only():
    with pytest.raises(ValueError, match="different orders"):
        jaxperm.kendall(FRAME, FRAME.iloc[0][::-1])
    with pytest.raises(ValueError, match=r"`scores` and `targets`.*different orders"):
        jaxperm.kendall_loss(FRAME, FRAME[list("dcba")], smoothing=1)
    numbered = pd.DataFrame(ROWS)
    assert_close(
        jaxperm.kendall(numbered, numbered.rename(columns=str)), jaxperm.kendall(ROWS)
    )
