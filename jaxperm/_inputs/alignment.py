"""Arguments are matched by place, so their labels must not say otherwise."""

import itertools
from collections.abc import Sequence
from typing import Any

from jaxperm._inputs.tables import labels_of


def check_rows(**values: Any) -> None:
    """For arguments that have one entry for each row."""
    _check({f"`{name}`": labels_of(v)[:1] for name, v in values.items()})


def check_items(**values: Any) -> None:
    """For arguments that share only their last axis."""
    _check({f"`{name}`": labels_of(v)[-1:] for name, v in values.items()})


def check_cells(**values: Any) -> None:
    """For arguments that broadcast together, along each of their axes."""
    _check({f"`{name}`": labels_of(v)[::-1] for name, v in values.items()})


def check_columns(value: Any, name: str, fitted: Sequence[Any]) -> None:
    """For an argument whose last axis had these labels in a fit."""
    _check({f"`{name}`": labels_of(value)[-1:], "those of the fit": [fitted]})


def check_square(value: Any, name: str) -> None:
    """For a table whose rows and columns stand for the same things."""
    labels = labels_of(value)
    _check({f"The rows of `{name}`": labels[:1], "its columns": labels[1:]})


def _check(axes: dict[str, list[Sequence[Any]]]) -> None:
    labelled = [name for name, labels in axes.items() if any(map(len, labels))]
    for first, second in itertools.combinations(labelled, 2):
        if any(map(_are_misplaced, axes[first], axes[second])):
            raise ValueError(
                f"{first} and {second} list their labels in different orders, and "
                "jaxperm matches by place. Reindex one like the other to align them, "
                "or pass plain arrays if the different places are meant."
            )


def _are_misplaced(a: Any, b: Any) -> bool:
    """Whether a label that both have stands at different places in them."""
    # Turning a long series' labels into text would cost more than the kernel does.
    if len(a) != len(b) or (hasattr(a, "equals") and a.equals(b)):
        return False
    a, b, numbers = ([*map(str, labels)] for labels in (a, b, range(len(a))))
    left, right = (
        {own for own, other in zip(*sides, strict=True) if own != other}
        for sides in ((a, b), (b, a))
    )
    if numbers in (a, b):
        # pandas' default index names nothing, unless the other is a shuffle of it.
        return bool(left) and left == right
    return not left.isdisjoint(right)
