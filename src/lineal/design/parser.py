"""The grammar of formulas: responses, terms, absorbed factors and instruments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, chain, combinations
from math import comb

from lineal import limits
from lineal.design import syntax
from lineal.design.expressions import ExpressionParser
from lineal.design.scanner import BACKTICKS, Scanner, Token
from lineal.design.smooths import POOLED, is_smooth
from lineal.design.syntax import Node, Term, is_offset, lags_in, spelt
from lineal.design.transforms import SHIFTS
from lineal.errors import LinealError
from lineal.language import mark, sentences, tr
from lineal.tables.names import half_width
lazy from lineal.tables.lagged import Lag

_TOO_MANY = mark("The interactions pass the limit of {limit:,} terms.")
_INSTRUMENTS_LAST = mark("Instruments come last, as in y ~ x | firm | d ~ z.")
_FROM_LME4 = mark("For a random intercept write s(C(g)), and for a random slope s(C(g)):x.")


@dataclass(frozen=True, eq=False)
class Formula:
    responses: tuple[Node, ...]
    terms: tuple[Term, ...]  # main effects first, as in R
    intercept: bool
    absorbed: tuple[Term, ...] = ()
    mentioned: tuple[str, ...] = ()  # the columns that were written out
    has_dot: bool = False
    pooled: tuple[Term, ...] = ()
    offsets: tuple[Node, ...] = ()
    endogenous: int = 0  # how many of the terms, from the end
    instruments: tuple[Term, ...] = ()

    @property
    def variables(self) -> list[Node]:
        """All but the absorbed factors."""
        return list(chain(self.responses, *self.terms, self.offsets, *self.instruments))

    @cached_property
    def lags(self) -> dict[str, Lag]:
        return lags_in(self.variables)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for node in self.variables for name in node.columns))


def parse_formula(text: str, others: Sequence[Node] = ()) -> Formula:
    """`others` are the columns that a dot stands for."""
    return _parsed(text, tuple(node.value for node in others))


@lru_cache(64)
def _parsed(text: str, others: tuple[str, ...]) -> Formula:
    """Parsing would outlast a small fit."""
    return _Parser(text, list(map(syntax.column, others))).formula()


def sides_of(text: str) -> tuple[str, str]:
    """The text of a formula's terms, and that of its absorbed factors, from the | on."""
    depth = 0
    start = 0
    for token in reversed(Scanner(text).tokens):
        if token.kind == "symbol":
            depth += (token.text == "(") - (token.text == ")")
            start = token.at + 1 if token.text == "~" else start
            if token.text == "|" and not depth:
                return text[start : token.at].strip(), " " + text[token.at :]
    return text[start:].strip(), ""


def parse_variable(text: str) -> Node:
    parser = ExpressionParser(text)
    node = parser.variable()
    parser.finish()
    return node


def _columns(term: Term) -> set[str]:
    return {name for node in term for name in node.columns}


def _check_instruments(
    exogenous: list[Term], endogenous: list[Term], instruments: list[Term]
) -> None:
    for term in endogenous:
        if set(term) in map(set, exogenous):
            raise LinealError(
                tr("{term} is instrumented, so leave it out before the |.", term=spelt(term))
            )
        for other in exogenous:
            if _columns(term) <= _columns(other):
                raise LinealError(
                    tr(
                        "{other} is made from {term}, so it needs instruments too. Move it to "
                        "after the |, as in y ~ x | d + d:x ~ z + z:x.",
                        other=spelt(other),
                        term=spelt(term),
                    )
                )
        if set(term) in map(set, instruments):
            raise LinealError(
                tr("{term} cannot be its own instrument. Put it before the |.", term=spelt(term))
            )
    if any(map(is_smooth, chain(*instruments))):
        raise LinealError(
            tr("An instrument cannot be shrunk. For a curve, write ns() in place of s().")
        )
    if instruments and all(set(term) in map(set, exogenous) for term in instruments):
        raise LinealError(tr("An instrument must be left out of the terms before the |."))


class _Parser(ExpressionParser):
    def __init__(self, text: str, others: Sequence[Node]) -> None:
        super().__init__(text)
        self.others = others
        self.intercept = True
        self.has_dot = False
        self.pooled: set[Term] = set()

    def formula(self) -> Formula:
        if self.next.kind == "text" and "~" in half_width(self.next.text):
            self.fail(
                tr('Leave out these quotation marks, or in a shell type straight ones: "y ~ x".')
            )
        if not any(token.text == "~" for token in self.tokens):
            self.fail(tr("A formula needs a ~, as in 'y ~ a + b'."), self.tokens[0])
        if self.next.text == "~":
            self.fail(tr("The response goes before the ~."))
        responses = [self.variable()]
        while self.accept("+"):
            responses.append(self.variable())
        if self.next.text in ("-", "*", "/"):
            self.fail(tr("Arithmetic on the response goes inside I(), as in I(a / b) ~ x."))
        self.expect("~")
        terms = sorted(self.sum(), key=len)
        offsets = [term[0] for term in terms if len(term) == 1 and is_offset(term[0])]
        terms = [term for term in terms if len(term) > 1 or term[0] not in offsets]
        absorbed, endogenous, instruments = self.after_bars()
        self.finish()
        _check_instruments(terms, endogenous, instruments)
        exogenous = set(map(frozenset, terms))
        instruments = [term for term in instruments if frozenset(term) not in exogenous]
        terms += endogenous
        others = chain(responses, *terms, *absorbed, *instruments, *(n.operands for n in offsets))
        if any(is_offset(inner) for node in others for inner in node.walk()):
            raise LinealError(tr("An offset is a term of its own, as in y ~ x + offset(e)."))
        return Formula(
            responses=tuple(dict.fromkeys(responses)),
            terms=tuple(terms),
            intercept=self.intercept,
            absorbed=tuple(absorbed),
            mentioned=tuple(self.mentioned),
            has_dot=self.has_dot,
            pooled=tuple(term for term in terms if term in self.pooled),
            offsets=tuple(offsets),
            endogenous=len(endogenous),
            instruments=tuple(instruments),
        )

    def after_bars(self) -> tuple[list[Term], list[Term], list[Term]]:
        """The absorbed factors, the endogenous terms and their instruments."""
        if not self.accept("|"):
            return [], [], []
        absorbed: list[Term] = []
        if self.next.text == "0" and self.tokens[-2].text == "|":  # no factors, as in R's lfe
            del self.tokens[-2:]
        latest = self.sum()
        if self.accept("|"):
            absorbed = latest
            latest = self.sum()
        elif self.next.text != "~":
            return latest, [], []
        if not latest or not self.accept("~"):
            self.fail(tr(_INSTRUMENTS_LAST))
        instruments = self.sum()
        if self.next.text == "|":
            self.fail(tr(_INSTRUMENTS_LAST))
        if not instruments:
            self.fail(tr("The instruments go after the second ~."))
        return absorbed, sorted(latest, key=len), sorted(instruments, key=len)

    def sum(self) -> list[Term]:
        terms: dict[frozenset[Node], Term] = {}
        sign = self.accept("+", "-") or "+"
        while sign:
            if self.next.kind == "number":
                after = self.tokens[-2]
                is_alone = after.kind in ("symbol", "end") and after.text not in ("*", ":")
                if self.next.text not in ("0", "1") or not is_alone:
                    self.fail(
                        sentences(tr("Arithmetic goes inside I(), as in I(2 * x)."), tr(BACKTICKS))
                    )
                self.intercept = (self.tokens.pop().text == "1") == (sign == "+")
            else:
                for term in self.product():
                    if sign == "+":
                        terms.setdefault(frozenset(term), term)
                    else:
                        terms.pop(frozenset(term), None)
            if len(terms) > 100 * limits.DESIGN_COLUMNS:
                self.fail(tr("The formula has too many terms."))
            sign = self.accept("+", "-")
        return list(terms.values())

    def product(self) -> list[Term]:
        terms = self.interaction()
        while self.accept("*"):
            right = self.interaction()
            terms = [*terms, *right, *self.cross(terms, right)]
        return terms

    def interaction(self) -> list[Term]:
        terms = self.group()
        while self.accept(":"):
            terms = self.cross(terms, self.group())
        return terms

    def cross(self, left: list[Term], right: list[Term]) -> list[Term]:
        if len(left) * len(right) > limits.DESIGN_COLUMNS or any(len(t) > 30 for t in left):
            self.fail(tr(_TOO_MANY, limit=limits.DESIGN_COLUMNS))
        return [tuple(dict.fromkeys(a + b)) for a in left for b in right]

    def group(self) -> list[Term]:
        first = self.next
        if self.accept("("):
            terms = self.nested(self.sum)
            if self.next.text == "|":
                self.fail(tr(_FROM_LME4))
            if self.next.text == "~":
                self.fail(tr(_INSTRUMENTS_LAST))
            self.expect(")")
        elif self.calls(POOLED):
            del self.tokens[-2:]
            terms = self.nested(self.sum)
            self.expect(")")
            if not all(any(map(is_smooth, term)) for term in terms):
                self.fail(tr("Each term in {function}() must have an s().", function=POOLED), first)
            self.pooled.update(terms)
        elif any(map(self.calls, SHIFTS)):
            del self.tokens[-2:]
            terms = list(zip(self.nested(self.shifts, first)))
        elif self.accept("."):
            terms = [(node,) for node in self.others]
            self.has_dot = True
        else:
            terms = [(self.variable(),)]
        return self.power(terms, first) if self.next.text in ("^", "**") else terms

    def power(self, terms: list[Term], first: Token) -> list[Term]:
        """The terms, and the interactions of up to so many of them."""
        base = self.text[first.at : self.next.at].strip()
        exponent = self.tokens[-2]
        if first.kind != "symbol" and exponent.kind in ("name", "quoted"):
            self.fail(
                tr(
                    "For the combinations of two columns, write {base}:{other}.",
                    base=base,
                    other=exponent.text,
                )
            )
        single = len(terms) < 2 and not self.has_dot
        if single or not exponent.text.isdecimal() or not int(exponent.text[:9]):
            power = self.next.text + (exponent.text or "2")
            self.fail(
                tr(
                    "Write a power as I({base}{power}), and interactions with *.",
                    base=base,
                    power=power,
                )
            )
        sizes = range(1, min(int(exponent.text[:9]), len(terms)) + 1)
        if any(
            count > limits.DESIGN_COLUMNS
            for count in accumulate(comb(len(terms), k) for k in sizes)
        ):
            self.fail(tr(_TOO_MANY, limit=limits.DESIGN_COLUMNS))
        del self.tokens[-2:]
        chosen = (each for size in sizes for each in combinations(terms, size))
        return [tuple(dict.fromkeys(chain(*each))) for each in chosen]
