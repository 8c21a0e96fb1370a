"""One JSON object to a line, streamed."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.tables.base import Reading, Request, row_name
from lineal.tables.names import Header
from lineal.tables.text.cells import Piece
from lineal.tables.text.layout import HEAD_ROWS, numeric_columns
from lineal.tables.text.stream import Chunk, TextStream
from lineal.tables.text.table import TextTable


class JsonLinesTable(TextTable):
    typed = True

    def __init__(self, stream: TextStream, first: Chunk, reading: Reading) -> None:
        super().__init__(stream.origin, replace(reading, decimal=reading.decimal or "."))
        self.stream = stream
        names = self._keys(first, 1000)
        if not all(map(Header(names).matches, reading.wanted)):  # a key may first come late
            names = self._all_keys
        self.header = Header(names, self.origin)
        top = replace(first, data=b"\n".join(first.data.split(b"\n", 1000)[:1000]))
        frame, _ = self._frame(top, list(range(len(names))))
        self.head = frame.fill_null("").rows()
        self.whole = first.last and top.data == first.data
        self.numeric = numeric_columns(self.head[:HEAD_ROWS])

    @cached_property
    def _all_keys(self) -> list[str]:
        return list({key: None for chunk in self.stream.chunks() for key in self._keys(chunk)})

    def list_echo_columns(self) -> list[str]:
        """Also adds the keys that first appear late to the header."""
        if not self.whole and self._all_keys != self.header.names:
            self.header = Header(self._all_keys, self.origin)
        return super().list_echo_columns()

    def _keys(self, chunk: Chunk, most: int | None = None) -> list[str]:
        """The keys in these lines; also finds the line that is not a JSON object."""
        keys: dict[str, None] = {}
        for index, line in enumerate(chunk.data.split(b"\n")[:most]):
            try:
                keys.update(dict.fromkeys(json.loads(line.strip() or b"{}").keys()))
            except ValueError, AttributeError, RecursionError:
                where = row_name(chunk.first_line + index, self.origin)
                raise LinealError(
                    tr(
                        "There is no whole JSON object in {row}. JSON Lines needs one to a line. "
                        "Is the file cut short?",
                        row=where,
                    )
                ) from None
        return list(keys)

    def _frame(self, chunk: Chunk, used: Sequence[int]) -> tuple[pl.DataFrame, Array]:
        filled = [bool(line.strip()) for line in chunk.data.split(b"\n")]
        schema = dict.fromkeys((self.header.names[j] for j in used), pl.String)
        frame = pl.DataFrame(schema=schema)
        try:
            frame = pl.read_ndjson(chunk.data, schema=schema) if any(filled) else frame
        except pl.exceptions.PolarsError as error:
            self._keys(chunk)
            raise LinealError(
                tr("{origin} is not valid JSON Lines: {cause}", origin=self.origin, cause=error)
            ) from None
        return frame, chunk.first_line + np.flatnonzero(filled)

    def parts(self, request: Request) -> Iterator[Chunk]:
        return self.stream.chunks()

    def split(self, part: Chunk, used: Sequence[int], request: Request) -> Piece:
        frame, rows = self._frame(part, used)
        return Piece(dict(zip(used, frame, strict=True)), frame.height, rows=rows, done=part.done)
