"""Predictions and their intervals for a block of new rows: one row out for each row in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.checks import checked, flag, fraction
from lineal.design.crossing import crossed_labels, uncrossed
from lineal.design.new_rows import Status, new_rows
from lineal.design.rows import Rows
from lineal.errors import LinealError, TooFewRows, no_effect_error
from lineal.inference.forecast import FitForecast, Forecast, in_formula_scale
from lineal.inference.swept import SweptForecast
from lineal.inference.terms import contributions
from lineal.language import tr
from lineal.numerics.double_double import Array, DoubleDouble
from lineal.numerics.groups import members_of
from lineal.prediction.new_data import open_new
from lineal.prediction.unused_columns import UnusedColumns
from lineal.results.many import ManyResults, Outcomes, Results
from lineal.results.result import FitResult
from lineal.tables.base import Block, Request, Table
from lineal.tables.levels import Levels

EXTRAPOLATION = "extrapolation"


@dataclass(frozen=True, slots=True)
class Question:
    level: float | None = None  # of an interval
    of_mean: bool = False
    formula_scale: bool = False
    contributions: bool = False  # of each term

    @classmethod
    def of(
        cls,
        interval: Any = None,
        kind: str = "prediction",
        scale: Any = None,
        contributions: Any = False,
    ) -> Question:
        if kind not in ("prediction", "mean"):
            raise LinealError(tr("kind must be 'prediction' or 'mean', not {kind!r}.", kind=kind))
        if kind == "mean" and interval is None:
            raise no_effect_error("kind", "interval")
        level = None if interval is None else checked("interval", interval, fraction)
        return cls(
            level,
            kind == "mean",
            in_formula_scale(scale),
            checked("contributions", contributions, flag),
        )


def predictor_of(results: Results, question: Question) -> Predictor:
    if question.contributions and (not isinstance(results, FitResult) or results.transformation):
        raise LinealError(tr("Contributions are for one model, with no absorbed factors."))
    if not isinstance(results, ManyResults):
        return Predictor(results, question)
    if results.rows is not None:
        raise LinealError(
            tr(
                "Fits by window describe the rows that they were fitted on; they do not predict. "
                "See table(), or choose one window, as in fits[-1]."
            )
        )
    return (SweptPredictor if results.swept else GroupPredictor)(results, question)


class Predictor:
    """By the fits of some responses to the same rows."""

    unused_columns: UnusedColumns | None = None

    def __init__(self, results: FitResult | list[FitResult], question: Question) -> None:
        fits = results if isinstance(results, list) else [results]
        if question.level and question.of_mean and fits[0].penalty:
            message = tr("A penalised fit has intervals for new observations, not for the mean.")
            raise LinealError(message)
        self.fits = fits
        self.question = question
        self.coding = fits[0].coding
        self.options = fits[0].options
        self.tally = fits[0].tally
        self.extended = any(fit.extended for fit in fits)
        self.unused_columns = UnusedColumns.from_fits(fits)
        self.outcomes = Outcomes.of(results if len(fits) > 1 else fits[0])

    def forecasts(self, rows: Rows, status: Status) -> Sequence[Forecast]:
        return [FitForecast(fit, rows, status) for fit in self.fits]

    def groupings(self) -> list[tuple[Sequence[str], Levels]]:
        """The columns outside the terms whose levels it knows."""
        return self.fits[0].transformation.groupings

    def open(
        self, reading: Mapping[str, Any], data: Any, y: Any = None, responses: bool = False
    ) -> tuple[Table, Request]:
        table, request = open_new(self.coding, self.options, reading, data, y, responses)
        known: dict[str, dict[str, None]] = {}
        for columns, levels in self.groupings() if not table.in_memory else ():
            names = () if levels.numeric else uncrossed(levels.names, len(columns))
            for column, each in zip(columns, names, strict=False):
                known.setdefault(column, {}).update(dict.fromkeys(each))
        lists = {column: list(names) for column, names in known.items()}
        return table, replace(request, known_levels={**request.known_levels, **lists})

    def names(self) -> list[str]:
        """Of the columns that `evaluate` gives."""
        kinds = ["prediction", "lower", "upper"] if self.question.level else ["prediction"]
        if self.question.contributions:
            return [
                *kinds,
                "baseline",
                *(f"[{name}]" for name in self.coding.design.term_names),
                *["[offset]"] * bool(self.coding.design.offsets),
                *["[floor]"] * (self.fits[0].floor == 0),
            ]
        if len(self.outcomes.keys) == 1:
            return kinds
        return [f"{kind}_{name}" for name in self.outcomes.names for kind in kinds]

    @np.errstate(all="ignore")
    def evaluate(
        self, block: Block, flags: bool = False, weight: Array | None = None
    ) -> tuple[dict[str, Array], Status]:
        """`flags` asks for extrapolation in the status. `weight` is for the rows' intervals."""
        question = self.question
        design = self.coding.design
        numbers = {name: block.numbers[name] for name in design.predictor_columns[0]}
        used = [*design.predictor_columns[1], *(n for names in design.absorbed for n in names)]
        labels = {name: block.labels[name] for name in (*used, *self.options.columns("by"))}
        block = replace(block, numbers=numbers, labels=labels)
        if self.unused_columns:
            block = self.unused_columns.fill_block(block)
        # A number that is not finite shows in the predictions, which are far fewer to look through.
        for trusted in (True, False) if design.plain else (False,):
            rows, status = new_rows(self.coding, block, self.extended, trusted=trusted)
            forecasts = self.forecasts(rows, status)
            if not trusted or np.isfinite(forecasts[0].centre.sum()):
                break
        forecasts[0].flag_inestimable(status)
        if flags:
            status.flag(forecasts[0].outside(), EXTRAPOLATION, null=False)
        columns = []
        for forecast in forecasts:
            if question.formula_scale:
                forecast.keep_formula_scale()
            columns.append(forecast.prediction)
            if question.level:
                columns += forecast.interval(question.level, question.of_mean, weight)
        if question.contributions:
            columns += contributions(self.fits[0], rows)
            columns += [columns[0] - forecasts[0].centre] * (self.fits[0].floor == 0)
        if status.null.any():
            columns = [np.where(status.null, np.nan, values) for values in columns]
        return dict(zip(self.names(), columns, strict=True)), status


class SweptPredictor(Predictor):
    """By the fits of all groups at once."""

    def __init__(self, many: ManyResults, question: Question) -> None:
        self.many = many
        self.question = question
        self.coding = many.coding
        self.options = many.options
        self.tally = many.tally
        self.extended = many.swept is not None and isinstance(many.swept.table, DoubleDouble)
        self.outcomes = Outcomes.of(many)

    def forecasts(self, rows: Rows, status: Status) -> Sequence[Forecast]:
        return [SweptForecast(self.many, rows, status)]

    def groupings(self) -> list[tuple[Sequence[str], Levels]]:
        assert self.many.groups is not None
        members = (fits[0] for fits in self.many.members or () if fits)
        own = [grouping for fit in members for grouping in fit.transformation.groupings]
        return [(self.many.by, self.many.groups), *own]


class GroupPredictor(SweptPredictor):
    """By each group's own predictor in turn."""

    def __init__(self, many: ManyResults, question: Question) -> None:
        super().__init__(many, question)
        self.members = [Predictor(fits, question) if fits else None for fits in many.members or ()]

    def evaluate(
        self, block: Block, flags: bool = False, weight: Array | None = None
    ) -> tuple[dict[str, Array], Status]:
        many = self.many
        assert many.groups is not None
        status = Status(block.size)
        for name in many.by:
            status.flag(block.labels[name].codes < 0, f"missing {name}")
        codes = many.groups.find(crossed_labels(block, many.by))
        status.flag(codes < 0, f"unseen level of {':'.join(many.by)}")  # untranslated
        unfitted = np.array([member is None for member in self.members])
        status.flag(unfitted[codes], "too few rows in its group")  # untranslated
        columns = {name: np.full(block.size, np.nan) for name in self.names()}
        parts = []
        for member, index in zip(self.members, members_of(codes, len(many)), strict=True):
            if member and len(index):
                weights = None if weight is None else weight[index]
                values, own = _of_group(member, block.at(index), flags, weights)
                parts.append((index, own))
                for name, column in values.items():
                    columns[name][index] = column
        status.take_in(parts)
        return columns, status


def _of_group(
    member: Predictor, block: Block, flags: bool, weight: Array | None
) -> tuple[dict[str, Array], Status]:
    """A group that is too small for intervals still predicts, and does not stop the others."""
    try:
        return member.evaluate(block, flags, weight)
    except TooFewRows:
        question = replace(member.question, level=None)
        values, status = Predictor(member.fits, question).evaluate(block, flags)
        cause = "too few rows in its group for an interval"  # untranslated
        status.flag(~status.null, cause, null=False)
        return values, status
