"""`datasets.fetch`, against small files of each origin's form on a local server."""

import hashlib
import io
import re
import runpy
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_array_equal
from scipy.io import savemat

from jaxperm import datasets
from jaxperm.datasets import _converters, _fetch

SOURCES = _fetch.sources()


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Fetches a data set from other files, each a text or a function that writes it."""
    (origin := tmp_path / "origin").mkdir()
    faults = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not faults:
                return super().do_GET()
            # With 200, the connection closes before the promised body.
            self.send_response(faults.pop())
            self.send_header("Content-Length", "100")
            return self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=origin))
    monkeypatch.setattr("pooch.core.time", mock.Mock())  # No waiting between tries.
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    monkeypatch.setenv("JAXPERM_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def serve(name, *writers, checksum=None):
        files = {}
        for file, write in zip(SOURCES[name]["files"], writers, strict=True):
            (path := origin / file).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(write) if isinstance(write, str) else write(path)
            files[file] = checksum or hashlib.sha256(path.read_bytes()).hexdigest()
        local = {"address": f"http://127.0.0.1:{server.server_port}/", "files": files}
        monkeypatch.setattr(_fetch, "sources", lambda: {name: SOURCES[name] | local})
        return datasets.fetch(name).path

    serve.faults = faults
    serve.stop = lambda: (server.shutdown(), server.server_close())
    yield serve
    serve.stop()


def in_r(value):
    return lambda path: rdata.write_rda(path, {"data": value})


def test_every_source_is_pinned_and_credited():
    # Downloads share a folder, so one name must stand for one checksum.
    entries = [entry for s in SOURCES.values() for entry in s["files"].items()]
    files = {(file.split("/")[-1], checksum) for file, checksum in entries}
    assert len(dict(files)) == len(files)
    for name, source in SOURCES.items():
        assert re.search(r"/[0-9a-f]{40}/$", source["address"]) or "cifar" in name
        assert source["credit"]
        assert hasattr(_converters, source["convert"])
    with pytest.raises(ValueError, match="colon_alon"):
        datasets.fetch("colon")


def test_a_file_is_kept_and_can_be_supplied_by_hand(
    serve, tmp_path, monkeypatch, capsys
):
    name = "preflib/00002-00000001.soi"
    path = serve(name, "votes")
    serve.stop()
    monkeypatch.setattr("sys.argv", ["datasets", name])
    runpy.run_module("jaxperm.datasets", run_name="__main__")
    printed = capsys.readouterr()
    assert printed.out == f"{path}\n"
    assert "Mattei and Walsh" in printed.err
    place = tmp_path / "other" / "sources" / path.name
    with pytest.raises(OSError, match=rf"http://127.*debian.* save it as {place}"):
        datasets.fetch(name, folder=tmp_path / "other")
    place.write_text("other votes")
    with pytest.raises(OSError, match=rf"{place} has the wrong checksum.*http://127"):
        datasets.fetch(name, folder=tmp_path / "other")
    place.write_text("votes")
    assert datasets.fetch(name, folder=tmp_path / "other").path.read_text() == "votes"


def test_a_changed_or_broken_file_leaves_nothing(serve, tmp_path):
    cause = r"http://127.*burma14.* wrong checksum.* 0{64} .*sources/burma14"
    with pytest.raises(OSError, match=cause):
        serve("burma14.tsp", "cities", checksum="0" * 64)
    with pytest.raises(KeyError):
        serve("bank_full.csv.gz", "age\n1\n")
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["sources"]


def test_a_failed_download_is_tried_again(serve):
    serve.faults += [503, 200]
    assert serve("burma14.tsp", "cities").read_text() == "cities"
    assert not serve.faults


def test_files_of_r(serve):
    labels = partial(pd.Categorical, categories=["Normal", "Tumor"])
    parts = {
        "xtrain": np.eye(2),
        "ytrain": labels(["Tumor", "Normal"]),
        "xtest": np.full((1, 2), 5.0),
        "ytest": labels(["Tumor"]),
    }
    with np.load(serve("prostate_singh.npz", in_r(parts))) as file:
        assert_array_equal(
            np.c_[file["X"], file["y"], file["is_test"]],
            [[1, 0, 1, 0], [0, 1, 0, 0], [5, 5, 1, 1]],
        )
    ballots = pd.read_csv(serve("apa1980.csv.gz", in_r(np.array([[5.0, 2, 0, 0, 0]]))))
    assert_array_equal(ballots, [[np.nan, 2, np.nan, np.nan, 1]])
    cells = [[2.0, 3, 5, 1, -1, -5, -3, 2, 3], [0.0, 5, 3, 1, -1, -3, -5, 1, 1]]
    design = pd.DataFrame(
        cells, columns=["y", *_converters._SOURCES_OF_NEWS, "SEX", "AGE4"]
    )
    people = pd.read_csv(serve("eurobarometer55_2.csv.gz", in_r(design)))
    assert people.to_numpy().tolist() == 2 * [[2, 1, 3, 4, 6, 5, "female", "40-54", 1]]


def test_tables(serve):
    person = ", ".join(["?"] * 14)
    arff = "@relation a\n@attribute a-b {x,o}\n@attribute c {won,nowin}\n"
    arff += "@data\nx,won\no,nowin\n"
    for name, files, first in [
        ("adult.csv.gz", [f"{person}, >50K\n", f"|title\n{person}, <=50K.\n"], "age"),
        ("bank_full.csv.gz", ["age,y\n5,yes\n6,no\n"], "age"),
        ("amazon_access.csv.gz", ["id,ACTION\n5,1\n6,0\n"], "id"),
        ("kr_vs_kp.csv.gz", [arff], "a_b"),
    ]:
        table = pd.read_csv(serve(name, *files))
        assert (table.columns[0], table["label"].tolist()) == (first, [1, 0])


def test_arrays(serve):
    matrices = (
        partial(savemat, mdict={name: k * np.eye(2)}) for k, name in enumerate("AB")
    )
    with np.load(serve("qap_chr15a.npz", *matrices)) as file:
        assert (file["A"].sum(), file["B"].sum()) == (0, 2)

    def archive(path):
        # A red horse, a cat, and a green airplane.
        rows = np.c_[
            [7, 3, 0], np.repeat([[200, 0, 0], [9, 9, 9], [0, 100, 0]], 1024, 1)
        ]
        with tarfile.open(path, "w:gz") as tar:
            for name, count in (
                ("data_batch_2", 3),
                ("test_batch", 1),
                ("data_batch_1", 2),
            ):
                member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
                member.size = rows[:count].size
                tar.addfile(member, io.BytesIO(np.uint8(rows[:count]).tobytes()))

    with np.load(serve("cifar10_airplane_horse.npz", archive)) as file:
        assert_array_equal(file["X_train"], np.tile([[[60]], [[60]], [[59]]], (32, 32)))
        assert (file["y_train"].tolist(), file["y_test"].tolist()) == ([1, 1, 0], [1])
