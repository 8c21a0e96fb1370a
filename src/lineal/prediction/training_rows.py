"""The residuals and fitted values of fits by group, in the order of the input."""

from dataclasses import replace

import numpy as np

from lineal.design.rules import LENIENT
from lineal.errors import LinealError
from lineal.estimation.groups import Grouping
from lineal.estimation.training import CHANGED, OTHER_ROWS, Inputs, in_input
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.prediction.predictor import Question, predictor_of
from lineal.results.many import ManyResults
from lineal.tables.base import Block


@np.errstate(all="ignore")
def by_row(many: ManyResults, inputs: Inputs, residuals: bool, aligned: bool) -> Array:
    """NaN for the rows of a group that has too few."""
    lenient = replace(many, coding=many.coding.under(LENIENT))
    predictor = predictor_of(lenient, Question(formula_scale=True))
    source = inputs.source(many)
    if holdout := next((fits[0].holdout for fits in many.members or () if fits), None):
        source = Grouping.of(source).training(source, many.options, holdout.split)

    def collect(block: Block) -> list[tuple[Array, ...]]:
        rows = source.rows(block)
        fitted = np.array([*predictor.evaluate(rows.block)[0].values()])
        errors = rows.with_offset(np.array(rows.response_columns)) - fitted
        values = errors if residuals else fitted
        return [(rows.block.positions, values.T, rows.weighted(errors[0] ** 2), fitted[0])]

    positions, values, squares, fitted = map(
        np.concatenate, zip(*source.reduce_blocks(collect), strict=True)
    )
    solutions = many.estimates[0].solutions
    stored = np.nansum(solutions.sigma**2 * solutions.df_resid)
    if many.members:
        stored = sum(fits[0].solution.residual_norm ** 2 for fits in many.members if fits)
    rounding = 1e-20 * np.nansum(fitted**2) + 1e-300 if stored else np.inf
    n = solutions.n[solutions.df_resid >= 0].sum()
    if (
        np.isfinite(values[:, 0]).sum() != n
        or abs(np.nansum(squares) - stored) > 1e-4 * stored + rounding
    ):
        raise LinealError(tr(CHANGED if inputs.data is None else OTHER_ROWS))
    values = values if predictor.outcomes.several else values[:, 0]
    return in_input(source, positions, values) if aligned else values
