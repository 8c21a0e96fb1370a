"""The columns of a quantile fit, with the products and solves of its interior-point method."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
lazy from scipy import sparse

from lineal.numerics.double_double import Array
lazy from lineal.solvers.scipy_linalg import splu

_DENSE_LEVELS = 2000


class Dense:
    """Columns z, and perhaps a matrix Q for a penalty ½βᵀQβ."""

    def __init__(self, z: Array, quadratic: Array | None = None) -> None:
        self.columns = np.ascontiguousarray(z.T)
        self.quadratic = quadratic

    def times(self, beta: Array) -> Array:
        return beta[: len(self.columns)] @ self.columns

    def transposed(self, values: Array) -> Array:
        return self.columns @ values

    def penalty_gradient(self, beta: Array) -> Array | float:
        if self.quadratic is None:
            return 0.0
        size = len(self.columns)
        return np.pad(self.quadratic @ beta[:size], (0, len(beta) - size))

    def solver(self, weights: Array) -> Callable[[Array], Array]:
        """For zᵀWz + Q."""
        normal = self._normal(self.columns, weights)
        return lambda right: _solved(normal, right)

    def _normal(self, columns: Array, weights: Array) -> Array:
        scaled = columns * np.sqrt(weights)
        normal = scaled @ scaled.T + (0.0 if self.quadratic is None else self.quadratic)
        normal[np.diag_indices(len(normal))] *= 1 + 1e-15
        normal[np.diag_indices(len(normal))] += 1e-30 * normal.trace()
        return normal


class WithFactors(Dense):
    """With sparse columns for the levels of some factors, after the dense ones. The first factor's
    block of the normal equations is diagonal, and is eliminated (Koenker and Ng, 2005)."""

    def __init__(self, z: Array, quadratic: Array | None, factors: Sequence[Any]) -> None:
        super().__init__(z, quadratic)
        self.first = factors[0]
        self.later = sparse.hstack([sparse.csr_array((len(z), 0)), *factors[1:]], format="csr")
        self.ends = np.cumsum([z.shape[1], self.first.shape[1]])

    def times(self, beta: Array) -> Array:
        _, first, later = np.split(beta, self.ends)
        return super().times(beta) + self.first @ first + self.later @ later

    def transposed(self, values: Array) -> Array:
        return np.concatenate([self.columns @ values, values @ self.first, values @ self.later])

    def solver(self, weights: Array) -> Callable[[Array], Array]:
        first = (self.first * weights[:, None]).tocsr()
        later = (self.later * weights[:, None]).tocsr()
        totals = (first * self.first).sum(0)
        means = self.columns @ first / totals
        within = self.columns - means @ self.first.T
        links = sparse.diags_array(1 / totals) @ (first.T @ self.later)
        among = later.T @ self.later
        # The later factors' levels are dependent, and a faint ridge chooses among their effects.
        among += sparse.diags_array(1e-13 * among.diagonal()) - (later.T @ self.first) @ links
        across = within @ later
        schur = sparse.block_array([[self._normal(within, weights), across], [across.T, among]])
        large = among.shape[0] > _DENSE_LEVELS
        factored = splu(schur.tocsc()) if large else None
        dense = np.empty(0) if large else schur.toarray()

        def solve(right: Array) -> Array:
            of_slopes, of_first, of_later = np.split(right, self.ends)
            reduced = np.append(of_slopes - means @ of_first, of_later - of_first @ links)
            solved = factored.solve(reduced) if factored else _solved(dense, reduced)
            slopes, effects = np.split(solved, self.ends[:1])
            return np.concatenate(
                [slopes, of_first / totals - slopes @ means - links @ effects, effects]
            )

        return solve


def _solved(matrix: Array, vector: Array) -> Array:
    try:
        return np.linalg.solve(matrix, vector)
    except np.linalg.LinAlgError:  # many tied rows on the plane may outweigh all the others
        return np.linalg.lstsq(matrix, vector)[0]
