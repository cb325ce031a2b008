"""What holds for every kernel, on every back end and on tied input too."""

import jax
import numpy as np
import pytest
from hypothesis import given

import jaxperm
from tests.kernels.catalogue import (
    DEFINITIONS,
    DISTANCES,
    DISTINCT,
    INTEGER,
    KERNELS,
    POSITIVE,
    REAL,
    N,
    assert_close,
)
from tests.reference import orders as reference
from tests.strategies import permutations, scores, seeds

pytestmark = pytest.mark.usefixtures("quick_compiles", "backend")

M, P = 6, 4
every_kernel = pytest.mark.parametrize("label", KERNELS)
every_distinct_kernel = pytest.mark.parametrize("label", DISTINCT)


@every_kernel
@given(x=scores(M, N))
def test_equals_its_definition_and_is_exactly_symmetric(label, x):
    gram = np.asarray(KERNELS[label](x))
    assert_close(gram, DEFINITIONS[label](x))
    np.testing.assert_array_equal(gram, gram.T)


@every_distinct_kernel
@given(x=scores(M, N), y=scores(P, N))
def test_equals_its_definition_between_two_sets(label, x, y):
    assert_close(KERNELS[label](x, y), DEFINITIONS[label](x, y))


@pytest.mark.parametrize("label", POSITIVE + DISTANCES)
@given(x=scores(M, N))
def test_positive_semidefinite(label, x):
    gram = np.asarray(KERNELS[label](x), float)
    if label in DISTANCES:  # A squared Euclidean distance, once centred.
        centre = np.eye(M) - 1 / M
        gram = -centre @ gram @ centre
    defined = ~np.isnan(gram.diagonal())
    eigenvalues = np.linalg.eigvalsh(gram[defined][:, defined])
    assert np.all(eigenvalues >= -1e-5 * eigenvalues.max(initial=1))


@every_kernel
@given(x=scores(M, N), renaming=permutations(N))
def test_right_invariant(label, x, renaming):
    assert_close(KERNELS[label](x[:, renaming]), np.asarray(KERNELS[label](x)))


@every_kernel
@given(x=scores(M, N), seed=seeds)
def test_unchanged_by_an_increasing_map_of_each_sample(label, x, seed):
    steps = np.random.default_rng(seed).uniform(0.1, 9, x.shape)
    levels = np.array([np.unique(row, return_inverse=True)[1] for row in x])
    mapped = np.take_along_axis(steps.cumsum(axis=1) - 20, levels, axis=1)
    kernel = KERNELS[label]
    np.testing.assert_array_equal(kernel(mapped.astype(np.float32)), kernel(x))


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
def test_has_the_shapes_of_inner(label):
    for shapes in [[(N,)], [(0, N)], [(N,), (P, N)], [(0, N), (N,)], [(M, N), (0, N)]]:
        arrays = [np.zeros(shape, np.float32) for shape in shapes]
        shape = jax.eval_shape(KERNELS[label], *arrays).shape
        assert shape == np.inner(arrays[0], arrays[-1]).shape


@every_distinct_kernel
@given(x=scores(M, N), y=scores(M, N))
def test_vmap_pairs_rows_in_double_precision(label, x, y):
    with jax.enable_x64():
        paired = jax.vmap(KERNELS[label])(x.astype(float), y.astype(float))
    assert paired.dtype == (np.int64 if label in INTEGER else np.float64)
    assert_close(paired, DEFINITIONS[label](x, y).diagonal())


@pytest.mark.parametrize("label", REAL)
def test_nan_stays_in_its_row_and_column(label, rng):
    x, y = (rng.normal(size=(rows, N)).astype(np.float32) for rows in (M, P))
    expected = DEFINITIONS[label](x, y)
    x[1, 3] = y[2, 0] = expected[1] = expected[:, 2] = np.nan
    if label in DISTINCT:
        assert_close(KERNELS[label](x, y), expected)
    marked = np.arange(M) == 1
    assert (np.isnan(KERNELS[label](x)) == (marked | marked[:, None])).all()


@pytest.mark.parametrize("label", INTEGER)
def test_nan_is_a_bad_value_for_counts(label):
    x = np.array([[0, 1, 2], [0, np.nan, 2]])
    with pytest.raises(ValueError, match="`y` holds NaN"):
        KERNELS[label](x[0], x)
    own = getattr(reference, f"{label}_pairs")(x[0], x[0])
    np.testing.assert_array_equal(jax.jit(KERNELS[label])(x), [[own, -1], [-1, -1]])
