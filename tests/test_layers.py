"""Imports point down the map in docs/internals.md, a package counting as one."""

import ast
import functools
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def rows_of_the_map():
    """The row in which each file or package is first named."""
    page = (ROOT / "docs" / "internals.md").read_text("utf-8")
    section = page.split("\n## Map of the code\n")[1].split("\n## ")[0]
    rows = {}
    for number, row in enumerate(re.findall(r"^\|.*", section, re.MULTILINE)):
        for name in re.findall(r"`(\w+)/?`", row):
            rows.setdefault(name, number)
    return rows


@functools.cache
def imports():
    """What each file or package at the top of jaxperm takes from the others."""
    graph = {}
    for path in (ROOT / "jaxperm").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        used = graph.setdefault(own, set())
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    package, name, *_ = f"{start}{alias.name}.__init__".split(".")
                    if package == "jaxperm" and name != own:
                        used.add(name)
    del graph["__init__"]
    return graph


def test_imports_point_down_the_map():
    rows, graph = rows_of_the_map(), imports()
    assert not graph.keys() - rows.keys(), "these are not on the map"
    assert not [(a, b) for a in graph for b in graph[a] if rows.get(b, -1) < rows[a]]
    # Within a row too, they point one way.
    graphlib.TopologicalSorter(graph).prepare()


def test_only_the_extras_use_the_crosses():
    users = {name for name, used in imports().items() if "crosses" in used}
    assert users == {"plot", "sklearn"}
