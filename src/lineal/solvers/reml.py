"""Variance components by restricted maximum likelihood (Patterson and Thompson, 1971).

The coefficients of the first columns are free. Each of the others is normal about zero, with a
variance that is σ² times its weight and its component's ratio. The ratios are found by the fixed
point of Fellner (1986) and Schall (1991), which needs only cross-products.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np

from lineal.numerics.double_double import Array
from lineal.solvers.whitening import whiten
lazy from lineal.solvers.scipy_linalg import lapack

_MANY_COLUMNS = 160
_LEAST = 1e-9  # of a ratio, times the number of rows
_MOST = 1e12
_START = 0.03
_POOLING = 1.0  # degrees of freedom that a pooled ratio borrows from the others of its kind
_TOLERANCE = 1e-8  # of the criterion's gradient
_POOLED_TOLERANCE = 0.02
_MOST_STEPS = 300
POOLED_STEPS = 12  # predictions settle long before the ratios do
_LONGEST_STEP = 3.0  # in the logarithm of a ratio


@dataclass(frozen=True)
class Components:
    """Each penalised column belongs to one."""

    of_column: Array
    weights: Array  # of each column
    diffuse: Array  # whether a component is all but unpenalised
    pools: Array  # each component's kind if it is pooled, and else −1


@dataclass(frozen=True)
class System:
    """Of a response with a sum of squares of 1, and with weights of mean 1."""

    gram: Array
    products: Array
    free: int  # columns
    apart: int  # the last so many columns are orthogonal to one another, as a factor's are
    n: int
    components: Components


class Posterior:
    """At some ratios. It is in units of each coefficient's prior spread, and of σ."""

    def __init__(self, system: System, ratios: Array) -> None:
        self.system = system
        self.ratios = ratios
        components = system.components
        spreads = np.sqrt(ratios[components.of_column] * components.weights)
        self.spreads = spreads = np.append(np.ones(system.free), spreads)
        dense = len(spreads) - system.apart
        products = system.products * spreads
        rows = system.gram[:dense] * spreads
        rows *= spreads[:dense, None]
        penalised = np.arange(system.free, dense)
        rows[penalised, penalised] += 1
        # The orthogonal columns are eliminated by formula, so that many levels cost little.
        self._pivots = 1 + (system.gram.diagonal() * spreads**2)[dense:]
        links = rows[:, dense:] / np.sqrt(self._pivots)
        self._inner = _root(rows[:, :dense] - links @ links.T if system.apart else rows)
        self._outer = _times_triangle(links.T / -np.sqrt(self._pivots)[:, None], self._inner)
        whitened = products[:dense] @ self._inner + products[dense:] @ self._outer
        own = products[dense:] / self._pivots
        self.mean = np.append(self._inner @ whitened, self._outer @ whitened + own)
        self.variances = np.append(_squares(self._inner), _squares(self._outer) + 1 / self._pivots)
        # The residuals' sum of squares, and the penalty.
        self.deviance = max(1 - whitened @ whitened - own @ products[dense:], 1e-14)
        df = max(system.n - system.free - components.diffuse.sum(), 1)
        self.noise = self.deviance / df
        determinant = np.log(self._pivots).sum() - 2 * np.log(self._inner.diagonal()).sum()
        self.criterion = df * log(self.deviance) + determinant

    @cached_property
    def root(self) -> Array:
        """Of the covariance."""
        dense = len(self._inner)
        root = np.zeros((len(self.mean),) * 2)
        root[:dense, :dense] = self._inner
        root[dense:, :dense] = self._outer
        np.fill_diagonal(root[dense:, dense:], self._pivots**-0.5)
        return root

    def covariance(self, columns: Array) -> Array:
        dense = len(self._inner)
        rows = (
            np.vstack([self._inner, self._outer])[columns]
            if dense <= columns.max()
            else self._inner[columns]
        )
        own = np.append(np.zeros(dense), 1 / self._pivots)[columns]
        return rows @ rows.T + np.diag(own)

    @property
    def edf(self) -> Array:
        """Each column's effective degrees of freedom."""
        edf = np.maximum(1 - self.variances, 0)
        edf[: self.system.free] = 1.0
        return edf

    @property
    def rss(self) -> float:
        shrunk = self.mean[self.system.free :]
        return max(self.deviance - shrunk @ shrunk, 0.0)

    @property
    def converged(self) -> bool:
        """Pooled ratios are not expected to."""
        changes, weights = self.step()
        settled = np.abs(changes) * weights < _POOLED_TOLERANCE
        return bool((settled | (self.system.components.pools >= 0)).all())

    def step(self) -> tuple[Array, Array]:
        """The change in each ratio's logarithm that the fixed point makes, and its weight."""
        system = self.system
        components = system.components
        ratios = self.ratios
        sizes = np.bincount(components.of_column, self.mean[system.free :] ** 2) / self.noise
        edf = np.bincount(components.of_column, self.edf[system.free :])
        if (pooled := components.pools >= 0).any():
            pools = components.pools[pooled]
            typical = np.bincount(pools, np.log(ratios[pooled]))[pools] / np.bincount(pools)[pools]
            sizes[pooled] += _POOLING * np.exp(typical) / ratios[pooled]
            edf[pooled] += _POOLING
        changes = np.log(np.maximum(sizes, 1e-300) / np.maximum(edf, 1e-300))
        changes = np.where(components.diffuse | (edf < 1e-12), 0.0, changes)
        return np.log(_bounded(ratios * np.exp(changes), system.n) / ratios), np.maximum(edf, sizes)


def estimated(system: System, start: Array | None = None, steps: int = POOLED_STEPS) -> Posterior:
    """`start` has the ratios to begin with, or NaN. A pooled system takes `steps` at most."""
    components = system.components
    ratios = np.full(len(components.pools), _START)
    ratios = ratios if start is None else np.where(np.isnan(start), ratios, start)
    posterior = Posterior(system, np.where(components.diffuse, _MOST / system.n, ratios))
    if not (components.pools >= 0).all():
        return _converged(posterior)
    for _ in range(steps):
        changes, weights = posterior.step()
        if not (np.abs(changes) * weights > _POOLED_TOLERANCE).any():
            break
        posterior = Posterior(system, posterior.ratios * np.exp(changes))
    return posterior


def _converged(posterior: Posterior) -> Posterior:
    """The fixed point creeps, most of all towards zero, so each step is stretched by a secant."""
    system = posterior.system
    pooled = system.components.pools >= 0
    strides = np.ones(len(pooled))
    before = np.full(len(pooled), np.inf)
    for _ in range(_MOST_STEPS):
        changes, weights = posterior.step()
        # A ratio that is small but growing has far to go.
        if (np.maximum(np.abs(changes) * weights, changes * 1e-5) < _TOLERANCE).all():
            break
        left = np.divide(changes, before, out=np.zeros(len(changes)), where=before != 0)
        strides = np.where(pooled, 1.0, np.maximum(strides / (1 - left).clip(0.5), 1))
        stretched = (strides * changes).clip(-_LONGEST_STEP, _LONGEST_STEP)
        moves = np.where(np.abs(changes) > _LONGEST_STEP, changes, stretched)
        trial = Posterior(system, _bounded(posterior.ratios * np.exp(moves), system.n))
        if trial.criterion > posterior.criterion + 1e-6 and strides.max() > 1:
            strides = np.ones(len(pooled))
            trial = Posterior(system, posterior.ratios * np.exp(changes))
        before = changes
        posterior = trial
    return posterior


def _bounded(ratios: Array, n: int) -> Array:
    return ratios.clip(_LEAST / n, _MOST / n)


def _root(matrix: Array) -> Array:
    """Where penalties are all but gone, rounding may leave the matrix short of definite."""
    jitter = 1e-14
    while (root := (whiten if len(matrix) < _MANY_COLUMNS else _whiten_wide)(matrix)) is None:
        if jitter > 1:
            raise FloatingPointError("The cross-products are not finite.")  # untranslated
        matrix = matrix + np.diag(jitter * np.abs(matrix.diagonal()) + jitter)
        jitter *= 100
    return root


def _whiten_wide(matrix: Array) -> Array | None:
    """SciPy is slow to load, but has the inverse of a triangle, which is needed at every step."""
    lower, failed = lapack.dpotrf(matrix.T, lower=True)
    return None if failed else lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T


def _times_triangle(rows: Array, upper: Array) -> Array:
    """By halves, which spares most of the zeros."""
    half = len(upper) // 2
    if half < _MANY_COLUMNS or not len(rows):
        return rows @ upper
    return np.hstack([_times_triangle(rows[:, :half], upper[:half, :half]), rows @ upper[:, half:]])


def _squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)
