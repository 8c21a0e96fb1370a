"""Whatever the user calls data, as a table."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lineal.errors import LinealError
from lineal.language import mark, tr
from lineal.tables.base import Block, Reading, Request, Table, View
from lineal.tables.batches import Batches, is_dask, is_iterator, peeked
from lineal.tables.cluster import on_cluster
from lineal.tables.restart import is_remembered, remembered
lazy from lineal.passes.spool import Spool
lazy from lineal.tables.columnar import QueryTable
lazy from lineal.tables.files import File, FileSet, files_at, innermost
lazy from lineal.tables.forked import PerProcessTable
lazy from lineal.tables.frames import FrameTable

_HELD_BYTES = 64 << 20


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike) or hasattr(type(data), "readline")


def is_frame(data: object) -> bool:
    """A table in memory with named columns."""
    kind = type(data)
    has_columns = hasattr(kind, "columns") and hasattr(kind, "__len__")
    is_named = isinstance(data, Mapping) or hasattr(kind, "column_names") or has_columns
    return is_named and not is_dask(data)


def is_table(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if is_dask(data) or is_iterator(data):
        return hasattr(data, "columns") or is_iterator(data)
    listed = isinstance(data, list | tuple) and len(data) and all(map(is_path, data))
    return bool(listed) or is_path(data) or is_frame(data) or hasattr(type(data), "collect_schema")


def open_table(data: Any, reading: Reading, client: Any = None) -> Table:
    table: Table
    if not is_table(data):
        raise LinealError(
            tr(
                "Cannot read a table from {type}. Give a path, a list of paths, a pandas, polars "
                "or Arrow table, or a dictionary of columns.",
                type=type(data).__name__,
            )
        )
    key = (id(data), reading)
    if is_iterator(data) and not is_remembered(key):
        first, data = peeked(data)
        data = list(data) if is_path(first) else data
    if is_path(data) or isinstance(data, list | tuple) or is_remembered(key):
        paths = [data] if is_path(data) else data
        table = remembered(key, lambda: FileSet(files_at(paths, reading), reading))
    else:
        reading.refuse(mark("a data frame"))
        if is_dask(data):
            table = Batches(data.to_delayed(), _frame, data)
        else:
            table = Batches(data, _frame) if is_iterator(data) else _frame(data)
    return on_cluster(table, client, reading.na)


def _frame(data: Any) -> Table:
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if is_frame(data):
        return FrameTable.of(data)
    if not hasattr(type(data), "collect_schema"):
        raise LinealError(
            tr("With a formula, each batch must be a table, not {type}.", type=type(data).__name__)
        )
    return PerProcessTable(QueryTable, data)


def files_of(table: Table) -> Sequence[File]:
    table = innermost(table)
    return table.files if isinstance(table, FileSet) else []


def held(table: Table, spill: bool = False) -> Table:
    """The table, made fit for several passes by keeping what has been parsed."""
    return table if table.in_memory or table.distributed else Held(table, spill)


class Held(View):
    """A file that is parsed once, if what is asked of it is small enough to keep or may `spill`
    into a temporary file."""

    def __init__(self, table: Table, spill: bool = False) -> None:
        super().__init__(table)
        self._spill = spill
        self._last: tuple[Request, Spool] | None = None

    def blocks(self, request: Request) -> Iterator[Block]:
        if self._last and self._last[0] == request:
            yield from self._last[1]
            return
        spool: Spool | None = Spool(memory=np.inf if self.in_memory else _HELD_BYTES)
        total = 0
        for block in self.table.blocks(request):
            cells = block.size * len(block.labels) + sum(x.size for x in block.numbers.values())
            size = 8 * cells
            total += size
            if not self._spill and total > _HELD_BYTES * min(1, 2 * block.done or 1):
                spool = None
            if spool is not None:
                spool.append(block, size)
            yield block
        if spool is not None:
            self._last = request, spool
