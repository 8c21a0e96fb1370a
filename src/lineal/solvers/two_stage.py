"""Two-stage least squares from the moments of [1 X D Z y], where D is endogenous.

With W = [1 X Z], the first stage is D̂ = W(WᵀW)⁻¹WᵀD and the second regresses y on [1 X D̂]. Every
regression here is among combinations of the same columns, so none needs a pass of its own.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lineal.moments.combined import Columns
from lineal.moments.moments import Moments
from lineal.numerics.double_double import Array, DoubleDouble, Real, extend
from lineal.solvers.least_squares import least_squares
from lineal.solvers.solution import Solution


class Imprecise(ArithmeticError):
    """The moments are in float64, and that cannot decide the rank."""


@dataclass(frozen=True)
class Equation:
    """A regression that has been solved. Its response is the last of its columns."""

    columns: Columns
    moments: Moments
    solution: Solution

    def scaled(self, values: Real) -> DoubleDouble:
        """A matrix with a row for each regressor, from the data's units to the moments'."""
        return extend(values).scaled(1 / self.moments.unit[:-1, None])

    def root(self, count: int) -> DoubleDouble:
        """Makes the whitened regressors from the `count` original columns."""
        assert self.solution.root is not None
        return self.columns.spread(self.scaled(self.solution.root), count)

    def residual(self, count: int) -> DoubleDouble:
        """Makes the residuals from the `count` original columns."""
        weights = extend(np.ones((len(self.columns.like), 1)))
        slopes = self.scaled(self.solution.predictor.slopes[:, None])
        weights[:-1] = -slopes.scaled(self.moments.unit[-1])
        return self.columns.spread(weights, count)[:, 0]


@dataclass(frozen=True)
class System:
    moments: Moments
    intercept: bool
    exogenous: int  # columns, with the ones
    size: int  # of [1 X D]

    @property
    def count(self) -> int:
        return len(self.moments.low)

    @property
    def endogenous(self) -> range:
        return range(self.exogenous, self.size)

    @property
    def instruments(self) -> Array:
        """The columns of W."""
        return np.r_[: self.exogenous, self.size : self.count - 1]

    def alone(self, column: int) -> DoubleDouble:
        return extend(np.eye(1, self.count, column)[0])

    def solved(self, like: Array, mixed: dict[int, DoubleDouble] | None = None) -> Equation:
        columns = Columns(like, mixed or {})
        moments = columns.moments(self.moments)
        if (solutions := least_squares(moments, self.intercept)) is None:
            raise Imprecise
        return Equation(columns, moments, solutions[0])

    def on_instruments(self, like: int, weights: DoubleDouble | None = None) -> Equation:
        """The regression on W of a column, or of a mixture that is `like` it."""
        mixed = {} if weights is None else {len(self.instruments): weights}
        return self.solved(np.append(self.instruments, like), mixed)

    @cached_property
    def first_stages(self) -> list[Equation]:
        return list(map(self.on_instruments, self.endogenous))

    @cached_property
    def fitted(self) -> dict[int, DoubleDouble]:
        """D̂, refined once so that any dependency among its columns is exact."""
        gram = extend(self.moments.gram)
        fitted = {}
        for column, stage in zip(self.endogenous, self.first_stages, strict=True):
            root = stage.root(self.count)
            residual = stage.residual(self.count)
            fitted[column] = (
                self.alone(column) - residual + root.dot(root.T.dot(gram.dot(residual)))
            )
        return fitted

    def second_stage(self, regressors: Array, response: int) -> Equation:
        """Its response has what the first stages leave taken out, which changes no coefficient,
        and makes its residuals those of the structural equation."""
        like = np.append(regressors, response)
        mixed = {k: self.fitted[j] for k, j in enumerate(regressors.tolist()) if j in self.fitted}
        rough = self.solved(like, mixed)
        slopes = rough.scaled(rough.solution.predictor.slopes[:, None])[:, 0]
        weights = self.alone(response)
        for place, fitted in mixed.items():
            left = self.alone(like[place]) - fitted
            weights -= left * slopes[place : place + 1].scaled(rough.moments.unit[-1])
        exact = self.solved(like, mixed | {len(regressors): weights})
        solution = replace(exact.solution, total_norm=rough.solution.total_norm)
        return replace(exact, solution=solution)

    @cached_property
    def structural(self) -> Equation:
        return self.second_stage(np.arange(self.size), self.count - 1)

    def partial_out_others(self, column: int) -> DoubleDouble:
        """Weights, of shape (count,), that make the residual of an endogenous `column` in its own
        two-stage regression on the other terms. They are its column of (X̂ᵀX̂)⁻¹, normalised."""
        assert self.structural.solution.root is not None
        root = self.structural.scaled(self.structural.solution.root)
        covariances = root.dot(root[column])
        weights = extend(np.zeros(self.count))
        weights[: self.size] = covariances / covariances[column : column + 1]
        return weights

    @cached_property
    def naive(self) -> Equation:
        """Least squares of y on [1 X D]."""
        return self.solved(np.r_[: self.size, self.count - 1])

    @cached_property
    def control_function(self) -> Equation:
        """That, with D̂ as well, which adds nothing if D is exogenous."""
        like = np.r_[: self.size, self.exogenous : self.size, self.count - 1]
        return self.solved(like, dict(enumerate(self.fitted.values(), self.size)))

    @property
    def excluded(self) -> int:
        """How many instruments are left once X has taken its share."""
        return int(np.isfinite(self.first_stages[0].solution.coef[self.exogenous :]).sum())
