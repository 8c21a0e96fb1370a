"""What the first stages say of a fit with instruments."""

from itertools import pairwise
from math import inf, nan
from typing import Any

import numpy as np
lazy from scipy.special import fdtri

from lineal.errors import LinealError
from lineal.inference.combinations import FTest
from lineal.inference.distributions import chi2_p_value, t_p_value, t_quantile
from lineal.language import tr
from lineal.results.instruments import FirstStage, Instruments, ReducedForm
from lineal.results.result import FitResult
lazy from lineal.solvers.scipy_linalg import eigvals

WEAK = 10  # Staiger and Stock's (1997) rule for the first-stage F


def _instruments(fit: FitResult) -> Instruments:
    if fit.instruments is None:
        raise LinealError(tr("This model has no instruments, as y ~ x | d ~ z would."))
    return fit.instruments


def endogenous_names(fit: FitResult) -> list[str]:
    return fit.coding.names[-len(_instruments(fit).first_stages) :]


@np.errstate(all="ignore")
def first_stages(fit: FitResult, level: float) -> dict[str, Any]:
    record = _instruments(fit)
    terms = record.names[fit.shown]
    coef, se, df = (
        np.concatenate([getattr(stage, name)[fit.shown] for stage in record.first_stages])
        for name in ("coef", "se", "df")
    )
    exact = np.repeat([np.isnan(stage.classical_f) for stage in record.first_stages], len(terms))
    t = np.where(exact, nan, coef / se)
    reach = se * t_quantile(level, df)
    return {
        "endogenous": [name for name in endogenous_names(fit) for _ in terms],
        "term": terms * len(record.first_stages),
        "coef": coef,
        "se": se,
        "t": t,
        "p": t_p_value(t, df),
        "lower": coef - reach,
        "upper": coef + reach,
    }


def instrument_tests(fit: FitResult) -> dict[str, Any]:
    record = _instruments(fit)
    stages: dict[str, Any] = {}
    for name, stage in zip(endogenous_names(fit), record.first_stages, strict=True):
        stages[name] = FTest(*stage.test).as_dict()
        stages[name] |= {"classical_f": stage.classical_f, "partial_r2": stage.partial_r2}
        if stage.conditional:
            stages[name]["conditional"] = FTest(*stage.conditional).as_dict()
    statistic = record.overidentification
    return {
        "first_stage": stages,
        "wu_hausman": FTest(*record.wu_hausman).as_dict(),
        "sargan_hansen": {
            "statistic": statistic,
            "df": record.restrictions,
            "p": chi2_p_value(statistic, record.restrictions),
        },
    }


@np.errstate(all="ignore")
def anderson_rubin(fit: FitResult, level: float) -> list[tuple[float, float]]:
    """The values b for which the instruments do not explain y − b·d (Anderson and Rubin, 1949).
    That holds its level however weak they are, so it may be unbounded, in pieces, or empty."""
    record = _instruments(fit)
    if len(record.first_stages) > 1:
        raise LinealError(tr("Anderson-Rubin intervals are for one endogenous column."))
    if (form := record.reduced_form) is None or np.isnan(record.first_stages[0].test[0]):
        return [(nan, nan)]
    critical = fdtri(form.coef.shape[1], form.df, level) / form.factor
    pieces: list[tuple[float, float]] = []
    for low, high in pairwise([-inf, *_crossings(form, critical), inf]):
        inside = np.tan((np.arctan(low) + np.arctan(high)) / 2)
        if _statistic(form, inside) <= critical:
            start = pieces.pop()[0] if pieces and pieces[-1][1] == low else low
            pieces.append((start, high))
    return [(form.centre + form.unit * low, form.centre + form.unit * high) for low, high in pieces]


def _statistic(form: ReducedForm, theta: float) -> float:
    coef = form.coef[0] - theta * form.coef[1]
    covariance = np.tensordot([1, -theta, theta * theta], form.covariances, 1)
    return float(coef @ np.linalg.pinv(covariance, hermitian=True) @ coef)


def _crossings(form: ReducedForm, critical: float) -> list[float]:
    """There critical·V − ggᵀ is singular, and so they are the real eigenvalues of a quadratic
    matrix polynomial."""
    a, b = form.coef
    outer = [np.outer(a, a), np.outer(a, b) + np.outer(b, a), np.outer(b, b)]
    constant, linear, square = critical * form.covariances - outer
    unit = min(np.sqrt(critical * np.trace(form.covariances[0]) / (b @ b)), 1.0)  # about their size
    identity = np.eye(len(a))
    zero = 0 * identity
    left = np.block([[zero, identity], [-constant, unit * linear]])
    roots = eigvals(left, np.block([[identity, zero], [zero, unit * unit * square]]))
    return np.unique(unit * roots[np.isfinite(roots) & (roots.imag == 0)].real).tolist()


def measure_strength(stage: FirstStage) -> float:
    """The lesser of its own F and the classical one. With few clusters the first may be undefined,
    or large by chance."""
    return float(np.fmin((stage.conditional or stage.test)[0], stage.classical_f))


def has_weak_instruments(fit: FitResult) -> bool:
    stages = fit.instruments.first_stages if fit.instruments else []
    return any(measure_strength(stage) < WEAK for stage in stages)


def weakest_first_stage(fit: FitResult) -> float:
    """Its F, or NaN if there are no instruments."""
    stages = fit.instruments.first_stages if fit.instruments else []
    return min(((stage.conditional or stage.test)[0] for stage in stages), default=nan)
