"""A text file as chunks of whole UTF-8 lines."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from lineal import limits
from lineal.errors import LinealError
from lineal.kernels.lines import count_of
from lineal.language import tr
from lineal.tables.remote import open_bytes
from lineal.tables.text import encodings

CHUNK_BYTES = 8 << 20
_LONGEST_REST = 1 << 16
_LOOK_AHEAD = 8  # chunks that may be searched for more words in an unknown encoding
_NEWLINE, _RETURN, _QUOTE = b'\n\r"'


@dataclass(slots=True)
class Chunk:
    data: bytes
    first_line: int  # counted from 1
    done: float
    last: bool


class TextStream:
    def __init__(self, path: str, origin: str, encoding: str | None, wanted: Sequence[str]) -> None:
        self.path = path
        self.origin = origin
        self.wanted = wanted
        self.encoding = encoding  # stays open until a byte outside ASCII turns up

    @property
    def is_legacy(self) -> bool:
        return self.encoding is not None and not self.encoding.lower().startswith("utf")

    def chunks(self) -> Iterator[Chunk]:
        """Each ends with a line break outside quotes, but for the last, which ends the file."""
        line = 1
        ready = rest = b""  # whole records that wait to be given out, and what follows them
        done = 0.0
        for data, reached in self._decoded():
            data = rest + data if rest else data
            cut = _end_of_records(data)
            if max(len(data) - cut, data.find(b"\n", 0, cut)) > limits.LINE_BYTES:
                raise LinealError(
                    tr(
                        "{origin} has a line of over {limit} MB, the limit. Is it a table?",
                        origin=self.origin,
                        limit=limits.LINE_BYTES >> 20,
                    )
                )
            if cut and ready:
                # A short tail stays with the chunk before it, where a footer is looked for.
                if len(data) < 4096 < len(ready):
                    rest = data
                    continue
                yield Chunk(data=ready, first_line=line, done=done, last=False)
                line += count_byte(ready, _NEWLINE)
            ready = data[:cut] or ready
            rest = data[cut:]
            done = reached
        yield Chunk(data=ready + rest if rest else ready, first_line=line, done=1.0, last=True)

    def _decoded(self) -> Iterator[tuple[bytes, float]]:
        decoder = None
        try:
            for count, (data, done) in enumerate(self._bytes(), 1):
                if count == 1:
                    # A mark outranks the option, which may be meant for other files of the table.
                    marked, mark = encodings.byte_order_mark(data)
                    self.encoding = marked or self.encoding
                    data = data.removeprefix(mark)
                if self.encoding is None and (b"\0" in data[:4096] or not data.isascii()):
                    self.encoding = self._detect(data, count)
                if self.encoding is not None and codecs.lookup(self.encoding).name != "utf-8":
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                    data = decoder.decode(data).encode()
                yield _with_newlines(data), done
            if decoder:
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise self.undecodable(error) from None

    def _bytes(self) -> Generator[tuple[bytes, float]]:
        with open_bytes(self.path) as raw:
            zipped = raw.read(2) == b"\x1f\x8b"
            size = raw.seek(0, os.SEEK_END)
            raw.seek(0)
            file = gzip.GzipFile(fileobj=raw) if zipped else raw
            try:
                while data := _whole_lines(file):
                    yield data, raw.tell() / size
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise LinealError(
                    tr(
                        "{origin} is damaged or cut short: {cause}.",
                        origin=self.origin,
                        cause=error,
                    )
                ) from None

    def _detect(self, data: bytes, blocks_read: int) -> str:
        with closing(self._bytes()) as blocks:
            # A read of its own, begun only if it is needed, so that nothing piles up in memory.
            later = (block for block, _ in islice(blocks, blocks_read, _LOOK_AHEAD + blocks_read))
            encoding = encodings.detect(data, later, self.wanted)
        if encoding is None:
            raise LinealError(
                tr(
                    "{origin} is a binary file, not a table that lineal can read.",
                    origin=self.origin,
                )
            )
        return encoding

    def undecodable(self, error: UnicodeError) -> LinealError:
        reason = getattr(error, "reason", error)
        return LinealError(
            tr(
                "{origin} is not {encoding} text throughout ({reason}). If it is whole, name its "
                "encoding with the option encoding.",
                origin=self.origin,
                encoding=self.encoding,
                reason=reason,
            )
        )

    def text(self, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeError as error:
            raise self.undecodable(error) from None


def _whole_lines(file: Any) -> bytes:
    """The next chunk. On a disk, looking ahead for its end is quicker than joining two reads."""
    if not isinstance(file, io.BufferedReader):
        return file.read(CHUNK_BYTES) + file.readline(_LONGEST_REST)
    start = file.tell()
    file.seek(start + CHUNK_BYTES)
    rest = file.readline(_LONGEST_REST)
    file.seek(start)
    return file.read(CHUNK_BYTES + len(rest))


def count_byte(data: bytes, byte: int) -> int:
    """This is several times as fast as `bytes.count`, and releases the GIL."""
    return count_of(np.frombuffer(data, np.uint8), byte)


def _with_newlines(data: bytes) -> bytes:
    """Turn old Macintosh line ends into newlines. The parsers take CR LF as it is."""
    if b"\r" not in data:
        return data
    codes = np.frombuffer(data, np.uint8)
    returns = np.flatnonzero(codes[:-1] == _RETURN)
    if data.endswith(b"\r") or (codes[returns + 1] != _NEWLINE).any():
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data


def _end_of_records(data: bytes) -> int:
    """The position just past the last line break that is not inside a quoted field."""
    last = cut = data.rfind(b"\n") + 1
    if b'"' not in data:
        return last
    quotes = count_byte(data, _QUOTE) - data.count(b'"', cut)
    while quotes % 2 and cut > max(0, last - (1 << 18)):
        previous = data.rfind(b"\n", 0, data.rfind(b'"', 0, cut)) + 1
        quotes -= data.count(b'"', previous, cut)
        cut = previous
    # A quote that stays open for so long is a stray, as in 5'10".
    return cut if cut > max(0, last - (1 << 18)) else last
