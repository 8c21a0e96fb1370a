"""The one exception that bad input raises, and help in wording its messages."""

import errno
from collections.abc import Iterable, Sequence
from math import isinf, isnan
lazy from difflib import get_close_matches

from lineal.language import mark, tr

_CAUSES: dict[int | None, str] = {
    errno.ENOENT: mark("No such file or directory"),
    errno.EACCES: mark("Permission denied"),
    errno.ENOSPC: mark("No space left on device"),
}


class LinealError(ValueError):
    """The data, the formula or an option cannot be used. The message says what to do."""


class TooFewRows(LinealError):
    """For what is asked of them. A group or a window gets nulls for this."""


class NoRows(TooFewRows):
    """Nothing is left to fit. A fold may be passed over for this."""


class LinealWarning(UserWarning):
    """A result came back, with something about it that the caller should know."""


def no_effect_error(option: str, needed: str) -> LinealError:
    """For an argument that would be ignored unless `needed` is given too."""
    return LinealError(
        tr("The option {option} has no effect without {needed}.", option=option, needed=needed)
    )


def suggestion(word: str, choices: Iterable[str]) -> str:
    """' Did you mean …?' if a choice is close to `word`, else nothing."""
    folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), folded, n=1, cutoff=0.5)
    return tr(" Did you mean {choice!r}?", choice=folded[close[0]]) if close else ""


def listing(items: Sequence[object], most: int = 8) -> str:
    """'a, b and c', cut short when there are many."""
    words = [item if isinstance(item, str) else str(item) for item in items[:most]]
    if len(items) > most:
        return tr("{others} and {n:,} more", others=words, n=len(items) - most)
    *others, last = words or [""]
    return tr("{others} and {last}", others=others, last=last) if others else last


def alternatives(items: Sequence[str]) -> str:
    """'a, b or c'."""
    *others, last = items
    return tr("{others} or {last}", others=others, last=last) if others else last


def figure(value: float | None, digits: int = 6) -> str:
    if value is None or isnan(value):
        return "–"
    if isinf(value):
        return "∞" if value > 0 else "-∞"
    whole = 10.0**digits <= abs(value) < 1e12
    return f"{value:.0f}" if whole else f"{value + 0.0:.{digits}g}"


def printable(text: str) -> str:
    """Without control characters, which would break a line or drive the terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() or c == "\u3000" else " " for c in text)
    )


def cause_of(error: OSError) -> str:
    """The system's words, which are translated if they are common ones."""
    return tr(_CAUSES[error.errno]) if error.errno in _CAUSES else str(error.strerror or error)
