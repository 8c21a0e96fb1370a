"""The estimator. It composes a specification's parts, and has no branch on which they are:

transform → moments → penalty, tuned if need be → loss → errors
"""

from collections.abc import Sequence
from dataclasses import replace

from lineal.design.source import Source
from lineal.estimation import shortcut
from lineal.estimation.preparation import folds_of, prepare
from lineal.estimation.validation import Estimate, corrected, log_residuals
from lineal.losses.regression import Regression
from lineal.moments.sufficient import SufficientStatistics
from lineal.passes.threads import serial_blas
from lineal.penalties.none import Penalty
from lineal.results.records import Strength, Tuning
from lineal.results.result import FitResult
from lineal.specification import Specification
lazy from lineal.automatic.search import search
lazy from lineal.design.splits import Folds
lazy from lineal.estimation import robust_tuning
lazy from lineal.estimation.instruments import with_first_stages
lazy from lineal.estimation.selection import selected
lazy from lineal.estimation.tuning import problems_of, shares_state, tune
lazy from lineal.losses.two_stage import Projected
lazy from lineal.moments.gathered import Gathered


def fit_rows(
    source: Source,
    spec: Specification,
    strengths: Sequence[Strength | None] = (),
    errors: bool = True,
) -> Estimate:
    """On all the source's rows. `strengths`, one for each response, stand in for the penalty's.
    Fits that only predict, as on folds, can go without `errors`."""
    if spec.penalty.chooses_terms and source.design.candidates is None:
        return _of_chosen_terms(source, spec, errors)
    if regression := shortcut.of_source(source, spec):
        return Estimate(_minimised(regression, spec, errors), regression.source)
    folds = folds_of(source, spec.options) if spec.penalty.tuned and not strengths else None
    summary = prepare(source, spec, folds if folds and shares_state(source, spec) else None)
    penalty = spec.penalty.on(summary.coding, strict=not source.partial)
    tunings = _tuned(summary, source, spec, penalty, folds) if folds else []
    if tunings:
        strengths = [tuning.strength(spec.options.standardize) for tuning in tunings]
    penalties = list(map(penalty.at, strengths)) or [penalty]
    if isinstance(summary, Gathered):
        fits = _from_columns(summary, penalties)
    else:
        fits = _from_moments(summary, spec, penalties, errors)
    if tunings:
        fits = [replace(fit, tuning=tuning) for fit, tuning in zip(fits, tunings, strict=True)]
    estimate = Estimate(fits, summary.source)
    if source.design.plain or not spec.loss.aims_at_mean or not any(f.logarithm for f in fits):
        return estimate
    return Estimate(
        list(map(corrected, fits, log_residuals(estimate), strict=True)), summary.source
    )


def _of_chosen_terms(source: Source, spec: Specification, errors: bool) -> Estimate:
    tuning = sample = None
    with serial_blas():
        if spec.options.auto:
            found = search(source)
            design, choice, sample = found.design, found.choice, found.drawn.source
        else:
            design, choice, tuning = selected(source, spec)
    chosen = fit_rows(
        source.changed(design=design), Specification.of(spec.options, design), (), errors
    )
    return Estimate([replace(chosen.fit, choice=choice, tuning=tuning)], chosen.source, sample)


def _tuned(
    summary: SufficientStatistics | Gathered,
    source: Source,
    spec: Specification,
    penalty: Penalty,
    folds: Folds,
) -> list[Tuning]:
    if spec.loss.needs_rows and isinstance(summary, SufficientStatistics):
        return robust_tuning.tune(summary, source, spec, penalty, folds)
    return tune(summary, source, spec, penalty, folds)


def _from_columns(columns: Gathered, penalties: Sequence[Penalty]) -> list[FitResult]:
    problem_of = problems_of(columns, penalties[0].constraints)
    fits = []
    for response in range(len(columns.responses)):
        penalty = penalties[response % len(penalties)]
        strength = penalty.strength or Strength()
        problem = problem_of(response)
        fit = FitResult(
            coding=columns.coding,
            options=penalty.options,
            solution=problem.solution(strength.lasso, strength.ridge),
            moments=problem.moments,
            response=response,
            tally=columns.tally,
            penalty=strength,
        )
        fits.append(fit)
    return fits


def _from_moments(
    stats: SufficientStatistics, spec: Specification, penalties: Sequence[Penalty], errors: bool
) -> list[FitResult]:
    if stats.partition:  # a pass in extended precision has no use for the folds
        stats = replace(stats, partition=None)
    regression = Regression.solved(stats, spec.transform, penalties[0])
    fits = regression.fits
    for response, penalty in enumerate(penalties[1:], 1):
        if penalty.strength != regression.penalty.strength:
            regression = regression.under(penalty)
        fits[response] = regression.fits[response]
    if spec.by_response:
        fits = _minimised(regression, spec, errors)
    if stats.transformation and not any(fit.extended for fit in fits):
        rounded = fits[-1].transformation.rounded()  # which predicts far more quickly
        fits = [replace(fit, transformation=rounded) for fit in fits]
    return fits


def _minimised(regression: Regression, spec: Specification, errors: bool) -> list[FitResult]:
    if not spec.by_response:
        return regression.fits
    minimum = spec.loss.fit(regression)
    if not errors or minimum.fit.penalty:
        return [minimum.fit]
    if minimum.fit.instrumented:
        assert isinstance(minimum, Projected)
        return [with_first_stages(minimum, spec)]
    return [replace(minimum.fit, errors=spec.covariance.errors(spec.loss, minimum))]
