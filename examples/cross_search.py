"""
Find the best cross in a table
==============================

Finds the columns of a CSV file whose cross best predicts a binary label.
"""

import argparse

import csv_file
import numpy.typing as npt
import pandas as pd
from matplotlib import pyplot
from sklearn.datasets import load_breast_cancer
from tqdm import tqdm

from jaxperm import crosses, plot
from jaxperm.sklearn import CrossFeatures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", help="by default, the breast cancer data")
    parser.add_argument("label", nargs="?", default="label", help="the label column")
    parser.add_argument("-k", type=int, default=4, help="the most columns to cross")
    parser.add_argument("--start", choices=["empty", "pairs"], default="pairs")
    parser.add_argument("--bins", type=int, default=8, help="for numeric columns")
    parser.add_argument("--positive", help="the class to tell from all the others")
    parser.add_argument(
        "--categorical", nargs="+", default=[], metavar="COLUMN", help="never binned"
    )
    parser.add_argument("--drop", nargs="+", default=[], metavar="COLUMN")
    parser.add_argument("--plot", help="where to save a picture")
    csv_file.add_options(parser)
    options = parser.parse_args()
    try:
        report(read(options), options)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{options.csv}: {error}\n")


def read(options: argparse.Namespace) -> pd.DataFrame:
    if options.csv is None:
        cancer = load_breast_cancer(as_frame=True).frame
        return cancer.rename(columns={"target": "label"})
    text = [options.label, *options.categorical, *options.drop]
    return csv_file.read(options.csv, options, text)


def binary_label(label: pd.Series, positive: str | None) -> npt.NDArray:
    classes = label.dropna().drop_duplicates().sort_values().tolist()
    if label.hasnans:
        raise ValueError(f"{label.name!r} is missing in {label.isna().sum():,} rows")
    if positive is None and len(classes) != 2:
        raise ValueError(
            f"{label.name!r} needs two values, but has {len(classes):,}: "
            f"{classes[:8]}; see --positive"
        )
    if positive is None:
        return (label == classes[1]).to_numpy()
    if positive not in map(str, classes):
        raise ValueError(f"{label.name!r} has no {positive!r} among {classes[:8]}")
    return (label.astype(str) == positive).to_numpy()


def report(table: pd.DataFrame, options: argparse.Namespace) -> None:
    named = [options.label, *options.drop]
    if absent := [name for name in named if name not in table.columns]:
        raise ValueError(
            f"no column {absent} among {list(table.columns)}; see --sep and --skip"
        )
    y = binary_label(table[options.label], options.positive)
    table = table.drop(columns=named)
    columns = CrossFeatures(
        0, categorical=options.categorical, detect_ids=True, bins=options.bins
    ).fit(table, y)
    encoding = columns.encoding_
    with tqdm(unit=" crosses", leave=False, disable=None) as bar:

        def show(progress: crosses.Progress) -> None:
            bar.total, bar.n = progress.total, progress.done
            bar.set_description(f"{progress.size} columns")

        found = crosses.search(
            encoding.transform(table),
            y,
            min(options.k, len(encoding.names)),
            objective="heldout",
            start=options.start,
            callback=show,
        )
    print(f"{len(y):,} rows, {len(encoding.names)} columns")
    if columns.ids_:
        print("not binned, since their values predict better:", ", ".join(columns.ids_))
    print()
    print("step  held-out AUC  levels  column")
    for step, (j, auc) in enumerate(zip(found.columns, found.auc, strict=True), 1):
        print(
            f"{step:4}  {auc:12.4f}  {len(encoding.levels[j]):6}  {encoding.names[j]}"
        )
    names = " × ".join(encoding.names[j] for j in found.columns)
    print(f"\ncross: {names or 'none, since no column helps'}")
    figure = pyplot.figure(layout="constrained")
    plot.auc_path(found, names=encoding.names, label="held out")
    if options.plot:
        figure.savefig(options.plot, dpi=150)
    pyplot.show()


if __name__ == "__main__":
    main()
