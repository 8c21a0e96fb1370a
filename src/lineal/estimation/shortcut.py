"""Plain least squares on one block of numbers, in one call of a kernel. The estimator's separate
steps would take longer than their arithmetic."""

from functools import cache
from math import sqrt
from typing import Any

import numpy as np

from lineal.design.coding import Coding
from lineal.design.design import MatrixDesign
from lineal.design.rows import Tally
from lineal.design.source import Source
from lineal.kernels.shifts import SMALL_ROWS, run_growth
from lineal.losses.precision import enough
from lineal.losses.regression import Regression
from lineal.moments.moments import SAFE_SQUARES, Moments, Scaling
from lineal.moments.sufficient import SufficientStatistics
from lineal.numerics.double_double import Array
from lineal.options import DEFAULTS
from lineal.results.result import FitResult
from lineal.solvers.solution import LinearPredictor, Solution
from lineal.specification import Specification
from lineal.tables.arrays import ArrayTable
from lineal.tables.base import ONE_BLOCK
lazy from lineal.kernels.small_fit import COEF, GROWTH, HIGH, LOW, SE, SHIFT, THETA, small_fit
lazy from lineal.solvers.least_squares import ROUNDOFF, correct_digits, has_full_rank

_FEW_COLUMNS = 64


def of_arrays(x: Any, y: Any) -> tuple[FitResult, Source] | None:
    """With no options. None unless the rows are few and finite."""
    if type(x) is not np.ndarray or type(y) is not np.ndarray or x.ndim != 2:
        return None
    n, width = x.shape
    plain = y.shape == (n,) and x.dtype.kind in "fiu" and y.dtype.kind in "fiu"
    if not (plain and _suits(n, width)):
        return None
    coding = _of_matrix(width)
    source = Source(ArrayTable({"X": x, "y": y}), coding.design)
    moments, solution = _solved([x, y], n, width)
    if solution:
        return FitResult(coding, DEFAULTS, solution, moments, response=0, tally=Tally(n)), source
    with np.errstate(all="ignore"):
        spec = Specification.of(DEFAULTS, coding.design)
        regression = _regression(source.changed(trusted=True), spec, coding, moments, None)
    return (regression.start, source) if regression else None


def of_source(source: Source, spec: Specification) -> Regression | None:
    """The fit that any loss or kind of error starts from. None unless it is plain, and small."""
    design = source.design
    table = source.table
    if spec.penalised or not table.in_memory or not _suits(n := table.size or 0, design.width):
        return None
    chosen = source.selectors or source.folds or source.adjust or source.weights or source.roles
    bare = design.plain and design.intercept and not (design.several or design.absorbed)
    if chosen or not bare or design.factors or source.missing == "impute" or table.distributed:
        return None
    if design.derived is not None or design.instruments:
        return None
    source = source.changed(trusted=True)
    rows = source.rows(next(table.blocks(source.request(resident=True, positioned=False))))
    parts: list[Any] = rows.dense + rows.responses
    if rows.size < n or type(parts[0]) is not np.ndarray:
        return None
    return _regression(source, spec, Coding.plain(design), *_solved(parts, n, design.width))


@cache
def _of_matrix(width: int) -> Coding:
    return Coding(MatrixDesign(width, None, True), {})


def _suits(n: int, width: int) -> bool:
    return 0 < width < _FEW_COLUMNS and width + 1 < n and n * (width + 1) < ONE_BLOCK


def _regression(
    source: Source, spec: Specification, coding: Coding, moments: Moments, solution: Solution | None
) -> Regression | None:
    """In extended precision if there is no solution yet. None if some value is not finite."""
    stats = SufficientStatistics(source, coding, moments, Tally(moments.n), moments.scaling)
    if solution:
        fit = FitResult(coding, spec.options, solution, moments, response=0, tally=stats.tally)
        return Regression(stats, spec.transform, spec.penalty, [fit])
    if not moments.finite:
        return None
    return Regression.solved(stats.extended(), spec.transform, spec.penalty)


def _solved(parts: list[Array], n: int, width: int) -> tuple[Moments, Solution | None]:
    """There is no solution unless float64 is enough."""
    size = width + 1
    out = np.empty((size + 1 - LOW, size + 1))
    root = np.empty((size, size))
    rss, tss, explained, least, squares, inflation, remoteness, scale, error = small_fit(
        parts, out, root
    )
    shift = out[SHIFT]
    scaling = Scaling(shift, None, run_growth(n) if n <= SMALL_ROWS else out[GROWTH])
    moments = Moments(out[:LOW], n, out[LOW], out[HIGH], scaling)
    safe = least > SAFE_SQUARES[0] and squares < SAFE_SQUARES[1] and rss > 0
    if not (safe and has_full_rank(inflation, remoteness * n * size)):
        return moments, None
    digits, se_digits = correct_digits(error, scale / rss + inflation, ROUNDOFF)
    if not enough(n, digits, se_digits):
        return moments, None
    return moments, Solution(
        coef=out[COEF, :size],
        se=out[SE, :size],
        predictor=LinearPredictor(shift[:size], shift.item(size), out[THETA, :size]),
        residual_norm=sqrt(rss),
        total_norm=sqrt(tss),
        explained_norm=sqrt(explained),
        parameters=float(size),
        digits=digits,
        se_digits=se_digits,
        root=root,
    )
