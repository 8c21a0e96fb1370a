"""Advice is written as Python takes it, and respelt for a reader at the command line."""

import re
from contextvars import ContextVar
lazy from ast import literal_eval

lazy import oslex

from lineal.options import SPECS

COMMAND_LINE = ContextVar("command_line", default=False)

_NAMES = "|".join([*SPECS, "scale", "interval", "columns"])
_VALUE = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?[0-9]+(?:\.[0-9]+)?(?![\w])"""
_SETTING = re.compile(rf"(?<![\w`'\"-])(?P<name>{_NAMES})=(?P<value>{_VALUE})")
_OPTION = r"(?:(?<=[Tt]he option )|(?<=选项 ))"  # untranslated
_MENTION = re.compile(rf"{_OPTION}(?P<name>{_NAMES})(?![A-Za-z_])")


def flag(option: str) -> str:
    name = SPECS[option].get("flag", option) if option in SPECS else option
    return "--" + name.replace("_", "-")


def spelt(text: str) -> str:
    """With `loss='mm'` as `--loss mm`, and `the option time` as `the option --time`."""
    if not COMMAND_LINE.get():
        return text
    text = text.replace("auto=True", "--auto")
    return _MENTION.sub(lambda match: flag(match["name"]), _SETTING.sub(_as_flag, text))


def _as_flag(match: re.Match[str]) -> str:
    try:
        value = str(literal_eval(match["value"]))
    except ValueError, SyntaxError:  # the user's own text, which only looks like a setting
        return match[0]
    return flag(match["name"]) + ("=" if value.startswith("-") else " ") + oslex.quote(value)


def argument(text: str) -> str:
    """Quoted, to be given as it stands."""
    return oslex.quote(text) if COMMAND_LINE.get() else repr(text)
