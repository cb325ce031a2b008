"""What holds for every kernel, on every path, and on tied input too."""

import inspect

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxperm
from tests import paths
from tests.reference import orders as reference
from tests.registry.kernels import (
    CASES,
    DEFINITIONS,
    DISTANCES,
    DISTINCT,
    HOLE_CASES,
    INTEGER,
    KERNELS,
    LIST_CASES,
    LIST_ITEMS,
    POSITIVE,
    REAL,
    N,
    assert_close,
    cases,
)
from tests.strategies import item_lists, permutations, scores, seeds, with_holes
from tests.test_api import PUBLIC

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compiles")]

M, P = 6, 4
# Longer than a word of bits, a bucket, and a tied group that counts as short.
LONG = cases(37)
every_distinct_kernel = pytest.mark.parametrize("label", DISTINCT)


def samples(case, rows):
    drawn = scores(rows, case.n)
    return drawn if case.takes_ties else drawn.map(lambda x: np.float32(x.argsort()))


def assert_semidefinite(gram):
    defined = ~np.isnan(gram.diagonal())
    eigenvalues = np.linalg.eigvalsh(gram[defined][:, defined].astype(float))
    assert np.all(eigenvalues >= -1e-5 * eigenvalues.max(initial=1))


def assert_the_promises(label, case, data, missing=None):
    x = data.draw(with_holes(M, case.n) if missing else samples(case, M))
    gram = case.kernel(x)
    assert_close(gram, case.definition(x))
    gram = np.asarray(gram)
    np.testing.assert_array_equal(gram, gram.T)

    # test_missing.py has the counterexample for "omit".
    if label in POSITIVE + DISTANCES and missing != "omit":
        centre = np.eye(M) - 1 / M
        # A squared Euclidean distance gives inner products, once centred.
        assert_semidefinite(-centre @ gram @ centre if label in DISTANCES else gram)

    # Right-invariance: the items can be renamed.
    assert_close(case.kernel(x[:, data.draw(permutations(case.n))]), gram)

    # Any increasing map can be applied to each sample.
    steps = np.random.default_rng(data.draw(seeds)).uniform(0.1, 9, x.shape)
    levels = np.array([np.unique(row, return_inverse=True)[1] for row in x])
    mapped = np.take_along_axis(steps.cumsum(axis=1) - 20, levels, axis=1)
    mapped[np.isnan(x)] = np.nan
    np.testing.assert_array_equal(case.kernel(mapped.astype(np.float32)), gram)


def test_every_public_kernel_is_in_the_table():
    """A kernel is a function whose second sample may be left out, and gives a Gram."""
    kernels = set()
    for name, function in PUBLIC.items():
        parameters = inspect.signature(function).parameters
        second = parameters.get("y") or parameters.get("b")
        if inspect.isfunction(function) and second and second.default is None:
            is_other = "kernel" in parameters or ".stats." in name
            kernels |= set() if is_other else {function}
    assert kernels == {c.function for c in [*CASES.values(), *LIST_CASES.values()]}


@pytest.mark.parametrize("label", CASES)
@settings(max_examples=25)
@given(st.data())
def test_every_kernel_keeps_the_promises(label, native_or_pure, data):
    assert_the_promises(label, CASES[label], data)


@pytest.mark.parametrize(("label", "missing"), HOLE_CASES)
@given(st.data())
def test_so_does_every_meaning_of_nan(label, missing, data):
    assert_the_promises(label, HOLE_CASES[label, missing], data, missing)


@pytest.mark.parametrize("label", LIST_CASES)
@given(st.data())
def test_so_does_every_measure_on_lists(label, data):
    case = LIST_CASES[label]
    # test_lists.py has the counterexamples for the distance, and for uneven `rbo`.
    a = data.draw(item_lists(M, case.n, LIST_ITEMS, even=label == "rbo"))
    gram = case.kernel(a)
    assert_close(gram, case.definition(a))
    gram = np.asarray(gram)
    np.testing.assert_array_equal(gram, gram.T)
    if label not in DISTANCES:
        assert_semidefinite(gram)
    renamed = np.int32([*data.draw(permutations(LIST_ITEMS)), -1])[a]
    np.testing.assert_array_equal(case.kernel(renamed), gram)


@pytest.mark.parametrize("path", paths.COUNTS)
def test_so_does_every_way_to_count(path, force):
    force(**paths.COUNTS[path], partial_by_products=False)

    @settings(max_examples=25)
    @given(st.data())
    def check(data):
        for label in ("concordant", "tau-b", "mallows", "interleave"):
            assert_the_promises(label, LONG[label], data)

    check()


@pytest.mark.parametrize("path", paths.SUMS)
def test_so_does_every_way_to_sum_weights(path, force):
    force(**paths.SUMS[path])

    @given(st.data())
    def check(data):
        for label in ("average", "additive, normalised"):
            assert_the_promises(label, LONG[label], data)

    check()


@every_distinct_kernel
@given(st.data())
def test_equals_its_definition_between_two_sets(label, backend, data):
    x, y = (data.draw(samples(CASES[label], rows)) for rows in (M, P))
    assert_close(KERNELS[label](x, y), DEFINITIONS[label](x, y))


@given(x=scores(M, N))
def test_equals_the_inner_product_of_its_embedding(x):
    def inner(a, b=None):
        return a.reshape(M, -1) @ (a if b is None else b).reshape(M, -1).T

    def unit(rows):
        with np.errstate(invalid="ignore"):
            return rows / np.sqrt(inner(rows).diagonal())[:, None, None]

    phi = np.asarray(jaxperm.kendall_embedding(x), float)
    pi = np.asarray(jaxperm.permutation_matrix(x), float)
    signs = phi - phi.mT
    squared = ((signs[:, None] - signs[None]) ** 2).sum(axis=(2, 3)) / 8
    cubed = np.einsum("sa,sb,sc->sabc", *[pi.reshape(M, -1)] * 3)
    for label, expected in {
        "concordant": inner(phi),
        "discordant": inner(phi, phi.mT),
        "tau-a": inner(signs) / (N * (N - 1)),
        "tau-b": inner(unit(signs)),
        "distance": squared,
        "mallows": np.exp(-0.1 * squared),
        "position": inner(pi),
        "position, cubed": inner(cubed),
        "spearman": inner(unit(np.asarray(jaxperm.rank(x))[..., None] - (N - 1) / 2)),
    }.items():
        assert_close(KERNELS[label](x), expected)


@every_distinct_kernel
def test_has_the_shapes_of_inner(label, native_or_pure):
    n = CASES[label].n
    for shapes in [[(n,)], [(0, n)], [(n,), (P, n)], [(0, n), (n,)], [(M, n), (0, n)]]:
        arrays = [np.zeros(shape, np.float32) for shape in shapes]
        shape = jax.eval_shape(KERNELS[label], *arrays).shape
        assert shape == np.inner(arrays[0], arrays[-1]).shape


@every_distinct_kernel
@given(st.data())
def test_vmap_pairs_rows_in_double_precision(label, native_or_pure, data):
    x, y = (data.draw(samples(CASES[label], M)) for _ in range(2))
    with jax.enable_x64():
        paired = jax.vmap(KERNELS[label])(x.astype(float), y.astype(float))
    assert paired.dtype == (np.int64 if label in INTEGER else np.float64)
    assert_close(paired, DEFINITIONS[label](x, y).diagonal())


@pytest.mark.parametrize("label", REAL)
def test_nan_stays_in_its_row_and_column(label, native_or_pure, rng):
    x, y = (rng.random((rows, CASES[label].n), np.float32) for rows in (M, P))
    expected = DEFINITIONS[label](x, y)
    x[1, 3] = y[2, 0] = expected[1] = expected[:, 2] = np.nan
    if label in DISTINCT:
        assert_close(KERNELS[label](x, y), expected)
    marked = np.arange(M) == 1
    assert (np.isnan(KERNELS[label](x)) == (marked | marked[:, None])).all()


@pytest.mark.parametrize("label", INTEGER)
def test_nan_is_a_bad_value_for_counts(label, native_or_pure):
    x = np.array([[0, 1, 2], [0, np.nan, 2]])
    with pytest.raises(ValueError, match="`y` holds NaN"):
        KERNELS[label](x[0], x)
    own = getattr(reference, f"{label}_pairs")(x[0], x[0])
    np.testing.assert_array_equal(jax.jit(KERNELS[label])(x), [[own, -1], [-1, -1]])
