"""A formula's text as tokens, and messages that point into it."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

lazy from wcwidth import wcswidth

from lineal import limits
from lineal.design.smooths import POOLED
from lineal.design.transforms import FUNCTIONS, SHIFTS
from lineal.errors import LinealError
from lineal.language import mark, sentences, tr
from lineal.tables.names import FULL_WIDTH, LETTER, NAME, half_width
lazy from lineal import dialects

_DIGITS = "[0-9０-９]"
_TOKEN = re.compile(
    rf"\s*(?:(?P<number>(?:{_DIGITS}+[.．]?{_DIGITS}*|[.．]{_DIGITS}+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<name>{NAME})|(?P<quoted>`(?>(?:[^`]|``)+)`|｀[^｀]+｀)"
    r"""|(?P<text>"[^"]*"|'[^']*'|[“”][^“”]*[“”]|[‘’][^‘’]*[‘’])"""
    rf"|(?P<symbol>[*＊]{{2}}|[&＆]{{2}}|[|｜]{{2}}|[<>=!＜＞＝！][=＝]|[-+*/^:~|&<>=,.()\[\]{FULL_WIDTH}])"
    r"|(?P<stray>\S))"
)
# Brackets after a column's name are a part of it, as in 面积（平方米）.
_BRACKETED = re.compile(rf"(?:（(?:[^（）]|（[^（）]*）)*）(?:{LETTER}|[0-9０-９.])*)+")
_HALF_BRACKETED = re.compile(r"\([^()]*\)")  # the same, after a name that no function could have
_DOUBLED = {"&&": "&", "||": "|"}
BACKTICKS = mark("Put a name with spaces or punctuation in backticks: `Area (m²)`.")


class Token(NamedTuple):
    kind: str
    text: str
    at: int


def _tokens(text: str) -> Iterator[Token]:
    at = 0
    while match := _TOKEN.match(text, at):
        kind = str(match.lastgroup)
        word = match[kind]
        at = match.end()
        if kind in ("number", "symbol"):
            word = half_width(word)
            word = _DOUBLED.get(word, word)
        elif kind == "name" and text.startswith(("（", "("), at) and _is_function(half_width(word)):
            word = half_width(word)
        elif kind == "name" and (suffix := _suffix(word, text, at)):
            word += suffix[0]
            at = suffix.end()
        yield Token(kind, word, match.start(kind))


def _suffix(name: str, text: str, at: int) -> re.Match[str] | None:
    return _BRACKETED.match(text, at) or (
        None if name.isascii() else _HALF_BRACKETED.match(text, at)
    )


def without_needless_backticks(formula: str) -> str:
    """Which shells would act on."""
    for token in reversed(list(_tokens(formula))):
        name = token.text[1:-1]
        if (
            token.kind == "quoted"
            and not name.isascii()
            and [*_tokens(name)] == [("name", name, 0)]
        ):
            formula = formula[: token.at] + name + formula[token.at + len(token.text) :]
    return formula


def _is_function(name: str) -> bool:
    return name in (*FUNCTIONS, *SHIFTS, POOLED, "c") or bool(dialects.for_function(name))


class Scanner:
    def __init__(self, text: str) -> None:
        if len(text) > limits.FORMULA_CHARACTERS:
            raise LinealError(
                tr(
                    "The formula has {n:,} characters; the limit is {limit:,}. A dot stands for "
                    "all the other columns.",
                    n=len(text),
                    limit=limits.FORMULA_CHARACTERS,
                )
            )
        self.text = text
        self.tokens = [Token("end", "", len(text.rstrip()))]  # a stack, with the next on top
        self.tokens += reversed(list(_tokens(text.rstrip())))
        self.nesting = 0

    @property
    def next(self) -> Token:
        return self.tokens[-1]

    def accept(self, *symbols: str) -> str:
        is_next = self.next.kind == "symbol" and self.next.text in symbols
        return self.tokens.pop().text if is_next else ""

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            self.fail(sentences(tr("Expected {symbol!r} here.", symbol=symbol), self.advice))

    @property
    def advice(self) -> str:
        """For a token that cannot come next."""
        if self.next.kind == "name" and not dialects.for_symbol(self.next.text):
            return sentences(dialects.for_symbol(","), tr(BACKTICKS))
        return dialects.for_symbol(self.next.text) or tr(BACKTICKS)

    def fail(self, problem: str, token: Token | None = None) -> NoReturn:
        at = (token or self.next).at
        start = max(0, at - 60)
        shown = "".join(c if c.isprintable() else " " for c in self.text[start : at + 30])
        raise LinealError(f"{problem}\n    {shown}\n    {' ' * wcswidth(shown[: at - start])}^")

    def nested(self, parse: Callable[..., Any], *arguments: Any) -> Any:
        self.nesting += 1
        if self.nesting > limits.FORMULA_NESTING:
            self.fail(
                tr(
                    "The formula nests deeper than the limit of {limit}.",
                    limit=limits.FORMULA_NESTING,
                )
            )
        result = parse(*arguments)
        self.nesting -= 1
        return result

    def calls(self, name: str) -> bool:
        """Whether a call of this function comes next."""
        return self.next.kind == "name" and self.next.text == name and self.tokens[-2].text == "("
