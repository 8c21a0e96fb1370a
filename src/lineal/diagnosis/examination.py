"""The least-squares fit that diagnostics describe, and what it says of each row."""

from dataclasses import dataclass, replace

import numpy as np

from lineal.design.coding import Coding
from lineal.design.rows import Rows
from lineal.design.source import Source
from lineal.errors import LinealError
from lineal.estimation.validation import Estimate
from lineal.language import tr
from lineal.losses.regression import Regression
from lineal.losses.scores import Scores
from lineal.losses.squared import Minimum
from lineal.losses.taming import Taming
from lineal.moments.sufficient import SufficientStatistics
from lineal.numerics.double_double import Array
from lineal.penalties.none import Penalty
from lineal.results.residuals import UNIT_LEVERAGE, leverage, residuals
from lineal.results.result import FitResult
from lineal.specification import Specification


@dataclass(slots=True)
class Influence:
    residual: Array
    scaled: Array  # times √weight, over σ
    leverage: Array
    studentized: Array  # with the σ of the other rows
    cook: Array


@dataclass(slots=True)
class Examination:
    """A least-squares fit, with its rows as they are after any transform."""

    regression: Regression

    @property
    def fit(self) -> FitResult:
        return self.regression.start

    @property
    def coding(self) -> Coding:
        return self.fit.columns

    @property
    def source(self) -> Source:
        return self.regression.stats.transformed

    @property
    def extended(self) -> bool:
        return self.fit.moments.extended

    def scores(self) -> Scores:
        return Minimum(self.regression, self.fit).scores()

    def influence(self, rows: Rows) -> Influence:
        """A row's studentised residual is e / (σ₍ᵢ₎·√(1 − h)) (Belsley, Kuh and Welsch, 1980),
        and Cook's (1977) distance is e²·h / (p·σ²·(1 − h)²), for leverage h and p parameters."""
        fit = self.fit
        residual = residuals(fit, rows)
        h = np.minimum(leverage(fit, rows), 1.0)
        room = np.where(h > UNIT_LEVERAGE, np.nan, 1 - h)
        scaled = rows.root_weighted(residual) / (fit.sigma or np.nan)
        square = scaled * scaled / room
        others = np.maximum(fit.df_resid - square, 0) / (max(fit.df_resid - 1, 0) or np.nan)
        return Influence(
            residual=residual,
            scaled=scaled,
            leverage=h,
            studentized=scaled / np.sqrt(room * others),
            cook=square * h / (room * fit.parameters),
        )


@np.errstate(all="ignore")
def examine(estimate: Estimate) -> Examination:
    """Of a robust fit, or one with a ridge or lasso: least squares on the same terms and rows."""
    fit = estimate.fit
    if not fit.moments.complete:
        message = tr("Diagnostics need fewer columns than rows. Judge a wide fit with test_size.")
        raise LinealError(message)
    spec = Specification.of_result(fit)
    transform = spec.transform
    unpenalised = Penalty(fit.options, transform.design)
    stats = SufficientStatistics(
        source=estimate.source,
        coding=fit.coding,
        moments=fit.moments,
        tally=fit.tally,
        scaling=(fit.moments.uncoded or fit.moments).scaling,
        transformation=fit.transformation,
    )
    if fit.solution.smooths:  # which is linear in the response, as least squares is
        return Examination(Regression(stats, transform, spec.penalty.on(fit.coding), [fit]))
    # A robust fit keeps effects of its own, and a swept group lacks the scaling of a pass.
    if (fit.robust and fit.transformation) or (fit.columns.position and not fit.moments.uncoded):
        stats = transform.summarise(estimate.source, fit.coding)
    elif fit.classical:
        return Examination(Regression(stats, transform, unpenalised, [replace(fit, errors=None)]))
    regression = Regression.solved(stats, transform, unpenalised)
    return Examination(replace(regression, fits=[regression.fits[fit.response]]))


def tamed(examined: Examination) -> Examination:
    """With any fill values moved in to where they leave the other rows their digits."""
    regression = examined.regression
    taming = Taming.of(regression, predictors=not examined.fit.transformation)
    return Examination(regression.changed(taming)) if taming else examined
