"""What users may rely on. `api.txt` lists the released API, which must go on working.

At a release, run `python -m tests.test_api > tests/api.txt`.
"""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import jaxperm
import jaxperm.plot
import jaxperm.sklearn
from tests.registry import CALLS
from tests.registry.functions import UNCALLED


def members(module):
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            yield from members(member)
        else:
            yield f"{module.__name__}.{name}", member


PUBLIC = dict(
    sorted(
        m
        for module in (jaxperm, jaxperm.plot, jaxperm.sklearn)
        for m in members(module)
    )
)


def signature(function):
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if not parameter.name.startswith("_")
    ]
    return str(inspect.Signature(bare))


def listing():
    for name, member in PUBLIC.items():
        yield name + signature(member)
        if inspect.isclass(member):
            for method, function in inspect.getmembers(member, inspect.isfunction):
                if function.__module__.startswith("jaxperm") and method[0] != "_":
                    yield f"{name}.{method}{signature(function)}"


def test_released_calls_still_work():
    """New names and new keyword options are welcome."""

    def split(line):
        name, _, parameters = line[:-1].partition("(")
        first, _, keywords = parameters.partition("*")
        return name, (first.rstrip(", "), set(keywords.split(", ")) - {""})

    now = dict(map(split, listing()))
    for line in Path(__file__).with_name("api.txt").read_text().splitlines():
        name, (first, keywords) = split(line)
        assert now[name][0] == first, name
        assert keywords <= now[name][1], name
        assert all("=" in new for new in now[name][1] - keywords), name


def test_every_public_function_is_in_the_registry():
    functions = {
        name.removeprefix("jaxperm.")
        for name, member in PUBLIC.items()
        if not inspect.isclass(member) and ".plot." not in name
    }
    assert functions - {call.name for call in CALLS.values()} == UNCALLED


def test_every_public_function_has_an_example():
    functions = {n: m for n, m in PUBLIC.items() if not inspect.isclass(m)}
    assert not [
        name for name, member in functions.items() if ">>>" not in member.__doc__
    ]


@pytest.mark.slow
def test_importing_starts_no_device_and_loads_extras_only_when_used():
    # JAX refuses to change the number of devices once it has started any.
    program = """
import sys, jax, jaxperm
jax.config.update("jax_num_cpu_devices", 3)
assert jax.device_count("cpu") == 3
assert not {"sklearn", "narwhals", "matplotlib", "pandas"} & set(sys.modules)
assert jaxperm.sklearn.RankKernel and jaxperm.plot.leaderboard
assert not hasattr(jaxperm, "scikit")
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


@pytest.mark.parametrize(
    ("extra", "package"), [("plot", "matplotlib"), ("sklearn", "sklearn")]
)
def test_a_missing_extra_is_named(extra, package, monkeypatch):
    for name in list(sys.modules):
        if name.startswith(f"jaxperm.{extra}"):
            monkeypatch.delitem(sys.modules, name)
        elif name.split(".")[0] == package:
            monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ModuleNotFoundError, match=rf"jaxperm\[{extra}\]"):
        __import__(f"jaxperm.{extra}")


if __name__ == "__main__":
    print(*listing(), sep="\n")
