"""What the swept moments of groups say of new rows, and each group's own result."""

from dataclasses import replace

import numpy as np

from lineal.design.coding import Coding
from lineal.design.crossing import crossed_labels
from lineal.design.new_rows import Status
from lineal.design.rows import Rows, Tally
from lineal.inference.distributions import t_quantile
from lineal.inference.forecast import Forecast
from lineal.moments.moments import Moments, Scaling
from lineal.moments.rescaling import common_scaling, rescaled
from lineal.numerics.double_double import Array, DoubleDouble, Real, extend, rounded
from lineal.numerics.packed import triangle
from lineal.results.many import ManyResults
from lineal.results.result import FitResult
from lineal.solvers.least_squares import least_squares
from lineal.solvers.many import evaluate, off_dependencies
from lineal.solvers.solution import digits_of


def columns_of(
    coding: Coding, rows: Rows, order: Array | None, unit: Array | None = None
) -> list[Real]:
    """[X y], in extended precision where the rows have it."""
    exact = not rows.slots and all(part.ndim == 1 for part in rows.dense)
    x = rows.dense if exact else coding.columns(rows)
    columns = [*(x if order is None else [x[j - 1] for j in order[1:]]), *rows.response_columns]
    if unit is None:
        return columns
    return [c if u == 1 else c * u for c, u in zip(columns, unit[1:], strict=False)]


class SweptForecast(Forecast):
    """Each row by the fit of its group."""

    def __init__(self, many: ManyResults, rows: Rows, status: Status) -> None:
        super().__init__(many.coding, 0, rows)
        assert many.swept is not None and many.groups is not None
        self.swept = swept = many.swept
        self.codes = codes = many.groups.find(crossed_labels(rows.block, many.by))
        self.solutions = solutions = many.estimates[0].solutions
        status.flag(codes < 0, f"unseen level of {':'.join(many.by)}")  # untranslated
        status.flag(solutions.df_resid[codes] < 0, "too few rows in its group")  # untranslated
        self.aliased = np.isnan(
            solutions.coef if swept.order is None else solutions.coef[swept.order]
        )
        self.columns = columns_of(self.coding, rows, swept.order, swept.unit)[
            : self.coding.size - 1
        ]
        self.centre = rows.with_offset(self._evaluate(False)[0] / swept.unit[-1])
        if swept.mean_weights is not None:
            self.mean_weight = swept.mean_weights[codes]
        if swept.corrections is not None:
            self.correction = swept.corrections[codes]
        if swept.corrections_se is not None:
            self.correction_se = swept.corrections_se[codes]

    def _evaluate(self, spread: bool) -> tuple[Array, Array | None]:
        swept = self.swept
        return evaluate(swept.table, swept.shift, self.aliased, self.codes, self.columns, spread)

    def inestimable(self) -> Array:
        swept = self.swept
        if self.coding.rules.predict_inestimable:  # `outside` flags a level that a group lacks
            return np.zeros(len(self.codes), dtype=bool)
        spans = swept.high - swept.low
        return off_dependencies(
            swept.table, swept.shift, spans, self.aliased, self.codes, self.columns
        )

    def half_width(self, level: float, of_mean: bool, weight: Array | float) -> Array:
        leverage = self._evaluate(True)[1]
        assert leverage is not None
        t = t_quantile(level, self.solutions.df_resid[self.codes])
        return t * self.solutions.sigma[self.codes] * np.sqrt(leverage + (not of_mean) / weight)

    def outside(self) -> Array:
        outside = np.zeros(len(self.codes), dtype=bool)
        ranges = zip(self.swept.low[1:], self.swept.high[1:], strict=True)
        for values, (low, high) in zip(map(rounded, self.columns), ranges, strict=False):
            outside |= (values < low[self.codes]) | (values > high[self.codes])
        return outside


@np.errstate(all="ignore")
def result_of(many: ManyResults, group: int) -> FitResult:
    """By the ordinary solver, from the group's moments."""
    swept = many.swept
    assert swept is not None and many.groups is not None
    coding = many.coding
    solutions = many.estimates[0].solutions
    order = np.arange(coding.size) if swept.order is None else swept.order
    gram = _unswept(extend(swept.table[:, group]), np.isnan(solutions.coef[order, group]))
    back = np.append(np.argsort(order), coding.size)
    shift, low, high = (
        (x[:, group] / swept.unit)[back] for x in (swept.shift, swept.low, swept.high)
    )
    levels = list(coding.position.values())
    low[levels] = -np.inf
    high[levels] = np.inf
    n = int(solutions.n[group])
    weight = n * (1.0 if swept.mean_weights is None else swept.mean_weights[group])
    if not coding.design.intercept:
        # Where an old file lacks the sums, these leave every spread undefined.
        sums = np.sqrt(weight * gram.hi.diagonal()) if swept.sums is None else swept.sums[:, group]
        gram[0] = gram[:, 0] = np.append(weight, sums[1:])
    weighted = many.options.weights is not None
    moments = Moments(
        gram=gram[back][:, back],
        n=n,
        low=low,
        high=high,
        scaling=Scaling(shift, swept.unit[back]),
        log_weight=_at(swept.log_weights, group, np.nan if weighted else 0.0),
        order=swept.order,
    )
    moments = rescaled(moments, common_scaling([moments], coding.design.intercept))
    solution = (least_squares(moments, coding.design.intercept) or [])[0]
    digits = min(solution.digits, digits_of(solutions.error[group]))
    dropped = int(_at(swept.dropped, group, 0))
    return FitResult(
        coding=coding,
        options=many.options.changed(by=None),
        solution=replace(solution, digits=digits),
        moments=moments,
        response=0,
        tally=Tally(n + dropped, dropped),
        correction=_at(swept.corrections, group, 0.0),
        correction_se=_at(swept.corrections_se, group, 0.0),
        group=(many.by, many.groups.names[group]),
    )


def _at(values: Array | None, group: int, default: float) -> float:
    return default if values is None else float(values[group])


def _unswept(packed: DoubleDouble, aliased: Array) -> DoubleDouble:
    """The Gram matrix that `solve_many` swept, by the reverse sweep (Goodnight, 1979)."""
    size = len(aliased)
    table = packed[triangle(size + 1)[2]]
    mixture = np.eye(size + 1)  # each column as a combination of those that were kept
    for j in np.flatnonzero(aliased).tolist():
        mixture[:, j] = np.pad(table.hi[:j, j] * ~aliased[:j], (0, size + 1 - j))
    table[np.flatnonzero(aliased)] = table[:, np.flatnonzero(aliased)] = 0.0
    for j in np.flatnonzero(~aliased).tolist():
        column = table[:, j].copy()
        scaled = column / column[j]
        table -= scaled[:, None] * column[None]
        table[j] = table[:, j] = -scaled
        table[j, j] = -1 / column[j]
    for j in np.flatnonzero(aliased).tolist():
        table[:, j] = table.dot(mixture[:, j])
        table[j] = table.T.dot(mixture[:, j])
    return table
