import runpy

import jax
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import jaxperm
from tests.conftest import EXAMPLES

pytestmark = pytest.mark.usefixtures("quick_compiles")

DIGITS, LABELS = load_digits(return_X_y=True)


@pytest.fixture
def short_search(monkeypatch):
    """Two values of C on two folds: scikit-learn's overhead is most of the time."""

    def search(svm, grid):
        return GridSearchCV(svm, {"C": grid["C"][3:5]}, cv=2)

    monkeypatch.setattr("sklearn.model_selection.GridSearchCV", search)


def test_digits_survive_distortion_under_rank_kernels(run, short_search):
    report = run("classify.py", "--samples", 200)
    assert report["largest"][0] < 1e-6
    for kernel in ("Kendall", "Mallows"):
        clean, distorted = report[kernel]
        assert clean == distorted > 95
    assert report["linear"][1] < report["linear"][0] - 10


def test_classify_reads_a_file(run, tmp_path, short_search):
    """The same shapes as above, so that nothing compiles."""
    np.savez(tmp_path / "zeros.npz", X=DIGITS[:200], y=LABELS[:200] == 0)
    assert run("classify.py", tmp_path / "zeros.npz")["Kendall"][0] > 98


def test_a_kernel_serves_svc_as_it_stands():
    # As the example ran, whose compiled code then serves.
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        svm = SVC(kernel=jaxperm.kendall).fit(DIGITS[:200], LABELS[:200])
        predicted = svm.predict(np.sqrt(DIGITS[200:400]))
    assert np.mean(predicted == LABELS[200:400]) > 0.8


@pytest.mark.slow
def test_colon_tumours_reach_the_published_accuracy(data, full_compiles):
    accuracies = runpy.run_path(str(EXAMPLES / "classify.py"))["accuracies"]
    with np.load(data / "colon_alon.npz") as file:
        gram, y = np.asarray(jaxperm.kendall(file["X"])), file["y"]
    assert accuracies(gram, gram, y, repeats=3)[0] == pytest.approx(0.86, abs=0.03)


@pytest.mark.slow
def test_gaussian_process_learns_that_the_top_matters(run):
    report = run("gaussian_process.py", "--samples", 60, "--steps", 60)
    assert report["after"][0] < report["before"][0]
    assert report["after"][1] < report["before"][1]
    assert report["weights"][0] > 1.3 * np.median(report["weights"])


@pytest.mark.slow
def test_weights_raise_a_rankers_precision_at_the_top(run):
    report = run("ranker.py", "--lists", 64, "--steps", 100, "--seeds", 3)
    assert report["weighted"][1] > report["plain"][1] > 0.3


@pytest.mark.slow
def test_a_network_learns_through_a_top_k_kernel(run):
    report = run("top_weighted_network.py", "--steps", 60)
    assert report["after"][0] > 65 > 40 > report["before"][0]


@pytest.mark.slow
def test_bayesian_optimisation_finds_a_shorter_tour(run, full_compiles):
    report = run("bayesian_optimization.py", "--evaluations", 40, "--seeds", 2)
    assert report["Bayesian"][0] < min(report["hill"][0], report["random"][0])


def test_partial_rankings_recover_sampled_tastes(run):
    assert run("partial_rankings.py", "--samples", 200)["agreement"][0] > 85


def test_the_apa_ballots_split_between_two_camps(run, data):
    report = run("partial_rankings.py", "apa1980", "--samples", 1000)
    assert 300 < report["bloc"][0] < 700


def test_retrieval_systems_agree_most_with_their_like(run, tmp_path):
    report = run("retrieval.py", "--queries", 20, "--figure", tmp_path / "a.png")
    assert 1 > report["Euclidean"][0] > 0.8 > 0.5 > report["sketch"][0]
    assert (tmp_path / "a.png").stat().st_size > 10_000


@pytest.mark.slow
def test_two_groups_differ_on_the_planted_item(run):
    report = run("two_groups.py", "--samples", 1000)
    assert max(report["Kendall"][1], report["Mallows"][1]) < 0.01
    assert min("ABCDEF", key=lambda item: report[item][-1]) == "C"


def test_the_young_and_the_old_rank_their_sources_differently(run, data):
    report = run("two_groups.py", "eurobarometer55_2", "--samples", 1000)
    assert max(report["Kendall"][1], report["Mallows"][1]) < 0.01


@pytest.mark.slow
def test_an_election_gives_its_consensus_and_blocs(run):
    report = run("election.py")
    assert report["cost"][0] == report["cost"][1]
    assert report["bloc"][1] == pytest.approx(35, abs=7)


@pytest.mark.slow
def test_a_plackett_luce_loss_trains_a_network(run):
    report = run("listwise.py", "--steps", 80)
    assert report["after"][0] > 0.6 > 0.3 > report["before"][0]


@pytest.mark.slow
def test_the_quickstart_does_what_it_says(run):
    report = run("quickstart.py")
    assert report["Kendall"][0] == report["Kendall"][1] > 90 > report["linear"][1]
    assert report["tau"][1] > 0.7


@pytest.mark.slow
def test_a_mixture_prefers_the_true_number_of_blocs(run):
    assert run("voter_mixture.py", "--most", 2)["chosen:"] == [2]


@pytest.mark.slow
def test_rank_losses_withstand_a_heavy_tail(run):
    report = run("whole_data_ranker.py", "--steps", 100, "--seeds", 1)
    assert min(report["Kendall"][0], report["Spearman"][0]) > report["squared"][0] > 0.5


@pytest.mark.slow
def test_a_screen_finds_the_modules_of_genes(run):
    report = run("gene_network.py", "--genes", 250)
    assert report["kept:"][0] > 0.8 * 8 * 105
    assert report["false:"][0] < 8


@pytest.mark.slow
def test_a_weak_forecast_shows_over_many_days(run):
    report = run("daily_correlation.py")
    for value, low, high in (report["mean"], report["last"]):
        assert low < value < high
    assert 0 < report["mean"][1] < report["mean"][2] < 0.06


@pytest.mark.slow
def test_a_simulated_leaderboard(run):
    logit, error = run("leaderboard.py")["logit"][:2]
    assert logit > 0.6 > 0.2 > error > 0.05


def test_the_leaderboard_of_language_models(run, data):
    assert run("leaderboard.py", "llmfao")["logit"][:2] == [0.99, 0.21]


@pytest.mark.slow
def test_orders_withstand_a_batch_effect(run):
    report = run("batch_effects.py")
    assert min(report[name][0] for name in ("normalised", "SUQUAN", "Kendall")) > 85
    assert report["raw"][0] < 65
