"""Estimates and tests of linear combinations of the coefficients, by the fit's own errors."""

from math import nan
from typing import NamedTuple

import numpy as np

from lineal.inference.distributions import f_p_value, t_p_value, t_quantile
from lineal.numerics.double_double import Array, dot, rounded
from lineal.results.records import NO_VARIANCE
from lineal.results.result import FitResult
from lineal.solvers.solution import unshifted_root
lazy from lineal.inference.random_effects import compute_satterthwaite_df
lazy from lineal.inference.satterthwaite import wishart_df


class FTest(NamedTuple):
    f: float
    df: float
    df_resid: float

    @property
    def p(self) -> float:
        return f_p_value(*self)

    def as_dict(self) -> dict[str, float]:
        return {"f": self.f, "df": round(self.df), "df_resid": self.df_resid, "p": self.p}


def shifted(fit: FitResult, rows: Array) -> Array:
    """Combinations of the coefficients, as those of the predictor's slopes."""
    return rows - rows[:, :1] * fit.solution.predictor.shift


def values_of(fit: FitResult, rows: Array) -> Array:
    """With any aliased coefficient at 0."""
    predictor = fit.solution.predictor
    return rounded(dot(shifted(fit, rows), predictor.slopes) + rows[:, 0] * predictor.level)


def axes_of(fit: FitResult, rows: Array) -> Array:
    """In the whitened coordinates, where the errors' meat is."""
    assert fit.solution.root is not None
    return rounded(dot(shifted(fit, rows), fit.solution.root))


def negligible_variance(fit: FitResult) -> float:
    """A variance of the sandwich, over the square of its scale, that is only rounding noise."""
    errors = fit.errors
    return NO_VARIANCE * (fit.sigma / errors.scale) ** 2 if errors and errors.scale > 0 else 0.0


def df_of_each(fit: FitResult) -> Array | None:
    """Of each coefficient's t, if they differ."""
    if fit.errors:
        return fit.errors.df_each
    if fit.solution.df is not None or not fit.solution.smooths:
        return fit.solution.df
    is_fixed = ~fit.coding.shrunk & ~np.isnan(fit.solution.coef)
    if (fixed_df := compute_satterthwaite_df(fit, unshifted_root(fit.solution)[is_fixed])) is None:
        return None
    df = np.full(fit.coding.size, fit.df_resid)
    df[is_fixed] = fixed_df
    return df


def compute_row_df(fit: FitResult, rows: Array) -> Array | float:
    """Of the interval for each combination, as `denominator` gives it for one."""
    axes = axes_of(fit, rows)
    if fit.errors and fit.errors.overlaps:
        return wishart_df(fit.errors.overlaps, axes[:, None])
    df = compute_satterthwaite_df(fit, axes)
    return fit.df_test if df is None else df


def denominator(fit: FitResult, axes: Array, used: Array) -> tuple[float, float]:
    """The degrees of freedom of a test along these axes, and a factor on its F. `used` marks the
    coefficients that it involves."""
    if fit.errors and fit.errors.overlaps:  # Hotelling's T², as in clubSandwich's HTZ test
        wishart = float(wishart_df(fit.errors.overlaps, axes[None])[0])
        df = wishart - len(axes) + 1
        return (df, df / wishart) if df > 0 else (nan, nan)
    if fit.solution.smooths and (axis_df := compute_satterthwaite_df(fit, axes)) is not None:
        if axis_df.min() <= 2 or len(axes) == 1:
            return float(axis_df.min()), 1.0
        mean = np.mean(axis_df / (axis_df - 2))  # of F, which Fai and Cornelius (1996) match
        return float(2 * mean / (mean - 1)), 1.0
    each = df_of_each(fit)
    return (fit.df_test if each is None else float(np.fmin.reduce(each[used], initial=np.inf))), 1.0


@np.errstate(all="ignore")
def joint_test(fit: FitResult, axes: Array, departures: Array, used: Array) -> FTest:
    """That the fit's coordinates along orthonormal `axes` depart by chance alone."""
    count = len(axes)
    errors = fit.errors
    undefined = FTest(nan, count, fit.df_test)
    if fit.exact or not count:
        return undefined
    if errors is None:
        f = np.square(departures / fit.sigma).mean()
    else:
        variances, directions = np.linalg.eigh(axes @ errors.meat @ axes.T)
        least = max(1e-13 * variances[-1], negligible_variance(fit))
        lost = np.isnan(errors.se) & ~np.isnan(fit.solution.coef)
        if not variances[0] > least or lost[used].any():
            return undefined  # as with fewer clusters than restrictions
        f = (np.square(departures @ directions / errors.scale) / variances).mean()
    df, factor = denominator(fit, axes, used)
    return FTest(float(f * factor), count, df)


@np.errstate(all="ignore")
def orthonormal(fit: FitResult, rows: Array, values: Array | float) -> tuple[Array, Array]:
    """Axes that span the restrictions rows·coef = values, and the fit's departures along them."""
    axes = axes_of(fit, rows)
    lengths = np.abs(axes).max(1)
    left, sizes, right = np.linalg.svd(axes / lengths[:, None], full_matrices=False)
    count = int(np.linalg.matrix_rank(rows / np.abs(rows).max(1)[:, None]))
    departures = (values_of(fit, rows) - values) / lengths
    return right[:count], departures @ left[:, :count] / sizes[:count]


def wald_test(fit: FitResult, rows: Array, values: Array | float = 0.0) -> FTest:
    return joint_test(fit, *orthonormal(fit, rows, values), rows.any(0))


def inestimable(fit: FitResult, rows: Array) -> Array:
    """The combinations that would change if another of some dependent columns were aliased."""
    if (aliases := fit.solution.dependencies) is None:
        return np.zeros(len(rows), bool)
    moments = fit.moments
    spreads = (moments.spreads(centred=False) / moments.unit)[: moments.size]
    sizes = np.abs(shifted(fit, rows))
    # A column that takes no part in a dependency has only rounding there, in its own units.
    reach = (sizes / np.where(spreads > 0, spreads, np.inf)).max(1, keepdims=True)
    slack = 1e-8 * (sizes + reach * spreads) + 1e-12 * np.abs(rows)
    return (np.abs(shifted(fit, rows) @ aliases.vectors) > slack @ np.abs(aliases.vectors)).any(1)


@np.errstate(all="ignore")
def estimates(
    fit: FitResult, rows: Array, level: float, constants: Array | float = 0.0
) -> dict[str, Array]:
    """Of rows·coef + constants. A fit that offers no standard errors has none here either."""
    values = np.where(inestimable(fit, rows), nan, values_of(fit, rows) + constants)
    se = np.full(len(rows), nan)
    df = np.full(len(rows), nan)
    if not fit.untested:
        axes = axes_of(fit, rows)
        lengths = np.abs(axes).max(1).clip(1e-300)
        axes /= lengths[:, None]
        se = lengths * _spreads(fit, axes, rows != 0) + 0 * values
        df[:] = [denominator(fit, axes[k : k + 1], rows[k] != 0)[0] for k in range(len(rows))]
    t = values / (nan if fit.exact else np.where(se > 0, se, nan))
    reach = se * t_quantile(level, df)
    return {
        "estimate": values,
        "se": se,
        "t": t,
        "p": t_p_value(t, df),
        "lower": values - reach,
        "upper": values + reach,
        "df": df,
    }


def _spreads(fit: FitResult, axes: Array, used: Array) -> Array:
    squares = np.square(axes).sum(1)
    if not (errors := fit.errors):
        return fit.sigma * np.sqrt(squares)
    variances = np.einsum("ij,ij->i", axes @ errors.meat, axes)
    lost = np.isnan(errors.se) & ~np.isnan(fit.solution.coef)
    lost[0] &= not fit.transformation.hides_intercept
    undefined = (used & lost).any(1) | (variances < negligible_variance(fit) * squares)
    return np.where(undefined, nan, errors.scale * np.sqrt(variances))
