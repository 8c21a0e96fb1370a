"""A command as each shell takes it, since a report may be read on another machine."""

import re
import shlex
from collections.abc import Sequence

import mslex

# PowerShell splits a bare word that has one leading dash at any dot or colon.
_BARE = re.compile(r"(?!-[^-])[\w./:=+-]+")
# What some shell acts on between double quotes.
_ACTIVE = re.compile(r'["`$%!\r\n“”„]|\\(\\|$)')
_SINGLE_QUOTES = re.compile("['‘’‚‛]")  # to PowerShell


def command_lines(words: Sequence[str]) -> dict[str, str]:
    """By the shell's name, or one line under no name if they all take it."""
    if not any(map(_ACTIVE.search, words)):
        return {"": " ".join(word if _BARE.fullmatch(word) else f'"{word}"' for word in words)}
    lines = {"sh": shlex.join(words), "PowerShell": _for_powershell(words)}
    if not re.search(r"[\r\n]", "".join(words)):  # which cmd.exe has no way to write
        lines["cmd.exe"] = _for_cmd(words)
    return lines


def _for_cmd(words: Sequence[str]) -> str:
    """Plain quotes where they will do, since mslex's carets are hard to read. At the prompt, it
    takes two percent signs to name a variable."""
    line = " ".join(words)
    if line.count("%") > 1 or '\\"' in line:
        return mslex.join(list(words))
    return " ".join(word if _BARE.fullmatch(word) else _escaped(word) for word in words)


def _for_powershell(words: Sequence[str]) -> str:
    """Windows' own PowerShell, 5.1, hands a program double quotes and final backslashes unescaped,
    and 7.3 escapes them. So such a line escapes them itself, and asks for the older way."""
    if not any(map(_needs_escaping, words)):
        return " ".join(map(_literal, words))
    line = " ".join(_literal(_escaped(word) if _needs_escaping(word) else word) for word in words)
    return f"& {{ $PSNativeCommandArgumentPassing = 'Legacy'; {line} }}"


def _needs_escaping(word: str) -> bool:
    return '"' in word or word.endswith("\\")


def _escaped(word: str) -> str:
    """As the C runtime reads it. Doubled quotes leave each space inside a pair, so that cmd.exe
    acts on nothing there and PowerShell adds no pair of its own."""
    word = re.sub(r'(\\*)"', lambda match: match[1] * 2 + ('\\"' if match[1] else '""'), word)
    return '"' + re.sub(r"\\+\Z", r"\g<0>\g<0>", word) + '"'


def _literal(word: str) -> str:
    if _BARE.fullmatch(word):
        return word
    return "'" + _SINGLE_QUOTES.sub(r"\g<0>\g<0>", word) + "'"
