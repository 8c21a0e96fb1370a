"""Reweighting on rows that are few enough to be written out. A step then costs far less than a
pass, so this brings a fit to where the passes have only to confirm it."""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np

from lineal.design.rows import Rows
from lineal.kernels.reweighting import Method, descend
from lineal.losses.regression import Regression, moved
from lineal.numerics.double_double import Array, rounded
from lineal.results.records import Robust
from lineal.results.residuals import residuals
from lineal.results.result import FitResult
from lineal.solvers.solution import kept_columns
from lineal.tables.arrays import joined
lazy from lineal.solvers.tall import Tall

MOST_CELLS = 1 << 19
_MOST_WIDE_CELLS = 1 << 23  # where a pass costs more for each cell, or many fits share the rows
_WIDE = 60  # columns
_MOST_STEPS = 500


class Coordinates(NamedTuple):
    """In which the columns are orthonormal, or else standardised for a penalty."""

    basis: Array  # a column of slopes for each coordinate
    gram: Array
    shape: Array  # the weights of the penalties, and the bounds; empty if there are none
    unit: float  # of the response


def hastened(
    regression: Regression,
    fit: FitResult,
    method: Method,
    cutoff: float,
    tolerance: float,
    scale: float = 0.0,
    repeated: bool = False,
) -> FitResult | None:
    """The fit that reweighting reaches from this one, with a new predictor and scale alone. None
    if the rows are too many, if they are transformed, or if the scale collapses. A fit is
    `repeated` if it is one of many on these rows."""
    start = regression.start
    source = regression.source
    size = start.coding.size
    most = _MOST_WIDE_CELLS if size > _WIDE or repeated else MOST_CELLS
    plain = not (start.transformation or source.counted or source.table.distributed)
    if not plain or start.n * size > most or start.extended:
        return None
    fit = fit.with_predictor(moved(fit.solution.predictor, start.solution.predictor))
    basis, gram, shape, unit = _standardised(regression) if start.penalty else _whitened(start)
    z = _rows(regression, basis, unit)
    predictor = fit.solution.predictor
    slopes = rounded(predictor.slopes)
    beta = _coordinates(basis, slopes) if start.penalty else np.zeros(len(gram))
    origin = beta.copy()
    own = joined(regression.reduce(lambda rows: [rows.root_weighted(residuals(fit, rows))]))
    floor = 100 * regression.rounding(fit) / unit
    settings = (method, cutoff, scale / unit, floor, start.df_resid, tolerance / 4, _MOST_STEPS)
    scale, length = descend(z, own / unit, gram, shape, *settings, beta)
    if not length < np.inf:
        return None
    slopes = basis @ beta if start.penalty else slopes + basis @ (beta - origin)
    predictor = replace(predictor, slopes=slopes)
    solution = replace(fit.solution, predictor=predictor, converged=length < tolerance)
    return replace(fit, solution=solution, robust=Robust(scale * unit, 0))


def _whitened(start: FitResult) -> Coordinates:
    solution = start.solution
    assert solution.root is not None
    unit = solution.residual_norm
    basis = rounded(solution.root)[:, kept_columns(solution)] * unit
    return Coordinates(basis, np.eye(basis.shape[1]), np.empty((4, 0)), unit)


def _standardised(regression: Regression) -> Coordinates:
    """Those of `Problem`, after one for the intercept, which is held at zero if there is none."""
    start = regression.start
    moments = start.moments
    assert start.penalty is not None
    problem = Tall(moments, start.response, regression.penalty.constraints)
    spread = problem.spreads[-1] / moments.unit[problem.column]
    basis = np.diag(np.append(spread, problem.per_beta))
    basis[0, 1:] = -moments.drift[1 : moments.size] * problem.per_beta * start.intercept
    gram = np.eye(moments.size)
    gram[1:, 1:] = problem.xtx
    shape = np.zeros((4, moments.size))
    shape[2:, 0] = (-np.inf, np.inf) if start.intercept else 0.0
    shape[:, 1:] = problem.shape
    shape[0] *= start.penalty.lasso
    shape[1] *= start.penalty.ridge / moments.n
    return Coordinates(basis, gram, shape, spread * sqrt(moments.weight))


def _coordinates(basis: Array, slopes: Array) -> Array:
    beta = slopes / basis.diagonal()
    beta[0] -= basis[0, 1:] @ beta[1:] / basis[0, 0]
    return beta


def _rows(regression: Regression, basis: Array, unit: float) -> Array:
    """They are kept, since they serve every size of a penalty."""
    start = regression.start
    shift = start.solution.predictor.shift
    key = (bool(start.penalty), start.response)

    def write_out(rows: Rows) -> list[Array]:
        columns = start.coding.matrix(rows) - shift
        if start.penalty:
            z = columns * (basis.diagonal() / unit)
            z[:, 1:] += basis[0, 1:] / unit
        else:
            z = columns @ (basis / unit)
        return [rows.root_weighted(z.T).T]

    if key not in regression.held:
        regression.held[key] = np.ascontiguousarray(joined(regression.reduce(write_out)))
    return regression.held[key]
