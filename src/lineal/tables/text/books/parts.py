"""What the formats have in common, and the reading of their zipped XML."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from lineal.tables.text.books.shown import Range, Rows, Show

PIECE_BYTES = 4 << 20


class Book:
    """A workbook of which nothing is known but what calamine reads."""

    def sizes(self) -> Iterator[int]:
        """The cells that each sheet spans, where that is known before calamine allocates them."""
        return iter(())

    def loads_merges(self, sheet: str) -> bool:
        """Whether calamine should look for merged cells, which takes it a second pass."""
        return True

    def show(self, sheet: str, rows: Rows) -> list[Range]:
        """Turn the stored values into the cells as shown, in place. Returns any merged ranges
        that calamine does not look for."""
        return []


def restyle(rows: Rows, row: int, column: int, show: Show) -> None:
    """Formats reach beyond the last value, where there is no cell to change."""
    if 0 <= row < len(rows) and column < len(rows[row]):
        rows[row][column] = show(rows[row][column])


def pieces(archive: ZipFile, part: str) -> Iterator[bytes]:
    """A part's text in pieces to search, each cut where a row ends, or else between tags."""
    rest = b""
    with archive.open(part) as file:
        while more := file.read(PIECE_BYTES):
            text = rest + more
            cut = next((at for at in map(text.rfind, (b"</row>", b"<")) if at > 0), len(text))
            yield text[:cut]
            rest = text[cut:]
    yield rest


def walk(archive: ZipFile, part: str, closing: str, opening: str = "") -> Iterator[Element]:
    """Elements named `opening` as they start, and those whose tag ends in `closing` once they are
    whole. The latter are then emptied, to save memory."""
    with archive.open(part) as file:
        for event, element in iterparse(file, ("start", "end")):
            if event == "end" and element.tag.endswith(closing):
                yield element
                element.clear()
            elif event == "start" and element.tag == opening:
                yield element
