"""Findings on rows that are not independent: groups call for clustered errors, a series for HAC."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lineal import limits
from lineal.diagnosis.findings import Finding
from lineal.diagnosis.trial import Trial
from lineal.inference.random_effects import find_random_terms
from lineal.language import mark, tr, tr_count
from lineal.options import Options
from lineal.spelling import spelt

ENOUGH_CLUSTERS = 50
_MAX_CR2_COLUMNS = 100


def is_autocorrelated(correlation: float, df: float) -> bool:
    """Whether a positive lag-1 `correlation` is large enough to matter, and beyond chance."""
    return correlation > max(0.2, 2.8 / np.sqrt(df))


def allows_for_dependence(options: Options) -> bool:
    """Whether the errors are clustered, or follow the column `time`."""
    follows_time = options.time is not None and options.cov in ("HAC", "DK")
    return options.cluster is not None or follows_time


def choose_robust_errors(trial: Trial, cov: str) -> dict[str, Any]:
    """The options for errors that suit the rows: clustered if they are grouped, and else `cov`."""
    return choose_clustering(trial) or {"cov": cov}


def choose_clustering(trial: Trial) -> dict[str, Any]:
    """The options that cluster the errors by the rows' groups; empty if there are none."""
    if (groups := trial.groups) is None:
        return {}
    fit = trial.fit
    ordering = () if fit.coding.design.lags else ("unit", "time", "period")
    changes = {"cluster": groups.column, **trial.instead_of("cov", "lags", *ordering)}
    absorbed_count = sum(len(levels) for _, levels in fit.transformation.groupings)
    is_small = fit.coding.size <= _MAX_CR2_COLUMNS and absorbed_count <= limits.CROSSING_LEVELS
    has_few = groups.count is not None and groups.count < ENOUGH_CLUSTERS
    return changes | ({"cov": "CR2"} if has_few and is_small and not fit.robust else {})


def advise_on_groups(trial: Trial) -> Iterator[Finding]:
    if (groups := trial.groups) is None or not groups.is_dependent:
        return
    changes = choose_clustering(trial)
    text = tr(
        "Rows with the same {column} have related errors, but the standard errors take them to be "
        "independent.",
        column=groups.column,
    )
    remedy = tr("Try {setting}.", setting=trial.setting(**changes))
    kind = "autocorrelation" if groups.is_in_model else "clusters"
    yield Finding(kind, text, remedy, 0.85 - 0.35 / max(groups.error_ratio, 1), options=changes)


def advise_on_autocorrelation(trial: Trial, correlation: float) -> Iterator[Finding]:
    fit = trial.fit
    options = trial.options
    if fit.solution.smooths or options.auto:
        yield from _advise_beside_smooths(trial, correlation)
        return
    has_group_finding = trial.groups is not None and trial.groups.is_dependent
    if fit.penalty or allows_for_dependence(options) or has_group_finding:
        return
    if options.cov == "HAC":
        yield from _advise_on_lags(trial, correlation) if correlation > 0 else ()
        return
    if correlation > 0:
        text = mark(
            "Neighbouring rows' residuals are correlated ({correlation:.2f}), so the standard "
            "errors are too small."
        )
    else:
        text = mark(
            "Neighbouring rows' residuals alternate (correlation {correlation:.2f}), so the "
            "standard errors are off."
        )
    if changes := choose_clustering(trial):
        remedy = tr("Try {setting}.", setting=trial.setting(**changes))
    elif trial.refit(cov="HAC"):
        changes = {"cov": "HAC"}
        remedy = tr(
            "If the rows are in order of time, try {setting}.", setting=trial.setting(**changes)
        )
    else:
        changes = {}
        remedy = spelt(
            tr(
                "Name the columns of a panel with the option unit and the option time, and give "
                "cov='HAC'."
            )
        )
    text = tr(text, correlation=correlation)
    yield Finding("autocorrelation", text, remedy, 0.6 * abs(correlation), options=changes)


def _advise_on_lags(trial: Trial, correlation: float) -> Iterator[Finding]:
    fit = trial.fit
    if correlation < (0.55 if fit.n >= 1000 else 0.3):
        return
    lags = fit.errors.lags if fit.errors and fit.errors.lags else 0
    # Andrews' (1991) rule for Bartlett's weights and an autoregression of order 1.
    needed = int(1.1447 * (fit.n * (2 * correlation / (1 - correlation**2)) ** 2) ** (1 / 3))
    text = tr_count(
        "Neighbouring rows' residuals are correlated ({correlation:.2f}), and Newey-West "
        "errors with {n:,} lag allow for only part of that.",
        "Neighbouring rows' residuals are correlated ({correlation:.2f}), and Newey-West "
        "errors with {n:,} lags allow for only part of that.",
        lags,
        correlation=correlation,
    )
    changes = {"lags": min(needed, fit.n // 4)}
    if changes["lags"] > 1.5 * lags and trial.refit(None, **changes):
        remedy = tr("Try {setting}.", setting=trial.setting(**changes))
        yield Finding("autocorrelation", text, remedy, 0.6 * correlation, options=changes)
    elif fit.n < 1000:
        yield Finding("size", text, tr("Take the intervals as somewhat too short."), 0.2)


def _advise_beside_smooths(trial: Trial, correlation: float) -> Iterator[Finding]:
    """They take no robust errors, but an automatic model's folds can follow time."""
    options = trial.options
    design = trial.fit.coding.design
    if options.fold_time is not None or options.fold_group is not None:
        return
    text = mark(
        "Neighbouring rows' residuals are correlated ({correlation:.2f}), so the errors are too "
        "small, and curves may follow the noise."
    )
    remedy = tr("For robust errors, write each curve with ns().")
    changes = {}
    if len(find_random_terms(design)) == len(design.smooths) and not options.auto:
        text = mark(
            "Neighbouring rows' residuals are correlated ({correlation:.2f}) beyond what the "
            "random effects allow for, so the errors may be too small."
        )
        remedy = spelt(
            tr(
                "Add a random effect for any finer grouping, as in s(g):h. For a series within "
                "each level, absorb the factor and name it with the option cluster."
            )
        )
    elif options.auto and design.candidates:
        text = mark(
            "Neighbouring rows' residuals are correlated ({correlation:.2f}), so random folds "
            "flatter the held-out error and the intervals."
        )
        remedy = spelt(
            tr("Name any times with the option fold_time, or groups with the option fold_group.")
        )
        if dates := [name for name, kind in design.candidates.kinds.items() if kind == "date"]:
            changes = {"fold_time": dates[0]}
            remedy = tr(
                "If you will predict later times, try {setting}.", setting=trial.setting(**changes)
            )
    text = tr(text, correlation=correlation)
    yield Finding("autocorrelation", text, remedy, 0.6 * correlation, options=changes)
