"""The objective of `problem.py` from columns in memory, without a Gram matrix of them all.

The lasso is solved on a working set, for several penalties at a time. One product with all the
columns then checks those solutions and ranks the candidates for the next set.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, cg

from lineal.moments.margins import Columns
from lineal.numerics.double_double import Array
from lineal.solvers.coordinate_descent import descend
from lineal.solvers.dual_newton import dual_newton
from lineal.solvers.problem import Constraints, Problem
from lineal.solvers.solution import digits_of
from lineal.solvers.tall import path_from_gram

_AIM = 1e-9  # for the gap
_STRIDE = 8  # penalties in a round
_NEWTON_COLUMNS = 1000  # a dense working set above this may be solved through its rows
_DESCENT = 0.7  # from one penalty to the next, on the way down to the first that is asked for
_GRAM_COLUMNS = 3000  # the largest sparse working set that gets a Gram matrix
_SPARSE_GRAM_COLUMNS = 250  # above this, coordinate descent is tried first


class Wide(Problem):
    """Column j is `scale[j]·rows[j] − means[j]·ones`, so that sparse columns are centred without
    being filled in. `ones` is the weighted column of ones, scaled to length 1."""

    most_examined = 600

    def __init__(self, columns: Columns, response: int, constraints: Constraints) -> None:
        super().__init__(columns.margins, response, constraints)
        norm = np.sqrt(self.moments.weight)
        self.sparse = columns.sparse
        self.rows = columns.rows
        self.ones = columns.root / norm
        self.scale = ~self.constant / self.spreads[:-1] / norm
        drift = self.moments.drift[self.used] * constraints.intercept / self.spreads
        self.means = drift[:-1] * ~self.constant
        self.target = columns.responses[response] / self.spreads[-1] / norm - drift[-1] * self.ones
        self.null_mse = float(self.target @ self.target)

    def _chosen(self, columns: Array) -> Any:
        rows = self.rows[columns]
        if self.sparse:
            rows.data *= np.repeat(self.scale[columns], np.diff(rows.indptr))
        else:
            rows *= self.scale[columns, None]
        return rows

    def _fitted(self, beta: Array) -> Array:
        return (beta * self.scale) @ self.rows - np.multiply.outer(beta @ self.means, self.ones)

    def _products(self, vectors: Array) -> Array:
        products = (self.rows @ vectors.T).T if self.sparse else vectors @ self.rows.T
        return products * self.scale - np.multiply.outer(vectors @ self.ones, self.means)

    def gradient(self, beta: Array) -> tuple[Array, float]:
        residuals = self.target - self._fitted(beta) if beta.any() else self.target
        return self._products(residuals), float(residuals @ residuals)

    def gram(self, columns: Array, rows: Any = None) -> Array:
        rows = self._chosen(columns) if rows is None else rows
        means = self.means[columns]
        return (rows @ rows.T).toarray() - np.outer(means, means) if self.sparse else rows @ rows.T

    def solve(self, lassos: Array, ridges: Array) -> Array:
        if self.is_smooth(lassos) and self.sparse:
            return self._conjugate_gradients(ridges)
        if self.is_smooth(lassos) and self.shape[1].all():
            values, vectors = self._dual
            duals = (self.target @ vectors / np.add.outer(ridges, values)) @ vectors.T
            return self._products(duals) / self.shape[1]
        if self.sparse or not lassos[0]:
            return self._working_sets(lassos, ridges)
        # From zero, correlated columns all look promising, but from a nearby solution few do. So
        # the first penalty is approached from above.
        entering = np.abs(self.gradient(self.start)[0]) / self.shape[0]
        top = np.max(entering, initial=lassos[0], where=self.shape[0] > 0)
        steps = min(int(np.log(lassos[0] / top) / np.log(_DESCENT)), 60)
        lassos = np.append(lassos[0] / _DESCENT ** np.arange(steps, 0, -1), lassos)
        return self._working_sets(lassos, np.pad(ridges, (steps, 0), "edge"))[steps:]

    @cached_property
    def _dual(self) -> tuple[Array, Array]:
        """The spectrum of the products between rows, without its null space."""
        rows = self.rows * (self.scale / np.sqrt(self.shape[1]))[:, None]
        values, vectors = np.linalg.eigh(rows.T @ rows)
        kept = values > 1e-15 * len(values) ** 0.5 * values[-1]
        return values[kept], vectors[:, kept]

    def examine(self, beta: Array, mse: float, ridge: float) -> tuple[float, float] | None:
        if "_dual" not in vars(self) or not len(values := self._dual[0]):
            return super().examine(beta, mse, ridge)
        condition = (values[-1] + ridge) / (values[0] + ridge)
        return float((values / (values + ridge)).sum()), digits_of(1e-13 * condition)

    def _conjugate_gradients(self, ridges: Array) -> Array:
        path = np.empty((len(ridges), self.size))
        beta = self.start
        xty = self._products(self.target)
        operator = partial(LinearOperator, (self.size, self.size), dtype=float)
        tolerance = 1e-12 if len(ridges) == 1 else 1e-9
        for k, ridge in enumerate(ridges):
            penalty = ridge * self.shape[1]
            normal = operator(lambda v, p=penalty: self._products(self._fitted(v)) + p * v)
            jacobi = operator(lambda v, p=penalty: v / (1 + p))
            path[k] = beta = cg(normal, xty, beta, rtol=tolerance, maxiter=20_000, M=jacobi)[0]
        return path

    def _working_sets(self, lassos: Array, ridges: Array) -> Array:
        l1, _, lower, upper = self.shape
        path = np.zeros((len(lassos), self.size))
        beta = self.start
        gradients = self.gradient(beta)[0][None]
        chosen = np.empty(0, np.intp)
        done = setbacks = 0
        while done < len(lassos):
            ahead = slice(done, done + _STRIDE)
            movable = np.maximum(gradients.max(0) * (upper > 0), -gradients.min(0) * (lower < 0))
            promise = np.where((beta != 0) | (l1 * lassos[ahead][-1] == 0), np.inf, movable / l1)
            promise[chosen if setbacks > 3 else []] = np.inf  # from then on the set only grows
            certain = int(np.count_nonzero(promise == np.inf))
            count = min(self.size, certain + max(200, certain * 3 // (2 if self.sparse else 4)))
            if self.sparse and 2 * count > self.size:  # descent passes over the idle ones anyway
                count = self.size
            chosen = np.sort(np.argpartition(-promise, count - 1)[:count])
            rows = self._chosen(chosen)
            betas = self._restricted(chosen, rows, beta[chosen], lassos[ahead], ridges[ahead])
            residuals = self.target - betas @ rows + np.outer(betas @ self.means[chosen], self.ones)
            gradients = self._products(residuals)
            setbacks += 1
            for k, gradient in enumerate(gradients):
                beta = np.zeros(self.size)
                beta[chosen] = betas[k]
                mse = residuals[k] @ residuals[k]
                if self.gap(beta, gradient, mse, lassos[done], ridges[done]) > _AIM:
                    entering = np.where(gradient > 0, upper > 0, lower < 0)
                    entering[chosen] = False
                    if (entering & (np.abs(gradient) > lassos[done] * l1)).any():
                        gradients = gradients[k:]
                        break
                path[done] = beta
                done += 1
                setbacks = 0
        return path

    def _restricted(
        self, chosen: Array, rows: Any, beta: Array, lassos: Array, ridges: Array
    ) -> Array:
        """The path on a working set, by the method that suits its size."""
        shape = np.ascontiguousarray(self.shape[:, chosen])
        # For each pair of penalties, `shape` with l1 and l2 multiplied by them.
        shapes = shape * np.stack(np.broadcast_arrays(lassos, ridges, 1, 1), 1)[..., None]
        if not self.sparse and len(chosen) > max(_NEWTON_COLUMNS, 3 * len(self.target)):
            return dual_newton(rows, self.target, shapes, beta)
        if self.sparse and len(chosen) > _SPARSE_GRAM_COLUMNS:
            sweeps = 300 if len(chosen) <= _GRAM_COLUMNS else 20_000
            means = self.means[chosen]
            path, settled = descend(rows, means, self.ones, self.target, shapes, beta, sweeps)
            if settled or len(chosen) > _GRAM_COLUMNS:
                return path
        gram = self.gram(chosen, rows)
        return path_from_gram(gram, rows @ self.target, shape, lassos, ridges, beta)
