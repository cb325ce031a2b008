"""Reads any table as NumPy columns, by value and not by how a library stores them."""

import collections
import datetime
import decimal
import functools
import numbers
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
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
_FRAME_MAKERS = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}


class Column(NamedTuple):
    """One column, as its distinct values and each row's place among them.

    Attributes:
      values: the distinct values that are not missing, in rising order.
      places: `(m,)`, places in `values`; `len(values)` for a missing value.
      kind: what the values are.
      is_category: whether its type says that it is categorical.
      declared_order: the categories, least first, if its type orders them.
    """

    values: npt.NDArray[Any]
    places: npt.NDArray[np.intp]
    kind: Kind
    is_category: bool
    declared_order: list[Any] | None = None

    def in_microseconds(self) -> "Column":
        """With times cut to the finest unit that Python's own types have."""
        if self.kind not in _TIME_TYPES:
            return self
        coarse = self.values.astype(_TIME_TYPES[self.kind])
        values, places = np.unique(coarse, return_inverse=True)
        places = np.append(places, len(values))[self.places]
        return self._replace(values=values, places=places)


class Table(NamedTuple):
    """A table whose columns are read one at a time.

    Attributes:
      names: the columns' names, or their numbers.
      named: whether they are names.
      rows: the number of rows.
      read: takes a name to its column.
      read_alike: takes names to an array of those columns if all are plain numbers,
        and otherwise to `None`. It is far quicker than `read`, but rounds large
        integers if any cell is a float or missing.
    """

    names: tuple[Hashable, ...]
    named: bool
    rows: int
    read: Callable[[Any], Column]
    read_alike: Callable[[Sequence[Any]], npt.NDArray[Any] | None] = lambda _: None


def library_of(value: Any) -> str | None:
    """The library whose frame or series this is, found without importing any."""
    return _library_of_type(type(value))  # type: ignore[arg-type]


@functools.cache
def _library_of_type(kind: type) -> str | None:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    known = packages & _FRAME_MAKERS.keys()
    return known.pop() if known and hasattr(kind, "__len__") else None


def is_series(value: Any) -> bool:
    """Whether something that has a `library_of` is one column."""
    return not hasattr(type(value), "columns")


def holds_lists(series: Any) -> bool:
    return _as_frame(series, "").schema.dtypes()[0].is_nested()


def labels_of(value: Any) -> list[Sequence[Any]]:
    """The labels along each axis of a frame or a series; empty where it has none."""
    library = library_of(value)
    if library == "pandas":
        return getattr(value, "axes", [()])
    if library is None or is_series(value):
        return [()]
    return [(), value.column_names if library == "pyarrow" else value.columns]


def refuse_unreadable(value: Any, name: str) -> None:
    """Says how to convert the containers that could be taken for an array."""
    kind = type(value)
    if hasattr(kind, "__array__"):
        return
    if hasattr(kind, "toarray"):
        advice = "Make the sparse matrix dense with `.toarray()`."
    elif hasattr(kind, "todense"):
        advice = "Make the sparse array dense with `.todense()`."
    elif hasattr(kind, "collect"):
        advice = "Call its `.collect()` first."
    elif isinstance(value, Mapping):
        advice = "Make a data frame of it, or a list of its values."
    else:
        return
    raise TypeError(
        f"`{name}` must be an array or an eager data frame, but is a "
        f"{kind.__name__}. {advice}"
    )


def as_table(table: Any, argument: str = "table") -> Table:
    refuse_unreadable(table, argument)
    if not isinstance(table, np.ndarray | jax.Array | list | tuple):
        if library_of(table) and is_series(table):
            raise TypeError(f"`{argument}` must be a data frame, but is one column.")
        return from_frame(table, argument)
    table = jax.device_get(table) if isinstance(table, jax.Array) else table
    # As objects, since NumPy would turn the numbers in a mixed list into text.
    is_list = isinstance(table, list | tuple)
    array: Any = np.asanyarray(table, dtype=object if is_list else None)
    fields = array.dtype.names
    if array.ndim != (1 if fields else 2):
        raise ValueError(
            f"`{argument}` must have rows and columns, but has shape {array.shape}."
        )

    def read(name: Any) -> Column:
        cells = array[name] if fields else array[:, name]
        missing = np.ma.getmaskarray(cells)
        label = f"Column {name!r} of `{argument}`"
        return _column(label, np.asarray(cells)[~missing], missing, False)

    return Table(fields or tuple(range(array.shape[1])), bool(fields), len(array), read)


def _narwhals() -> Any:
    with needs("tables", "Reading a data frame"):
        import narwhals.stable.v2 as nw
    return nw


def _as_frame(table: Any, argument: str) -> Any:
    nw, library = _narwhals(), library_of(table)
    if library is not None and is_series(table):
        table = getattr(sys.modules[library], _FRAME_MAKERS[library])({"": table})
    elif library == "pyarrow":  # Narwhals does not take a RecordBatch.
        table = sys.modules[library].table(table)
    try:
        return nw.from_native(table, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"`{argument}` has duplicate columns. {error}") from error
    except TypeError as error:
        raise TypeError(
            f"`{argument}` must be a NumPy array or an eager data frame, as of pandas, "
            f"Polars or Arrow, but is a {type(table).__name__}."
        ) from error


def from_frame(table: Any, argument: str) -> Table:
    """Reads a frame through Narwhals. A series is a table of one column."""
    nw, frame = _narwhals(), _as_frame(table, argument)

    def is_plain(dtype: Any) -> bool:
        """Whether NumPy has this type of number."""
        is_number = dtype.is_float() or dtype.is_integer()
        return is_number and dtype not in (nw.Int128, nw.UInt128)

    def read(name: Any) -> Column:
        series, label = frame.get_column(name), f"Column {name!r} of `{argument}`"
        dtype = series.dtype
        if not (is_plain(dtype) or dtype in (nw.Datetime, nw.Date, nw.Duration)):
            is_category = dtype in (nw.Categorical, nw.Enum)
            cells = np.fromiter(series.to_list(), object, len(series))
            column = _column(label, cells, np.zeros(len(cells), bool), is_category)
            order = _declared_order(series) if is_category else None
            return column._replace(declared_order=order)
        # Without its nulls, a column of integers does not turn into floats.
        present = series.drop_nulls()
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            present = present.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _column(label, present.to_numpy(), series.is_null().to_numpy(), False)

    def read_alike(names: Sequence[Any]) -> npt.NDArray[Any] | None:
        part = frame
        if list(names) != frame.columns:
            number = {name: j for j, name in enumerate(frame.columns)}
            part = frame[:, [number[name] for name in names]]
        types = set(part.schema.dtypes())
        if not (all(map(is_plain, types)) or types == {nw.Boolean()}):
            return None
        x = part.to_numpy()
        return None if x.dtype == object else x

    return Table(tuple(frame.columns), True, len(frame), read, read_alike)


def _declared_order(series: Any) -> list[Any] | None:
    nw = _narwhals()
    if hasattr(getattr(series.to_native(), "dtype", None), "pyarrow_dtype"):
        # Narwhals cannot see the order of an Arrow type within pandas.
        series = _as_frame(series.to_arrow(), "")[""]
    is_ordered = nw.is_ordered_categorical(series)
    return series.cat.get_categories().to_list() if is_ordered else None


def _column(
    label: str,
    cells: npt.NDArray[Any],
    missing: npt.NDArray[np.bool_],
    is_category: bool,
) -> Column:
    """From the cells that are not marked as `missing`, some of which may be NaN."""
    if cells.ndim != 1 or cells.dtype.kind in "cV":
        raise TypeError(f"{label} must hold single, real values.")
    if cells.dtype.kind in "OUST":
        values, places = _distinct_objects(label, cells.tolist())
        present = np.array([*map(is_present, values)], bool)
        values = values[present]
        kind = _kind(set(map(type, values)))
    else:
        values, places = np.unique(cells, return_inverse=True)
        present = values == values
        values = values[present]
        kind = _kind({values.dtype.type})
    if kind in _TIME_TYPES and values.dtype == object:
        values = np.array([*map(_as_numpy_time, values)])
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
    label: str, cells: list[Any]
) -> tuple[npt.NDArray[np.object_], npt.NDArray[np.intp]]:
    seen: dict[Any, int] = collections.defaultdict(lambda: len(seen))
    try:
        places = np.fromiter(map(seen.__getitem__, cells), np.intp, len(cells))
    except TypeError as error:
        raise TypeError(
            f"{label} holds a value that cannot be a level "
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


def _as_numpy_time(value: Any) -> np.datetime64 | np.timedelta64:
    if hasattr(value, "to_numpy"):  # pandas' own types have nanoseconds.
        return value.to_numpy()
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return np.timedelta64(value)
    if getattr(value, "tzinfo", None) is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(value)


def _sort_key(value: Any) -> tuple[str, str]:
    return type(value).__name__, str(value)
