"""The code in the README and the manual. pytest itself doctests the `pycon` blocks."""

import doctest
import re
import sys
import tomllib
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

from jaxperm import distributions
from jaxperm.datasets._fetch import sources
from tests.reference import orders as reference
from tests.test_api import PUBLIC

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
FENCE = re.compile(r"^ *(```|~~~) *(\w*).*\n((?s:.*?))^ *\1$", re.MULTILINE)
BLOCKS = [
    (page, language, code)
    for page, text in PAGES.items()
    for _, language, code in FENCE.findall(text)
]


def several_hosts(script, rng):
    """As the only host. tests/devices/test_processes.py joins real ones."""
    x = rng.integers(0, 9, (7, 6))
    np.save("rankings.npy", x)
    with (
        mock.patch.object(sys, "argv", ["job.py", "0"]),
        mock.patch.object(jax.distributed, "initialize", autospec=True) as initialize,
    ):
        exec(script, {})
    initialize.assert_called_once()
    rows = [np.load(path) for path in sorted(Path().glob("rows-from-*.npy"))]
    assert len(rows) == min(jax.device_count(), len(x))
    expected = reference.gram(reference.kendall, x)
    np.testing.assert_allclose(np.vstack(rows), expected, atol=1e-6)


def numpyro_model(script, rng):
    """With a stand-in for NumPyro, which the tests do not install."""
    numpyro = mock.Mock(**{"sample.return_value": np.zeros(3)})
    names = {"numpyro": numpyro, "distributions": distributions}
    exec(script, names)
    names["model"](rng.random((5, 3)))
    np.testing.assert_allclose(numpyro.factor.call_args.args[1], -5 * np.log(6), 1e-6)


# What runs the `python` block of each page that has one.
RUNNERS = {"docs/devices.md": several_hosts, "docs/distributions.md": numpyro_model}


@pytest.mark.parametrize(
    ("page", "language", "code"), BLOCKS, ids=[f"{p} {kind}" for p, kind, _ in BLOCKS]
)
def test_every_python_block_is_run(
    page, language, code, rng, tmp_path, monkeypatch, quick_compiles
):
    if language == "python":
        assert page in RUNNERS, "write it as `pycon`, or give it a runner"
        monkeypatch.chdir(tmp_path)
        RUNNERS[page](code, rng)
    elif language == "pycon":
        for part in doctest.DocTestParser().parse(code):
            if isinstance(part, str):
                assert not part.strip(), "doctest takes this for prose"
            else:
                assert doctest.SKIP not in part.options
    else:
        assert language == "sh", "a block is `pycon`, `python` or `sh`"


def test_every_runner_has_a_block():
    assert set(RUNNERS) == {page for page, kind, _ in BLOCKS if kind == "python"}


def test_the_reference_has_every_public_name():
    text = "".join(
        path.read_text("utf-8") for path in (ROOT / "docs" / "api").iterdir()
    )
    listed = set(re.findall(r"^\.\. auto\w+:: (\S+)", text, re.MULTILINE))
    assert not [name for name in PUBLIC if not {name, name.rpartition(".")[0]} & listed]


def test_the_gallery_or_the_experiments_show_every_example():
    pages = (ROOT / "docs" / "gallery.rst").read_text("utf-8") + PAGES[
        "docs/experiments.md"
    ]
    scripts = {path.name for path in (ROOT / "examples").glob("*.py")}
    assert scripts == set(re.findall(r"examples/(\w+\.py)", pages))


def test_every_data_set_is_listed():
    for name in sources():
        assert f"`{name.split('/')[0]}" in PAGES["docs/experiments.md"]


def test_the_scripts_targets_and_extras_that_are_named_exist():
    text = "\n".join(PAGES.values())
    scripts = re.findall(r"\b((?:examples|benchmarks|tests)/[a-z_/]+\.\w+)", text)
    targets = re.findall(r"(?:^|`)make (\w+)(?=`| +#| \w+=|$)", text, re.MULTILINE)
    extras = re.findall(r'(?:jaxperm|"\.)\[(\w+)\]', text)
    assert scripts
    for script in scripts:
        assert (ROOT / script).is_file()
    makefile = (ROOT / "Makefile").read_text("utf-8")
    assert {"test"} <= set(targets) <= set(re.findall(r"\n(\w+):", makefile))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert {"plot"} <= set(extras) <= set(project["optional-dependencies"])
