"""Wide and sparse data, whose rows are held in memory in place of their moments."""

from dataclasses import dataclass, replace
from operator import add
from typing import Any

import numpy as np

from lineal.design.coding import Coding, discover
from lineal.design.design import MatrixDesign
from lineal.design.rows import Rows, Tally
from lineal.design.source import WHOLE, Source
from lineal.language import tr
from lineal.moments.sufficient import Partition, no_rows
from lineal.numerics.double_double import Array
from lineal.tables.arrays import joined
lazy from lineal.moments.margins import Columns
lazy from lineal.passes.memory import require_memory


@dataclass(slots=True)
class Gathered:
    """The usable rows, in memory and in the data's own units."""

    source: Source
    coding: Coding
    matrix: Any  # without the ones
    responses: Array  # one to a row
    weights: Array | None
    parts: Array | None
    tally: Tally

    def columns(self) -> Columns:
        return Columns(self.matrix, self.responses, self.weights, self.source.design.intercept)

    def take(self, index: Array) -> Gathered:
        weights = None if self.weights is None else self.weights[index]
        return replace(
            self, matrix=self.matrix[index], responses=self.responses[:, index], weights=weights
        )


def gather(
    source: Source, partition: Partition | None = None, coding: Coding | None = None
) -> Gathered:
    known = coding or discover(source)

    def collect(rows: Rows) -> list[tuple[Any, ...]]:
        size = 8 * rows.block.start * known.size * (not source.table.in_memory)
        require_memory(size, tr("A fit with so many columns"))
        named = not isinstance(source.design, MatrixDesign)
        matrix = known.matrix(rows)[:, 1:] if named else rows.dense[0]
        y = np.array([rows.response(k) for k in range(len(source.design.response_names))])
        return [(matrix, y.T, rows.weights, partition and partition[0](rows.block), rows.tally)]

    *pieces, tallies = zip(*source.changed(stretch=WHOLE).reduce(collect, add), strict=True)
    matrix, y, weights, parts = (joined(each) for each in pieces)
    tally = sum(tallies, Tally())
    if not len(y):
        raise no_rows(tally)
    return Gathered(
        source=source,
        coding=known,
        matrix=matrix,
        responses=y.T,
        weights=weights,
        parts=parts,
        tally=tally,
    )
