"""From a table of any values to codes."""

import dataclasses
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.tables import Column, Kind, Table, as_table

_ORDERED = ("numbers", "dates", "durations")
_MOST_TRIMS = 64
_TRIM_TOLERANCE = 1.01


@dataclasses.dataclass(frozen=True, eq=False)
class Encoding:
    """What `encode` learns. It holds plain values, and can be pickled.

    Attributes:
      codes: the table as int32 codes, `(m, d)`.
      levels: for each column, what each code stands for: a value, the least and the
        greatest value seen in a bin, or `None` for missing. The code after the last,
        `len(levels[j])`, is for rare and unseen values.
      names: the columns' names, or their numbers if they have none.
    """

    codes: npt.NDArray[np.int32]
    levels: tuple[tuple[Any, ...], ...] = dataclasses.field(repr=False)
    names: tuple[Hashable, ...]
    _named: bool = dataclasses.field(repr=False)
    _kinds: tuple[Kind | None, ...] = dataclasses.field(repr=False)
    _edges: tuple[npt.NDArray[Any] | None, ...] = dataclasses.field(repr=False)

    def transform(self, table: Any) -> npt.NDArray[np.int32]:
        """The codes of new rows, `(m, d)`.

        Columns are matched by name, and others ignored, if both tables have names;
        otherwise by place. A column costs at most one sort of its rows. `encode` has
        an example.
        """
        source, d = as_table(table), len(self.names)
        names = source.names
        if self._named and source.named:
            names = self.names
            if absent := [name for name in names if name not in source.names]:
                raise ValueError(f"`table` lacks the columns {absent}.")
        elif len(names) != d:
            raise ValueError(f"`table` has {len(names)} columns, but {d} were encoded.")
        codes = np.empty((source.rows, d), np.int32, order="F")
        for j, name in enumerate(names):
            column, kind = source.read(name).in_microseconds(), self._kinds[j]
            if len(column.values) and not _can_match(kind, column.kind, self._edges[j]):
                raise TypeError(
                    f"Column {name!r} of `table` holds {column.kind}, but held {kind} "
                    "when it was encoded."
                )
            codes[:, j] = _codes(column, self.levels[j], self._edges[j])
        return codes


def encode(
    table: Any,
    *,
    categorical: Iterable[Hashable] | bool = (),
    bins: int = 16,
    min_count: float = 0,
    sample_weight: ArrayLike | None = None,
) -> Encoding:
    """Turns a table into the codes that the functions on crosses take, on the host.

    Levels match by value, whatever the type or the order of categories: 1 is 1.0, and
    times are compared in UTC, to the microsecond. None, NaN, NaT and NA are one level.
    Numbers, dates and durations are cut at their quantiles; a very frequent value has a
    bin of its own, and the others share the rest. It costs a sort or a hash of each
    column.

    Args:
      table: a 2-D or structured NumPy array, or a list of rows. With the extra
        `jaxperm[tables]`, also a pandas, Polars or Arrow table. It is not changed.
      categorical: the names of numeric columns not to bin, such as IDs; `True` for
        all. Columns of a categorical type are never binned.
      bins: the most bins for a column.
      min_count: values of a categorical column with fewer rows than this share the
        code of unseen values.
      sample_weight: how much each row counts towards bins and `min_count`, `(m,)`.

    Returns:
      An `Encoding`, with `codes`, `levels`, `names` and `transform`.

    Examples:
      >>> table = [["es", 31], ["en", 58], [None, 44], ["es", 29]]
      >>> encoding = jaxperm.crosses.encode(table, bins=2)
      >>> encoding.levels
      (('en', 'es', None), ((29, 31), (44, 58)))
      >>> print(encoding.transform([["es", 60], ["fr", 18]]))
      [[1 1]
       [3 0]]
    """
    bins = checks.as_count(bins, "bins")
    min_count = checks.as_nonnegative_scalar(min_count, "min_count", finite=False)
    source, weights = as_weighted_table(table, sample_weight)
    unbinned = names_not_to_bin(categorical, source)
    codes = np.empty((source.rows, len(source.names)), np.int32, order="F")
    learned = []
    for j, name in enumerate(source.names):
        column = source.read(name).in_microseconds()
        counts = np.bincount(column.places, weights, len(column.values) + 1)
        seen = counts[:-1] > 0
        values, edges = column.values[seen], None
        if name in unbinned or column.is_category or not _has_bins(column.kind, values):
            levels = values[counts[:-1][seen] >= min_count].tolist()
        else:
            levels, edges = _bins(values, counts[:-1][seen], bins)
        levels = (*levels, None) if counts[-1] else tuple(levels)
        codes[:, j] = _codes(column, levels, edges)
        learned.append((levels, column.kind if len(values) else None, edges))
    all_levels, kinds, all_edges = zip(*learned, strict=True)
    return Encoding(codes, all_levels, source.names, source.named, kinds, all_edges)


def as_weighted_table(
    table: Any, sample_weight: ArrayLike | None, name: str = "table"
) -> tuple[Table, npt.NDArray[np.float64]]:
    def read(table: Any, name: str) -> Table:
        source = as_table(table, name)
        if not (source.rows and source.names):
            raise ValueError(
                f"`{name}` is empty: {source.rows} rows, {len(source.names)} columns."
            )
        return source

    rows = doors.labelled_rows(table, None, sample_weight, name=name, read=read)
    return rows.x, rows.weights.on_host()


def names_not_to_bin(
    categorical: Iterable[Hashable] | bool, table: Table
) -> set[Hashable]:
    if isinstance(categorical, bool | None):
        return set(table.names if categorical else ())
    names = (
        [categorical]
        if isinstance(categorical, str | int | np.integer)
        else list(categorical)
    )
    if any(isinstance(name, bool | np.bool_) for name in names):
        raise TypeError("`categorical` must hold names of columns, not a mask.")
    if unknown := [name for name in names if name not in table.names]:
        raise ValueError(f"`categorical` names {unknown}, which `table` lacks.")
    return set(names)


def _has_bins(kind: Kind, values: npt.NDArray[Any]) -> bool:
    return (
        kind in _ORDERED
        and len(values) > 0
        and not isinstance(values[0], bool | np.bool_)
    )


def _bins(
    values: npt.NDArray[Any], counts: npt.NDArray[Any], bins: int
) -> tuple[list[Any], npt.NDArray[Any]]:
    """The range of each bin, and the edges between them."""
    cuts = np.arange(1, len(values))
    if len(values) > bins:
        # A frequent value counts as two bins' worth, which cuts it off on both sides
        # and leaves the other bins to the other values.
        for _ in range(_MOST_TRIMS):
            if counts.max() <= (most := 2 * counts.sum() / bins) * _TRIM_TOLERANCE:
                break
            counts = np.minimum(counts, most)
        below = np.cumsum(counts)[:-1]
        targets = counts.sum() * np.arange(1, bins) / bins
        # The gap between values that is nearest to each quantile.
        cuts = 1 + np.unique(np.searchsorted((below[:-1] + below[1:]) / 2, targets))
    low, high = (values[places].astype(np.float64) for places in (cuts - 1, cuts))
    # Halfway, so that a value lands in its bin at either width of float.
    with np.errstate(invalid="ignore"):
        edges = np.where(low / 2 + high / 2 > low, low / 2 + high / 2, high)
    if not (np.abs(high[np.isfinite(high)]) < 2**53).all():
        edges = values[cuts]  # Floats could not tell such integers apart.
    firsts, lasts = values[np.r_[0, cuts]], values[np.r_[cuts - 1, -1]]
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True)), edges


def _can_match(old: Kind | None, new: Kind, edges: npt.NDArray[Any] | None) -> bool:
    return old in (None, new) or (edges is None and "mixed values" in (old, new))


def _codes(
    column: Column, levels: tuple[Any, ...], edges: npt.NDArray[Any] | None
) -> npt.NDArray[np.int32]:
    unseen = len(levels)
    missing = unseen - 1 if levels and levels[-1] is None else unseen
    if edges is None:
        known = {level: code for code, level in enumerate(levels)}
        found: Any = [known.get(value, unseen) for value in column.values.tolist()]
    else:
        values = column.values.astype(float) if edges.dtype == float else column.values
        found = np.searchsorted(edges, values, side="right")
    return np.append(found, missing).astype(np.int32)[column.places]
