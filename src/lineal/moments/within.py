"""The moments of columns about the means of their groups, in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lineal.design.coding import Coding
from lineal.design.crossing import crossed_labels
from lineal.design.rows import Rows, Tally
from lineal.kernels.levels import ANCHORS, COUNT, WEIGHT, add_to_means, merge_means
from lineal.kernels.tiles import moments
from lineal.numerics.double_double import Array, optional
from lineal.numerics.groups import indexes
from lineal.tables.levels import Levels

_CACHE_CELLS = 1 << 17


@dataclass(slots=True)
class Within:
    """A group's mean is its anchor, one of its own values, plus a drift. So no group's offset costs
    digits, and a column that is constant within groups leaves exactly nothing."""

    levels: Levels  # some of which may have no rows
    table: Array  # of means, as in kernels/levels.py
    gram: Array
    varies: Array  # within some group
    low: Array
    high: Array
    n: int
    log_weight: float
    tally: Tally

    @classmethod
    def of(cls, coding: Coding, rows: Rows, factor: Sequence[str]) -> Within:
        labels = crossed_labels(rows.block, factor)
        codes = indexes(labels.codes)
        weights = optional(rows.weights)
        columns = [*coding.columns(rows), *rows.response_columns]
        width = len(columns)
        table = np.zeros((len(labels.levels), ANCHORS + 2 * width))
        ranges = np.repeat([[np.inf], [-np.inf]], width, 1)
        products = _Products(width)
        for some in _chunks(rows.size, width):
            gaps = np.empty((width, len(codes[some])))
            add_to_means(
                [c[some] for c in columns], codes[some], weights[some], table, gaps, ranges
            )
            products.add(gaps)
        return cls(
            levels=Levels(labels.levels),
            table=table,
            gram=products.gram,
            varies=products.varies,
            low=ranges[0],
            high=ranges[1],
            n=rows.block.n,
            log_weight=rows.log_weight,
            tally=rows.tally,
        )

    def __add__(self, other: Within) -> Within:
        levels, mine, theirs = self.levels.union(other.levels)
        table = np.zeros((len(levels), self.table.shape[1]))
        table[mine] = self.table
        codes = indexes(np.arange(len(levels))[theirs])
        width = len(self.gram)
        products = _Products(width)
        for some in _chunks(len(codes), width):
            gaps = np.empty((width, len(codes[some])))
            merge_means(other.table[some], codes[some], table, gaps)
            products.add(gaps)
        return Within(
            levels=levels,
            table=table,
            gram=self.gram + other.gram + products.gram,
            varies=self.varies | other.varies | products.varies,
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
            n=self.n + other.n,
            log_weight=self.log_weight + other.log_weight,
            tally=self.tally + other.tally,
        )

    def occupied(self) -> Within:
        """Without the levels that have no rows."""
        kept = self.counts > 0
        table = self.table if kept.all() else self.table.compress(kept, 0)
        return replace(self, levels=self.levels.only(kept), table=table)

    @property
    def weights(self) -> Array:
        return self.table[:, WEIGHT]

    @property
    def counts(self) -> Array:
        return self.table[:, COUNT]

    def means(self) -> Array:
        """Levels × columns."""
        anchors, drifts = np.hsplit(self.table[:, ANCHORS:], 2)
        return anchors + drifts


class _Products:
    """Of the gaps between groups that were merged."""

    def __init__(self, width: int) -> None:
        self.gram = np.zeros((width, width))
        self.varies = np.zeros(width, bool)

    def add(self, gaps: Array) -> None:
        size = len(gaps) + 1
        gram = np.empty((size, size))
        ranges = np.empty((2, size))
        moments([gaps.T], np.zeros(size), optional(None), gram, ranges)
        self.gram += gram[1:, 1:]
        self.varies |= ranges[:, 1:].any(0)


def _chunks(size: int, width: int) -> list[slice]:
    step = max(_CACHE_CELLS // width, 4096) + 8  # rows of a power of two would share cache sets
    return [slice(start, start + step) for start in range(0, size, step)]
