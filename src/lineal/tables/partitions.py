"""Columns that a partitioned folder keeps in its names, as in sales/year=2024/part-0.parquet."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import numpy as np

from lineal.numerics.double_double import Array
from lineal.tables.base import Block, Request, Table, View
from lineal.tables.batches import Composite
from lineal.tables.folders import Located, segments
from lineal.tables.frames import FrameTable
from lineal.tables.names import Header, fold

Partition = Mapping[str, Array]  # one value for each column

_NULL = "__HIVE_DEFAULT_PARTITION__"
_PARSERS: dict[str, Callable[[str], Any]] = {
    r"[-+]?[0-9]+": int,
    r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?": float,
    r"true|false": lambda text: text.lower() == "true",
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:.]+)?": datetime.fromisoformat,
}


def partitions(files: Sequence[Located], wanted: Sequence[str]) -> list[Partition]:
    """Each file's values. A column has one type, which all the files' names decide."""
    levels = zip(*(each.root for each in files), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    asked = set(map(fold, wanted))
    keys = [_keys(each.source, depth, asked) for each in files]
    names = dict.fromkeys(name for each in keys for name in each)
    columns = {name: _typed([each.get(name) for each in keys]) for name in names}
    return [{name: column[[k]] for name, column in columns.items()} for k in range(len(files))]


def _keys(source: Any, depth: int, asked: set[str]) -> dict[str, str | None]:
    """The folders below `depth` count, and those above it if the job names their column."""
    keys: dict[str, str | None] = {}
    folders = segments(source)[:-1] if isinstance(source, str) else []
    for position, folder in enumerate(folders):
        name, equals, value = map(unquote, folder.partition("="))
        if name and equals and (position >= depth or fold(name) in asked):
            keys[name] = None if value in ("", _NULL) else value
    return keys


def _typed(texts: Sequence[str | None]) -> Array:
    """Values of the first type that fits all. pyarrow would take fractions and dates for text."""
    distinct = {text for text in texts if text is not None}
    for spelling, parse in _PARSERS.items():
        if all(re.fullmatch(spelling, text, re.IGNORECASE) for text in distinct):
            try:
                values: dict[str | None, Any] = {text: parse(text) for text in distinct}
            except ValueError:  # such as a 13th month
                break
            if len(set(values.values())) == len(values):  # else codes, such as 250.1 and 250.10
                # Integers with gaps stay objects, since float64 would round the long ones.
                dated = any(isinstance(value, datetime) for value in values.values())
                return np.array(list(map(values.get, texts)), "datetime64[us]" if dated else None)
    return np.array(texts, object)


def with_partition(table: Table, partition: Partition) -> Table:
    """Some writers keep the columns in the files too, where their types are exact."""
    absent = {name: value for name, value in partition.items() if not table.header.matches(name)}
    return Partitioned(table, absent) if absent else table


class Partitioned(Composite, View):
    """A file, with more columns that are the same in every row."""

    def __init__(self, table: Table, partition: Partition) -> None:
        super().__init__(table)
        self._row = FrameTable.of(partition)
        self.header = Header([*table.header.names, *partition], table.header.owner)

    @property
    def size(self) -> int | None:  # type: ignore[override]
        return self.table.size

    def owner(self, name: str) -> Table:
        in_file = self.header.find(name) < len(self.table.header.names)
        return self.table if in_file else self._row

    def is_empty(self, name: str) -> bool:
        return self.owner(name).is_empty(name)

    def list_echo_columns(self) -> list[str]:
        return [*self.table.list_echo_columns(), *self._row.header.names]

    def _share(self, request: Request, owner: Table) -> Request:
        numbers = [name for name in request.numbers if self.owner(name) is owner]
        labels = [name for name in request.labels if self.owner(name) is owner]
        return replace(request, numbers=numbers, labels=labels)

    def blocks(self, request: Request) -> Iterator[Block]:
        row = next(self._row.blocks(self._share(request, self._row)))
        for block in self.table.blocks(self._share(request, self.table)):
            each = np.zeros(block.size, np.intp)
            yield replace(
                block,
                numbers=block.numbers | {name: v[each] for name, v in row.numbers.items()},
                labels=block.labels | {name: v[each] for name, v in row.labels.items()},
                echo=block.echo.hstack(row.echo[each]) if request.echo else None,
            )
