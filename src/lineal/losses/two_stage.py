"""Two-stage least squares, which minimises the part of the residuals that the instruments explain.
Its scores are the structural residuals times the projected regressors."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from lineal.design.coding import Coding
from lineal.design.design import FormulaDesign, MatrixDesign
from lineal.design.rows import Rows
from lineal.errors import TooFewRows, listing
from lineal.language import mark, tr, tr_count
from lineal.losses.precision import accurately
from lineal.losses.regression import Regression
from lineal.losses.scores import Scores
from lineal.losses.squared import Loss, Minimum
from lineal.moments.moments import Moments
from lineal.numerics.double_double import Array, DoubleDouble, rounded
from lineal.parts import Condition
from lineal.results.result import FitResult
from lineal.solvers.solution import LinearPredictor, Solution
from lineal.solvers.two_stage import Equation, Imprecise, System


class TwoStage(Loss):
    needs_rows = True  # a result keeps the moments of its terms, not those of the instruments

    @property
    def title(self) -> str:
        return tr("two-stage least squares")

    @property
    def needs(self) -> Mapping[Condition, str]:
        return {
            Condition.ONE_LOSS: mark("both stages are least squares"),
            Condition.ONE_PENALTY: mark("a penalty or a search would bring back a bias"),
            Condition.NO_SHRINKAGE: mark(
                "shrinkage would bring back a bias. For a curve, use ns()"
            ),
        }

    @property
    def denies(self) -> Collection[Condition]:
        return [Condition.ONE_LOSS]

    def minimise(self, regression: Regression, near: FitResult | None = None) -> Minimum:
        """`regression` is that of y on all the terms and the instruments."""
        coding = _structural(regression.stats.coding)
        design = coding.design
        assert isinstance(design, FormulaDesign)
        exogenous = int((coding.terms < len(design.terms) - design.endogenous).sum())
        if exogenous == coding.size:
            raise TooFewRows(
                tr("The instrumented term has one level, so there is nothing to estimate.")
            )
        systems = []

        def solve(moments: Moments) -> list[Solution] | None:
            systems.append(system := System(moments, design.intercept, exogenous, coding.size))
            try:
                equations = [system.structural, system.naive, *system.first_stages]
                equations += [] if near else [system.control_function]
            except Imprecise:
                return None
            return [each.solution for each in equations]

        stats = accurately(regression.stats, solve)[0]
        system = systems[-1]
        _require_identified(system, coding)
        start = replace(
            regression.start, moments=stats.moments, transformation=stats.transformation
        )
        projected = Projected.of(
            replace(regression, stats=stats, fits=[start]), system, system.structural
        )
        ranges = stats.tally.ranges or {}
        fit = replace(
            projected.fit,
            coding=coding,
            moments=replace(system.naive.moments, order=coding.order),
            tally=replace(
                stats.tally, ranges={n: ranges[n] for n in ranges if n in design.inner_columns}
            ),
            transformation=stats.transformation.of_columns(system.naive.columns.like),
        )
        return replace(projected, fit=fit)


def _structural(coding: Coding) -> Coding:
    """Without the instruments, whose columns come last."""
    assert isinstance(coding.design, FormulaDesign) and coding.design.structural
    design = coding.design.structural
    keys = [node.key for node in design.factors]
    weights = {key: coding.level_weights[key] for key in keys if key in coding.level_weights}
    return Coding(design, {key: coding.levels[key] for key in keys}, weights)


def _require_identified(system: System, coding: Coding) -> None:
    estimable = np.isfinite(system.naive.solution.coef)
    wanted = [coding.names[j] for j in system.endogenous if estimable[j]]
    if system.excluded < max(len(wanted), 1):
        raise TooFewRows(
            tr_count(
                "Each instrumented column needs an instrument that varies apart from the other "
                "terms, but there is {n} for {columns}.",
                "Each instrumented column needs an instrument that varies apart from the other "
                "terms, but there are {n} for {columns}.",
                system.excluded,
                columns=tr_count("{n:,} column", "{n:,} columns", len(system.endogenous)),
            )
        )
    lost = np.flatnonzero(estimable & np.isnan(system.structural.solution.coef))
    if len(lost):
        names = listing([coding.names[j] for j in lost])
        raise TooFewRows(
            tr("The instruments say nothing of {names} that the other terms do not.", names=names)
        )


@dataclass(frozen=True)
class Projected(Minimum):
    """One of a system's equations. The fit of its `regression` makes that equation's whitened
    columns out of the rows as they are read, so every kind of error serves it unchanged."""

    system: System
    own: FitResult  # in the equation's own columns, which have no names
    share: float  # of y in the residuals, or 0 in a first stage

    @classmethod
    def of(cls, regression: Regression, system: System, equation: Equation) -> Projected:
        start = regression.start
        solution = equation.solution
        unit = system.moments.unit
        root = equation.root(system.count).scaled(unit[:, None])[:-1]
        residual = equation.residual(system.count).scaled(unit / equation.moments.unit[-1])
        extended = isinstance(solution.predictor.slopes, DoubleDouble)
        shift = system.moments.scaling.shift
        slopes = -residual[:-1] if extended else -residual.hi[:-1]
        wide = replace(
            solution,
            predictor=LinearPredictor(shift[:-1], float(shift[-1]), slopes),
            root=root if extended else root.hi,
        )
        width = equation.moments.size - 1
        own = replace(
            start,
            coding=Coding(MatrixDesign(width, None, system.intercept), {}),
            solution=solution,
            moments=equation.moments,
        )
        regression = replace(regression, fits=[replace(start, solution=wide)])
        return cls(regression, own, system, own, float(residual.hi[-1]))

    @property
    def basis(self) -> FitResult:
        return self.own

    def scores(self) -> Scores:
        wide = self.regression.start
        predictor = wide.solution.predictor
        scale = wide.solution.residual_norm / np.sqrt(wide.moments.weight) or 1.0

        def values(rows: Rows) -> Array:
            fitted = wide.columns.times(rows, predictor.shift, predictor.slopes)
            residuals = self.share * (rows.response() - predictor.level) - fitted
            return rows.weighted(rounded(residuals) / scale)

        return Scores(self.regression, wide, values, scale, estimate=self.own.solution)
