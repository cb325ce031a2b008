"""Reads any table as NumPy columns, by value and not by how a library stores them."""

import collections
import datetime
import decimal
import numbers
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import numpy as np
import numpy.typing as npt

from jaxperm._base.packaging import needs

Kind: TypeAlias = Literal["numbers", "dates", "durations", "text", "mixed values"]

_KINDS: dict[Kind, tuple[type, ...]] = {
    "durations": (datetime.timedelta, np.timedelta64),
    "numbers": (numbers.Real, decimal.Decimal, np.bool_),
    "dates": (datetime.date, np.datetime64),
    "text": (str,),
}
_TIME_TYPES = {"dates": "datetime64[us]", "durations": "timedelta64[us]"}


class Column(NamedTuple):
    """One column, as its distinct values and each row's place among them.

    Attributes:
      values: the distinct values that are not missing, in rising order.
      places: `(m,)`, places in `values`; `len(values)` for a missing value.
      kind: what the values are.
      is_category: whether its type says that it is categorical.
    """

    values: npt.NDArray[Any]
    places: npt.NDArray[np.intp]
    kind: Kind
    is_category: bool


class Table(NamedTuple):
    """A table whose columns are read one at a time.

    Attributes:
      names: the columns' names, or their numbers.
      named: whether they are names.
      rows: the number of rows.
      read: takes a name to its column.
      read_alike: takes names to an array of those columns if all have one numeric type,
        and otherwise to `None`. On a wide frame it is far quicker than `read`.
    """

    names: tuple[Hashable, ...]
    named: bool
    rows: int
    read: Callable[[Any], Column]
    read_alike: Callable[[Sequence[Any]], npt.NDArray[Any] | None] = lambda _: None


def as_table(table: Any) -> Table:
    if not isinstance(table, np.ndarray | jax.Array | list | tuple):
        return _from_frame(table)
    # As objects, since NumPy would turn the numbers in a mixed list into text.
    is_list = isinstance(table, list | tuple)
    array: Any = np.asanyarray(table, dtype=object if is_list else None)
    fields = array.dtype.names
    if array.ndim != (1 if fields else 2):
        raise ValueError(
            f"`table` must have rows and columns, but has shape {array.shape}."
        )

    def read(name: Any) -> Column:
        cells = array[name] if fields else array[:, name]
        missing = np.ma.getmaskarray(cells)
        return _column(name, np.asarray(cells)[~missing], missing, False)

    return Table(fields or tuple(range(array.shape[1])), bool(fields), len(array), read)


def _from_frame(table: Any) -> Table:
    with needs("tables", "Reading a data frame"):
        import narwhals.stable.v2 as nw
        from narwhals.exceptions import DuplicateError

    try:
        frame = nw.from_native(table, eager_only=True)
    except DuplicateError as error:
        raise ValueError(f"`table` has duplicate columns. {error}") from error
    except TypeError as error:
        raise TypeError(
            "`table` must be a NumPy array or an eager data frame, as of pandas, "
            f"Polars or Arrow, but is a {type(table).__name__}."
        ) from error

    def read(name: Any) -> Column:
        series = frame.get_column(name)
        dtype = series.dtype
        is_category = dtype in (nw.Categorical, nw.Enum)
        if not (
            dtype.is_numeric() or dtype in (nw.Datetime, nw.Date, nw.Duration)
        ) or dtype in (nw.Int128, nw.UInt128):
            cells = np.fromiter(series.to_list(), object, len(series))
            return _column(name, cells, np.zeros(len(cells), bool), is_category)
        # Without its nulls, a column of integers does not turn into floats.
        present = series.drop_nulls()
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            present = present.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _column(
            name, present.to_numpy(), series.is_null().to_numpy(), is_category
        )

    def read_alike(names: Sequence[Any]) -> npt.NDArray[Any] | None:
        number = {name: j for j, name in enumerate(frame.columns)}
        part = frame[:, [number[name] for name in names]]
        dtype, *others = set(part.schema.dtypes())
        if others or not (dtype.is_float() or dtype.is_integer()):
            return None
        x = part.to_numpy()
        # Integers with nulls come as rounded floats, or as objects.
        return x if x.dtype.kind in ("f" if dtype.is_float() else "iu") else None

    return Table(tuple(frame.columns), True, len(frame), read, read_alike)


def _column(
    name: Hashable,
    cells: npt.NDArray[Any],
    missing: npt.NDArray[np.bool_],
    is_category: bool,
) -> Column:
    """From the cells that are not marked as `missing`, some of which may be NaN."""
    if cells.ndim != 1 or cells.dtype.kind in "cV":
        raise TypeError(f"Column {name!r} of `table` must hold single, real values.")
    if cells.dtype.kind in "OUST":
        values, places = _distinct_objects(name, cells.tolist())
        present = np.array([*map(is_present, values)], bool)
        values = values[present]
        kind = _kind(set(map(type, values)))
    else:
        values, places = np.unique(cells, return_inverse=True)
        present = values == values
        values = values[present]
        kind = _kind({values.dtype.type})
    if kind in _TIME_TYPES:
        values = np.array(
            [*map(_in_utc, values)] if values.dtype == object else values,
            _TIME_TYPES[kind],
        )
    if kind == "mixed values":
        order = sorted(range(len(values)), key=lambda i: _sort_key(values[i]))
        values, ranks = values[order], np.argsort(order)
    else:
        values, ranks = np.unique(values, return_inverse=True)
    renumbered = np.full(len(present), len(values))
    renumbered[present] = ranks
    index = np.full(len(missing), len(values))
    index[~missing] = renumbered[places]
    return Column(values, index, kind, is_category)


def _distinct_objects(
    name: Hashable, cells: list[Any]
) -> tuple[npt.NDArray[np.object_], npt.NDArray[np.intp]]:
    seen: dict[Any, int] = collections.defaultdict(lambda: len(seen))
    try:
        places = np.fromiter(map(seen.__getitem__, cells), np.intp, len(cells))
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} of `table` holds a value that cannot be a level "
            f"({error}). Such an argument must be a string, a number or the like."
        ) from error
    return np.fromiter(seen, object, len(seen)), places


def is_present(value: Any) -> bool:
    """False for None, NaN, NaT and pandas' NA, whose comparisons give NA."""
    same = value == value
    return value is not None and isinstance(same, bool | np.bool_) and bool(same)


def _kind(types: set[type]) -> Kind:
    for kind, allowed in _KINDS.items():
        if all(issubclass(t, allowed) for t in types):
            return kind
    return "mixed values"


def _in_utc(value: Any) -> Any:
    if getattr(value, "tzinfo", None) is None:
        return value
    return value.astimezone(datetime.UTC).replace(tzinfo=None)


def _sort_key(value: Any) -> tuple[str, str]:
    return type(value).__name__, str(value)
