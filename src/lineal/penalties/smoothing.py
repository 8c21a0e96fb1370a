"""A quadratic penalty for each term with s(), sized by REML."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lineal.design.coding import Coding
from lineal.errors import TooFewRows
from lineal.language import mark, tr
from lineal.moments.moments import Moments
from lineal.numerics.double_double import rounded
from lineal.parts import Condition
from lineal.passes.threads import serial_blas
from lineal.penalties.none import ONE_CHOICE, Penalty
from lineal.penalties.priors import priors_of
from lineal.solvers.mixed import Prior, mixed_model
from lineal.solvers.solution import Solution


@dataclass(frozen=True)
class Smoothing(Penalty):
    priors: Sequence[Prior] = ()  # once the columns are known

    @property
    def needs(self) -> Mapping[Condition, str]:
        return {
            Condition.ONE_PENALTY: mark("REML already chooses how much each term is shrunk"),
            Condition.SQUARED_LOSS: mark(
                "REML is the likelihood of least squares. Try ns() for a curve"
            ),
        }

    @property
    def denies(self) -> Collection[Condition]:
        return [Condition.NO_SHRINKAGE]

    def on(self, coding: Coding, strict: bool = True) -> Self:
        return replace(self, priors=priors_of(coding) if coding.design.smooths else ())

    def solve(self, moments: Moments, basis: Moments | None = None) -> list[Solution] | None:
        if not self.priors:
            return super().solve(moments)
        for prior in self.priors:
            _require_repeated_levels(prior, moments)
        with serial_blas():  # or its threads would spin beside those of SciPy's own
            return mixed_model(moments, self.design.intercept, self.priors)

    @property
    def title(self) -> str:
        return tr("smooths by REML")


def _require_repeated_levels(prior: Prior, moments: Moments) -> None:
    """With one row in each level, a random effect cannot be told from the residual."""
    if prior.pooled or prior.components[0].basis is not None:
        return
    if np.count_nonzero(rounded(moments.squares)[prior.columns]) >= moments.n:
        raise TooFewRows(
            tr(
                "{term} has a level for each of the {n:,} rows, so its variance cannot be told "
                "from that of the errors. Leave it out.",
                term=prior.name,
                n=moments.n,
            )
        )


class Automatic(Smoothing):
    """Of terms that `lineal.automatic` chooses."""

    chooses_terms = True

    @property
    def needs(self) -> Mapping[Condition, str]:
        return {
            **super().needs,
            Condition.SQUARED_LOSS: mark(
                "it chooses by least squares, and tames wild values itself"
            ),
            Condition.FEW_PARAMETERS: mark("it shrinks levels itself. Make the factor a term"),
            Condition.ONE_SET_OF_TERMS: ONE_CHOICE,
            Condition.NO_OFFSET: mark(
                "it chooses the response's scale. Subtract it, as in I(y - e)"
            ),
            Condition.INTERCEPT: mark("its terms are departures from the mean"),
        }

    @property
    def title(self) -> str:
        return tr("automatic model")
