"""Classical intervals for a few rows of a matrix. The predictor's separate steps would take far
longer than their arithmetic."""

from typing import Any

import numpy as np
lazy import polars as pl

from lineal.design.new_rows import OK
from lineal.inference.distributions import t_quantile
from lineal.kernels.columns import flag_outside, squared_lengths
from lineal.numerics.double_double import Array
from lineal.prediction.predictor import EXTRAPOLATION
from lineal.results.residuals import NARROW, fitted_matrix
from lineal.results.result import FitResult

_FEW_ROWS = 2000
_STATUS = np.array([OK, EXTRAPOLATION], dtype=object)


def with_intervals(fit: FitResult, x: Array, level: float) -> Any:
    """None unless the fit is plain least squares, and the rows are few and finite."""
    root = fit.solution.root
    plain = fit.classical and not (fit.errors or fit.transformation) and fit.options.weights is None
    plain = plain and fit.imputation is None
    if not (plain and type(root) is np.ndarray and len(root) <= NARROW and fit.df_resid > 0):
        return None
    predictor = fit.solution.predictor
    if x.ndim != 2 or len(x) > _FEW_ROWS or (centre := fitted_matrix(predictor, x)) is None:
        return None
    lengths = np.empty(len(x))
    squared_lengths([x], predictor.shift, np.ascontiguousarray(root), lengths)
    outside = np.zeros(len(x), dtype=bool)
    flag_outside([x], fit.moments.low[1:], fit.moments.high[1:], outside)
    half = t_quantile(level, fit.df_resid) * (fit.sigma * np.sqrt(lengths + 1))
    others = [
        pl.Series("lower", centre - half),
        pl.Series("upper", centre + half),
        pl.Series("status", _STATUS.take(outside).tolist(), pl.String),
    ]
    return pl.Series("prediction", centre).to_frame().hstack(others)
