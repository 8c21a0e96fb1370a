"""Writing xlsx so that nothing is lost: what a sheet would round or misread goes in as text, and
what it cannot hold is refused."""

import datetime
import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl
import polars.selectors as cs
import xlsxwriter

from lineal import limits
from lineal.errors import LinealError
from lineal.language import mark, sentences, tr
from lineal.tables.staging import columns_where, flat, named

_ADVICE = mark("Write .csv or .parquet, or choose fewer columns with the option columns.")
_FIRST_DAY = datetime.date(1900, 3, 1)  # Excel has nothing before 1900, and a false leap day in it
_DIGITS = 15  # that a spreadsheet shows and keeps
_PICTURES = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",  # untranslated
    pl.Time: "hh:mm:ss",
}


def within_a_sheet(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Pass the frames on, and refuse as soon as they outgrow a sheet."""
    rows = 0
    for frame in frames:
        rows += frame.height
        if frame.width > limits.SHEET_COLUMNS:
            excess = tr(
                "A sheet holds {limit:,} columns at most, not {width:,}.",
                limit=limits.SHEET_COLUMNS,
                width=frame.width,
            )
            raise LinealError(sentences(excess, tr(_ADVICE)))
        if rows > limits.SHEET_ROWS:
            raise LinealError(
                tr(
                    "A sheet holds {limit:,} rows at most; write .csv or .parquet.",
                    limit=limits.SHEET_ROWS,
                )
            )
        yield frame


def write_workbook(table: pl.LazyFrame, path: str) -> None:
    table = _inexact_as_text(table)
    schema = table.collect_schema()
    settings = {"constant_memory": True, "use_zip64": True, "tmpdir": os.path.dirname(path)}
    book = xlsxwriter.Workbook(path, settings)
    sheet = _Sheet(book, schema.names())
    writers = [sheet.writer(column, dtype) for column, dtype in enumerate(schema.dtypes())]
    rows = (row for part in table.collect_batches() for row in flat(part).iter_rows())
    try:
        for column, name in enumerate(sheet.names):
            sheet.write_text(0, column, name)
        for row, values in enumerate(rows, 1):
            for column, value in enumerate(values):
                if value is not None:
                    writers[column](row, column, value)
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError behind it
    finally:
        sheet.cells.row_data_fh.close()  # Windows cannot remove an open file


def _inexact_as_text(table: pl.LazyFrame) -> pl.LazyFrame:
    """Turn what a sheet would alter into text, by whole columns, so that they still sort."""
    exact = cs.integer() | cs.decimal()
    # Zeros that end a fraction carry nothing; those that end an id do.
    figures = exact.cast(pl.String).str.replace(r"(\.[0-9]*?)0+$", "${1}")
    digits = figures.str.replace(r"^-?[0.]*", "").str.count_matches("[0-9]")
    days = (cs.date() | cs.datetime()).cast(pl.Date)
    tests = [
        digits > _DIGITS,
        (days < _FIRST_DAY) | (days > datetime.date.max),
        (cs.datetime() | cs.time()).dt.nanosecond() % 1_000_000 > 0,
        cs.datetime(time_zone="*").is_not_null(),
    ]
    inexact = set().union(*(columns_where(table, test.any()) for test in tests))
    times = {name for name, dtype in table.collect_schema().items() if dtype.is_temporal()}
    return table.with_columns(
        named(table, inexact & times).dt.to_string("iso"),
        named(table, inexact - times).cast(pl.String),
        pl.col(pl.Float32).cast(pl.String).cast(pl.Float64),  # 0.1, not 0.10000000149
    )


class _Shortest(float):
    """Prints as the digits that give it back. xlsxwriter asks for 16, and some need 17."""

    def __format__(self, _: str) -> str:
        return repr(self).removesuffix(".0")


class _Sheet:
    """Each cell is written by its type. Left to itself, xlsxwriter turns '=…' into a formula and
    an address into a link."""

    def __init__(self, book: Any, names: list[str]) -> None:
        self.book = book
        self.names = names
        self.cells = book.add_worksheet()

    def writer(self, column: int, dtype: pl.DataType) -> Callable[[int, int, Any], Any]:
        if picture := _PICTURES.get(dtype.base_type()):
            style = self.book.add_format({"num_format": picture})
            self.cells.set_column(column, column, len(picture) + 1)  # a narrower one shows ####
            return lambda *cell: self.cells.write_datetime(*cell, style)
        if dtype == pl.Boolean:
            return self.cells.write_boolean
        return self._number if dtype.is_numeric() else self.write_text

    def _number(self, row: int, column: int, value: Any) -> None:
        if math.isfinite(value):
            self.cells.write_number(row, column, _Shortest(value))
        else:
            self.write_text(row, column, "NaN" if math.isnan(value) else value)

    def write_text(self, row: int, column: int, value: Any) -> None:
        text = str(value)
        length = len(text.encode("utf-16-le")) // 2  # as Excel counts
        if length > limits.CELL_CHARACTERS:
            excess = tr(
                "A cell holds {limit:,} characters at most, but row {row} of column {name!r} "
                "would have {length:,}.",
                limit=limits.CELL_CHARACTERS,
                row=row + 1,
                name=self.names[column][:40],
                length=length,
            )
            raise LinealError(sentences(excess, tr(_ADVICE)))
        self.cells.write_string(row, column, text)
