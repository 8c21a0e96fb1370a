"""The keywords `lang` and `threads`, which apply to a whole call of a public function or method."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from inspect import isfunction
from typing import Any

from lineal import checks
from lineal.language import chosen, speaking
from lineal.options import DEFAULTS, SPECS, Options
from lineal.passes.threads import limit_threads

_SHOWN = ("__repr__", "_repr_html_", "__getitem__")


def asked_for(lang: Any) -> str | None:
    return None if lang is None else checks.checked("lang", lang, checks.language)


@contextmanager
def apply_call_options(lang: Any, threads: Any) -> Iterator[None]:
    """Validate `lang` and `threads` and put them in force. None leaves either unchanged."""
    with speaking(asked_for(lang)):
        if threads is not None:
            threads = checks.checked("threads", threads, SPECS["threads"]["check"])
        with limit_threads(threads) if threads else nullcontext():
            yield


def localised[Function: Callable[..., Any]](function: Function) -> Function:
    """It takes `lang` out of the call, so the function sees it only as the current language."""

    @wraps(function)
    def run(*arguments: Any, lang: Any = None, **settings: Any) -> Any:
        with apply_call_options(lang, settings.get("threads")):
            return function(*arguments, **settings)

    return run  # type: ignore[return-value]


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def run(self: Localised, *arguments: Any, lang: Any = None, **settings: Any) -> Any:
        defaults = self._call_options
        if lang is None and not chosen():
            lang = defaults.lang
        if (threads := settings.get("threads")) is None:
            threads = defaults.threads
        if lang is None and threads is None:
            return function(self, *arguments, **settings)
        with apply_call_options(lang, threads):
            return function(self, *arguments, **settings)

    return run


class Localised:
    """Its public methods, and its notes, use the call's `lang` and `threads`, or its own."""

    __slots__ = ()

    @property
    def _call_options(self) -> Options:
        return DEFAULTS

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        for name, member in list(vars(cls).items()):
            if isfunction(member) and (name[0] != "_" or name in _SHOWN):
                setattr(cls, name, _as_method(member))
            elif name == "notes":
                setattr(cls, name, property(_as_method(member.fget)))
