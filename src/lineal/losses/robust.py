"""What the losses that resist outliers share: their start, fill values, and their description."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace
from math import nan, sqrt
from typing import Any

import numpy as np

from lineal.design.rows import Rows
from lineal.errors import LinealError
from lineal.language import mark, tr
from lineal.losses.regression import Regression, moved
from lineal.losses.squared import Loss, Minimum
from lineal.losses.taming import Taming, typical_deviation
from lineal.numerics.double_double import Array, rounded
from lineal.parts import Condition
from lineal.passes.threads import serial_blas
from lineal.results.records import Errors, Robust
from lineal.results.residuals import residuals
from lineal.results.result import FitResult
from lineal.solvers.losses import EFFICIENT, MAD_TO_SIGMA
from lineal.solvers.solution import Solution
lazy from lineal.losses.scores import Scores

_NEGLIGIBLE = 1e-10  # of the response's typical deviation: what a term of rounding noise adds
_CONSISTENCY = 1.207617  # E[ψ(r)/r] / E[ψ′(r)] for the bisquare at the normal


class Exact(Minimum):
    """Most rows lie on the plane, so nothing is left to measure an error by."""

    def errors(self) -> Errors:
        return Errors.of(self.fit.solution, np.eye(self.fit.coding.size), nan, self.fit.df_resid)

    def scores(self) -> Scores:
        return Scores(self.regression, self.fit, lambda rows: np.zeros(rows.size), nan)


class RobustLoss(Loss, ABC):
    needs_rows = True
    resistant = True
    iterates = True
    r2_kind = "robust"
    resists_leverage = False  # whether it sets aside outlying predictors too

    @property
    def needs(self) -> Mapping[Condition, str]:
        return {Condition.ONE_LOSS: mark("a fit minimises one loss")}

    @property
    def denies(self) -> Collection[Condition]:
        return [Condition.ONE_LOSS, Condition.SQUARED_LOSS]

    def fit(self, regression: Regression) -> Minimum:
        start = regression.start
        if not start.solution.total_norm or (start.df_resid <= 0 and not start.penalty):
            return Minimum(regression, replace(start, robust=Robust(0.0, 0)))
        with serial_blas():
            if taming := Taming.of(regression, self.resists_leverage):
                minimum = self._described(regression, regression.changed(taming))
                if self._sets_aside(regression, taming, minimum.fit):
                    return minimum
            return self._described(regression, regression)

    @abstractmethod
    def values(self, residuals: Array, weights: Array, scale: float) -> Array:
        """Each row's weighted loss, by which penalties are tuned."""

    @property
    def aim(self) -> float:
        """The quantile of the responses that a fit with no slopes is near."""
        return 0.5

    def null_scores(self, deviations: Array, spread: float) -> Array:
        """About the loss's derivative at that fit, which sets the largest penalty worth trying."""
        corner = self.options.huber_k * spread
        return deviations.clip(-corner, corner)

    def curvature(self, spread: float) -> float:
        """About its second derivative there, which a ridge penalty is set against."""
        return 1.0

    def r2(self, regression: Regression, fit: FitResult, scale: float) -> float:
        """Renaud and Victoria-Feser's (2010), as lmrob's: sums of squares under the bisquare's
        weights. If `scale` is no more than rounding, that leaves the rows on the plane."""
        predictor = fit.solution.predictor
        middle = fit.intercept * (predictor.level + float(rounded(predictor.slopes)[0]))
        first_levels = [np.zeros(1, int)] * len(fit.transformation.groupings)
        middle += np.sum(fit.transformation.offset(-1, first_levels))
        counted = regression.source.counted
        unit = scale * sqrt(1.0 if counted else fit.n / fit.moments.weight)

        def summarise(rows: Rows) -> Array:
            weights = EFFICIENT.weight(regression.residuals(fit, rows) / scale)
            weights = rows.weighted(weights) if counted else weights
            near = np.flatnonzero(weights)
            y = (rows.response()[near] - middle) / unit
            own = residuals(fit, fit.transformed(rows))[near] / unit
            return np.array([np.ones(len(y)), y, y * y, own * own]) @ weights[near]

        weight, total, square, unexplained = regression.reduce(summarise)
        spread = square - fit.intercept * total**2 / weight
        if not spread > 1e-12 * square + 1e-4 * weight:  # the rows that count have one response
            return nan
        return max(float((spread - unexplained) / (spread + unexplained * (_CONSISTENCY - 1))), 0.0)

    def _described(self, regression: Regression, tamed: Regression) -> Minimum:
        """The minimum on the `tamed` rows, with the figures that it has on the true ones."""
        if tamed.start.solution.residual_norm:
            minimum = self.minimise(tamed)
        else:
            minimum = Minimum(tamed, replace(tamed.start, robust=Robust(0.0, 0)))
        fit = minimum.fit
        unit = regression.start.solution.total_norm
        rounding = tamed.rounding(fit)

        def summarise(rows: Rows) -> Array:
            sizes = np.abs(regression.residuals(fit, rows))
            squares = np.square(sizes / unit)
            squares = rows.weighted(squares) if regression.source.counted else squares
            far = np.count_nonzero(sizes > 3 * max(fit.sigma, 40 * rounding))
            return np.array([far, squares.sum()])

        far, square = regression.reduce(summarise)
        solution = replace(
            fit.solution,
            residual_norm=unit * sqrt(square),
            total_norm=unit,
            explained_norm=unit * sqrt(max(1 - square, 0)),
        )
        fit = replace(fit, solution=solution, moments=regression.start.moments)
        r2 = self.r2(regression, fit, max(fit.sigma, 100 * rounding))
        return replace(minimum, fit=replace(fit, robust=Robust(fit.sigma, int(far), r2)))

    def _sets_aside(self, regression: Regression, taming: Taming, fit: FitResult) -> bool:
        """Whether each wild row is far from the plane, as it is and as it was tamed."""
        far = max(5, self.options.huber_k) * fit.sigma

        def summarise(rows: Rows) -> list[Any]:
            wild = rows.take(np.flatnonzero(taming.changes(rows)))
            true = regression.residuals(fit, wild)
            tamed = regression.residuals(fit, taming(wild))
            pinned = (np.abs(tamed) < 1e-6 * fit.sigma) & (np.abs(true) > 1e12 * fit.sigma)
            if pinned.any():
                where = wild.block.where(int(np.argmax(pinned)))
                raise LinealError(
                    tr(
                        "The fit goes through {where}, whose value is so large that it leaves no "
                        "digits for the others. If it marks a missing value, name it with the "
                        "option na.",
                        where=where,
                    )
                )
            alike = self.resists_leverage or (np.sign(true) == np.sign(tamed)).all()
            return [alike and (np.minimum(np.abs(true), np.abs(tamed)) > far).all()]

        return all(regression.reduce(summarise))


def concluded(regression: Regression, fit: FitResult, scale: float) -> FitResult:
    """The result of a robust loss, in the scaling of least squares, whose root its errors use."""
    start = regression.start
    solution = replace(
        fit.solution,
        predictor=moved(fit.solution.predictor, start.solution.predictor),
        root=start.solution.root,
        dependencies=start.solution.dependencies,
        se=np.full(start.coding.size, nan),
    )
    solution = solution if scale else without_noise(regression, solution)
    robust = Robust(scale, 0)
    return replace(start, solution=solution, transformation=fit.transformation, robust=robust)


def median_scale(regression: Regression, fit: FitResult, pinned: int = 0) -> float:
    """median|r| / 0.6745, which estimates σ at the normal. It leaves out the `pinned` smallest
    residuals, which the fit makes zero whatever the noise."""
    source = regression.source
    pinned = min(pinned, fit.n - 1)
    if not (source.counted and source.weights):
        middle = 0.5 + pinned / max(2 * (fit.n - 1), 1)
        sizes = regression.absolute_residuals(fit)
        return float(sizes.quantiles(fit.n, [middle])[0]) / MAD_TO_SIGMA

    def collect(rows: Rows) -> list[Array]:
        return [np.array([np.abs(regression.residuals(fit, rows)), rows.weights])]

    pairs = np.hstack(regression.reduce(collect))
    ordered, counts = pairs[:, np.argsort(pairs[0])[pinned:]]
    ends = [np.searchsorted(counts.cumsum(), counts.sum() / 2, side) for side in ("left", "right")]
    return float(ordered[ends].mean()) / MAD_TO_SIGMA


def without_noise(regression: Regression, solution: Solution) -> Solution:
    """With zero for each coefficient that is only rounding noise, as when a plane goes through
    tied rows."""
    start = regression.start
    moments = start.moments
    source = regression.source
    responses = source.replay(lambda block: source.rows(block).response())
    least = _NEGLIGIBLE * typical_deviation(responses, start.n)[1]
    spreads = (moments.spreads(start.intercept) / moments.unit)[: moments.size]
    predictor = solution.predictor
    coef = solution.coef.copy()
    slopes = predictor.slopes.copy()
    noise = np.flatnonzero(np.abs(coef[1:]) * spreads[1:] < least) + 1
    noise = noise[spreads[noise] > 0]
    coef[noise] = slopes[noise] = 0.0
    if start.intercept:
        offset = slopes.dot(predictor.shift) - predictor.level
        coef[0] = rounded(slopes[0] - offset)
        if abs(coef[0]) < least:
            coef[0] = 0.0
            slopes[0] = offset
    return replace(solution, coef=coef, predictor=replace(predictor, slopes=slopes))
