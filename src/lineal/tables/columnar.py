"""Tables that are streamed as polars frames: lazy queries, and Parquet and Arrow files.

polars scans local files. Its own client for object stores finds other credentials than fsspec does,
so pyarrow reads remote ones from the stream that every format shares.
"""

import json
import os
from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl
lazy from pyarrow import ArrowException, ipc, parquet

from lineal.errors import LinealError
from lineal.language import tr
from lineal.passes.spool import Spool
from lineal.tables.base import ONE_BLOCK, Block, Kind, Request, Table
from lineal.tables.columns import dictionary_of
from lineal.tables.frames import FrameTable
from lineal.tables.names import Header
from lineal.tables.queries import find_scanned_paths, has_stable_order
from lineal.tables.remote import open_bytes

_PARQUET = b"PAR1"
_ARROW_FILE = b"ARROW1"
_ARROW_STREAM = b"\xff\xff\xff\xff"
SIGNATURES = (_PARQUET, _ARROW_FILE, _ARROW_STREAM)
_HEAD_ROWS = 16
_SMALL_BYTES = 4 << 20
_SMALL_CELLS = 1 << 19
_GROUPED_STRETCH = 4  # each block pays for each of its levels
_SCHEMA_BYTES = 4 << 20  # an Arrow file begins with its schema


class StreamedTable(Table):
    """Rows that arrive as polars frames of one schema."""

    def __init__(self, empty: Any, origin: str, skipped: int = 0) -> None:
        self.origin = origin
        self._skipped = skipped
        self._empty = FrameTable.of(empty)
        self.header = Header(self._empty.header.names, origin)

    @abstractmethod
    def frames(self, columns: Sequence[str], length: int) -> Iterator[Any]:
        """These columns, about `length` rows at a time."""

    def kind(self, name: str) -> Kind:
        self.header.find(name)
        return self._empty.kind(name)

    def declared(self, name: str) -> Sequence[str]:
        return self._empty.declared(name)

    def unit(self, name: str) -> str:
        return self._empty.unit(name)

    def is_empty(self, name: str) -> bool:
        """Only the type can tell, since running a query to find out would cost a pass."""
        return self._empty.data(name).dtype == pl.Null

    def blocks(self, request: Request) -> Iterator[Block]:
        names = self.header.names
        used = sorted({self.header.find(name) for name in (*request.numbers, *request.labels)})
        columns = names if request.echo else [names[j] for j in used] or names[:1]
        start = 0
        cells = ONE_BLOCK * (_GROUPED_STRETCH if request.groupings else 1)
        for frame in self.frames(columns, max(1024, cells // (len(used) or 1))):
            yield from self._blocks_of(frame, request, start)
            start += frame.height
        if not start:
            yield from self._blocks_of(self._empty.frame, request, 0)

    def _blocks_of(self, frame: Any, request: Request, start: int) -> Iterator[Block]:
        table = FrameTable.of(frame)
        table.origin = self.origin
        table.first_row = self._skipped + start + bool(self.origin)
        for block in table.blocks(request):
            done = (start + block.start + block.size) / self.size if self.size else 0.0
            yield replace(block, start=start + block.start, done=done)


class QueryTable(StreamedTable):
    """A polars lazy frame. Passes match rows by position, so a query whose row order may vary is
    run once and its result is kept."""

    def __init__(self, query: Any) -> None:
        self.query = query
        with _query_failures():
            super().__init__(query.collect_schema().to_frame(), "")
            self._has_stable_order = has_stable_order(query)

    def get_input_paths(self) -> list[str]:
        with _query_failures():
            return find_scanned_paths(self.query)

    @cached_property
    def _stored_frames(self) -> Spool:
        spool = Spool()
        row_count = max(1024, ONE_BLOCK // (len(self.header.names) or 1))
        for frame in _batches_of(self.query, self.header.names, row_count):
            spool.append(frame, frame.estimated_size())
        return spool

    def frames(self, columns: Sequence[str], length: int) -> Iterator[Any]:
        if self._has_stable_order:
            return _batches_of(self.query, columns, length)
        return (pl.DataFrame(list(map(frame.get_column, columns))) for frame in self._stored_frames)


def _batches_of(query: Any, columns: Sequence[str], length: int, origin: str = "") -> Iterator[Any]:
    with _query_failures(origin):
        # Columns are chosen by position, since a name may look like a pattern.
        positions = {name: j for j, name in enumerate(query.collect_schema().names())}
        chosen = query.select(pl.nth([positions[name] for name in columns]))
        yield from chosen.collect_batches(chunk_size=length)


@contextmanager
def _query_failures(origin: str = "") -> Iterator[None]:
    """Of the scan of a file, or else of the user's own query."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).strip().splitlines()[0]
        if origin:
            raise LinealError(
                tr("{origin} is damaged or cut short: {cause}", origin=origin, cause=cause)
            ) from None
        raise LinealError(tr("The query failed: {cause}", cause=cause)) from None


class ColumnarFile(StreamedTable):
    def __init__(self, path: str, origin: str, magic: bytes, span: tuple[int, int] | None) -> None:
        self.path = path
        self.origin = origin  # which `_open` needs for its messages
        self.magic = magic
        self.span = span
        self._emptiness: dict[str, bool] = {}
        super().__init__(self._open(), origin, span[0] if span else 0)

    @abstractmethod
    def _open(self) -> pl.DataFrame:
        """The columns, without rows."""

    @abstractmethod
    def _pandas_metadata(self) -> str | bytes | None:
        """What pandas recorded of the frame that it wrote."""

    @abstractmethod
    def _plainly_filled(self, name: str) -> bool:
        """Whether a column is known to have values without reading it through."""

    def kind(self, name: str) -> Kind:
        kind = super().kind(name)
        return "text" if kind != "text" and self.header.stored(name) in self._categoricals else kind

    @cached_property
    def _categoricals(self) -> set[str]:
        """Numeric categories come back as plain numbers, but pandas notes what they were."""
        try:
            columns = json.loads(self._pandas_metadata() or "{}")["columns"]
            return {each["name"] for each in columns if each["pandas_type"] == "categorical"}
        except ValueError, KeyError, TypeError:
            return set()

    def is_empty(self, name: str) -> bool:
        name = self.header.stored(name)
        if self._plainly_filled(name):
            return False
        if name not in self._emptiness:
            parts = map(FrameTable.of, self.frames([name], 1 << 16))
            self._emptiness[name] = all(part.is_empty(name) for part in parts)
        return self._emptiness[name]

    def declared(self, name: str) -> Sequence[str]:
        """polars keeps the order of its own enums alone, so pyarrow reads that of the others."""
        column = self._empty.data(name)
        if column.dtype != pl.Categorical:
            return super().declared(name)
        with closing(self._batches([column.name], 1)) as batches:
            batch = next(batches, None)  # which carries the whole dictionary
        if batch is None or not hasattr(batch[0].type, "ordered"):
            return ()
        levels = dictionary_of([batch[0]])
        chosen_in_pandas = column.name in self._categoricals and levels != sorted(levels)
        return levels if batch[0].type.ordered or chosen_in_pandas else ()

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        """Open pyarrow's reader. A store's own errors are left for `open_bytes` to word."""
        with open_bytes(self.path) as file:
            try:
                if self.magic.startswith(_PARQUET):
                    yield parquet.ParquetFile(file, pre_buffer=False)
                else:
                    is_file = self.magic.startswith(_ARROW_FILE)
                    yield ipc.open_file(file) if is_file else ipc.open_stream(file)
            except (ArrowException, OSError) as error:
                if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
                    raise
                raise LinealError(
                    tr("{origin} is damaged or cut short.", origin=self.origin)
                ) from None

    def _batches(self, columns: Sequence[str], length: int) -> Generator[Any]:
        """Arrow record batches of the span."""
        with self._reader() as reader:
            if self.magic.startswith(_PARQUET):
                yield from _parquet_batches(reader, columns, length, self.span)
            elif self.magic.startswith(_ARROW_FILE):
                for index in range(reader.num_record_batches):
                    yield reader.get_batch(index).select(columns)
            else:
                yield from (batch.select(columns) for batch in reader)


class LocalFile(ColumnarFile):
    _whole: pl.DataFrame | None = None

    def _open(self) -> pl.DataFrame:
        with _query_failures(self.origin):
            self._query = self._scan()
            if self.span:
                self._query = self._query.slice(self.span[0], self.span[1] - self.span[0])
            return self._query.collect_schema().to_frame()

    def _scan(self) -> pl.LazyFrame:
        if self.magic.startswith(_PARQUET):
            return pl.scan_parquet(self.path, glob=False)
        if self.magic.startswith(_ARROW_FILE):
            return pl.scan_ipc(self.path, glob=False)
        try:
            with open_bytes(self.path) as file:
                return pl.read_ipc_stream(file).lazy()
        except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
            message = tr("{origin} is a damaged Arrow stream or a binary file.", origin=self.origin)
            raise LinealError(message) from None

    @cached_property
    def size(self) -> int | None:  # type: ignore[override]
        with _query_failures(self.origin):
            return self._query.select(pl.len()).collect().item()

    def _pandas_metadata(self) -> str | bytes | None:
        if self.magic.startswith(_PARQUET):
            with _query_failures(self.origin):
                return pl.read_parquet_metadata(self.path).get("pandas")
        with open_bytes(self.path) as file:
            if b'"categorical"' not in file.read(_SCHEMA_BYTES):
                return None  # which spares importing pyarrow
        with self._reader() as reader:
            return (reader.schema.metadata or {}).get(b"pandas")

    @cached_property
    def _head(self) -> FrameTable:
        """All the rows of a small file, since starting a scan takes longer than reading them."""
        small = os.path.getsize(self.path) < _SMALL_BYTES
        count = max(_SMALL_CELLS // len(self.header.names), _HEAD_ROWS) if small else _HEAD_ROWS
        with _query_failures(self.origin):
            head = self._query.head(count).collect()
        if head.height < count:
            self._whole = head
            self.size = head.height
        return FrameTable.of(head)

    def _plainly_filled(self, name: str) -> bool:
        return not self._head.is_empty(name)

    def frames(self, columns: Sequence[str], length: int) -> Iterator[Any]:
        if self._whole is None:
            return _batches_of(self._query, columns, length, self.origin)
        return pl.DataFrame([self._whole.get_column(name) for name in columns]).iter_slices(length)


class StoredFile(ColumnarFile):
    """A file in an object store."""

    def _open(self) -> pl.DataFrame:
        self._filled: set[str] = set()
        with self._reader() as reader:
            if self.magic.startswith(_PARQUET):
                self._schema = reader.schema_arrow
                self.size = self.span[1] - self.span[0] if self.span else reader.metadata.num_rows
                if reader.num_row_groups:  # the first one's statistics show which have values
                    group = reader.metadata.row_group(0)
                    for chunk in map(group.column, range(group.num_columns)):
                        if chunk.is_stats_set and chunk.statistics.has_min_max:
                            self._filled.add(chunk.path_in_schema)
            else:
                self._schema = reader.schema
        with _query_failures(self.origin):
            return pl.DataFrame(self._schema.empty_table())

    def _pandas_metadata(self) -> str | bytes | None:
        return (self._schema.metadata or {}).get(b"pandas")

    def _plainly_filled(self, name: str) -> bool:
        return name in self._filled

    def frames(self, columns: Sequence[str], length: int) -> Iterator[Any]:
        with _query_failures(self.origin):
            yield from map(pl.DataFrame, self._batches(columns, length))


def _parquet_batches(
    reader: Any, columns: Sequence[str], length: int, span: tuple[int, int] | None
) -> Iterator[Any]:
    first, last = span or (0, reader.metadata.num_rows)
    end = 0
    for group in range(reader.num_row_groups):
        start = end
        end += reader.metadata.row_group(group).num_rows
        if end <= first or start >= last:
            continue
        for batch in reader.iter_batches(length, [group], list(columns), use_threads=False):
            if start < last and start + len(batch) > first:
                yield batch[max(first - start, 0) : last - start]
            start += len(batch)
