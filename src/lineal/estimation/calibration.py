"""Conformal intervals: how far the errors on new rows reach, judged from a sample of the rows.

Where the sample has every row, or the folds follow groups or time, the errors are those of refits
on folds. Otherwise a refit would have far fewer rows than the fit, so its own residuals are used,
enlarged by its degrees of freedom as in generalised cross-validation.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from lineal.design.source import Source
from lineal.errors import LinealError
from lineal.estimation.direct import fit_rows
from lineal.estimation.preparation import folds_of
from lineal.estimation.validation import Estimate, out_of_fold, refits
from lineal.inference.forecast import FitForecast
from lineal.numerics.double_double import Array
from lineal.results.records import Calibration, Deferred
from lineal.results.result import FitResult
from lineal.specification import Specification
from lineal.tables.base import Block
from lineal.tables.sampling import Sample, Sampled, SampleTable, drawn, rounds_for
lazy from lineal.design.splits import Folds
lazy from lineal.penalties.elastic_net import by_name
lazy from lineal.results.residuals import UNIT_LEVERAGE

_SAMPLED_CELLS = 1 << 20
_FEWEST_ROWS = 4096
_MOST_ROWS = 20_000


def capacity_for(source: Source) -> int:
    """How many rows to sample. A wide fit holds all of its rows anyway."""
    width = source.design.width
    usual = _MOST_ROWS if source.table.sparse else _SAMPLED_CELLS // (width + 1)
    return max(min(usual, _MOST_ROWS), _FEWEST_ROWS, 4 * width)


def sample_of(source: Source, n: int, capacity: int) -> Sample:
    """Of a source with `n` usable rows. The table's own serves if enough of it is usable."""
    sample = source.table.drawn if isinstance(source.table, Sampled) else None
    if sample is not None and (not sample.rounds or 8 * n >= sample.span):
        return sample
    rounds = rounds_for(n, capacity)

    def draw(block: Block) -> Sample:
        some = drawn(block, rounds)
        usable = np.isin(some.offsets, source.screen(some)[0].offsets)
        return Sample([(0, some.take(usable))], block.size, rounds, 1 << 62)

    return source.reduce_blocks(draw)


def calibrated(estimate: Estimate, spec: Specification) -> list[FitResult]:
    """The sample is held until the first interval or save, since refits cost more than the fit.
    Nothing in it refers to the table, which may change or go."""
    sample = sample_of(estimate.source, estimate.fit.n, capacity_for(estimate.source))
    fits = estimate.fits
    source = estimate.source.changed(table=None, trusted=False)

    @np.errstate(all="ignore")
    def calibrate() -> list[Calibration]:
        table = SampleTable(sample)
        errors = _new_residuals(Estimate(fits, source.changed(table=table)), spec, table.share)
        skewed = not spec.loss.aims_at_mean
        return [
            Calibration.of(e, float(np.median(e)) if skewed and len(e) else 0.0) for e in errors
        ]

    every = Deferred(calibrate)
    return [replace(fit, calibration=every.item(k)) for k, fit in enumerate(fits)]


def _new_residuals(estimate: Estimate, spec: Specification, share: float) -> list[Array]:
    fit = estimate.fit
    options = spec.options
    with suppress(LinealError):  # such as from a single group
        if options.fold_group is not None or options.fold_time is not None:
            residuals = _out_of_fold(estimate, folds_of(estimate.source, options))
            # Else the groups are a factor's levels, and the model predicts only for those it knows.
            if 4 * len(residuals[0]) >= estimate.source.count():
                return residuals
        if share == 1 or not fit.solution.parameters < fit.df_resid:
            return _out_of_fold(estimate, Folds.at_random(options.folds, options.seed))
    return enlarged_residuals(estimate)


def _out_of_fold(estimate: Estimate, folds: Folds) -> list[Array]:
    source = estimate.source
    spec = Specification.of(by_name(estimate.fit.options, estimate.coding), source.design)
    share = source.count() / estimate.fit.n
    strengths = [fit.penalty and fit.penalty.for_share(share) for fit in estimate.fits]
    fitted = refits(source, folds, partial(fit_rows, spec=spec, strengths=strengths, errors=False))

    by_response = {fit.response: fit for fit in estimate.fits}

    def collect(forecast: FitForecast, known: Array, _: Block) -> list[Array]:
        return [_standardize_residuals(forecast, by_response[forecast.response])[known]]

    by_fold = out_of_fold(source, folds, fitted, collect)
    by_fit = (chain(*(fold[k] for fold in by_fold)) for k in range(len(strengths)))
    return [np.concatenate([[], *chunks]) for chunks in by_fit]


def _standardize_residuals(forecast: FitForecast, fit: FitResult) -> Array:
    """As those of rows with a weight of 1 and no imputed value, by what the `fit` has measured."""
    rows = forecast.given
    residuals = rows.root_weighted(forecast.residuals)
    if fit.imputation is None:
        return residuals
    return residuals / fit.imputation().compute_inflation(forecast.imputed, rows)


def enlargement(fit: FitResult) -> float:
    """How much larger an error on a new row is than a residual, for the slopes' sake."""
    free = fit.df_resid / (fit.df_resid + fit.solution.parameters)
    return 1 / free if free > 0.01 else 100.0


def enlarged_residuals(estimate: Estimate) -> list[Array]:
    def collect(forecast: FitForecast, known: Array, _: Block) -> list[Array]:
        fit = forecast.fit
        residuals = _standardize_residuals(forecast, fit) * enlargement(fit)
        if fit.transformation:
            per_weight = fit.transformation.leverage(forecast.codes) + 1 / fit.moments.weight
            leverage = forecast.given.weighted(np.asarray(per_weight))
            residuals *= np.sqrt((1 + leverage) / (1 - leverage))
            known = known & (leverage < UNIT_LEVERAGE)
        return [residuals[known]]

    return list(map(np.concatenate, estimate.lenient.reduce(collect)))
