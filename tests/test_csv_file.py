"""The examples' reader gives the clean table, or names the cause."""

import argparse

import csv_file
import pandas as pd
import pytest

CLEAN = (
    "city,price,day\nZürich,1169.25,2024-02-01\nLyon,,2024-01-13\nLyon,8.5,2023-12-05\n"
)
EXPECTED = {
    "city": ["Zürich", "Lyon", "Lyon"],
    "price": [1169.25, None, 8.5],
    "day": pd.to_datetime(["2024-02-01", "2024-01-13", "2023-12-05"], utc=True),
}
SEMICOLONS = CLEAN.replace(",", ";")
DAY_FIRST = (
    CLEAN.replace("2024-02-01", "01/02/2024")
    .replace("2024-01-13", "13/01/2024")
    .replace("2023-12-05", "05/12/2023")
)


@pytest.fixture
def read(tmp_path):
    def read(text, *flags):
        parser = argparse.ArgumentParser()
        csv_file.add_options(parser)
        options = parser.parse_args(flags)
        (tmp_path / "a.csv").write_text(text, options.encoding or "utf-8")
        return csv_file.read(tmp_path / "a.csv", options).reset_index(drop=True)

    return read


def assert_clean(table):
    pd.testing.assert_frame_equal(table, pd.DataFrame(EXPECTED))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Prices by city\n\n" + CLEAN,
        CLEAN.replace("Lyon,8", "\n,,\nLyon,8") + "\n",
        CLEAN.replace("Lyon,,", "Lyon,NA,"),
    ],
)
def test_dialects_need_no_option(read, text):
    assert_clean(read(text))


@pytest.mark.parametrize(
    ("text", "cause", "cure"),
    [
        (
            SEMICOLONS.replace(".", ","),
            "'price'.*1169,25.*--decimal",
            ["--decimal", ","],
        ),
        (
            CLEAN.replace("1169.25", '"1,169.25"'),
            "1,169.25.*--thousands",
            ["--thousands", ","],
        ),
        (DAY_FIRST, "'day' holds dates.*--dates", ["--dates", "%d/%m/%Y"]),
        ("Prices,,\n" + CLEAN, "may be a title; see --skip", ["--skip", "1"]),
        ("a,b,c\n" + CLEAN, "--skip if that is a second header", ["--skip", "1"]),
        (
            CLEAN.replace("Lyon,,", "Lyon,?,"),
            r"\['\?'\].*--missing",
            ["--missing", "?"],
        ),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cure(read, text, cause, cure):
    with pytest.raises(ValueError, match=cause):
        read(text)
    assert_clean(read(text, *cure))


def test_another_encoding(read):
    assert_clean(read(CLEAN, "--encoding", "latin-1"))


def test_a_point_under_a_decimal_comma_is_not_guessed(read):
    text = "a;b\n1.169;1\n2,5;2\n"
    with pytest.raises(ValueError, match=r"1\.169"):
        read(text, "--decimal", ",")
    assert read(text, "--decimal", ",", "--thousands", ".")["a"].tolist() == [1169, 2.5]


@pytest.mark.parametrize("longer", [1, 2])
def test_rows_above_a_longer_one_are_not_lost(read, longer):
    with pytest.raises(ValueError, match="more cells than the first"):
        read("a,b\n" + "1,2\n" * 9 + "1,2,3\n" * longer)


def test_a_row_that_starts_with_a_hash_is_no_comment(read):
    rows = "a,b\n" + "1,x\n2,y\n3,z\n" * 9
    table = read(rows + "#N/A,flat #3\n")
    assert table["b"].tolist()[-2:] == ["z", "flat #3"]
    with pytest.raises(ValueError, match="#DIV/0!"):
        read(rows + "#DIV/0!,x\n")
