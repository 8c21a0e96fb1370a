"""Least squares on the subset of the terms that does best by a criterion."""

from collections.abc import Collection, Mapping

from lineal.language import mark
from lineal.parts import Condition
from lineal.penalties.none import ONE_CHOICE, Penalty


class Subsets(Penalty):
    """`estimation/selection.py` makes the choice."""

    chooses_terms = True

    @property
    def needs(self) -> Mapping[Condition, str]:
        return {
            Condition.ONE_PENALTY: mark("subsets are compared by least squares with no penalty"),
            Condition.SQUARED_LOSS: mark("subsets are compared by their sums of squares"),
            Condition.ONE_SET_OF_TERMS: ONE_CHOICE,
        }

    @property
    def denies(self) -> Collection[Condition]:
        return [Condition.ONE_PENALTY]
