"""What a fit says of rows that it may not have seen."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from lineal.checks import checked, one_of
from lineal.design.coding import Coding
from lineal.design.design import FormulaDesign
from lineal.design.rows import Rows
from lineal.errors import LinealError
from lineal.kernels.columns import flag_outside
from lineal.language import tr
from lineal.numerics.double_double import Array, rounded
from lineal.results.records import Calibration
from lineal.results.result import FitResult
lazy from lineal.design.evaluation import Evaluator
lazy from lineal.design.new_rows import Status
lazy from lineal.design.unseen import unseen_variance
lazy from lineal.inference.combinations import compute_row_df, negligible_variance
lazy from lineal.inference.distributions import t_quantile
lazy from lineal.inference.random_effects import find_random_terms
lazy from lineal.results.residuals import CHUNK_CELLS, fitted, require_leverages, squared_lengths

SCALES = ("original", "formula")
# How far a row may be off a dependency, in the columns' spreads and in their sizes.
_SLACK = 1e-8
_ROUNDING = 1e-12
_DF_CHUNK_CELLS = 1 << 21


def in_formula_scale(scale: str | None) -> bool:
    return scale is not None and checked("scale", scale, one_of(*SCALES)) == "formula"


class Forecast(ABC):
    """`centre` is on the scale of the formula's response; the rest is in the units of its
    column."""

    centre: Array
    correction: Array | float = 0.0
    correction_se: Array | float = 0.0
    mean_weight: Array | float = 1.0  # of the training rows
    floor = -np.inf
    ceiling = np.inf

    def __init__(self, coding: Coding, response: int, rows: Rows) -> None:
        self.coding = coding
        self.response = response
        self.given = rows
        self.logarithm = coding.design.logarithm(response)

    @abstractmethod
    def half_width(self, level: float, of_mean: bool, weight: Array | float) -> Array | float: ...

    def middle(self, weight: Array | float) -> Array:
        """Of the interval for a new row."""
        return self.centre

    @abstractmethod
    def outside(self) -> Array:
        """The rows beyond the range of a training column."""

    @abstractmethod
    def inestimable(self) -> Array:
        """The rows that break a dependency among the training columns, and so would be predicted
        differently if another of those columns had been aliased."""

    def keep_formula_scale(self) -> None:
        self.logarithm = None
        self.correction = 0.0
        self.ceiling = np.inf

    def flag_inestimable(self, status: Status) -> None:
        null = not self.coding.rules.predict_inestimable
        status.flag(self.inestimable(), "not estimable", null)  # untranslated

    def _undone(self, values: Array) -> Array:
        return self.logarithm.inverse(values) if self.logarithm else values

    @property
    def prediction(self) -> Array:
        if self.logarithm:
            return self._undone(np.minimum(self.centre + self.correction, self.ceiling))
        return self._floored(self.centre)

    def _floored(self, values: Array) -> Array:
        return values if self.floor == -np.inf else np.maximum(values, self.floor)

    @property
    def truth(self) -> Array:
        design = self.coding.design
        if isinstance(design, FormulaDesign) and design.is_clipped(self.response):
            evaluate = Evaluator(self.given.block, design.state, False, lambda *_: None)
            if self.logarithm or not design.logarithm(self.response):
                return evaluate.value(design.measured(self.response))
        return self._undone(self._observed)

    @property
    def _observed(self) -> Array:
        return self.given.with_offset(self.given.response(self.response))

    @property
    def residuals(self) -> Array:
        return self._observed - self.centre

    def interval(
        self, level: float, of_mean: bool, weight: Array | float | None = None
    ) -> tuple[Array, Array]:
        if weight is None:
            weight = self.mean_weight if self.coding.rules.mean_weight else 1.0
        half = self.half_width(level, of_mean, weight)
        excess = np.maximum(self.centre + self.correction - self.ceiling, 0)
        middle = (self.centre + self.correction if of_mean else self.middle(weight)) - excess
        if of_mean and self.logarithm:
            half = np.hypot(half, t_quantile(level, np.inf) * self.correction_se)
        return self._undone(self._floored(middle - half)), self._undone(
            self._floored(middle + half)
        )


class FitForecast(Forecast):
    def __init__(self, fit: FitResult, rows: Rows, status: Status) -> None:
        super().__init__(fit.coding, fit.response, rows)
        self.fit = fit
        self.correction = fit.correction
        self.correction_se = fit.correction_se
        self.mean_weight = fit.moments.weight / fit.n
        self.imputed = status.imputed
        self.floor = fit.floor
        self.ceiling = fit.ceiling
        transformation = fit.transformation
        self.codes = transformation.locate(rows)
        transformation.flag(self.codes, status, fit.coding.rules)
        self.rows = transformation.apply(fit.coding, rows, self.codes)
        self.centre = rows.with_offset(fitted(fit, self.rows))
        if transformation:
            self.centre += transformation.offset(fit.coding.size - 1 + fit.response, self.codes)

    def half_width(self, level: float, of_mean: bool, weight: Array | float) -> Array | float:
        fit = self.fit
        imputation = fit.imputation and fit.imputation()
        added = imputation.compute_added_variance(self.imputed, self.rows.size) if imputation else 0
        if not of_mean and not fit.classical:
            half = self._calibration.half_width(level) * self._spread() / np.sqrt(weight)
            if not (fit.options.auto or imputation):
                return half
            unmet = np.hypot(self._novelty(), np.sqrt(added))
            return np.hypot(half, t_quantile(level, np.inf) * unmet)
        variance = self._variance()
        if not of_mean:
            share = imputation.complete_share if imputation else 1.0
            variance += share * (fit.sigma / self._scale) ** 2 / weight if self._scale else 0.0
        elif fit.errors and fit.errors.undefined:
            shift = fit.solution.predictor.shift
            classical = squared_lengths(fit.columns, shift, fit.solution.root, self.rows)
            variance[variance < negligible_variance(fit) * classical] = np.nan
        se = self._scale * np.sqrt(variance)
        if self.coding.rules.average_unseen or fit.solution.smooths:
            se = np.hypot(se, np.hypot(self._unseen_spread(), np.sqrt(added)))
        return t_quantile(level, self._compute_mean_df() if of_mean else fit.df_resid) * se

    def _compute_mean_df(self) -> Array | float:
        """Satterthwaite's for each row, with CR2 errors or random effects."""
        fit = self.fit
        overlaps = fit.errors and fit.errors.overlaps
        has_row_df = overlaps or find_random_terms(self.coding.design)
        if not (has_row_df and self.coding.rules.row_df and self.rows.size):
            return fit.df_test
        row_cells = overlaps.shared.size if overlaps else self.coding.size
        parts = []
        for chunk in self.rows.chunks(max(16, _DF_CHUNK_CELLS // row_cells)):
            df = compute_row_df(fit, np.nan_to_num(fit.columns.matrix(chunk)))
            parts.append(np.broadcast_to(df, chunk.size))
        return np.nan_to_num(np.concatenate(parts), nan=fit.df_test)

    def middle(self, weight: Array | float) -> Array:
        if self.fit.classical:
            return self.centre
        return self.centre + self._calibration.centre / np.sqrt(weight)

    @property
    def _calibration(self) -> Calibration:
        if self.fit.calibration is None:
            raise LinealError(
                tr("This model was saved without what its intervals need. Fit it again.")
            )
        return self.fit.calibration()

    def _novelty(self) -> Array:
        """The spread of the errors that the folds did not meet: those of unseen levels and, in an
        automatic model, of rows further out than any training row can be."""
        fit = self.fit
        beyond = np.maximum(self._variance() - 1 / self.mean_weight, 0) if fit.options.auto else 0.0
        unseen = self._unseen_spread() if fit.options.fold_group is None else 0.0
        return np.hypot(np.nan_to_num(fit.sigma) * np.sqrt(beyond), unseen)

    def _spread(self) -> Array | float:
        if (spread := self._calibration.spread) is None:
            return 1.0
        logs = self.coding.times(self.rows, self.fit.solution.predictor.shift, spread.slopes)
        return np.exp(rounded(logs).clip(spread.low, spread.high))

    @property
    def _scale(self) -> float:
        return self.fit.errors.scale if self.fit.errors else self.fit.sigma

    def _variance(self) -> Array:
        """Of `centre`, over the square of the scale."""
        fit = self.fit
        root = fit.solution.root
        if fit.errors and root is not None:
            values, vectors = np.linalg.eigh(fit.errors.meat)
            root = root.dot(vectors * np.sqrt(np.maximum(values, 0)))
        variance = squared_lengths(fit.columns, fit.solution.predictor.shift, root, self.rows)
        if fit.transformation and self._scale:
            require_leverages(fit)
            seen = np.minimum.reduce(self.codes) >= 0
            more = np.maximum(fit.transformation.leverage(self.codes), 0) * seen
            variance += more * (fit.sigma / self._scale) ** 2
        return variance

    def _unseen_spread(self) -> Array:
        """An unseen level is predicted at the mean effect, but may be like any of the others."""
        fit = self.fit
        slopes = rounded(fit.solution.predictor.slopes)
        absorbed = fit.transformation.unseen_variance(slopes[1:], fit.response, self.codes)
        smooths = zip(self.coding.design.smooths, fit.solution.smooths, strict=True)
        spreads = {term: each.spread for term, each in smooths if np.isfinite(each.spread)}
        return np.sqrt(unseen_variance(self.coding, self.given, slopes, spreads) + absorbed)

    def inestimable(self) -> Array:
        fit = self.fit
        dependencies = fit.solution.dependencies
        if dependencies is None:
            return np.zeros(self.rows.size, dtype=bool)
        moments = fit.moments
        shift = fit.solution.predictor.shift
        sizes = np.abs(shift)
        if moments.removed:
            sizes = sizes + moments.removed.whole[: moments.size] / np.sqrt(moments.weight)
        spreads = (moments.spreads(centred=False) / moments.unit)[: moments.size]
        slack = (_SLACK * spreads + _ROUNDING * sizes) @ np.abs(dependencies.vectors)

        def off(rows: Rows) -> Array:
            gaps = np.abs(rounded(fit.columns.times(rows, shift, dependencies.vectors)))
            suspects = np.flatnonzero((gaps > slack).any(1))
            # A row far larger than the training rows has more rounding too.
            far = np.abs(fit.columns.matrix(rows.take(suspects)) - shift)
            gaps[suspects] -= _ROUNDING * far @ np.abs(dependencies.vectors)
            return np.asarray((gaps > slack).any(1))

        chunks = self.rows.chunks(max(256, CHUNK_CELLS // self.coding.size))
        return np.concatenate([off(chunk) for chunk in chunks])

    def outside(self) -> Array:
        fit = self.fit
        coding = self.coding
        rows = self.given
        ends = [end[: coding.size][coding.dense][1:] for end in fit.ranges]
        checks: list[Any] = [
            (rows.block.numbers[name], *each) for name, each in (fit.tally.ranges or {}).items()
        ]
        if isinstance(coding.design, FormulaDesign):
            own = {id(values) for values in rows.block.numbers.values()}
            checks += [each for each in zip(rows.dense, *ends, strict=True) if id(each[0]) in own]
        else:
            checks.append((rows.dense[0], *ends))
        outside = np.zeros(rows.size, dtype=bool)
        for values, low, high in checks:
            if hasattr(values, "toarray"):
                cells = values.tocoo()
                beyond = (cells.data < low[cells.col]) | (cells.data > high[cells.col])
                outside[cells.row[beyond]] = True
            else:
                ranges = np.array([low, high], np.float64).reshape(2, -1)
                flag_outside([values], ranges[0], ranges[1], outside)
        return outside
