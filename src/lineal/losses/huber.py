"""Huber's (1964) M-estimate. It solves Σ ψ(rᵢ/σ)·xᵢ = 0, where ψ(u) is u clipped at ±k, and σ is
median|r| / 0.6745 of the same residuals, as in R's MASS::rlm."""

from dataclasses import dataclass
from functools import partial
from math import sqrt

import numpy as np

from lineal.design.rows import Rows
from lineal.kernels.reweighting import Method
from lineal.language import mark, tr
from lineal.losses.held import hastened
from lineal.losses.regression import Regression
from lineal.losses.reweighting import ROUGH_TOLERANCE, TOLERANCE, irls
from lineal.losses.robust import Exact, RobustLoss, concluded, median_scale
from lineal.losses.squared import Minimum
from lineal.numerics.double_double import Array
from lineal.results.records import Errors
from lineal.results.result import FitResult
from lineal.solvers import losses
lazy from lineal.losses.scores import Scores, linearised


class Huber(RobustLoss):
    objective = "Σw·huber(r)"
    measure = mark("Huber loss")

    @property
    def title(self) -> str:
        return tr("Huber")

    def values(self, residuals: Array, weights: Array, scale: float) -> Array:
        sizes = np.abs(residuals) * np.sqrt(weights)
        inner = np.minimum(sizes, self.options.huber_k * scale)
        return inner * (2 * sizes - inner)

    def minimise(self, regression: Regression, near: FitResult | None = None) -> Minimum:
        psi = losses.Huber(self.options.huber_k)
        tolerance = ROUGH_TOLERANCE if near else TOLERANCE
        scale_of = partial(median_scale, regression, pinned=regression.start.singletons)
        first = near or regression.start
        close = hastened(
            regression, first, Method.HUBER, psi.corner, tolerance, repeated=bool(near)
        )
        if near and close and close.solution.converged:
            fit, scale = close, close.sigma
        else:
            fit, scale = irls(regression, psi, close or first, scale_of, tolerance)
        fit = concluded(regression, fit, scale)
        return MEstimate(regression, fit, psi) if scale else Exact(regression, fit)


@dataclass(frozen=True)
class MEstimate(Minimum):
    """A root of Σ √w·ψ(u)·x = 0, where u = √w·r / σ."""

    psi: losses.Huber | losses.Bisquare

    def errors(self) -> Errors:
        """σ²·K²·E[ψ²] / E[ψ′]² · (XᵀWX)⁻¹, with Huber's (1981) correction K, as in MASS."""
        fit = self.fit
        psi = self.psi

        def summarise(rows: Rows) -> Array:
            u = self.regression.residuals(fit, rows) / fit.sigma
            return np.array([np.square(u * psi.weight(u)).sum(), psi.slope(u).sum()])

        squares, inside = self.regression.without_singletons().reduce(summarise)
        n = fit.n - fit.singletons
        share = inside / n
        correction = 1 + (n - fit.df_resid) * (1 - share) / ((n - 1) * share)
        spread = fit.sigma * sqrt(squares / fit.df_resid) * correction / share
        if self.regression.source.counted:
            spread *= sqrt(fit.moments.weight / fit.n)
        return Errors.of(fit.solution, np.eye(fit.coding.size), spread, fit.df_resid)

    def scores(self) -> Scores:
        psi = self.psi
        return linearised(
            self.regression, self.fit, lambda u: u * psi.weight(u), psi.slope, psi.weight
        )
