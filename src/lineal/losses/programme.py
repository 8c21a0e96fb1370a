"""A quantile fit as a programme in whitened coordinates, and its solution as a result.

Penalties become further rows. λ|β| is the check loss of two rows ±λ with a response of 0, and a
bound is a row whose loss is zero on one side and too steep to be worth paying on the other.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from lineal.design.rows import Rows
from lineal.losses.precision import accurately
from lineal.losses.regression import Regression
from lineal.moments.moments import Moments
from lineal.numerics.double_double import Array, rounded
from lineal.penalties.elastic_net import diagonal
from lineal.results.residuals import whitened
from lineal.results.result import FitResult
from lineal.solvers.least_squares import least_squares
from lineal.solvers.programmes import Dense, WithFactors
from lineal.solvers.quantile import interior_point, quantile_fit
from lineal.solvers.solution import Solution, kept_columns, predictor_at
from lineal.tables.arrays import joined

_INTERIOR_GAP = 1e-11  # where there is no vertex to move to


def weighted_rows(regression: Regression, basis: FitResult) -> tuple[Array, Array]:
    """w·z, without the aliased columns, and w·y."""
    kept = kept_columns(basis.solution)

    def collect(given: Rows) -> list[Any]:
        rows = basis.transformed(given)
        z = whitened(basis, rows)
        z = z if len(kept) == z.shape[1] else z[:, kept]
        return [
            (rows.weighted(z.T).T, rows.weighted(rows.response() - basis.solution.predictor.level))
        ]

    z, y = map(joined, zip(*regression.reduce(collect), strict=True))
    return z, y


@dataclass(frozen=True)
class Programme:
    regression: Regression
    basis: FitResult  # whose root whitens the columns
    z: Array
    y: Array
    unit: float  # of y
    costs: Array  # of each |β| and each β²/2, in the data's units

    @classmethod
    def of(cls, regression: Regression) -> Programme:
        basis = regression.start
        moments = basis.moments
        costs = np.zeros((2, moments.size))
        if strength := basis.penalty:
            constraints = regression.penalty.constraints
            units = moments.unit[: moments.size]
            costs[0] = diagonal(moments, constraints, strength.lasso * basis.n, 1) / units
            costs[1] = diagonal(moments, constraints, strength.ridge) / units**2
            spread = basis.solution.total_norm / np.sqrt(moments.weight)
            ridges = costs[0] ** 2 / moments.weight + costs[1] * spread

            def whiten(m: Moments) -> list[Solution] | None:
                """A ridge of the penalties' size keeps the basis at full rank."""
                return least_squares(m, basis.intercept, ridges * m.unit[: m.size] ** 2)

            stats, (solution,) = accurately(regression.stats, whiten)
            regression = replace(regression, stats=stats)
            basis = replace(basis, solution=solution, transformation=stats.transformation)
        z, y = weighted_rows(regression, basis)
        unit = np.abs(y).max() or 1.0
        costs[np.isinf(costs)] = 0.0  # of a constant column, which the basis holds at 0
        return cls(regression=regression, basis=basis, z=z, y=y / unit, unit=unit, costs=costs)

    @cached_property
    def _root(self) -> Array:
        assert self.basis.solution.root is not None
        return rounded(self.basis.solution.root)[:, kept_columns(self.basis.solution)]

    @cached_property
    def _bounds(self) -> Array:
        bounds = self.regression.penalty.constraints.bounds
        free = np.tile([[-np.inf], [np.inf]], self.basis.coding.size)
        return free if bounds is None else np.hstack([free[:, :1], bounds])

    @cached_property
    def _levels(self) -> tuple[Array, Array]:
        """Each row's codes in the absorbed factors, and its weight."""

        def collect(rows: Rows) -> list[Any]:
            codes = np.transpose(self.basis.transformation.locate(rows))
            return [(codes, rows.weighted(np.ones(rows.size)))]

        codes, weights = map(joined, zip(*self.regression.reduce(collect), strict=True))
        return codes.T, weights

    @property
    def _at_vertex(self) -> bool:
        bounded = self.regression.penalty.constraints.bounds is not None
        return not (self.basis.transformation or bounded or self.costs[1].any())

    @property
    def precision(self) -> float:
        """The size of a residual that should be zero."""
        return 0.0 if self._at_vertex else _INTERIOR_GAP * self.unit * np.abs(self.y).mean()

    def _columns(self, z: Array) -> Dense:
        root = self._root
        quadratic = (root.T * self.costs[1]) @ root * self.unit if self.costs[1].any() else None
        if not self.basis.transformation:
            return Dense(z, quadratic)
        codes, weights = self._levels
        starts = np.minimum(np.arange(len(z) + 1), len(weights))  # penalties' rows have no levels
        factors = [csr_array((weights, each, starts), (len(z), each.max() + 1)) for each in codes]
        # The levels take the place of the ones.
        return WithFactors(z[:, 1:], None if quadratic is None else quadratic[1:, 1:], factors)

    def solve(self, q: float, near: Array | None = None) -> tuple[Array, bool]:
        """The coordinates, then any effects; and whether they were shown to be optimal."""
        z = self.z
        y = self.y
        if len(charged := np.flatnonzero(self.costs[0])):
            rows = self.costs[0, charged, None] * self._root[charged]
            z = np.vstack([z, rows, -rows])
            y = np.pad(y, (0, 2 * len(rows)))
        if self._at_vertex:
            return quantile_fit(z, y, q, near)
        side, column = np.nonzero(np.isfinite(self._bounds) & self._root.any(1))
        bounds = self._bounds[side, column]
        moments = self.basis.moments
        spreads = (moments.spreads(self.basis.intercept) / moments.unit)[column]
        steepest = (
            moments.weight * spreads + self.costs[0, column] + self.costs[1, column] * abs(bounds)
        )
        z = np.vstack([z, 2 * steepest[:, None] * self._root[column]])
        quantiles = np.append(np.full(len(y), q), 1.0 - side)
        y = np.append(y, 2 * steepest * bounds / self.unit)
        return interior_point(self._columns(z), y, quantiles, _INTERIOR_GAP)

    def residuals(self, coordinates: Array) -> Array:
        if not self.basis.transformation:
            return self.y - self.z @ coordinates
        return self.y - self._columns(self.z).times(coordinates)

    def result(self, coordinates: Array, optimal: bool) -> FitResult:
        basis = self.basis
        learned = basis.transformation
        own = coordinates * self.unit
        if learned:
            slopes, effects = np.split(own, [self.z.shape[1] - 1])
            own = np.append(0.0, slopes)
            learned = learned.with_offsets(learned.offsets + effects)
        predictor = predictor_at(basis.solution, own)
        parameters = basis.solution.parameters
        if basis.penalty:  # exactly at a corner, where it is all but there
            noise = 1e-9 * np.abs(self._root).sum(1) * max(np.abs(own).max(), 1e-3 * self.unit)
            corners = np.where(np.abs(rounded(predictor.slopes)) <= noise, 0.0, np.nan)
            corners[self.costs[0] == 0] = np.nan
            for bound, sign in zip(self._bounds, (1, -1), strict=True):
                corners = np.where(
                    sign * (rounded(predictor.slopes) - bound) <= noise, bound, corners
                )
            held = ~np.isnan(corners)
            predictor.slopes[held] = corners[held]
            parameters = float(np.count_nonzero(~held & self._root.any(1)))
            if self.costs[1].any():  # the rows that it goes through (Li and Zhu, 2008)
                residuals = np.abs(self.residuals(coordinates))
                through = np.count_nonzero(residuals < 1e-7 * np.median(residuals))
                parameters = min(parameters, float(through or 1))
        coef = rounded(predictor.slopes).copy()
        coef[0] = rounded(
            predictor.slopes[0] + predictor.level - predictor.slopes.dot(predictor.shift)
        )
        solution = replace(
            basis.solution,
            coef=np.where(np.isnan(basis.solution.coef), np.nan, coef),
            predictor=predictor,
            parameters=parameters,
            converged=optimal,
            digits=min(basis.solution.digits, 10.0 if self._at_vertex else 7.0),
        )
        return self.regression.rebased(replace(basis, solution=solution, transformation=learned))
