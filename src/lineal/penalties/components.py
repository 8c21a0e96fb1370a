"""Principal-component regression and partial least squares."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

from lineal.design.coding import Coding
from lineal.errors import LinealError
from lineal.language import mark, tr, tr_count
from lineal.moments.moments import Moments
from lineal.options import CV
from lineal.parts import Condition
from lineal.penalties.none import Penalty
from lineal.results.records import Strength
from lineal.solvers import components
from lineal.solvers.problem import Constraints
from lineal.solvers.solution import Solution
from lineal.solvers.tall import Tall


@dataclass(frozen=True)
class Components(Penalty):
    chosen: Strength | None = None  # in place of the options' own

    @property
    def needs(self) -> Mapping[Condition, str]:
        return {
            Condition.ONE_PENALTY: mark("the number of components is its one way to shrink"),
            Condition.SQUARED_LOSS: mark("components come from sums of squares"),
        }

    @property
    def denies(self) -> Collection[Condition]:
        return [Condition.NO_SHRINKAGE, Condition.ONE_PENALTY]

    @property
    def method(self) -> components.Method:
        return components.principal if self.options.pcr else components.partial

    @property
    def _asked(self) -> int | str:
        return self.options.pcr or self.options.pls

    @property
    def tuned(self) -> bool:
        return self.chosen is None and self._asked == CV

    @property
    def strength(self) -> Strength | None:
        if self.chosen or self.tuned:
            return self.chosen
        return Strength(standardize=self.options.standardize, components=int(self._asked))

    @property
    def constraints(self) -> Constraints:
        return Constraints(self.design.intercept, self.options.standardize)

    def on(self, coding: Coding, strict: bool = True) -> Self:
        if strict and isinstance(self._asked, int) and self._asked >= coding.size:
            raise LinealError(
                tr_count(
                    "There cannot be {n:,} component of {columns}. Ask for fewer.",
                    "There cannot be {n:,} components of {columns}. Ask for fewer.",
                    self._asked,
                    columns=tr_count("{n:,} column", "{n:,} columns", coding.size - 1),
                )
            )
        return self

    def at(self, strength: Strength | None) -> Self:
        return replace(self, chosen=strength)

    def solve(self, moments: Moments, basis: Moments | None = None) -> list[Solution] | None:
        if not moments.safe:
            return None
        assert self.strength is not None and self.strength.components is not None
        count = self.strength.components
        problems = (Tall(moments, k, self.constraints) for k in range(moments.responses))
        return [components.on_components(problem, self.method, count) for problem in problems]

    @property
    def title(self) -> str:
        name = (
            tr("principal-component regression")
            if self.options.pcr
            else tr("partial least squares")
        )
        count = self.strength.components if self.strength else None
        if count is None:
            return name
        return tr_count(
            "{method} with {n:,} component", "{method} with {n:,} components", count, method=name
        )
