"""A result as columns of figures, and as strict JSON data."""

from dataclasses import asdict
from math import floor, isfinite, log
from typing import Any

import numpy as np

from lineal.inference import statistics
from lineal.inference.terms import smooth_terms
from lineal.language import tr
from lineal.numerics.double_double import Array
from lineal.presentation import choice, notes
from lineal.results.many import Outcomes
from lineal.results.result import FitResult
from lineal.specification import Specification
lazy from lineal.inference.instruments import anderson_rubin, instrument_tests

_COMMON = ("formula", "n", "n_dropped", "missing", "rank", "aliased", "r2_centred")


def strict(value: Any) -> Any:
    """Plain Python, with None for what is undefined or infinite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    return None if isinstance(value, float) and not isfinite(value) else value


def digits(estimated: float) -> float:
    return floor(estimated * 10) / 10


def rank(fit: FitResult) -> int | None:
    return None if fit.penalty or fit.solution.smooths else round(fit.parameters)


def columns_of(fit: FitResult, level: float = 0.95) -> dict[str, Array]:
    """The figures of the coefficient table."""
    lower, upper = statistics.confidence_intervals(fit, level).T
    columns = {
        "coef": fit.solution.coef,
        "se": fit.se,
        "t": statistics.t_values(fit),
        "p": statistics.p_values(fit),
        "lower": lower,
        "upper": upper,
        "standardized": statistics.standardized(fit),
    }
    if fit.errors and fit.errors.df_each is not None:
        columns["df"] = fit.errors.df_each
    return {name: values[fit.shown] for name, values in columns.items()}


def tuning_curve(fit: FitResult, errors: float = 0.0) -> tuple[str, Array]:
    """The name of what tuning measured, and each candidate's, plus so many standard `errors`."""
    assert fit.tuning is not None
    means = np.maximum(fit.tuning.errors + errors * fit.tuning.se, 0)
    if fit.robust:
        return tr(Specification.of_result(fit).loss.measure), means * fit.tuning.scale**2
    return "RMSE", fit.tuning.scale * np.sqrt(means)


def record(fit: FitResult) -> dict[str, Any]:
    terms = _distinct(fit.terms)
    test = statistics.overall_test(fit)
    data = {
        "formula": fit.coding.design.formula,
        "response": fit.response_name,
        "n": fit.n,
        "n_dropped": fit.tally.dropped,
        "missing": dict(fit.tally.missing or {}),
        **{key: dict(zip(terms, x.tolist(), strict=True)) for key, x in columns_of(fit).items()},
        "r2": statistics.r2(fit),
        "r2_centred": fit.intercept,
        "adj_r2": statistics.adjusted_r2(fit),
        "sigma": fit.sigma,
        "f": test.f,
        "f_p": test.p,
        "aic": statistics.information_criterion(fit, 2.0),
        "bic": statistics.information_criterion(fit, log(fit.n)),
        "rank": rank(fit),
        "edf": fit.parameters,
        "df_resid": fit.df_resid,
        "aliased": notes.aliased(fit),
        **({k: v for k, v in asdict(fit.penalty).items() if v is not None} if fit.penalty else {}),
        **_features(fit),
        "converged": bool(fit.solution.converged),
        "digits": digits(fit.digits),
        "notes": notes.notes(fit),
    }
    return strict(data)


def _features(fit: FitResult) -> dict[str, Any]:
    settings = (
        "loss",
        "quantile",
        "cov",
        "cluster",
        "unit",
        "time",
        "auto",
        "select",
        "where",
        "freq",
    )
    data = {name: value for name, value in fit.options.portable().items() if name in settings}
    if fit.group:
        data["group"] = fit.group[1]
    if fit.tally.imputed:
        data["imputed"] = dict(fit.tally.imputed)
    if fit.logarithm:
        data["correction"] = fit.logarithm.factor(fit.correction)
        original = fit.coding.design.scale_name(fit.response)
        data["scales"] = {
            **dict.fromkeys(["r2", "sigma", *["cv"] * bool(fit.tuning)], fit.response_name),
            **dict.fromkeys(["train", "test", "baseline"] if fit.holdout else [], original),
        }
    if fit.solution.gap is not None:
        data["gap"] = fit.solution.gap
    if fit.errors and fit.errors.clusters:
        data |= {"clusters": fit.errors.clusters, "df_test": fit.df_test}
    if fit.errors and fit.errors.lags is not None:
        data["lags"] = fit.errors.lags
    if fit.effects:
        data["singletons"] = fit.effects.singletons
        data["absorbed"] = {factor.name: len(factor.levels) for factor in fit.effects.factors}
        data["within_r2"] = statistics.within_r2(fit)
    if fit.instruments:
        data |= instrument_tests(fit)
        if len(fit.instruments.first_stages) == 1:
            data["anderson_rubin"] = anderson_rubin(fit, 0.95)
    if fit.solution.smooths:
        columns = smooth_terms(fit)
        names = columns.pop("term")
        data["smooths"] = {
            name: {k: v[j] for k, v in columns.items()} for j, name in enumerate(names)
        }
    if fit.choice:
        data["left_out"] = fit.choice.left_out
        data |= (
            {"leaks": fit.choice.leaks}
            if fit.options.auto
            else {"exhaustive": fit.choice.exhaustive}
        )
    if held := choice.appraisal(fit):
        data["held_out"] = asdict(held)
    if fit.tuning:
        least = {"loss" if fit.robust else "rmse": tuning_curve(fit)[1][fit.tuning.chosen]}
        data["cv"] = {"folds": fit.tuning.folds, "rule": fit.options.rule, **least}
    return data | (asdict(fit.holdout) if fit.holdout else {})


def _distinct(terms: list[str]) -> list[str]:
    """Keys for an object, even if a column is itself called Intercept."""
    seen: dict[str, None] = {}
    for term in terms:
        while term in seen:
            term = f"`{term}`"
        seen[term] = None
    return list(seen)


def side_by_side(records: list[dict[str, Any]], outcomes: Outcomes) -> dict[str, Any]:
    """Several records as one: what differs is keyed by response, or by quantile."""
    names = outcomes.names
    return {f"{outcomes.kind}s": outcomes.keys} | {
        key: value
        if key in _COMMON or key == "response"
        else {name: each.get(key) for name, each in zip(names, records, strict=True)}
        for key, value in records[0].items()
        if key != outcomes.kind
    }
