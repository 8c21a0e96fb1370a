"""A model's formula with something changed, as text that can be given back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lineal.design.design import FormulaDesign
from lineal.design.parser import parse_variable, sides_of
from lineal.design.smooths import POOLED
from lineal.design.syntax import Node, Term, spelt
from lineal.tables.names import quoted

_SPELT_OUT = 8  # terms; a longer formula is amended at its end


@dataclass(frozen=True)
class Revision:
    base: FormulaDesign
    response: Node
    terms: tuple[Term, ...]

    @classmethod
    def of(cls, design: FormulaDesign, response: int) -> Revision:
        return cls(design, design.responses[response], design.terms)

    def spelling(self, column: str) -> str:
        """A lagged column is named by the call that makes it."""
        return column if column in self.base.lags else quoted(column)

    def replacing(self, column: str, variable: str) -> Revision:
        """With `variable` wherever a function of that column alone stood."""
        node = parse_variable(variable)
        terms = (
            tuple(dict.fromkeys(node if each.columns == [column] else each for each in term))
            for term in self.terms
        )
        return replace(self, terms=tuple(dict.fromkeys(terms)))

    def adding(self, *variables: str) -> Revision:
        """With the product of the variables as one more term."""
        term = tuple(map(parse_variable, variables))
        return replace(self, terms=tuple(sorted(dict.fromkeys([*self.terms, term]), key=len)))

    def dropping(self, terms: Sequence[int]) -> Revision:
        return replace(self, terms=tuple(t for k, t in enumerate(self.terms) if k not in terms))

    def logged(self) -> Revision:
        return replace(self, response=parse_variable(f"log({self.response.source})"))

    @property
    def text(self) -> str:
        base = self.base
        written, absorbed = sides_of(base.formula)
        if len(base.terms) > _SPELT_OUT and len(base.responses) == 1:
            changes = [f" - {spelt(term)}" for term in base.terms if term not in self.terms]
            changes += [f" + {spelt(term)}" for term in self.terms if term not in base.terms]
            right = written + "".join(changes)
        else:
            pooled = [spelt(term) for term in self.terms if term in base.pooled]
            parts = [spelt(term) for term in self.terms if term not in base.pooled]
            parts += [node.source for node in base.offsets]
            parts += [f"{POOLED}({' + '.join(pooled)})"] * bool(pooled)
            right = " + ".join(["0"] * (not base.intercept) + parts) or "1"
        return f"{self.response.source} ~ {right}{absorbed}"

    @property
    def design(self) -> FormulaDesign:
        return replace(
            self.base,
            formula=self.text,
            responses=(self.response,),
            terms=self.terms,
            state={},
            fill={},
            parent=None,
            batch=None,
        )
