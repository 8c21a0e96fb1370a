"""The problem that a loss is given: rows, their transform and a penalty."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import add
from typing import Any

import numpy as np

from lineal.design.rows import Rows
from lineal.design.source import Merge, Source
from lineal.losses.precision import accurately
from lineal.moments.moments import Moments, Scaling
from lineal.moments.sufficient import SufficientStatistics
from lineal.numerics.double_double import Array, rounded
from lineal.penalties.none import Penalty
from lineal.results.result import FitResult
from lineal.solvers.solution import LinearPredictor
from lineal.tables.base import Block
from lineal.transforms.identity import Transform
lazy from lineal.passes.replay import Replay
lazy from lineal.results.residuals import residuals

_ROUNDING = 3e-16


@dataclass(slots=True)
class Regression:
    stats: SufficientStatistics
    transform: Transform
    penalty: Penalty
    fits: list[FitResult]  # by least squares with that penalty, one for each response
    held: dict[Any, Array] = field(default_factory=dict, init=False)  # see held.py
    _latest: tuple[FitResult, dict[tuple[int, int], Array]] | None = field(default=None, init=False)

    @classmethod
    def solved(
        cls,
        stats: SufficientStatistics,
        transform: Transform,
        penalty: Penalty,
        basis: Moments | None = None,
    ) -> Regression:
        """`basis` is as in `Penalty.solve`."""
        stats, solutions = accurately(stats, lambda moments: penalty.solve(moments, basis))
        strength = penalty.strength
        fits = [
            FitResult(
                coding=stats.coding,
                options=penalty.options,
                solution=solution,
                moments=stats.moments,
                response=response,
                tally=stats.tally,
                transformation=stats.transformation,
                penalty=strength,
            )
            for response, solution in enumerate(solutions)
        ]
        return cls(stats, transform, penalty, fits)

    @property
    def start(self) -> FitResult:
        """Where a loss starts from. It sees one response at a time."""
        return self.fits[0]

    @property
    def source(self) -> Source:
        return self.stats.source

    def under(self, penalty: Penalty) -> Regression:
        other = self.solved(self.stats, self.transform, penalty)
        if other.stats is self.stats:
            other.held = self.held
        return other

    def changed(self, change: Callable[[Rows], Rows]) -> Regression:
        """Of other values, or other rows, in the same columns."""
        stats = self.transform.summarise(self.source.adjusted(change), self.stats.coding)
        again = self.solved(stats, self.transform, self.penalty)
        return replace(again, fits=[again.fits[fit.response] for fit in self.fits])

    def without_singletons(self) -> Regression:
        """For a pass over the residuals, since theirs are zero whatever the noise."""
        start = self.start
        if not (start.effects and start.singletons and start.df_resid > 0):
            return self
        source = self.source.adjusted(start.effects.without_singletons)
        return replace(self, stats=replace(self.stats, source=source))

    def reweighted(
        self, weigh: Callable[[Rows], Array], scaling: Scaling | None = None
    ) -> Regression:
        """With each row's weight multiplied by `weigh`, which sees it before the transform."""

        def reweigh(rows: Rows) -> Rows:
            return replace(rows, weights=rows.weighted(weigh(rows)))

        source = self.source.adjusted(reweigh)
        stats = self.transform.summarise(source, self.stats.coding, scaling or self.stats.scaling)
        return self.solved(stats, self.transform, self.penalty, self.stats.moments)

    def rebased(self, fit: FitResult) -> FitResult:
        """The same fit, in this regression's transformed columns and scaling."""
        if not fit.transformation:
            return fit
        predictor = fit.solution.predictor
        learned = fit.transformation.rebased(
            self.stats.transformation, rounded(predictor.slopes)[1:]
        )
        return replace(
            fit.with_predictor(moved(predictor, self.start.solution.predictor)),
            transformation=learned,
        )

    def partialled(self, fit: FitResult, weigh: Callable[[Rows], Array]) -> FitResult:
        """The same fit, with the transform learned under other weights."""
        if not fit.transformation:
            return fit
        learned = self.reweighted(weigh).stats.transformation
        slopes = rounded(fit.solution.predictor.slopes)[1:]
        return replace(fit, transformation=fit.transformation.rebased(learned, slopes))

    def reduce(self, function: Callable[[Rows], Any], merge: Merge = add) -> Any:
        """A pass over the rows as they are before the transform."""
        return self.source.reduce(function, merge, self.stats.moments.extended)

    def residuals(self, fit: FitResult, rows: Rows) -> Array:
        """Of such rows, and of equal variance if the weights are precisions."""
        values = residuals(fit, fit.transformed(rows))
        return values if self.source.counted else rows.root_weighted(values)

    def absolute_residuals(self, fit: FitResult) -> Replay:
        """Those of rows in memory are kept for `absolute_residuals_of`, which saves a product."""
        source = self.source
        extended = self.stats.moments.extended
        known: dict[tuple[int, int], Array] = {}
        self._latest = fit, known

        def sizes(block: Block) -> Array:
            rows = source.rows(block, extended)
            values = np.abs(self.residuals(fit, rows))
            if source.table.in_memory and not source.table.distributed:
                known[block.start, rows.size] = values
            return values

        return source.replay(sizes)

    def absolute_residuals_of(self, fit: FitResult, rows: Rows) -> Array:
        """Of a whole block's rows."""
        latest, known = self._latest or (None, {})
        values = known.get((rows.block.start, rows.size)) if latest is fit else None
        return np.abs(self.residuals(fit, rows)) if values is None else values

    def rounding(self, fit: FitResult) -> float:
        """A residual this small may be due to the rounding of the data alone."""
        moments = self.start.moments
        predictor = fit.solution.predictor
        slopes = np.abs(rounded(predictor.slopes))
        extents = np.abs(predictor.shift) + (moments.spreads(True) / moments.unit)[: moments.size]
        size = (abs(predictor.level) + slopes[0] + slopes @ extents) * np.sqrt(moments.weight)
        if moments.removed:
            size += np.append(slopes, 1.0) @ moments.removed.whole[: moments.size + 1]
        return float(_ROUNDING * size / np.sqrt(moments.n) + 1e-30 * self.start.solution.total_norm)


def moved(predictor: LinearPredictor, scaling: LinearPredictor) -> LinearPredictor:
    """The same plane about the origin of another."""
    slopes = predictor.slopes.copy()
    slopes[0] = (
        slopes[0] + slopes.dot(scaling.shift - predictor.shift) + (predictor.level - scaling.level)
    )
    return LinearPredictor(scaling.shift, scaling.level, slopes)
