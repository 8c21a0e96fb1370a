"""The fit of two sets of rows together, from the moments of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from lineal.design.coding import Coding
from lineal.design.design import FormulaDesign
from lineal.design.rows import Tally
from lineal.design.source import Source
from lineal.errors import LinealError, alternatives
from lineal.language import tr
from lineal.losses.precision import accurately
from lineal.moments.moments import Moments
from lineal.moments.rescaling import common_scaling, rescaled
from lineal.moments.sufficient import coded, sufficient_statistics
from lineal.numerics.double_double import dot, extend, rounded
from lineal.options import CV
from lineal.results.result import FitResult
from lineal.solvers.least_squares import least_squares
from lineal.specification import Specification
lazy from lineal.penalties.priors import priors_of
lazy from lineal.solvers.mixed import mixed_model


@dataclass(frozen=True, slots=True)
class Batch:
    moments: Moments
    tally: Tally
    digits: float  # that its moments can give


def check_updatable(fit: FitResult) -> None:
    spec = Specification.of(fit.options, fit.coding.design)
    causes = [*spec.reading_rows(), *["test_size"] * bool(fit.holdout)]
    causes += [
        f"{name}='cv'"
        for name in ("ridge", "lasso", "pcr", "pls")
        if getattr(fit.options, name) == CV
    ]
    causes += [name for name in ("auto", "select") if getattr(fit.options, name)]
    causes += [alternatives(["lag()", "diff()"])] if fit.coding.design.lags else []
    causes += [] if fit.moments.complete else [tr("wide data")]
    if causes:
        raise LinealError(
            tr(
                "A fit with {cause} cannot be updated exactly, since it needs the earlier rows "
                "again. Fit all the rows together.",
                cause=causes[0],
            )
        )


def batch_of(fits: Sequence[FitResult]) -> Batch:
    return Batch(fits[0].moments, fits[0].tally, min(fit.solution.digits for fit in fits))


def batch_from(source: Source, coding: Coding) -> Batch:
    """Moments that would do for these rows alone do for any rows that include them, since more
    rows only add to the variance in each direction."""
    given = coding if any(node.settings.get("ref") for node in coding.design.factors) else None
    solve = partial(least_squares, intercept=source.design.intercept)
    summary = sufficient_statistics(source, coding=given)
    if source.design.smooths:  # whose columns depend on one another by design
        solve = partial(
            mixed_model, intercept=source.design.intercept, priors=priors_of(summary.coding)
        )
    summary, solutions = accurately(summary, solve)
    digits = 15.0 if summary.moments.extended else min(each.digits for each in solutions)
    return Batch(summary.moments, summary.tally, digits)


def combine(
    fits: Sequence[FitResult],
    more: Sequence[Batch],
    declared: Mapping[str, Sequence[str]] = frozendict(),
) -> list[FitResult]:
    """`declared` has the order of each factor's levels. The fits lack what only residuals can
    give: a correction, and conformal widths."""
    first = fits[0]
    coding = first.coding
    batches = [batch_of(fits), *more]
    parts = [batch.moments.uncoded or batch.moments for batch in batches]
    if coding.position and any(part.cells is None for part in parts):
        parts = [_over(coding, part) for part in parts]
    scaling = common_scaling(parts, first.intercept)
    total = reduce(add, (rescaled(part, scaling) for part in parts))
    if total.cells is not None:
        design = coding.design
        if isinstance(design, FormulaDesign) and declared and declared != design.declared:
            design = replace(design, declared=declared)
        coding = Coding.discovered(design, total.cells.totals, strict=not first.group)
        total = coded(total, coding)
    else:
        coding = Coding(coding.design, coding.levels, coding.level_weights)
        total = replace(total, order=first.moments.order)
    penalty = Specification.of(first.options, coding.design).penalty
    solutions = penalty.on(coding, strict=not first.group).at(first.penalty).solve(total)
    assert solutions is not None
    tally = sum((batch.tally for batch in batches), Tally())
    digits = min(batch.digits for batch in batches)
    updated = []
    for fit in fits:
        solution = solutions[fit.response]
        solution = replace(solution, digits=min(solution.digits, digits))
        updated.append(replace(fit, coding=coding, solution=solution, moments=total, tally=tally))
    return updated


def _over(coding: Coding, moments: Moments) -> Moments:
    """A group that the sweep solver fitted has its columns for good, and so takes no new level."""
    if moments.cells is None:
        return moments
    if coding.mixtures(list(moments.cells.filled)):
        raise LinealError(
            tr("These rows have a level that no group had. Fit all the rows together.")
        )
    return replace(coded(moments, coding), uncoded=None)


def residual_moments(fit: FitResult, rows: Moments) -> tuple[float, float]:
    """The weighted mean and variance of a fit's residuals, on the rows whose moments are given."""
    moments = rows.uncoded or rows
    moments = rescaled(moments, common_scaling([moments], fit.intercept))
    moments = moments if moments.cells is None else coded(moments, fit.coding)
    predictor = fit.solution.predictor
    size = moments.size
    column = size + fit.response
    shift = moments.scaling.shift
    combination = extend(np.zeros(len(shift)))
    combination[:size] = -extend(predictor.slopes)
    combination[0] += combination[:size].dot(shift[:size] - predictor.shift)
    combination[0] += shift[column] - predictor.level
    combination[column] = 1.0
    combination = combination.scaled(1 / moments.unit)
    products = dot(moments.gram, combination) / moments.weight
    mean = float(rounded(products[0]))
    return mean, max(float(rounded(dot(products, combination))) - mean**2, 0.0)
