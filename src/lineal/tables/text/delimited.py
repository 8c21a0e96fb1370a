"""CSV and its kin, streamed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from lineal.errors import LinealError
from lineal.kernels.columns import largest_sizes
from lineal.language import mark, tr
from lineal.tables.base import Reading, Request, Table, row_name
from lineal.tables.names import Header
from lineal.tables.text import dialect, totals
from lineal.tables.text.cells import SCAN, Piece, seeks_totals
from lineal.tables.text.grid import has_names, transposed, wanted_in_a_column
from lineal.tables.text.headers import Row, named_width, usual_width
from lineal.tables.text.layout import find_layout, rows_above_footer
from lineal.tables.text.meanings import Reason
from lineal.tables.text.mending import Mender
from lineal.tables.text.numbers import MISSING
from lineal.tables.text.spellings import QUOTED_NA
from lineal.tables.text.stream import Chunk, TextStream, count_byte
from lineal.tables.text.table import TextTable
from lineal.tables.text.widths import aligned_names

_SAMPLE_BYTES = 1 << 16
_FOOTER_LINES = 30
_USUAL_GAPS = sorted({case(word) for word in MISSING if word for case in (str, str.upper)})
_LARGE = 10  # times the largest number in the other half of its chunk
_SEPARATED = {
    "\t": mark("separated by tabs"),
    ";": mark("separated by semicolons"),
    "|": mark("separated by pipes"),
    **dict.fromkeys([dialect.SPACES, dialect.WIDE_SPACES], mark("separated by spaces")),
}


def open_delimited(stream: TextStream, first: Chunk, reading: Reading) -> Table:
    """A file whose variables are in rows is small, and is held whole."""
    table = None if reading.transpose else DelimitedTable(stream, first, reading)
    if table and (not first.last or has_names(table, reading.wanted)):
        return table
    text = "".join(stream.text(chunk.data) for chunk in stream.chunks())
    lines = dialect.split_lines(text)[reading.skip or 0 :]
    separator = reading.sep or dialect.find_separator(lines, ())
    _, rows = dialect.records(lines, separator)
    if table and not wanted_in_a_column(rows, reading.wanted):
        return table
    return transposed(rows, stream.origin, reading)


Part = tuple[Chunk, bool]  # and whether there are signs of totals


class DelimitedTable(TextTable):
    def __init__(self, stream: TextStream, first: Chunk, reading: Reading) -> None:
        super().__init__(stream.origin, reading)
        self.stream = stream
        self._gaps: dict[int, str] = {}  # how each column of numbers marks a missing one
        self._skipped = reading.skip or 0
        self._end: int | None = None  # the number of lines above a second table
        first = next(self._chunks()) if self._skipped else first
        end = _SAMPLE_BYTES
        for _ in range(10):  # some whole lines, however long they are
            end = first.data.find(b"\n", end) + 1 or len(first.data)
        self._sample = stream.text(first.data[:end])
        lines = dialect.split_lines(self._sample)
        self.separator = reading.sep or dialect.find_separator(lines, reading.wanted)
        starts, rows = dialect.records(lines, self.separator)
        if rows and rows[0] and rows[0][0].startswith("sep="):
            rows[0] = []
        spaced = self.separator in (dialect.SPACES, dialect.WIDE_SPACES)
        layout = self.layout = find_layout(rows, reading, self.origin, spaced)
        self._end = None if layout.end is None else self._skipped + starts[layout.end]
        self._skipped += [*starts, len(lines)][layout.first_row]
        self.whole = (first.last and end == len(first.data)) or layout.end is not None
        body = rows[layout.first_row : layout.end]
        body = body[: rows_above_footer(body, layout)] if self.whole else body
        self.head = [row for row in body if any(row) and not layout.is_comment(row)]
        self.point_by_default = self.separator != ";"
        separated = [tr(_SEPARATED[self.separator])] if self.separator in _SEPARATED else []
        self.remarks = dict.fromkeys(separated + layout.remarks)
        self._name_columns()
        self._mender = Mender(table=self, stream=stream, layout=layout, separator=self.separator)

    def _name_columns(self) -> None:
        names = aligned_names(self.layout.names, self.head, self._sample, self.separator)
        if len(names) > len(self.layout.names) and not names[0]:
            self.remarks[tr("row names in the first column")] = None
        self._width = min(max(usual_width(self.head) or len(names), named_width(names)), len(names))
        self.numeric = self.layout.numeric[: self._width]
        owner = self.origin
        if not self.reading.encoding and self.stream.is_legacy:
            owner = tr(
                "{origin} (read as {encoding}; the option encoding changes that)",
                origin=self.origin,
                encoding=self.stream.encoding,
            )
        self.header = Header(names[: self._width], owner)

    def notes(self) -> list[str]:
        if self.stream.is_legacy:
            self.remark_first(tr("{encoding} text", encoding=self.stream.encoding))
        return super().notes()

    @cached_property
    def _quotes_numbers(self) -> bool:
        """Whether numbers are quoted too, so that quotes say nothing of what a cell holds."""
        columns = [j for j, numeric in enumerate(self.numeric) if numeric and self.header.names[j]]
        cells = [self.head_cells(j)[:3] for j in columns]
        return bool(cells) and all(f'"{c}"' in self._sample for each in cells for c in each)

    def quotes_text(self, column: int) -> bool:
        words = [cell for cell in self.head_cells(column) if cell.lower() not in MISSING][:3]
        quoted = bool(words) and all(f'"{word}"' in self._sample for word in words)
        return quoted and not self._quotes_numbers

    def _chunks(self) -> Iterator[Chunk]:
        """The chunks of the lines that have not been skipped, up to any second table."""
        for chunk in self.stream.chunks():
            if self._end is not None:
                count = self._end + 1 - chunk.first_line
                lines = chunk.data.split(b"\n", count)
                if len(lines) > count:
                    chunk = replace(chunk, data=b"\n".join([*lines[:count], b""]), last=True)
            if (count := self._skipped + 1 - chunk.first_line) > 0:
                rest = b"".join(chunk.data.split(b"\n", count)[count:])
                chunk = replace(chunk, data=rest, first_line=self._skipped + 1)
            if chunk.data or chunk.last:
                yield chunk
            if chunk.last:
                return

    def parts(self, request: Request) -> Iterator[Part]:
        recurring = None
        for chunk in self._chunks():
            if recurring is None and seeks_totals(request):
                opening = chunk.data[: chunk.data.find(b"\n", 1 << 20)]
                recurring = not chunk.last and _mentions_totals(opening)
            chunk, last_rows = self._without_footer(chunk, request) if chunk.last else (chunk, [])
            at_top = chunk.first_line == self._skipped + 1
            unlabelled = at_top and self._lacks_label(self.head, self.whole, 0)
            yield chunk, recurring or unlabelled or self._lacks_label(last_rows, False, -1)

    def _lacks_label(self, rows: Sequence[Row], anywhere: bool, end: int) -> bool:
        """Whether a row's label is blank. In a long file, only the one at `end` merits a pass."""
        column = totals.label_column(self.numeric, self.header.names)
        if column is None or not rows:
            return False
        blank = [any(row) and not any(row[column : column + 1]) for row in rows]
        return any(blank) if anywhere else blank[end] and sum(blank) <= 2

    def _without_footer(self, chunk: Chunk, request: Request) -> tuple[Chunk, list[Row]]:
        """The last chunk without the notes and blank lines that end it, and its last records."""
        data = chunk.data
        closed = data if data.endswith(b"\n") or not data else data + b"\n"
        filled = len(closed.rstrip(b" \r\n" + self.separator.encode()))
        end = closed.find(b"\n", filled) + 1 if filled else 0
        tail = closed[:end].rsplit(b"\n", _FOOTER_LINES + 1)[-_FOOTER_LINES - 1 : -1]
        lines = [self.stream.text(line + b"\n") for line in tail]
        starts, rows = dialect.records(lines, self.separator)
        last_line = chunk.first_line + count_byte(closed[:end], ord("\n")) - 1
        ends_alone = rows and starts[-1] == len(lines) - 1
        if ends_alone and dialect.is_cut_short(lines[-1], self.separator):
            where = row_name(last_line, self.origin)
            raise LinealError(
                tr("A quote opens in {row} and never closes. Is the file cut short?", row=where)
            )
        kept = rows_above_footer(rows, self.layout)
        # One bare word with no line end after it may be what is left of a row.
        cut_short = closed is not data and kept == len(rows) - 1 and len(rows[-1]) == 1
        if cut_short and rows[-1][0].isalnum() and rows[-1][0].isascii():
            kept = len(rows)
        footer = zip(starts[kept:], rows[kept:], strict=True)
        notes = [(start, row) for start, row in footer if any(row)]
        for start, row in notes:
            line = last_line - len(lines) + 1 + start
            self.meanings.leave_out(Reason.NOTE, self.origin, line, next(filter(None, row)))
        if notes:
            end -= sum(len(line) + 1 for line in tail[starts[kept] :])
        elif request.purpose == "predict":  # a row of empty fields is a record, even at the end
            end = len(closed) if self._width > 1 else end
        else:
            for k, blank in enumerate(closed[end:].split(b"\n"), last_line + 1):
                if blank.strip(b" \r"):
                    self.meanings.leave_out(Reason.BLANK, self.origin, k)
        return replace(chunk, data=closed[:end]), rows[:kept]

    def split(self, part: Part, used: Sequence[int], request: Request) -> Piece:
        chunk, suspect = part
        data, size, rows = self._mender.mended(chunk)
        if not size:
            return Piece({j: pl.Series(dtype=pl.String) for j in used}, 0, rows, chunk.done)
        marks = self._plain_columns(request)
        frame = self._parsed(data, used, marks)
        as_labels = request.labels or request is SCAN
        if as_labels and not request.echo and self._has_quoted_na(data, frame):
            frame = self._parsed(self._with_quoted_na(data), used, marks)
        if frame.height != size:
            raise LinealError(
                tr(
                    "The lines of {origin} cannot be told apart. Are quotes open?",
                    origin=self.origin,
                )
            )
        if not seeks_totals(request):
            suspect = False
        elif not suspect:
            searched = chunk.last or len(data) < _SAMPLE_BYTES or _may_hold_a_sum(frame)
            suspect = searched and _mentions_totals(chunk.data)
        columns = dict(zip(used, frame, strict=True))
        return Piece(columns=columns, size=size, rows=rows, done=chunk.done, suspect=suspect)

    def _has_quoted_na(self, data: bytes, frame: pl.DataFrame) -> bool:
        if b'"' not in data or self._quotes_numbers:
            return False
        return any(c.dtype == pl.String and (c == "NA").any() for c in frame) and b'"NA"' in data

    def _with_quoted_na(self, data: bytes) -> bytes:
        edge = re.escape(self._mender.joiner).encode() + rb"\r\n"
        field = rb'"NA"(?<![^%s]"NA")(?=[%s])' % (edge, edge)
        return re.sub(field, QUOTED_NA.encode(), data)

    def _plain_columns(self, request: Request) -> dict[int, str]:
        """The decimal mark of each column that polars may parse as numbers."""
        labels = set(map(self.header.find, request.labels))
        meanings = {self.header.find(n): self.meanings.of(self, n) for n in request.numbers}
        return {
            j: meaning.decimal
            for j, meaning in meanings.items()
            if meaning.decimal and not (meaning.unit or meaning.flagged or request.echo)
            if j not in labels and meaning.kind == "number"
        }

    def _usual_gap(self, column: int) -> str:
        if column not in self._gaps:
            cells = dict.fromkeys(self.head_cells(column))
            self._gaps[column] = next((cell for cell in cells if cell.lower() in MISSING), "")
        return self._gaps[column]

    def _learn_gaps(self, columns: dict[int, pl.Series]) -> None:
        """From a chunk that had to be parsed as text, so that later ones need not be."""
        for j, cells in columns.items():
            if not self._gaps[j]:
                words = cells.filter(cells.is_in(_USUAL_GAPS))
                self._gaps[j] = words[0] if len(words) else ""

    def _parsed(self, data: bytes, used: Sequence[int], marks: dict[int, str]) -> pl.DataFrame:
        # With decimal commas on, polars still reads 1.234 as a fraction.
        comma = "," in marks.values() and b"." not in data
        typed = {j for j, decimal in marks.items() if decimal == ("," if comma else ".")}
        gaps = {str(j): gap for j in typed if (gap := self._usual_gap(j))}
        schema = {str(j): pl.Float64 if j in typed else pl.String for j in range(self._width)}
        try:
            return pl.read_csv(
                data,
                has_header=False,
                separator=self._mender.joiner,
                schema=schema,
                columns=list(used),
                null_values=gaps or None,
                decimal_comma=comma,
            ).rechunk()
        except pl.exceptions.PolarsError as error:
            if typed:
                frame = self._parsed(data, used, {})
                self._learn_gaps({j: frame[str(j)] for j in used if j in typed})
                return frame
            self.stream.text(data)  # which says so if the encoding is at fault
            raise LinealError(
                tr("{origin} is not a delimited table: {cause}", origin=self.origin, cause=error)
            ) from None


def _may_hold_a_sum(frame: pl.DataFrame) -> bool:
    """Totals of a few rows recur, so the first lines have one. Any other is a large number."""
    columns = [cells.to_numpy() for cells in frame if cells.dtype != pl.String]
    if not columns:
        return True
    first, second = np.empty((2, len(columns)))
    largest_sizes(columns, 0, frame.height // 2, first)
    largest_sizes(columns, frame.height // 2, frame.height, second)
    return bool((np.maximum(first, second) > _LARGE * np.minimum(first, second)).any())


def _mentions_totals(data: bytes) -> bool:
    if np.frombuffer(data, np.uint8).max(initial=0) < ord("A"):
        return False
    return totals.mentioned(pl.Series([data], dtype=pl.Binary).cast(pl.String, strict=False))
