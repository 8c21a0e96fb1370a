"""The record of one response's fit."""

from __future__ import annotations  # or the dataclass would load what its fields name

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, nan, sqrt

import numpy as np

from lineal.design.coding import Coding
from lineal.design.rows import Rows, Tally
from lineal.design.transformation import IDENTITY, Transformation
from lineal.design.transforms import Logarithm
from lineal.moments.moments import Moments
from lineal.numerics.double_double import Array, DoubleDouble
from lineal.options import Options
from lineal.results.records import (
    Calibration,
    Choice,
    Deferred,
    Errors,
    Holdout,
    Robust,
    Strength,
    Tuning,
)
from lineal.solvers.solution import LinearPredictor, Solution
lazy from lineal.results.effects import Effects
lazy from lineal.results.imputation import ImputationVariance
lazy from lineal.results.instruments import Instruments
lazy from lineal.results.smearing import Sketch

_ROUNDING = 1e-15  # of the response's size
_REML_DIGITS = 4.0
_POOLED_DIGITS = 1.0
_LEAST_RESIDUAL = 1e-13  # of its spread, which allows for the rounding of the columns


@dataclass(frozen=True, slots=True, eq=False)
class FitResult:
    """All that is known of one response. Vectors have a place for the intercept, used or not."""

    coding: Coding
    options: Options
    solution: Solution
    moments: Moments  # of the transformed rows, under their own weights
    response: int  # among those of the design and of the moments
    tally: Tally
    transformation: Transformation = IDENTITY
    penalty: Strength | None = None
    errors: Errors | None = None  # if they are not those of classical least squares
    robust: Robust | None = None
    tuning: Tuning | None = None
    holdout: Holdout | None = None
    choice: Choice | None = None
    instruments: Instruments | None = None
    calibration: Deferred[Calibration] | None = None
    imputation: Deferred[ImputationVariance] | None = None
    correction: float = 0.0  # added to a predicted logarithm before it is undone
    correction_se: float = 0.0
    sketch: Sketch | None = None  # of a logged response's residuals, for updates
    notes: Sequence[str] = ()  # on how the input was read
    input_paths: Sequence[str] = ()  # of the training files, which no output replaces; not saved
    group: tuple[Sequence[str], str] | None = None  # the columns of `by`, and its level there

    @property
    def intercept(self) -> bool:
        return self.coding.design.intercept

    @property
    def shown(self) -> slice:
        """The coefficients that users see."""
        return slice(not self.intercept or self.transformation.hides_intercept, None)

    @property
    def terms(self) -> list[str]:
        return self.coding.names[self.shown]

    @property
    def response_name(self) -> str:
        return self.coding.design.response_names[self.response]

    @property
    def position(self) -> int:
        """Among all the responses, of which its design may have only a batch."""
        batch = self.coding.design.batch
        return batch[self.response] if batch else self.response

    @property
    def logarithm(self) -> Logarithm | None:
        return self.coding.design.logarithm(self.response)

    @property
    def effects(self) -> Effects | None:
        learned = self.transformation
        return learned if learned and isinstance(learned, Effects) else None

    @property
    def columns(self) -> Coding:
        """The coding of the transformed rows."""
        return self.transformation.coding(self.coding)

    def transformed(self, rows: Rows) -> Rows:
        return self.transformation.apply(self.coding, rows)

    @property
    def ranges(self) -> tuple[Array, Array]:
        """The least and the greatest value of each of [1 X y], before any transform."""
        if effects := self.effects:
            return np.append(1, effects.low), np.append(1, effects.high)
        return self.moments.low, self.moments.high

    @property
    def extended(self) -> bool:
        """Whether its predictions need rows in extended precision."""
        return type(self.solution.predictor.slopes) is DoubleDouble

    @property
    def instrumented(self) -> bool:
        return bool(self.coding.design.instruments)

    @property
    def classical(self) -> bool:
        """Whether the theory of least squares applies."""
        return self.penalty is None and self.robust is None and not self.options.auto

    @property
    def untested(self) -> bool:
        """Whether it offers no standard errors, since a penalty or a search has biased it."""
        return self.penalty is not None or self.options.auto

    @property
    def digits(self) -> float:
        """REML's penalties are found to fewer digits than the fit that follows from them."""
        if not self.solution.smooths:
            return self.solution.digits
        return min(
            self.solution.digits, _POOLED_DIGITS if self.coding.design.pooled else _REML_DIGITS
        )

    @property
    def floor(self) -> float:
        """A pooled model of a response that has never been negative does not predict that."""
        bounded = self.coding.design.pooled and not self.logarithm
        return 0.0 if bounded and self.ranges[0][self.coding.size + self.response] >= 0 else -inf

    @property
    def ceiling(self) -> float:
        """Of a prediction, on the formula's scale. Many modest effects may multiply to far more
        than any row has shown, so a pooled model of a logarithm stops at the largest response."""
        capped = self.logarithm and self.coding.design.pooled
        return float(self.ranges[1][self.coding.size + self.response]) if capped else inf

    @property
    def exact(self) -> bool:
        """Whether the residuals, or most of a robust fit's, are only the data's rounding."""
        if self.robust:
            return not self.robust.scale
        solution = self.solution
        least = _ROUNDING * self.response_size + _LEAST_RESIDUAL * solution.total_norm
        return solution.residual_norm <= least

    @property
    def response_size(self) -> float:
        """About the norm of what the scaling or a transform takes out, which sets its rounding."""
        moments = self.moments
        if moments.removed:
            return moments.removed.whole[moments.size + self.response]
        return abs(self.solution.predictor.level) * sqrt(moments.weight)

    @property
    def n(self) -> int:
        return self.moments.n

    @property
    def parameters(self) -> float:
        """The rank or the effective degrees of freedom, with those of the transformation."""
        removed = self.moments.removed
        return self.solution.parameters + (removed.rank if removed else 0)

    @property
    def singletons(self) -> int:
        """Rows that absorbed effects fit exactly, and that therefore say nothing of the noise."""
        return self.effects.singletons if self.effects else 0

    @property
    def df_resid(self) -> float:
        return self.n - self.parameters

    @property
    def df_test(self) -> float:
        """The degrees of freedom of t and F."""
        return self.errors.df if self.errors else self.df_resid

    @property
    def sigma(self) -> float:
        """Penalised fits rescale their weights to mean 1."""
        if self.robust:
            return self.robust.scale
        norm = self.solution.residual_norm
        norm *= sqrt(self.n / self.moments.weight) if self.penalty else 1.0
        return norm / sqrt(self.df_resid) if self.df_resid > 1e-9 else nan

    @property
    def se(self) -> Array:
        if self.errors:
            return self.errors.se
        return np.full(len(self.solution.coef), nan) if self.untested else self.solution.se

    def with_predictor(self, predictor: LinearPredictor) -> FitResult:
        return replace(self, solution=replace(self.solution, predictor=predictor))

    def detached(self) -> FitResult:
        """Without the columns that its options gave by value, a cluster's client, or paths."""
        return replace(self, options=self.options.without_rows(), input_paths=())
