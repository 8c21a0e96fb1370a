"""Least squares, which minimises Σw·r², and what every loss offers."""

from dataclasses import dataclass

import numpy as np

from lineal.design.rows import Rows
from lineal.language import mark
from lineal.losses.regression import Regression
from lineal.numerics.double_double import Array
from lineal.parts import Part
from lineal.results.records import Errors
from lineal.results.result import FitResult
lazy from lineal.losses.scores import Scores
lazy from lineal.results.residuals import residuals


@dataclass(frozen=True)
class Minimum:
    """A loss at its minimum, with what each kind of error asks of it."""

    regression: Regression
    fit: FitResult

    @property
    def basis(self) -> FitResult:
        """The fit whose moments the root whitens."""
        return self.regression.start

    def errors(self) -> Errors | None:
        """Those of the loss's own model. Least squares has them in its solution."""
        return None

    def scores(self) -> Scores:
        fit = self.fit
        scale = fit.solution.residual_norm / np.sqrt(fit.moments.weight)

        def values(rows: Rows) -> Array:
            return rows.weighted(residuals(fit, rows) / scale) if scale else np.zeros(rows.size)

        return Scores(self.regression, fit, values, scale or 1.0)


class Loss(Part):
    # How a summary speaks of it.
    objective = "Σw·r²"
    divisor = "2Σw"
    r2_kind = ""
    measure = mark("RMSE")  # of its cross-validation
    resistant = False  # to outliers, so that its residuals follow no normal theory
    assumes_equal_variance = True  # in its own errors
    aims_at_mean = True  # or at the middle of the responses, at least

    @property
    def title(self) -> str:
        return ""

    def check_width(self, columns: float) -> None:
        """Refuse more columns than it can take, before they are read."""

    def fit(self, regression: Regression) -> Minimum:
        """The minimum, with all that a summary says of it."""
        return self.minimise(regression)

    def minimise(self, regression: Regression, near: FitResult | None = None) -> Minimum:
        """`near` is a fit close to the one that is sought, such as that at the last penalty. It
        asks for speed rather than for the last digits."""
        return Minimum(regression, regression.start)
