"""PrefLib's four formats of orders."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from jaxperm._base.packaging import needs
from jaxperm._inputs import limits

_KINDS = ("soc", "soi", "toc", "toi")
# preflibtools skips whatever it does not know, and would read "1, x2, -3" as 1, 2, 3.
_GROUP = r"\s*(?:\d+|\{\s*\d+\s*(?:,\s*\d+\s*)*\})\s*"
_ORDER = re.compile(rf"\s*(\d+)\s*:(?:{_GROUP}(?:,{_GROUP})*|\s*)", re.ASCII)
_NAME = re.compile(r"# ALTERNATIVE NAME (\d+):\s*(.*)")
_TYPE = re.compile(r"^\s*# DATA TYPE:\s*(\w+)", re.MULTILINE)


class Profile(NamedTuple):
    """The rankings of an election, as NumPy arrays.

    Attributes:
      ranks: 0-based, `(m, n)`. Tied items share their first position, and an unranked
        one has NaN.
      counts: the number of voters for each row, `(m,)`, to pass as `sample_weight`.
      names: the name of each item.
    """

    ranks: npt.NDArray[np.float32]
    counts: npt.NDArray[np.int64]
    names: tuple[str, ...]


def read_preflib(path: str | os.PathLike[str]) -> Profile:
    """Reads a PrefLib file of orders: complete or not, with ties or without.

    Args:
      path: a `.soc`, `.soi`, `.toc` or `.toi` file in UTF-8, in the format that PrefLib
        has had since 2022.

    Returns:
      A `Profile`, with a row for each line of orders.

    Raises:
      ValueError: for a malformed line, or a header that does not match the orders.

    Examples:
      >>> import pathlib, tempfile
      >>> lines = ["# NUMBER ALTERNATIVES: 2", "# ALTERNATIVE NAME 1: tea",
      ...          "# ALTERNATIVE NAME 2: coffee", "5: 2,1", "3: 1"]
      >>> with tempfile.TemporaryDirectory() as folder:
      ...     path = pathlib.Path(folder, "drinks.soi")
      ...     _ = path.write_text("\\n".join(lines))
      ...     ranks, counts, names = jaxperm.datasets.read_preflib(path)
      >>> print(ranks.tolist(), counts, names)
      [[1.0, 0.0], [0.0, nan]] [5 3] ('tea', 'coffee')

    References:
      Mattei and Walsh, PrefLib: a library for preferences, 2013.
    """
    with needs("datasets", "`read_preflib`"):
        from preflibtools.instances import OrdinalInstance
    path, instance = Path(path), OrdinalInstance()
    try:
        text = path.read_text(encoding="utf-8-sig")
        stated = _TYPE.search(text)
        kind = (stated[1] if stated else path.suffix[1:]).lower()
        if kind not in _KINDS:
            raise ValueError(f"its type is {kind!r}, and not one of {_KINDS}.")
        header, names, orders = _split(text.split("\n"))
        instance.data_type = kind
        instance.parse([*header, *(order[0] for order in orders.values())])
        counts = {number: int(order[1]) for number, order in orders.items()}
        return _as_profile(instance, kind, dict(sorted(names.items())), counts)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"{path} is no PrefLib file of orders in UTF-8: {error}"
        ) from error


def _split(
    lines: list[str],
) -> tuple[list[str], dict[int, str], dict[int, re.Match[str]]]:
    """The header, the items' names, and the orders by the number of their line."""
    header, names, orders = [], {}, {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith("#"):
            header.append(line)
            if name := _NAME.match(line):
                if int(name[1]) in names:
                    raise ValueError(f"line {number} names item {name[1]} again.")
                names[int(name[1])] = name[2]
        elif order := _ORDER.fullmatch(line):
            orders[number] = order
        elif line:
            raise ValueError(
                f"line {number} must be a count and an order, such as "
                f"'5: 2,{{1,3}}', but is {line[:60]!r}."
            )
    if not orders:
        raise ValueError("it has no orders.")
    if len(lines) in orders and lines[-1].rstrip().endswith(":"):
        raise ValueError(f"it is cut short: line {len(lines)} ends after its count.")
    return header, names, orders


def _as_profile(
    instance: Any, kind: str, names: dict[int, str], counts: dict[int, int]
) -> Profile:
    if not names:
        raise ValueError("its header has no line such as '# ALTERNATIVE NAME 1: tea'.")
    for what, stated, found in [
        ("alternatives", instance.num_alternatives, len(names)),
        ("voters", instance.num_voters, sum(counts.values())),
        ("unique orders", instance.num_unique_orders, len(counts)),
    ]:
        if stated not in (0, found):
            raise ValueError(
                f"its header gives {stated:,} {what}, but it has {found:,}."
            )
    shape = len(counts), len(names)
    limits.check_result(shape, None, "Read it with preflibtools, for `jaxperm.lists`.")
    columns = {item: column for column, item in enumerate(names)}
    ranks = np.full(shape, np.nan, np.float32)
    for row, number, order in zip(ranks, counts, instance.orders, strict=True):
        items = [item for group in order for item in group]
        if unknown := set(items) - columns.keys():
            raise ValueError(
                f"line {number} has item {min(unknown)}, which has no name."
            )
        if len(set(items)) < len(items):
            raise ValueError(f"line {number} repeats an item.")
        if kind[0] == "s" and len(order) < len(items):
            raise ValueError(f"line {number} has a tie, but the type is strict.")
        if kind[2] == "c" and len(items) < len(names):
            raise ValueError(
                f"line {number} lacks items, but the type is complete. Is it cut short?"
            )
        sizes = [*map(len, order)]
        row[[columns[item] for item in items]] = np.repeat(
            np.cumsum(sizes) - sizes, sizes
        )
    return Profile(ranks, np.array([*counts.values()], np.int64), tuple(names.values()))
