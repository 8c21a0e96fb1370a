"""Which columns the other terms all but determine, so that holding those equal describes no row."""

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.inference.terms import columns_by_term
from lineal.numerics.double_double import Array, rounded
from lineal.results.result import FitResult

_MAX_INFLATION = 10.0
_MAX_TERMS = 500
_MAX_NAMED = 3


def find_collinear_columns(fit: FitResult) -> dict[str, list[str]]:
    """For each column whose terms' contribution has a variance inflation factor over 10 among the
    contributions of the other terms: the terms that explain most of it."""
    design = fit.coding.design
    names = design.term_names
    if not fit.moments.complete or not 1 < len(names) <= _MAX_TERMS:
        return {}
    if isinstance(design, FormulaDesign):
        columns = [{name for node in term for name in node.columns} for term in design.terms]
    else:
        columns = [{name} for name in names]
    correlations = _correlate_contributions(fit)
    collinear = {}
    for term, own in enumerate(columns):
        others = [k for k, other in enumerate(columns) if not own & other]
        if len(own) > 1 or not others:
            continue
        jitter = 1e-9 * np.eye(len(others))
        slopes = np.linalg.solve(
            correlations[np.ix_(others, others)] + jitter, correlations[others, term]
        )
        shares = slopes * correlations[others, term]
        if shares.sum() > 1 - 1 / _MAX_INFLATION:
            largest = np.argsort(-shares, kind="stable")[:_MAX_NAMED]
            partners = (others[k] for k in largest if shares[k] > 0.2 * shares.max())
            collinear[min(own)] = list(
                dict.fromkeys(n for k in partners for n in sorted(columns[k]))
            )
    return collinear


def _correlate_contributions(fit: FitResult) -> Array:
    """Terms × terms, over the training rows. A term that adds nothing has zeros."""
    moments = fit.moments
    size = moments.size
    slopes = rounded(fit.solution.predictor.slopes) / moments.unit[:size]
    slopes = slopes / (fit.solution.total_norm or 1.0)
    gram = rounded(moments.gram)
    terms = columns_by_term(fit)
    products = np.array([slopes[own] @ gram[own, :size] for own in terms])
    covariances = np.array([products[:, own] @ slopes[own] for own in terms])
    covariances -= np.outer(products[:, 0], products[:, 0] / moments.weight)
    spreads = np.sqrt(np.where(covariances.diagonal() > 1e-24, covariances.diagonal(), np.inf))
    return covariances / np.outer(spreads, spreads)
