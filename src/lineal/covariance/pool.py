"""One pass for the sandwiches of several regressions among the same columns.

Their residuals span only a few directions, so the meat of each is a linear map of one larger meat:
that of every whitened column times the residual in each of those directions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from lineal.covariance.sandwich import Meat, Sandwich
from lineal.design.rows import Rows
from lineal.design.source import LONG
from lineal.kernels.levels import add_level_products
from lineal.kernels.machine.signatures import OCTET
from lineal.losses.scores import Scores
from lineal.losses.two_stage import Projected
from lineal.numerics.double_double import Array, DoubleDouble, Real, concatenate, extend, rounded
from lineal.results.residuals import whitened
from lineal.solvers.two_stage import Equation

_SPANNED = 1e-22  # of a residual's sum of squares, if no more of it lies outside the directions


@dataclass(frozen=True)
class _Stacked(Scores):
    """Its `values` has a row for each direction."""

    directions: int = field(kw_only=True)

    @property
    def compound(self) -> bool:
        return True

    @property
    def width(self) -> int:
        return self.fit.coding.size * self.directions

    def of(self, rows: Rows) -> tuple[Array, Array]:
        products = self.values(rows)[:, None] * np.ascontiguousarray(whitened(self.fit, rows).T)
        return products.reshape(self.width, -1).T, np.ones(rows.size)

    @property
    def _padded(self) -> int:
        """The columns that a kernel sums for each direction, if it can take them as they are."""
        fit = self.fit
        return 0 if fit.extended or fit.columns.position else -(-fit.coding.size // OCTET) * OCTET

    def sums(self, rows: Rows, groupings: Sequence[tuple[Array, int]]) -> list[Array]:
        if not self._padded:
            return super().sums(rows, groupings)
        width = self._padded * self.directions
        return self.summed(rows, groupings, width, add_level_products)

    def whitened_sums(self, sums: Array) -> Array:
        if not self._padded:
            return sums
        assert self.fit.solution.root is not None
        root = rounded(self.fit.solution.root)
        by_direction = sums.reshape(-1, self._padded)[:, : len(root)]
        return (by_direction @ root).reshape(len(sums), -1)


class Pool:
    def __init__(
        self, minimum: Projected, sandwich: Sandwich, equations: Sequence[Equation]
    ) -> None:
        system = minimum.system
        self._gram = extend(system.moments.gram)
        self._count = system.count
        self._weight = system.moments.weight
        self._directions = extend(np.empty((system.count, 0)))
        for equation in equations:
            self._include(equation.residual(system.count))
        every = system.solved(np.arange(system.count))
        self._columns = every.root(system.count)
        scores = Projected.of(minimum.regression, system, every).scores()
        # Residuals of about 1 keep the products in range, whatever the unit of the weights.
        weights: Real = (
            (self._directions * np.sqrt(self._weight)).scaled(system.moments.unit[:, None]).T
        )
        weights = weights if system.moments.extended else rounded(weights)
        predictor = scores.fit.solution.predictor

        def values(rows: Rows) -> Array:
            centred = rows.response() - predictor.level
            each = (weights[k] for k in range(len(weights)))
            times = partial(scores.fit.columns.times, rows, predictor.shift)
            return rows.weighted(
                np.array([rounded(times(w[:-1]) + w[-1:] * centred) for w in each])
            )

        # Long blocks outweigh the merging of so wide a table of sums.
        stats = scores.regression.stats
        regression = replace(
            scores.regression, stats=replace(stats, source=stats.source.changed(stretch=LONG))
        )
        stacked = _Stacked(regression, scores.fit, values, 1.0, directions=len(weights))
        self._meat = sandwich.meat(stacked)

    def _include(self, residual: DoubleDouble) -> None:
        left = residual
        for _ in range(2):  # Gram and Schmidt's step, which is exact the second time
            left = left - self._directions.dot(self._directions.T.dot(self._gram.dot(left)))
        size, whole = (float(rounded(each.dot(self._gram.dot(each)))) for each in (left, residual))
        if size > _SPANNED * whole:
            more = left[:, None] / np.sqrt(size)
            self._directions = extend(concatenate([self._directions, more], 1))

    def meat(self, equation: Equation, scale: float, columns: DoubleDouble | None = None) -> Meat:
        """Of the equation's residuals over `scale`, times its whitened regressors or `columns`."""
        columns = equation.root(self._count) if columns is None else columns
        shares = self._directions.T.dot(self._gram.dot(equation.residual(self._count))).hi
        shares /= equation.moments.unit[-1] * np.sqrt(self._weight) * scale
        linear = np.kron(shares[:, None], self._columns.T.dot(self._gram.dot(columns)).hi)
        return replace(self._meat, matrix=linear.T @ self._meat.matrix @ linear)
