"""The percentages, times, errors and merged cells of an ods workbook."""

import datetime
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from lineal.tables.text.books.parts import Book, pieces, walk
from lineal.tables.text.books.shown import UNCOMPUTED, Range, Rows, minutes_seconds, percent

CONTENT = "content.xml"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# Without one of these, calamine's values are the whole story.
_SIGNS = (b'="percentage"', b"time-value=", b"-spanned=", b":formula=", b"p>#")
_PADDED = re.compile(rb"p>0\d")
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:(\d+\.?\d*)S)?")
_ERROR = re.compile(r"#(?:N/A|[A-Z/0]+[!?])|Err:\d+")


class Ods(Book):
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive

    def loads_merges(self, sheet: str) -> bool:
        return False

    def show(self, sheet: str, rows: Rows) -> list[Range]:
        merged: list[Range] = []
        if not any(map(_has_signs, pieces(self._archive, CONTENT))):
            return merged
        for row_span, element in _repeated(self._rows(sheet), "rows", len(rows)):
            for column_span, cell in _repeated(element, "columns", len(rows[0])):
                height = int(cell.get(_TABLE + "number-rows-spanned", 1))
                width = int(cell.get(_TABLE + "number-columns-spanned", 1))
                stored = rows[row_span[0]][column_span[0]]
                shown = _shown(cell, stored)
                if shown is stored and height == width == 1:
                    continue
                for row, column in itertools.product(row_span, column_span):
                    rows[row][column] = shown
                    if height > 1 or width > 1:
                        merged.append((row, column, row + height - 1, column + width - 1))
        return merged

    def _rows(self, sheet: str) -> Iterator[Element]:
        inside = False
        table = _TABLE + "table"
        for element in walk(self._archive, CONTENT, _TABLE + "table-row", opening=table):
            if element.tag == table:
                if inside:
                    return
                inside = element.get(_TABLE + "name") == sheet
            elif inside:
                yield element


def _has_signs(text: bytes) -> bool:
    return any(sign in text for sign in _SIGNS) or bool(_PADDED.search(text))


def _repeated(elements: Iterable[Element], axis: str, stop: int) -> Iterator[tuple[range, Element]]:
    """Rows or cells, each with the positions before `stop` that it is repeated over."""
    attribute = f"{_TABLE}number-{axis}-repeated"
    start = 0
    for element in elements:
        end = start + int(element.get(attribute, 1))
        if span := range(start, min(end, stop)):
            yield span, element
        start = max(start, end)


def _shown(cell: Element, stored: Any) -> Any:
    """Each cell holds the text that it shows, so there is no need to follow its styles."""
    kind = cell.get(_OFFICE + "value-type")
    text = "".join(part for line in cell.iterfind("{*}p") for part in line.itertext())
    if _ERROR.fullmatch(text):  # beside a stored 0 or a blank
        return text
    if kind == "percentage":
        return percent(stored)
    if kind == "time" and (match := _DURATION.fullmatch(cell.get(_OFFICE + "time-value", ""))):
        return _duration(match, text)
    if kind == "float" and re.fullmatch(r"0\d+", text) and float(text) == stored:
        return text
    if kind is None and not len(cell) and _TABLE + "formula" in cell.attrib:
        return UNCOMPUTED
    return stored


def _duration(match: re.Match[str], text: str) -> datetime.timedelta:
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
    length = datetime.timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    signed = -length if match[1] else length
    clock = re.fullmatch(r"-?(\d+):(\d\d)(?:[.,]\d+)?", text)
    # 12:34 may be hours and minutes. The stored value says which.
    if clock and abs(60 * int(clock[1]) + int(clock[2]) - length.total_seconds()) <= 1:
        return minutes_seconds(signed)
    return signed
