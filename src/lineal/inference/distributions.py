"""Tail areas and quantiles. SciPy loads on first use, which a bare fit never comes to."""

from functools import lru_cache
from typing import Any

import numpy as np
lazy from scipy.special import chdtrc, fdtrc, ndtr, stdtr, stdtrit

from lineal.numerics.double_double import Array

_STEP = 0.2


def t_p_value(t: Array, df: Array | float) -> Array:
    return 2 * stdtr(df, -np.abs(t))


def t_quantile(level: float, df: Any) -> Any:
    """How many standard errors reach from the middle to the end of an interval at this level."""
    if isinstance(df, int | float) or not np.ndim(df):
        return _t_quantile(level, float(df))
    distinct, which = np.unique(df, return_inverse=True)
    return -stdtrit(distinct, (1 - level) / 2)[which]


@lru_cache(64)
def _t_quantile(level: float, df: float) -> float:
    return -float(stdtrit(df, (1 - level) / 2))


def f_p_value(f: float, numerator: float, denominator: float) -> float:
    return float(fdtrc(numerator, denominator, f))


def chi2_p_value(statistic: float, df: float) -> float:
    return float(chdtrc(df, statistic))


@np.errstate(all="ignore")
def tukey_p_value(t: float, means: int, df: float) -> float:
    """The chance that some difference among so many equal means has a larger |t|. Both integrals
    are of smooth peaks, where the trapezoid rule converges at once. SciPy's takes ten times as
    long, and loses the digits of a small p."""
    if means <= 2 or not np.isfinite(t + df):
        return float(t_p_value(np.array(t), df))
    spread = 9 / np.sqrt(2 * df)
    peak = -np.log1p(t * t / df) / 2

    def over_scales(low: float, high: float) -> tuple[Array, Array]:
        """The logarithms of the estimated σ, each with its weight."""
        logs, step = np.linspace(low - spread - 30 / df, high + min(spread, 2.3), 240, retstep=True)
        return logs, step * np.exp(df * (logs - np.expm1(2 * logs) / 2))

    logs, weights = over_scales(peak, min(peak + 2.3, 0))
    ranges = np.sqrt(2) * abs(t) * np.exp(logs)[:, None]
    largest = np.minimum(ranges, 80) / 2 + np.arange(-9, 9, _STEP)
    below = ndtr(largest)
    beyond = -np.expm1((means - 1) * np.log1p(-(ndtr(largest - ranges) / below).clip(max=1)))
    density = means * below ** (means - 1) * np.exp(-(largest**2) / 2) / np.sqrt(2 * np.pi)
    tails = (density * beyond).sum(1) * _STEP
    return min(float(weights @ tails / over_scales(0, 0)[1].sum()), 1.0)
