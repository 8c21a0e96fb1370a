"""Least squares and ridge: minimise Σ w r² + Σ penaltyⱼ βⱼ², in the precision of the moments.

The normal equations (XᵀWX + diag(penalty))β = XᵀWy are solved by Cholesky's method. The moments
must be complete, with their factors coded. Dependent columns need extended precision.
"""

from math import inf, nan, sqrt

import numpy as np

from lineal.kernels.normal_equations import coefficients, estimates, sensitivities, worst_error
from lineal.moments.moments import Moments
from lineal.numerics.double_double import (
    Array,
    DoubleDouble,
    Real,
    optional,
    rounded,
    words,
    zeros_like,
)
from lineal.solvers.solution import Dependencies, LinearPredictor, Solution, digits_of
from lineal.solvers.whitening import (
    ALIAS_TOLERANCE,
    inverse_from,
    uncentred_norms,
    whiten,
    whiten_extended,
)

ROUNDOFF = 2.0**-53
EXTENDED_ROUNDOFF = 2.0**-102
EXACT_FIT = 1e-30  # of the total sum of squares
_CANCELLATION = 1e3  # above this, predictions are formed in extended precision
_MOST_DIGITS = 15.0
_SHARING_COLUMNS = 4
_CACHED_CELLS = 1 << 16
_MARGIN = 2.5  # on the estimated error, for the tail of its distribution


def least_squares(
    moments: Moments, intercept: bool, penalty: Array | None = None
) -> list[Solution] | None:
    """A solution for each response, or None if float64 moments cannot decide the rank.

    `penalty` is in the units of the moments' scaling; an infinite one holds its coefficient at 0.
    """
    system = NormalEquations(moments, intercept, penalty)
    if not system.factor():
        return None
    return list(map(system.solve, range(system.size, len(moments.low))))


class NormalEquations:
    """Everything here is in the moments' scaling, but for what `solve` returns."""

    def __init__(self, moments: Moments, intercept: bool, penalty: Array | None) -> None:
        self.moments = moments
        self.intercept = intercept
        self.penalty = penalty
        self.size = size = len(moments.low) - moments.responses
        self.squares = rounded(moments.gram).diagonal()
        unit = moments.scaling.unit
        self.extended = unit is not None
        shift = moments.scaling.shift
        self.offsets = np.ascontiguousarray((shift if unit is None else shift * unit)[:size])
        self._gram = words(moments.gram)
        self.dependencies: Dependencies | None = None
        removed = moments.removed
        self.n = moments.n - removed.rank if removed else moments.n
        self.absorbed_norms = (removed.whole * moments.unit)[:size] if removed else None

    def factor(self) -> bool:
        """Find the rank and the root of the inverse. False means that float64 is not enough."""
        size = self.size
        penalty = self.penalty
        matrix = self.moments.gram[:size, :size]
        usable = self.moments.plainly_safe
        if usable and self.intercept and penalty is None and isinstance(matrix, np.ndarray):
            self.rank = size
            full = whiten(matrix) if size <= self.n else None
            return full is not None and self._adopt(full, matrix)
        if not self.moments.safe:
            return False
        out = self.squares[:size] == 0
        out[0] = not self.intercept
        if penalty is not None:
            out |= np.isinf(penalty)
            self.penalty = penalty = np.where(out, 0.0, penalty)
            matrix = matrix + np.diag(penalty)
        order = self.moments.order
        kept = np.flatnonzero(~out) if order is None else order[~out[order]]
        inner = np.ix_(kept, kept)
        root = zeros_like(matrix, (size, size))
        self.rank = len(kept)
        if isinstance(matrix, DoubleDouble):
            limit = (self.n, ALIAS_TOLERANCE) if penalty is None else (size, 1e-16)
            norms = self._norms(matrix)[kept]
            root[inner], aliased = whiten_extended(matrix[inner], self.offsets[kept], norms, *limit)
            out[kept[aliased]] = True
            self.rank -= int(aliased.sum())
        elif (penalty is None and len(kept) > self.n) or (part := whiten(matrix[inner])) is None:
            return False
        else:
            root[inner] = part
        out[0] = False
        columns = np.flatnonzero(out)
        vectors = rounded(root)[:, columns]
        root[:, columns] = 0.0
        decided = self._adopt(root)
        if len(columns) and penalty is None:
            self.dependencies = self._dependencies(columns, vectors)
        return decided

    def _norms(self, matrix: Real) -> Array:
        norms = uncentred_norms(rounded(matrix), self.offsets)
        if self.absorbed_norms is None or self.penalty is not None:
            return norms
        return np.hypot(norms, self.absorbed_norms)

    def _adopt(self, root: Real, gram: Array | None = None) -> bool:
        """Derive what the standard errors and the error estimate need from the whitener."""
        self.root = root
        self._words = words(root)
        self.noise = self.squares * self.moments.scaling.growth
        self.column_noise = self.noise[: self.size]
        if self.penalty is not None:
            self.column_noise += self.penalty
        self.squared_inverse = inverse_from(rounded(root), gram)
        self._sensitivity = np.empty((2, self.size))
        self.variances, exposure = self._sensitivity
        self.inflation, remoteness = sensitivities(
            *self._words, self.offsets, self.noise, self.squared_inverse, self._sensitivity
        )
        if self.moments.uncoded is not None:
            np.minimum(exposure, self._exposure_by_level(), out=exposure)
        remoteness *= self.squares[0]
        if self.absorbed_norms is not None:
            remoteness += self.variances.dot(self.absorbed_norms**2)
        return self.extended or has_full_rank(self.inflation, remoteness * self.size)

    def _exposure_by_level(self) -> Array:
        """A level's sums run over its own rows alone, so a factor's levels share about one column's
        error among them. The plain sums, whose errors fall on the reference level, are small."""
        numeric = np.isfinite(self.moments.low)
        noise = self.column_noise.copy()
        sums = rounded(self.moments.gram)[0][numeric][1:]
        squares = self.squares[numeric][1:]
        noise[0] *= np.nanmax(sums * (sums / squares) / self.squares[0], initial=0.1)
        own = noise * numeric[: self.size]
        shared = noise - own
        bands = np.array_split(self.squared_inverse, 1 + self.size**2 // _CACHED_CELLS)
        worst = np.concatenate([(band * shared).max(1, initial=0) for band in bands])
        return self.squared_inverse.dot(own) + _SHARING_COLUMNS * worst

    def _dependencies(self, columns: Array, vectors: Array) -> Dependencies:
        own = (columns, np.arange(len(columns)))
        vectors[own] += vectors[own] == 0
        vectors /= vectors[own]
        raw = vectors.copy()
        raw[0] -= self.offsets @ vectors
        norms = self._norms(self.moments.gram[: self.size, : self.size])
        # A column takes part if the rounding of the data could not have given it that share.
        slack = 2 * ALIAS_TOLERANCE * (norms @ np.abs(raw))
        members = np.abs(raw) > np.outer(np.sqrt(self.variances), slack)
        members[own] = False
        return Dependencies(columns, vectors * self.moments.unit[: self.size, None], members)

    def solve(self, column: int) -> Solution:
        """The fit of the response in this column of the moments."""
        size = self.size
        root = self.root
        scaling = self.moments.scaling
        theta = zeros_like(root, size)
        slopes, remainders = words(theta)
        refine = self.extended and self.inflation > _CANCELLATION**2
        penalty = optional(self.penalty)
        rss, tss, explained = coefficients(
            *self._gram, *self._words, column, penalty, refine, slopes, remainders
        )
        parameters = float(self.rank)
        if self.penalty is not None:
            parameters -= float(self.penalty[1:].dot(self.variances[1:]))
        unit = 1.0 if scaling.unit is None else float(scaling.unit[column])
        level = float(scaling.shift[column])
        df_resid = self.n - parameters
        if self.extended and (rss <= EXACT_FIT * tss or df_resid <= 0):
            rss = 0.0
        mse = max(rss, 0.0) / df_resid if df_resid > 1e-9 else nan
        estimated = np.empty((3, size))
        scale = estimates(
            slopes, remainders, self.offsets, level * unit, mse,
            self.noise, column, self._sensitivity, estimated,
        )  # fmt: skip
        digits, se_digits, cancelled = self._accuracy(column, slopes, estimated, rss, scale)
        coef = estimated[0]
        se = estimated[1]
        if type(theta) is DoubleDouble and type(root) is DoubleDouble:
            units = self.moments.unit[:size]
            theta = theta.scaled(units / unit)
            root = root.scaled(units[:, None])
            coef *= units / unit
            se *= units / unit
            if not (cancelled > _CANCELLATION**2 * tss or self.inflation > _CANCELLATION**2):
                theta = theta.hi
                root = root.hi
        if self.dependencies is not None:
            coef[self.dependencies.columns] = se[self.dependencies.columns] = nan
        return Solution(
            coef=coef,
            se=se,
            predictor=LinearPredictor(scaling.shift[:size], level, theta),
            residual_norm=sqrt(max(rss, 0.0)) / unit,
            total_norm=sqrt(max(tss, 0.0)) / unit,
            explained_norm=sqrt(explained) / unit,
            parameters=parameters,
            digits=digits,
            se_digits=se_digits,
            root=root,
            dependencies=self.dependencies,
        )

    def _accuracy(
        self, column: int, theta: Array, estimated: Array, rss: float, scale: float
    ) -> tuple[float, float, float]:
        """Cautious digits of the coefficients and of their errors, and the size of what cancels.
        To the rounding of the moments it adds that of the columns themselves."""
        if not scale:
            return _MOST_DIGITS, _MOST_DIGITS, 0.0
        size = self.size
        moments = self.moments
        roundoff = EXTENDED_ROUNDOFF if self.extended else ROUNDOFF
        errors = estimated[2]
        se_error = (scale / rss if rss > 0 else 0.0 if self.extended else inf) + self.inflation
        removed = moments.removed
        if removed and removed.slack is not None:
            # What is left of the factors is orthogonal to the rest, so its effect is second order.
            slack = removed.slack * moments.unit
            left = float(np.abs(theta).dot(slack[:size]) + slack[column])
            errors += (np.sqrt(self.squared_inverse).dot(slack[:size]) * left / roundoff) ** 2
            se_error += self.variances.dot(slack[:size] ** 2) * size / roundoff
            se_error += left**2 / rss / roundoff if rss > 0 else 0
        if moments.scaling.derived is not None:  # each value of such a column was itself rounded
            norms = uncentred_norms(rounded(moments.gram), moments.scaling.shift * moments.unit)
            rounding = 4 * moments.scaling.derived * norms**2
            if removed and removed.rounding is not None:
                rounding += 4 * (removed.rounding * moments.unit) ** 2
            of_x = rounding[:size]
            extra = float(np.square(theta).dot(of_x) + rounding[column])
            errors += self.variances * extra + max(rss, 0) * self.squared_inverse.dot(of_x)
            se_error += sqrt(self.variances.dot(of_x)) + (sqrt(extra / rss) if rss > 0 else 0)
            scale += extra
        if self.extended and not rss:  # in an exact fit, what is only roundoff is zero
            coef = estimated[0]
            vanishing = coef * coef <= errors * roundoff**2
            coef[vanishing] = errors[vanishing] = 0.0
        return *correct_digits(worst_error(estimated), se_error, roundoff), scale


def has_full_rank(inflation: float, remoteness: float) -> bool:
    """As far as float64 can tell. A column that varies only in its last bits is well conditioned
    once it is shifted, yet aliased, which its remoteness from zero shows."""
    return inflation < 1e14 and remoteness < 1e26


def correct_digits(error: float, se_error: float, roundoff: float) -> tuple[float, float]:
    """Of the coefficients and of their standard errors, from errors in units of roundoff."""
    return digits_of(_MARGIN * roundoff * error), digits_of(roundoff * se_error)
