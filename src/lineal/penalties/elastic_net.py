"""The elastic net of Zou and Hastie (2005), with penalty factors and bounds:

    (loss + ridge·Σ fⱼ(sⱼβⱼ)²) / 2Σw + lasso·Σ fⱼ|sⱼβⱼ|

The weights have mean 1, f are the penalty factors, and s the columns' spreads or 1.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lineal.design.coding import Coding
from lineal.errors import LinealError, figure, suggestion
from lineal.language import tr
from lineal.moments.moments import Moments
from lineal.numerics.double_double import Array
from lineal.options import CV, Options
from lineal.parts import Condition
from lineal.penalties.none import Penalty
from lineal.results.records import Strength
from lineal.solvers.problem import Constraints
from lineal.solvers.solution import Solution
from lineal.solvers.tall import Tall
lazy from lineal.solvers.least_squares import least_squares


@dataclass(frozen=True)
class ElasticNet(Penalty):
    chosen: Strength | None = None  # in place of the options' own
    factors: Array | None = None  # for each slope, once the columns are known
    bounds: Array | None = None

    @property
    def denies(self) -> Collection[Condition]:
        return [Condition.NO_SHRINKAGE, Condition.ONE_PENALTY]

    @property
    def tuned(self) -> bool:
        return self.chosen is None and CV in (self.options.ridge, self.options.lasso)

    @cached_property
    def strength(self) -> Strength | None:
        options = self.options
        if self.chosen or self.tuned:
            return self.chosen
        return Strength(options.ridge or 0.0, options.lasso or 0.0, options.standardize)

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(
            intercept=self.design.intercept,
            standardize=self.options.standardize,
            factors=self.factors,
            bounds=self.bounds,
        )

    def on(self, coding: Coding, strict: bool = True) -> Self:
        if self.options.penalty_factor is None and self.options.bounds is None:
            return self
        factors = _for_slopes(self.options, "penalty_factor", 1.0, coding, strict)
        bounds = _for_slopes(self.options, "bounds", [-np.inf, np.inf], coding, strict)
        return replace(self, factors=factors, bounds=bounds)

    def at(self, strength: Strength | None) -> Self:
        return replace(self, chosen=strength)

    def solve(self, moments: Moments, basis: Moments | None = None) -> list[Solution] | None:
        strength = self.strength
        assert strength is not None
        constraints = self.constraints
        share = 1.0 if basis is None else basis.weight / moments.weight
        if basis is not None and constraints.standardize:
            spreads = (basis.spreads(constraints.intercept) / basis.unit)[1 : basis.size]
            scales = np.where(spreads > 0, spreads, 1.0)
            constraints = replace(constraints, standardize=False, scales=scales)
        ridge = share * strength.ridge
        if not strength.lasso and constraints.bounds is None:
            penalties = diagonal(moments, constraints, ridge)
            return least_squares(moments, constraints.intercept, penalties)
        if not moments.safe:
            return None
        problems = (Tall(moments, response, constraints) for response in range(moments.responses))
        return [problem.solution(share * strength.lasso, ridge) for problem in problems]

    @property
    def title(self) -> str:
        sizes = self.strength or self.options
        if sizes.ridge and sizes.lasso:
            return tr("elastic net")
        return tr("ridge") if sizes.ridge else tr("lasso") if sizes.lasso else ""

    def objective(self, loss: str, divisor: str) -> str:
        strength = self.strength
        if not strength or not self.title:
            return ""
        if strength.ridge:
            halved = "" if divisor.startswith("2") else " / 2"
            loss = f"({loss} + {figure(strength.ridge)}·‖β‖²{halved})"
        lasso = f" + {figure(strength.lasso)}·‖β‖₁" if strength.lasso else ""
        scaled = tr("standardised columns") if self.design.intercept else tr("unit-RMS columns")
        columns = scaled if strength.standardize else tr("the data's own units")
        fields = {"objective": f"{loss} / {divisor}{lasso}", "columns": columns}
        if self.options.penalty_factor is not None:
            return tr("{objective}, with β for {columns} and penalty factors", **fields)
        return tr("{objective}, with β for {columns}", **fields)


def diagonal(moments: Moments, constraints: Constraints, size: float, power: int = 2) -> Array:
    """size·fⱼ·sⱼ^power for each column in the moments' scaling, for weights of any mean. It is
    infinite for a constant column, whose coefficient is held at 0."""
    scale = moments.spreads(constraints.intercept) if constraints.standardize else moments.unit
    scale = scale[: moments.size]
    values = size * moments.weight / moments.n * scale**power
    if constraints.scales is not None:
        values[1:] *= constraints.scales**power
    if constraints.factors is not None:
        values[1:] *= constraints.factors
    values[scale == 0] = np.inf
    values[0] = 0.0
    return values


def by_name(options: Options, coding: Coding) -> Options:
    """With names in place of a list for each slope, for parts of the rows that lack a level."""
    lists = {
        option: dict(zip(coding.names[1:], given, strict=False))
        for option in ("penalty_factor", "bounds")
        if isinstance(given := getattr(options, option), list) and coding.design.factors
    }
    return options.changed(**lists) if lists else options


def _for_slopes(
    options: Options, option: str, default: Any, coding: Coding, strict: bool
) -> Array | None:
    """The last axis runs over the slopes."""
    if (given := getattr(options, option)) is None:
        return None
    values = np.full((coding.size - 1, *np.shape(default)), default)
    for columns, value in _by_column(option, given, coding, strict):
        values[columns] = value
    return values.T


def _by_column(option: str, given: Any, coding: Coding, strict: bool) -> Iterator[tuple[Any, Any]]:
    """A name is a term's or one coefficient's; the empty name stands for every slope."""
    slopes = coding.names[1:]
    if not isinstance(given, Mapping):
        if len(given) != len(slopes):
            raise LinealError(
                tr(
                    "{option} has {entries:,} entries for {slopes:,} slopes.",
                    option=option,
                    entries=len(given),
                    slopes=len(slopes),
                )
            )
        given = {"": given}
    for name, value in sorted(given.items(), key=lambda item: bool(item[0])):
        if not name:
            yield slice(None), value
        elif name in (terms := coding.design.term_names):
            yield coding.terms[1:] == terms.index(name), value
        elif name in slopes:
            yield slopes.index(name), value
        elif strict:
            hint = suggestion(name, slopes)
            raise LinealError(
                tr(
                    "{option} names {name!r}, which is no slope of this model.{hint}",
                    option=option,
                    name=name,
                    hint=hint,
                )
            )
