import re
import runpy
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.svm import SVC

import jaxperm

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs an example, and returns the numbers on each line by its first word."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        lines = filter(None, map(str.strip, capsys.readouterr().out.splitlines()))
        number = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
        return {
            line.split()[0]: [*map(float, re.findall(number, line))] for line in lines
        }

    return run


def test_digits_survive_distortion_under_rank_kernels(run):
    report = run("classify.py", "--samples", 300)
    assert report["largest"][0] < 1e-6
    for kernel in ("Kendall", "Mallows"):
        clean, distorted = report[kernel]
        assert clean == distorted > 95
    assert report["linear"][1] < report["linear"][0] - 10


def test_colon_tumours_reach_the_published_accuracy(run, data):
    assert run("classify.py", data / "colon_alon.npz", "--repeats", 3)["Kendall"][
        0
    ] == pytest.approx(86, abs=3)


def test_a_kernel_serves_svc_as_it_stands():
    x, y = load_digits(n_class=3, return_X_y=True)
    svm = SVC(kernel=jaxperm.kendall).fit(x[:100], y[:100])
    assert np.mean(svm.predict(x[100:150]) == y[100:150]) > 0.9


def test_gaussian_process_learns_that_the_top_matters(run):
    report = run("gaussian_process.py", "--samples", 60, "--steps", 60)
    assert report["after"][0] < report["before"][0]
    assert report["after"][1] < report["before"][1]
    assert report["weights"][0] > 1.3 * np.median(report["weights"])


def test_ranker_improves_on_held_out_lists(run):
    report = run("ranker.py", "--lists", 32, "--steps", 60)
    assert report["after"][0] < 20 < 35 < report["before"][0]


def test_partial_rankings_recover_sampled_tastes(run):
    assert run("partial_rankings.py", "--samples", 200)["agreement"][0] > 85


@pytest.mark.parametrize(
    ("name", "missing"), [("apa1980", "last"), ("cities", "interleave")]
)
def test_partial_rankings_of_real_voters(run, data, name, missing):
    path = data / f"{name}.csv.gz"
    report = run("partial_rankings.py", path, "--missing", missing, "--samples", 400)
    assert report["bloc"]
    assert report["mean"][0] > 0
