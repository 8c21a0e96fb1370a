"""What counts as one period of a column of times."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lineal.checks import BY_ROW, MONTHS_PER_UNIT, SECONDS_PER_UNIT, split_period
from lineal.errors import LinealError
from lineal.language import tr, tr_count
from lineal.numerics.double_double import Array
from lineal.tables.base import as_dates

_FILLED_DAYS = 0.75  # the share of an even grid that dates must fill for its holes to be gaps
FILLED_NUMBERS = 0.5  # the same for numbers, where the periods only weigh residuals
_OFF_GRID = 0.02  # of a period, which allows for a year's fractions such as 1990.083
GAP_STEPS = 4  # a step between new times is a gap at this multiple of the longest one fitted
_SECONDS_PER_DAY = 86_400
ADJACENT_SHARE = 0.25  # of successive times that must be one step apart, for that to be the period
_MULTIPLE_SHARE = 0.9  # of the steps within units that must be multiples of their own period
_SHORTEST_MONTH = 25  # days, as between the last trading days of two


@dataclass(frozen=True, slots=True)
class Calendar:
    """Periods are even steps of the times or of their months, or the numbered `parts` of years.
    Where the times have no such grid, as with trading days, each of those `listed` follows the one
    before it; or each of a unit's `rows` follows its last."""

    kind: Literal["even", "months", "parts", "listed", "rows"]
    origin: float = 0.0
    step: float = 1.0  # or the parts in a year, or the longest step between listed times
    digits: int = 0  # of numbers that spell periods: 8 in 20240131, 6 in 202401, 5 in 2024.1
    decimals: int = 0  # how many of those follow the point
    stride: int = 1  # steps in one period; units may then start on different steps

    @classmethod
    def of(cls, times: Array, dates: bool, filled: float = 0.0) -> Calendar:
        """Of distinct, ascending times. Numbers have a grid if they fill this share of it."""
        if len(times) < 2:
            return cls("listed")
        if not dates and (numbered := cls._of_parts(times)):
            return numbered
        listed = cls("listed", step=float(np.diff(times).max()))
        for digits in () if dates else (6, 8):
            if np.isfinite(days := _as_days(times, digits)).all():
                return replace(cls.of(days, True), digits=digits)
        step, share = _grid(times)
        even = cls("even", float(times[0]), step)
        is_regular = share > 0 and _is_usual_step(times, step)
        if not dates:
            return even if is_regular and share > filled else listed
        if _are_in_separate_months(times[:-1], times[1:]):
            if is_regular and not _share_day_of_month(times[:-1], times[1:]):
                return even
            months = _months(times)
            if _is_usual_step(months, month_step := _grid(months)[0]):
                return cls("months", float(months[0]), month_step)
        weekdays = step == 1 and ((np.floor(times) + 3) % 7 < 5).all()
        return even if share > _FILLED_DAYS and not weekdays else listed

    @classmethod
    def from_period(cls, period: float | str, times: Array, dates: bool) -> Calendar:
        """From the option `period`, for these distinct, ascending times."""
        if period == BY_ROW:
            return cls("rows", step=float(np.finfo(np.float32).max))
        inferred = cls.of(times, dates)
        count, unit = (period, "") if isinstance(period, float | int) else split_period(period)
        months = count * MONTHS_PER_UNIT.get(unit, 0)
        seconds = count * SECONDS_PER_UNIT.get(unit or "day", 0)
        base, stride = inferred, 0.0
        if inferred.kind == "parts":
            stride = months * inferred.step / 12 if unit else count
        elif inferred.digits == 6 or (months and (dates or inferred.digits)):
            base, stride = cls("months", digits=inferred.digits), months if unit else count
        elif dates or inferred.digits:
            steps_per_day = _SECONDS_PER_DAY if (times % 1).any() else 1
            base = cls("even", step=1 / steps_per_day, digits=inferred.digits)
            stride = seconds * steps_per_day / _SECONDS_PER_DAY
        elif unit in ("", "year"):
            step = min(_grid(times)[0], count) if (times % 1).any() and len(times) > 1 else 1.0
            base, stride = cls("even", float(times[0]) if len(times) else 0.0, step), count / step
        if not (1 <= round(stride) < 2**53 and abs(stride - round(stride)) < _OFF_GRID):
            raise LinealError(
                tr(
                    "The times have no grid with period={period!r}. Give a number in their own "
                    "unit, or period='row'.",
                    period=period,
                )
            )
        return replace(base, stride=round(stride))

    def adapt_to_units(self, earlier: Array, later: Array, dates: bool) -> Calendar:
        """For units that share no grid, from each pair of successive times within one."""
        bases = [self] if self.kind == "parts" or not (dates or self.digits) else []
        if not bases:
            days = [_as_days(t, self.digits) if self.digits else t for t in (earlier, later)]
            step = 1 / _SECONDS_PER_DAY if (days[0] % 1).any() else 1.0
            bases = [Calendar("even", step=step, digits=self.digits)]
            if _are_in_separate_months(*days):
                bases.insert(not _share_day_of_month(*days), Calendar("months", digits=self.digits))
        elif self.kind == "listed":
            bases = [Calendar("even")]
        for base in bases:
            steps = base.periods(later) - base.periods(earlier)
            values, counts = np.unique(steps, return_counts=True)
            stride = values[counts.argmax()]
            is_common = stride >= 1 and counts.max() >= ADJACENT_SHARE * len(steps)
            if is_common and np.mean(steps % stride == 0) >= _MULTIPLE_SHARE:
                return replace(base, stride=int(stride))
        return Calendar("rows", step=float((later - earlier).max()))

    def describe_period(self, dates: bool) -> str:
        length = self.step * self.stride
        if self.kind in ("months", "parts"):
            months = 12 * self.stride / self.step if self.kind == "parts" else length
            if months % 1:
                return tr("{n:g}/{parts:g} of a year", n=self.stride, parts=self.step)
            if months % 12:
                return tr_count("{n:g} month", "{n:g} months", months)
            return tr_count("{n:g} year", "{n:g} years", months / 12)
        if not (dates or self.digits):
            return f"{length:.6g}"
        if (seconds := round(length * _SECONDS_PER_DAY, 3)) % 3600:
            return tr_count("{n:g} second", "{n:g} seconds", seconds)
        if seconds % _SECONDS_PER_DAY:
            return tr_count("{n:g} hour", "{n:g} hours", seconds / 3600)
        return tr_count("{n:g} day", "{n:g} days", seconds / _SECONDS_PER_DAY)

    @classmethod
    def _of_parts(cls, times: Array) -> Calendar | None:
        """Quarters as 20241, 202401 or 2024.1, months as 2024.01, and weeks as 202452."""
        for digits, decimals in ((5, 0), (6, 0), (5, 1), (6, 2)):
            years, parts = _years_and_parts(times, digits, decimals)
            count = float(parts.max())
            successive = (np.diff(np.unique(parts)) == 1).any()  # unlike fractions of a year
            if not (np.isfinite(count) and successive and years[0] < years[-1]):
                continue
            if count == 53:  # weeks, of which years have different numbers
                return cls("listed", step=float(np.diff(times).max()))
            if count == 4 or (count == 2 if digits == 5 else count > 12 or decimals):
                return cls("parts", step=count, digits=digits, decimals=decimals)
        return None

    def periods(self, times: Array) -> Array:
        """The number of each time's step; NaN for those that are off its grid. Listed times must
        be distinct and ascending."""
        if self.kind == "parts":
            years, parts = _years_and_parts(times, self.digits, self.decimals)
            return np.where(parts <= self.step, years * self.step + parts, np.nan)
        times = _as_days(times, self.digits) if self.digits else times
        if self.kind == "listed":
            steps = np.diff(times, prepend=times[:1]) / self.step
            return np.arange(len(times)) + np.cumsum(steps > GAP_STEPS, dtype=np.float64)
        steps = ((_months(times) if self.kind == "months" else times) - self.origin) / self.step
        return np.where(np.abs(steps - steps.round()) < _OFF_GRID, steps.round(), np.nan)


def _is_usual_step(times: Array, step: float) -> bool:
    return bool(np.mean(np.diff(times) < 1.5 * step) >= ADJACENT_SHARE)


def _are_in_separate_months(earlier: Array, later: Array) -> bool:
    is_separate = (_months(earlier) != _months(later)) & (later - earlier >= _SHORTEST_MONTH)
    return bool(is_separate.all())


def _share_day_of_month(earlier: Array, later: Array) -> bool:
    """Whether each pair falls on the same day of the month, or on the last days of two."""
    dates = as_dates(np.array([[earlier, later], [earlier + 1, later + 1]]))
    days, next_days = (dates - dates.astype("datetime64[M]")).astype(np.int64)
    return bool(((days[0] == days[1]) | (next_days == 0).all(0)).all())


def _grid(times: Array) -> tuple[float, float]:
    """The step of the coarsest even grid that holds the times, and the share that they fill."""
    steps = np.diff(times)
    span = times[-1] - times[0]
    if not (steps % 1).any() and span < 2**53:
        step = float(np.gcd.reduce(steps.astype(np.int64)))
    else:
        step = float(span / (steps / steps.min()).round().sum())
    multiples = (times - times[0]) / step
    even = np.abs(multiples - multiples.round()).max() < _OFF_GRID
    return step, float(even * len(times) / (multiples[-1].round() + 1))


def _months(days: Array) -> Array:
    return as_dates(days).astype("datetime64[M]").astype(np.int64) + 0.0 * days


def _years_and_parts(times: Array, digits: int, decimals: int) -> tuple[Array, Array]:
    """The part is NaN for a number that spells none."""
    codes = times * 10**decimals
    years, parts = np.divmod(codes.round(), 10 ** (digits - 4))
    valid = (np.abs(codes - codes.round()) < _OFF_GRID) & _is_year(years)
    return years, np.where(valid & (parts >= 1) & (parts <= 53), parts, np.nan)


def _is_year(numbers: Array) -> Array:
    return (numbers >= 1700) & (numbers < 2200)


def _as_days(numbers: Array, digits: int) -> Array:
    """NaN for those that spell no date."""
    spelt = numbers if digits == 8 else 100 * numbers + 1
    years, rest = np.divmod(spelt, 10_000)
    months, days = np.divmod(rest, 100)
    valid = _is_year(years) & (months >= 1) & (months <= 12) & (days >= 1)
    index = np.where(valid, (years - 1970) * 12 + months - 1, 0).astype(np.int64)
    result = index.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64) + days - 1
    return np.where(valid & (numbers % 1 == 0) & (_months(result) == index), result, np.nan)
