"""Which rows are in which group, and each group's rows as a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from lineal.design.crossing import crossed_labels
from lineal.design.rows import Tally
from lineal.design.source import Source
from lineal.design.splits import HoldoutSplit, held_out, split_holdout
from lineal.errors import alternatives
from lineal.language import tr
from lineal.moments.sufficient import no_rows
from lineal.numerics.double_double import Array
from lineal.numerics.groups import members_of
from lineal.options import Options
from lineal.passes.memory import has_room, require_memory
from lineal.passes.threads import add_each
from lineal.tables.base import Block, Request, Table
from lineal.tables.levels import Levels, LevelSums
from lineal.tables.subsets import BlockTable, Subset, copied, stacked


@dataclass(frozen=True)
class Grouping:
    levels: Levels  # in order; those that have a usable row
    positions: list[Array]  # of each one's rows, usable or not
    counts: Array  # of the usable ones
    size: int
    tally: Tally

    @classmethod
    def of(cls, source: Source) -> Grouping:
        names = source.roles["by"]
        imputing = source.missing == "impute" and not source.design.fill

        def read(block: Block) -> list[Any]:
            usable, tally = source.screen(source.unfilled(block) if imputing else block)
            counts = LevelSums.counts(crossed_labels(usable, names))
            return [[crossed_labels(block, names)], counts, tally]

        labels, usable, tally = source.reduce_blocks(read, add_each)
        if not len(usable.levels):
            raise no_rows(tally)
        order = group_order(source, usable.levels)
        levels = Levels(usable.levels.values[order])
        rank = np.append(np.argsort(order), -1)
        codes = np.concatenate([rank[usable.levels.find(each)] for each in labels])
        return cls(
            levels=levels,
            positions=members_of(codes, len(levels)),
            counts=usable.sums[order],
            size=len(codes),
            tally=tally,
        )

    def training(self, source: Source, options: Options, split: HoldoutSplit) -> Source:
        """Each group holds out its own share of rows, as it would if it were fitted alone."""
        if not options.test_size:
            return source
        trained = np.zeros(self.size, dtype=bool)
        if split == "random":  # which needs no pass
            select = held_out(options.test_size, options.seed, False)
            for positions in self.positions:
                trained[positions] = select(Block({}, {}, len(positions)))
        else:
            for positions, table in zip(self.positions, self.tables(source), strict=True):
                rows = split_holdout(source.changed(table=table), options, split)[0]
                trained[positions] = rows.evaluate_selectors()
        return source.where(lambda block: trained[block.positions])

    def tables(self, source: Source) -> Iterator[Table]:
        """Where the rows cannot be held in memory, each group takes its own passes over them."""
        if source.table.distributed or not has_room(self.size * _row_bytes(source)):
            return (Subset(source.table, positions) for positions in self.positions)
        return map(in_memory(source)[1], self.positions)


def _row_bytes(source: Source) -> float:
    request = source.request()
    return 24.0 * max(len(request.numbers), source.design.width) + 24.0 * len(request.labels)


def in_memory(source: Source) -> tuple[Block, Callable[[Array], Table]]:
    """All the rows, and what makes a table of those at some positions."""
    blocks = []
    job = tr("A fit for each window")
    for block in source.blocks():
        require_memory((block.start + block.size) * _row_bytes(source), job)
        blocks.append(block)
    numbers = np.concatenate([block.row_numbers for block in blocks])
    origins = list(dict.fromkeys(block.origin for block in blocks))
    origin = reduce(lambda first, second: alternatives([first, second]), origins[:3])
    rows = replace(stacked(blocks), rows=numbers, origin=origin)
    return rows, lambda positions: BlockTable(copied(rows, positions), source.dates)


def group_rows(table: Table, columns: Sequence[str], name: str) -> Subset:
    level = Levels.named([name])

    def select(block: Block) -> list[Array]:
        labels = crossed_labels(block, columns)
        exact = name in labels.names  # else as a model matches levels, by which 2 is 2.0
        own = labels.codes == labels.names.index(name) if exact else level.find(labels) == 0
        return [block.positions[own]]

    return Subset(
        table, np.concatenate(table.reduce(Request(labels=columns), select, list.__add__))
    )


def group_order(source: Source, levels: Levels) -> Array:
    """As the column of groups declares it, if there is one column and it does."""
    names = source.roles["by"]
    return levels.order(source.table.declared(names[0]) if len(names) == 1 else ())
