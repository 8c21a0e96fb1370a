"""A table in which each row stands some number of times, or not at all. Its rows are numbered
afresh, so that folds and held-out rows are those of a table that was written so."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from operator import add
from typing import Any

import numpy as np

from lineal.errors import LinealError
from lineal.numerics.double_double import Array
from lineal.passes.threads import add_each, merge_pairwise
from lineal.tables.base import Block, Request, Table, View
from lineal.tables.subsets import copied

_LONGEST = 1 << 19  # rows of a block that repeats make


class Recounted(View):
    def __init__(self, table: Table, deciding: Request) -> None:
        """`deciding` names the columns that `counts` reads."""
        super().__init__(table)
        self.distributed = table.distributed
        self.sparse = table.sparse
        self.deciding = deciding
        self._passed_over = 0  # rows, in the last whole pass
        self._starts: tuple[Request, dict[int, int]] | None = None

    @abstractmethod
    def counts(self, block: Block) -> Array:
        """How often each row stands."""

    @abstractmethod
    def none_left(self) -> LinealError: ...

    def check(self, repeats: int) -> None:
        """Refuse to write out so many more rows than were read."""

    @cached_property
    def _totals(self) -> list[int]:
        """Of a table in memory: its own rows, and those left out."""

        def count(block: Block) -> list[int]:
            counts = self.counts(block)
            return [int(counts.sum()), int((counts == 0).sum())]

        totals = self.table.reduce(self.deciding, count, add_each)
        if not totals[0]:
            raise self.none_left()
        return totals

    @property
    def size(self) -> int | None:  # type: ignore[override]
        return self._totals[0] if self.in_memory else None

    @property
    def left_out(self) -> int:
        return self._totals[1] if self.in_memory else self._passed_over

    @property
    def positions(self) -> Array:
        """Those that its rows have in the other table."""
        return np.concatenate(
            self.table.reduce(self.deciding, lambda b: [b.positions.repeat(self.counts(b))], add)
        )

    def _widened(self, request: Request) -> Request:
        return replace(
            request,
            numbers=list(dict.fromkeys([*request.numbers, *self.deciding.numbers])),
            labels=list(dict.fromkeys([*request.labels, *self.deciding.labels])),
            resident=False,
        )

    def _copies(self, counts: Array, request: Request) -> Array:
        """Where rows may carry counts, two copies still show that a row is no singleton."""
        return np.minimum(counts, 2) if request.counted else counts

    def _pieces(self, block: Block, counts: Array, request: Request, start: int) -> Iterator[Block]:
        """At least one."""
        copies = self._copies(counts, request)
        total = int(copies.sum())
        if not request.counted:
            self.check(start + total - block.start - block.size)
        shares = counts / np.maximum(copies, 1) if total < counts.sum() else None
        wanted = block.of_columns(request.numbers, request.labels)
        length = max(_LONGEST, block.size)
        for first in range(0, total or 1, length):
            some = copies
            if total > length:
                some = np.diff(copies.cumsum().clip(first, first + length), prepend=first)
            index = np.arange(block.size).repeat(some)
            yield replace(
                copied(wanted, index),
                start=start + first,
                done=block.done * (1 if first + length >= total else 0.99),
                counts=None if shares is None else shares[index],
            )

    def blocks(self, request: Request) -> Iterator[Block]:
        start = 0
        left_out = 0
        for block in self.table.blocks(self._widened(request)):
            counts = self.counts(block)
            left_out += block.size - int(np.count_nonzero(counts))
            for piece in self._pieces(block, counts, request, start):
                start += piece.size
                yield piece
        if not start:
            raise self.none_left()
        if request.purpose == "fit":
            self._passed_over = left_out

    def reduce(
        self,
        request: Request,
        function: Callable[[Block], Any],
        merge: Callable[[Any, Any], Any],
        threads: int | None = None,
    ) -> Any:
        if not self.distributed:
            return super().reduce(request, function, merge, threads)
        starts = self._starts_for(request) if request.positioned else {}

        def summarise(block: Block) -> tuple[Any, int]:
            counts = self.counts(block)
            pieces = self._pieces(block, counts, request, starts.get(block.start, 0))
            return merge_pairwise(map(function, pieces), merge), int((counts == 0).sum())

        result, self._passed_over = self.table.reduce(
            self._widened(request), summarise, lambda a, b: (merge(a[0], b[0]), a[1] + b[1])
        )
        return result

    def _starts_for(self, request: Request) -> dict[int, int]:
        """Where each block of a cluster's pass begins, by where it began. The blocks depend on
        what is asked for."""
        if not self._starts or (self._starts[0], self._starts[0].stretch) != (
            request,
            request.stretch,
        ):

            def count(block: Block) -> list[list[int]]:
                return [[block.start], [int(self._copies(self.counts(block), request).sum())]]

            olds, sizes = self.table.reduce(self._widened(request), count, add_each)
            self._starts = request, dict(zip(olds, accumulate([0, *sizes]), strict=False))
        return self._starts[1]
