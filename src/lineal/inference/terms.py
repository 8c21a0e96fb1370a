"""What each term adds to the predictions, as a whole."""

from collections.abc import Sequence
from math import nan

import numpy as np

from lineal.design.rows import Rows
from lineal.inference.distributions import f_p_value
from lineal.moments.moments import Moments
from lineal.numerics.double_double import Array, Real, rounded
from lineal.results.result import FitResult
lazy from lineal.inference.random_effects import find_unidentified_terms


def term_spreads(fit: FitResult) -> Array:
    """The standard deviation of each term's contribution over the training rows."""
    slopes = fit.solution.predictor.slopes
    return spreads_over(fit.moments, slopes, columns_by_term(fit), fit.solution.total_norm or 1.0)


def spreads_over(moments: Moments, given: Real, terms: Sequence[slice], scale: float) -> Array:
    """Of the plane that each term's columns make with these slopes. `scale` is about its size."""
    gram = rounded(moments.gram)
    slopes = rounded(given) / moments.unit[: moments.size]
    spreads = []
    for own in terms:
        weights = slopes[own] / scale
        square = weights @ gram[own, own] @ weights - (weights @ gram[0, own]) ** 2 / moments.weight
        spreads.append(scale * np.sqrt(max(float(square), 0) / moments.weight))
    return np.array(spreads)


def columns_by_term(fit: FitResult) -> list[slice]:
    ends = np.searchsorted(fit.coding.terms, np.arange(len(fit.coding.design.term_names) + 1))
    return list(map(slice, ends[:-1], ends[1:], strict=True))


def smooth_terms(fit: FitResult) -> dict[str, list[str] | Array]:
    """The figures of each term with s()."""
    design = fit.coding.design
    smooths = fit.solution.smooths
    f = np.array([nan if fit.exact else each.f for each in smooths])
    df = np.array([each.df for each in smooths])
    is_unidentified = np.isin(design.smooths, find_unidentified_terms(fit))
    return {
        "term": [design.term_names[k] for k in design.smooths],
        "edf": np.array([each.edf for each in smooths]),
        "effect": term_spreads(fit)[list(design.smooths)],
        "level_sd": np.where(is_unidentified, nan, [each.spread for each in smooths]),
        "f": f,
        "df": df,
        "p": np.array([f_p_value(*pair, fit.df_resid) for pair in zip(f, df, strict=True)]),
    }


def contributions(fit: FitResult, rows: Rows) -> list[Array]:
    """The mean prediction of the training rows, and then how far each term moves a row from it."""
    coding = fit.coding
    predictor = fit.solution.predictor
    drift = fit.moments.drift[: coding.size]
    slopes = predictor.slopes
    mean = float(rounded(slopes.dot(drift))) + predictor.level
    columns = [np.full(rows.size, mean)]
    for term, own in enumerate(columns_by_term(fit)):
        alone = slopes * (coding.terms == term).astype(float)
        alone[0] = -slopes[own].dot(drift[own])
        columns.append(rounded(coding.times(coding.of_term(rows, term), predictor.shift, alone)))
    return columns if rows.offset is None else [*columns, rows.offset]
