"""Newey and West's (1987) meat, with Bartlett's weights and no small-sample factor.

Those weights count the windows of lags + 1 periods that two rows share, so the meat is the Gram
matrix of the scores' moving sums.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lineal.covariance.sandwich import Meat, Sandwich
from lineal.design.rows import Rows
from lineal.design.series import along_time
from lineal.errors import TooFewRows
from lineal.language import mark, tr, tr_count
from lineal.losses.scores import Scores
from lineal.numerics.double_double import Array
from lineal.parts import Condition
from lineal.passes.memory import require_memory
from lineal.results.records import Errors
from lineal.tables.base import Labels
from lineal.tables.calendar import FILLED_NUMBERS
from lineal.tables.levels import Levels, LevelSums
from lineal.tables.timeline import Timeline


def default_lags(n: int) -> int:
    return int(4 * (n / 100) ** (2 / 9))


def _lags(errors: Errors) -> str:
    return tr_count("{n:,} lag", "{n:,} lags", errors.lags or 0)


class NeweyWest(Sandwich):
    """The lags are taken along `time` within `unit`, or else in the order of the rows."""

    @property
    def needs(self) -> Mapping[Condition, str]:
        reason = mark("rows are taken to be correlated either within clusters or over a few lags")
        needs = {**super().needs, Condition.INDEPENDENT_ROWS: reason}
        if self.options.time is None:
            needs[Condition.ONE_SERIES] = mark(
                "the errors would depend on the order of the rows. Name the panel's columns with "
                "the option unit and the option time, or cluster by unit"
            )
        return needs

    def heading(self, errors: Errors) -> list[str]:
        time = "".join(self.options.columns("time"))
        unit = "".join(self.options.columns("unit"))
        if time and unit:
            line = mark("Errors: HAC, Newey-West with {lags} along {time} within {unit}")
        elif time:
            line = mark("Errors: HAC, Newey-West with {lags} along {time}")
        elif unit:
            line = mark("Errors: HAC, Newey-West with {lags} within {unit}")
        else:
            line = mark("Errors: HAC, Newey-West with {lags}")
        return [tr(line, lags=_lags(errors), time=time, unit=unit)]

    def meat(self, scores: Scores) -> Meat:
        lags = default_lags(scores.fit.n) if self.options.lags is None else self.options.lags
        if self.options.time is None:
            runs = scores.reduce(lambda z, values, _: Run.of(z * values[:, None], lags))
            matrix = runs.meat / (lags + 1)
        else:
            matrix = _along_time(scores, lags)
        return Meat(matrix, facts={"lags": lags})


class DriscollKraay(Sandwich):
    """Newey and West's meat of each period's summed scores, so units may be correlated in any way
    (Driscoll and Kraay, 1998). It rests on the number of periods, not of rows."""

    requires = "time"
    takes_counts = True

    @property
    def needs(self) -> Mapping[Condition, str]:
        reason = mark(
            "rows are taken to be correlated either within clusters or within a few periods"
        )
        return {**super().needs, Condition.INDEPENDENT_ROWS: reason}

    def heading(self, errors: Errors) -> list[str]:
        (time,) = self.options.columns("time")
        return [
            tr_count(
                "Errors: Driscoll-Kraay with {lags}, over {n:,} period of {time}",
                "Errors: Driscoll-Kraay with {lags}, over {n:,} periods of {time}",
                round(errors.df) + 1,
                lags=_lags(errors),
                time=time,
            )
        ]

    def meat(self, scores: Scores) -> Meat:
        source = scores.regression.source
        time = source.roles["time"][0]

        def summarise(rows: Rows) -> LevelSums:
            times = Labels.of_numbers(rows.block.numbers[time].astype(np.float64))
            (sums,) = scores.sums(rows, [(times.codes, len(times.levels))])
            return LevelSums(Levels(times.levels), sums)

        periods = scores.regression.reduce(summarise).occupied()
        count = len(periods.levels)
        if count < 2:
            raise TooFewRows(
                tr("Driscoll-Kraay errors need several periods, and {time} has one.", time=time)
            )
        lags = default_lags(count) if self.options.lags is None else self.options.lags
        timeline = Timeline(
            periods.levels.values,
            None,
            time in source.dates,
            period=source.period,
            filled=FILLED_NUMBERS,
        )
        totals = scores.whitened_sums(periods.sums[:, :-1])[timeline.rows]
        return Meat(_windowed(totals, timeline.places(lags), lags), count - 1, {"lags": lags})


def _along_time(scores: Scores, lags: int) -> Array:
    source = scores.regression.source
    time = source.roles["time"][0]
    unit = source.roles.get("unit", [None])[0]
    require_memory(
        32.0 * scores.fit.n * (scores.fit.moments.size + 3),
        tr("HAC along time"),
        tr("Cluster by unit, or sort a single series and leave out time."),
    )

    def of_rows(rows: Rows) -> Array:
        return np.concatenate(scores.summarise(rows, lambda z, values, _: [z * values[:, None]]))

    values, timeline = along_time(source, scores.regression.reduce, of_rows)
    timeline.refuse_repeats(
        time, unit, tr("; otherwise give cluster={unit!r} in place of HAC", unit=unit)
    )
    return _windowed(values[timeline.rows], timeline.places(lags), lags)


def _windowed(scores: Array, places: Array, lags: int) -> Array:
    """The meat of scores at these ascending periods."""
    totals = np.pad(scores, ((1, 0), (0, 0))).cumsum(0)
    # The moving sum changes only where a row enters the window, or leaves it.
    changes = np.union1d(places, places + lags + 1)
    moving = totals[np.searchsorted(places, changes[:-1], "right")]
    moving -= totals[np.searchsorted(places, changes[:-1] - lags - 1, "right")]
    moving *= np.sqrt(np.diff(changes))[:, None]
    return moving.T @ moving / (lags + 1)


@dataclass(slots=True)
class Run:
    """The meat of consecutive rows. Those at either end are kept for the pairs across a merge."""

    meat: Array
    head: Array
    tail: Array
    lags: int

    @classmethod
    def of(cls, scores: Array, lags: int) -> Run:
        totals = np.pad(scores, ((lags + 1, lags), (0, 0))).cumsum(0)
        moving = totals[lags + 1 :] - totals[: -lags - 1]
        return cls(
            meat=moving.T @ moving,
            head=scores[:lags].copy(),
            tail=scores[max(len(scores) - lags, 0) :].copy(),
            lags=lags,
        )

    def __add__(self, other: Run) -> Run:
        lags = self.lags
        seam = self.of(np.vstack([self.tail, other.head]), lags).meat
        seam -= self.of(self.tail, lags).meat + self.of(other.head, lags).meat
        tail = np.vstack([self.tail, other.tail])
        return Run(
            meat=self.meat + other.meat + seam,
            head=np.vstack([self.head, other.head])[:lags],
            tail=tail[max(len(tail) - lags, 0) :],
            lags=lags,
        )
