"""Tables that arrive in pieces: from an iterator, or as the partitions of a Dask collection."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from math import isnan
from typing import Any

lazy import dask
lazy import dask.array

from lineal.errors import LinealError, NoRows
from lineal.language import tr
from lineal.tables.base import Block, Kind, Request, Table
from lineal.tables.names import Header
lazy from lineal.passes.spool import Spool
lazy from lineal.tables.queries import find_scanned_paths, has_stable_order


def is_iterator(data: object) -> bool:
    return isinstance(data, Iterator) and not hasattr(data, "readline")


def is_dask(data: object) -> bool:
    return hasattr(type(data), "to_delayed")


def peeked(items: Iterator[Any]) -> tuple[Any, Iterator[Any]]:
    for first in items:
        return first, chain([first], items)
    raise NoRows(tr("The iterator gave no batches. Has it been used up?"))


def row_chunks(arrays: dict[str, Any]) -> list[Any]:
    """Delayed dictionaries that each hold the same rows of every array, cut as the first is."""
    arrays = {name: dask.array.asarray(values) for name, values in arrays.items()}
    arrays = {name: a.compute_chunk_sizes() if isnan(a.size) else a for name, a in arrays.items()}
    first = next(iter(arrays))
    pieces = []
    lengths = arrays[first].chunks[0]
    for name, values in arrays.items():
        if len(values) != sum(lengths):
            raise LinealError(
                tr(
                    "{first} has {size:,} rows but {name} has {rows:,}.",
                    first=first,
                    size=sum(lengths),
                    name=name,
                    rows=len(values),
                )
            )
        pieces.append(values.rechunk((lengths, *values.shape[1:])).to_delayed().ravel())
    chunks = zip(*pieces, strict=True)
    return [dask.delayed(dict(zip(arrays, chunk, strict=True))) for chunk in chunks]


class Composite(Table):
    """A table made of others, one of which answers for each column."""

    @abstractmethod
    def owner(self, name: str) -> Table:
        """The table that says what the column holds."""

    def kind(self, name: str) -> Kind:
        return self.owner(name).kind(name)

    def form(self, name: str) -> str:
        return self.owner(name).form(name)

    def declared(self, name: str) -> Sequence[str]:
        return self.owner(name).declared(name)

    def unit(self, name: str) -> str:
        return self.owner(name).unit(name)


class Batches(Composite):
    """Pieces of data, each of which `opener` makes into a table."""

    def __init__(
        self, pieces: Iterable[Any], opener: Callable[[Any], Table], query: Any = None
    ) -> None:
        """`query` is the Dask frame whose partitions the pieces are, if there is one."""
        if isinstance(pieces, Iterator):
            # Each goes to disk as it comes, since its maker may reuse the memory.
            pieces = _spool_pieces(pieces)
        self._query = query
        self.has_stable_order = query is None or has_stable_order(query)
        self._scheduler = None
        self.pieces = pieces
        self.opener = opener
        filled = (table for table in self._tables() if table.size != 0)
        self.first = next(filled, None) or next(self._tables())
        self.header = self.first.header
        self._owners: dict[str, Table | None] = {}

    def _tables(self) -> Iterator[Table]:
        for piece in self.pieces:
            is_delayed = hasattr(piece, "dask")
            yield self.opener(piece.compute(scheduler=self._scheduler) if is_delayed else piece)

    def get_input_paths(self) -> list[str]:
        return [] if self._query is None else find_scanned_paths(self._query)

    def list_echo_columns(self) -> list[str]:
        if self._query is not None:  # whose partitions share a schema
            return self.header.names
        return merge_echo_columns(self._tables())

    def persist_on(self, client: Any) -> None:
        """Have a Dask `client`'s workers keep one result of each piece for all the passes."""
        self.pieces = client.persist(self.pieces)
        self._scheduler = client
        self.has_stable_order = True

    def _with_values(self, name: str) -> Table | None:
        """The first piece with values in a column. The type of one without any is an accident."""
        if name not in self._owners:
            tables = (table for table in chain([self.first], self._tables()) if table.size != 0)
            self._owners[name] = next((t for t in tables if not t.is_empty(name)), None)
        return self._owners[name]

    def owner(self, name: str) -> Table:
        return self._with_values(name) or self.first

    def is_empty(self, name: str) -> bool:
        return self._with_values(name) is None

    def blocks(self, request: Request) -> Iterator[Block]:
        if not self.has_stable_order:  # passes match rows by position, so compute each piece once
            self.pieces = _spool_pieces(piece.compute() for piece in self.pieces)
            self.has_stable_order = True
        start = 0
        kinds = kinds_of(self, request)
        zones = {name: self.unit(name) for name in (*request.numbers, *request.labels)}
        request = replace(request, units={**zones, **request.units})
        for number, table in enumerate(self._tables()):
            if table.size == 0 and self.first.size != 0:
                continue  # it may not even have the columns
            check_kinds(kinds, table, request, tr("batch {number}", number=number))
            for block in table.blocks(request):
                yield replace(block, start=start, rows=start, done=0.0)
                start += block.size


def merge_echo_columns(tables: Iterable[Table]) -> list[str]:
    """The columns of all the `tables` in order of appearance, each as it is first spelt."""
    names: list[str] = []
    header = Header(names)
    for table in tables:
        if added := [name for name in table.list_echo_columns() if not header.matches(name)]:
            names = names + added
            header = Header(names)
    return names


def _spool_pieces(pieces: Iterable[Any]) -> Spool:
    spool = Spool(memory=0)
    for piece in pieces:
        spool.append(piece, 1)
    return spool


def kinds_of(table: Table, request: Request) -> dict[str, Any]:
    """What later pieces of a table must agree with."""
    return {name: table.form(name) for name in request.numbers if not table.is_empty(name)}


def check_kinds(kinds: dict[str, Any], table: Table, request: Request, origin: str) -> None:
    for name in request.numbers:
        later = table.form(name)
        first = kinds.get(name, later)
        if first != later and "text" not in (first, later) and not table.is_empty(name):
            raise LinealError(
                tr(
                    "Column {name!r} holds {later} in {origin}, but {first} before it.",
                    name=name,
                    later=_contents(later),
                    origin=origin,
                    first=_contents(first),
                )
            )


def _contents(form: str) -> str:
    """An array's form is the shape of its rows."""
    if form == "number":
        return tr("numbers")
    return tr("dates") if form == "date" else tr("{shape}-shaped rows", shape=form)
