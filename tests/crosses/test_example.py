import pandas as pd

from tests.crosses.tables import table


def test_the_cross_of_a_named_table(run, tmp_path, monkeypatch):
    frame = pd.DataFrame(table(0)[0], columns=list("abcdef"))
    frame.assign(label=frame["a"] ^ frame["f"]).to_csv(
        tmp_path / "adult.csv.gz", index=False
    )
    monkeypatch.setenv("JAXPERM_DATA", str(tmp_path))
    report = run("cross_search.py", "adult")
    assert report["1"][1] < 0.6
    assert report["2"][1] == 1
    assert "3" not in report
