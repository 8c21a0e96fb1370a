"""The statistics that follow from a fit's result."""

from math import hypot, inf, log, nan, pi

import numpy as np

from lineal.inference.combinations import FTest, df_of_each, wald_test
from lineal.inference.distributions import t_p_value, t_quantile
from lineal.numerics.double_double import Array
from lineal.results.result import FitResult
from lineal.solvers.solution import unshifted_root


def r2(fit: FitResult) -> float:
    if fit.robust and fit.robust.r2 is not None:
        return fit.robust.r2
    removed = fit.moments.removed
    return _explained(fit, removed.between[fit.moments.size + fit.response] if removed else 0.0)


def within_r2(fit: FitResult) -> float:
    """Of what the transformation leaves. It measures squares, so a robust fit has none."""
    if not fit.transformation:
        return r2(fit)
    return nan if fit.robust else _explained(fit, 0.0)


def _explained(fit: FitResult, between: float) -> float:
    solution = fit.solution
    if not (total := hypot(solution.total_norm, between)):
        return nan
    unexplained = float(solution.residual_norm / total) ** 2
    # 1 − unexplained would lose the digits of a small R².
    if 0.5 < unexplained <= 1 and not fit.instrumented:
        return (hypot(solution.explained_norm, between) / total) ** 2
    return 1 - unexplained


def adjusted_r2(fit: FitResult) -> float:
    if not fit.df_resid > 1e-9:
        return nan
    return 1 - (1 - r2(fit)) * (fit.n - fit.intercept) / fit.df_resid


def information_criterion(fit: FitResult, cost: float) -> float:
    """AIC at a cost of 2 and BIC at log n. As in R, σ counts as a parameter."""
    if fit.robust or fit.instrumented:
        return nan
    if not fit.solution.residual_norm:
        return -inf
    log_variance = 2 * log(fit.solution.residual_norm) - log(fit.n)
    deviance = fit.n * (log(2 * pi) + 1 + log_variance) - fit.moments.log_weight
    return cost * (fit.parameters + 1) + deviance


def df_model(fit: FitResult) -> float:
    return fit.solution.parameters - fit.intercept


def overall_test(fit: FitResult) -> FTest:
    """Of all the slopes together."""
    count = df_model(fit)
    if fit.untested or fit.solution.smooths or not count or fit.exact:
        return FTest(nan, count, fit.df_test)
    if fit.errors:
        slopes = np.flatnonzero(~np.isnan(fit.solution.coef[1:])) + 1
        return wald_test(fit, np.eye(fit.coding.size)[slopes])
    ratio = fit.solution.explained_norm / fit.sigma
    return FTest(ratio * ratio / count, count, fit.df_test)


@np.errstate(all="ignore")
def vcov(fit: FitResult) -> Array:
    """NaN in the rows and columns of the terms that have no standard error."""
    if fit.untested or fit.solution.root is None:
        return np.full((fit.coding.size,) * 2, nan)
    root = unshifted_root(fit.solution) * (fit.errors.scale if fit.errors else fit.sigma)
    matrix = (root @ fit.errors.meat if fit.errors else root) @ root.T
    undefined = 0 * fit.se
    return (matrix + matrix.T) / 2 + np.add.outer(undefined, undefined)


@np.errstate(all="ignore")
def t_values(fit: FitResult) -> Array:
    """A shrunk coefficient has none, since its term is tested as a whole."""
    values = fit.solution.coef / (nan if fit.exact else fit.se)
    return np.where(fit.coding.shrunk, nan, values) if fit.solution.smooths else values


def p_values(fit: FitResult) -> Array:
    return t_p_value(t_values(fit), df_of_t(fit))


def confidence_intervals(fit: FitResult, level: float) -> Array:
    reach = fit.se * t_quantile(level, df_of_t(fit))
    return fit.solution.coef[:, None] + np.outer(reach, [-1, 1])


def df_of_t(fit: FitResult) -> Array | float:
    return fit.df_test if (each := df_of_each(fit)) is None else each


@np.errstate(all="ignore")
def spread_ratios(fit: FitResult) -> Array:
    """Each column's standard deviation over the response's."""
    size = fit.moments.size
    spreads = fit.moments.spreads(centred=True) / fit.moments.unit
    return np.append(nan, spreads[1:size] / spreads[size + fit.response])


@np.errstate(all="ignore")
def standardized(fit: FitResult) -> Array:
    return fit.solution.coef * spread_ratios(fit)
