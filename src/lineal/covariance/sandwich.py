"""What the sandwich estimators share. They differ in the meat, which estimates the variance of the
summed scores. As in fixest, singletons of absorbed factors count in no small-sample factor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lineal.covariance.classical import Covariance
from lineal.design.rows import Rows
from lineal.language import mark
from lineal.losses.scores import Scores
from lineal.losses.squared import Loss, Minimum
from lineal.numerics.double_double import Array
from lineal.parts import Condition
from lineal.results.records import NO_VARIANCE, Errors
from lineal.results.residuals import UNIT_LEVERAGE, whitened
from lineal.results.result import FitResult

UNSHRUNK = {
    Condition.NO_SHRINKAGE: mark("a penalised or bounded fit is biased, and has no standard errors")
}


@dataclass(frozen=True)
class Meat:
    matrix: Array
    df: float | None = None  # or the fit's residual degrees of freedom
    facts: dict[str, Any] = field(default_factory=dict)  # further fields of the errors
    pinned: Array | None = None  # the projection on the rows of leverage 1
    factor: Callable[[FitResult], float] = lambda _: 1.0  # for a small sample


class Sandwich(Covariance):
    needs_rows = True
    takes_counts = False

    @property
    def needs(self) -> Mapping[Condition, str]:
        return UNSHRUNK

    @property
    def uses_leverage(self) -> bool:
        """If not, its meat depends on the scores alone, and so follows any linear map of them."""
        return False

    def meat(self, scores: Scores) -> Meat:
        raise NotImplementedError

    def errors(self, loss: Loss, minimum: Minimum) -> Errors:
        scores = minimum.scores()
        return self.around(self.meat(scores), scores, minimum.fit)

    def around(self, meat: Meat, scores: Scores, fit: FitResult) -> Errors:
        df = fit.df_resid if meat.df is None else meat.df
        errors = scores.errors(meat.matrix * meat.factor(fit), df, **meat.facts)
        errors = errors.without_directions(fit.solution, meat.pinned, mark("a row has leverage 1"))
        return without_noise(errors, fit)


def without_noise(errors: Errors, fit: FitResult) -> Errors:
    """Null where the rows leave nothing to measure a variance by."""
    if fit.df_resid <= 0:
        return replace(errors, se=np.full(len(errors.se), np.nan))
    if fit.exact:
        return errors
    # Rounding leaves a variance of either sign where there is none.
    size = errors.se
    if np.isnan(size).any():
        size = np.fmax(size, Errors.of(fit.solution, -errors.meat, errors.scale, 1).se)
    classical = fit.solution.se
    if fit.robust:
        classical = Errors.of(fit.solution, np.eye(fit.coding.size), fit.sigma, 1).se
    vanishing = size < np.sqrt(NO_VARIANCE) * classical
    cause = (
        mark("the terms fit each cluster's own mean")
        if errors.clusters
        else mark("its rows fit exactly")
    )
    errors = errors.without(vanishing, cause)
    negative = np.isnan(errors.se) & ~np.isnan(size) & ~vanishing
    return errors.without(negative, mark("the two-way variance is negative"))


def pinned_directions(fit: FitResult, rows: Rows, leverages: Array) -> Array:
    """The projection on the rows of leverage 1, whose residuals say nothing of their variance."""
    if not len(alone := np.flatnonzero(leverages > UNIT_LEVERAGE)):
        return np.zeros(())
    z = whitened(fit, rows.take(alone))
    z /= np.linalg.norm(z, axis=1)[:, None]
    return z.T @ z
