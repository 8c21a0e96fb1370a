"""Gram matrices with a long diagonal block, as the levels of one factor make. Eliminating the
block by formula leaves work in proportion to the matrix's size, rather than to its size^1.5."""

from collections.abc import Callable

import numpy as np

from lineal.numerics.double_double import Array

_LONG = 300  # columns
_MOST_OTHERS = 60


def diagonal_block(gram: Array) -> slice | None:
    """The columns of such a block, if nearly all are in it."""
    if len(gram) < _LONG:
        return None
    middle = len(gram) // 2
    crossing = np.flatnonzero(gram[middle])
    start = crossing[crossing < middle].max(initial=0) + 1
    stop = crossing[crossing > middle].min(initial=len(gram))
    if len(gram) - (stop - start) > _MOST_OTHERS:
        return None
    block = gram[start:stop, start:stop]
    alone = np.count_nonzero(block) == stop - start and block.diagonal().all()
    return slice(start, stop) if alone else None


def whiten_around(gram: Array, block: slice, whiten: Callable[[Array], Array]) -> Array:
    """The inverse of the Cholesky factor. Each of its columns is the regression of that column on
    the earlier ones. `whiten` does the same for a small matrix."""
    before = slice(block.start)
    after = slice(block.stop, None)
    counts = gram.diagonal()[block]
    sums = gram[block, before]
    means = sums / counts[:, None]
    # For each level, the products of the first columns within the levels that precede it.
    between = sums[:, :, None] * means[:, None, :]
    within = gram[before, before] - (between.cumsum(0) - between)
    slopes = np.linalg.solve(within, sums[:, :, None])[:, :, 0]
    pivots = counts - np.einsum("ij,ij->i", sums, slopes)
    if not (pivots > 0).all():
        raise np.linalg.LinAlgError
    scales = pivots**-0.5
    root = np.zeros(gram.shape)
    root[before, before] = whiten(gram[before, before])
    root[before, block] = -slopes.T * scales
    for k, column in enumerate(range(block.start, block.stop)):
        root[column, column] = scales[k]
        root[column, column + 1 : block.stop] = -means[k] @ root[before, column + 1 : block.stop]
    if block.stop < len(gram):
        done = root[: block.stop, : block.stop]
        projections = done.T @ gram[: block.stop, after]
        root[after, after] = whiten(gram[after, after] - projections.T @ projections)
        root[: block.stop, after] = -done @ (projections @ root[after, after])
    return root


def inverse_around(gram: Array, block: slice, root: Array) -> Array:
    """root @ root.T, from its rows outside the block."""
    others = np.r_[: block.start, block.stop : len(gram)]
    counts = gram.diagonal()[block]
    loadings = np.zeros((len(gram), len(others)))
    loadings[others] = np.eye(len(others))
    loadings[block] = -gram[block][:, others] / counts[:, None]
    inverse = loadings @ (root[others] @ root[others].T) @ loadings.T
    np.einsum("ii->i", inverse)[block] += 1 / counts
    return inverse
