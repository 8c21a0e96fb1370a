"""Odd lines of a delimited file, mended one by one so that polars can parse all the rest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineal.errors import LinealError
from lineal.language import sentences, tr, tr_count
from lineal.numerics.double_double import Array
from lineal.tables.base import row_name
from lineal.tables.text import dialect
from lineal.tables.text.headers import Row, named_width
from lineal.tables.text.layout import Layout, is_prose, is_value
from lineal.tables.text.meanings import Reason
from lineal.tables.text.stream import Chunk, TextStream
from lineal.tables.text.table import TextTable

_FIGURE = re.compile(r"[-+]?[0-9.,]+(?:[eE][-+]?[0-9]+)?[*#%]?|-+|NA")


class Lines(Sequence[str]):
    """A chunk's lines, decoded only when they are asked for."""

    def __init__(self, stream: TextStream, data: bytes, ends: Array) -> None:
        self.stream = stream
        self.data = data
        self.starts = np.append(0, ends + 1)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> str:  # type: ignore[override]
        return self.stream.text(self.between(index, index + 1))

    def between(self, first: int, end: int) -> bytes:
        return self.data[self.starts[first] : self.starts[end]]


@dataclass
class Mender:
    table: TextTable
    stream: TextStream
    layout: Layout
    separator: str

    def __post_init__(self) -> None:
        names = self.table.header.names
        self.width = len(names)
        self.needed = named_width(names)  # a record may lack the fields beyond these
        is_plain = self.separator.isascii() and self.separator.strip(" ")
        self.joiner = self.separator if is_plain else dialect.ONE_COLUMN  # as polars is given it

    def mended(self, chunk: Chunk) -> tuple[bytes, int, Array | int]:
        """The chunk with every record regular, their count, and their rows in the file."""
        comments = any(self.table.numeric[:1])
        ends, odd, continued = dialect.odd_lines(chunk.data, self.separator, self.width, comments)
        if not len(odd) and not continued.any():
            return chunk.data, len(ends), chunk.first_line
        lines = Lines(self.stream, chunk.data, ends)
        kept = ~continued
        mended = []
        done = 0
        for index in odd.tolist():
            if index < done:
                continue
            row, count = dialect.record_at(lines, index, self.separator)
            fields = self._fitted(row, chunk.first_line + index)
            mended.append(lines.between(done, index))
            if fields is not None:
                mended.append((self.joiner.join(map(self._field, fields)) or '""').encode() + b"\n")
            done = index + count
            kept[index + (fields is not None) : done] = False
        mended.append(lines.between(done, len(lines)))
        rows = chunk.first_line + np.flatnonzero(kept)
        return b"".join(mended), len(rows), rows

    @cached_property
    def _ends_in_numbers(self) -> bool:
        cells = self.table.head_cells(self.width - 1)
        return 2 * sum(bool(_FIGURE.fullmatch(cell)) for cell in cells) > len(cells)

    def _field(self, cell: str) -> str:
        special = '"' in cell or "\n" in cell or "\r" in cell or self.joiner in cell
        return '"' + cell.replace('"', '""') + '"' if special else cell

    def _fitted(self, row: Row, line: int) -> Row | None:
        """A record's fields, one to a column. None for a line that is no record."""
        width = self.width
        if self.layout.is_comment(row):
            self.table.meanings.leave_out(Reason.COMMENT, self.table.origin, line)
            return None
        if not any(row):
            return [""] * width if len(row) > 1 or width == 1 else None
        if len(row) == width:
            return row
        if len(row) < self.needed and is_prose(row, self.table.numeric):
            self.table.meanings.leave_out(Reason.NOTE, self.table.origin, line, " ".join(row))
            return None
        beyond = [cell for cell in row[width:] if cell]
        # After a last column of numbers, words cannot be the rest of a field.
        ends_in_number = beyond and self._ends_in_numbers and _FIGURE.fullmatch(row[width - 1])
        if ends_in_number and not any(map(is_value, beyond)):
            self.table.remarks[tr("without the words after the last column")] = None
            beyond = []
        if len(row) < self.needed or beyond:
            mismatch = tr_count(
                "There is {n:,} field in {row}, where the table has {width} columns.",
                "There are {n:,} fields in {row}, where the table has {width} columns.",
                len(row),
                row=row_name(line, self.table.origin),
                width=width,
            )
            if len(row) < width:
                raise LinealError(sentences(mismatch, tr("Is the file cut short?")))
            advice = tr("Quote any field that holds the separator, or name it with the option sep.")
            raise LinealError(sentences(mismatch, advice))
        return (row + [""] * width)[:width]
