"""A penalised regression, in standard units so that no test of convergence depends on the data's.

The objective is (Σ w r² + ridge·Σ fⱼ(sⱼβⱼ)²) / 2Σw + lasso·Σ fⱼ|sⱼβⱼ|, with weights of mean 1,
penalty factors f, and s the columns' spreads or 1.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import nan, sqrt

import numpy as np

from lineal.kernels.certificates import active_errors, duality_gap
from lineal.moments.moments import Moments
from lineal.numerics.double_double import Array, rounded
from lineal.solvers.solution import LinearPredictor, Solution, digits_of
from lineal.solvers.whitening import whiten

_UNBOUNDED = np.array([[-np.inf], [np.inf]])
GAP_TOLERANCE = 1e-6  # of the null objective; solvers aim far below it


@dataclass(slots=True)
class Constraints:
    """What shapes a penalty, but for its size. Vectors run over the slopes."""

    intercept: bool
    standardize: bool = True
    factors: Array | None = None
    bounds: Array | None = None  # the lower ones, then the upper
    scales: Array | None = None  # s, if it is given rather than standardised


class Problem(ABC):
    """`beta` is in standard units, and `slopes` are in the data's.

    `shape` has four rows over the slopes, in standard units: the weights of the lasso and of the
    ridge (l1 and l2), and the lower and upper bounds.
    """

    null_mse: float  # the mean square of the response
    most_examined = 10_000  # active columns up to which their Gram matrix is inverted

    def __init__(self, moments: Moments, response: int, constraints: Constraints) -> None:
        self.moments = moments
        self.constraints = constraints
        self.size = moments.size - 1
        self.column = moments.size + response
        self.used = np.arange(1, moments.size + 1)
        self.used[-1] = self.column
        spreads = moments.spreads(constraints.intercept)[self.used]
        self.varies = spreads > 0
        self.constant = ~self.varies[:-1]
        self.spreads = spreads + ~self.varies  # in the scaling's units
        scales = self.spreads / moments.unit[self.used]
        self.per_beta = scales[-1] / scales[:-1]
        cost = np.ones(self.size) if constraints.standardize else 1 / scales[:-1]
        cost *= 1.0 if constraints.scales is None else constraints.scales
        factors = 1.0 if constraints.factors is None else constraints.factors
        bounds = constraints.bounds
        self.shape = np.empty((4, self.size))
        self.shape[0] = factors * cost / scales[-1]
        self.shape[1] = factors * cost * cost
        bounds = _UNBOUNDED if bounds is None else bounds / self.per_beta
        self.shape[2:] = np.where(self.constant, 0.0, bounds)

    @abstractmethod
    def solve(self, lassos: Array, ridges: Array) -> Array:
        """`beta` for each pair of penalties, with each ridge divided by n."""

    @abstractmethod
    def gradient(self, beta: Array) -> tuple[Array, float]:
        """The columns' mean products with the residuals, and the residuals' mean square."""

    @abstractmethod
    def gram(self, columns: Array) -> Array:
        """The mean products among some columns."""

    @property
    def start(self) -> Array:
        return np.minimum(np.maximum(self.shape[2], 0.0), self.shape[3])

    def is_smooth(self, lassos: Array) -> bool:
        return self.constraints.bounds is None and not lassos.any()

    def path(self, lassos: Array, ridges: Array) -> Array:
        """`slopes` for each pair of penalties, which should run from large to small."""
        return self.slopes(self.solve(np.array(lassos, np.float64), ridges / self.moments.n))

    def slopes(self, beta: Array) -> Array:
        slopes = beta * self.per_beta
        if (bounds := self.constraints.bounds) is None:
            return slopes
        # A slope at a bound must equal it exactly, whatever the change of units rounds to.
        slopes = np.where(beta <= self.shape[2], np.where(self.constant, 0, bounds[0]), slopes)
        slopes = np.where(beta >= self.shape[3], np.where(self.constant, 0, bounds[1]), slopes)
        return np.clip(slopes, *bounds)

    def levels(self, slopes: Array) -> Array:
        """The constant of each plane, in the moments' scaling."""
        drift = self.moments.drift * self.constraints.intercept
        return drift[self.column] - slopes @ drift[1 : self.size + 1]

    def intercepts(self, slopes: Array) -> Array:
        return self.levels(slopes) + self._offsets(slopes)

    def _offsets(self, slopes: Array) -> Array:
        shift = self.moments.scaling.shift
        return shift[self.column] - slopes @ shift[1 : self.size + 1]

    def largest_lasso(self, ridge: float = 0.0) -> float:
        """The least penalty that leaves no penalised slope free."""
        l1, _, lower, upper = self.shape
        beta = self.start
        if not l1.all():
            huge = 1e30 / l1[l1 > 0].min(initial=1)
            beta = self.solve(np.array([huge]), np.array([ridge / self.moments.n]))[0]
        gradient = self.gradient(beta)[0]
        movable = (l1 > 0) & np.where(gradient > 0, beta < upper, beta > lower)
        return float(np.max(np.abs(gradient[movable]) / l1[movable], initial=0.0)) or 1.0

    def gap(self, beta: Array, gradient: Array, mse: float, lasso: float, ridge: float) -> float:
        """The duality gap over the null objective."""
        return duality_gap(beta, gradient, self.shape, mse, lasso, ridge) / (self.null_mse or 1.0)

    def solution(self, lasso: float, ridge: float) -> Solution:
        moments = self.moments
        ridge = ridge / moments.n
        beta = self.solve(np.array([lasso], np.float64), np.array([ridge]))[0]
        gradient, mse = self.gradient(beta)
        gap = self.gap(beta, gradient, mse, lasso, ridge)
        if examined := self.examine(beta, mse, ridge):
            df, digits = examined
        else:
            df = nan if ridge else float(np.count_nonzero(beta))
            digits = min(max(digits_of(abs(gap)) - 3, 0), 10)
        solution = self.solution_at(beta, mse, df, digits)
        return replace(solution, converged=gap <= GAP_TOLERANCE, gap=max(gap, 0.0))

    def solution_at(self, beta: Array, mse: float, df: float, digits: float) -> Solution:
        moments = self.moments
        slopes = self.slopes(beta)
        shift = moments.scaling.shift
        shifted_coef = np.concatenate([[self.levels(slopes)], slopes])
        coef = shifted_coef.copy()
        coef[0] += self._offsets(slopes)
        unit = sqrt(moments.weight) * self.spreads[-1] / moments.unit[self.column]
        return Solution(
            coef=coef,
            se=np.full(moments.size, nan),
            predictor=LinearPredictor(
                shift[: moments.size], float(shift[self.column]), shifted_coef
            ),
            residual_norm=unit * sqrt(mse),
            total_norm=unit * sqrt(self.null_mse),
            explained_norm=unit * sqrt(max(self.null_mse - mse, 0)),
            parameters=min(df + self.constraints.intercept, moments.n),
            digits=digits,
            # From float64 moments, the residuals of a close fit are what is left of a subtraction.
            se_digits=digits_of(2.0**-52 * (1 + beta @ beta) / mse) if mse else 0.0,
        )

    def examine(self, beta: Array, mse: float, ridge: float) -> tuple[float, float] | None:
        """The slopes' effective degrees of freedom and correct digits, or None if too costly."""
        (active,) = ((beta != 0) & (self.shape[2] < beta) & (beta < self.shape[3])).nonzero()
        if len(active) > self.most_examined:
            return None
        if not len(active):
            return 0.0, 15.0
        penalty = ridge * self.shape[1, active]
        root = whiten(self.gram(active) + np.diag(penalty) if ridge else self.gram(active))
        if root is None:
            return float(len(active)), 0.0
        moments = self.moments
        squares = (rounded(moments.squares) * moments.scaling.growth)[self.used]
        noise = squares / (moments.weight * self.spreads**2)
        if moments.extended:  # refinement leaves only the rounding of the gradient
            noise = np.ones_like(noise)
        df, worst = active_errors(
            root.dot(root.T), beta[active], penalty, noise[active], noise[-1], mse / moments.n
        )
        error = 1e-14 + 2.0**-106 * worst if moments.extended else 2.0**-52 * sqrt(worst)
        return df, digits_of(error)
