"""A table of text cells as blocks of values, without the rows that are no records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lineal.language import restated, tr
from lineal.numerics.double_double import Array
from lineal.passes.threads import ordered_map
from lineal.tables.base import Block, Kind, Reading, Request, row_name
from lineal.tables.text.cells import CellTable, Piece
from lineal.tables.text.conversion import Conversion
from lineal.tables.text.headers import named_width
from lineal.tables.text.layout import is_word
from lineal.tables.text.meanings import Meanings, Reason
from lineal.tables.text.numbers import CLEAN
from lineal.tables.text.totals import unlabelled_total


class TextTable(CellTable):
    def __init__(self, origin: str, reading: Reading) -> None:
        self.origin = origin
        self.reading = reading if reading.shared else replace(reading, shared=Meanings())
        self.meanings: Meanings = self.reading.shared
        self.meanings.first = self.meanings.first or origin
        self.remarks = {}
        self.with_strays = set()
        self._doubtful: str | None = None  # the label of a row that may be a total

    def kind(self, name: str) -> Kind:
        return self.meanings.of(self, name).kind

    def unit(self, name: str) -> str:
        meaning = self.meanings.of(self, name)
        return "" if meaning.kind == "text" else meaning.unit

    def is_empty(self, name: str) -> bool:
        cells = self.head_cells(self.header.find(name))
        plain = not self.reading.na and any(map(CLEAN.fullmatch, cells))
        return not plain and self.meanings.of(self, name).empty

    def notes(self) -> list[str]:
        # Passes in different languages may have made the same remark.
        remarks = list(dict.fromkeys(restated(list(self.remarks))))
        own = []
        if remarks:
            own.append(tr("Read {origin}: {remarks}.", origin=self.origin, remarks=remarks))
        if label := self._doubtful:
            own.append(
                tr(
                    "The row {label!r} of {origin} is a sum of other rows, but is fitted, since "
                    "its label is not that of a total. Delete it if it is one.",
                    label=label,
                    origin=self.origin,
                )
            )
        return own + self.meanings.notes() if self.origin == self.meanings.first else own

    def list_echo_columns(self) -> list[str]:
        """Repeated names are numbered, and unnamed last columns are left out."""
        names: dict[str, None] = {}
        for j, name in enumerate(self.header.names[: named_width(self.header.names)]):
            name = name or f"V{j + 1}"
            while name in names:
                name = f"{name}_{j + 1}"
            names[name] = None
        return list(names)

    def blocks(self, request: Request) -> Iterator[Block]:
        echo_names = self.list_echo_columns() if request.echo else []
        asked = set(map(self.header.find, [*request.numbers, *request.labels]))
        used = range(len(self.header.names)) if request.echo else sorted(asked) or [0]
        if request.purpose != "predict":
            self._doubtful = self._unlabelled_total
        conversion = Conversion(self, request)

        def convert(part: Any) -> Block:
            piece = self._records(self.split(part, used, request), request)

            def converted(method: Callable[..., Any], names: Sequence[str]) -> dict[str, Any]:
                return {n: method(n, piece.columns[self.header.find(n)], where) for n in names}

            def where(index: int) -> str:
                return row_name(int(piece.row_numbers[index]), self.origin)

            echo = {name: piece.columns[j] for j, name in enumerate(echo_names)}
            return Block(
                numbers=converted(conversion.numbers, request.numbers),
                labels=converted(conversion.labels, request.labels),
                size=piece.size,
                origin=self.origin,
                rows=piece.rows,
                done=piece.done,
                echo=pl.DataFrame(echo) if request.echo else None,
            )

        start = 0
        for block in ordered_map(convert, self.parts(request), self.reading.threads):
            yield replace(block, start=start)
            start += block.size

    @cached_property
    def _unlabelled_total(self) -> str | None:
        return unlabelled_total(self.head, self.numeric) if self.whole else None

    def _records(self, piece: Piece, request: Request) -> Piece:
        """Drop repeated headers, and also totals and headings unless the job is to predict."""
        piece = piece.without(self._repeated_headers(piece))
        if request.purpose == "predict":
            return piece
        if piece.suspect:
            totals = self.meanings.totals(self).rows.get(self.origin, {})
            is_total = np.isin(piece.row_numbers, list(totals))
            for row in piece.row_numbers[is_total].tolist():
                self.meanings.leave_out(Reason.TOTAL, self.origin, row, totals[row])
            piece = piece.without(is_total)
        return piece.without(self._headings(piece))

    def _repeated_headers(self, piece: Piece) -> Array:
        numeric = list(filter(self.is_numeric, piece.columns))
        if not numeric or any(piece.columns[j].dtype != pl.String for j in numeric):
            return np.zeros(piece.size, dtype=bool)
        repeated = np.ones(piece.size, dtype=bool)
        for j in numeric:
            cells = piece.columns[j].str.strip_chars(' \ufeff"')
            repeated &= cells.eq_missing(self.header.names[j]).to_numpy()
            if not repeated.any():
                break
        for row in piece.row_numbers[repeated].tolist():
            self.meanings.leave_out(Reason.HEADER, self.origin, row)
        return repeated

    def _headings(self, piece: Piece) -> Array:
        """Mark the rows that have only a word, in a first column of numbers."""
        first, *others = piece.columns.values()
        is_heading = np.zeros(piece.size, dtype=bool)
        if 0 in piece.columns and others and first.dtype == pl.String and any(self.numeric[:1]):
            alone = np.logical_and.reduce([cells.is_null().to_numpy() for cells in others])
            for index in np.flatnonzero(alone).tolist():
                if (cell := first[index]) and is_word(cell.strip()):
                    is_heading[index] = True
                    row = int(piece.row_numbers[index])
                    self.meanings.leave_out(Reason.NOTE, self.origin, row, cell)
        return is_heading
