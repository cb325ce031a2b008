import pandas as pd
import pytest

from tests.crosses.tables import table


@pytest.fixture
def csv(tmp_path):
    codes = table(0)[0]
    frame = pd.DataFrame(codes[:, [0, 1, 5]], columns=["language", "noise", "country"])
    frame["bought"] = (frame["language"] ^ frame["country"]).map({0: "no", 1: "yes"})
    frame.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def test_the_cross_of_a_csv_file(run, csv):
    report = run("cross_search.py", csv, "bought", "--plot", csv.with_suffix(".png"))
    assert csv.with_suffix(".png").stat().st_size
    assert report["1"][1] < 0.6
    assert report["2"][1] == 1
    assert "3" not in report


@pytest.mark.parametrize(
    ("label", "message"), [("x", "no column"), ("noise", "two values")]
)
def test_a_bad_label_is_named(run, csv, label, message, capsys):
    with pytest.raises(SystemExit):
        run("cross_search.py", csv, label)
    assert message in capsys.readouterr().err


def test_a_stray_word_among_numbers_is_named(run, csv, capsys):
    frame = pd.read_csv(csv, dtype=str)
    frame.loc[3, "noise"] = "?"
    frame.to_csv(csv, index=False)
    with pytest.raises(SystemExit):
        run("cross_search.py", csv, "bought")
    assert "'noise' holds numbers, but also ['?']" in capsys.readouterr().err
    assert run("cross_search.py", csv, "bought", "--missing", "?")["2"][1] == 1


def test_one_of_several_classes_can_be_the_label(run, csv):
    report = run("cross_search.py", csv, "noise", "--positive", 1, "-k", 1)
    assert report[f"{len(pd.read_csv(csv)):,}"][-1] == 3
