"""The cells of the sheet that is meant, as it shows them, in an xlsx, xls or ods workbook."""

import zipfile
import zlib
from dataclasses import dataclass
from itertools import chain
from typing import IO
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetVisibleEnum,
)

from lineal import limits
from lineal.errors import LinealError, listing, suggestion
from lineal.language import tr
from lineal.tables.base import Reading, Table
from lineal.tables.names import fold, level_name
from lineal.tables.remote import open_bytes
from lineal.tables.text.books import ods, xls, xlsx
from lineal.tables.text.books.parts import Book
from lineal.tables.text.books.shown import MinutesSeconds, Percent, Range, Rows, Uncomputed
from lineal.tables.text.grid import GridTable, has_names, transposed, wanted_in_a_column
from lineal.tables.text.layout import HEAD_ROWS, wanted_in

__all__ = ["MinutesSeconds", "Percent", "Sheet", "Uncomputed", "open_workbook", "read_sheet"]

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ParseError, ValueError, OverflowError)


@dataclass(frozen=True, slots=True)
class Sheet:
    name: str | None  # if there was a choice
    rows: Rows  # from A1 on, all of one length, with "" for a blank
    merged: list[Range]  # inclusive, within the rows, and not filled in


def open_workbook(path: str, origin: str, reading: Reading) -> Table:
    sheet = read_sheet(path, origin, reading)
    rows = sheet.rows[reading.skip or 0 :]
    wanted = reading.wanted
    table = None if reading.transpose else GridTable(sheet.rows, origin, reading, sheet.merged)
    if table is None or (not has_names(table, wanted) and wanted_in_a_column(rows, wanted)):
        table = transposed(rows, origin, reading)
    if sheet.name:
        table.remark_first(tr("sheet {name!r}", name=sheet.name))
    return table


def read_sheet(path: str, origin: str, reading: Reading) -> Sheet:
    try:
        with open_bytes(path) as file:
            book = _open_book(file, origin)
            file.seek(0)
            values = CalamineWorkbook.from_filelike(file)
            sheet = _meant_sheet(values, book, origin, reading)
            # The rows start at A1, however far from it the first cell is.
            last = sheet.end or (0, 0)
            _check_size((last[0] + 1) * (last[1] + 1), origin)
            rows = _stored_rows(sheet)
            merged = book.show(sheet.name, rows)
            if book.loads_merges(sheet.name):
                merged += [(*first, *last) for first, last in sheet.merged_cell_ranges]
    except LinealError:
        raise
    except (CalamineError, *_DAMAGE) as error:
        raise LinealError(
            tr(
                "{origin} is not a workbook, or is damaged or cut short: {cause}. If a "
                "spreadsheet opens it, save it again as xlsx.",
                origin=origin,
                cause=error,
            )
        ) from None
    name = sheet.name if len(values.sheet_names) > 1 else None
    return Sheet(name=name, rows=rows, merged=_within(rows, merged, origin))


def _open_book(file: IO[bytes], origin: str) -> Book:
    """Refuse a huge book before it is unpacked, since calamine holds a sheet's whole rectangle."""
    if file.read(2) != b"PK":
        file.seek(0)
        return xls.Xls(file.read())
    archive = zipfile.ZipFile(file)
    if sum(member.file_size for member in archive.infolist()) > limits.WORKBOOK_BYTES:
        raise LinealError(
            tr(
                "{origin} unpacks to over {limit:,} MB, the limit for a workbook. Save the sheet "
                "as CSV.",
                origin=origin,
                limit=limits.WORKBOOK_BYTES >> 20,
            )
        )
    book = Book()
    if xlsx.WORKBOOK in map(str.lower, archive.namelist()):
        book = xlsx.Xlsx(archive)
    elif ods.CONTENT in archive.namelist():
        book = ods.Ods(archive)
    for cells in book.sizes():
        _check_size(cells, origin)
    return book


def _check_size(cells: int, origin: str) -> None:
    if cells > limits.WORKBOOK_CELLS:
        raise LinealError(
            tr(
                "A sheet of {origin} spans over {limit:,} cells, the limit. Delete stray cells "
                "far from the table, or save it as CSV.",
                origin=origin,
                limit=limits.WORKBOOK_CELLS,
            )
        )


def _meant_sheet(
    values: CalamineWorkbook, book: Book, origin: str, reading: Reading
) -> CalamineSheet:
    if reading.sheet is None:
        names = [s.name for s in values.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    else:
        names = [_named_sheet(values.sheet_names, reading.sheet, origin)]
    sheets = [values.get_sheet_by_name(n, load_merged_cells=book.loads_merges(n)) for n in names]
    sheets = [sheet for sheet in sheets if sheet.height]
    if len(sheets) > 1:
        scores = [_names_present(sheet, reading) for sheet in sheets]
        sheets = [sheet for sheet, n in zip(sheets, scores, strict=True) if n == max(scores)]
    if len(sheets) > 1:
        raise LinealError(
            tr(
                "{origin} has several sheets that could be meant: {sheets}. Choose one with the "
                "option sheet.",
                origin=origin,
                sheets=listing([repr(s.name) for s in sheets], 20),
            )
        )
    if sheets:
        return sheets[0]
    hidden = [repr(name) for name in values.sheet_names if name not in names]
    if hidden and reading.sheet is None:
        raise LinealError(
            tr(
                "{origin} is empty but for what is hidden: {sheets}. Choose a hidden sheet with "
                "the option sheet.",
                origin=origin,
                sheets=listing(hidden, 20),
            )
        )
    raise LinealError(tr("{origin} is empty.", origin=origin))


def _names_present(sheet: CalamineSheet, reading: Reading) -> tuple[int, int]:
    top = [[level_name(c).strip() for c in row] for row in sheet.to_python(nrows=HEAD_ROWS)]
    return max((wanted_in(row, reading.wanted), wanted_in(row, reading.likely)) for row in top)


def _named_sheet(names: list[str], sheet: str | int, origin: str) -> str:
    if alike := [name for name in names if fold(name) == fold(str(sheet))]:
        return str(sheet) if str(sheet) in alike else alike[0]
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise LinealError(
        tr(
            "{origin} has no sheet {sheet!r}.{suggestion} Its sheets are {sheets}; they also "
            "count from 1.",
            origin=origin,
            sheet=sheet,
            suggestion=suggestion(str(sheet), names),
            sheets=listing([repr(name) for name in names], 20),
        )
    )


def _stored_rows(sheet: CalamineSheet) -> Rows:
    """The sheet's values, with each error as its text, such as #DIV/0!, as in a CSV file."""
    rows: Rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    if CellError in map(type, chain.from_iterable(rows)):
        for row in rows:
            row[:] = [cell.value if type(cell) is CellError else cell for cell in row]
    return rows


def _within(rows: Rows, merged: list[Range], origin: str) -> list[Range]:
    """The ranges, cut to the rows. Only ranges that overlap can then exceed the limit."""
    ranges = [
        (top, left, min(bottom, len(rows) - 1), min(right, len(rows[0]) - 1))
        for top, left, bottom, right in merged
    ]
    sizes = {r: max(r[2] - r[0] + 1, 0) * max(r[3] - r[1] + 1, 0) for r in ranges}
    if sum(sizes.values()) > limits.WORKBOOK_CELLS:
        raise LinealError(
            tr(
                "The merged ranges of {origin} cover over {limit:,} cells, the limit. Unmerge "
                "them, or save the sheet as CSV.",
                origin=origin,
                limit=limits.WORKBOOK_CELLS,
            )
        )
    return sorted(r for r, size in sizes.items() if size > 1)
