"""Estimators with given penalties.

In their objectives r is a row's residual, w its `sample_weight`, and β the slopes.
`copy_X`, `max_iter`, `tol` and `random_state` are met at any value: X is never written to, nothing
is random, and the solvers run to the optimum. So are `solver`, `selection`, `precompute`,
`warm_start` and their like, which in scikit-learn choose only the way to that optimum.
"""

from dataclasses import field
from typing import Any, Self

import numpy as np
lazy from scipy.sparse import csr_matrix

from lineal.checks import checked, number
from lineal.language import mark, tr
from lineal.numerics.double_double import Array, rounded
from lineal.sklearn.base import Linear, Updatable, strength, with_parameters

mixing = number(mark("a number from 0 to 1"), lambda share: 0 <= share <= 1)


@with_parameters
class LinearRegression(Updatable):
    """Minimises Σw·r² on `n_jobs` threads. With `positive`, no slope is below zero.

    >>> lineal.sklearn.LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 5, 7]).coef_.round(2)
    array([2.])
    """

    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False

    @property
    def rank_(self) -> int:
        return round(float(np.ravel(self.model_.edf)[0])) - self.fit_intercept

    @property
    def singular_(self) -> Array:
        moments = next(self.model_.records()).moments
        if not moments.complete:
            raise AttributeError(tr("A wide fit has no singular_."))
        gram = moments.gram
        if self.fit_intercept:  # centre the columns
            gram = gram - gram[0][:, None] * (gram[0] / gram[0, 0])[None]
        unscaled = rounded(gram) / np.outer(moments.unit, moments.unit)
        values = np.linalg.eigvalsh(unscaled[1 : moments.size, 1 : moments.size])
        return np.sqrt(np.maximum(values[::-1], 0))[: moments.n]


@with_parameters
class Ridge(Updatable):
    """Minimises Σw·r² + alpha·‖β‖². `alpha` is one number, or one for each target.

    >>> lineal.sklearn.Ridge(alpha=5).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).coef_.round(2)
    array([1.])
    """

    alpha: Any = field(default=1.0, kw_only=False)
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    def _penalties(self, n: int, weight: float) -> tuple[Any, float]:
        return strength(self.alpha) * n / weight, 0.0


class Net(Linear):
    """What the lasso and the elastic net share, with a given penalty or a tuned one."""

    l1_ratio: Any = 1.0
    alpha: Any

    def _mixture(self) -> tuple[float, float]:
        return strength(self.alpha), checked("l1_ratio", self.l1_ratio, mixing)

    def _penalties(self, n: int, weight: float) -> tuple[float, float]:
        alpha, ratio = self._mixture()
        return n * alpha * (1 - ratio), alpha * ratio

    @property
    def dual_gap_(self) -> Any:
        gaps = [
            (fit.solution.gap or 0.0) * fit.solution.total_norm**2 / (2 * fit.moments.weight)
            for fit in self.model_.records()
        ]
        return gaps[0] if len(gaps) == 1 else np.array(gaps)

    @property
    def sparse_coef_(self) -> Any:
        return csr_matrix(np.atleast_2d(self.coef_))


@with_parameters
class Lasso(Net, Updatable):
    """Minimises Σw·r² / 2Σw + alpha·‖β‖₁ (Tibshirani, 1996).

    >>> lineal.sklearn.Lasso(alpha=0.5).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).coef_.round(2)
    array([1.6])
    """

    alpha: float = field(default=1.0, kw_only=False)
    fit_intercept: bool = True
    precompute: Any = False
    copy_X: bool = True
    max_iter: int = 1000
    tol: float = 1e-4
    warm_start: bool = False
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"


@with_parameters
class ElasticNet(Net, Updatable):
    """Minimises Σw·r² / 2Σw + alpha·(l1_ratio·‖β‖₁ + (1 − l1_ratio)·‖β‖² / 2).

    >>> model = lineal.sklearn.ElasticNet(l1_ratio=0.5).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.coef_.round(2)
    array([1.14])
    """

    alpha: float = field(default=1.0, kw_only=False)
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    precompute: Any = False
    copy_X: bool = True
    max_iter: int = 1000
    tol: float = 1e-4
    warm_start: bool = False
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"


@with_parameters
class HuberRegressor(Linear):
    """Minimises Σw·ρ(r) + alpha·‖β‖², where Huber's (1964) ρ is r² up to `epsilon` scales and
    linear beyond. The scale is median|r| / 0.6745, whereas scikit-learn fits it jointly.

    >>> model = lineal.sklearn.HuberRegressor(epsilon=1.35).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.coef_.round(2)
    array([2.])
    """

    epsilon: float = 1.35
    alpha: float = 0.0
    fit_intercept: bool = True
    max_iter: int = 100
    warm_start: bool = False
    tol: float = 1e-5
    _several_responses = False

    def _loss(self) -> dict[str, Any]:
        return {"loss": "huber", "huber_k": self.epsilon}

    def _penalties(self, n: int, weight: float) -> tuple[float, float]:
        return strength(self.alpha) * n / weight, 0.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y, weights = self._checked(X, y, sample_weight)
        self.scale_ = self._fit(x, y, weights).model_.sigma
        self.outliers_ = np.abs(y - x @ self.coef_ - self.intercept_) > self.epsilon * self.scale_
        return self


@with_parameters
class QuantileRegressor(Linear):
    """Minimises Σw·r·(quantile − [r < 0]) / Σw + alpha·‖β‖₁ (Koenker and Bassett, 1978).

    >>> model = lineal.sklearn.QuantileRegressor(alpha=0).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.coef_.round(2)
    array([2.])
    """

    quantile: float = 0.5
    alpha: float = 1.0
    fit_intercept: bool = True
    solver: str = "highs"
    solver_options: dict[str, Any] | None = None
    _several_responses = False

    def _loss(self) -> dict[str, Any]:
        return {"quantile": self.quantile}

    def _penalties(self, n: int, weight: float) -> tuple[float, float]:
        return 0.0, strength(self.alpha)
