"""Some of a table's rows, as a table of their own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.tables.arrays import is_sparse, joined
from lineal.tables.base import Block, Kind, Labels, Request, Table, View
from lineal.tables.devices import OnDevice
from lineal.tables.names import Header
lazy from lineal.numerics.groups import compact


class BlockTable(Table):
    """Rows in memory. It refers to nothing of the table that they came from."""

    in_memory = True

    def __init__(self, block: Block, dates: Sequence[str] = ()) -> None:
        self.block = block
        self.dates = dates
        self.size = block.size
        self.sparse = any(map(is_sparse, block.numbers.values()))

    @property
    def header(self) -> Header:  # type: ignore[override]
        return Header([*(self.block.numbers | self.block.labels)], tr("the rows"))

    def kind(self, name: str) -> Kind:
        return "date" if name in self.dates else "number" if name in self.block.numbers else "text"

    def blocks(self, request: Request) -> Iterator[Block]:
        block = self.block
        numbers = {name: block.numbers[name] for name in request.numbers}
        labels = {
            name: block.labels.get(name) or Labels.of_numbers(block.numbers[name])
            for name in request.labels
        }
        yield replace(block, numbers=numbers, labels=labels)


class Subset(View):
    """The rows at some ascending positions, which are counted again from 0."""

    def __init__(self, table: Table, positions: Array) -> None:
        super().__init__(table)
        self.positions = positions
        self.distributed = table.distributed
        self.sparse = table.sparse

    @property
    def size(self) -> int:  # type: ignore[override]
        return len(self.positions)

    def _cut(self, block: Block) -> Block:
        start, stop = np.searchsorted(self.positions, [block.start, block.start + block.size])
        return replace(copied(block, self.positions[start:stop] - block.start), start=int(start))

    def blocks(self, request: Request) -> Iterator[Block]:
        return map(self._cut, self.table.blocks(_to_positional(request)))

    def reduce(
        self,
        request: Request,
        function: Callable[[Block], Any],
        merge: Callable[[Any, Any], Any],
        threads: int | None = None,
    ) -> Any:
        request = _to_positional(request)
        return self.table.reduce(request, lambda block: function(self._cut(block)), merge, threads)


def _to_positional(request: Request) -> Request:
    """Positions count every repeat of a row, so repeats cannot be collapsed into counts."""
    return replace(request, positioned=True, counted=False)


def copied(block: Block, index: Array | None) -> Block:
    """Some rows, or all, as a block that starts at 0 and shares no memory with the other."""
    return Block(
        numbers={name: _copied(values, index) for name, values in block.numbers.items()},
        labels={name: _copied_labels(labels, index) for name, labels in block.labels.items()},
        size=block.size if index is None else len(index),
        origin=block.origin,
        rows=block.rows if index is None else block.numbers_at(index),
        done=block.done,
    )


def _copied(values: Any, index: Array | None) -> Any:
    if type(values) is OnDevice:
        return values[np.arange(len(values)) if index is None else index]
    if index is None:
        return np.array(values) if isinstance(values, np.ndarray) else values.copy()
    by_row = isinstance(values, np.ndarray) and values.flags.c_contiguous
    return values.take(index, 0) if by_row else values[index]


def _copied_labels(labels: Labels, index: Array | None) -> Labels:
    if index is None:
        return Labels(labels.codes.copy(), labels.levels)
    present, codes = compact(labels.codes[index] + 1, len(labels.levels) + 1)
    gaps = int(len(present) and present[0] == 0)
    return Labels(codes - gaps, labels.levels[present[gaps:] - 1])


def stacked(blocks: Sequence[Block]) -> Block:
    """As one block in main memory."""
    first = blocks[0]
    numbers = {name: joined([block.numbers[name] for block in blocks]) for name in first.numbers}
    return Block(
        numbers={name: np.asarray(x) if type(x) is OnDevice else x for name, x in numbers.items()},
        labels={name: Labels.pooled([b.labels[name] for b in blocks]) for name in first.labels},
        size=sum(block.size for block in blocks),
    )
