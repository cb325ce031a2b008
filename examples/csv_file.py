"""How the examples read a CSV file. DuckDB finds its separator, quotes and header.

A column that looks like numbers or dates, but cannot be read as such, is refused. As
text it would lose its order.
"""

import argparse
from collections.abc import Collection
from pathlib import Path

import duckdb
import pandas as pd

NO_VALUE = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"]
NUMBER = r"[-+−(]?[$€£]?\s?[-−]?[.,]?\d[\d.,'’\s\u00a0\u202f]*(e[-+]?\d+)?[-%$€£)]?"
DATE = r"(\d{1,4}[-/. ]+(\d{1,2}|[a-z]{3,9})|[a-z]{3,9}\.? \d{1,2})[-/., ]+\d{2,4}.*"


def add_options(parser: argparse.ArgumentParser, missing: str = "--missing") -> None:
    group = parser.add_argument_group("reading the file")
    group.add_argument("--sep", help="the separator; by default it is found")
    group.add_argument("--skip", type=int, help="the lines above the header, likewise")
    group.add_argument("--decimal", default=".", help="the decimal mark")
    group.add_argument("--thousands", default="", help="the mark between thousands")
    group.add_argument("--dates", default="ISO8601", help="a format, as %%d/%%m/%%Y")
    group.add_argument("--encoding", choices=["utf-8", "utf-16", "latin-1"])
    group.add_argument(
        missing, dest="no_value", nargs="+", default=[], help="words for no value"
    )
    parser.set_defaults(no_value_option=missing)


def read(
    path: Path, options: argparse.Namespace, text: Collection[str] = ()
) -> pd.DataFrame:
    """Numbers, dates and text. The columns named in `text` may hold anything."""
    given = {"sep": options.sep, "skip": options.skip, "encoding": options.encoding}
    given = {name: value for name, value in given.items() if value is not None}
    # DuckDB would otherwise drop a row that starts with "#N/A", as a comment.
    given["comment"] = ""
    query = "FROM read_csv($path, header=true, all_varchar=true, sample_size=-1{})"
    query = query.format("".join(f", {name}=${name}" for name in given))
    try:
        table = duckdb.connect().execute(query, given | {"path": str(path)}).df()
    except duckdb.Error as error:
        cause = " ".join(str(error).partition("Possible")[0].splitlines()[:3])
        advice = "see --sep, --skip and --encoding, and give all lines one kind of end"
        raise ValueError(f"{cause} ({advice})") from error
    table = table.astype("str").apply(lambda cells: cells.str.strip())
    table = table.mask(table.isin(NO_VALUE + options.no_value))
    table = table.dropna(how="all").rename(columns=str.strip)
    # DuckDB names a column that has no header by its number.
    unnamed = table.columns.str.fullmatch(r"column\d+")
    table = table.loc[:, ~unnamed | table.notna().any()]
    _check_header(table, skip_is_given=options.skip is not None)
    return table.apply(lambda cells: _convert(cells, options, cells.name in text))


def numbers_or_exit(
    parser: argparse.ArgumentParser,
    options: argparse.Namespace,
    first: int | None = None,
) -> pd.DataFrame:
    """The table at `options.path`, whose columns, or `first` ones, hold numbers."""
    try:
        table = read(options.path, options)
    except ValueError as error:
        parser.exit(1, f"{options.path}: {error}\n")
    for name, cells in table.iloc[:, :first].select_dtypes(exclude="number").items():
        words = cells[pd.to_numeric(cells, errors="coerce").isna()].dropna()
        parser.exit(
            1,
            f"{options.path}: column {name!r} must hold numbers, but has "
            f"{words.tolist()[:1]}; see --skip and {options.no_value_option}\n",
        )
    return table


def _check_header(table: pd.DataFrame, skip_is_given: bool) -> None:
    """DuckDB may take a title for the header, or skip all rows above a longer one."""
    names = table.columns
    if len(names) == 1:
        raise ValueError(
            "no separator gives every line as many cells as the header. Look for a "
            "short or long line, or one of spaces alone, and see --sep"
        )
    is_data = (
        names.str.fullmatch(r"[-\d.]+(_\d+)?|column\d+").all() and not skip_is_given
    )
    if table.empty or is_data:
        raise ValueError(
            f"found no header with rows below it, but only {list(names)}. Look for a "
            "line of more cells than the first, or give the header's place by --skip"
        )
    if names[1:].str.fullmatch(r"column\d+").any():
        raise ValueError(
            f"the header {list(names)} lacks names, so it may be a title; see --skip"
        )


def _convert(
    cells: pd.Series, options: argparse.Namespace, any_text: bool
) -> pd.Series:
    # Under a decimal comma, a point that is not between thousands must not pass.
    marks = {".": "?", options.decimal: "."} | dict.fromkeys(options.thousands)
    numbers = pd.to_numeric(cells.str.translate(str.maketrans(marks)), errors="coerce")
    if numbers.count() == cells.count():
        return numbers
    dates = pd.to_datetime(cells, format=options.dates, errors="coerce", utc=True)
    if dates.count() == cells.count():
        return dates
    values = cells.dropna().drop_duplicates()
    for kind, pattern, parsed, advice in (
        ("dates", DATE, dates, "--dates"),
        ("numbers", NUMBER, numbers, "--decimal, --thousands"),
    ):
        if not any_text and values.str.fullmatch(pattern, case=False).mean() > 0.5:
            unread = values[parsed[values.index].isna()].tolist()[:3]
            if parsed.iloc[1:].count() == cells.iloc[1:].count():
                advice = f"--skip if that is a second header, {advice}"
            raise ValueError(
                f"column {cells.name!r} holds {kind}, but also {unread}; "
                f"see {advice} and {options.no_value_option}"
            )
    return cells
