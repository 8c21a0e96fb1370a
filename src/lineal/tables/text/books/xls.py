"""The number formats of an xls workbook, which calamine keeps to itself."""

import io
from typing import Any

from lineal.language import tr
from lineal.tables.text.books.parts import Book, restyle
from lineal.tables.text.books.shown import BUILT_IN, Range, Rows, show_with


class Xls(Book):
    def __init__(self, contents: bytes) -> None:
        self._contents = contents

    def show(self, sheet: str, rows: Rows) -> list[Range]:
        import xlrd  # type: ignore[import-untyped]

        try:
            with xlrd.open_workbook(
                file_contents=self._contents,
                formatting_info=True,
                on_demand=True,
                ragged_rows=True,
                ignore_workbook_corruption=True,
                logfile=io.StringIO(),
            ) as book:
                _apply_formats(book, sheet, rows)
        except Exception as error:  # xlrd meets damage with errors of every kind
            raise ValueError(tr("its formats cannot be read ({cause})", cause=error)) from None
        return []


def _apply_formats(book: Any, sheet: str, rows: Rows) -> None:
    codes = BUILT_IN | {n: f.format_str for n, f in book.format_map.items() if f.format_str}
    styles = {xf.xf_index: xf.format_key for xf in book.xf_list if not xf.is_style}
    shows = {index: show_with(codes.get(key, "")) for index, key in styles.items()}
    if any(shows.values()):
        cells = book.sheet_by_name(sheet)
        for row in range(cells.nrows):
            for column in range(cells.row_len(row)):
                if show := shows.get(cells.cell_xf_index(row, column)):
                    restyle(rows, row, column, show)
