"""A model's errors on rows where the truth is known."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.design.design import Design, FormulaDesign
from lineal.design.evaluation import Evaluator
from lineal.errors import LinealError
from lineal.inference.accuracy import ErrorSums
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.passes.threads import add_each
from lineal.prediction.predictor import Predictor
from lineal.tables.base import Block
lazy from lineal.tables.frequencies import read_counts


@np.errstate(all="ignore")
def score(
    predictor: Predictor, data: Any, y: Any, reading: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """A row counts once, or as often as the fit's `freq` column says if the table has it. One that
    cannot be predicted, or lacks its truth, is dropped."""
    design = predictor.coding.design.whole
    formula_scale = predictor.question.formula_scale
    responses = predictor.outcomes.responses
    table, request = predictor.open(reading, data, y, responses=True)
    freq = [name for name in predictor.options.columns("freq") if table.header.matches(name)]
    request = replace(request, numbers=list(dict.fromkeys([*request.numbers, *freq])))

    def compare(block: Block) -> list[Any]:
        truths = [_truth(design, response, formula_scale, block) for response in responses]
        columns, status = predictor.evaluate(block)
        known = ~status.null & np.isfinite(truths).all(0)
        row_count, counts = block.size, None
        if freq:
            counts = read_counts(block, freq[0])
            known &= counts > 0
            row_count, counts = int(counts.sum()), counts[known]
        pairs = zip(truths, columns.values(), strict=True)
        return [row_count, *(ErrorSums.of(t[known], values[known], counts) for t, values in pairs)]

    read, *sums = table.reduce(request, compare, add_each, reading.get("threads"))
    if not sums[0].n:
        raise LinealError(
            tr("None of the {rows:,} rows has both a prediction and a true value.", rows=read)
        )
    scores: list[dict[str, Any]] = [each.scores() | {"n_dropped": read - each.n} for each in sums]
    for response, each in zip(responses, scores, strict=True):
        if design.logarithm(response):
            each["scale"] = design.scale_name(response, formula_scale)
    return scores


def _truth(design: Design, response: int, formula_scale: bool, block: Block) -> Array:
    """A zero has no logarithm, but it is a true value in the column's own units."""
    if not isinstance(design, FormulaDesign):
        y = np.asarray(block.numbers["y"], np.float64)
        y = y[:, None] if y.ndim == 1 else y
        if y.shape[1] != (design.responses or 1):
            raise LinealError(
                tr("y needs a column for each of {count} responses.", count=design.responses or 1)
            )
        return y[:, response]
    evaluator = Evaluator(block, design.state, extended=False, complain=lambda *_: None)
    return evaluator.value(design.scale(response, formula_scale))
