"""A model's prediction along one variable, with the others held at typical values."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from lineal.design.design import MatrixDesign
from lineal.design.new_rows import new_rows
from lineal.diagnosis.plotted_rows import PlottedRows
from lineal.inference.forecast import FitForecast
from lineal.inference.random_effects import find_zeroed_terms
from lineal.inference.statistics import standardized
from lineal.inference.terms import term_spreads
from lineal.numerics.double_double import Array
from lineal.results.result import FitResult
from lineal.tables.arrays import labels_of
from lineal.tables.base import Block
from lineal.tables.names import sorted_levels

_POINTS = 120
_LEVELS = 40


def by_importance(fit: FitResult) -> list[Any]:
    """The predictors' columns, by name or position, with the largest standardised slope first."""
    design = fit.coding.design
    sizes = np.nan_to_num(np.abs(standardized(fit)[1:]))
    order = fit.coding.terms[1:][np.argsort(-sizes, kind="stable")]
    if design.smooths:
        order = np.argsort(-term_spreads(fit), kind="stable")
    if isinstance(design, MatrixDesign):
        return order.tolist()
    names = (name for term in order for node in design.terms[term] for name in node.columns)
    return list(dict.fromkeys(names))


def name_of(fit: FitResult, variable: str | int) -> str:
    return variable if isinstance(variable, str) else fit.coding.names[variable + 1]


def grid_of(values: Array, declared: Sequence[str] = ()) -> Array:
    """Even steps over a column of numbers, or the commonest levels of a factor."""
    if values.dtype == object:
        commonest = (name for name, _ in Counter(values).most_common(_LEVELS))
        return np.array(sorted_levels(commonest, declared), dtype=object)
    values = _finite(values)
    return np.linspace(values.min(), values.max(), _POINTS)


@np.errstate(all="ignore")
def along(fit: FitResult, plotted: PlottedRows, given: Mapping[Any, Array]) -> FitForecast:
    coding = fit.coding
    size = len(next(iter(given.values())))
    if isinstance(coding.design, MatrixDesign):
        matrix = np.tile(fit.moments.means[1 : coding.size], (size, 1))
        matrix[:, list(given)] = np.column_stack(list(given.values()))
        block = Block({"X": matrix}, {}, size)
    else:
        numbers, labels = coding.design.predictor_columns
        for name, *crossed in coding.design.absorbed:
            if not crossed and name not in (*given, *numbers, *labels):
                given = {**given, name: np.repeat(_middling(fit, plotted, name), size)}
        labels = labels + [name for columns in coding.design.absorbed for name in columns]
        columns = {
            n: given[n] if n in given else np.repeat(_typical(plotted.variables[n]), size)
            for n in numbers + labels
        }
        floats = {name: columns[name].astype(float) for name in numbers}
        block = Block(floats, {name: labels_of(columns[name]) for name in labels}, size)
    rows, status = new_rows(coding, block, fit.extended)
    if zeroed := find_zeroed_terms(coding.design, list(given)):
        rows = coding.drop_terms(rows, zeroed)
    forecast = FitForecast(fit, rows, status)
    forecast.centre[status.null] = np.nan
    return forecast


def _middling(fit: FitResult, plotted: PlottedRows, name: str) -> Array:
    """The level of an absorbed factor whose effect is the median one."""
    levels = grid_of(plotted.variables[name])
    absorbed = chain(*fit.coding.design.absorbed)
    given = {
        other: np.repeat(_typical(plotted.variables[other]), len(levels)) for other in absorbed
    }
    effects = along(fit, plotted, given | {name: levels}).centre
    return levels[np.argsort(effects)[np.isfinite(effects).sum() // 2 :][:1]]


def _typical(values: Array) -> Array:
    if values.dtype == object:
        return np.array([Counter(values).most_common(1)[0][0]], dtype=object)
    values = _finite(values)
    return np.sort(values)[len(values) // 2 :][:1]


def _finite(values: Array) -> Array:
    """A curve may have kept rows with gaps."""
    finite = values[np.isfinite(values)]
    return finite if len(finite) else np.zeros(1)
