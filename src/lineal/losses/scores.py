"""What a sandwich is made of. A fit solves Σ sᵢzᵢ = 0, so its covariance is about

    bread · Var(Σ sᵢzᵢ) · bread,

where sᵢ is a row's score, and the bread is the inverse of the sum's derivative (Huber, 1967). The
columns z are whitened, so the bread of least squares is the identity.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from lineal.design.rows import Rows, vectors
from lineal.design.source import Merge
from lineal.kernels.levels import add_level_sums
from lineal.language import mark
from lineal.losses.regression import Regression
from lineal.numerics.double_double import Array, rounded
from lineal.numerics.groups import indexes
from lineal.passes.threads import merge_pairwise
from lineal.results.records import Errors
from lineal.results.residuals import residuals, whitened
from lineal.results.result import FitResult
from lineal.solvers.solution import Solution

_CHUNK_CELLS = 1 << 18
_SUMMED_GROUPS = 4096

Summary = Callable[[Array, Array, Rows], Any]  # of the columns z, the scores and the rows


@dataclass(frozen=True)
class Scores:
    """Its functions take rows that `fit` has transformed."""

    regression: Regression
    fit: FitResult
    values: Callable[[Rows], Array]  # over `scale`
    scale: float
    bread: Array | None = None
    flat: Array | None = None  # the projection on the directions in which the loss does not curve
    nuisance: Callable[[Rows], Array] | None = None  # added to sᵢzᵢ, for an estimated scale
    weigh: Callable[[Rows], Array] | None = None  # the untransformed rows' weights in a leverage
    # What the errors are of, if `fit` only makes its columns z out of wider rows.
    estimate: Solution | None = None

    @property
    def solution(self) -> Solution:
        return self.estimate or self.fit.solution

    @property
    def width(self) -> int:
        """Of z."""
        assert self.fit.solution.root is not None
        return self.fit.solution.root.shape[1]

    @property
    def compound(self) -> bool:
        """Whether a row's scores are anything but a multiple of its columns."""
        return self.nuisance is not None

    def of(self, rows: Rows) -> tuple[Array, Array]:
        """Vectors and their multipliers: z and s, unless there is a nuisance."""
        z = whitened(self.fit, rows)
        if self.nuisance is None:
            return z, self.values(rows)
        return z * self.values(rows)[:, None] + self.nuisance(rows), np.ones(rows.size)

    def errors(self, meat: Array, df: float, **facts: Any) -> Errors:
        solution = self.solution
        meat = meat if self.bread is None else self.bread @ meat @ self.bread
        errors = Errors.of(solution, meat, self.scale, df, **facts)
        return errors.without_directions(solution, self.flat, mark("the loss is flat there"))

    def chunks(self, rows: Rows) -> Iterator[Rows]:
        """A few at a time, since z has every column written out."""
        return rows.chunks(max(_CHUNK_CELLS // self.fit.coding.size, 4096))

    def _transformed(self, rows: Rows) -> Iterator[Rows]:
        return map(self.fit.transformed, self.chunks(rows))

    def summarise(self, rows: Rows, function: Summary, merge: Merge = add) -> Any:
        """Of untransformed rows."""
        return merge_pairwise((function(*self.of(c), c) for c in self._transformed(rows)), merge)

    @property
    def _whitens_sums(self) -> bool:
        """Whitening is linear, so it can wait until the rows are summed, and are fewer."""
        fit = self.fit
        return not (self.compound or fit.extended or fit.columns.position)

    def sums(self, rows: Rows, groupings: Sequence[tuple[Array, int]]) -> list[Array]:
        """Of untransformed rows, by each grouping's codes and number of groups. The last column
        counts the rows, and `products` takes the others. The code −1 is in no group."""
        if self._whitens_sums:
            return self.summed(rows, groupings, self.fit.coding.size, add_level_sums)
        return self.summed(rows, groupings, self.width)

    def summed(
        self,
        rows: Rows,
        groupings: Sequence[tuple[Array, int]],
        width: int,
        kernel: Callable[..., None] | None = None,
    ) -> list[Array]:
        """A `kernel` adds up the columns as they are, times the values."""
        sums = [np.zeros((count + 1, width + 1)) for _, count in groupings]
        start = 0
        for chunk in self._transformed(rows):
            if kernel:
                parts = [np.broadcast_to(1.0, chunk.size), *vectors(chunk.dense)]
                shift = np.ascontiguousarray(self.fit.solution.predictor.shift)
                values = self.values(chunk)
            else:
                z, values = self.of(chunk)
                parts = [z]
                shift = np.zeros(width)
            for (codes, _), out in zip(groupings, sums, strict=True):
                (kernel or add_level_sums)(
                    parts, shift, indexes(codes[start:][: chunk.size]), values, out
                )
            start += chunk.size
        return [out[:-1] for out in sums]

    def whitened_sums(self, sums: Array) -> Array:
        """Each group's Σ sᵢzᵢ."""
        assert self.fit.solution.root is not None
        return sums @ rounded(self.fit.solution.root) if self._whitens_sums else sums

    def products(self, sums: Array) -> Array:
        """Σ uuᵀ, where each u is a group's Σ sᵢzᵢ."""
        starts = range(0, len(sums), _SUMMED_GROUPS)
        parts = (self.whitened_sums(sums[start : start + _SUMMED_GROUPS]) for start in starts)
        return sum((u.T @ u for u in parts), np.zeros(()))

    def reduce(self, function: Summary, merge: Merge = add) -> Any:
        return self.regression.reduce(lambda rows: self.summarise(rows, function, merge), merge)


def linearised(
    regression: Regression,
    fit: FitResult,
    score: Callable[[Array], Array],
    slope: Callable[[Array], Array],
    weight: Callable[[Array], Array],
    precisions: bool = True,
) -> Scores:
    """Of a root of Σ √w·score(u)·x = 0, where u = √w·r / σ; or of Σ w·score(r / σ)·x = 0, unless
    the weights are `precisions`. `slope` is the derivative of `score`, and `weight` gives the rows'
    weights in a leverage."""
    scale = fit.sigma / (1.0 if precisions else np.sqrt(fit.moments.weight / fit.n))

    def u(fit: FitResult, rows: Rows) -> Array:
        return standardised(fit, rows) if precisions else residuals(fit, rows) / scale

    def before_transform(function: Callable[[Array], Array]) -> Callable[[Rows], Array]:
        return lambda rows: np.maximum(function(u(fit, fit.transformed(rows))), 1e-9)

    def values(rows: Rows) -> Array:
        return (rows.root_weighted if precisions else rows.weighted)(score(u(rebased, rows)))

    def curvatures(rows: Rows) -> Array:
        return rows.weighted(slope(u(rebased, rows)))

    rebased = regression.partialled(fit, before_transform(slope))
    hessian = Scores(regression, rebased, curvatures, 1.0).reduce(lambda z, c, _: (z.T * c) @ z)
    bread, flat = bread_of(hessian)
    weigh = before_transform(weight)
    return Scores(regression, rebased, values, scale, bread=bread, flat=flat, weigh=weigh)


def standardised(fit: FitResult, rows: Rows) -> Array:
    """√w·r / σ, of transformed rows."""
    return rows.root_weighted(residuals(fit, rows)) / fit.sigma


def bread_of(hessian: Array) -> tuple[Array, Array]:
    """The pseudo-inverse, and the projection on the null space."""
    values, vectors = np.linalg.eigh(hessian)
    curved = np.abs(values) > 1e-13 * np.abs(values).max()
    flat = vectors[:, ~curved]
    return vectors[:, curved] / values[curved] @ vectors[:, curved].T, flat @ flat.T
