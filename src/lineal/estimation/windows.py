"""Least squares, ridge and HC errors for all rolling or expanding windows at once, by the sweep."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from lineal.covariance.white import White
from lineal.design.coding import Coding
from lineal.design.rows import Tally
from lineal.design.source import WHOLE, Source
from lineal.estimation.sweep import CHUNK_CELLS, Layout, doubtful
from lineal.kernels.many import RUNNING_ROWS
from lineal.language import tr
from lineal.moments.many import window_moments
from lineal.moments.sufficient import no_rows
from lineal.numerics.double_double import Array, Real, concatenate, cumulative, extend, rounded
from lineal.passes.memory import require_memory
from lineal.passes.threads import ordered_map
from lineal.results.many import Estimates
from lineal.solvers.many import Solutions
from lineal.solvers.many_variants import white_errors, with_ridge
from lineal.specification import Specification
from lineal.tables.arrays import joined
from lineal.tables.base import Block

_EXPANDING_RUN = 256
_TILE = 256  # windows, and rows, whose residuals are found together

Fitted = tuple[list[Estimates], Array, Tally]  # for each response; and each window's last row


def span(end: int, window: int | str) -> Array:
    """The positions of a window's rows."""
    return np.arange(end + 1 - window if isinstance(window, int) else 0, end + 1)


def counts(usable: Array, window: int | str) -> Array:
    """Of the usable rows in each window; zero for one that is not yet full."""
    n = np.cumsum(usable)
    if isinstance(window, int):
        n[window:] -= n[:-window].copy()
        n[: window - 1] = 0
    return n


def sweeps(spec: Specification) -> bool:
    options = spec.options
    if spec.loss.needs_rows or spec.transform.needs_rows or spec.loss.design.several:
        return False
    if not spec.at_most_elastic_net:
        return False
    if not spec.penalised:
        return spec.ordinary or isinstance(spec.covariance, White)
    others = (options.lasso, options.bounds is not None, options.penalty_factor is not None)
    return not (spec.penalty.tuned or any(others))


def swept(source: Source, coding: Coding, spec: Specification, window: int | str) -> Fitted:
    """A window that it must leave to the general route has an infinite error."""
    layout = Layout(source, coding)
    columns, weights, numbers, tally = _in_order(layout)
    if isinstance(window, int) and window > len(numbers):
        return [Estimates.blank(coding.size, np.zeros(len(numbers)))], numbers, tally
    windows = (_Windows if spec.ordinary else _Variants)(layout, spec, columns, weights, window)
    if windows.window:
        list(ordered_map(windows.roll, windows.starts, source.threads))
    else:
        windows.expand()
    return [layout.estimates(windows.solutions)], numbers, tally


class _Windows:
    """Works through the rows in chunks of whole runs, each run as long as the window."""

    def __init__(
        self,
        layout: Layout,
        spec: Specification,
        columns: list[Real],
        weights: Array | None,
        window: int | str,
    ) -> None:
        self.layout = layout
        self.spec = spec
        self.columns = columns
        self.weights = weights
        self.window = window if isinstance(window, int) else 0
        self.size = len(columns) + 1
        self.count = len(columns[0])
        self.length = self.window or _EXPANDING_RUN
        require_memory(100.0 * self.size**2 * self.length, tr("So long a window"))
        self.centred = layout.coding.design.intercept
        self.n = counts(np.ones(self.count, bool) if weights is None else weights > 0, window)
        self.solutions = Solutions.empty(self.size - 1, self.count)
        self.solve = layout.solver(min(self.length, RUNNING_ROWS))
        self.step = max(2 * CHUNK_CELLS // (self.size**2 * self.length), 1) * self.length
        self.starts = range(0, self.count, self.step)

    def roll(self, start: int) -> None:
        self._finish(start, *self._moments(start, False))
        if len(again := self._doubtful(start)):
            self._finish(start, *self._moments(start, True), again)

    def expand(self) -> None:
        for extended in (False, True):
            carried: Real = extend(np.zeros((self.size * (self.size + 1) // 2, 1)))
            wanted = (start for start in self.starts if not extended or len(self._doubtful(start)))
            for start in range(0, max(wanted, default=-1) + 1, self.step):
                grams, shift = self._moments(start, extended)
                totals = cumulative(concatenate([carried, grams[..., -1]], 1))
                grams = grams + (totals if extended else rounded(totals))[:, :-1, None]
                carried = totals[:, -1:]
                self._finish(start, grams, shift, self._doubtful(start) if extended else None)

    def _doubtful(self, start: int) -> Array:
        rows = slice(start, start + self.step)
        return np.flatnonzero(doubtful(self.solutions.error[rows], self.n[rows]))

    def _runs(self, start: int, stop: int, extended: bool) -> tuple[Real, Array | None]:
        """Columns × runs × rows, and their weights. Rows outside the table have none."""
        index = np.arange(start, start - (start - stop) // self.length * self.length)
        inside = start >= 0 and index[-1] < self.count
        rows = slice(start, stop) if inside else np.clip(index, 0, self.count - 1)
        block: Real = np.empty((self.size, len(index)))
        block = extend(block) if extended else block
        block[0] = 1.0
        for j, column in enumerate(self.columns, 1):
            block[j] = column[rows] if extended else rounded(column)[rows]
        weights = None if self.weights is None else self.weights[rows]
        if not inside:
            weights = (index >= 0) * (index < self.count) * (1.0 if weights is None else weights)
        weights = None if weights is None else weights.reshape(-1, self.length)
        return block.reshape((self.size, -1, self.length)), weights

    def _moments(self, start: int, extended: bool) -> tuple[Real, Array]:
        """Each window is shifted by a row that it holds: the first of its run, or of the table."""
        stop = min(start + self.step, self.count)
        block, weights = self._runs(start - self.window, stop, extended)
        before = block[:, :-1] if self.window else None
        both: tuple[Array | None, Array | None] = (None, weights)
        if self.window:
            block = block[:, 1:]
            both = both if weights is None else (weights[:-1], weights[1:])
            shift = rounded(block)[..., 0] * self.centred
        else:
            first = [0.0, *(rounded(column)[0] * self.centred for column in self.columns)]
            shift = np.outer(first, np.ones(block.shape[1]))
        shift[0] = 0.0
        return window_moments(before, block, both, shift, extended), shift

    def _finish(self, start: int, grams: Real, shift: Array, only: Array | None = None) -> None:
        stop = min(start + self.step, self.count)
        which = slice(stop - start) if only is None else only
        where = slice(start, stop) if only is None else start + only
        table = grams.reshape((len(grams), -1))[:, which]
        table = np.ascontiguousarray(table) if only is None else table.copy()
        shift = np.ascontiguousarray(np.repeat(shift, self.length, 1)[:, which])
        self.solutions.put(where, self._solved(start, table, shift, self.n[where]))

    def _solved(self, start: int, table: Real, shift: Array, n: Array) -> Solutions:
        return self.solve(table, shift, n)


class _Variants(_Windows):
    """With a ridge, or with HC errors. It takes no second pass in extended precision."""

    def _doubtful(self, start: int) -> Array:
        return np.zeros(0, np.intp)

    @np.errstate(all="ignore")
    def _solved(self, start: int, table: Any, shift: Array, n: Array) -> Solutions:
        options = self.spec.options
        if isinstance(self.spec.covariance, White):
            fits = self.solve(table, shift, n)
            self._add_white_errors(fits, start, table, shift, self.spec.covariance.power)
            fits.se *= np.sqrt(n / fits.df_resid) if options.cov == "HC1" else 1.0
            special = (np.isnan(fits.se) > np.isnan(fits.coef)).any(0)
        else:
            units = self.layout.unit[1:-1]
            ridge = options.ridge * units ** (0 if options.standardize else 2)
            solve = partial(self.solve, shift=shift, n=n)
            # Dependent columns may mean that a window lacks a reference level, and has another.
            plain = solve(table.copy()) if self.layout.coding.position else None
            fits = with_ridge(solve, table, n, ridge, options.standardize, self.centred)
            special = np.isnan(fits.sigma)
            if plain:
                special |= doubtful(plain.error, n) | (plain.df_resid < 0)
        fits.error = np.where((special | doubtful(fits.error, n)) & (n > 0), np.inf, fits.error)
        fits.error[n == 0] = 0.0
        fits.df_resid[n == 0] = -1
        return fits

    def _add_white_errors(
        self, fits: Solutions, start: int, table: Array, shift: Array, power: int
    ) -> None:
        count = len(fits.n)
        for run in range(0, count, self.length):  # whose windows share a shift
            stop = min(run + self.length, count)
            for first in range(run, stop, _TILE):
                some = slice(first, min(first + _TILE, stop))
                pieces = self._pieces(start + np.arange(count)[some], shift[:, run])
                se = white_errors(table[:, some], shift[:, run], pieces, power, fits.se[:, some])
                fits.se[:, some] = np.where(np.isnan(fits.coef[:, some]), np.nan, se)

    def _pieces(self, ends: Array, shift: Array) -> Iterator[tuple[Array, Array]]:
        """The shifted rows of the windows with these ends, and their weights in each window."""
        window = self.window or self.count
        for first in range(max(ends[0] + 1 - window, 0), ends[-1] + 1, _TILE):
            rows = np.arange(first, min(first + _TILE, ends[-1] + 1))
            columns = np.array(
                [np.ones(len(rows)), *(rounded(each[rows]) for each in self.columns)]
            )
            weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
            if rows[-1] > ends[0] or first <= ends[-1] - window:
                weights = weights * ((rows <= ends[:, None]) & (rows > ends[:, None] - window))
            yield columns - shift[:, None], weights


def _in_order(layout: Layout) -> tuple[list[Real], Array | None, Array, Tally]:
    """Every row of the table. One that is unusable has no weight, and the values of a neighbour."""
    source = layout.source.changed(stretch=WHOLE)

    def collect(block: Block) -> list[Any]:
        size = 40.0 * (block.start + block.size) * (layout.coding.size + 2)
        require_memory(size, tr("A fit for each window"))
        rows = source.rows(block, extended=source.design.derived is not None)
        columns = layout.columns(rows)
        return [(columns, rows.weights, rows.block.positions, block.row_numbers, rows.tally)]

    parts, weights, positions, numbers, tallies = zip(*source.reduce_blocks(collect), strict=True)
    columns = [
        each[0] if len(each) == 1 else concatenate(each) for each in zip(*parts, strict=True)
    ]
    used = joined(positions)
    every = joined(numbers)
    weight = joined(weights)
    tally = sum(tallies, Tally())
    if not len(used):
        raise no_rows(tally)
    if len(used) == len(every):
        return columns, weight, every, tally
    spread = np.zeros(len(every))
    spread[used] = 1.0 if weight is None else weight
    neighbour = np.maximum(np.searchsorted(used, np.arange(len(every)), "right") - 1, 0)
    return [column[neighbour] for column in columns], spread, every, tally
