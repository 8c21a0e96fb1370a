"""Coefficients along a path of penalties."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.checks import amount, checked
from lineal.design.source import Source
from lineal.errors import LinealError
from lineal.estimation.preparation import prepare
from lineal.estimation.tuning import lasso_grid, problems_of, ridge_grid
from lineal.language import tr
from lineal.losses.precision import accurately
from lineal.moments.sufficient import SufficientStatistics
from lineal.numerics.double_double import Array
from lineal.options import Options
from lineal.penalties.none import Penalty
from lineal.results.records import Strength
from lineal.solvers.solution import Solution
from lineal.specification import Specification

AUTO = "auto"


@dataclass(frozen=True, repr=False)
class Traced:
    kind: str  # the penalty that varies: lasso or ridge
    penalties: Array
    terms: list[str]
    coef: Array  # penalties × terms
    standardized: Array  # penalties × slopes


def penalties_of(kind: str, given: Any) -> Array | None:
    if isinstance(given, str) and given == AUTO:
        return None
    if np.ndim(given) > 1 or not np.size(given):
        raise LinealError(
            tr("{kind} must be a list of penalties, or {auto!r}.", kind=kind, auto=AUTO)
        )
    return np.array([checked(kind, each, amount) for each in np.atleast_1d(given).tolist()])


def trace(
    source: Source, options: Options, kind: str, penalties: Array | None, response: int = 0
) -> Traced:
    """The other penalty stays as `options` have it."""
    spec = Specification.of(options, source.design)
    summary = prepare(source, spec)
    penalty = spec.penalty.on(summary.coding, strict=not source.partial)
    fixed = (options.ridge if kind == "lasso" else options.lasso) or 0.0
    problem = problems_of(summary, penalty.constraints)(response)
    if penalties is None:
        penalties = lasso_grid(problem, fixed) if kind == "lasso" else ridge_grid(problem)
    order = np.argsort(-penalties, kind="stable")
    lassos = penalties[order] if kind == "lasso" else np.full(len(order), fixed)
    ridges = np.full(len(order), fixed) if kind == "lasso" else penalties[order]
    coef = np.empty((len(order), problem.size + 1))
    exact = np.zeros(len(order), dtype=bool)  # solved one by one, as a single fit is
    if isinstance(summary, SufficientStatistics):
        unpenalised = Penalty(options, penalty.design)

        def solved(
            stats: SufficientStatistics, ridge: float
        ) -> tuple[SufficientStatistics, list[Solution]]:
            strength = Strength(ridge, 0.0, options.standardize)
            return accurately(stats, (penalty.at(strength) if ridge else unpenalised).solve)

        exact = (lassos == 0) & (ridges == 0) & (options.bounds is None)
        if problem.is_smooth(lassos):
            summary = solved(summary, ridges[-1])[0]
            vast = ridges[0] > 1e8 * ridges[ridges > 0].min(initial=np.inf)
            exact |= summary.moments.extended or (vast and not options.standardize)
        for k in np.flatnonzero(exact):
            summary, solutions = solved(summary, ridges[k])
            coef[order[k]] = solutions[response].coef
    if not exact.all():
        coef[order[~exact], 1:] = problem.path(lassos[~exact], ridges[~exact])
        coef[order[~exact], 0] = problem.intercepts(coef[order[~exact], 1:])
    first = not source.design.intercept or bool(source.design.absorbed)
    return Traced(
        kind=kind,
        penalties=penalties,
        terms=summary.coding.names[first:],
        coef=coef[:, first:],
        standardized=coef[:, 1:] / problem.per_beta,
    )
