"""Where each row stands in its unit's series."""

import numpy as np

from lineal.errors import LinealError
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.tables.base import Labels
from lineal.tables.calendar import ADJACENT_SHARE, GAP_STEPS, Calendar
from lineal.tables.names import level_name

_ROWS_PER_SHARED_TIME = 1.5  # under which irregular times belong to single units


class Timeline:
    """The rows of a panel, or of one series, in order of unit and time."""

    def __init__(
        self,
        times: Array,
        units: Labels | None,
        dates: bool,
        calendar: Calendar | None = None,
        period: float | str | None = None,
        filled: float = 0.0,
    ) -> None:
        """A row with no time or unit has no place. Without a `calendar`, one is made from the
        option `period`, or else inferred. `filled` is as in `Calendar.of`."""
        self.times = times
        self.units = units
        self.dates = dates
        codes = np.zeros(len(times), np.int64) if units is None else units.codes.astype(np.int64)
        known = np.flatnonzero(np.isfinite(times) & (codes >= 0))
        stamps = Labels.of_numbers(times[known].astype(np.float64))
        if calendar is None and period is not None:
            calendar = Calendar.from_period(period, stamps.levels, dates)
        self.calendar = calendar or Calendar.of(stamps.levels, dates, filled)
        self._sort_rows(known, codes[known], stamps)
        if calendar is None and units is not None and (own := self._infer_unit_calendar(codes)):
            self.calendar = own
            self._sort_rows(known, codes[known], stamps)

    def _sort_rows(self, rows: Array, series: Array, stamps: Labels) -> None:
        """By series and period. Times of one unit that are no whole number of periods apart belong
        to different series."""
        calendar = self.calendar
        if calendar.kind == "rows":
            periods = Labels.of_numbers(_number_rows(series, stamps, calendar.step))
            which = periods.codes
        else:
            numbers, phases = np.divmod(calendar.periods(stamps.levels), calendar.stride)
            periods = Labels.of_numbers(numbers)
            which = periods.codes[stamps.codes]
            if calendar.stride > 1:
                phase = Labels.of_numbers(phases)
                combined = series * (len(phase.levels) + 1) + phase.codes[stamps.codes]
                series = Labels.of_numbers(combined).codes
        self._periods = periods.levels
        on_grid = which >= 0
        keys = series[on_grid] * len(self._periods) + which[on_grid]
        order = np.argsort(keys, kind="stable")
        self.rows = rows[on_grid][order]
        self._keys = keys[order]

    def _infer_unit_calendar(self, unit_codes: Array) -> Calendar | None:
        """None if the calendar of all the times together suits the units."""
        if not len(self.rows):
            return None
        steps = np.diff(self._periods[self._keys % len(self._periods)])
        pairs = np.flatnonzero((np.diff(unit_codes[self.rows]) == 0) & (steps > 0))
        is_shared = len(self.rows) >= _ROWS_PER_SHARED_TIME * len(self._periods)
        is_adjacent = steps[pairs] == 1
        if is_adjacent.all() or (
            is_adjacent.mean() >= ADJACENT_SHARE and (is_shared or self.calendar.kind != "listed")
        ):
            return None
        earlier, later = (self.times[self.rows[k]].astype(np.float64) for k in (pairs, pairs + 1))
        return self.calendar.adapt_to_units(earlier, later, self.dates)

    def places(self, apart: int) -> Array:
        """The periods of `rows`, with the units laid end to end and more than so far `apart`."""
        units, which = np.divmod(self._keys, len(self._periods))
        periods = (self._periods - self._periods[0]).astype(np.int64)
        return units * (periods[-1] + apart + 2) + periods[which]

    def earlier(self, count: int) -> Array:
        """For each row, the one so many periods before it in its unit; −1 if there is not one."""
        result = np.full(len(self.times), -1)
        if not len(self.rows):
            return result
        targets = np.searchsorted(self._periods, self._periods - count).clip(
            0, len(self._periods) - 1
        )
        exists = self._periods[targets] == self._periods - count
        which = self._keys % len(self._periods)
        wanted = self._keys - which + targets[which]
        at = np.searchsorted(self._keys, wanted).clip(0, len(wanted) - 1)
        alone = np.append(np.diff(self._keys) > 0, True)
        found = exists[which] & (self._keys[at] == wanted) & alone[at]
        result[self.rows[found]] = self.rows[at[found]]
        return result

    def refuse_repeats(self, time: str, unit: str | None, advice: str = "") -> None:
        if not len(repeats := np.flatnonzero(np.diff(self._keys) == 0)):
            return
        row = self.rows[repeats[0]]
        value = float(self.times[row])
        moment = np.datetime64(round(value * 86_400), "s") if self.dates else level_name(value)
        when = str(moment).removesuffix("T00:00:00")
        if self.units is None:
            raise LinealError(
                tr(
                    "Two rows have {time} {when}. In a panel, name the column of units with the "
                    "option unit.",
                    time=time,
                    when=when,
                )
            )
        raise LinealError(
            tr(
                "Two rows of {unit} {level} have {time} {when}. Each unit needs one row for each "
                "time{advice}.",
                unit=unit,
                level=self.units.names[self.units.codes[row]],
                time=time,
                when=when,
                advice=advice,
            )
        )


def _number_rows(series: Array, stamps: Labels, longest_step: float) -> Array:
    """Each row's rank among the distinct times of its series. A very long step skips a rank."""
    order = np.lexsort([stamps.codes, series])
    steps = np.diff(stamps.levels[stamps.codes[order]], prepend=np.nan)
    ranks = np.cumsum((steps > 0).astype(np.int64) + (steps > GAP_STEPS * longest_step))
    starts = np.maximum.accumulate(
        np.arange(len(order)) * (np.diff(series[order], prepend=-1) != 0)
    )
    result = np.empty(len(order), np.int64)
    result[order] = ranks - ranks[starts]
    return result
