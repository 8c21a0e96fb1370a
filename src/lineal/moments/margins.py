"""Columns held whole, of whose moments only the margins are formed."""

from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from lineal.moments.moments import Moments, Scaling
from lineal.numerics.double_double import Array


class Columns:
    """Each column, less its shift and times `root`, the square root of the weights."""

    def __init__(self, matrix: Any, responses: Array, given: Array | None, intercept: bool) -> None:
        """`given` are the weights, if there are any."""
        weights = np.ones(matrix.shape[0]) if given is None else given
        self.sparse = hasattr(matrix, "toarray")
        self.root = np.sqrt(weights)
        self._weighted = given is not None
        self._intercept = intercept
        self.rows: Any
        self.rows, x = self._sparse(matrix) if self.sparse else self._dense(matrix.T)
        self.responses, y = self._dense(responses)
        total = weights.sum()
        shift, sums, squares, low, high = np.hstack([[[0], [total], [total], [1], [1]], x, y])
        self.margins = Moments(
            gram=np.array([sums, squares]),
            n=len(weights),
            low=low,
            high=high,
            scaling=Scaling(shift=shift, growth=8.0),
            responses=len(self.responses),
            log_weight=float(np.log(weights).sum()),
        )

    def _dense(self, columns: Array) -> tuple[Array, Array]:
        """The columns as they are held, and their shifts, sums, squares, lows and highs."""
        rows = np.array(columns, np.float64, order="C")
        low = rows.min(1)
        high = rows.max(1)
        shift = np.zeros(len(rows))
        if self._intercept:
            weights = self.root**2 / (self.root @ self.root)
            shift = np.clip(rows @ weights, low, high)
            rows -= shift[:, None]
            if (np.abs(shift) > 100 * (high - low)).any():  # the mean itself was rounded
                rows -= (rows @ weights)[:, None]
        if self._weighted:
            rows *= self.root
        sums = np.zeros(len(rows)) if self._intercept else rows @ self.root
        return rows, np.array([shift, sums, np.einsum("ij,ij->i", rows, rows), low, high])

    def _sparse(self, matrix: Any) -> tuple[Any, Array]:
        """Only a column that is stored in full can be shifted, and only it can need to be."""
        rows = csr_array(matrix.T, dtype=np.float64, copy=matrix.format == "csc")
        rows.sum_duplicates()
        counts = np.diff(rows.indptr)
        used = np.flatnonzero(counts)
        full = counts == len(self.root)

        def each(operation: np.ufunc, values: Array) -> Array:
            result = np.zeros(len(counts))
            result[used] = operation.reduceat(values, rows.indptr[used]) if len(used) else 0
            return result

        low = each(np.minimum, rows.data)
        high = each(np.maximum, rows.data)
        low, high = np.where(full, [low, high], [np.minimum(low, 0), np.maximum(high, 0)])
        shift = np.where(full & self._intercept, (low + high) / 2, 0.0)
        if shift.any():
            rows.data -= np.repeat(shift, counts)
        if self._weighted:
            rows.data *= self.root[rows.indices]
        return rows, np.array([shift, rows @ self.root, each(np.add, rows.data**2), low, high])
