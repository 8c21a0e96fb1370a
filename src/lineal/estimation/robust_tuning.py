"""Choosing the penalty of a robust fit by its own loss on the test folds.

Moments cannot give that loss, so each fold follows the candidates with warm starts, and then takes
one pass over its test rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.design.rows import Rows
from lineal.design.source import Source
from lineal.design.splits import Folds
from lineal.errors import NoRows
from lineal.estimation.preparation import prepare
from lineal.estimation.tuning import (
    MAX_EXTENSIONS,
    candidates,
    choose,
    extend_grid,
    problems_of,
    refuse_nested_folds,
)
from lineal.estimation.validation import Estimate
from lineal.inference.forecast import Forecast
from lineal.losses.regression import Regression
from lineal.losses.robust import RobustLoss
from lineal.losses.taming import Taming
from lineal.moments.sufficient import SufficientStatistics
from lineal.numerics.double_double import Array
from lineal.options import CV
from lineal.passes.threads import serial_blas
from lineal.penalties.elastic_net import by_name
from lineal.penalties.none import Penalty
from lineal.results.records import Strength, Tuning
from lineal.results.result import FitResult
from lineal.solvers.losses import MAD_TO_SIGMA
from lineal.specification import Specification

PENALTIES = 40


def tune(
    stats: SufficientStatistics, source: Source, spec: Specification, penalty: Penalty, folds: Folds
) -> list[Tuning]:
    loss = spec.loss
    assert isinstance(loss, RobustLoss)
    standardize = spec.options.standardize
    strong = Strength(stats.moments.n, 0.0, standardize)
    whole = Regression.solved(stats, spec.transform, penalty.at(strong))
    if taming := Taming.of(whole, loss.resists_leverage):
        whole = whole.changed(taming)
        source = source.adjusted(taming)
    grid, spread = _candidates(whole, loss)
    spec = Specification.of(by_name(spec.options, stats.coding), source.design)
    for _ in range(MAX_EXTENSIONS + 1):
        results = _cross_validate(source, spec, folds, grid, strong, spread)
        tuning = choose(grid, results, 1.0, spec.options.rule)
        if not (grid := extend_grid(grid, tuning) or []):
            break
    return [tuning]


def _cross_validate(
    source: Source,
    spec: Specification,
    folds: Folds,
    grid: list[tuple[Array, Array]],
    strong: Strength,
    spread: float,
) -> list[tuple[Array, float]]:
    """Each fold's mean loss for every candidate, and its weight. Fits start at `strong`."""
    loss = spec.loss
    assert isinstance(loss, RobustLoss)
    paths = [
        [replace(strong, lasso=lasso, ridge=ridge) for lasso, ridge in zip(*path, strict=True)]
        for path in grid
    ]
    scale = 0.0
    results = []
    for fold in folds.tested:
        try:
            train = prepare(source.within(folds.training(fold)), spec)
        except NoRows:
            continue
        assert isinstance(train, SufficientStatistics)
        test = source.changed(design=train.source.design).within(folds.testing(fold))
        refuse_nested_folds(train.transformation, test)
        own = spec.penalty.on(train.coding, strict=False)
        regression = Regression.solved(train, spec.transform, own.at(strong))
        with serial_blas():
            fits = [fit for path in paths for fit in _along(regression, loss, path)]
        # One scale for all, or a candidate could lower its loss just by fitting worse.
        scale = scale or fits[-1].sigma or spread

        def summarise(forecast: Forecast, known: Array, _: Any, scale: float = scale) -> Array:
            weights = forecast.given.weighted(np.ones(len(known)))[known]
            losses = loss.values(forecast.residuals[known], weights, scale)
            return np.array([losses.sum(), weights.sum()])

        totals, weights = np.transpose(Estimate(fits, test).lenient.reduce(summarise))
        results += [(totals / weights, weights[0])] if weights[0] else []
    return results


def _candidates(whole: Regression, loss: RobustLoss) -> tuple[list[tuple[Array, Array]], float]:
    """Those of least squares on the loss's scores at a fit with no slopes, which have the same
    gradient. Also gives the robust spread of the response."""
    fit = whole.start
    source = whole.source
    values = source.replay(lambda block: fit.transformed(source.rows(block)).response())
    centre = fit.intercept * float(values.quantiles(fit.n, [loss.aim])[0])
    spread = float(values.mapped(lambda y: np.abs(y - centre)).quantiles(fit.n, [0.5])[0])
    spread = spread / MAD_TO_SIGMA or fit.solution.total_norm / np.sqrt(fit.moments.weight) or 1.0

    def scored(rows: Rows) -> Rows:
        deviations = fit.transformed(rows).response() - centre
        return replace(rows, responses=[loss.null_scores(deviations, spread)])

    stats = whole.transform.summarise(source.adjusted(scored), fit.coding)
    problem = problems_of(stats, whole.penalty.constraints)(0)
    curvature = loss.curvature(spread) if fit.options.ridge == CV else 1.0
    grid = candidates(problem, fit.options, PENALTIES)
    return [(lassos, ridges * curvature) for lassos, ridges in grid], spread


def _along(regression: Regression, loss: RobustLoss, path: Sequence[Strength]) -> list[FitResult]:
    """A loss that is not convex starts from the weakest penalty, where its search is sound."""
    direction = -1 if loss.resists_leverage else 1
    fits: list[FitResult] = []
    for strength in path[::direction]:
        regression = regression.under(regression.penalty.at(strength))
        fits.append(loss.minimise(regression, fits[-1] if fits else None).fit)
    return fits[::direction]
