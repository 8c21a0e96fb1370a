"""Messages in the reader's language, from gettext catalogues whose source text is English.

A message is a whole sentence, or a whole label, with named fields:

    tr("There is no column {name!r}.", name=name)
    tr_count("Dropped {n:,} row.", "Dropped {n:,} rows.", count)
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, Self
lazy import ctypes
lazy import gettext
lazy import re

LANGUAGES = ("en", "zh")
CATALOGUES = os.path.join(os.path.dirname(__file__), "locale")
_CHOSEN: ContextVar[str | None] = ContextVar("language", default=None)
_VARIABLES = ("LINEAL_LANG", "LC_ALL", "LC_MESSAGES", "LANG")
_HAN = "[一-鿿]"
_WINDOWS_CHINESE = 0x04  # the primary language, in the low bits of its identifier


def chosen() -> str | None:
    """The language that the call in hand was asked for."""
    return _CHOSEN.get()


def current() -> str:
    """The one that was asked for, or else the environment's, or else the system's."""
    if asked := chosen():
        return asked
    if stated := next(filter(None, map(os.environ.get, _VARIABLES)), None):
        return "zh" if stated.lower().startswith("zh") else "en"
    windows = sys.platform == "win32"
    return "zh" if windows and _windows_language() == _WINDOWS_CHINESE else "en"


def _windows_language() -> int:
    return int(ctypes.windll.kernel32.GetUserDefaultUILanguage()) & 0x3FF  # type: ignore[attr-defined]


@contextmanager
def speaking(language: str | None) -> Iterator[None]:
    """None leaves it as it is."""
    token = _CHOSEN.set(language or _CHOSEN.get())
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def in_this_language[**Given, Result](function: Callable[Given, Result]) -> Callable[Given, Result]:
    """For a function that will run on another thread."""
    if (language := _CHOSEN.get()) is None:
        return function

    @wraps(function)
    def run(*arguments: Given.args, **settings: Given.kwargs) -> Result:
        with speaking(language):
            return function(*arguments, **settings)

    return run


@cache
def _catalogue(language: str) -> gettext.NullTranslations:
    return gettext.translation("lineal", CATALOGUES, [language], fallback=True)


def template(english: str, plural: str | None = None, n: float = 1) -> str:
    """The catalogue's entry, with its fields yet to be filled."""
    if (language := current()) == "en":
        return english if plural is None or n == 1 else plural
    if plural is None:
        return _catalogue(language).gettext(english) if english else ""
    return _catalogue(language).ngettext(english, plural, int(n))


class Message(str):
    """Text that remembers what it was made of, so that a note can be said again in another
    language. Joining or formatting it gives plain text, which cannot."""

    language: str
    forms: tuple[str, ...]  # the English template, and any plural of it
    fields: dict[str, Any]

    def __new__(
        cls, text: str, language: str, forms: tuple[str, ...], fields: dict[str, Any]
    ) -> Self:
        message = super().__new__(cls, text)
        message.language = language
        message.forms = forms
        message.fields = fields
        return message

    def __reduce__(self) -> Any:
        return Message, (str(self), self.language, self.forms, self.fields)


def _entry(forms: tuple[str, ...], fields: dict[str, Any]) -> str:
    return template(forms[0], forms[1], fields["n"]) if forms[1:] else template(forms[0])


def _closed_up(text: str, fields: dict[str, Any]) -> str:
    """A translation sets each field off by spaces. Chinese words that meet need none."""
    for name, value in fields.items():
        if not isinstance(value, Message):
            continue
        words = _entry(value.forms, value.fields)  # without users' names, which keep their spaces
        if re.match(_HAN, words):
            text = re.sub(f"(?<={_HAN}) (?={{{name}}})", "", text)
        if re.match(_HAN, words[-1:]):
            text = re.sub(f"(?<={{{name}}}) (?={_HAN})", "", text)
    return text


def _filled(forms: tuple[str, ...], fields: dict[str, Any]) -> Message:
    text = _entry(forms, fields)
    text = text if text.isascii() else _closed_up(text, fields)
    joined = {k: template(mark(", ")).join(v) if type(v) is list else v for k, v in fields.items()}
    return Message(text.format(**joined), current(), forms, fields)


def tr(english: str, /, **fields: Any) -> str:
    """A field that is a list of texts is joined by the language's comma."""
    return _filled((english,), fields)


def tr_count(singular: str, plural: str, n: float, /, **fields: Any) -> str:
    """The count is the field n."""
    return _filled((singular, plural), {"n": n, **fields})


def mark(english: str) -> str:
    """A constant that goes into the catalogue, for `tr` to translate when it is used."""
    return english


def sentences(*parts: str) -> str:
    """One after another, as the language spaces them. Empty ones are passed over."""
    first, *others = [part for part in parts if part] or [""]
    return tr("{first} {second}", first=first, second=sentences(*others)) if others else first


def restated(text: Any) -> Any:
    """In the current language, if it is a message. Only a template that a catalogue has is ever
    filled again, since a model file may hold any."""
    if type(text) is list:
        return list(map(restated, text))
    if isinstance(text, Message) and text.language != current() and _is_catalogued(text.forms):
        with suppress(ValueError, LookupError, TypeError):  # its fields may be of another version
            return _filled(text.forms, {k: restated(v) for k, v in text.fields.items()})
    return text


def _is_catalogued(forms: tuple[str, ...]) -> bool:
    catalogue = _catalogue(LANGUAGES[-1])
    entry = catalogue.ngettext(forms[0], forms[1], 1) if forms[1:] else catalogue.gettext(forms[0])
    return entry is not forms[0]
