"""From each origin's own files to the plain ones that the examples read.

Each function takes the path to write, and then the files that were downloaded.
"""

import shutil
import tarfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata
import scipy.io

_SOURCES_OF_NEWS = {
    "TV": "tv",
    "RAD": "radio",
    "NEWSP": "newspapers",
    "SCIMAG": "sci_magazines",
    "WWW": "internet",
    "EDINST": "school",
}
_CENSUS_COLUMNS = """age workclass fnlwgt education education_num marital_status
occupation relationship race sex capital_gain capital_loss hours_per_week native_country
label"""
_AIRPLANE, _HORSE = 0, 7
# The weights of red, green and blue in grey, by ITU-R BT.601.
_LUMA = np.array([0.299, 0.587, 0.114])


def copy(out: Path, source: Path) -> None:
    shutil.copyfile(source, out)


def table(out: Path, source: Path) -> None:
    pd.read_csv(source).to_csv(out, index=False)


def microarray(out: Path, source: Path) -> None:
    parts = _from_r(source)
    names = ["train"] if parts["xtest"] is None else ["train", "test"]
    x, y = (
        np.concatenate([np.asarray(parts[a + name]) for name in names]) for a in "xy"
    )
    arrays: dict[str, Any] = {"X": x, "y": np.int8(y == parts["ytrain"].categories[1])}
    if "test" in names:
        arrays["is_test"] = np.arange(len(x)) >= len(parts["xtrain"])
    np.savez_compressed(out, **arrays)


def gordon(out: Path, source: Path) -> None:
    """The study trained on 16 tumours of each kind. It is not recorded which."""
    parts = _from_r(source)
    y = np.int8(parts["y"] == "mesothelioma")
    is_test = pd.Series(y).groupby(y).cumcount().to_numpy() >= 16
    np.savez_compressed(out, X=np.asarray(parts["x"]), y=y, is_test=is_test)


def eurobarometer(out: Path, source: Path) -> None:
    design = _from_r(source).reset_index(drop=True)
    people = design.loc[design.index.repeat(design["y"].astype(int))]
    people = people.sample(frac=1, random_state=0)
    # A cell holds an item's wins less its losses against the five others.
    table = (
        ((7 - people[[*_SOURCES_OF_NEWS]]) // 2)
        .astype(int)
        .rename(columns=_SOURCES_OF_NEWS)
    )
    sex, age = (people[name].astype(int).to_numpy() - 1 for name in ("SEX", "AGE4"))
    table.assign(
        sex=np.take(["male", "female"], sex),
        age_group=np.take(["15-24", "25-39", "40-54", "55+"], age),
        label=1 * (age >= 2),
    ).to_csv(out, index=False)


def apa(out: Path, source: Path) -> None:
    orderings = np.asarray(_from_r(source), int)
    ranks = np.full(orderings.shape, np.nan)
    voters, positions = np.nonzero(orderings)
    ranks[voters, orderings[voters, positions] - 1] = positions + 1
    pd.DataFrame(ranks, columns=list("ABCDE")).to_csv(out, index=False)


def adult(out: Path, train: Path, test: Path) -> None:
    options = {
        "names": _CENSUS_COLUMNS.split(),
        "skipinitialspace": True,
        "comment": "|",
    }
    table = pd.concat(
        pd.read_csv(path, **options).assign(split=name)
        for name, path in [("train", train), ("test", test)]
    )
    table.assign(label=1 * table["label"].str.startswith(">")).to_csv(out, index=False)


def bank(out: Path, source: Path) -> None:
    table = pd.read_csv(source)
    table["label"] = 1 * (table.pop("y") == "yes")
    table.to_csv(out, index=False)


def amazon(out: Path, source: Path) -> None:
    pd.read_csv(source).rename(columns={"ACTION": "label"}).to_csv(out, index=False)


def battles(out: Path, source: Path) -> None:
    columns = ["prompt", "worker", "left", "right", "winner"]
    pd.read_csv(source)[columns].to_csv(out, index=False)


def benchmarks(out: Path, source: Path) -> None:
    pd.read_csv(source, index_col="Model").loc[:, "MMLU":"HumanEval"].to_csv(out)


def arff(out: Path, source: Path) -> None:
    """The last column is the class, and its later value in the alphabet becomes 1."""
    cells, _ = scipy.io.arff.loadarff(source)
    table = pd.DataFrame(cells).map(lambda cell: cell.decode().strip("'"))
    classes = table.pop(table.columns[-1])
    table = table.rename(columns=lambda name: name.replace("-", "_").rstrip("?"))
    table.assign(label=1 * (classes == classes.max())).to_csv(out, index=False)


def qap(out: Path, first: Path, second: Path) -> None:
    np.savez(out, A=scipy.io.loadmat(first)["A"], B=scipy.io.loadmat(second)["B"])


def airplanes_and_horses(out: Path, source: Path) -> None:
    cifar(out, source, (_AIRPLANE, _HORSE))


def cifar(out: Path, source: Path, classes: Sequence[int] = range(10)) -> None:
    """Grey images, labelled by their place in `classes`."""
    records: dict[str, dict[str, Any]] = {"train": {}, "test": {}}
    with tarfile.open(source) as archive:
        for member in archive:
            if member.name.endswith(".bin") and (file := archive.extractfile(member)):
                rows = np.frombuffer(file.read(), np.uint8).reshape(-1, 1 + 3 * 32 * 32)
                part = records["test" if "test_batch" in member.name else "train"]
                part[member.name] = rows[np.isin(rows[:, 0], classes)]
    arrays: dict[str, Any] = {}
    for name, batches in records.items():
        rows = np.concatenate([batches[key] for key in sorted(batches)])
        grey = np.einsum("c,scij->sij", _LUMA, rows[:, 1:].reshape(-1, 3, 32, 32))
        arrays[f"X_{name}"] = grey.round().astype(np.uint8)
        arrays[f"y_{name}"] = np.int8(np.searchsorted(classes, rows[:, 0]))
    np.savez_compressed(out, **arrays)


def _from_r(source: Path) -> Any:
    """The one object in an R data file."""
    # It warns of each R class that it reads as a plain matrix.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        (value,) = rdata.read_rda(source, default_encoding="ascii").values()
    return value
