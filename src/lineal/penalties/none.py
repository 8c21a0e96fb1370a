"""No penalty, and what every penalty offers."""

from dataclasses import dataclass
from typing import Self

from lineal.design.coding import Coding
from lineal.language import mark
from lineal.moments.moments import Moments
from lineal.parts import Part
from lineal.results.records import Strength
from lineal.solvers.solution import Solution
lazy from lineal.solvers.least_squares import least_squares
lazy from lineal.solvers.problem import Constraints

ONE_CHOICE = mark("each would choose other terms. Fit them one at a time")


@dataclass(frozen=True)
class Penalty(Part):
    chooses_terms = False  # so that the fit has another formula than the one given

    @property
    def strength(self) -> Strength | None:
        """None if there is no penalty, or if it has yet to be `tuned`."""
        return None

    @property
    def tuned(self) -> bool:
        return False

    @property
    def constraints(self) -> Constraints:
        return Constraints(self.design.intercept)

    def on(self, coding: Coding, strict: bool = True) -> Self:
        """For these columns. A part of the rows may lack a level that the options name, so there
        `strict` is off."""
        return self

    def at(self, strength: Strength | None) -> Self:
        return self

    def solve(self, moments: Moments, basis: Moments | None = None) -> list[Solution] | None:
        """The minimum of Σw·r² and the penalty for each response, or None if the precision of the
        moments is not enough. If the rows have been reweighted, `basis` has their own weights,
        which the penalty goes by."""
        return least_squares(moments, self.design.intercept)

    @property
    def title(self) -> str:
        return ""

    def objective(self, loss: str, divisor: str) -> str:
        """As a formula, in which the `loss` is summed and set over the `divisor`."""
        return ""
