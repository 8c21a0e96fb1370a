"""Measuring, on a sample of the training rows, how far imputed values move the predictions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lineal.design.design import MatrixDesign
from lineal.design.source import Source
from lineal.estimation.calibration import capacity_for, sample_of
from lineal.estimation.validation import Estimate
from lineal.inference.forecast import FitForecast
from lineal.numerics.double_double import Array
from lineal.results.imputation import ImputationVariance, stack_masks
from lineal.results.records import Deferred
from lineal.results.result import FitResult
from lineal.tables.base import Block, Labels
from lineal.tables.sampling import Sample, SampleTable

_MIN_COMPLETE_ROWS = 20
_MIN_ROWS_FOR_SPREAD = 30  # with a missing value, from which an automatic model learns their error
_MAX_CORRELATED_COLUMNS = 1000
_MAX_CELLS = 1 << 18  # of the sample, each column of which is imputed in turn
_MIN_SAMPLE_ROWS = 2000


def attach_imputation_variance(estimate: Estimate) -> Estimate:
    """The measurement waits for the first interval or save, and holds only the sample."""
    source = (estimate.sample or estimate.source).changed(design=estimate.coding.design)
    row_count = (
        estimate.fit.choice.rows if estimate.fit.choice and estimate.sample else estimate.fit.n
    )
    sample = sample_of(source, row_count, capacity_for(source))
    source = source.changed(table=None, trusted=False)
    measure = partial(_measure_on_sample, source=source, sample=sample)
    fits = [replace(fit, imputation=Deferred(partial(measure, fit))) for fit in estimate.fits]
    return replace(estimate, fits=fits)


def pool_imputation_variances(
    fit: FitResult, earlier: Sequence[FitResult], added: Source | None
) -> Deferred[ImputationVariance] | None:
    """For a `fit` to the rows of the `earlier` fits, and to those `added`."""
    parts = [old.imputation() for old in earlier if old.imputation]
    if len(parts) < len(earlier):
        return None
    row_counts = [old.n for old in earlier]
    if added is not None:
        row_counts.append(fit.n - sum(row_counts))
        sample = sample_of(added, row_counts[-1], capacity_for(added))
        parts.append(_measure_on_sample(fit, added.changed(trusted=False), sample, 1))
    return Deferred.of(ImputationVariance.from_parts(parts, row_counts))


@np.errstate(all="ignore")
def _measure_on_sample(
    fit: FitResult, source: Source, sample: Sample, min_complete_rows: int = _MIN_COMPLETE_ROWS
) -> ImputationVariance:
    source = source.changed(table=SampleTable(sample))
    block = source.select_usable(next(source.blocks()))
    step = (
        block.size // max(_MAX_CELLS // (fit.coding.design.least_width + 1), _MIN_SAMPLE_ROWS) + 1
    )
    block = block.at(np.arange(0, block.size, step))
    forecast = _predict_block(fit, source, block)
    residuals = forecast.residuals
    if fit.robust:
        residuals = residuals.clip(-3 * fit.sigma, 3 * fit.sigma)
    squares = forecast.given.weighted(residuals**2)
    columns = sorted(fit.coding.design.fill)
    masks = {k: mask for k, mask in forecast.imputed.items() if _needs_measuring(fit, k, block)}
    is_complete = np.ravel(stack_masks(masks, columns, block.size).sum(1)) == 0
    if is_complete.sum() < min_complete_rows:
        is_complete[:] = True
    variances = float(squares[is_complete].mean()), float(squares.mean())
    if isinstance(fit.coding.design, MatrixDesign) and fit.coding.size > _MAX_CORRELATED_COLUMNS:
        spreads = (fit.moments.spreads(True) / fit.moments.unit)[1 : fit.coding.size]
        diagonal = np.square(np.nan_to_num(fit.solution.coef[1:]) * spreads)
        return ImputationVariance(columns, diagonal[None], np.zeros(len(diagonal)), *variances)
    changes, is_observed = (each[is_complete] for each in _compute_changes(forecast, source, block))
    counts = np.maximum(is_observed.T @ is_observed, 1)
    residual_products = residuals[is_complete] @ changes / counts.diagonal()
    return ImputationVariance(columns, changes.T @ changes / counts, residual_products, *variances)


def _predict_block(fit: FitResult, source: Source, block: Block) -> FitForecast:
    estimate = Estimate([fit], source).lenient
    return estimate.visit(source, block, lambda forecast, *_: forecast)[0]


def _compute_changes(forecast: FitForecast, source: Source, block: Block) -> tuple[Array, Array]:
    """Rows × columns: what each value adds to the prediction beyond its imputed stand-in, and 1
    where there is a value."""
    fit = forecast.fit
    design = fit.coding.design
    if isinstance(design, MatrixDesign):
        x: Any = block.numbers["X"]
        x = x.toarray() if source.table.sparse else x
        changes = (x - design.fill["X"]) * np.nan_to_num(fit.solution.coef[1:])
        return np.nan_to_num(changes), 1.0 * ~np.isnan(changes)
    columns = sorted(design.fill)
    changes = np.zeros((block.size, len(columns)))
    for index, name in enumerate(columns):
        if _needs_measuring(fit, name, block):
            imputed = _predict_block(fit, source, _remove_values(block, name))
            changes[:, index] = forecast.centre - imputed.centre
    return np.nan_to_num(changes), 1.0 * ~stack_masks(forecast.imputed, columns, block.size)


def _needs_measuring(fit: FitResult, name: str, block: Block) -> bool:
    """A factor that was never missing gets the variance of an unseen level instead."""
    missing_count = fit.tally.imputed[name] if fit.tally.imputed else 0
    if fit.options.auto and missing_count >= _MIN_ROWS_FOR_SPREAD:
        return False
    return name in block.numbers or missing_count > 0


def _remove_values(block: Block, name: str) -> Block:
    numbers = {name: np.full(block.size, np.nan)} if name in block.numbers else {}
    labels = {name: Labels.of_text(np.zeros(block.size), [None])} if name in block.labels else {}
    return replace(block, numbers=block.numbers | numbers, labels=block.labels | labels)
