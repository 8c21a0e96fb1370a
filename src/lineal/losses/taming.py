"""Fill values, such as the 9.97e36 of netCDF, which no arithmetic can hold beside real ones.

A robust fit treats all far outliers alike, so each is moved in to a distance that is still far. The
fit to those rows is the fit to the true ones if both kinds of residual end up beyond its reach.
"""

from dataclasses import dataclass, replace

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.rows import Rows, vectors
from lineal.design.source import Source
from lineal.errors import LinealError
from lineal.language import tr
from lineal.losses.regression import Regression
from lineal.moments.sufficient import numeric_columns
from lineal.numerics.double_double import Array, Real
from lineal.passes.replay import Replay
from lineal.results.result import FitResult
from lineal.tables.base import Block

_WILD = 1e8  # times a column's typical deviation
_STILL_FAR = 100.0  # times the farthest of the other values
_GLANCED_ROWS = 64


@dataclass(frozen=True, slots=True)
class Range:
    """Of the values in a column that are not wild."""

    middle: float
    limit: float  # on the distance from the middle
    stand_in: float  # the distance that a wild value is given

    def wild(self, values: Array) -> Array:
        return np.abs(values - self.middle) > self.limit

    def tamed(self, values: Array) -> Array:
        stand_ins = self.middle + np.sign(values - self.middle) * self.stand_in
        return np.where(self.wild(values), stand_ins, values)


@dataclass(frozen=True, slots=True)
class Taming:
    ranges: dict[int, Range]  # by position among the numeric columns and then the responses
    width: int  # how many numeric columns there are

    @classmethod
    def of(cls, regression: Regression, predictors: bool) -> Taming | None:
        """None if no value of the response, nor of any `predictors`, is wild."""
        fit = regression.start
        source = regression.source
        numeric = numeric_columns(fit.coding, fit.moments.responses)[1:]
        width = len(numeric) - fit.moments.responses
        low, high = fit.ranges
        spans = (high - low)[numeric]
        predictors = predictors and not source.table.sparse
        # A glance at a few rows clears nearly every column, at no cost.
        block = next(source.blocks())
        some = np.arange(block.size) % (block.size // _GLANCED_ROWS + 1) == 0
        glance = source.rows(block.take(some))
        ranges: dict[int, Range] = {}
        for column in [*range(width * predictors), width + fit.response]:
            gaps = np.diff(np.sort(_column(glance, column, width)))
            gaps = gaps[gaps > 0]
            suspect = spans[column] and (len(gaps) < 2 or spans[column] > _WILD * gaps.min())
            if suspect and (tame := _range(_replay(source, column, width), fit.n)):
                ranges[column] = tame
        return cls(ranges, width) if ranges else None

    def __call__(self, rows: Rows) -> Rows:
        width = self.width
        dense = list(rows.dense)
        if min(self.ranges) < width and dense[0].ndim == 2:
            dense = [*vectors(dense)]
        responses: list[Real] = [*rows.response_columns]
        for column, tame in self.ranges.items():
            holder, index = (dense, column) if column < width else (responses, column - width)
            holder[index] = tame.tamed(_column(rows, column, width))
        return replace(rows, dense=dense, responses=responses)

    def changes(self, rows: Rows) -> Array:
        """Which rows have a wild value."""
        wild = [tame.wild(_column(rows, j, self.width)) for j, tame in self.ranges.items()]
        return np.logical_or.reduce(wild)


def refuse_learning_from_wild(source: Source, fit: FitResult) -> None:
    """A mean or a knot that a wild value has set spoils every row, and no fit can resist that."""
    design = source.design
    if not isinstance(design, FormulaDesign):
        return
    users = dict.fromkeys(fit.tally.imputed or (), tr("its mean, which fills its gaps"))
    users |= {name: node.label for node in design.learners for name in node.columns}
    for name in users.keys() & set(design.predictor_columns[0]):

        def column(block: Block, name: str = name) -> Array:
            values = source.screen(block)[0].numbers[name].astype(np.float64)
            return values[values != design.fill.get(name)]

        values = source.replay(column)
        if (count := values.reduce(len, int.__add__)) and _range(values, count):
            raise LinealError(
                tr(
                    "{name} has a value so large that it spoils {use}. If it marks a missing "
                    "value, name it with the option na.",
                    name=name,
                    use=users[name],
                )
            )


def _column(rows: Rows, column: int, width: int) -> Array:
    if column >= width:
        return rows.response(column - width)
    return vectors(rows.dense)[column].astype(np.float64, copy=False)


def _replay(source: Source, column: int, width: int) -> Replay:
    return source.replay(lambda block: _column(source.rows(block), column, width))


def typical_deviation(values: Replay, n: int) -> tuple[float, float]:
    """The median, and the lower quartile of the distances from it that are not zero."""
    middle = float(values.order_statistics(n, [n // 2])[0])
    distances = values.mapped(lambda x: np.abs(x[x != middle] - middle))
    count = distances.reduce(len, int.__add__)
    return middle, float(distances.order_statistics(count, [count // 4])[0]) if count else 0.0


def _range(values: Replay, n: int) -> Range | None:
    middle, typical = typical_deviation(values, n)
    limit = _WILD * typical
    distances = values.mapped(lambda x: np.abs(x - middle))
    ends = distances.reduce(
        lambda d: np.array([d.max(initial=0), d.max(initial=0, where=d <= limit)]), np.maximum
    )
    stand_in = _STILL_FAR * ends[1]
    return Range(middle, max(limit, stand_in), stand_in) if ends[0] > max(limit, stand_in) else None
