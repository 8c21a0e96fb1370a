"""Many small least-squares problems at once, in the precision of their moments.

Each minimises Σ w r². The method is the sweep operator (Goodnight, 1979), with each step applied to
all the problems. The rule for aliasing and the model of rounding errors are those of
`least_squares`.
"""

from dataclasses import dataclass, fields
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from lineal.kernels.many import sweep, unshift
from lineal.numerics.double_double import (
    Array,
    DoubleDouble,
    Real,
    extend,
    rounded,
    words,
)
from lineal.numerics.packed import triangle
from lineal.solvers.least_squares import EXACT_FIT, EXTENDED_ROUNDOFF, ROUNDOFF
from lineal.solvers.whitening import ALIAS_TOLERANCE

_GROWTH = 8.0


@dataclass(slots=True)
class Solutions:
    """The last axis runs over the problems. NaN stands for what is aliased or undefined."""

    coef: Array
    se: Array
    n: Array
    df_resid: Array  # negative where there are too few rows
    sigma: Array
    r2: Array
    error: Array  # a cautious estimate of the coefficients' relative error

    @classmethod
    def empty(cls, size: int, count: int) -> Solutions:
        coef, se = np.empty((2, size, count))
        df_resid, sigma, r2, error = np.empty((4, count))
        n = np.empty(count, np.int64)
        return cls(coef=coef, se=se, n=n, df_resid=df_resid, sigma=sigma, r2=r2, error=error)

    def put(self, where: Any, some: Solutions, which: Any = slice(None)) -> None:
        for field in fields(self):
            getattr(self, field.name)[..., where] = getattr(some, field.name)[..., which]


def solve_many(
    table: Real, shift: Array, n: Array, intercept: bool, least: int, run: int
) -> Solutions:
    """`table` is packed entries × problems, and is swept in place: its last column becomes the
    slopes, and the rest the inverse, negated, but that an aliased column holds its regression on
    those before it. A problem needs `least` rows, and its sums took at most `run` additions in a
    row."""
    size = len(shift) - 1
    entry = triangle(size + 1)[2]
    extended = isinstance(table, DoubleDouble)
    values = rounded(table)
    squares = values[entry.diagonal()]
    kept = squares[:size] > 0
    kept[0] = intercept
    short = n < np.maximum(least, kept.sum(0))

    if extended:  # float64 cannot tell which columns are aliased, and reports a large error instead
        norms = np.sqrt(np.abs(squares + shift * (2 * values[: size + 1] + shift * values[0])))
    tss = squares[size]
    dependencies = []
    for j in range(size):
        if extended:
            noise = norms[j] + (np.abs(values[entry[1:j, j]]) * norms[1:j]).sum(0)
            kept[j] &= values[entry[j, j]] > (ALIAS_TOLERANCE * noise) ** 2
        if j and len(aliased := np.flatnonzero(~kept[j])):
            cells = np.ix_(entry[:j, j], aliased)
            dependencies.append((cells, values[cells]))
        reciprocal = 1 / table[entry[j, j]]
        reciprocal[~kept[j]] = 0.0
        sweep(*words(table), entry, j, *words(reciprocal))
        table[entry[j, j]] = -reciprocal
        tss = tss if j else values[-1].copy()
    coef = values[entry[:size, size]]
    variances = -values[entry.diagonal()[:size]]
    rss = values[-1]

    noise = squares[:size] * kept
    growth = np.maximum(_GROWTH, np.sqrt(np.minimum(n, run)) / 2)
    inflation = np.einsum("ij,ij->j", np.abs(variances), noise) * growth
    scale = (np.einsum("ij,ij,ij->j", coef, coef, noise) + squares[size]) * growth
    intercepts = np.empty((2, len(n)))
    unshift(*words(table), entry, np.ascontiguousarray(shift), intercepts)
    coef[0], variances[0] = intercepts
    for cells, combination in dependencies:
        table[cells] = combination

    df_resid = np.where(short, -1.0, n - kept.sum(0))
    if extended:
        rss = np.where((rss <= EXACT_FIT * tss) | (df_resid <= 0), 0.0, rss)
    mse = rss / np.where(df_resid > 0, df_resid, np.nan)
    se = variances * mse  # squared until the end
    error = np.fmax.reduce(variances / np.fmax(coef * coef, se)) * inflation * scale
    error = np.sqrt(error) + 1e-2 * (inflation if extended else inflation + scale / rss)
    if not extended:  # a column that varies only in its last bits, or a pivot lost to rounding
        remoteness = np.einsum("ij,ij,ij->j", variances[1:], shift[1:size], shift[1:size])
        sound = remoteness * squares[0] * size < 1e26
        error[~sound | (variances < 0).any(0) | (rss <= 0) | np.isnan(error)] = np.inf
    error[short] = 0.0
    error = (EXTENDED_ROUNDOFF if extended else ROUNDOFF) * np.nan_to_num(error, posinf=np.inf)
    r2 = 1 - rss / tss
    lost = ~kept | short
    coef[lost] = se[lost] = r2[short] = np.nan
    np.sqrt(se, out=se)
    sigma = np.sqrt(mse)
    return Solutions(coef=coef, se=se, n=n, df_resid=df_resid, sigma=sigma, r2=r2, error=error)


def _shifted(table: Real, shift: Array, codes: Array, columns: list[Real]) -> list[Any]:
    """The ones, and each column less the shift of each row's problem."""
    lift = extend if isinstance(table, DoubleDouble) else rounded
    pairs = zip(columns, shift[1:], strict=False)
    return [1.0, *(lift(column) - origin[codes] for column, origin in pairs)]


def off_dependencies(
    table: Real, shift: Array, spans: Array, aliased: Array, codes: Array, columns: list[Real]
) -> Array:
    """The rows in which an aliased column is not what it was in the problem that its code names."""
    entry = triangle(len(shift))[2]
    off = np.zeros(len(codes), dtype=bool)
    for j in np.flatnonzero(aliased[1:].any(1)) + 1:
        rows = np.flatnonzero(aliased[j][codes])
        problems = codes[rows]
        values = _shifted(rounded(table), shift, problems, [c[rows] for c in columns[:j]])
        shares = [*(rounded(table)[entry[i, j]][problems] for i in range(j)), -1.0]
        terms = np.array([share * value for share, value in zip(shares, values, strict=True)])
        offsets = sum(np.abs(share * shift[i][problems]) for i, share in enumerate(shares))
        slack = 1e-8 * (np.abs(terms).sum(0) + spans[j][problems]) + 1e-12 * offsets
        off[rows] |= np.abs(terms.sum(0)) > slack
    return off


def evaluate(
    table: Real, shift: Array, aliased: Array, codes: Array, columns: list[Real], spread: bool
) -> tuple[Array, Array | None]:
    """Each row's prediction by the swept problem that its code names, and its leverage."""
    entry = triangle(len(shift))[2]
    shifted = _shifted(table, shift, codes, columns)
    for j in np.flatnonzero(aliased[1:].any(1)) + 1:
        shifted[j] = shifted[j] * (1.0 - aliased[j][codes])
    terms = (table[entry[j, -1]][codes] * x for j, x in enumerate(shifted))
    predictions = rounded(sum(terms) + shift[-1][codes])
    if not spread:
        return predictions, None
    pairs = combinations_with_replacement(enumerate(shifted), 2)
    terms = (table[entry[i, j]][codes] * a * b * (-1.0 - (i != j)) for (i, a), (j, b) in pairs)
    return predictions, np.maximum(rounded(sum(terms, np.zeros(()))), 0.0)
