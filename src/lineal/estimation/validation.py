"""Fits judged on rows that they have not seen."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from lineal.design.coding import Coding
from lineal.design.rules import LENIENT
from lineal.design.source import Merge, Source
from lineal.errors import NoRows, TooFewRows
from lineal.inference.forecast import FitForecast, Forecast
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.passes.threads import add_each
from lineal.results.records import Holdout
from lineal.results.result import FitResult
from lineal.results.smearing import Histogram, Sketch
from lineal.tables.base import Block
lazy from lineal.design.new_rows import new_rows
lazy from lineal.design.splits import Folds, choose_split
lazy from lineal.inference.accuracy import ErrorSums

Visit = Callable[[FitForecast, Array, Block], Any]  # also gets the rows that have a prediction
_FEW = 0.2  # more outliers than this share are a part of the response, as beside many zeros


@dataclass(slots=True)
class Estimate:
    """Fits with the same columns, and their training rows."""

    fits: Sequence[FitResult]
    source: Source
    sample: Source | None = None  # the rows that an automatic model's terms were chosen on

    @property
    def fit(self) -> FitResult:
        return self.fits[0]

    @property
    def coding(self) -> Coding:
        return self.fits[0].coding

    @property
    def lenient(self) -> Estimate:
        """The same fits, giving every row a number."""
        coding = self.coding.under(LENIENT)
        return Estimate([replace(fit, coding=coding) for fit in self.fits], self.source)

    def visit(self, source: Source, block: Block, function: Visit) -> list[Any]:
        """`function` of each fit's forecast of the block's usable rows."""
        own = source.changed(design=self.coding.design)
        given = own.narrowed(block) if own.design.candidates else block
        block = own.screen(given)[0]
        # The forecasts must see which values are imputed.
        given = own.select_usable(given) if own.design.fill else block
        extended = any(fit.extended for fit in self.fits)
        rows, status = new_rows(self.coding, given, extended, responses=True)
        rows = source.adjusting(replace(rows, weights=source.weights_of(block)))
        forecasts = [FitForecast(fit, rows, status) for fit in self.fits]
        if not self.coding.rules.predict_inestimable:
            forecasts[0].flag_inestimable(status)
        return [function(forecast, ~status.null, block) for forecast in forecasts]

    def reduce(self, function: Visit, merge: Merge = add, source: Source | None = None) -> Any:
        """For each fit, over the training rows or those of another source."""
        source = source or self.source
        return source.reduce_blocks(
            partial(self.visit, source, function=function),
            lambda a, b: list(map(merge, a, b, strict=True)),
        )


def error_sums(forecast: Forecast, known: Array, _: Block | None = None) -> ErrorSums:
    rows = slice(None) if known.all() else known
    return ErrorSums.of(forecast.truth[rows], forecast.prediction[rows])


def with_holdout(estimate: Estimate, test: Source) -> Estimate:
    lenient = estimate.lenient
    trained = lenient.reduce(error_sums)

    def compare(forecast: Forecast, known: Array, _: Block) -> list[ErrorSums]:
        baseline = ErrorSums.of(forecast.truth[known], trained[forecast.response].mean)
        return [error_sums(forecast, known), baseline]

    tested = lenient.reduce(compare, add_each, test)
    if not tested[0][0].n:
        raise TooFewRows(tr("test_size leaves no row that can be tested. Make it larger."))
    tally = test.changed(design=estimate.coding.design).tally()
    fits = []
    for fit, train, (scored, baseline) in zip(estimate.fits, trained, tested, strict=True):
        holdout = Holdout(
            train=train.scores(),
            test=scored.scores(),
            baseline=baseline.scores(),
            unscored=tally.used - scored.n,
            split=choose_split(fit.options),
        )
        fits.append(replace(fit, holdout=holdout, tally=fit.tally + tally))
    return replace(estimate, fits=fits)


def log_residuals(estimate: Estimate) -> list[Sketch]:
    """Of each fit, in natural logarithms; empty if its response is not logged."""

    def summarise(forecast: Forecast, known: Array, block: Block) -> Histogram:
        if not forecast.logarithm:
            return Histogram.of(np.empty(0))
        counts = None if block.counts is None else block.counts[known]
        return Histogram.of(forecast.logarithm.nats * forecast.residuals[known], counts=counts)

    return [histogram.sketch() for histogram in estimate.lenient.reduce(summarise)]


def corrected(fit: FitResult, residuals: Sketch) -> FitResult:
    """With what turns its predicted logarithms into means."""
    if not fit.logarithm:
        return fit
    resistant = fit.robust is not None and not fit.exact and fit.robust.outliers < _FEW * fit.n
    correction, se = np.divide(residuals.correction(resistant), fit.logarithm.nats).tolist()
    return replace(fit, correction=correction, correction_se=se, sketch=residuals.shortened())


def refits(
    source: Source, folds: Folds, refit: Callable[[Source], Estimate]
) -> dict[int, Estimate]:
    """Each fold's fit to its training rows, the last fold first."""

    def each() -> Iterator[tuple[int, Estimate]]:
        for fold in reversed(folds.tested):
            try:
                yield fold, refit(source.within(folds.training(fold)))
            except NoRows:
                continue

    return dict(each())


def out_of_fold(
    source: Source, folds: Folds, fitted: Mapping[int, Estimate], function: Visit
) -> list[list[Any]]:
    """One pass, in which each row is forecast by the fits that have not seen it. The results are
    by fold, and then by fit."""

    def each(block: Block) -> list[list[Any]]:
        return [
            estimate.visit(source.within(folds.testing(fold)), block, function)
            for fold, estimate in fitted.items()
        ]

    return source.reduce_blocks(each, lambda a, b: list(map(add_each, a, b, strict=True)))
