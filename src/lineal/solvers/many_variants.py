"""Ridge and White's errors for many small problems at once, around the sweep of `solvers.many`.

Both work in float64, and leave out the special cases. A problem that has one gets an infinite
error, which tells the caller to fit it on its own.
"""

from collections.abc import Callable, Iterable

import numpy as np

from lineal.numerics.double_double import Array
from lineal.numerics.packed import triangle
from lineal.solvers.many import Solutions

_HIGH_LEVERAGE = 0.9999
_VANISHING = 1e-3  # of the classical error


def with_ridge(
    solve: Callable[[Array], Solutions],
    table: Array,
    n: Array,
    ridge: Array,
    standardize: bool,
    intercept: bool,
) -> Solutions:
    """Adds ridge·sⱼ²·Σw/n to each slope's diagonal. With `standardize`, s is the column's standard
    deviation, or its root mean square if there is no intercept. Otherwise it is 1."""
    size = len(ridge) + 1
    entry = triangle(size + 1)[2]
    diagonal = entry.diagonal()[1:size]
    weight = table[0].copy()
    squares = table[diagonal] if standardize else weight
    if standardize and intercept:
        squares -= table[entry[0, 1:size]] ** 2 / weight
    penalty = ridge[:, None] * squares / n
    constant = (table[diagonal] == 0).any(0)
    table[diagonal] += penalty
    fits = solve(table)
    objective = table[-1]
    rss = objective - (penalty * fits.coef[1:] ** 2).sum(0)
    fits.df_resid -= (penalty * table[diagonal]).sum(0)  # which now holds the inverse, negated
    fits.r2 = 1 - (1 - fits.r2) * rss / objective
    fits.sigma = np.sqrt(rss * n / weight / fits.df_resid)
    fits.se[:] = np.nan
    fits.error *= objective / rss
    fits.error[constant | ~(rss > 0)] = np.inf
    return fits


def white_errors(
    table: Array, shift: Array, pieces: Iterable[tuple[Array, Array]], power: int, classical: Array
) -> Array:
    """The roots of the diagonal of B·Σ (w·r)²·xxᵀ/(1 − h)^power·B, or NaN, for swept problems with
    one `shift`. Each piece has some rows' shifted [1 X y], and their weights in each problem."""
    size = len(shift) - 1
    entry = triangle(size + 1)[2]
    first, second, own = triangle(size)
    bread = -table[entry[:size, :size]]
    slopes = table[entry[:size, size]].T
    quadratic = (bread[first, second] * (2.0 - (first == second))[:, None]).T
    meat = np.zeros(quadratic.shape)
    pinned = np.zeros(len(meat), dtype=bool)
    for columns, weights in pieces:
        products = columns[first] * columns[second]
        scores = np.square(weights * (columns[size] - slopes @ columns[:size]))
        if power:
            rest = 1 - weights * (quadratic @ products)
            pinned |= rest.min(1) < 1 - _HIGH_LEVERAGE
            scores /= rest if power == 1 else rest * rest
        meat += scores @ products.T
    bread[0] -= np.tensordot(shift[1:size], bread[1:], 1)  # the intercept in the data's units
    bread = bread.transpose(2, 0, 1)
    se = np.sqrt((bread @ meat[:, own] * bread).sum(2)).T
    return np.where(pinned | (se < _VANISHING * classical), np.nan, se)
