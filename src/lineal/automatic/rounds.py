"""Every variable starts with a shrunk term of its own. Each round then adds the products that the
residuals call for, while the response's scales compete. Last, the terms that do not help go."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import comb
from statistics import NormalDist

import numpy as np

from lineal.automatic.attempt import Outcome, attempt
from lineal.automatic.candidates import Candidate, affordable, as_codes, product_term
from lineal.automatic.screening import Screen, level_deviate
from lineal.design.design import FormulaDesign
from lineal.design.source import Source

_ROUNDS = 3
_PRODUCTS_PER_ROUND = 6
_FALSE_PRODUCTS = 0.1  # that a round may be expected to add, where there are none
_ADDED_COLUMNS = 700  # by all the products
_MOST_TWINS = 3
_CLEAR_Z = 3.5
_HUGE = 1.5  # times the response's standard deviation, for a term's
_RIVAL = 1.1  # a scale stays in the running while its error is within this factor of the best


class Rounds:
    def __init__(
        self,
        source: Source,
        scales: Sequence[str],
        variables: Sequence[Candidate],
        ranked: Sequence[Candidate],
    ) -> None:
        """`ranked` has the same variables, with those first that do best alone."""
        self.source = source
        self.scales = scales
        self.variables = list(variables)
        self.ranked = list(ranked)
        self.terms: dict[str, tuple[Candidate, ...]] = {each.term: (each,) for each in variables}
        self.outcomes: dict[str, Outcome] = {}
        self.room = _ADDED_COLUMNS

    def run(self) -> tuple[str, list[str], float]:
        """The scale, the terms, and their error."""
        self._fit()
        for _ in range(_MOST_TWINS):
            if not self._drop_twin():
                break
        if self._add_code():
            self._fit()
        screen = Screen(self.ranked)
        for _ in range(_ROUNDS):
            if not self._add_products(screen):
                break
            self._fit()
        best = self.outcomes[self.scales[0]]
        return self.scales[0], self._helpful(best, screen), best.error

    def _fit(self) -> None:
        self.source, self.outcomes = attempt(self.source, self.scales, [*self.terms], self.outcomes)
        errors = {scale: outcome.error for scale, outcome in self.outcomes.items()}
        ranked = sorted(errors, key=errors.__getitem__)
        self.scales = [scale for scale in ranked if not errors[scale] > _RIVAL * errors[ranked[0]]]

    def _drop_twin(self) -> bool:
        """Columns that nearly determine each other can have huge terms that cancel, which a new row
        need not keep in step. The weaker goes, unless their difference is what matters."""
        outcome = self.outcomes[self.scales[0]]
        huge = [
            self.variables[k]
            for k in np.argsort(-outcome.effects)[:2]
            if outcome.effects[k] > _HUGE
        ]
        if len(huge) < 2:
            return False
        weaker = max(huge, key=self.ranked.index)
        others = [term for term in self.terms if term != weaker.term]
        outcomes = attempt(self.source, self.scales, others, {})[1]
        if min(each.error for each in outcomes.values()) > _RIVAL * outcome.error:
            return False
        self.variables.remove(weaker)
        self.ranked.remove(weaker)
        del self.terms[weaker.term]
        self.outcomes = outcomes
        return True

    def _add_code(self) -> bool:
        """The one column of numbers, if any, whose values matter most as labels too."""
        design = self.source.design
        assert isinstance(design, FormulaDesign)
        residuals = self.outcomes[self.scales[0]].residuals
        codes = filter(None, (as_codes(each, design) for each in self.variables))
        deviates = {
            each: level_deviate(each, residuals)
            for each in codes
            if each.term not in self.terms and affordable([*self.variables, each])
        }
        best = max(deviates, key=deviates.__getitem__, default=None)
        if best is None or deviates[best] < _CLEAR_Z:
            return False
        self.variables.append(best)
        self.ranked.insert(0, best)
        self.terms[best.term] = (best,)
        return True

    def _add_products(self, screen: Screen) -> bool:
        tried = set(self.terms)
        for scale in self.scales:
            called_for = self._called_for(screen, self.outcomes[scale], tried)
            for term, columns, pair in islice(called_for, _PRODUCTS_PER_ROUND):
                self.room -= columns * (term not in self.terms)
                self.terms[term] = pair
        return len(self.terms) > len(tried)

    def _called_for(
        self, screen: Screen, outcome: Outcome, tried: set[str]
    ) -> Iterator[tuple[str, int, tuple[Candidate, ...]]]:
        pairs = comb(len(screen.candidates), 2)
        least = -NormalDist().inv_cdf(_FALSE_PRODUCTS / (pairs + 10))
        for pair in screen.interactions(outcome.residuals, least):
            first, second = sorted(pair, key=self.variables.index)
            term, columns = product_term(first, second)
            if term not in tried and columns <= self.room and first.node != second.node:
                yield term, columns, (first, second)

    def _helpful(self, outcome: Outcome, screen: Screen) -> list[str]:
        """A variable that bears on the errors' size stays, for the sake of the intervals."""
        made_of = list(map(set, self.terms.values()))
        containing = [{k for k, other in enumerate(made_of) if own < other} for own in made_of]
        deviates = screen.bearing_on(np.sqrt(np.abs(outcome.residuals)))
        spreading = {each.term for each, z in deviates.items() if z > _CLEAR_Z}
        spared = {k for k, term in enumerate(self.terms) if term in spreading}
        gone = set(outcome.needless(containing, spared))
        return [term for k, term in enumerate(self.terms) if k not in gone]
