"""Which reader a file needs, told by its first bytes rather than by its name."""

from lineal.errors import LinealError
from lineal.language import mark, tr
from lineal.tables.base import Reading, Table
from lineal.tables.columnar import SIGNATURES, LocalFile, StoredFile
from lineal.tables.foreign import is_binary, refuse_foreign, unpacked_head
from lineal.tables.remote import is_remote, open_bytes
from lineal.tables.statistical import StatisticalFile, statistical_format
from lineal.tables.text.stream import TextStream
lazy from lineal.tables.text.delimited import open_delimited
lazy from lineal.tables.text.json_lines import JsonLinesTable
lazy from lineal.tables.text.sheets import open_workbook

_HEAD_BYTES = 4096


def open_file(path: str, origin: str, reading: Reading) -> Table:
    with open_bytes(path) as file:
        magic = file.read(_HEAD_BYTES)
    if format := statistical_format(magic):
        return StatisticalFile(path, origin, format, reading)
    content = unpacked_head(magic)
    if content is not magic and (statistical_format(content) or _is_columnar(content)):
        raise LinealError(
            tr("{origin} is gzipped, which only a text file may be. Unpack it.", origin=origin)
        )
    # Whoever gives a separator has said that the text is a table.
    refuse_foreign(path, origin, content, text_too=reading.sep is None)
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        reading.refuse(mark("the workbook {origin}"), ("sep", "encoding"), origin=origin)
        return open_workbook(path, origin, reading)
    if _is_columnar(magic):
        reading.refuse(mark("{origin}, whose columns have types"), origin=origin)
        return (StoredFile if is_remote(path) else LocalFile)(path, origin, magic, reading.span)
    reading.refuse(mark("the text file {origin}"), ("sheet",), origin=origin)
    stream = TextStream(path, origin, reading.encoding, reading.wanted + reading.levels)
    first = next(stream.chunks())
    if first.data[:100].lstrip().startswith(b"{"):
        reading.refuse(
            mark("the JSON Lines in {origin}"), ("sep", "names", "skip", "transpose"), origin=origin
        )
        return JsonLinesTable(stream, first, reading)
    return open_delimited(stream, first, reading)


def _is_columnar(head: bytes) -> bool:
    """PAR1 may also be the name of a text file's first column."""
    return head.startswith(SIGNATURES) and is_binary(head)
