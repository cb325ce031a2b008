import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxperm.datasets import read_preflib

TEXT = """# DATA TYPE: toi
# NUMBER ALTERNATIVES: 3
# NUMBER VOTERS: 10
# NUMBER UNIQUE ORDERS: 3
# ALTERNATIVE NAME 1: Zoë
# ALTERNATIVE NAME 2: B: the second
# ALTERNATIVE NAME 3: C
5: 3,1,2
4: {1,3},2
1: 2
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "votes.toi").write_bytes(text.encode(encoding))
        return read_preflib(tmp_path / "votes.toi")

    return read


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n\r\n"),
        TEXT.replace(",", " , "),
        TEXT.strip(),
    ],
)
def test_ties_and_unranked_items(read, text):
    ranks, counts, names = read(text)
    assert_array_equal(ranks, [[1, 2, 0], [0, 2, 0], [np.nan, 0, np.nan]])
    assert_array_equal(counts, [5, 4, 1])
    assert names == ("Zoë", "B: the second", "C")


def test_an_empty_name_and_an_empty_ballot_are_read(read):
    profile = read(TEXT.replace("3: C", "3: ").replace("1: 2\n", "1:\n"))
    assert profile.names == ("Zoë", "B: the second", "")
    assert np.isnan(profile.ranks[-1]).all()


def test_a_repeated_order_keeps_both_counts(read):
    assert_array_equal(read(TEXT.replace("1: 2\n", "1: 3,1,2\n")).counts, [5, 4, 1])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("3,1,2", "3,x1,2", "line 8 must be a count"),
        ("3,1,2", "3 1 2", "line 8 must be a count"),
        ("5:", "-5:", "line 8 must be a count"),
        ("{1,3}", "{1,3", "line 9 must be a count"),
        ("3,1,2", "3,1,1", "line 8 repeats an item"),
        ("3,1,2", "3,1,0", "line 8 has item 0"),
        ("1: 2\n", "", "10 voters, but it has 9"),
        ("ORDERS: 3", "ORDERS: 4", "4 unique orders"),
        ("# ALTERNATIVE NAME 3: C\n", "", "3 alternatives, but it has 2"),
        ("3: C\n", "3: C\n# ALTERNATIVE NAME 1: D\n", "line 8 names item 1 again"),
        ("VOTERS: 10", "VOTERS: ten", "ten"),
        ("toi", "soi", "line 9 has a tie"),
        ("toi", "toc", "line 10 lacks items"),
        ("toi", "cat", "its type is 'cat'"),
        ("1: 2\n", "1:", "cut short: line 10"),
        (TEXT, "# DATA TYPE: wmd\n1,2,0.5\n", "its type is 'wmd'"),
        (TEXT, "# DATA TYPE: cat\n3: {1,2},{},3\n", "its type is 'cat'"),
        (TEXT, "", "no orders"),
    ],
)
def test_a_malformed_file_is_refused(read, old, new, cause):
    with pytest.raises(ValueError, match=f"votes.toi is no PrefLib file.*{cause}"):
        read(TEXT.replace(old, new))


def test_another_encoding_is_refused(read):
    with pytest.raises(ValueError, match="in UTF-8"):
        read(TEXT, "cp1252")


def test_every_real_file_opens(data):
    profiles = {path.name: read_preflib(path) for path in (data / "preflib").iterdir()}
    assert profiles["00018-00000002.soi"].counts.sum() == 36_655
    incomplete, complete = (
        profiles[f"00032-00000004.{kind}"] for kind in ("toi", "toc")
    )
    assert np.isnan(incomplete.ranks).any()
    assert not np.isnan(complete.ranks).any()
