"""What the value of an option may be. Each check takes a Python value or a command line's text."""

import codecs
import math
import re
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

from lineal.errors import LinealError, alternatives
from lineal.language import LANGUAGES, mark, sentences, tr
lazy from lineal import dialects

CV = "cv"
BY_ROW = "row"
MONTHS_PER_UNIT = {"month": 1, "quarter": 3, "year": 12}
SECONDS_PER_UNIT = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_PERIOD = rf"([1-9][0-9]{{0,8}})? *({'|'.join(MONTHS_PER_UNIT | SECONDS_PER_UNIT)})s?"
Check = Callable[[Any], Any]  # returns the value to use, or raises ValueError(what is wanted)


def one_of(*choices: str) -> Check:
    def check(value: Any) -> str:
        for choice in choices:
            if isinstance(value, str) and value.lower() == choice.lower():
                return choice
        raise ValueError(alternatives([repr(choice) for choice in choices]))

    return check


def number(
    wanted: str, allowed: Callable[[float], bool], kind: type = float, **fields: int
) -> Check:
    """`wanted` is a message, which may have `fields`."""

    def check(value: Any) -> Any:
        typed = isinstance(value, (str, Integral if kind is int else Real)) and not isinstance(
            value, bool
        )
        try:
            if typed and allowed(kind(value)):
                return kind(value)
        except ValueError:
            pass
        raise ValueError(tr(wanted, **fields))

    return check


def whole(least: int, most: int) -> Check:
    wanted = mark("a whole number from {least} to {most:,}")
    return number(wanted, lambda n: least <= n <= most, int, least=least, most=most)


fraction = number(mark("a number between 0 and 1"), lambda x: 0 < x < 1)
amount = number(mark("a number that is 0 or more"), lambda x: 0 <= x < math.inf)


def quantiles(value: Any) -> float | tuple[float, ...]:
    """One, or a list. A command line gives texts, and one of those alone is one quantile."""
    try:
        texts = [value] if isinstance(value, str | Real) else list(value)
        given = [
            x for each in texts for x in (each.split(",") if isinstance(each, str) else [each])
        ]
        levels = tuple(dict.fromkeys(float(f"{fraction(x):.15g}") for x in given))
        alone = isinstance(value, Real) or (len(given) == 1 and isinstance(given[0], str))
        if 0 < len(levels) <= 1000:
            return levels[0] if alone else levels
    except TypeError, ValueError:
        pass
    raise ValueError(tr("a number between 0 and 1, or a list of them"))


def flag(value: Any) -> bool:
    if isinstance(value, str) or value not in (True, False):
        raise ValueError(tr("True or False"))
    return bool(value)


def one_column(value: Any) -> Any:
    if not hasattr(value, "__len__") and not getattr(value, "shape", ()):
        raise ValueError(tr("a column's name, or one value for each row"))
    return value


def language(value: Any) -> str:
    """A locale's name will do, such as zh_CN."""
    name = re.split("[-_.]", value)[0] if isinstance(value, str) else value
    return one_of(*LANGUAGES)(name)


def condition(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(tr("a condition as text, such as 'year > 2000'"))
    return value


def period(value: Any) -> float | str:
    """A positive number, a count and a unit such as "3 months", or "row"."""
    text = value.strip().lower() if isinstance(value, str) else ""
    if text == BY_ROW or re.fullmatch(_PERIOD, text):
        return text
    expected = mark("a positive number, a length such as 'month' or '2 weeks', or 'row'")
    return number(expected, lambda x: 0 < x < 1e15)(value)


def split_period(text: str) -> tuple[int, str]:
    """The count and the unit of a valid `period` such as "3 months"."""
    match = re.fullmatch(_PERIOD, text)
    assert match is not None
    return int(match[1] or 1), match[2]


def words(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value if isinstance(value, list | tuple | set) else [value]))


def names(value: Any) -> tuple[str, ...]:
    return tuple(
        name.strip() for name in words(value.split(",") if isinstance(value, str) else value)
    )


def separator(value: Any) -> str:
    value = {"tab": "\t", "\\t": "\t", "space": " ", "spaces": " "}.get(str(value), value)
    if not isinstance(value, str) or len(value) != 1 or value in '"\r\n':
        raise ValueError(tr("one character, 'tab' or 'space'"))
    return value


def encoding(value: Any) -> str:
    try:
        "".encode(value)
        return codecs.lookup(value).name.removesuffix("-sig")
    except LookupError, TypeError:
        raise ValueError(tr("the name of an encoding, such as 'gbk'")) from None


def or_word(word: str, check: Check) -> Check:
    def either(value: Any) -> Any:
        try:
            return word if isinstance(value, str) and value.lower() == word else check(value)
        except ValueError as wanted:
            raise ValueError(tr("{wanted}, or {word!r}", wanted=str(wanted), word=word)) from None

    return either


def columns(most: int) -> Check:
    def check(value: Any) -> tuple[Any, ...]:
        if getattr(value, "ndim", 1) == 2 or hasattr(value, "columns"):
            value = (
                [value[name] for name in value.columns]
                if hasattr(value, "columns")
                else list(value.T)
            )
        listed = isinstance(value, list | tuple) and 0 < len(value) <= most
        return (
            tuple(value)
            if listed and all(hasattr(v, "__len__") for v in value)
            else (one_column(value),)
        )

    return check


def per_term(check: Check, wanted: str) -> Check:
    """By name, where the empty name stands for every slope, or a list with one for each slope."""

    def each(value: Any) -> Any:
        try:
            if isinstance(value, Mapping):
                return {str(name): check(item) for name, item in value.items()}
            items: Any = [value] if isinstance(value, str | Real) else list(value)
            if all(isinstance(item, str) for item in items):
                return {name.strip(): check(v) for name, _, v in (i.rpartition("=") for i in items)}
            if check is interval and not hasattr(items[0], "__len__"):
                return {"": check(items)}
            return (
                {"": check(value)} if isinstance(value, Real) else [check(item) for item in items]
            )
        except ValueError, TypeError:
            raise ValueError(tr(wanted)) from None

    return each


def interval(value: Any) -> list[float]:
    """(lower, upper) or 'lower:upper', with None or nothing for no bound."""
    lower, upper = value.split(":") if isinstance(value, str) else value
    lower = -math.inf if lower in (None, "") else float(lower)
    upper = math.inf if upper in (None, "") else float(upper)
    if not lower <= upper or math.inf in (lower, -upper):
        raise ValueError
    return [lower, upper]


def client(value: Any) -> Any:
    if not isinstance(value, str) and not hasattr(value, "submit"):
        raise ValueError(tr("a Dask client or a scheduler's address"))
    return value


def checked(name: str, value: Any, check: Check) -> Any:
    try:
        return check(value)
    except ValueError as wanted:
        text = mark("{name} must be {wanted}, not {given}.")
        problem = tr(text, name=name, wanted=str(wanted), given=repr(value)[:60])
        raise LinealError(sentences(problem, dialects.for_value(name, value))) from None
