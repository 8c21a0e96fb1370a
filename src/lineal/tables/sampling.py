"""A bounded random sample of a table's rows, copied so that it outlasts them.

Neighbouring rows meet in a knockout tournament whose draws depend on their positions alone. After r
rounds one row is left from each run of 2ʳ, so samples of separate blocks merge into the sample of
the whole, without knowing its length beforehand.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.numerics.double_double import Array
from lineal.numerics.hashing import SAMPLE, uniform
from lineal.tables.base import Block, Request, Table, View
from lineal.tables.cluster import ClusterTable
from lineal.tables.subsets import BlockTable, copied, stacked

_UNEVEN_PARTS = 8  # a cluster's part may be this many times the mean size, at no loss of rows


@dataclass(slots=True)
class Sample:
    blocks: list[tuple[int, Block]]  # each with its start among the rows that were drawn from
    span: int  # how many those were
    rounds: int
    capacity: int

    @classmethod
    def of(cls, block: Block, capacity: int, total: int = 0) -> Sample:
        """Of one block, in a table of `total` rows at least."""
        rounds = rounds_for(max(total, block.start + block.size), capacity)
        return cls([(0, drawn(block, rounds))], block.size, rounds, capacity)

    def __add__(self, other: Sample) -> Sample:
        span = self.span + other.span
        rounds = max(self.rounds, other.rounds, rounds_for(span, self.capacity))
        later = [(self.span + start, b) for start, b in other._after(rounds) if b.size]
        return Sample(self._after(rounds) + later, span, rounds, self.capacity)

    def _after(self, rounds: int) -> list[tuple[int, Block]]:
        blocks = self.blocks
        for played in range(self.rounds, rounds):
            blocks = [(start, b.take(_wins(b.positions >> played, played))) for start, b in blocks]
        return blocks

    def joined(self) -> Block:
        """As one block, whose rows keep their positions in the table."""
        positions = np.concatenate([start + block.offsets for start, block in self.blocks])
        return replace(stacked([block for _, block in self.blocks]), kept=positions)


def rounds_for(rows: int, capacity: int) -> int:
    return max(-(-rows // capacity) - 1, 0).bit_length()


def _winning_side(matches: Array, played: int) -> Array:
    return (uniform(matches, played + 1, SAMPLE) < 0.5).astype(np.int64)


def _wins(runs: Array, played: int) -> Array:
    return _winning_side(runs >> 1, played) == runs & 1


def drawn(block: Block, rounds: int) -> Block:
    """A copy of the rows that are left after so many rounds, of a block that has all its own."""
    kept = None
    if rounds:
        last = block.start + block.size - 1
        winners = np.arange(block.start >> rounds, (last >> rounds) + 1)
        for played in reversed(range(rounds)):
            winners = 2 * winners + _winning_side(winners, played)
        kept = winners[(block.start <= winners) & (winners <= last)] - block.start
    return replace(copied(block, kept), start=block.start, kept=kept, origin="", rows=0)


class SampleTable(BlockTable):
    def __init__(self, sample: Sample) -> None:
        super().__init__(sample.joined())
        self.share = 0.5**sample.rounds  # of the table's rows


class Sampled(View):
    """A table that draws its sample from the first whole pass over it, so needs none of its own."""

    def __init__(self, table: Table, capacity: int) -> None:
        super().__init__(table)
        self.distributed = table.distributed
        self.sparse = table.sparse
        self.capacity = capacity
        self.drawn: Sample | None = None

    @property
    def size(self) -> int | None:  # type: ignore[override]
        return self.table.size

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.table.__reduce_ex__(protocol)  # the sample stays off a cluster's workers

    def blocks(self, request: Request) -> Iterator[Block]:
        if self.drawn is not None or self.distributed:
            return self.table.blocks(request)
        return self._drawing(request)

    def _drawing(self, request: Request) -> Iterator[Block]:
        total = (self.size or 0) if self.in_memory else 0
        sample = None
        for block in self.table.blocks(request):
            more = Sample.of(block, self.capacity, total)
            sample = more if sample is None else sample + more
            if self.in_memory and sample.span == total:  # the reader need not ask for another
                self.drawn = sample
            yield block
        self.drawn = sample

    def reduce(
        self,
        request: Request,
        function: Callable[[Block], Any],
        merge: Callable[[Any, Any], Any],
        threads: int | None = None,
    ) -> Any:
        if not isinstance(self.table, ClusterTable):
            return super().reduce(request, function, merge, threads)
        if self.drawn is not None:
            return self.table.reduce(request, function, merge, threads)
        capacity = self.capacity
        others = len(self.table.parts) // _UNEVEN_PARTS
        result, self.drawn = self.table.reduce(
            request,
            lambda block: (function(block), Sample.of(block, capacity, block.size * others)),
            lambda first, second: (merge(first[0], second[0]), first[1] + second[1]),
        )
        return result
