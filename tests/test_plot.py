import jax
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from jaxperm import crosses, distributions, plot, weights


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.draw_without_rendering()


def test_quantile_functions_are_standardised(ax):
    assert plot.quantile_function([10, 30], fixed={"flat": [2, 2]}, ax=ax) is ax
    flat, learned = (line.get_xydata() for line in ax.lines)
    assert_array_equal(flat, [[0.25, 0], [0.75, 0]])
    assert_array_equal(learned, [[0.25, -1], [0.75, 1]])


def test_a_dense_matrix_is_whole_and_centred(ax):
    assert plot.weight_matrix([[1, -4], [2, 0]], ax=ax) is ax
    assert_array_equal(ax.images[0].get_array(), [[1, -4], [2, 0]])
    assert ax.images[0].get_clim() == (-4, 4)


def test_structured_weights_show_the_pairs_that_count(ax):
    image = plot.weight_matrix(weights.additive([4, 2, 1]), ax=ax).images[0]
    assert_array_equal(image.get_array().compressed(), [6, 5, 3])


@pytest.mark.parametrize("bound", [None, 0.9])
def test_a_path_starts_at_chance_and_shows_its_bound(ax, bound):
    result = crosses.SearchResult(np.array([3, 1]), np.array([0.7, 0.8]), bound)
    assert plot.auc_path(result, ax=ax) is ax
    path, *rest = (list(line.get_ydata()) for line in ax.lines)
    assert path == [0.5, 0.7, 0.8]
    assert rest == ([] if bound is None else [[0.9, 0.9]])


def test_a_spectrum_leaves_out_the_mean(ax):
    blocks = {(1, 1, 1): [[2]], (2, 1): [[1, 1], [0, -1]], (3,): [[5]]}
    assert plot.spectrum(blocks, ax=ax) is ax
    assert_allclose(ax.containers[0].datavalues, [60, 40])


def test_the_default_is_the_current_axes():
    pyplot.switch_backend("agg")
    current = pyplot.gca()
    assert plot.weight_matrix(np.eye(2)) is current
    pyplot.close(current.figure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.quantile_function([[1, 2]]), "`f` must be 1-dim"),
        (lambda: plot.weight_matrix(np.ones((2, 2, 2))), "2-dim"),
        (lambda: plot.weight_matrix(np.ones((2, 3))), "square"),
        (lambda: plot.weight_matrix(weights.top_k(2)), "`n` is needed"),
        (lambda: plot.spectrum({}, of="data"), "`of`"),
        (lambda: plot.spectrum({(2, 1): np.eye(3)}), "must be 2 × 2"),
        (lambda: plot.spectrum([1, 2]), "`blocks` must be a dict"),
        (lambda: plot.quantile_function([]), "`f` needs"),
        (lambda: plot.quantile_function([1], fixed=[[1]]), "`fixed` must be a dict"),
        (lambda: plot.weight_matrix(np.eye(3), n=4), "`n` is 4"),
        (lambda: plot.auc_path([0.6]), "`result` must be"),
        (
            lambda: plot.auc_path(crosses.SearchResult([1], [0.6], None), names=["a"]),
            "`names` must name all",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_preferences_are_shares_in_consensus_order(ax):
    p = [[9, 1, 0], [3, 0, 1], [0, 4, 0]]
    image = plot.preferences(p, names=["a", "b", "c"], ax=ax).images[0].get_array()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["c", "b", "a"]
    assert_allclose(image.filled(-1), [[-1, 0.8, -1], [0.2, -1, 0.75], [-1, 0.25, -1]])
    with pytest.raises(ValueError, match="`names` must name 3"):
        plot.preferences(p, ranks=[0, 1, 2], names="ab")


def test_positions_by_cluster_and_under_a_model(ax):
    x = [[2, 1, 0], [np.nan, np.nan, 0], [0, 1, 2]]
    plot.positions(x, clusters=[5, 5, 7], sample_weight=[3, 1, 1], ax=ax)
    assert_allclose(
        [line.get_xdata() for line in ax.lines], [[0, 1.125, 1.875], [2, 1, 0]]
    )
    blocs = distributions.Mallows(np.array([[0, 1, 2], [1, 2, 0]]), np.full(2, 99.0))
    model = distributions.Mixture(np.log([0.1, 0.9]), blocs)
    plot.positions(model, key=jax.random.key(0), ax=ax)
    assert_allclose([line.get_xdata() for line in ax.lines[2:]], [[2, 0, 1], [0, 1, 2]])
    assert ax.lines[3].get_label() == "1 (90%)"
