"""Checks on pandas' labels and the like, and warnings for input that looks unmeant."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

from jaxperm._inputs.tables import labels_of

# Wide enough for a kernel in bfloat16 products.
_SYMMETRY_TOLERANCE = 1e-2


def warn(message: str) -> None:
    """Warns from the user's own line, however deep the call is."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and _package(frame) in (
        "jaxperm",
        "jax",
        "sklearn",
        "contextlib",
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def check_item_labels(x: Any, y: Any) -> None:
    """Refuses a kernel's arguments if they label the same items in different orders.

    If they share only some labels, and those stand at different places, it warns.
    """
    refuse_reordered_items(x=x, y=y)
    _warn_if_any_differ({"x": labels_of(x)[-1:], "y": labels_of(y)[-1:]})


def refuse_reordered_items(**samples: Any) -> None:
    (first, a), (second, b) = ((name, labels_of(v)[-1]) for name, v in samples.items())
    if _is_shuffled(a, b) and sorted(map(str, a)) == sorted(map(str, b)):
        raise ValueError(
            f"`{first}` and `{second}` have the same columns in different orders, and "
            "items are matched by place. Reindex one like the other."
        )


def refuse_reordered_axes(square: Any, name: str) -> None:
    """Refuses a table whose rows and columns name one item at different places."""
    if len(labels := labels_of(square)) == 2 and _is_shuffled(*labels):
        raise ValueError(
            f"`{name}` has its rows and its columns in different orders, and items are "
            "matched by place. Reindex one like the other."
        )


def warn_if_rows_differ(**values: Any) -> None:
    """Warns if labels say that arguments with one entry for each row do not align."""
    _warn_if_any_differ({name: labels_of(v)[:1] for name, v in values.items()})


def warn_if_cells_differ(**values: Any) -> None:
    """The same for arguments that broadcast together, along each of their axes."""
    _warn_if_any_differ({name: labels_of(v)[::-1] for name, v in values.items()})


def warn_if_one_item(shape: tuple[int, ...], name: str) -> None:
    if len(shape) > 1 and shape[-1] == 1 < shape[-2]:
        warn(
            f"`{name}` has shape {shape}, so each of its samples has one item, and no "
            f"order. Items lie on the last axis: for a column, pass `{name}[..., 0]`."
        )


def is_asymmetric(gram: Any) -> Any:
    """Whether the Gram of some samples with themselves is clearly not symmetric."""
    gram = gram.astype("float32")
    return abs(gram - gram.T).max() > _SYMMETRY_TOLERANCE * abs(gram).max()


def _warn_if_any_differ(axes: dict[str, list[Sequence[Any]]]) -> None:
    labelled = [
        (name, labels) for name, labels in axes.items() if any(map(len, labels))
    ]
    for number, (first, a) in enumerate(labelled):
        for second, b in labelled[number + 1 :]:
            if any(map(_is_shuffled, a, b)):
                warn(
                    f"`{first}` and `{second}` share labels that stand at different "
                    "places, but jaxperm matches them by place. Reindex one like the "
                    "other, or pass plain arrays if their places are meant."
                )
                return


def _is_shuffled(a: Any, b: Any) -> bool:
    """Whether a label that both have stands at different places in them."""
    # Turning a long series' labels into text would cost more than the kernel does.
    if len(a) != len(b) or (hasattr(a, "equals") and a.equals(b)):
        return False
    pairs = zip(map(str, a), map(str, b), strict=True)
    unequal = [pair for pair in pairs if pair[0] != pair[1]]
    return not {left for left, _ in unequal}.isdisjoint(right for _, right in unequal)


def _package(frame: Any) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]
