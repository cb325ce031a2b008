"""Numbers names of any kind, such as those of players or of clusters."""

from typing import Any

import numpy as np
import numpy.typing as npt

from jaxperm._inputs import checks, tables
from jaxperm._inputs.codes import without_gaps


def number(**columns: Any) -> tuple[tuple[Any, ...], list[npt.NDArray[np.int32]]]:
    """The sorted distinct names of all the columns, and each entry's place in them."""
    parts = [_distinct(value, name) for name, value in columns.items()]
    cells = [values for values, _ in parts]
    if len({values.dtype.kind for values in cells}) > 1:  # NumPy would round, or print.
        cells = [np.fromiter(_listed(v), object, len(v)) for v in cells]
    whole = tables.as_table(np.concatenate(cells)[:, None], "/".join(columns)).read(0)
    own = np.split(whole.places.astype(np.int32), np.cumsum([*map(len, cells)])[:-1])
    codes = [table[places] for table, (_, places) in zip(own, parts, strict=True)]
    for name, places in zip(columns, codes, strict=True):
        if (missing := places == len(whole.values)).any():
            raise ValueError(f"`{name}` has a missing name, in row {missing.argmax()}.")
    names = tuple(_listed(whole.values))
    if whole.kind == "mixed values":
        kinds = [{type(names[place]) for place in np.unique(table)} for table in own]
        if {str} in kinds and any(str not in others for others in kinds):
            raise TypeError(
                f"Only one of `{'` and `'.join(columns)}` holds text, so no name is in "
                "both. Convert the other to text too."
            )
    return names, codes


def _listed(values: npt.NDArray[Any]) -> list[Any]:
    return [*values] if values.dtype.kind in "mM" else values.tolist()


def _distinct(value: Any, name: str) -> tuple[npt.NDArray[Any], Any]:
    """Fewer values where that is quick, and an index that gives the column back."""
    tables.refuse_unreadable(value, name)
    if checks.is_traced(value):
        raise TypeError(f"Under `jit`, `{name}` must hold integers, with `num_items`.")
    if hasattr(value, "factorize"):
        places, values = value.factorize(use_na_sentinel=False)
        return np.asarray(values), places
    if isinstance(value, list | tuple):
        return np.fromiter(value, object, len(value)), ...
    cells = checks.on_host(value)
    if cells.ndim != 1:
        raise ValueError(f"`{name}` must be a vector, but has shape {cells.shape}.")
    if np.ma.is_masked(value):
        raise ValueError(f"`{name}` has a missing name, in row {value.mask.argmax()}.")
    if (
        cells.dtype.kind in "iu"
        and cells.size
        and 0 <= cells.min() <= cells.max() < cells.size
    ):
        return np.flatnonzero(
            np.bincount(cells.astype(np.intp, copy=False))
        ), without_gaps(cells)
    return cells, ...
