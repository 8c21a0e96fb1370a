"""A table that is held whole as rows of cells: a sheet, or a file that has been transposed."""

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from lineal import limits
from lineal.errors import LinealError
from lineal.language import tr
from lineal.tables.base import UNSTATED, Reading, Request
from lineal.tables.names import Header, fold, level_name
from lineal.tables.text import totals
from lineal.tables.text.books.shown import MinutesSeconds, Percent, Range, Rows, Uncomputed
from lineal.tables.text.cells import SCAN, Piece, seeks_totals
from lineal.tables.text.layout import HEAD_ROWS, find_layout, rows_above_footer
from lineal.tables.text.meanings import Reason
from lineal.tables.text.numbers import is_number
from lineal.tables.text.table import TextTable

_BLOCK_ROWS = 1 << 16
_SAMPLE_ROWS = 1000
_NAMING_COLUMNS = 6  # in which the variables of a transposed table may be named


class GridTable(TextTable):
    def __init__(self, rows: Rows, origin: str, reading: Reading, merged: Sequence[Range] = ()):
        """`rows` are all of one length."""
        super().__init__(origin, reading)
        skipped = reading.skip or 0
        top = as_text(rows[skipped : skipped + _SAMPLE_ROWS])
        layout = find_layout(top, reading, origin)
        self.header = Header(layout.names + [""] * (len(top[0]) - len(layout.names)), origin)
        self.numeric = layout.numeric
        self._first = skipped + layout.first_row
        rows = rows[: None if layout.end is None else skipped + layout.end]
        _fill_down(rows, merged, self._first)
        last = len(rows)
        while last > self._first and not any(map(_text, rows[last - 1])):
            last -= 1
        end = max(self._first, last - HEAD_ROWS)
        end += rows_above_footer(as_text(rows[end:last]), layout)
        for row, cells in enumerate(as_text(rows[end:last]), end + 1):
            if any(cells):
                self.meanings.leave_out(Reason.NOTE, origin, row, next(filter(None, cells)))
        self._rows = rows[self._first : end]
        self.whole = len(self._rows) <= _SAMPLE_ROWS
        self.head = as_text(self._rows[: _SAMPLE_ROWS if self.whole else 2 * HEAD_ROWS], exact=True)
        self.remarks = dict.fromkeys(layout.remarks)
        if any(self._first <= first < last for first, _, last, _ in merged):
            self.remarks[tr("merged cells for each of their rows")] = None

    @cached_property
    def _suspect(self) -> bool:
        places = [j for j, numeric in enumerate(self.numeric) if j < 2 or not numeric]
        words = {row[j] for j in places for row in self._rows if type(row[j]) is str}
        column = totals.label_column(self.numeric, self.header.names)
        blank = column is not None and any(row[column] == "" for row in self._rows)
        return blank or totals.mentioned(pl.Series(["\n".join(words)]))

    def parts(self, request: Request) -> Iterator[int]:
        return iter(range(0, len(self._rows) or 1, _BLOCK_ROWS))

    def split(self, part: int, used: Sequence[int], request: Request) -> Piece:
        rows = self._rows[part : part + _BLOCK_ROWS]
        names = {self.header.find(name): name for name in (*request.numbers, *request.labels)}
        columns = {j: self._column([r[j] for r in rows], names.get(j), part, request) for j in used}
        done = (part + len(rows)) / (len(self._rows) or 1)
        suspect = seeks_totals(request) and self._suspect
        return Piece(columns, len(rows), rows=self._first + part + 1, done=done, suspect=suspect)

    def _column(self, cells: list[Any], name: str | None, part: int, request: Request) -> pl.Series:
        if name is None:
            return _strings(cells, exact=request is SCAN)
        types = set(map(type, cells))
        if Uncomputed in types and request.purpose == "fit":
            row = self._first + part + 1 + list(map(type, cells)).index(Uncomputed)
            raise LinealError(
                tr(
                    "Column {name!r} of {origin} has a formula in row {row} whose result was "
                    "never saved. Open the workbook in a spreadsheet, and save it again.",
                    name=name,
                    origin=self.origin,
                    row=row,
                )
            )
        if request.units.get(name) == UNSTATED:
            cells = [_stored(cell, name in request.labels) for cell in cells]
        kind = self.kind(name)
        spelt = request.echo or name in request.labels
        if types <= {float, int} and kind == "number" and not spelt:
            return pl.Series(np.array(cells, dtype=np.float64))
        return _strings(cells, exact=kind != "text")


def _fill_down(rows: Rows, merged: Sequence[Range], start: int) -> None:
    """A cell that spans rows of data belongs to each of them."""
    for first, column, last, _ in merged:
        for row in rows[first + 1 : last + 1] if first >= start else ():
            row[column] = rows[first][column]


def has_names(table: TextTable, wanted: Sequence[str]) -> bool:
    """Whether its header has them. A name that numbers follow may rather start a row of data."""
    if not all(map(table.header.matches, wanted)):
        return False
    figures = [name for name in table.header.names if is_number(name)]
    years = all(re.fullmatch("(1[89]|20)[0-9]{2}", name) for name in figures)
    is_row = 2 * len(figures) > len(table.header.names) and not years and len(wanted) == 1
    return not is_row or is_number(wanted[0]) or any(table.numeric[:1])


def wanted_in_a_column(rows: Rows, wanted: Sequence[str]) -> bool:
    """Whether the names that are asked for stand one below another, each of them once."""
    names = set(map(fold, wanted))
    for cells in zip_longest(*(row[:_NAMING_COLUMNS] for row in rows), fillvalue=""):
        present = [name for cell in cells if (name := fold(str(cell))) in names]
        if names and sorted(present) == sorted(names):
            return True
    return False


def transposed(rows: Rows, origin: str, reading: Reading) -> GridTable:
    """Transpose the rows, without the titles above and the notes below, which are no columns."""
    filled = [sum(cell != "" for cell in row) for row in rows]
    if max(map(len, rows), default=0) * len(rows) > limits.WORKBOOK_CELLS:
        raise LinealError(
            tr(
                "{origin} has over {limit:,} cells, the limit for transposing.",
                origin=origin,
                limit=limits.WORKBOOK_CELLS,
            )
        )
    most = max(filled, default=0)
    start = next((i for i, count in enumerate(filled) if count > 2 or 2 * count > most), 0)
    table = [row for row, count in zip(rows[start:], filled[start:], strict=True) if count > 1]
    columns = [list(cells) for cells in zip_longest(*table, fillvalue="")]
    grid = GridTable(columns, origin, replace(reading, skip=None))
    grid.remark_first(tr("variables in rows"))
    return grid


def _stored(cell: Any, as_label: bool) -> Any:
    """A cell as the first release read it, for the models that it saved."""
    if type(cell) is MinutesSeconds and as_label:
        return (datetime.datetime.min + abs(cell)).time()
    if isinstance(cell, datetime.timedelta):
        return cell / datetime.timedelta(days=1)
    return float(cell) if type(cell) is Percent else cell


def _text(cell: Any, exact: bool = False) -> str:
    """`exact` writes a stored fraction with an exponent, which no decimal mark can misread."""
    if type(cell) is str:
        return cell.strip()
    if type(cell) is Percent:
        return f"{Decimal(repr(float(cell))).scaleb(2):f}%"
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds(), 6), 60)
        hours = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}"
        shown = f"{minutes:02.0f}" if type(cell) is MinutesSeconds else hours
        return f"{shown}:" + f"{seconds:09.6f}".rstrip("0").rstrip(".")
    text = level_name(cell).strip()
    is_fraction = isinstance(cell, float) and "." in text and "e" not in text
    return text + "e0" if exact and is_fraction else text


def as_text(rows: Rows, exact: bool = False) -> list[list[str]]:
    return [[_text(cell, exact) for cell in row] for row in rows]


def _strings(cells: list[Any], exact: bool) -> pl.Series:
    return pl.Series([_text(cell, exact) or None for cell in cells], dtype=pl.String)
