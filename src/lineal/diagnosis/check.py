"""Diagnostics as a few plain findings. Each needs an effect of some size, not a small p alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.design.design import FormulaDesign
from lineal.design.rows import Rows, vectors
from lineal.diagnosis.approximations import approximations
from lineal.diagnosis.collinearity import collinearity
from lineal.diagnosis.curvature import curvature, logged_response
from lineal.diagnosis.dependence import (
    advise_on_autocorrelation,
    advise_on_groups,
    allows_for_dependence,
    choose_robust_errors,
    is_autocorrelated,
)
from lineal.diagnosis.diagnostics import Steps
from lineal.diagnosis.examination import Examination, examine, tamed
from lineal.diagnosis.findings import Finding, Findings
from lineal.diagnosis.instruments import instruments
from lineal.diagnosis.neighbours import steps_in_time
from lineal.diagnosis.outliers import Detector, Flagged, in_small_table, outliers
from lineal.diagnosis.patterns import FITTED, Pattern, Residuals, shown_name
from lineal.diagnosis.prospects import prospects
from lineal.diagnosis.row_groups import find_row_groups
from lineal.diagnosis.trial import Trial
from lineal.estimation.validation import Estimate
from lineal.language import mark, sentences, tr, tr_count
from lineal.numerics.double_double import Array
from lineal.numerics.hashing import SAMPLE, uniform
from lineal.passes.threads import add_each, serial_blas
from lineal.results.residuals import fitted, whitened
from lineal.specification import Specification
from lineal.spelling import spelt

_SAMPLED_ROWS = 4000
_SEARCHED_COLUMNS = 60


@np.errstate(all="ignore")
def check(estimate: Estimate) -> Findings:
    own = estimate.fit
    trial = Trial(estimate)
    if not own.moments.complete or (own.n <= own.moments.size and own.penalty):
        return Findings([_too_wide(trial)])
    examined = examine(estimate)
    if examined.fit.df_resid < 3:
        return Findings([_too_few_rows(trial)])
    findings: list[Finding] = []
    checked = []
    is_exact = examined.fit.exact or bool(own.robust and own.exact)
    cleaned = examined if is_exact or own.instrumented else tamed(examined)
    if not is_exact and _assumes_independent_groups(trial):
        trial.groups = find_row_groups(cleaned)
        findings += advise_on_groups(trial)
        checked += [tr("grouped rows")] * isinstance(own.coding.design, FormulaDesign)
    findings += approximations(trial, examined)
    if own.instrumented:  # whose residuals are not those of least squares
        checked.append(tr("weak or invalid instruments"))
        return Findings.ranked([*findings, *instruments(trial)], checked)
    if own.robust and own.exact:
        findings += _ties(trial)
    elif not is_exact:
        findings += _in_residuals(trial, cleaned)
        patterns = [] if own.options.auto else [tr("curvature"), tr("unequal variance")]
        checked = [tr("outliers"), *patterns, tr("autocorrelation"), *checked]
    if not (own.untested or own.solution.smooths):
        findings += collinearity(trial, cleaned)
        checked.append(tr("collinearity"))
    if not cleaned.fit.exact:
        findings += prospects(trial)
    return Findings.ranked(findings, checked)


def _assumes_independent_groups(trial: Trial) -> bool:
    """Whether it has errors that clustering could replace."""
    is_shrunk = trial.fit.untested or trial.fit.solution.smooths
    return not (allows_for_dependence(trial.options) or is_shrunk)


def _too_wide(trial: Trial) -> Finding:
    text = tr("There are more columns than rows, so the residuals cannot show what is wrong.")
    if trial.fit.holdout or trial.fit.tuning:
        return Finding("size", text, tr("Judge the fit by its error on unseen rows."), 0.1)
    remedy = tr("Judge the fit with {setting}.", setting=trial.setting(test_size=0.3))
    return Finding("size", text, remedy, 0.1, options={"test_size": 0.3})


def _too_few_rows(trial: Trial) -> Finding:
    text = tr("There are hardly more rows than coefficients, so the fit cannot be checked.")
    if trial.fit.penalty or not trial.refit(ridge="cv"):
        return Finding("size", text, tr("Use fewer terms, or more rows."), 0.9)
    remedy = tr("Use fewer terms, or try {setting}.", setting=trial.setting(ridge="cv"))
    return Finding("size", text, remedy, 0.9, options={"ridge": "cv"})


def _ties(trial: Trial) -> Iterator[Finding]:
    """Rows on a sloping plane are an exact fit; rows that share one response say nothing."""
    fit = trial.fit
    assert fit.robust is not None
    if fit.robust.outliers and not np.nan_to_num(fit.solution.coef[1:]).any():
        changes = trial.instead_of("loss", "quantile", "huber_k")
        yield Finding(
            kind="ties",
            text=tr_count(
                "All but {n:,} row have the same response, so this fit ignores the terms.",
                "All but {n:,} rows have the same response, so this fit ignores the terms.",
                fit.robust.outliers,
            ),
            remedy=tr("For the mean, try {setting}.", setting=trial.setting(**changes)),
            importance=0.9,
            options=changes,
        )


def _in_residuals(trial: Trial, examined: Examination) -> Iterator[Finding]:
    fit = examined.fit
    detector = Detector(examined)
    share = max(_SAMPLED_ROWS, 4 * fit.moments.size) / fit.n

    many_levels = any(fit.n < 100 * len(levels) for _, levels in fit.transformation.groupings)

    def summarise(rows: Rows) -> list[Any]:
        distances, scaled = detector.distances(rows)
        usual = distances <= 1
        # An absorbed factor's levels are drawn whole, so that their means can be taken out.
        lots = fit.transformation.locate(rows)[0] if many_levels else rows.block.positions
        drawn = np.flatnonzero(usual & (uniform(lots, 0, SAMPLE) < share))
        return [
            Flagged.of(rows, distances),
            Steps.of(scaled[usual]),
            scaled[usual] @ scaled[usual],
            [_described(examined, rows, drawn, scaled)],
        ]

    flagged, steps, squares, parts = examined.source.reduce(summarise, add_each, examined.extended)
    if not len(flagged.positions):
        flagged = in_small_table(examined)
    elif fit.n <= _SAMPLED_ROWS:  # where there are outliers, it takes less to show one more
        detector.relax()
        flagged, steps, squares, parts = examined.source.reduce(
            summarise, add_each, examined.extended
        )
    trial.outliers = flagged.positions if flagged else trial.outliers
    # A row's repeats are its neighbours.
    correlation = 1 - steps.total / squares / 2 if trial.options.freq is None else 0.0
    if timed := steps_in_time(examined):
        scaled, changes = timed
        correlation = 1 - np.square(changes).mean() / np.square(scaled).mean() / 2
    if trial.options.auto:  # which has looked for curves, and allows for unequal spreads
        yield from outliers(trial, flagged, explained=False) if flagged else ()
        if is_autocorrelated(correlation, fit.n):
            yield from advise_on_autocorrelation(trial, correlation)
        return
    residuals, dummies = _gathered(parts)
    scatter = sum(np.square(part["residuals"]).sum() for part in parts)
    dilution = 1.0
    if trial.fit.penalty and not trial.fit.robust:
        dilution = min(fit.solution.residual_norm / trial.fit.solution.residual_norm, 1) ** 2
    with serial_blas():
        curves = list(curvature(trial, residuals, dilution))
        spread = residuals.unequal_spread(dummies)
    # The least that would remain if the curves and the outliers' pull were all of it that they can.
    left = np.square(residuals.residuals).sum() / scatter if curves or flagged else 1.0
    confounded = curves and not timed and residuals.in_order()  # where the two look alike
    serial = not confounded and is_autocorrelated(1 - (1 - correlation) / left, trial.fit.df_resid)
    # Fitting the terms, or a unit's mean, itself leaves neighbours a negative correlation.
    alternation = -correlation - fit.parameters / fit.df_resid
    serial |= not fit.solution.smooths and is_autocorrelated(alternation / 1.5, fit.df_resid)
    if curves and not serial and is_autocorrelated(correlation, fit.n):
        caveat = tr(
            "Neighbouring rows' residuals are also correlated ({correlation:.2f}). The curve may "
            "be why, so check again once it is fitted.",
            correlation=correlation,
        )
        curves[0] = replace(curves[0], remedy=sentences(curves[0].remedy, caveat))
    yield from curves
    sampled = trial.options.weights is not None and residuals.spread_grows_with_weight()
    if sampled and (finding := _sampling_weights(trial)):
        yield finding
    elif spread:
        yield from _variance(trial, spread)
    uneven = sampled or spread is not None
    # Many large residuals are the wide end of an unequal spread, rather than outliers.
    if flagged and not (uneven and len(flagged.positions) > max(10, 0.02 * fit.n)):
        yield from outliers(trial, flagged, explained=bool(curves or uneven))
    if serial:
        yield from advise_on_autocorrelation(trial, correlation)


def _described(examined: Examination, rows: Rows, drawn: Array, scaled: Array) -> dict[str, Any]:
    """What the search for patterns needs of the drawn rows."""
    coding = examined.fit.coding
    design = coding.design
    fit = examined.fit
    some = rows.take(drawn)
    levels = fit.transformation.locate(some)
    centre = fitted(fit, some) + fit.transformation.offset(coding.size - 1 + fit.response, levels)
    if isinstance(design, FormulaDesign):
        names = design.predictor_columns[0][:_SEARCHED_COLUMNS]
        columns = {name: rows.block.numbers[name][drawn] for name in names}
        dummies = [j for key, j in coding.position.items() if not design.pieces[key[0]].numeric]
        if dummies and not fit.transformation:
            matrix = coding.matrix(some)
            columns |= {coding.names[j]: matrix[:, j].copy() for j in dummies[:_SEARCHED_COLUMNS]}
    else:
        columns = dict(
            zip(design.term_names[:_SEARCHED_COLUMNS], vectors(some.dense), strict=False)
        )
    roots = np.ones(some.size) if some.weights is None else np.sqrt(some.weights)
    return {
        "z": whitened(fit, some) * roots[:, None],
        "residuals": scaled[drawn],
        "roots": roots,
        "levels": np.array(levels, np.intp).reshape(len(levels), some.size).T,
        "variables": {FITTED: centre} | columns,
    }


def _gathered(parts: list[dict[str, Any]]) -> tuple[Residuals, dict[str, Array]]:
    """With the variables of two values apart, since they cannot curve."""
    variables = {
        name: np.concatenate([part["variables"][name] for part in parts]).astype(np.float64)
        for name in parts[0]["variables"]
    }
    variables = {name: x for name, x in variables.items() if np.isfinite(x).all()}  # see gaps=True
    dummies = {
        name: variables.pop(name)
        for name in list(variables)
        if name != FITTED and len(np.unique(variables[name])) < 3
    }
    z, residuals, roots, levels = (
        np.concatenate([part[key] for part in parts])
        for key in ("z", "residuals", "roots", "levels")
    )
    with serial_blas():
        return Residuals(z, residuals, roots, variables, list(levels.T)), dummies


def _variance(trial: Trial, spread: Pattern) -> Iterator[Finding]:
    own = trial.fit
    options = trial.options
    if options.cov != "classical" or options.cluster is not None:
        return
    changes: dict[str, Any] = {}
    shrunk = own.penalty or own.solution.smooths
    if not shrunk and Specification.of_result(own).loss.assumes_equal_variance:
        exact = not own.transformation and _keeps_errors(trial, cov="HC3")
        changes = choose_robust_errors(trial, "HC3" if exact else "HC1")
    if changes:
        text = mark(
            "The residuals' spread changes {ratio:.1f}-fold with {name}, so the standard errors "
            "and intervals are off."
        )
        remedy = tr("Try {setting} for the errors.", setting=trial.setting(**changes))
    else:
        text = mark(
            "The residuals' spread changes {ratio:.1f}-fold with {name}, but the intervals have "
            "one width."
        )
        remedy = tr("Trust them on average, not for each row.")
    finding = Finding(
        kind="variance",
        text=tr(text, ratio=spread.size, name=shown_name(spread.name)),
        remedy=remedy,
        importance=0.6 - 0.35 / spread.size,
        options=changes,
    )
    if (logged := logged_response(trial)) and (gain := trial.gain(logged)):
        advice = trial.advice(logged)
        if changes:
            yield replace(finding, remedy=sentences(remedy, gain.alternative(advice)))
        else:
            yield replace(finding, remedy=gain.remedy(advice), formula=logged.text)
    elif changes or shrunk:
        yield finding


def _sampling_weights(trial: Trial) -> Finding | None:
    fit = trial.fit
    own_errors = fit.options.cov != "classical" or fit.options.cluster is not None
    if own_errors or fit.untested or not trial.refit(cov="HC1"):
        return None
    text = tr(
        "The weights look like sampling weights: rows with more weight are not more precise. The "
        "standard errors assume that they are, and so are off."
    )
    changes = choose_robust_errors(trial, "HC1")
    remedy = sentences(
        tr("Try {setting}.", setting=trial.setting(**changes)),
        spelt(tr("If they count repeated rows, name them with the option freq instead.")),
    )
    return Finding("weights", text, remedy, 0.7, options=changes)


def _keeps_errors(trial: Trial, **changes: Any) -> bool:
    """HC3 has none for a term that rests on one row."""
    fit = trial.refit(**changes)
    return fit is not None and np.isnan(fit.se).sum() <= np.isnan(trial.fit.se).sum()
