"""The automatic model on rows that it has not seen: its error, and how wide its intervals must be.

Each fold repeats the whole search. The logarithms of the errors' sizes are then fitted over the
model's own columns, and conformal intervals are set in units of that fit (Lei and others, 2018).
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from lineal.design.new_rows import new_rows
from lineal.design.rows import Rows
from lineal.design.source import Source
from lineal.design.splits import Folds
from lineal.errors import LinealError
from lineal.estimation.direct import fit_rows
from lineal.estimation.preparation import folds_of
from lineal.estimation.validation import Estimate, out_of_fold, refits
from lineal.inference.accuracy import ErrorSums
from lineal.inference.forecast import FitForecast
from lineal.losses.regression import Regression
from lineal.moments.sufficient import sufficient_statistics
from lineal.numerics.double_double import Array, rounded
from lineal.options import Options
from lineal.results.records import Appraisal, Calibration, Deferred, Spread
from lineal.results.residuals import fitted, leverage
from lineal.results.result import FitResult
from lineal.specification import Specification
from lineal.tables.base import Block

FOLDS = 5
_FEWEST_FOR_SPREAD = 100  # rows
_LARGEST_RATIO = 6.0  # to the median error, beyond which an outlier counts no more


def appraised(estimate: Estimate, spec: Specification) -> list[FitResult]:
    """The work waits until it is asked for, since it takes several times as long as the fit."""
    fit = estimate.fit
    sample = estimate.sample
    assert sample is not None and fit.choice is not None

    @np.errstate(all="ignore")
    def both() -> list[Appraisal | Calibration | None]:
        try:
            folds = folds_of(sample, spec.options.changed(folds=FOLDS))
            unseen = _unseen(sample, folds, spec.options)
        except LinealError:  # such as from a single group
            return [None, Calibration.of(np.empty(0), 0.0)]
        return [_appraisal(sample, folds, unseen, spec.options), _calibration(fit, sample, unseen)]

    later: Deferred = Deferred(both)
    choice = replace(fit.choice, appraisal=later.item(0))
    return [replace(fit, choice=choice, calibration=later.item(1))]


def _unseen(sample: Source, folds: Folds, options: Options) -> Array:
    """Each tested row's position, its truth, and its predicted mean and median."""

    def collect(forecast: FitForecast, known: Array, block: Block) -> list[Array]:
        median = forecast.prediction
        if forecast.logarithm:
            median = median / forecast.logarithm.factor(forecast.correction)
        return [np.array([block.positions, forecast.truth, forecast.prediction, median])[:, known]]

    refit = partial(fit_rows, spec=Specification.of(options, sample.design), errors=False)
    by_fold = out_of_fold(sample, folds, refits(sample, folds, lambda s: refit(s).lenient), collect)
    rows = np.hstack([np.empty((4, 0)), *(part for (parts,) in by_fold for part in parts)])
    return rows[:, np.argsort(rows[0])]


def _appraisal(sample: Source, folds: Folds, unseen: Array, options: Options) -> Appraisal | None:
    if not unseen.size:
        return None
    plain = None
    with suppress(LinealError):  # least squares refuses some of what the search tames
        plain = ErrorSums.of(*_unseen(sample, folds, options.changed(auto=None))[1:3]).scores()
    return Appraisal(ErrorSums.of(*unseen[1:3]).scores(), plain, len(folds.tested))


def _calibration(fit: FitResult, sample: Source, unseen: Array) -> Calibration:
    positions, _, means, medians = unseen
    source = sample.changed(design=fit.coding.design).where(
        lambda b: np.isin(b.positions, positions)
    )
    block = next(source.blocks())
    rows = source.rows(block)
    centres = fitted(fit, rows)
    blocked = fit.options.fold_group is not None or fit.options.fold_time is not None
    if fit.choice and fit.choice.rows < fit.n and not blocked:
        predicted = centres  # a fold had far fewer rows than the fit, which has too many to overfit
    elif fit.logarithm:
        least = fit.logarithm.inverse(rows.response().min(initial=np.inf))
        predicted = fit.logarithm.function(np.maximum(medians, least))
    else:
        predicted = means
    errors = rows.root_weighted(rows.response() - predicted)
    if fit.imputation:
        status = new_rows(fit.coding, source.select_usable(block), extended=False)[1]
        errors = errors / fit.imputation().compute_inflation(status.imputed, rows)
    if rows.size < _FEWEST_FOR_SPREAD or not np.median(np.abs(errors)):
        return Calibration.of(errors, 0.0)
    # A new group or time is unlike any that the terms know, so only its prediction tells its error.
    plane = (
        partial(_line, fit, predicted) if blocked else partial(_plane, fit, source, rows, centres)
    )
    spread, logs = _spread(plane, errors)
    return replace(Calibration.of(errors / np.exp(logs), 0.0), spread=spread)


def _spread(plane: Callable[[Array], tuple[Spread, Array]], errors: Array) -> tuple[Spread, Array]:
    """And its value at each row, as if that row had been left out."""
    sizes = np.abs(errors)
    logs = np.log(sizes + 0.2 * np.median(sizes))  # or errors near zero would count the most
    rough = plane(logs)[1]
    # That addition flattens the plane. A step of Fisher's scoring for a gamma model undoes it.
    ratios = sizes / np.exp(rough)
    ratios = np.minimum(ratios / np.median(ratios), _LARGEST_RATIO)
    return plane(rough + ratios / ratios.mean() - 1)


def _line(fit: FitResult, centres: Array, logs: Array) -> tuple[Spread, Array]:
    """In the prediction alone."""
    deviations = centres - centres.mean()
    slope = deviations @ logs / (deviations @ deviations) if np.ptp(centres) else 0.0
    plane = fit.solution.predictor
    slopes = slope * rounded(plane.slopes)
    slopes[0] += logs.mean() + slope * (plane.level - centres.mean())
    values = logs.mean() + slope * deviations
    return Spread(slopes, float(values.min()), float(values.max())), values


def _plane(
    fit: FitResult, source: Source, rows: Rows, centres: Array, logs: Array
) -> tuple[Spread, Array]:
    """Errors often grow with the prediction, which one slope tells better than many terms could. So
    the terms are fitted to what that leaves."""
    line, values = _line(fit, centres, logs)
    again = source.adjusted(lambda given: replace(given, responses=[logs - values], weights=None))
    spec = Specification.of(fit.options, source.design)
    stats = sufficient_statistics(again, coding=fit.coding)
    rest = Regression.solved(stats, spec.transform, spec.penalty.on(fit.coding)).start
    slopes = line.slopes + rounded(rest.solution.predictor.slopes)
    slopes[0] += rest.solution.predictor.level
    both = values + fitted(rest, rows)
    h = np.minimum(leverage(rest, replace(rows, weights=None)), 0.9)
    low, high = np.quantile(both, [0.005, 0.995]).tolist()
    return Spread(slopes, low, high), (both - h / (1 - h) * (logs - both)).clip(low, high)
