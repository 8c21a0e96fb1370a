"""Quantile regression (Koenker and Bassett, 1978), which minimises Σ w·ρ(r), where ρ(r) is q·r
above zero and (q − 1)·r below. It holds the rows in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from lineal.design.rows import Rows
from lineal.errors import listing
from lineal.language import mark, tr
from lineal.losses.programme import Programme
from lineal.losses.regression import Regression
from lineal.losses.robust import Exact, RobustLoss, concluded, median_scale, without_noise
from lineal.losses.scores import Scores, bread_of, linearised
from lineal.losses.squared import Minimum
from lineal.numerics.double_double import Array
from lineal.numerics.groups import level_sums
from lineal.parts import Condition
from lineal.passes.memory import require_memory
from lineal.passes.threads import ordered_map
from lineal.results.effects import Factor
from lineal.results.records import Errors
from lineal.results.residuals import residuals
from lineal.results.result import FitResult
from lineal.solvers.losses import MAD_TO_SIGMA
from lineal.solvers.solution import kept_columns

_NORMAL = NormalDist()
_MANY_LEVELS = 30
_THREADED_CELLS = 20_000
_CACHED_ROWS = 4096


class Quantile(RobustLoss):
    objective = "Σw·ρ(r)"
    divisor = "Σw"
    measure = mark("check loss")
    r2_kind = "pseudo"
    aims_at_mean = False
    assumes_equal_variance = False

    @property
    def title(self) -> str:
        if self.options.quantiles:
            quantiles = listing([f"{q:g}" for q in self.options.quantiles])
            return tr("quantiles {quantiles}", quantiles=quantiles)
        return tr("quantile {quantile:g}", quantile=self.options.quantile)

    @property
    def needs(self) -> Mapping[Condition, str]:
        reason = mark(
            "its linear programme holds every row in one machine's memory. Try loss='huber'"
        )
        return {**super().needs, Condition.ONE_MACHINE: reason}

    def values(self, residuals: Array, weights: Array, scale: float) -> Array:
        return weights * residuals * self.null_scores(residuals, scale)

    @property
    def aim(self) -> float:
        return self.options.quantile

    def null_scores(self, deviations: Array, spread: float) -> Array:
        return self.aim - (deviations < 0)

    def curvature(self, spread: float) -> float:
        return _NORMAL.pdf(0) / spread

    def minimise(self, regression: Regression, near: FitResult | None = None) -> Minimum:
        start = regression.start
        q = self.options.quantile
        advice = tr("loss='huber' and loss='mm' stream.")
        require_memory(20.0 * start.n * (start.coding.size + 4), tr("A quantile fit"), advice)
        programme = Programme.of(regression)
        coordinates, optimal = programme.solve(q)
        fit = programme.result(coordinates, optimal)
        if removed := start.moments.removed:  # each effect goes through a row
            scale = median_scale(regression, fit, removed.rank + 1)
        elif regression.source.weights is None:
            sizes = programme.unit * np.abs(programme.residuals(coordinates))
            scale = float(np.median(sizes)) / MAD_TO_SIGMA
        else:
            scale = median_scale(regression, fit)
        if scale * MAD_TO_SIGMA <= 10 * regression.rounding(fit) + programme.precision:
            return Exact(regression, concluded(regression, fit, 0.0))
        fit = concluded(regression, fit, scale)
        fit = fit if near else replace(fit, solution=without_noise(regression, fit.solution))
        return QuantileMinimum(regression, fit, programme, coordinates)

    def r2(self, regression: Regression, fit: FitResult, scale: float) -> float:
        """Koenker and Machado's (1999): the share of the check loss that the slopes remove."""
        q = self.options.quantile

        def collect(rows: Rows) -> list[Array]:
            own = residuals(fit, fit.transformed(rows))
            return [np.array([rows.response(), own, rows.weighted(np.ones(rows.size))])]

        y, own, weights = np.hstack(regression.reduce(collect))
        if fit.intercept:
            weighted = None if regression.source.weights is None else weights
            y -= np.quantile(y, q, method="inverted_cdf", weights=weighted)
        loss, null_loss = (self.values(r, weights, scale).sum() for r in (own, y))
        return max(float(1 - loss / null_loss), 0.0)


def _with_effects(scores: Scores, factor: Factor) -> Scores:
    """Two things matter where levels have few rows. The row that an effect goes through has the
    score that balances its level. And the effect of a level of m rows stays at its last row
    throughout a tail t < 1/m, where the loss bends by only m·t, and on one side of two."""
    q = scores.fit.options.quantile

    def summarise(given: Rows) -> Array:
        rows = scores.fit.transformed(given)
        values = scores.values(rows)
        columns = (np.ones(rows.size), values, values == 0)
        return np.array([np.bincount(factor.codes(rows), x, len(factor.levels)) for x in columns])

    counts, totals, on_plane = scores.regression.reduce(summarise)
    balance = -totals / np.maximum(on_plane, 1)

    def balanced(rows: Rows) -> Array:
        values = scores.values(rows)
        return np.where(values == 0, balance[factor.codes(rows)], values)

    bend = np.minimum(2 * counts[counts > 1] * min(q, 1 - q), 1).mean()
    assert scores.bread is not None
    return replace(scores, values=balanced, bread=scores.bread / bend)


def bandwidth(q: float, n: int) -> float:
    """Hall and Sheather's (1988), halved until it fits on both sides of the quantile."""
    x = _NORMAL.inv_cdf(q)
    shape = 1.5 * _NORMAL.pdf(x) ** 2 / (2 * x * x + 1)
    width = (_NORMAL.inv_cdf(0.975) ** 2 * shape / n) ** (1 / 3)
    while not width < min(q, 1 - q):
        width /= 2
    return width


@dataclass(frozen=True)
class QuantileMinimum(Minimum):
    """The bread is (Σ fᵢzᵢzᵢᵀ)⁻¹. Each row's density f is taken from the fits to a quantile on
    either side, as by Hendricks and Koenker (1992) and quantreg's se="nid"."""

    programme: Programme
    coordinates: Array

    def errors(self) -> Errors:
        fit = self.fit
        if fit.transformation:
            return self._errors_with_effects()
        q = fit.options.quantile
        z = self.programme.z
        roots = np.sqrt(self._densities())[:, None]
        starts = range(0, len(z), _CACHED_ROWS)
        pieces = (z[k : k + _CACHED_ROWS] * roots[k : k + _CACHED_ROWS] for k in starts)
        bread, flat = bread_of(self._padded(sum(piece.T @ piece for piece in pieces)))
        meat = q * (1 - q) * bread @ self._padded(z.T @ z) @ bread
        errors = Errors.of(fit.solution, meat, self.programme.unit, fit.df_resid)
        cause = mark("the quantiles on either side coincide there")
        return errors.without_directions(fit.solution, flat, cause)

    def _errors_with_effects(self) -> Errors:
        """An effect that rests on few rows stays put between nearby quantiles, which would leave
        intervals that cover 50% to 90%. So these are the kernel's sandwich. Where the first factor
        has many levels, the scores are summed within each, since they cancel there."""
        scores = self.scores()
        assert self.fit.effects is not None
        factor = self.fit.effects.factors[0]
        levels = factor.shared_levels

        def summarise(z: Array, values: Array, rows: Rows) -> Array:
            if levels < _MANY_LEVELS:
                return (z.T * values**2) @ z
            return level_sums(factor.codes(rows), len(factor.levels), [z], values)

        total = scores.reduce(summarise)
        meat = total if levels < _MANY_LEVELS else total.T @ total * (levels / (levels - 1))
        df = self.fit.df_resid if levels < _MANY_LEVELS else levels - 1
        return scores.errors(meat, df)

    def scores(self) -> Scores:
        """These must not take the quantiles on either side to be linear too, so the density is
        that of the residuals near zero (Powell, 1991; Parente and Santos Silva, 2016)."""
        fit = self.fit
        q = fit.options.quantile
        on_plane = 1e-9 + 10 * self.regression.rounding(fit) / fit.sigma
        width = bandwidth(q, fit.n - fit.singletons)
        near = self._deviation(on_plane) * (_NORMAL.inv_cdf(q + width) - _NORMAL.inv_cdf(q - width))
        scores = linearised(
            self.regression,
            fit,
            score=lambda u: (q - (u < 0)) * (np.abs(u) > on_plane),
            slope=lambda u: (np.abs(u) < near) / (2 * near),
            weight=np.ones_like,
            precisions=False,
        )
        return _with_effects(scores, fit.effects.factors[0]) if fit.effects else scores

    def _deviation(self, on_plane: float) -> float:
        """The median absolute deviation of the residuals off the plane, in units of σ. It is about
        their own median, which in a tail is far from zero."""
        fit = self.fit
        unit = fit.sigma / np.sqrt(fit.moments.weight / fit.n)
        parts = self.regression.reduce(lambda rows: [residuals(fit, fit.transformed(rows)) / unit])
        u = np.concatenate(parts)
        u = u[np.abs(u) > on_plane]
        return float(np.median(np.abs(u - np.median(u)))) or MAD_TO_SIGMA

    def _densities(self) -> Array:
        programme = self.programme
        q = self.fit.options.quantile
        width = bandwidth(q, self.fit.n)

        def solve(side: float) -> Array:
            return programme.solve(side, self.coordinates)[0]

        threads = self.regression.source.threads if programme.z.size > _THREADED_CELLS else 1
        lower, upper = ordered_map(solve, (q - width, q + width), threads)
        gaps = programme.z @ (upper - lower)
        apart = gaps > 1e-8 * np.median(np.abs(programme.residuals(self.coordinates)))
        return np.divide(2 * width, gaps, out=np.zeros(len(gaps)), where=apart)

    def _padded(self, matrix: Any) -> Array:
        """With zeros for the aliased columns."""
        kept = kept_columns(self.fit.solution)
        full = np.zeros((self.fit.coding.size,) * 2)
        full[np.ix_(kept, kept)] = matrix
        return full
