"""One column of a pandas, polars, Arrow or NumPy table, read by ranges of rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import polars as pl
lazy import pyarrow
lazy from pyarrow import types

from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.numerics.groups import in_order_of_appearance
from lineal.tables.arrays import days, is_gap, labels_of
from lineal.tables.base import CLOCK_UNIT, Kind, Labels
from lineal.tables.names import level_name
from lineal.tables.zones import common_zone, wall_times

_EXACT_INTEGERS = 2.0**53  # float64 holds every integer below this
_DAYS = "day"


class Column(ABC):
    kind: Kind = "number"
    zone = ""  # of times that carry one
    unit = ""  # of times of day and durations
    plain = False  # whether it is known to hold floats

    @abstractmethod
    def values(self, start: int, stop: int) -> Array:
        """Numbers or times in their own type, NaN or NaT where missing. Zoned ones are in UTC."""

    def declared(self) -> Sequence[str]:
        """The levels in order, if the column's type states one."""
        return ()

    def labels(self, start: int, stop: int, zone: str = "") -> Labels:
        """Subclasses read text themselves, and numbers that NumPy would not hold exactly."""
        values = self.local(start, stop, zone)
        return time_labels(values) if values.dtype.kind in "mM" else labels_of(values)

    def local(self, start: int, stop: int, zone: str = "") -> Array:
        """The values, with zoned times as clocks show them in `zone`, or else in their own."""
        values = self.values(start, stop)
        return wall_times(values, zone or self.zone) if self.zone else values

    def is_empty(self, size: int) -> bool:
        """Whether its `size` rows are all missing. The first row nearly always settles it."""
        if size and self.kind != "text" and not is_gap(self.values(0, 1)[0]):
            return False
        start = 0
        while start < size:
            stop = min(16 * start + 16, size)
            if (self.labels(start, stop).codes >= 0).any():
                return False
            start = stop
        return True

    def stored(self, start: int, stop: int) -> Any:
        """The rows in a form that polars takes with nothing lost."""
        if self.kind == "text":
            return self.labels(start, stop)
        values = self.local(start, stop)
        if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] in ("h", "m", "s"):
            return values.astype(f"{values.dtype.kind}8[ms]")  # polars lacks the coarser units
        return values


def _recoded(codes: Array, distinct: Array) -> Labels:
    """Labels from each row's index into distinct values of any type, with -1 for a gap."""
    labels = labels_of(distinct)
    return Labels(np.append(labels.codes, -1)[codes], labels.levels)


def time_labels(values: Array) -> Labels:
    times, codes = np.unique(values, return_inverse=True)
    shown = np.datetime_as_string(times, unit="auto") if times.dtype.kind == "M" else days(times)
    names = [None if np.isnat(t) else level_name(n) for t, n in zip(times, shown, strict=True)]
    return Labels.of_text(codes, names)


def _unusable(name: str, dtype: object) -> LinealError:
    return LinealError(
        tr(
            "Column {name!r} holds {dtype} values, not numbers, dates or text.",
            name=name,
            dtype=dtype,
        )
    )


class NumpyColumn(Column):
    def __init__(self, name: str, array: Array) -> None:
        if array.ndim != 1 or array.dtype.kind not in "fiubmMOUT":
            raise _unusable(
                name, tr("{ndim}-dimensional {dtype}", ndim=array.ndim, dtype=array.dtype)
            )
        self.given = array
        if array.dtype == object and not any(isinstance(value, str) for value in array):
            array = _as_floats(name, array)
        self.array = array
        code = array.dtype.kind
        self.plain = code == "f"
        self.kind = "date" if code == "M" else "text" if code in "OUT" else "number"

    def values(self, start: int, stop: int) -> Array:
        return self.array[start:stop]

    def labels(self, start: int, stop: int, zone: str = "") -> Labels:
        if self.given.dtype.kind in "mM":
            return super().labels(start, stop)
        return labels_of(self.given[start:stop])

    def stored(self, start: int, stop: int) -> Any:
        if self.given is not self.array and self._has_long_ids:
            return self.labels(start, stop)
        return super().stored(start, stop)

    @cached_property
    def _has_long_ids(self) -> bool:
        return any(type(value) is int and abs(value) > _EXACT_INTEGERS for value in self.given)


def _as_floats(name: str, objects: Array) -> Array:
    try:
        return objects.astype(np.float64)
    except TypeError, ValueError:
        present = [np.nan if is_gap(value) else value for value in objects]
    try:
        return np.array(present, np.float64)
    except TypeError, ValueError:
        raise _unusable(name, type(objects[0]).__name__) from None


class PandasColumn(Column):
    refusal: LinealError | None = None  # of lists and the like, which can only be copied out

    def __init__(self, name: str, series: Any) -> None:
        held = "categorical" if series.dtype == "category" else pd.api.types.infer_dtype(series)
        self.whole_days = held == "date" and set(map(type, series.dropna())) == {date}
        if held in ("date", "datetime", "datetime64"):
            self.kind = "date"
            zones = (getattr(time, "tzinfo", None) for time in series)
            self.zone = common_zone(zones if series.dtype == object else [series.dt.tz])
            series = pd.to_datetime(series, utc=True).dt.tz_localize(None)
        elif held == "period":
            self.kind = "date"
            series = series.dt.to_timestamp()
        elif held in ("timedelta", "timedelta64"):
            series = pd.to_timedelta(series)
            self.unit = _DAYS
        elif held in ("string", "categorical", "interval", "time"):
            self.kind = "text"
        elif held in ("complex", "bytes"):
            raise _unusable(name, held)
        elif held in ("mixed", "mixed-integer"):
            container = next((each for each in map(type, series) if each.__hash__ is None), None)
            self.refusal = _unusable(name, container.__name__) if container else None
        self.series = series  # among Python numbers, any text is a stray and not a level

    def values(self, start: int, stop: int) -> Array:
        if self.refusal:
            raise self.refusal
        part = self.series.iloc[start:stop]
        if part.dtype.kind in "mM" or (part.dtype.kind in "iub" and not part.hasnans):
            return part.to_numpy()
        try:
            return part.to_numpy(np.float64, na_value=np.nan)
        except TypeError, ValueError:
            return part.to_numpy(object, na_value=None)

    def labels(self, start: int, stop: int, zone: str = "") -> Labels:
        if self.refusal:
            raise self.refusal
        if self.kind == "date" or (self.kind == "number" and self.series.dtype.kind == "m"):
            return super().labels(start, stop, zone)
        codes, distinct = self.series.iloc[start:stop].factorize()
        if self.kind == "text":
            if self.series.dtype == "string":
                return Labels.of_text(codes, distinct.to_numpy(object), distinct=True)
            return Labels.of_text(codes, list(map(level_name, distinct.tolist())))
        return _recoded(codes, np.asarray(distinct))

    def stored(self, start: int, stop: int) -> Any:
        if self.series.dtype.kind in "iu":
            return self.series.iloc[start:stop]
        if self.whole_days:
            return self.values(start, stop).astype("datetime64[D]")
        if self.refusal:
            values = self.series.iloc[start:stop].to_numpy(object, na_value=None)
        else:
            values = super().stored(start, stop)
        if isinstance(values, np.ndarray) and values.dtype == object:  # such as lists, as text
            return labels_of(np.array([v if v is None else str(v) for v in values], object))
        return values

    def declared(self) -> Sequence[str]:
        dtype = self.series.dtype
        if dtype != "category":
            return ()
        # pandas sorts categories by itself, and puts "10" before "2" in doing so.
        automatic = dtype.categories.is_monotonic_increasing and not dtype.ordered
        if automatic and dtype.categories.inferred_type != "interval":
            return ()
        return list(map(level_name, dtype.categories.tolist()))


class PolarsColumn(Column):
    """It calls only methods of the series, since a lazy query hangs in a forked process."""

    def __init__(self, name: str, series: Any) -> None:
        self.series = series
        dtype = series.dtype
        self.plain = type(dtype) is pl.Float64 or dtype.is_float()
        if self.plain:
            return
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            self.kind = "text"
        elif dtype in (pl.Date, pl.Datetime):
            self.kind = "date"
            self.zone = getattr(dtype, "time_zone", None) or ""
        elif dtype == pl.Time:
            self.series = series.cast(pl.Duration("ns"))
            self.unit = CLOCK_UNIT
        elif dtype == pl.Duration:
            self.unit = _DAYS
        elif not dtype.is_numeric() and dtype not in (pl.Boolean, pl.Null):
            raise _unusable(name, dtype)

    def values(self, start: int, stop: int) -> Array:
        if self.plain and stop - start == self.series.len():
            return self.series.to_numpy()
        part = self.series.slice(start, stop - start)
        return (part if self.plain or _fits_numpy(part) else part.cast(float)).to_numpy()

    def is_empty(self, size: int) -> bool:
        first = self.series[0] if self.plain and size else None
        return (first is None or first != first) and super().is_empty(size)

    def labels(self, start: int, stop: int, zone: str = "") -> Labels:
        part = self.series.slice(start, stop - start)
        if self.kind != "text" and (self.plain or _fits_numpy(part)):
            return super().labels(start, stop, zone)
        codes, names = factorize(part)
        if self.kind == "text":
            return Labels.of_text(codes, names.to_list(), distinct=True)
        if part.dtype.to_python() is bool:
            return _recoded(codes, names.to_numpy() == "true")
        distinct = names.cast(part.dtype)
        exact = distinct.to_numpy() if _fits_numpy(distinct) else np.array(distinct.to_list(), "O")
        return _recoded(codes, exact)

    def declared(self) -> Sequence[str]:
        dtype = self.series.dtype
        return dtype.categories.to_list() if isinstance(dtype, pl.Enum) else ()


def _fits_numpy(series: Any) -> bool:
    """Whether NumPy has a type for a polars series, with its gaps."""
    if series.dtype in (pl.Decimal, pl.Int128, pl.UInt128, pl.Null):
        return False
    return series.dtype.is_temporal() or not series.has_nulls()


def factorize(series: Any) -> tuple[Array, Any]:
    """Codes, -1 for null, and the distinct strings of a polars series."""
    text = series.cast(pl.String)
    for seed in count():  # until no two strings share a hash, which is all but always at once
        first, codes = in_order_of_appearance(text.hash(seed).to_numpy().view(np.int64))
        distinct = text.gather(first)
        if distinct.gather(codes).equals(text):
            break
    if not text.has_nulls():
        return codes, distinct
    gap = distinct.is_null().to_numpy()
    return np.where(gap, -1, np.cumsum(~gap) - 1)[codes], distinct.drop_nulls()


class ArrowColumn(Column):
    def __init__(self, name: str, array: Any) -> None:
        held = array.type
        words = (types.is_string, types.is_large_string, types.is_string_view, types.is_dictionary)
        exact = (types.is_integer, types.is_decimal, types.is_boolean)
        others = (types.is_floating, types.is_null, types.is_duration)
        self.discrete = any(test(held) for test in exact)
        if any(test(held) for test in words):
            self.kind = "text"
        elif types.is_date(held) or types.is_timestamp(held):
            self.kind = "date"
            self.zone = getattr(held, "tz", None) or ""
        elif types.is_time(held):
            self.unit = CLOCK_UNIT
            array = array.cast("time64[ns]").cast("int64").cast("duration[ns]")
        elif not self.discrete and not any(test(held) for test in others):
            raise _unusable(name, held)
        self.array = array

    def values(self, start: int, stop: int) -> Array:
        values = self.array.slice(start, stop - start).to_numpy()
        return values.astype(np.float64) if values.dtype == object else values

    def labels(self, start: int, stop: int, zone: str = "") -> Labels:
        if self.kind != "text" and not self.discrete:
            return super().labels(start, stop, zone)
        part = self.array.slice(start, stop - start)
        if self.kind == "text":
            part = part.cast("large_string")
        elif not part.null_count:
            return labels_of(part.to_numpy())
        coded = part.combine_chunks().dictionary_encode()
        codes = coded.indices.fill_null(-1).to_numpy()
        if self.kind == "text":
            return Labels.of_text(codes, coded.dictionary.to_pylist(), distinct=True)
        return _recoded(codes, coded.dictionary.to_numpy(zero_copy_only=False))

    def stored(self, start: int, stop: int) -> Any:
        return self.array[start:stop] if self.discrete else super().stored(start, stop)

    def declared(self) -> Sequence[str]:
        ordered = getattr(self.array.type, "ordered", False)
        return dictionary_of(self.array.chunks) if ordered else ()


def dictionary_of(chunks: Sequence[Any]) -> list[str]:
    """The levels of some Arrow arrays of dictionaries, in their order."""
    dictionaries = (chunk.dictionary.cast("large_string").to_pylist() for chunk in chunks)
    return list(dict.fromkeys(name for names in dictionaries for name in names))


def column_of(name: str, data: Any) -> Column:
    library = type(data).__module__.partition(".")[0]
    if library == "polars":
        return PolarsColumn(name, data)
    if library == "pandas" and not hasattr(data, "iloc") and hasattr(data, "dtype"):
        data = pd.Series(data)  # a Categorical, an Index or another of pandas' arrays
    if library == "pyarrow" or (hasattr(data, "iloc") and hasattr(data.dtype, "pyarrow_dtype")):
        return _arrow_column(name, data)
    if hasattr(data, "iloc"):
        if isinstance(data.dtype, np.dtype) and data.dtype != object:
            return NumpyColumn(name, data.to_numpy())
        return PandasColumn(name, data)
    array = _as_array(data)
    if array.dtype == object and array.ndim == 1:
        first = next((value for value in array if not is_gap(value)), None)
        if isinstance(first, date):
            return _arrow_column(name, array)
    return NumpyColumn(name, array)


def _arrow_column(name: str, data: Any) -> Column:
    try:
        array = data if hasattr(data, "chunks") else pyarrow.array(data, from_pandas=True)
    except pyarrow.ArrowException:
        raise LinealError(
            tr("Column {name!r} holds mixed values, not numbers, dates or text.", name=name)
        ) from None
    return ArrowColumn(name, array if hasattr(array, "chunks") else pyarrow.chunked_array([array]))


def _as_array(data: Any) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(object), np.nan)
    try:
        array = np.atleast_1d(data)
    except ValueError:  # lists of several lengths
        return np.fromiter(data, object)
    if isinstance(data, np.ndarray):
        return array
    # In a list, a NaN would become "nan" among text, and would round long integers.
    rounded = array.dtype.kind == "f" and (np.abs(array) >= _EXACT_INTEGERS).any()
    return np.atleast_1d(np.asarray(data, object)) if rounded or array.dtype.kind == "U" else array
