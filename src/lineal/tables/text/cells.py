"""A file that is split into cells of text, before it is known what they mean."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from lineal.numerics.double_double import Array
from lineal.tables.base import Reading, Request, Table
from lineal.tables.names import fold
from lineal.tables.text import numbers
from lineal.tables.text.numbers import CLEAN, ONLY_A_POINT

SCAN = Request()  # asks for cells as the labels of a fit are read


def seeks_totals(request: Request) -> bool:
    return request.purpose != "predict" and request is not SCAN


@dataclass(slots=True)
class Piece:
    """Some columns of consecutive records."""

    columns: dict[int, pl.Series]  # text, or numbers where every cell is a plain one
    size: int
    rows: Array | int  # each record's row in the file, or the first one's
    done: float = 1.0
    suspect: bool = False  # some record has the label of a total

    @property
    def row_numbers(self) -> Array:
        return self.rows + np.arange(self.size) if isinstance(self.rows, int) else self.rows

    def without(self, mask: Array) -> Piece:
        if not mask.any():
            return self
        columns = {j: cells.filter(pl.Series(~mask)) for j, cells in self.columns.items()}
        rows = self.row_numbers[~mask]
        return replace(self, columns=columns, size=len(rows), rows=rows)


class CellTable(Table):
    origin: str
    reading: Reading
    remarks: dict[str, None]  # what was inferred in reading it, as an ordered set
    with_strays: set[str]  # the columns whose stray text has had its remark
    head: Sequence[Any]  # the first rows of data
    whole: bool  # whether those are all the rows
    numeric: Sequence[bool] = ()  # which columns are mostly numbers or dates there
    point_by_default = True
    typed = False  # the format tells text from a missing value, so words are taken as they are

    @abstractmethod
    def parts(self, request: Request) -> Iterable[Any]:
        """Cut the file into parts, which several threads can split at once."""

    @abstractmethod
    def split(self, part: Any, used: Sequence[int], request: Request) -> Piece:
        """The cells of these columns."""

    def quotes_text(self, column: int) -> bool:
        """Whether quotes mark this column's words as text."""
        return False

    def pieces(self, used: Sequence[int]) -> Iterator[Piece]:
        return (self.split(part, used, SCAN) for part in self.parts(SCAN))

    def scan(self, column: int) -> Iterator[pl.Series]:
        """All of a column's cells."""
        name = self.header.names[column]
        for piece in self.pieces([column]):
            cells = piece.columns[column]
            # Among numbers, the column's own name is a repeated header.
            yield cells.filter(cells != name) if self.is_numeric(column) else cells

    def remark_first(self, remark: str) -> None:
        self.remarks = {remark: None} | self.remarks

    def is_numeric(self, column: int) -> bool:
        return column < len(self.numeric) and self.numeric[column]

    @cached_property
    def keys(self) -> list[str]:
        """The columns' identities. Files may spell a name differently, or have both x and X."""
        folded = list(map(fold, self.header.names))
        counts = Counter(folded)
        pairs = zip(folded, self.header.names, strict=True)
        return [key if counts[key] == 1 else f"={name}" for key, name in pairs]

    @cached_property
    def _head_columns(self) -> list[list[str]]:
        return [list(filter(None, cells)) for cells in zip_longest(*self.head)]

    def head_cells(self, column: int) -> list[str]:
        return self._head_columns[column] if column < len(self._head_columns) else []

    def tidy(self, cells: pl.Series) -> pl.Series:
        return numbers.tidy(cells, self.reading.na)

    @cached_property
    def marks_in_file(self) -> set[str]:
        """The decimal marks that the first rows prove to be in use."""
        cells = [cell for row in self.head for cell in row if "." in cell or "," in cell]
        text = "\n".join(cells)
        if CLEAN.fullmatch(text):
            return {"."} if ONLY_A_POINT.search(text) else set()
        shown = numbers.evidence(self.tidy(pl.Series(cells, dtype=pl.String)))
        return {mark for mark, count in shown.items() if count}
