"""The classical diagnostics, over all the rows."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from lineal.design.rows import Rows
from lineal.diagnosis.examination import Examination, examine
from lineal.diagnosis.neighbours import steps_in_time
from lineal.errors import LinealError
from lineal.estimation.validation import Estimate
from lineal.inference.distributions import chi2_p_value, f_p_value
from lineal.inference.statistics import df_model
from lineal.language import tr
from lineal.losses.precision import accurately
from lineal.moments.moments import Removed
from lineal.moments.sufficient import sufficient_statistics
from lineal.numerics.double_double import Array, rounded
from lineal.passes.threads import add_each
from lineal.results.residuals import fitted, require_leverages, residuals, whitened
from lineal.results.result import FitResult
from lineal.solvers.least_squares import least_squares
from lineal.solvers.solution import unshifted_root


@np.errstate(all="ignore")
def influence(estimate: Estimate) -> dict[str, Array]:
    if estimate.fit.instrumented:
        raise LinealError(
            tr("Leverage and Cook's distance are for least squares, not for instruments.")
        )
    require_leverages(estimate.fit)
    examined = examine(estimate)

    def describe(rows: Rows) -> list[list[Array]]:
        measures = examined.influence(rows)
        pinned = np.isnan(measures.cook) & (measures.leverage > 0.5)
        left_out = np.where(pinned, np.nan, measures.residual / (1 - measures.leverage))
        columns = (
            measures.residual,
            measures.studentized,
            measures.leverage,
            measures.cook,
            left_out,
        )
        return [[column] for column in (rows.block.row_numbers, *columns)]

    names = ("row", "residual", "studentized", "leverage", "cook", "loo_residual")
    parts = examined.source.reduce(describe, add_each, examined.extended)
    return dict(zip(names, map(np.concatenate, parts), strict=True))


def standard_root(fit: FitResult) -> Array:
    """The root of the inverse of the slopes' correlation matrix; zero rows for aliased terms."""
    moments = replace(fit.moments, removed=None)
    norms = moments.spreads(fit.intercept) / moments.unit * np.sqrt(moments.weight)
    assert fit.solution.root is not None
    return rounded(fit.solution.root)[1:] * norms[1 : moments.size, None]


@dataclass(slots=True)
class Steps:
    """The sum of squared differences between neighbours, which merges in order."""

    total: float
    ends: list[float]

    @classmethod
    def of(cls, values: Array) -> Steps:
        return cls(float(np.square(np.diff(values)).sum()), [*values[:1], *values[-1:]])

    def __add__(self, other: Steps) -> Steps:
        seam = (self.ends[-1] - other.ends[0]) ** 2 if self.ends and other.ends else 0.0
        ends = self.ends + other.ends
        return Steps(self.total + other.total + seam, ends[:1] + ends[-1:])


@np.errstate(all="ignore")
def overview(estimate: Estimate) -> dict[str, Any]:
    """With the scaled residuals e, Durbin and Watson's (1950) statistic is Σ(eᵢ − eᵢ₋₁)² / Σe²,
    and Jarque and Bera's (1980) is n·(skewness² + (kurtosis − 3)² / 4) / 6."""
    examined = examine(estimate)
    fit = examined.fit
    coding = examined.coding
    n = fit.n
    spread = fit.solution.explained_norm / np.sqrt(fit.moments.weight) or 1.0
    middle = fit.moments.means[fit.moments.size + fit.response] * _spans_constant(fit)
    step = (1 << 20) // coding.size + 1

    def summarise(rows: Rows) -> list[Any]:
        measures = examined.influence(rows)
        e = measures.scaled
        u = (fitted(fit, rows) - middle) / spread
        square = e * e
        extra = np.array([rows.root_weighted(u * u), rows.root_weighted(u * u * u), e])
        # A row of leverage 1 has no Cook's distance, and its NaN carries into the sum.
        left_out = np.square(e / (1 - measures.leverage) + 0 * measures.cook).sum()
        sums = [e.sum(), square.sum(), square @ e, square @ square, left_out]
        pieces = np.split(rows.root_weighted(extra), range(step, rows.size, step), 1)
        pairs = zip(pieces, rows.chunks(step), strict=True)
        projections = sum(piece @ whitened(fit, chunk) for piece, chunk in pairs)
        return [np.array(sums) / n, Steps.of(e), extra @ extra.T, projections]

    totals = examined.source.reduce(summarise, add_each, examined.extended)
    (mean, m2, m3, m4, left_out), steps, products, projections = totals
    timed = steps_in_time(examined)
    changes = np.square(timed[1]).sum() if timed else steps.total
    left_out = left_out if fit.transformation.has_leverages else np.nan
    variance = m2 - mean**2
    skewness = (m3 - 3 * mean * m2 + 2 * mean**3) / variance**1.5
    kurtosis = (m4 - 4 * mean * m3 + 6 * mean**2 * m2 - 3 * mean**4) / variance**2
    normality = float(n / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4))
    plain = ~coding.shrunk[1:]
    root = standard_root(fit)[plain]
    sizes = np.linalg.svd(root[root.any(1)], compute_uv=False) if root.any() else [np.nan]
    return {
        "vif": {
            n: float(r @ r) or np.nan
            for n, r in zip(compress(coding.names[1:], plain), root, strict=True)
        },
        "gvif": _generalised_inflation(examined),
        "condition_number": float(sizes[0] / sizes[-1]),
        "loo_rmse": float(fit.sigma * np.sqrt(left_out * n / fit.moments.weight)),
        "durbin_watson": float(changes / (n * m2)),
        "jarque_bera": {"statistic": normality, "df": 2, "p": chi2_p_value(normality, 2)},
        "breusch_pagan": _breusch_pagan(examined),
        "reset": _reset(products, projections, fit),
        **({"scale": fit.response_name} if fit.logarithm else {}),
    }


def _generalised_inflation(examined: Examination) -> dict[str, dict[str, float]]:
    """Fox and Monette's (1992) GVIF is the squared ratio by which the other terms enlarge the
    volume of a term's confidence region. Its 2·df-th root compares with the root of a VIF."""
    coding = examined.coding
    moments = replace(examined.fit.moments, removed=None)
    root = standard_root(examined.fit)
    gram = moments.gram
    spreads = moments.spreads(examined.fit.intercept) * np.sqrt(moments.weight)
    factors = {}
    for term, name in enumerate(coding.design.term_names):
        own = np.flatnonzero((coding.terms[1:] == term) & root.any(1)) + 1
        if term in coding.design.smooths or not len(own):
            continue
        sums = gram[0, own] * float(examined.fit.intercept)
        products = rounded(gram[np.ix_(own, own)] - sums[:, None] * sums[None] / moments.weight)
        correlations = products / np.outer(spreads[own], spreads[own])
        volume = np.log(np.linalg.svd(root[own - 1], compute_uv=False)).sum()
        size = np.linalg.slogdet(correlations)[1] + 2 * volume
        adjusted = float(np.exp(size / (2 * len(own))))
        factors[name] = {"gvif": float(np.exp(size)), "df": len(own), "adjusted": adjusted}
    return factors


def _spans_constant(fit: FitResult) -> bool:
    """Whether it has an intercept, or columns that add up to one, as a factor's do."""
    if fit.intercept:
        return True
    axis = fit.moments.means[: fit.moments.size] @ unshifted_root(fit.solution)
    return bool(np.isclose(axis @ axis * fit.moments.weight, 1.0, rtol=1e-12, atol=0))


def _breusch_pagan(examined: Examination) -> dict[str, float]:
    """In Koenker's (1981) form, the statistic is n·R² of the squared residuals on the columns."""
    fit = examined.fit
    if not fit.sigma > 0 or not df_model(fit):
        return dict.fromkeys(("statistic", "df", "p"), np.nan)

    def squared(rows: Rows) -> Rows:
        squares = rows.weighted((residuals(fit, rows) / fit.sigma) ** 2)
        return replace(rows, responses=[squares], weights=None)

    summary = sufficient_statistics(examined.source.adjusted(squared), coding=examined.coding)
    if removed := fit.moments.removed:  # whose sizes say which columns are only rounding noise
        whole = np.append(removed.whole[: fit.moments.size], 0.0)
        removed = Removed(removed.rank, between=np.zeros_like(whole), whole=whole)
    _, (auxiliary,) = accurately(
        summary, lambda moments: least_squares(replace(moments, removed=removed), True)
    )
    statistic = fit.n * np.divide(auxiliary.explained_norm, auxiliary.total_norm) ** 2
    df = round(auxiliary.parameters) - 1
    return {"statistic": float(statistic), "df": df, "p": chi2_p_value(statistic, df)}


def _reset(products: Array, projections: Array, fit: FitResult) -> dict[str, float]:
    """Ramsey's (1969) RESET is the F test of adding the fitted values' squares and cubes."""
    left = products - projections @ projections.T
    independent = np.linalg.det(left[:2, :2]) > 1e-20 * products[0, 0] * products[1, 1]
    if fit.transformation or fit.df_resid <= 2 or not independent:
        return dict.fromkeys(("statistic", "df", "p"), np.nan)
    gain = left[2, :2] @ np.linalg.solve(left[:2, :2], left[2, :2])
    f = float(gain / 2 / ((left[2, 2] - gain) / (fit.df_resid - 2)))
    return {"statistic": f, "df": 2, "p": f_p_value(f, 2, fit.df_resid - 2)}
