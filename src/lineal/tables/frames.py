"""Data frames as tables: in memory, or polars queries that are streamed."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import polars as pl

from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.tables.arrays import check_alignment, days, labels_of
from lineal.tables.base import (
    CLOCK_UNIT,
    Block,
    Kind,
    Labels,
    Request,
    Table,
    block_bounds,
    row_name,
)
from lineal.tables.names import Header
lazy from lineal.tables.columns import Column, column_of

_NARROW = 40  # columns, which are quicker to fetch all at once
_SHORT = 1 << 15  # rows
_KEPT_CELLS = 1 << 21


class FrameTable(Table):
    in_memory = True
    size: int
    frame: Any = None  # the polars frame, if the table is one
    origin = ""  # the file that the rows came from, for messages
    first_row = 0  # the number of the first row there

    def __init__(self, names: Sequence[str], fetch: Callable[[int], Any], size: int) -> None:
        self.header = Header(names)
        self.size = size
        self._fetch = fetch
        self._columns: dict[str, Column] = {}
        self._labels: dict[tuple[str, int, int, str], Labels] = {}  # that later passes will want

    @classmethod
    def of(cls, frame: Any) -> FrameTable:
        if isinstance(frame, Mapping):
            data = list(frame.values())
            sizes = {1 if isinstance(v, str) or not isinstance(v, Sized) else len(v) for v in data}
            if len(sizes) != 1:
                raise LinealError(tr("A dictionary of columns needs columns, all of one length."))
            check_alignment(*data)
            return cls([str(name) for name in frame], data.__getitem__, sizes.pop())
        if hasattr(frame, "iloc"):
            labels = frame.columns.tolist()
            return cls(list(map(str, labels)), _pandas_columns(frame, labels), len(frame))
        if hasattr(frame, "column_names"):
            return cls(frame.column_names, frame.column, frame.num_rows)
        names = frame.columns
        fetch = frame.get_columns().__getitem__ if len(names) < _NARROW else frame.to_series
        table = cls(names, fetch, frame.height)
        table.frame = frame
        return table

    def beside(self, extra: Mapping[str, Any]) -> FrameTable:
        """This table with more columns, whose names must be new."""
        n = len(self.header.names)
        more = list(extra.values())
        for name, column in extra.items():
            if (rows := len(column)) != self.size:
                raise LinealError(
                    tr(
                        "The table has {size:,} rows but {name} has {rows:,}.",
                        size=self.size,
                        name=name,
                        rows=rows,
                    )
                )
        names = [*self.header.names, *extra]
        return FrameTable(names, lambda j: self._fetch(j) if j < n else more[j - n], self.size)

    def data(self, name: str) -> Any:
        return self._fetch(self.header.find(name))

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = column_of(name, self.data(name))
        return self._columns[name]

    def kind(self, name: str) -> Kind:
        return self.column(name).kind

    def declared(self, name: str) -> Sequence[str]:
        return self.column(name).declared()

    def unit(self, name: str) -> str:
        column = self.column(name)
        return column.zone or column.unit

    def is_empty(self, name: str) -> bool:
        column = self.column(name)
        if column.kind == "text" and self.size < _SHORT:
            return not len(self._kept(name, 0, self.size, "").levels)
        return column.is_empty(self.size)

    def blocks(self, request: Request) -> Iterator[Block]:
        width = len(request.numbers) + 4 * len(request.labels) or 1
        zones = {name: request.units.get(name, "") for name in request.labels}
        shared = {name: self._kept(name, 0, self.size, zones[name]) for name in request.groupings}
        few = self.size * (len(zones) + len(self._labels)) <= _KEPT_CELLS
        read = self._kept if few else self._read
        for start, stop in block_bounds(self.size, width, request.stretch, shared.values()):
            labels = {
                n: shared[n][start:stop] if n in shared else read(n, start, stop, z)
                for n, z in zones.items()
            }
            yield Block(
                numbers={n: self._numbers(n, start, stop, request) for n in request.numbers},
                labels=labels,
                size=stop - start,
                start=start,
                origin=self.origin,
                rows=self.first_row + start,
                done=stop / (self.size or 1),
                echo=self._echo(start, stop) if request.echo else None,
            )

    def _read(self, name: str, start: int, stop: int, zone: str) -> Labels:
        return self._labels.get((name, start, stop, zone)) or self.column(name).labels(
            start, stop, zone
        )

    def _kept(self, name: str, start: int, stop: int, zone: str) -> Labels:
        labels = self._labels[name, start, stop, zone] = self._read(name, start, stop, zone)
        return labels

    def _echo(self, start: int, stop: int) -> Any:
        if hasattr(self.frame, "to_series"):
            return self.frame.slice(start, stop - start)
        return make_frame({n: self.column(n).stored(start, stop) for n in self.header.names})

    def _numbers(self, name: str, start: int, stop: int, request: Request) -> Array:
        column = self.column(name)
        if column.plain:
            return column.values(start, stop)
        if column.kind == "text":
            labels = column.labels(start, stop)
        else:
            values = column.local(start, stop, request.units.get(name, ""))
            if values.dtype.kind == "m" and request.units.get(name) == CLOCK_UNIT:
                return values / np.timedelta64(1, "s")
            if values.dtype != object:
                return days(values) if values.dtype.kind in "mM" else values
            labels = labels_of(values)
        numbers = np.full(len(labels.levels) + 1, np.nan)
        for code, level in enumerate(labels.names):
            try:
                numbers[code] = float(level)
            except ValueError:
                row = self.first_row + start + int(np.argmax(labels.codes == code))
                raise LinealError(
                    tr(
                        "Column {name!r} must hold numbers, but {row} has {value!r}.",
                        name=name,
                        row=row_name(row, self.origin),
                        value=level[:60],
                    )
                ) from None
        return numbers[labels.codes]


def _pandas_columns(frame: Any, labels: list[Any]) -> Callable[[int], Any]:
    # Making a series of each column would take longer than a small job does.
    if len(labels) > 4 and frame.size < 100_000 and set(frame.dtypes.array) == {np.dtype(float)}:
        return frame.to_numpy().T.__getitem__
    return (lambda i: frame[labels[i]]) if frame.columns.is_unique else lambda i: frame.iloc[:, i]


def make_frame(columns: Mapping[str, Any], like: Any = None) -> Any:
    """A pandas frame on the index of `like` if that is one, else a polars frame. NaN is null."""
    if hasattr(like, "iloc"):
        arrays = dict(columns)
        for name, values in columns.items():
            if hasattr(values, "levels"):
                arrays[name] = pd.array(values.names, "str").take(values.codes, allow_fill=True)
        return pd.DataFrame(arrays, index=like.index)

    def series(name: str, values: Any) -> pl.Series:
        if not hasattr(values, "levels"):
            return pl.Series(name, values, nan_to_null=True)
        names = pl.Series(name, [*values.names, None], pl.String)
        codes = values.codes
        return names.gather(codes) if codes.any() else names.new_from_index(0, len(codes))

    first, *others = (series(name, values) for name, values in columns.items())
    return first.to_frame().hstack(others)


def aligned(frame: Any, names: list[str]) -> Any:
    """A polars frame's columns under these names, however it spells and orders them."""
    if frame.columns == names:
        return frame
    header = Header(frame.columns)
    blank = pl.Series([None] * frame.height, dtype=pl.Null)
    places = {name: header.matches(name) for name in names}
    return pl.DataFrame({n: frame.to_series(at[0]) if at else blank for n, at in places.items()})
