"""Cells whose number format changes what they say."""

import datetime
import operator
import re
from collections.abc import Callable
from typing import Any

Rows = list[list[Any]]
Range = tuple[int, int, int, int]  # first row, first column, last row, last column, from 0
Show = Callable[[Any], Any]


class Percent(float):
    """The stored value, 0.59, of a cell that shows 59%."""

    __slots__ = ()


class MinutesSeconds(datetime.timedelta):
    """The stored time of a cell that shows no hours, as 12:34."""

    __slots__ = ()


class Uncomputed(str):
    """The mark of a missing value, for a formula whose result was never saved."""

    __slots__ = ()


UNCOMPUTED = Uncomputed("#N/A")

# The built-in formats that matter here. A file names them by number alone.
BUILT_IN = {9: "0%", 10: "0.00%", 45: "mm:ss", 47: "mmss.0", 67: "t0%", 68: "t0.00%"}

# Quoted text, and the character that is escaped, repeated or taken as a width.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\]")
# Colours, conditions and locales, but not elapsed time such as [mm].
_BRACKETS = re.compile(r"\[(?!(?:h+|m+|s+)\])[^\[\]]*\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "<>": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_LONGEST_CODE = 255  # Excel's own limit


def show_with(code: str) -> Show | None:
    """The function that shows a stored value under a number format, or None if none is needed."""
    bare = _LITERAL.sub(" ", code[:_LONGEST_CODE]).lower()
    sections = [section for section in bare.split(";")[:3] if "@" not in section]
    shows = [_show_with_section(_BRACKETS.sub("", section).strip()) for section in sections]
    if not any(shows):
        return None
    if len(set(shows)) == 1 or shows[0] is minutes_seconds:
        return shows[0]
    # Unless they say otherwise, the sections are for positive numbers, negative ones and zero.
    defaults = [(operator.ge if len(sections) == 2 else operator.gt, 0.0), (operator.lt, 0.0)]
    tests = [
        (_COMPARISONS[given[1]], float(given[2])) if (given := _CONDITION.search(text)) else default
        for text, default in zip(sections[:-1], defaults, strict=False)
    ]

    def show(value: Any) -> Any:
        if not _is_number(value):
            return value
        passed = (i for i, (compare, bound) in enumerate(tests) if compare(value, bound))
        chosen = shows[next(passed, -1)]
        return chosen(value) if chosen else value

    return show


def _show_with_section(code: str) -> Show | None:
    if "%" in code:
        return percent
    if re.fullmatch("00+", code):
        return lambda value: _padded(value, len(code))
    return minutes_seconds if re.fullmatch(r"\[?m{1,2}\]?[: ]*s{1,2}(\.0*)?", code) else None


def percent(value: Any) -> Any:
    return Percent(value) if _is_number(value) else value


def minutes_seconds(value: Any) -> Any:
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        return MinutesSeconds(value.days, value.seconds, value.microseconds)
    return value


def _padded(value: Any, width: int) -> Any:
    is_code = _is_number(value) and 0 <= value < 1e15 and value == int(value)
    return str(int(value)).zfill(width) if is_code else value


def _is_number(value: Any) -> bool:
    return type(value) is float or type(value) is int
