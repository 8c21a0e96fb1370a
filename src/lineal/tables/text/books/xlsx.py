"""The size, number formats and uncomputed formulas of an xlsx workbook."""

import functools
import posixpath
import re
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

from lineal.tables.text.books.parts import Book, pieces, restyle, walk
from lineal.tables.text.books.shown import BUILT_IN, UNCOMPUTED, Range, Rows, Show, show_with

WORKBOOK = "xl/workbook.xml"
# A cell that is not written as Excel writes it: with a prefix, or its address not first.
_UNUSUAL_CELL = re.compile(rb"<c(?:>|\s(?!r=\"[A-Z]+\d+\"(?:>|/>| /| [st]=\")))")
_RESULT = re.compile(rb"(?:</f>|<f\b[^<>]*/>)\s*<v>(?!0?</v>)")


class Xlsx(Book):
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._members = {name.lower(): name for name in archive.namelist()}
        self._merging: set[str] = set()
        self._computing: set[str] = set()
        self._workbook = self._tree(WORKBOOK)
        targets = {
            link.get("Id"): posixpath.normpath(posixpath.join("/xl", link.get("Target", "")))
            for link in self._tree("xl/_rels/workbook.xml.rels")
        }
        self._parts = {
            sheet.get("name"): self._members.get(targets.get(value, "").lstrip("/").lower())
            for sheet in self._workbook.iterfind("{*}sheets/{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id")
        }

    def sizes(self) -> Iterator[int]:
        """The same quick pass notes which sheets have merged cells or formulas."""
        usual = {name for name in self._members.values() if name.startswith("xl/worksheets/")}
        for part in usual.union(filter(None, self._parts.values())):
            rows = 0
            columns = 26
            for text in pieces(self._archive, part):
                last = re.match(rb'<row r="(\d+)', text[text.rfind(b'<row r="') :][:20])
                rows = max(rows, int(last[1]) if last else 0)
                for letters in set(re.findall(rb' r="([A-Z]{2,3})\d', text)):
                    columns = max(columns, _column(letters) + 1)
                if b"mergeCell" in text:
                    self._merging.add(part)
                if b"f>" in text:
                    self._computing.add(part)
            yield rows * columns

    def loads_merges(self, sheet: str) -> bool:
        return self._parts.get(sheet) in self._merging

    def show(self, sheet: str, rows: Rows) -> list[Range]:
        if not (part := self._parts.get(sheet)):
            return []
        if shows := self._shows():
            for row, column, style in self._styled_cells(part, shows):
                restyle(rows, row, column, shows[style])
        if part in self._computing and not self._has_results(part):
            for row, column in self._uncomputed_cells(part):
                restyle(rows, row, column, lambda _: UNCOMPUTED)
        return []

    def _tree(self, part: str) -> ElementTree.Element:
        member = self._members.get(part)
        return ElementTree.fromstring(self._archive.read(member) if member else "<absent/>")

    def _shows(self) -> dict[int, Show]:
        """How each style shows a value, for the styles that change what a cell says."""
        styles = self._tree("xl/styles.xml")
        codes = {str(number): code for number, code in BUILT_IN.items()}
        for custom in styles.iterfind("{*}numFmts/{*}numFmt"):
            codes[custom.get("numFmtId", "")] = custom.get("formatCode", "")
        shows = {number: show_with(code) for number, code in codes.items()}
        numbers = (style.get("numFmtId", "0") for style in styles.iterfind("{*}cellXfs/{*}xf"))
        return {index: show for index, show in enumerate(map(shows.get, numbers)) if show}

    def _styled_cells(self, part: str, shows: dict[int, Show]) -> Iterator[tuple[int, int, int]]:
        """Each cell's row, column and style. A row's or column's style is only for blank cells."""
        if 0 not in shows:
            styles = "|".join(map(str, shows)).encode()
            pattern = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^<>]*? s="(%b)"' % styles)
            for text in pieces(self._archive, part):
                if b":c>" in text or _UNUSUAL_CELL.search(text):
                    break
                for letters, digits, index in pattern.findall(text):
                    yield int(digits) - 1, _column(letters), int(index)
            else:
                return
        # A cell that comes twice does no harm: one that is already shown stays as it is.
        for row, column, cell in self._cells(part):
            if (style := int(cell.get("s", 0))) in shows:
                yield row, column, style

    def _has_results(self, part: str) -> bool:
        """Writers that compute nothing save a blank or 0, and ask for it to be done on loading."""
        calculation = self._workbook.find("{*}calcPr")
        if calculation is None or calculation.get("fullCalcOnLoad") not in ("1", "true"):
            return True
        return any(_RESULT.search(text) for text in pieces(self._archive, part))

    def _uncomputed_cells(self, part: str) -> list[tuple[int, int]]:
        places = []
        for row, column, cell in self._cells(part):
            if cell.find("{*}f") is not None:
                if cell.findtext("{*}v") not in (None, "", "0"):
                    return []
                places.append((row, column))
        return places

    def _cells(self, part: str) -> Iterator[tuple[int, int, ElementTree.Element]]:
        """Parse cells slowly, however they are written. One with no address follows the last."""
        row = -1
        for element in walk(self._archive, part, "}row"):
            row = int(element.get("r", row + 2)) - 1
            column = -1
            for cell in element:
                address = cell.get("r", "").rstrip("0123456789")
                column = _column(address.upper().encode()) if address else column + 1
                yield row, column, cell


@functools.lru_cache(1 << 14)
def _column(letters: bytes) -> int:
    return sum((code - 64) * 26**i for i, code in enumerate(letters[::-1])) - 1
