"""What goes in the gaps of the predictors: a column's mean, or a level of their own. A curve
leaves them as they are, and gives them an effect of their own."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from lineal.design.design import Design, FormulaDesign
from lineal.design.screening import GAP, absences
from lineal.design.smooths import is_smooth
from lineal.design.source import Source
from lineal.design.syntax import own_column
from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.passes.threads import add_each
from lineal.tables.base import Block


def learn_fill(source: Source) -> Source:
    """From the rows that will be fitted. Responses, weights and groups are never filled."""
    design = source.design
    needed = source.never_filled
    curved = _only_in_curves(design)
    numbers = [name for name in design.predictor_columns[0] if name not in needed | curved]
    labels = [n for n in chain(design.predictor_columns[1], *design.absorbed) if n not in needed]

    def summarise(block: Block) -> list[Any]:
        block = block.take(source.fillable(block)[0])
        absences(block, tolerated=fill)  # refuses infinities
        return [_sums_and_counts(block.numbers[name]) for name in numbers]

    fill: Any = dict.fromkeys([*labels, *sorted(curved - needed)], GAP)
    sums = source.reduce_blocks(summarise, add_each) if numbers else []
    for name, (total, count) in zip(numbers, sums, strict=True):
        # A fold may lack every value of a sparse column, and then has a constant in its place.
        if not count.all() and not source.folds:
            raise LinealError(
                tr("There is no value to impute from: a column of X is missing in every row.")
                if name == "X"
                else tr(
                    "There is no value to impute from: {name} is missing in every row.", name=name
                )
            )
        mean = total / np.maximum(count, 1)
        fill[name] = mean if mean.ndim else float(mean)
    return source.changed(design=replace(design, fill=fill))


def tolerating_gaps(source: Source) -> Source:
    """With the gaps of the columns that are in s(…, gaps=True) left to those terms."""
    design = source.design
    assert isinstance(design, FormulaDesign)
    nodes = (node for k in design.smooths for node in design.terms[k] if is_smooth(node))
    named = {name for node in nodes if node.settings["gaps"] for name in node.columns}
    able = _only_in_curves(design).union(design.predictor_columns[1])
    if unable := sorted(named - able - design.fill.keys()):
        raise LinealError(
            tr(
                "s() cannot take the gaps of {name}, since it is used outside s() too. "
                "missing='impute' fills them.",
                name=unable[0],
            )
        )
    fill = dict.fromkeys(sorted(named - source.never_filled), GAP) | dict(design.fill)
    return source.changed(design=replace(design, fill=fill)) if fill else source


def _only_in_curves(design: Design) -> set[str]:
    if not isinstance(design, FormulaDesign) or not design.smooths:
        return set()
    others = {
        name
        for piece in design.pieces
        for node in piece.variables
        if node not in piece.curves
        and not (piece.shrunk and own_column(node) and node in piece.factors)
        for name in node.columns
    }
    # A function that learns would take a gap for a value.
    others.update(name for node in design.learners if not is_smooth(node) for name in node.columns)
    return set(design.predictor_columns[0]) - others


def _sums_and_counts(values: Any) -> Array:
    """Of each column's values that are not missing."""
    if not hasattr(values, "toarray"):
        values = np.asarray(values, np.float64)
        return np.array([np.nansum(values, 0), (values == values).sum(0)])
    stored = values.tocoo()
    rows, columns = values.shape
    gaps = np.bincount(stored.col[np.isnan(stored.data)], minlength=columns)
    return np.array([np.bincount(stored.col, np.nan_to_num(stored.data), columns), rows - gaps])
