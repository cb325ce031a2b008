import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.sweep


def test_microarrays_find_a_planted_pair_of_genes(run, rng, tmp_path):
    x, y = rng.normal(size=(60, 4)), np.arange(60) % 2
    x[:, :2] += 3 * np.outer(2 * y - 1, [1, -1])
    np.savez(tmp_path / "genes.npz", X=x, y=y, is_test=np.arange(60) >= 40)
    report = run(
        "microarrays.py",
        tmp_path / "genes.npz",
        "--repeats",
        2,
        "--figure",
        tmp_path / "a.png",
    )
    assert sum(name.startswith(("SVM", "KFD")) for name in report) == 11
    for name in (
        "SVM-Kendall-all",
        "KFD-Kendall-all",
        "SVM-linear-top",
        "TSP",
        "k-TSP",
        "APMV",
    ):
        assert report[name][0] >= 90
    assert (tmp_path / "a.png").stat().st_size


def test_eurobarometer_compares_twelve_kernels(run, rng, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXPERM_DATA", str(tmp_path))
    table = pd.DataFrame(1 + rng.random((700, 6)).argsort(axis=1))
    table.assign(sex="female", label=1 * (table[0] < table[1])).to_csv(
        tmp_path / "eurobarometer55_2.csv.gz", index=False
    )
    options = "--draws", 1, "--figure", tmp_path / "a.png"
    report = run("eurobarometer.py", *options)
    assert len(report) == 1 + 12
    for name in ("standard", "average", "learned-svd", "learned-opt"):
        assert report[name][0] > 0.95
    assert (tmp_path / "a.png").stat().st_size


def test_cifar_learns_a_better_target(run, rng, tmp_path):
    x = rng.integers(0, 256, (1000, 3, 3), np.uint8)
    flat = x.reshape(1000, 9)
    y = 1 * (flat.argmax(axis=1) < 4)
    np.savez(
        tmp_path / "a.npz",
        X_train=x[:700],
        y_train=y[:700],
        X_test=x[700:],
        y_test=y[700:],
    )
    report = run(
        "cifar.py", tmp_path / "a.npz", "--l2", 0.1, "--figure", tmp_path / "a.png"
    )
    for name in ("svd", "bnd", "spav"):
        assert report[name][0] > 0.99 > 0.9 > report["median"][0]
    assert (tmp_path / "a.png").stat().st_size


def test_cifar_runs_every_pair_of_classes_and_resumes(run, rng, tmp_path):
    x = rng.integers(0, 256, (900, 3, 3), np.uint8)
    y = np.arange(900) % 3
    x[np.arange(900), y, y] = 255
    np.savez(
        tmp_path / "a.npz",
        X_train=x[:600],
        y_train=y[:600],
        X_test=x[600:],
        y_test=y[600:],
    )
    arguments = "cifar.py", tmp_path / "a.npz", "--figure", tmp_path / "a.png"
    report = run(*arguments)
    assert report["bnd"][0] > 0.9
    first, *others = sorted((tmp_path / "a.aucs").iterdir())
    assert len(others) == 2
    first.write_text(pd.read_json(first, typ="series").mul(0).to_json())
    assert run(*arguments)["bnd"][0] == pytest.approx(
        report["bnd"][0] * 2 / 3, abs=0.03
    )
    assert (tmp_path / "a.png").stat().st_size
