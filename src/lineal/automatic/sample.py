"""The rows that terms are chosen on, and the scales that the response may be given."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.design.curves import tame_range, telling_ranks
from lineal.design.design import FormulaDesign
from lineal.design.rows import Tally
from lineal.design.source import Source
from lineal.moments.sufficient import no_rows
from lineal.passes.threads import add_each
from lineal.tables.base import Block
from lineal.tables.sampling import Sample, drawn, rounds_for
from lineal.tables.subsets import BlockTable

_MOST_ROWS = 100_000
_FEWEST_ROWS = 5000
_MOST_CELLS = 2_000_000
_USABLE = "(usable)"
_WILD = 10.0  # times the range of the others, for a response. A heavy tail is part of the mean
_FEWEST_TO_CLIP = 30  # rows


@dataclass(frozen=True)
class Drawn:
    source: Source  # all of whose rows are usable, but for gaps in their predictors
    block: Block
    whole: bool  # whether they are all the usable rows
    extremes: tuple[float, float]  # of a response that is a column, in held-out rows too

    def scales(self) -> list[str]:
        """The responses to try. One that the formula computes stays as it is."""
        design = self.source.design
        assert isinstance(design, FormulaDesign)
        node = design.responses[0]
        if node.kind != "column":
            return [node.source]
        ordered = np.sort(self.block.numbers[node.value]).astype(np.float64)
        low, high = self.extremes
        plain = node.source
        if len(ordered) >= _FEWEST_TO_CLIP:
            ranked = ordered[telling_ranks(len(ordered))]
            ranked[[0, 8]] = (ordered[0], ordered[-1]) if self.whole else self.extremes
            tame = tame_range(ranked, _WILD)
            if tame != (ranked[0], ranked[8]):
                low, high = tame
                plain = f"clip({plain}, {low!r}, {high!r})"
        return [plain, f"log({plain})"] if 0 < low < high else [plain]


def draw(source: Source) -> Drawn:
    design = source.design
    assert isinstance(design, FormulaDesign)
    response = design.responses[0]
    capacity = min(max(_MOST_CELLS // (len(design.variables) + 1), _FEWEST_ROWS), _MOST_ROWS)

    def marked(block: Block) -> tuple[Block, Tally]:
        usable, tally = source.fillable(block)
        return replace(block, numbers=block.numbers | {_USABLE: usable}), tally

    def summarise(block: Block) -> list[Any]:
        y = block.numbers[response.value] if response.kind == "column" else np.empty(0)
        y = y[np.isfinite(y)].astype(np.float64)
        block, tally = marked(block)
        count = int(np.count_nonzero(block.numbers[_USABLE]))
        sample = Sample.of(block, capacity)
        return [sample, tally, count, y.min(initial=np.inf), y.max(initial=-np.inf)]

    def merge(a: list[Any], b: list[Any]) -> list[Any]:
        return [*add_each(a[:3], b[:3]), min(a[3], b[3]), max(a[4], b[4])]

    def redraw(block: Block) -> Sample:
        some = drawn(marked(block)[0], rounds)
        return Sample([(0, some.take(some.numbers[_USABLE]))], block.size, rounds, 1 << 62)

    sample, tally, count, low, high = source.reduce_blocks(summarise, merge)
    if not count:
        raise no_rows(tally)
    rounds = rounds_for(count, capacity)
    if sample.rounds > rounds + 1:  # most rows are of no use, as when few have a response
        sample = source.reduce_blocks(redraw)
    block = sample.joined()
    block = block.take(block.numbers.pop(_USABLE))
    dates = [*source.dates, *(name for name, kind in design.kinds.items() if kind == "date")]
    rows = source.changed(
        table=BlockTable(block, dates), selectors=(), folds=(), missing="impute", trusted=False
    )
    return Drawn(rows, block, not sample.rounds, (float(low), float(high)))
