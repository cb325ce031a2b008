"""Finds the columns of a CSV file whose cross best predicts a binary label."""

import argparse
import warnings

import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer
from tqdm import tqdm

from jaxperm import crosses, plot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", help="by default, the breast cancer data")
    parser.add_argument("label", nargs="?", default="label", help="the label column")
    parser.add_argument("-k", type=int, default=4, help="the most columns to cross")
    parser.add_argument("--start", choices=["empty", "pairs"], default="pairs")
    parser.add_argument("--bins", type=int, default=8, help="for numeric columns")
    parser.add_argument("--categorical", nargs="+", default=[], metavar="COLUMN")
    parser.add_argument("--drop", nargs="+", default=[], metavar="COLUMN")
    parser.add_argument("--missing", nargs="+", default=[], help="words for no value")
    parser.add_argument("--sep", default=",", help="the file's separator")
    parser.add_argument("--decimal", default=".", help="its decimal mark")
    parser.add_argument("--encoding", default="utf-8", help="its text encoding")
    parser.add_argument("--plot", help="where to save a picture")
    options = parser.parse_args()
    try:
        report(read(options), options)
    except (OSError, ValueError, pd.errors.ParserWarning) as error:
        parser.exit(1, f"{options.csv}: {error}\n")


def read(options: argparse.Namespace) -> pd.DataFrame:
    if options.csv is None:
        cancer = load_breast_cancer(as_frame=True).frame
        return cancer.rename(columns={"target": "label"})
    # pandas only warns when it drops cells that have no header.
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        table = pd.read_csv(
            options.csv,
            sep=options.sep,
            decimal=options.decimal,
            encoding=options.encoding,
            na_values=options.missing,
            index_col=False,
            skipinitialspace=True,
            low_memory=False,
        )
    table = table.dropna(how="all").rename(columns=str.strip)
    text = table.select_dtypes("str")
    return table.assign(**{name: text[name].str.strip() for name in text})


def refuse_stray_words(name: str, cells: pd.Series, decimal: str) -> None:
    """One word among numbers makes pandas read them all as text, which has no bins."""
    values = cells.drop_duplicates()
    words = values[
        pd.to_numeric(values.str.replace(decimal, "."), errors="coerce").isna()
    ]
    if 0 < 2 * len(words) < len(values):
        raise ValueError(
            f"{name!r} holds numbers, but also {words.tolist()[:3]}; "
            "see --missing, or --categorical to read it all as text"
        )


def report(table: pd.DataFrame, options: argparse.Namespace) -> None:
    named = [options.label, *options.drop]
    if absent := [name for name in named if name not in table.columns]:
        raise ValueError(f"no column {absent} among {list(table.columns)}; see --sep")
    label = table[options.label]
    y, classes = pd.factorize(label, sort=True)
    if len(classes) != 2 or label.hasnans:
        found = label.unique().tolist()
        raise ValueError(f"{options.label!r} needs two values, but has {found[:8]}")
    table = table.drop(columns=named)
    for name, cells in table.select_dtypes("str").items():
        if name not in options.categorical:
            refuse_stray_words(name, cells.dropna(), options.decimal)
    encoding = crosses.encode(table, categorical=options.categorical, bins=options.bins)
    with tqdm(unit=" crosses", leave=False, disable=None) as bar:

        def show(progress: crosses.Progress) -> None:
            bar.total, bar.n = progress.total, progress.done
            bar.set_description(f"{progress.size} columns")

        found = crosses.search(
            encoding.codes,
            y,
            min(options.k, len(encoding.names)),
            objective="heldout",
            start=options.start,
            callback=show,
        )
    print(f"{len(y):,} rows, {len(encoding.names)} columns\n")
    print("step  held-out AUC  levels  column")
    for step, (j, auc) in enumerate(zip(found.columns, found.auc, strict=True), 1):
        print(
            f"{step:4}  {auc:12.4f}  {len(encoding.levels[j]):6}  {encoding.names[j]}"
        )
    names = " × ".join(encoding.names[j] for j in found.columns)
    print(f"\ncross: {names or 'none, since no column helps'}")
    if options.plot:
        figure = Figure(layout="constrained")
        plot.auc_path(
            found, names=encoding.names, label="held out", ax=figure.subplots()
        )
        figure.savefig(options.plot, dpi=150)


if __name__ == "__main__":
    main()
