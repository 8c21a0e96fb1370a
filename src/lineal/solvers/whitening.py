"""Factoring a Gram matrix G as W with WᵀGW = I, so that G⁻¹ = WWᵀ and XW is orthonormal."""

import numpy as np

from lineal.kernels.cholesky import eliminate, inverse_factor
from lineal.numerics.double_double import Array, DoubleDouble
lazy from lineal.solvers.arrowhead import diagonal_block, inverse_around, whiten_around

ALIAS_TOLERANCE = 1e-15
_LAPACK_PAYS = 160  # columns
_DIRECT_INVERSE = 48
_LEAF_ROWS = 96  # which are eliminated one by one


def whiten(gram: Array) -> Array | None:
    """W by Cholesky's method in float64, or None if G is too close to singular for that."""
    if len(gram) < _LAPACK_PAYS:
        root = np.empty(gram.shape)
        return root if inverse_factor(gram, root) else None
    try:
        block = diagonal_block(gram)
        return whiten_around(gram, block, _by_lapack) if block else _by_lapack(gram)
    except np.linalg.LinAlgError:
        return None


def inverse_from(root: Array, gram: Array | None = None) -> Array:
    """WWᵀ. Given G, it may be found more quickly."""
    if gram is None or len(gram) < _LAPACK_PAYS or not (block := diagonal_block(gram)):
        return root.dot(root.T)
    return inverse_around(gram, block, root)


def _by_lapack(gram: Array) -> Array:
    return _inverse(np.linalg.cholesky(gram).T)


def _inverse(upper: Array) -> Array:
    """Invert an upper triangle by halves, since NumPy has only the general inverse."""
    if len(upper) <= _DIRECT_INVERSE:
        return np.linalg.inv(upper)
    half = len(upper) // 2
    inverse = np.zeros(upper.shape)
    inverse[:half, :half] = top = _inverse(upper[:half, :half])
    inverse[half:, half:] = bottom = _inverse(upper[half:, half:])
    inverse[:half, half:] = -(top @ upper[:half, half:]) @ bottom
    return inverse


def whiten_extended(
    gram: DoubleDouble, offsets: Array, norms: Array, most: int, tolerance: float
) -> tuple[DoubleDouble, Array]:
    """W and which columns are aliased. An aliased column of W holds that column's dependency.

    A column is aliased when the norm of its residual on the earlier kept ones is under
    tolerance × (‖xⱼ‖ + Σ|cₖ|‖xₖ‖), with c that regression's coefficients and the norms uncentred:
    no more than the rounding of the data could have left. Column 0 is the ones if any of `offsets`,
    the shifts that were subtracted, is not zero. At most `most` columns are kept.
    """
    size = len(gram)
    scale = np.ldexp(1.0, -(np.frexp(gram.hi.diagonal())[1] // 2))
    table = DoubleDouble(np.eye(size, 2 * size, size))
    table[:, :size] = gram.scaled(scale[:, None] * scale)
    aliased = np.zeros(size, dtype=bool)
    columns = np.array([scale, offsets, norms])

    def by_halves(start: int, stop: int) -> None:
        if stop - start <= _LEAF_ROWS:
            return eliminate(table.hi, table.lo, start, stop, columns, most, tolerance, aliased)
        middle = (start + stop) // 2
        by_halves(start, middle)
        if len(kept := start + np.flatnonzero(~aliased[start:middle])):
            done = table[kept, middle : size + middle]
            table[middle:stop, middle : size + middle] -= done[:, : stop - middle].T.dot(done)
        by_halves(middle, stop)

    by_halves(0, size)
    return table[:, size:].scaled(scale).T.copy(), aliased


def uncentred_norms(gram: Array, offsets: Array) -> Array:
    """The columns' norms before `offsets` were subtracted. Column 0 is the ones."""
    return np.sqrt(np.abs(gram.diagonal() + offsets * (2 * gram[0] + offsets * gram[0, 0])))
