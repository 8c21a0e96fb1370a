"""Reading hypotheses such as "a = b, 2*c = 1", and combinations such as "a + b"."""

import re
from collections import defaultdict
from itertools import accumulate, pairwise
from typing import NoReturn

import numpy as np

from lineal import limits
from lineal.design.design import FormulaDesign
from lineal.design.parser import parse_formula
from lineal.errors import LinealError, suggestion
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.results.result import FitResult
from lineal.tables.names import fold, half_width

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_GOES_ON = r"\w|\s*[:(\[]"


class Restrictions:
    """Rows r for which r·[coef, 1] is each combination. A term with several columns stands for
    each in turn, and a ratio for its tangent at the estimates, as in the delta method."""

    def __init__(self, fit: FitResult, text: str) -> None:
        if not isinstance(text, str):
            raise LinealError(
                tr("Write the coefficients in text, as in 'a + b', not {text!r:.60}.", text=text)
            )
        self.fit = fit
        self.text = text
        self.linear = True
        self._at = 0
        self._depth = 0
        coding = fit.coding
        terms = enumerate(coding.design.term_names)
        self._named = {name: np.flatnonzero(coding.terms == k) for k, name in terms}
        self._named |= {coding.names[j]: np.array([j]) for j in range(coding.size)[fit.shown]}
        names = "|".join(map(re.escape, sorted(self._named, key=len, reverse=True))) or "(?!)"
        self._exact = re.compile(rf"(`?)(?P<name>{names})\1(?!{_GOES_ON})")
        rows = self._equation()
        while self._accept(","):
            rows += self._equation()
        if self._rest:
            self._fail()
        matrix = np.vstack(rows)
        if not np.isfinite(matrix).all():
            self._mismatch()
        self.rows = matrix[:, :-1]
        self.constants = matrix[:, -1]
        if len(lost := np.flatnonzero(self.rows.any(0) & np.isnan(fit.solution.coef))):
            raise LinealError(
                tr("{name} is aliased, so it cannot be tested.", name=coding.names[lost[0]])
            )

    @property
    def _rest(self) -> str:
        self._at = len(self.text) - len(self.text[self._at :].lstrip())
        return self.text[self._at :]

    def _accept(self, *symbols: str) -> str:
        symbol = next(filter(half_width(self._rest[:2]).startswith, symbols), "")
        self._at += len(symbol)
        return symbol

    def _fail(self) -> NoReturn:
        hint = suggestion(_term_at_start(self._rest), self._named)
        if self._rest.startswith("exp("):
            hint = tr(" Estimate what is inside exp(), and transform the ends of its interval.")
        raise LinealError(
            tr(
                "Cannot read the hypothesis at {text!r}.{hint} Write it as in 'a = b, 2*c = 1'.",
                text=self._rest.strip(),
                hint=hint,
            )
        )

    def _mismatch(self) -> NoReturn:
        raise LinealError(
            tr("In the hypothesis {text!r}, the sides do not fit one another.", text=self.text)
        )

    def _paired(self, left: Array, right: Array) -> None:
        if len({len(left), len(right)} - {1}) > 1:
            self._mismatch()

    def _equation(self) -> list[Array]:
        sides = [self._sum()]
        while self._accept("==", "="):
            sides.append(self._sum())
            self._paired(*sides[-2:])
        return [a - b for a, b in pairwise(sides)] or sides

    def _sum(self) -> Array:
        total = self._product()
        while half_width(self._rest[:1]) in ("+", "-"):
            self._paired(total, more := self._product())
            total = total + more
        return total

    def _product(self) -> Array:
        left = self._operand()
        while True:
            bare = _is_constant(left) and half_width(self._rest[:1]) not in "+-=,)"  # as in "2 a"
            if not (symbol := self._accept("*", "/")) and not bare:
                return left
            self._paired(left, right := self._operand())
            left = self._ratio(left, right) if symbol == "/" else self._times(left, right)

    def _times(self, left: Array, right: Array) -> Array:
        if not (_is_constant(left) or _is_constant(right)):
            raise LinealError(
                tr("Coefficients cannot be multiplied. For an interaction, write a:b.")
            )
        return left[:, -1:] * right if _is_constant(left) else left * right[:, -1:]

    def _ratio(self, top: Array, bottom: Array) -> Array:
        if _is_constant(bottom):
            return top / bottom[:, -1:]
        self.linear = False
        point = np.append(np.nan_to_num(self.fit.solution.coef), 1.0)[:, None]
        ratio = (top @ point) / (bottom @ point)
        tangent = (top - ratio * bottom) / (bottom @ point)
        tangent[:, -1:] += ratio
        return tangent

    def _operand(self) -> Array:
        sign = 1.0
        while not self._exact.match(self._rest) and (symbol := self._accept("+", "-")):
            sign *= -1 if symbol == "-" else 1
        size = self.fit.coding.size
        if (columns := self._columns()) is not None:
            if not len(columns):
                self._mismatch()
            return sign * (np.arange(size + 1) == columns[:, None])
        if number := _NUMBER.match(self._rest):
            self._at += number.end()
            return sign * float(number[0]) * np.eye(1, size + 1, size)
        if self._depth >= limits.FORMULA_NESTING or not self._accept("("):
            self._fail()
        self._depth += 1
        inner = self._sum()
        self._depth -= 1
        return sign * inner if self._accept(")") else self._fail()

    def _columns(self) -> Array | None:
        """Of the name that comes next, as the summary or any formula would spell it."""
        if match := self._exact.match(self._rest):
            self._at += match.end()
            return self._named[match["name"]]
        text = _term_at_start(self._rest)
        if not text or text[0] in "(.0123456789":
            return None
        alike = defaultdict(list)
        for name, columns in self._named.items():
            alike[loosely(name)].append(columns)
        matches = alike[loosely(text)]
        found = matches[0] if len(matches) == 1 else self._as_terms(text)
        self._at += len(text) if found is not None else 0
        return found

    def _as_terms(self, text: str) -> Array | None:
        coding = self.fit.coding
        if not isinstance(coding.design, FormulaDesign):
            return None
        places = {frozenset(term): k for k, term in enumerate(coding.design.terms)}
        try:
            terms = [places[frozenset(term)] for term in parse_formula(f"y ~ {text}").terms]
        except LinealError, KeyError:
            return None
        return np.flatnonzero(np.isin(coding.terms, terms))


def _is_constant(rows: Array) -> bool:
    return not rows[:, :-1].any()


def _term_at_start(text: str) -> str:
    """Up to the first operator outside brackets and backticks."""
    masked = re.sub("`[^`]*`", lambda match: "_" * len(match[0]), text)
    masked = "".join(half_width(c)[0] for c in masked)
    depths = accumulate((c in "([") - (c in ")]") for c in masked)
    ends = (at for at, d in enumerate(depths) if d < 0 or (not d and masked[at] in "+-*/=,"))
    return text[: next(ends, len(text))].rstrip()


def loosely(name: str) -> tuple[str, ...]:
    """What is left of a coefficient's name when the way it was typed is set aside."""
    plain = re.sub(r"[\s`]", "", fold(name.replace("[T.", "[")))
    return tuple(sorted(plain.replace("**", "^").replace("'", '"').split(":")))
