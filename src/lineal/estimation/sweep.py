"""Least squares for all groups at once: one pass, and the sweep operator on all their moments."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lineal.design.coding import Coding
from lineal.design.crossing import crossed_labels
from lineal.design.new_rows import Status
from lineal.design.rows import Rows
from lineal.design.source import LONG, Source
from lineal.estimation.groups import group_order
from lineal.inference.swept import SweptForecast, columns_of
from lineal.language import tr
from lineal.moments.many import GroupMoments, longest_run
from lineal.moments.sufficient import no_rows
from lineal.numerics.double_double import Array, DoubleDouble, Real, extend, power_of_two_above
from lineal.options import Options
from lineal.passes.memory import require_memory
from lineal.passes.threads import add_each, ordered_map
from lineal.results.many import Estimates, ManyResults, Swept
from lineal.results.smearing import Histogram
from lineal.solvers.many import Solutions, solve_many
from lineal.tables.base import Block
from lineal.tables.levels import Levels, LevelSums

_TOLERATED = 1e-11  # of the estimated error, which runs a digit or two above the truth
CHUNK_CELLS = 1 << 18


class Layout:
    """The columns [X y] as the sweep takes them."""

    def __init__(self, source: Source, coding: Coding) -> None:
        self.source = source
        self.coding = coding
        # It aliases the last of dependent columns. A factor's levels are therefore reversed, so
        # that where a group lacks the reference, the first level in use takes its place.
        rank = np.arange(coding.size)
        rank[list(coding.position.values())] *= -1
        self.order = np.lexsort([rank, coding.terms]) if coding.position else None
        # The units are 1, but for columns whose squares would overflow or vanish.
        rows = source.rows(next(source.blocks()))
        rows = rows.take(slice(0, None, rows.size // 64 + 1))
        columns = columns_of(coding, rows, self.order)
        sizes = np.array([1.0, *(np.abs(np.asarray(c, float)).max(initial=0) for c in columns)])
        self.unit = np.where((sizes < 1e-50) | (sizes > 1e50), 1 / power_of_two_above(sizes), 1.0)

    def columns(self, rows: Rows) -> list[Real]:
        return columns_of(self.coding, rows, self.order, self.unit)

    def solver(self, run: int) -> Callable[..., Solutions]:
        design = self.coding.design
        least = design.width + design.intercept
        return partial(solve_many, intercept=design.intercept, least=least, run=run)

    def estimates(self, solutions: Solutions) -> Estimates:
        """In the design's order, and the data's units."""
        if (self.unit != 1).any():
            ratio = self.unit[:-1, None] / self.unit[-1]
            solutions = replace(solutions, coef=solutions.coef * ratio, se=solutions.se * ratio)
            solutions = replace(solutions, sigma=solutions.sigma / self.unit[-1])
        if self.order is not None:
            back = np.argsort(self.order)
            solutions = replace(solutions, coef=solutions.coef[back], se=solutions.se[back])
        return Estimates.of_least_squares(solutions)


def doubtful(error: Array, n: Array) -> Array:
    """Which problems to solve again in extended precision. Small ones are promised more digits."""
    return error > _TOLERATED * np.clip(n / 100, 1, 10)


def by_group(source: Source, coding: Coding, options: Options) -> ManyResults:
    layout = Layout(source, coding)
    source = source.changed(stretch=LONG**2)
    names = source.roles["by"]

    def summarise(block: Block, source: Source = source, extended: bool = False) -> list[Any]:
        rows = source.rows(block, extended)
        levels, codes = Levels.of(crossed_labels(rows.block, names))
        require_memory(
            24.0 * len(levels) * coding.size**2, tr("A fit with so many groups and columns")
        )
        moments = GroupMoments.of(
            levels,
            codes,
            layout.columns(rows),
            rows.weights,
            rows.tally,
            source.design.intercept,
            extended,
        )
        logs = [] if rows.weights is None else [np.bincount(codes, np.log(rows.weights))]
        return [moments, _dropped(source, block, rows), *(LevelSums(levels, x) for x in logs)]

    moments, dropped, *log_weights = source.reduce_blocks(summarise, add_each)
    if not len(moments.levels):
        raise no_rows(moments.tally)
    order = group_order(source, moments.levels)
    levels = Levels(moments.levels.values[order])
    solve = layout.solver(longest_run(len(levels)))
    shift = moments.shift[order].T
    table: Real = np.empty(moments.grams.shape[::-1])
    solutions = Solutions.empty(coding.size, len(order))
    step = CHUNK_CELLS // len(table) + 1

    def solve_some(start: int) -> None:
        some = slice(start, start + step)
        grams = np.ascontiguousarray(moments.grams[order[some]].T)
        origins = np.ascontiguousarray(shift[:, some])
        solutions.put(some, solve(grams, origins, moments.n[order[some]]))
        table[:, some] = grams

    list(ordered_map(solve_some, range(0, len(order), step), source.threads))
    if (redo := doubtful(solutions.error, solutions.n)).any():
        again = source.changed(stretch=1)
        again = again.within(lambda block: redo[levels.find(crossed_labels(block, names))])
        exact = again.reduce_blocks(lambda block: summarise(block, again, True)[0])
        where = levels.find(exact.levels.labels)
        grams = exact.grams.T.copy()
        solutions.put(where, solve(grams, exact.shift.T, exact.n))
        table = extend(table)
        table[:, where] = grams
        shift[:, where] = exact.shift.T
    swept = Swept(
        table=table,
        shift=shift,
        low=moments.low[order].T,
        high=moments.high[order].T,
        unit=layout.unit,
        order=layout.order,
        sums=None if coding.design.intercept else moments.grams[order, : coding.size + 1].T,
        mean_weights=moments.grams[order, 0] / moments.n[order] if log_weights else None,
        log_weights=log_weights[0].at(levels) if log_weights else None,
        dropped=dropped.at(levels) if moments.tally.dropped else None,
    )
    swept.erase_groups(np.flatnonzero(solutions.df_resid < 0))
    many = ManyResults(
        coding=coding,
        options=options,
        tally=moments.tally,
        estimates=[layout.estimates(solutions)],
        groups=levels,
        swept=swept,
    )
    return _corrected(many, swept, source) if coding.design.logarithm(0) else many


def _dropped(source: Source, block: Block, rows: Rows) -> LevelSums:
    """Each group's rows that have a gap."""
    lost: Any = slice(0)
    if rows.tally.dropped:
        lost = np.ones(block.size, bool) if rows.weights is None else source.weights_of(block) != 0
        lost[rows.block.offsets] = False
    columns = {name: block.labels[name][lost] for name in source.roles["by"]}
    labels = crossed_labels(replace(block, labels=columns), source.roles["by"])
    return LevelSums.counts(labels[labels.codes >= 0])


def _corrected(many: ManyResults, swept: Swept, source: Source) -> ManyResults:
    """With what turns each group's predicted logarithms into means."""
    logarithm = many.coding.design.logarithm(0)
    assert logarithm is not None

    def summarise(rows: Rows) -> Histogram:
        status = Status(rows.size)
        forecast = SweptForecast(many, rows, status)
        known = ~status.null
        return Histogram.of(logarithm.nats * forecast.residuals[known], forecast.codes[known])

    histogram = source.reduce(summarise, extended=isinstance(swept.table, DoubleDouble))
    corrections, se = np.divide(histogram.corrections(len(many)), logarithm.nats)
    return replace(many, swept=replace(swept, corrections=corrections, corrections_se=se))
