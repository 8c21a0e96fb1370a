"""One file or many, read one after another as a single table."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

from lineal.errors import LinealError, cause_of
from lineal.language import tr
from lineal.tables import remote
from lineal.tables.base import Block, Reading, Request, Table, View
from lineal.tables.batches import Composite, check_kinds, kinds_of, merge_echo_columns
from lineal.tables.folders import search
from lineal.tables.forked import PerProcessTable
from lineal.tables.partitions import Partition, partitions, with_partition
lazy from lineal.tables.formats import open_file
lazy from lineal.tables.text.meanings import Meanings


class File:
    """A file that can be read again, and is known to be the same each time."""

    def __init__(self, source: str | IO[Any], partition: Partition | None = None) -> None:
        self.partition = partition or {}
        self.origin = source if isinstance(source, str) else tr("the stream")
        self.copied = False  # into a temporary file
        name = source if isinstance(source, str) else getattr(source, "name", None)
        self.source_path = os.path.abspath(name) if isinstance(name, str) else None
        with self.worded_errors():
            if isinstance(source, str) and remote.is_remote(source):
                self.path = source
            elif source == "-":
                self.path = self._copy(sys.stdin.buffer)
                self.origin = tr("standard input")
            elif not isinstance(source, str):
                self.path = self._copy(source)
            elif os.path.isfile(source):
                self.path = os.path.abspath(source)
            else:  # a pipe
                with open(source, "rb") as pipe:
                    self.path = self._copy(pipe)
            self.stamp = self._stamp()

    def _copy(self, stream: IO[Any]) -> str:
        self.copied = True
        self._folder = tempfile.TemporaryDirectory(prefix="lineal-")
        path = os.path.join(self._folder.name, "input")
        text = isinstance(stream.read(0), str)
        with open(path, "w", encoding="utf-8", newline="") if text else open(path, "wb") as copy:
            shutil.copyfileobj(stream, copy)
        return path

    def _stamp(self) -> tuple[int, Any]:
        if remote.is_remote(self.path):
            return remote.stamp(self.path)
        status = os.stat(self.path)
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def worded_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LinealError(
                tr(
                    "Cannot read {origin}: {cause}.",
                    origin=self.origin,
                    cause=cause_of(error),
                )
            ) from None

    def check_unchanged(self) -> None:
        if self._stamp() != self.stamp:
            raise LinealError(
                tr("{origin} has changed since it was first read.", origin=self.origin)
            )


def files_at(paths: Sequence[Any], reading: Reading) -> list[File]:
    located = search(paths)
    values = partitions(located, reading.wanted)
    return [File(each.source, partition) for each, partition in zip(located, values, strict=True)]


def innermost(table: Table) -> Table:
    return innermost(table.table) if isinstance(table, View) else table


def _open(path: str, origin: str, reading: Reading, partition: Partition) -> Table:
    wanted = tuple(name for name in reading.wanted if name not in partition)
    return with_partition(open_file(path, origin, replace(reading, wanted=wanted)), partition)


class FileSet(Composite):
    def __init__(self, files: Sequence[File], reading: Reading) -> None:
        self.files = files
        self.reading = reading
        if reading.shared is None:
            self.reading = replace(reading, shared=Meanings(self._texts, len(files)))
        self._first = self._table(files[0])
        self.header = self._first.header
        self._notes: dict[str, None] = {}

    @property
    def size(self) -> int | None:  # type: ignore[override]
        return self._first.size if len(self.files) == 1 else None

    def _table(self, file: File) -> Table:
        with file.worded_errors():
            file.check_unchanged()
            return PerProcessTable(_open, file.path, file.origin, self.reading, file.partition)

    def _tables(self) -> Iterator[tuple[File, Table]]:
        for index, file in enumerate(self.files):
            yield file, self._table(file) if index else self._first

    def _texts(self) -> Iterator[Table]:
        """The files whose cells are text, without any columns that their folders add."""
        tables = (innermost(table) for _, table in self._tables())
        return (table for table in tables if hasattr(table, "pieces"))

    def settle(self, name: str, as_labels: bool) -> None:
        """Decide what a column means from all the files."""
        if table := next((t for t in self._texts() if t.header.matches(name)), None):
            self.reading.shared.settle_any(table, name, as_labels)

    def owner(self, name: str) -> Table:
        filled = (table for _, table in self._tables() if not table.is_empty(name))
        return next(filled, self._first) if len(self.files) > 1 else self._first

    def is_empty(self, name: str) -> bool:
        return all(table.is_empty(name) for _, table in self._tables())

    def list_echo_columns(self) -> list[str]:
        return merge_echo_columns(table for _, table in self._tables())

    def get_input_paths(self) -> list[str]:
        return [file.source_path for file in self.files if file.source_path]

    def notes(self) -> list[str]:
        own = self._first.notes()
        others = [note for note in self._notes if note not in own]
        return own + (
            others if len(others) < 3 else [others[0], tr("Other files needed the like.")]
        )

    def blocks(self, request: Request) -> Iterator[Block]:
        start = bytes_read = 0
        total = sum(file.stamp[0] for file in self.files) or 1
        for file, table in self._tables():
            if table is not self._first:
                check_kinds(kinds_of(self._first, request), table, request, file.origin)
            with file.worded_errors():
                file.check_unchanged()
                for block in table.blocks(request):
                    done = (bytes_read + block.done * file.stamp[0]) / total
                    yield replace(block, start=start, done=done)
                    start += block.size
                file.check_unchanged()
            bytes_read += file.stamp[0]
            if table is not self._first:
                self._notes |= dict.fromkeys(table.notes())
