"""Symmetric matrices stored as their upper triangles, row by row."""

from functools import cache

import numpy as np

from lineal.numerics.double_double import Array


@cache
def triangle(size: int) -> tuple[Array, Array, Array]:
    """The row and column of each packed entry, and the entry at each row and column."""
    rows, columns = np.triu_indices(size)
    entry = np.empty((size, size), np.intp)
    entry[rows, columns] = entry[columns, rows] = np.arange(len(rows))
    return rows, columns, entry
