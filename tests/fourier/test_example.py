import numpy as np
import pandas as pd
import pytest

from tests.reference import fourier as reference

pytestmark = pytest.mark.usefixtures("quick_compiles")


def test_opposed_voters_show_where_kendall_is_blind(run, tmp_path):
    report = run("spectrum.py", "--plot", tmp_path / "spectrum.png")
    ballots, kendall, mallows, diffusion = report["(3,2)"][2:]
    assert ballots > 50
    assert kendall == 0 < min(mallows, diffusion)
    assert (tmp_path / "spectrum.png").stat().st_size > 10_000


def test_the_apa_ballots_against_projections_by_characters(run, data):
    report = run("spectrum.py", "apa1980")
    full = pd.read_csv(data / "apa1980.csv.gz").dropna().to_numpy(int) - 1
    group, counts = reference.group(5), np.bincount(reference.numbers(full))
    characters = np.array([reference.character((3, 2), p) for p in group])
    projected = reference.convolve(characters, counts, 5) * 5 / 120
    assert report["5738"] == [len(full), 5]
    share = 100 * projected.var() / counts.var()
    assert report["(3,2)"][2] == pytest.approx(share, abs=0.06)
