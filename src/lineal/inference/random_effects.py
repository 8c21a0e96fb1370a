"""Random effects: the terms with s() that have factors and no curve, outside pooled()."""

from collections.abc import Collection

import numpy as np

from lineal.design.design import Design, FormulaDesign
from lineal.numerics.double_double import Array, rounded
from lineal.results.result import FitResult
lazy from lineal.solvers.variance_components import VarianceComponents

_BOUNDARY_EDF = 1e-5  # under which a term's variance is zero, and is not a free parameter


def find_random_terms(design: Design) -> dict[int, set[str]]:
    """The columns that group each random term's rows, by the index of the term."""
    if not design.smooths or not isinstance(design, FormulaDesign):
        return {}
    return {
        piece.term: {name for node in piece.factors for name in node.columns}
        for piece in design.pieces
        if piece.shrunk and not piece.curves and design.terms[piece.term] not in design.pooled
    }


def find_zeroed_terms(design: Design, conditioned: Collection[str]) -> list[int]:
    """The random terms that an estimate holds at zero. It keeps only those whose grouping columns
    are all `conditioned` on, as when it is of the levels themselves."""
    terms = find_random_terms(design).items()
    return [term for term, groupings in terms if not groupings.issubset(conditioned)]


def get_variance_components(fit: FitResult) -> VarianceComponents | None:
    """None if no random term has a variance. It is computed at first use."""
    solution = fit.solution
    if solution.variance_components is None and (terms := _find_varying_terms(fit)):
        assert solution.root is not None
        ends = np.searchsorted(fit.coding.terms, [[term, term + 1] for term in terms])
        solution.variance_components = VarianceComponents.from_posterior(
            root=rounded(solution.root),
            effects=solution.coef / fit.sigma,
            columns=[slice(*each) for each in ends.tolist()],
            relative_sds=np.array(list(terms.values())) / fit.sigma,
            df_resid=fit.df_resid,
        )
    return solution.variance_components


def _find_varying_terms(fit: FitResult) -> dict[int, float]:
    """The standard deviation of each random term that has one, by the index of the term."""
    design = fit.coding.design
    if not (random_terms := find_random_terms(design)) or fit.exact or not fit.sigma > 0:
        return {}
    return {
        term: smooth.spread
        for term, smooth in zip(design.smooths, fit.solution.smooths, strict=True)
        if term in random_terms and smooth.edf > _BOUNDARY_EDF and smooth.spread > 0
    }


def find_unidentified_terms(fit: FitResult) -> list[int]:
    """The random terms whose variance the rows cannot tell from other terms or other variances."""
    design = fit.coding.design
    random_terms = find_random_terms(design)
    smooths = zip(design.smooths, fit.solution.smooths, strict=True)
    terms = [k for k, each in smooths if k in random_terms and np.isnan(each.spread)]
    varying = _find_varying_terms(fit)
    if len(varying) > 1 and (components := get_variance_components(fit)):
        terms += np.compress(components.is_unidentified, list(varying)).tolist()
    return sorted(terms) if fit.sigma > 0 else []


def compute_satterthwaite_df(fit: FitResult, axes: Array) -> Array | None:
    """For each row of `axes`, in whitened coordinates. None if the fit has no random effects."""
    if (components := get_variance_components(fit)) is None:
        return None
    assert fit.solution.root is not None
    with np.errstate(all="ignore"):  # an aliased coefficient has an axis of zeros
        return components.compute_df(rounded(fit.solution.root), axes)
