"""The F test between two least-squares fits, of which one contains the other."""

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from lineal.design import syntax
from lineal.design.design import FormulaDesign
from lineal.design.syntax import Node, Term, own_column
from lineal.errors import LinealError
from lineal.inference.combinations import FTest
from lineal.language import sentences, tr
from lineal.numerics.double_double import Array
from lineal.results.result import FitResult

# A fit's residuals times √weight, or None if it no longer has its rows.
GetResiduals = Callable[[FitResult], Array | None]
_POLYNOMIALS = ("poly", "center", "scale", "minmax")
_SPLINES = ("bs", "ns")


@np.errstate(all="ignore")
def run_f_test(
    first: FitResult, second: FitResult, get_residuals: GetResiduals
) -> dict[str, float]:
    """The rows are read only if the terms do not prove that the models are nested."""
    small, large = sorted([first, second], key=attrgetter("parameters"))
    for fit in (small, large):
        _require_classical(fit)
    has_same_offsets = set(small.coding.design.offsets) == set(large.coding.design.offsets)
    spreads = [_describe_columns(fit)[1, fit.moments.size + fit.response] for fit in (small, large)]
    if small.n != large.n or (has_same_offsets and not np.isclose(spreads[0], spreads[1], 1e-7, 0)):
        raise LinealError(
            tr(
                "The models must have the same response, rows and weights; they have {first:,} and "
                "{second:,} rows.",
                first=small.n,
                second=large.n,
            )
        )
    gain = np.float64(small.solution.residual_norm) ** 2 - large.solution.residual_norm**2
    count = large.parameters - small.parameters
    is_possible = count > 0 and gain >= -1e-9 * large.solution.residual_norm**2
    is_proven = is_possible and has_same_offsets and _contains_terms(large, small)
    if not is_proven and not (is_possible and _contains_fitted_values(large, small, get_residuals)):
        raise LinealError(tr("Neither model is nested in the other. See lineal.compare."))
    f = np.nan if large.exact else float(max(gain, 0) / count / large.sigma**2)
    return FTest(f, round(count), large.df_resid).as_dict()


def _require_classical(fit: FitResult) -> None:
    if fit.solution.smooths or fit.options.auto:
        raise LinealError(
            tr(
                "The F test of nested models is for unpenalised terms. For a curve to test so, use "
                "ns()."
            )
        )
    if not fit.classical or fit.errors or fit.instrumented:
        advice = "" if fit.penalty else tr("Use wald(), which takes the model's own errors.")
        problem = tr("The F test of nested models is for least squares with classical errors.")
        raise LinealError(sentences(problem, advice))


def _contains_fitted_values(
    large: FitResult, small: FitResult, get_residuals: GetResiduals
) -> bool:
    """If so, the large model's residuals are orthogonal to the difference between the two fits."""
    large_residuals = get_residuals(large)
    small_residuals = get_residuals(small)
    if large_residuals is None or small_residuals is None:
        raise LinealError(
            tr(
                "The terms do not show that one model is nested in the other, and a saved or "
                "updated model has no rows to tell by. Fit both models again."
            )
        )
    unit = small.solution.residual_norm or 1.0
    difference = (small_residuals - large_residuals) / unit
    rounding = 1e-12 + 1e-14 * large.response_size / unit
    product = abs(difference @ large_residuals / unit)
    return bool(
        product
        <= 1e-8 * np.linalg.norm(difference) * large.solution.residual_norm / unit + rounding
    )


def _describe_columns(fit: FitResult) -> Array:
    """The mean, standard deviation, minimum and maximum of each of [1 X y], with shape (4, ·)."""
    moments = fit.moments
    return np.array([moments.means, moments.spreads(True) / moments.unit, *fit.ranges])


def _contains_terms(large: FitResult, small: FitResult) -> bool:
    outer = large.coding.design
    inner = small.coding.design
    if not isinstance(outer, FormulaDesign) or not isinstance(inner, FormulaDesign):
        return _contains_columns(large, small)
    shared_states = outer.state.keys() & inner.state.keys()
    if not all(np.allclose(outer.state[key], inner.state[key], 1e-9, 0) for key in shared_states):
        return False
    outer_terms = _list_terms(outer)
    return all(
        any(_is_spanned(term, inner, each, outer) for each in outer_terms)
        for term in _list_terms(inner)
    )


def _contains_columns(large: FitResult, small: FitResult) -> bool:
    """Columns of arrays have no names, so they are matched by their summaries."""
    if small.transformation or large.transformation or small.intercept > large.intercept:
        return False
    outer, inner = (_describe_columns(fit)[:, 1 : fit.moments.size].T for fit in (large, small))
    return all((np.abs(outer - column) <= 1e-10 * column[1]).all(1).any() for column in inner)


def _list_terms(design: FormulaDesign) -> list[Term]:
    """With the absorbed factors, and the intercept as an empty term."""
    absorbed = [
        tuple(syntax.compose("call", "C", "C({})", [syntax.column(name)]) for name in names)
        for names in design.absorbed
    ]
    return [*design.terms, *absorbed, *[()] * design.intercept]


def _is_spanned(term: Term, inner: FormulaDesign, other: Term, outer: FormulaDesign) -> bool:
    """Whether the columns of `other`, with the intercept, span those of `term`. A factor spans any
    function of its column."""
    if len(term) == len(other) == 1 and outer.intercept and not inner.is_factor(term[0]):
        (base, degree), (other_base, other_degree) = map(_get_polynomial, (term[0], other[0]))
        if base == other_base and degree <= other_degree and term[0].value not in _SPLINES:
            return True
    factors = [node for node in other if outer.is_factor(node)]
    coded_columns = {own_column(node) for node in factors}
    numeric = set(other).difference(factors)
    remaining = set(term) - set(other)
    return numeric <= set(term) and all(coded_columns >= set(node.columns) for node in remaining)


def _get_polynomial(node: Node) -> tuple[str, float]:
    """The key of the variable whose powers a node spans, and the highest of them."""
    if node.kind == "call" and node.value in (*_POLYNOMIALS, *_SPLINES):
        return node.operands[0].key, node.settings.get("degree", 1)
    return node.key, 1
