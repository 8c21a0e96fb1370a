"""Least squares in which some terms have quadratic penalties, each sized by REML.

The other terms are fitted first, by the ordinary solver, which decides their rank and precision.
The penalised terms are then put in coordinates that make their penalties diagonal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from math import nan, sqrt

import numpy as np

from lineal.moments.moments import Moments, Removed, Scaling
from lineal.numerics.double_double import Array, dot, rounded, zeros_like
from lineal.solvers.least_squares import least_squares
from lineal.solvers.reml import Components, Posterior, System, estimated
from lineal.solvers.solution import (
    Dependencies,
    LinearPredictor,
    SmoothTerm,
    Solution,
    kept_columns,
    unshifted_root,
)

KINDS = ("line", "curve", "gaps", "levels", "twist", "interaction")
_MANY_LEVELS = 50  # which are worth eliminating by formula


@dataclass(frozen=True, slots=True)
class Component:
    """Independent coordinates whose variances are in fixed proportions."""

    kind: str
    basis: Array | None  # the term's columns × coordinates; None for the columns themselves
    weights: Array  # those proportions, which give the term a variance of about 1
    diffuse: bool = False


@dataclass(frozen=True, slots=True)
class Prior:
    """Of one term."""

    columns: slice
    components: Sequence[Component]
    pooled: bool
    has_units: bool  # it is multiplied by a column of numbers
    name: str

    @property
    def basis(self) -> Array | None:
        bases = [each.basis for each in self.components if each.basis is not None]
        return np.hstack(bases) if bases else None

    @property
    def width(self) -> int:
        return sum(len(each.weights) for each in self.components)


def mixed_model(
    moments: Moments, intercept: bool, priors: Sequence[Prior]
) -> list[Solution] | None:
    """A solution for each response, or None if the precision of the moments is not enough."""
    problem = Mixed.of(moments, intercept, priors)
    if problem is None:
        return None
    return [problem.solution(k, estimated(problem.system(k))) for k in range(moments.responses)]


class Mixed:
    def __init__(
        self, moments: Moments, priors: Sequence[Prior], fixed: Array, fits: list[Solution]
    ) -> None:
        self.moments = moments
        self.priors = priors
        self.fixed = fixed  # the columns with no penalty
        self.fits = fits  # to those alone
        assert fits[0].root is not None
        self._root = fits[0].root[:, kept_columns(fits[0])]
        self.free = self._root.shape[1]
        self._bases = [prior.basis for prior in priors]
        largest = self._largest_factor()
        self._apart = 0 if largest is None else priors[largest].width
        self.order = sorted(range(len(priors)), key=lambda k: k == largest)
        ends = accumulate((priors[k].width for k in self.order), initial=self.free)
        self.places = {k: slice(*pair) for k, pair in zip(self.order, pairwise(ends), strict=True)}
        self.size = self.free + sum(prior.width for prior in priors)
        self._scales = [self._scale(prior) for prior in priors]
        self._gram = self._transformed()

    @classmethod
    def of(cls, moments: Moments, intercept: bool, priors: Sequence[Prior]) -> Mixed | None:
        free = np.ones(len(moments.low), bool)
        for prior in priors:
            free[prior.columns] = False
        columns = np.flatnonzero(free)
        fits = least_squares(_restricted(moments, columns), intercept)
        return (fits and cls(moments, priors, columns[: -moments.responses], fits)) or None

    def _largest_factor(self) -> int | None:
        plain = [k for k, basis in enumerate(self._bases) if basis is None]
        if not plain or self.moments.removed:  # what absorbed factors leave of levels is not apart
            return None
        largest = max(plain, key=lambda k: self.priors[k].width)
        columns = self.priors[largest].columns
        block = rounded(self.moments.gram)[columns, columns]
        apart = np.count_nonzero(block) == np.count_nonzero(block.diagonal())
        return largest if apart and len(block) >= max(_MANY_LEVELS, self.moments.size / 8) else None

    def _scale(self, prior: Prior) -> float:
        """What frees a term of the unit of the weights, and of any column that it multiplies."""
        moments = self.moments
        squares = (rounded(moments.squares)[prior.columns] / moments.unit[prior.columns] ** 2).sum()
        return sqrt(moments.n / (squares if prior.has_units and squares else moments.weight))

    def _projected(self, matrix: Array) -> Array:
        """Rows for the design's columns, as rows for the penalised coordinates."""
        out = np.empty((self.size, *matrix.shape[1:]))
        for k, (prior, basis) in enumerate(zip(self.priors, self._bases, strict=True)):
            own = matrix[prior.columns]
            if ((unit := self.moments.unit[prior.columns]) != 1).any():
                own = (own.T / unit).T  # extended precision rescales the columns of absorbed fits
            np.multiply(
                own if basis is None else basis.T @ own, self._scales[k], out[self.places[k]]
            )
        return out[self.free :]

    def _transformed(self) -> Array:
        moments = self.moments
        free = self.free
        root = self._root * (1 / moments.unit[self.fixed, None])
        gram = np.eye(self.size)
        gram[free:, :free] = self._projected(rounded(dot(moments.gram[:, self.fixed], root)))
        gram[:free, free:] = gram[free:, :free].T
        gram[free:, free:] = self._projected(self._projected(rounded(moments.gram)).T)
        return gram

    @property
    def parts(self) -> list[tuple[int, Component]]:
        """The components in order, each with the index of its prior."""
        return [(k, each) for k in self.order for each in self.priors[k].components]

    def system(self, response: int) -> System:
        """For the residuals of the unpenalised terms, so that what they explain costs no digits."""
        moments = self.moments
        fit = self.fits[response]
        column = moments.size + response
        slopes = fit.predictor.slopes * (moments.unit[column] / moments.unit[self.fixed])
        products = rounded(moments.gram[:, column] - dot(moments.gram[:, self.fixed], slopes))
        norm = fit.residual_norm * moments.unit[column]
        products = self._projected(products / norm if norm else 0 * products)
        parts = self.parts
        pools = [KINDS.index(each.kind) if self.priors[k].pooled else -1 for k, each in parts]
        components = Components(
            of_column=np.repeat(np.arange(len(parts)), [len(each.weights) for _, each in parts]),
            weights=np.concatenate([[], *(each.weights for _, each in parts)]),
            diffuse=np.array([each.diffuse for _, each in parts], bool),
            pools=np.array(pools, np.intp),
        )
        return System(
            gram=self._gram,
            products=np.append(np.zeros(self.free), products),
            free=self.free,
            apart=self._apart,
            n=moments.n - (moments.removed.rank if moments.removed else 0),
            components=components,
        )

    def _in_columns(self, coordinates: Array) -> Array:
        """The inverse direction of `_projected`, with the unpenalised columns too."""
        out = np.zeros((self.moments.size, *coordinates.shape[1:]))
        out[self.fixed] = rounded(self._root) @ coordinates[: self.free]
        for k, (prior, basis) in enumerate(zip(self.priors, self._bases, strict=True)):
            own = coordinates[self.places[k]] * self._scales[k]
            out[prior.columns] = own if basis is None else basis @ own
        return out

    def predictor(self, response: int, posterior: Posterior) -> LinearPredictor:
        fit = self.fits[response]
        slopes = zeros_like(fit.predictor.slopes, self.moments.size)
        slopes[self.fixed] = fit.predictor.slopes
        slopes += self._in_columns(posterior.mean * posterior.spreads * fit.residual_norm)
        return LinearPredictor(
            self.moments.scaling.shift[: len(slopes)], fit.predictor.level, slopes
        )

    def solution(self, response: int, posterior: Posterior) -> Solution:
        """The errors are those of the posterior, which allow for the penalties' bias on average
        (Wahba, 1983; Nychka, 1988)."""
        fit = self.fits[response]
        size = self.moments.size
        predictor = self.predictor(response, posterior)
        coef = rounded(predictor.slopes).copy()
        coef[0] = rounded(
            predictor.slopes[0] + predictor.level - predictor.slopes.dot(predictor.shift)
        )
        coef[self.fixed[np.isnan(fit.coef)]] = nan
        root = self._in_columns(posterior.root * posterior.spreads[:, None])
        edf = float(posterior.edf.sum())
        df_resid = posterior.system.n - edf
        norm = fit.residual_norm * sqrt(posterior.rss)
        sigma = norm / sqrt(df_resid) if df_resid > 1e-9 else nan
        smooths = [self._described(k, posterior, sigma) for k in range(len(self.priors))]
        root = np.linalg.qr(root.T, "r").T if self.size > size else root
        solution = replace(
            fit,
            coef=coef,
            predictor=predictor,
            residual_norm=norm,
            explained_norm=fit.total_norm * sqrt(max(1 - (norm / (fit.total_norm or 1)) ** 2, 0)),
            parameters=edf,
            root=np.pad(root, ((0, 0), (0, size - root.shape[1]))),
            dependencies=fit.dependencies and _widened(fit.dependencies, self.fixed, size),
            converged=posterior.converged,
            smooths=smooths,
        )
        return replace(solution, se=sigma * _lengths(unshifted_root(solution)) + 0 * coef)

    def _described(self, index: int, posterior: Posterior, sigma: float) -> SmoothTerm:
        """With S the term's posterior covariance and b its mean, bᵀS⁻¹b is a sum of χ²₁, weighted
        by the eigenvalues of I − S, if the term is zero. Satterthwaite's (1946) F matches it."""
        prior = self.priors[index]
        place = self.places[index]
        edf = float(posterior.edf[place].sum())
        spread = nan
        # Other terms may leave the rows nothing to say of the levels.
        unknown = edf < 1e-8 and posterior.spreads[place.start] > 1e-3
        if self._bases[index] is None and not unknown:
            spread = sigma * posterior.spreads[place.start] * self._scales[index]
        if prior.pooled or not edf > 1e-11:
            return SmoothTerm(edf=edf, f=nan, df=nan, spread=spread)
        covariance = posterior.covariance(np.arange(self.size)[place])
        mean = posterior.mean[place]
        statistic = mean @ np.linalg.solve(covariance, mean) / posterior.noise
        df = edf**2 / np.square(np.eye(len(mean)) - covariance).sum()
        return SmoothTerm(edf=edf, f=float(statistic / edf), df=float(df), spread=spread)


def _lengths(rows: Array) -> Array:
    sizes = np.abs(rows).max(1, keepdims=True).clip(1e-300)
    return np.linalg.norm(rows / sizes, axis=1) * sizes[:, 0]


def _restricted(moments: Moments, columns: Array) -> Moments:
    """To some ascending columns, which include the ones and the responses."""

    def some(values: Array | float | None) -> Array:
        return values[columns] if isinstance(values, np.ndarray) else values  # type: ignore[return-value]

    scaling = moments.scaling
    removed = moments.removed
    order = moments.order
    return replace(
        moments,
        gram=moments.gram[np.ix_(columns, columns)],
        low=some(moments.low),
        high=some(moments.high),
        scaling=Scaling(*map(some, (scaling.shift, scaling.unit, scaling.growth, scaling.derived))),
        removed=removed
        and Removed(
            removed.rank,
            *map(some, (removed.between, removed.whole, removed.rounding, removed.slack)),
        ),
        order=None if order is None else np.searchsorted(columns, order[np.isin(order, columns)]),
    )


def _widened(dependencies: Dependencies, columns: Array, size: int) -> Dependencies:
    vectors = np.zeros((size, len(dependencies.columns)))
    members = np.zeros(vectors.shape, bool)
    vectors[columns] = dependencies.vectors
    members[columns] = dependencies.members
    return Dependencies(columns[dependencies.columns], vectors, members)
