"""The rows that pictures are drawn from: a random sample of bounded size, and the extremes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lineal.design.rows import Rows
from lineal.diagnosis.examination import Examination
from lineal.estimation.validation import Estimate
from lineal.inference.forecast import FitForecast
from lineal.numerics.double_double import Array, rounded
from lineal.numerics.hashing import SAMPLE, uniform
from lineal.results.result import FitResult
from lineal.tables.base import Block

SAMPLED_ROWS = 20_000
EXTREMES = 60  # at each end of each measure
_MEASURES = ("scaled", "fitted", "leverage", "cook")


@dataclass(slots=True)
class PlottedRows:
    n: int
    measures: dict[str, Array]  # row, actual, prediction, residual, draw, and those above
    variables: dict[str | int, Array]  # columns by name, or of a matrix by position

    def __getitem__(self, name: str) -> Array:
        return self.measures[name]

    @property
    def sampled(self) -> Array:
        """The rows that are there by chance."""
        draws = self["draw"]
        if len(draws) <= SAMPLED_ROWS:
            return np.ones(len(draws), bool)
        return draws <= np.partition(draws, SAMPLED_ROWS)[SAMPLED_ROWS]

    def __add__(self, other: PlottedRows) -> PlottedRows:
        measures = {name: np.append(values, other[name]) for name, values in self.measures.items()}
        kept = _worth_keeping(measures)
        variables = {
            name: np.append(values, other.variables[name])[kept]
            for name, values in self.variables.items()
        }
        return PlottedRows(self.n + other.n, _taken(measures, kept), variables)


def _taken(measures: dict[str, Array], rows: Array) -> dict[str, Array]:
    return {name: values[rows] for name, values in measures.items()}


def _worth_keeping(measures: dict[str, Array]) -> Array:
    size = len(measures["draw"])
    if size <= SAMPLED_ROWS + 1:
        return np.arange(size)
    kept = np.zeros(size, bool)
    kept[np.argpartition(measures["draw"], SAMPLED_ROWS)[: SAMPLED_ROWS + 1]] = True
    for name in measures.keys() & _MEASURES:
        values = np.where(np.isnan(measures[name]), 0.0, measures[name])
        for side in (values, -values):
            kept[np.argpartition(side, EXTREMES)[:EXTREMES]] = True
    return np.flatnonzero(kept)


def _partialled(fit: FitResult, rows: Rows, column: int) -> Array:
    """With V = (XᵀWX)⁻¹, a column's residual on the others is X·V[:, j] / V[j, j]."""
    root = fit.solution.root
    assert root is not None
    size = np.linalg.norm(rounded(root[column]))
    weights = root.dot(rounded(root[column]) / size) / size
    return rounded(fit.columns.times(rows, fit.solution.predictor.shift, weights))


@np.errstate(all="ignore")
def rows_to_plot(
    estimate: Estimate,
    examined: Examination | None,
    columns: Sequence[int],
    added: Sequence[int] = (),
) -> PlottedRows:
    """`columns` are those to keep if the design is a matrix. Each design column in `added`
    gets a measure of what the others leave of it."""

    def describe(forecast: FitForecast, known: Array, block: Block) -> PlottedRows:
        residuals = forecast.residuals
        measures = {
            "row": block.row_numbers,
            "draw": uniform(block.positions, 0, SAMPLE),
            "actual": forecast.truth,
            "prediction": forecast.prediction,
            "fitted": forecast.centre,
            "residual": residuals,
            "scaled": forecast.given.root_weighted(residuals),
        }
        if examined:
            rows = examined.fit.transformed(forecast.given)
            influence = examined.influence(rows)
            measures["least_squares"] = influence.residual
            measures |= {f"added {j}": _partialled(examined.fit, rows, j) for j in added}
            if examined.fit.transformation.has_leverages:
                measures["leverage"] = influence.leverage
                measures["studentized"] = influence.studentized
                measures["cook"] = influence.cook
        usable = np.flatnonzero(known)
        kept = usable[_worth_keeping(_taken(measures, usable))]
        variables: dict[str | int, Array] = {}
        for name, values in block.numbers.items():
            if values.ndim == 1:
                variables[name] = values[kept].astype(np.float64)
            elif name == "X":
                part = values[:, list(columns)][kept]
                dense = part.toarray() if hasattr(part, "toarray") else part
                variables.update(zip(columns, dense.T.astype(float), strict=True))
        for name, labels in block.labels.items():
            variables[name] = np.array(labels.names or [""], dtype=object)[labels.codes[kept]]
        return PlottedRows(len(usable), _taken(measures, kept), variables)

    return estimate.reduce(describe)[0]
