"""A source: a table seen through a design, as a replayable sequence of usable rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import add
from typing import Any

import numpy as np

from lineal.design.design import Design
from lineal.design.rows import Rows, Tally
from lineal.design.screening import absences, check_weights, filled, label_gaps, refuse_missing
from lineal.numerics.double_double import Array
from lineal.options import TIME_COLUMNS
from lineal.tables.base import Block, Labels, Request, Table, map_blocks
lazy from lineal.passes.replay import Replay
lazy from lineal.passes.spool import Spool

Selector = Callable[[Block], Array]  # a mask over a block's rows
Merge = Callable[[Any, Any], Any]
# Stretches of blocks: to outweigh the merging of many groups, and for one block of all the rows.
LONG = 4
WHOLE = 1 << 40
_SENT_VALUES = 1 << 14


@dataclass
class Source:
    table: Table
    design: Design
    weights: str | None = None
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)  # columns that options name
    missing: str = "drop"
    threads: int | None = None
    selectors: Sequence[Selector] = ()
    trusted: bool = False  # numbers are taken to be finite without looking
    folds: Sequence[Selector] = ()  # like selectors, but among the usable rows
    adjust: Sequence[Callable[[Rows], Rows]] = ()  # such as a change of weights
    stretch: int = 1  # see Request
    counted: bool = False  # weights are counts of rows, not precisions
    known_levels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of a fitted model
    learned: bool = False  # the design has its state already, from these rows and perhaps others
    untidy: bool = False  # stray text among a predictor's numbers is a gap
    collapsed: bool = False  # repeated rows come once or twice, with counts in their weights
    period: float | str | None = None  # the option, for the order of the rows in time
    group: bool = False  # the table is one group or window of the input

    @property
    def groupings(self) -> list[str]:
        """The columns outside the terms that are read as labels."""
        named = (names for role, names in self.roles.items() if role not in TIME_COLUMNS)
        return [name for names in (*self.design.absorbed, *named) for name in names]

    @property
    def times(self) -> list[str]:
        return [name for role in TIME_COLUMNS for name in self.roles.get(role, ())]

    @property
    def dates(self) -> list[str]:
        return [name for name in self.times if self.table.kind(name) == "date"]

    @property
    def partial(self) -> bool:
        """Whether these are a fold or a group, which may lack a level that the formula names."""
        return bool(self.folds) or self.group

    def request(self, resident: bool = False, positioned: bool = True) -> Request:
        design = self.design
        numbers, labels = design.predictor_columns
        y, y_labels = design.own_response_columns if self.trusted else design.response_columns
        if design.instruments:
            y = y + design.instrument_columns[0]
            y_labels = y_labels + design.instrument_columns[1]
        if self.weights is not None:
            y = [*y, self.weights]
        tolerant = (
            numbers if self.untidy else [k for k, v in design.fill.items() if isinstance(v, str)]
        )
        groupings = []
        if self.roles or self.design.absorbed:
            numbers = numbers + self.times
            groupings = self.groupings
        return Request(
            numbers=y + numbers,
            labels=y_labels + labels + groupings,
            groupings=groupings,
            known_levels=self.known_levels,
            units=self.design.units,
            tolerant=tolerant,
            counted=self.collapsed and not (self.selectors or self.folds),
            stretch=self.stretch,
            positioned=positioned or bool(self.selectors or self.folds or self.adjust),
            resident=resident,
        )

    @property
    def never_filled(self) -> set[str | None]:
        """The columns whose gaps cost a row even where others are imputed."""
        columns = chain(*self.design.response_columns, *self.roles.values(), self.design.numbered)
        instruments = chain(*self.design.instrument_columns)
        return {*columns, *instruments, *self.design.lags, self.weights}

    def unfilled(self, block: Block) -> Block:
        """Those columns alone."""
        return block.of_columns(self.never_filled, self.never_filled)

    def fillable(self, block: Block) -> tuple[Array, Tally]:
        """Which rows are usable once the predictors' gaps are filled."""
        kept, tally = self.screen(self.unfilled(block))
        usable = np.zeros(block.size, bool)
        usable[np.searchsorted(block.offsets, kept.offsets)] = True
        return usable, tally

    def select_usable(self, block: Block) -> Block:
        """The rows that `screen` keeps, without any imputed values."""
        return block.at(np.searchsorted(block.offsets, self.screen(block)[0].offsets))

    def narrowed(self, block: Block) -> Block:
        """A block that was read for the design that this one's terms were chosen from."""
        request = self.request()
        coded = set(request.labels) - block.labels.keys()  # numbers that were chosen as codes
        labels = block.labels | {name: Labels.of_numbers(block.numbers[name]) for name in coded}
        return replace(block, labels=labels).of_columns(set(request.numbers), set(request.labels))

    def changed(self, **changes: Any) -> Source:
        """As `dataclasses.replace`, which would take a tenth of a small fit's time."""
        other = object.__new__(Source)
        other.__dict__.update(self.__dict__, **changes)
        return other

    def vouched(self, tally: Tally) -> Source:
        """After a pass with this tally. If it found no gaps in memory, no other need look."""
        complete = self.table.in_memory and self.design.plain and not tally.dropped
        return self.changed(trusted=True) if complete else self

    def within(self, fold: Selector) -> Source:
        return self.changed(folds=(*self.folds, fold), trusted=False, learned=False)

    def where(self, selector: Selector) -> Source:
        return self.changed(selectors=(*self.selectors, selector))

    def adjusted(self, change: Callable[[Rows], Rows]) -> Source:
        return self.changed(adjust=(*self.adjust, change))

    def screen(self, block: Block) -> tuple[Block, Tally]:
        """Apply the one row mask: selected, of positive weight, and complete."""
        for selector in self.selectors:
            block = block.take(selector(block))
        tally = Tally(block.n)
        if self.weights is not None:
            block = block.take(check_weights(block, self.weights))
            tally.weightless = tally.read - block.n
        # Gaps in labels and times, or in the rows that those cost, would not show in the moments.
        if not self.trusted or (self.roles and self.times) or label_gaps(block):
            block = self._complete(block, tally)
        for fold in self.folds:
            block = block.take(fold(block))
        return block, tally

    def _complete(self, block: Block, tally: Tally) -> Block:
        imputed: dict[str, Array] = {}
        if self.design.fill:
            block, imputed = filled(block, self.design.fill)
        if gaps := absences(block, tolerated=self.design.fill):
            if self.missing == "error":
                refuse_missing(block, gaps)
            tally.missing = Counter({name: block.count(gap) for name, gap in gaps.items()})
            complete = ~np.logical_or.reduce(list(gaps.values()))
            block = block.take(complete)
            imputed = {name: gap[complete] for name, gap in imputed.items()}
            tally.dropped = tally.read - tally.weightless - block.n
        if imputed:
            tally.imputed = +Counter({name: int(gap.sum()) for name, gap in imputed.items()})
        return block

    def rows(self, block: Block, extended: bool = False) -> Rows:
        block, tally = self.screen(block)
        if self.design.inner_columns and block.size:
            inner = ((name, block.numbers[name]) for name in self.design.inner_columns)
            tally.ranges = {name: ends for name, x in inner if (ends := _finite_range(x))}
        return self.adjusting(self.design.rows(block, self.weights_of(block), tally, extended))

    def weights_of(self, block: Block) -> Array | None:
        if self.weights is None:
            return block.counts
        weights = np.asarray(block.numbers[self.weights], np.float64)
        return weights if block.counts is None else weights * block.counts

    def adjusting(self, rows: Rows) -> Rows:
        for change in self.adjust:
            rows = change(rows)
        return rows

    def blocks(self) -> Iterator[Block]:
        return self.table.blocks(self.request())

    def reduce_blocks[Result](
        self, function: Callable[[Block], Result], merge: Merge = add
    ) -> Result:
        return self.table.reduce(self.request(), function, merge, self.threads)

    def reduce[Result](
        self, function: Callable[[Rows], Result], merge: Merge = add, extended: bool = False
    ) -> Result:
        return self.reduce_blocks(lambda block: function(self.rows(block, extended)), merge)

    def replay(self, function: Callable[[Block], Array]) -> Replay:
        """Values from each block, kept for further passes or, on a cluster, computed anew."""
        if not self.table.distributed:
            return Replay.of(Spool(map_blocks(function, self.blocks(), self.threads)))

        def reduce(summary: Callable[[Array], Any], merge: Merge) -> Any:
            return self.reduce_blocks(lambda block: summary(function(block)), merge)

        return Replay(reduce, _SENT_VALUES)

    def evaluate_selectors(self) -> Array:
        """For each row of the table, whether all the selectors keep it."""

        def evaluate(block: Block) -> list[Array]:
            return [np.logical_and.reduce([selector(block) for selector in self.selectors])]

        return np.concatenate(self.reduce_blocks(evaluate))

    def tally(self) -> Tally:
        return self.reduce_blocks(lambda block: self.screen(block)[1])

    def count(self) -> int:
        """The usable rows."""
        return self.reduce_blocks(lambda block: self.screen(block)[0].size)


def _finite_range(values: Array) -> tuple[float, float] | None:
    ends = float(values.min()), float(values.max())
    if -np.inf < ends[0] and ends[1] < np.inf:
        return ends
    finite = values[np.isfinite(values)]
    return _finite_range(finite) if len(finite) else None
