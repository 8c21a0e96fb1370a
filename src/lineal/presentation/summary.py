"""The summary, in sections that `layout` sets as text or HTML."""

from collections.abc import Callable
from functools import reduce
from math import isnan, log
from typing import Any

import numpy as np

from lineal.errors import figure
from lineal.inference import statistics
from lineal.inference.combinations import FTest
from lineal.inference.terms import smooth_terms
from lineal.language import mark, sentences, tr, tr_count
from lineal.presentation import choice, notes
from lineal.presentation.layout import Grid, Section, probability
from lineal.presentation.record import columns_of, digits, tuning_curve
from lineal.results.result import FitResult
from lineal.specification import Specification
lazy from lineal.presentation import instruments

_MOST_TERMS = 100  # listed from a penalised fit
_CLEARLY_BETTER = 0.9
_MOST_RANKED = 15  # terms of an automatic model
_Spelling = dict[str, tuple[str, Callable[[float], str]]]


def _rounded(decimals: int, blank: str = "–") -> Callable[[float], str]:
    return lambda x: blank if isnan(x) else f"{x:.{decimals}f}" if abs(x) < 1e5 else figure(x, 3)


_ESTIMATE: _Spelling = {"coef": (mark("Estimate"), figure)}
_INFERENCE: _Spelling = {
    "se": (mark("Std. error"), lambda x: figure(x, 4)),
    "t": (mark("t"), _rounded(2)),
    "df": (mark("df"), _rounded(1)),
    "p": (mark("p"), probability),
    "lower": (mark("95% from"), figure),
    "upper": (mark("to"), figure),
}
_SMOOTH: _Spelling = {
    "edf": (mark("edf"), _rounded(2)),
    "effect": (mark("Effect (sd)"), lambda x: figure(x, 4)),
}
_LEVELS: _Spelling = {"level_sd": (mark("sd of levels"), lambda x: figure(x, 4))}
_SMOOTH_TEST: _Spelling = {"f": (mark("F"), _rounded(2)), "p": (mark("Approx. p"), probability)}
_STANDARDIZED: _Spelling = {"standardized": (mark("Std. coef"), _rounded(3, ""))}
_R2_NAMES = {  # by whether it is centred, and the loss's kind
    (True, ""): mark("R²"),
    (True, "robust"): mark("Robust R²"),
    (True, "pseudo"): mark("Pseudo R²"),
    (False, ""): mark("Uncentred R²"),
    (False, "robust"): mark("Uncentred robust R²"),
    (False, "pseudo"): mark("Uncentred pseudo R²"),
}


def of_scale(fit: FitResult, formula_scale: bool = True) -> str:
    """What follows the name of an error figure, where it could be on either of two scales."""
    scale = fit.coding.design.scale_name(fit.response, formula_scale)
    return tr(" of {scale}", scale=scale) if fit.logarithm else ""


def method(spec: Specification) -> str:
    titles = [title for title in (spec.loss.title, spec.penalty.title) if title]
    names = _in_one_line(titles) if titles else tr("least squares")
    words = names if spec.options.bounds is None else tr("bounded {method}", method=names)
    return words[0].upper() + words[1:]


def _in_one_line(facts: list[str]) -> str:
    return reduce(lambda a, b: tr("{facts}, {fact}", facts=a, fact=b), facts)


def shown_formula(fit: FitResult) -> str:
    """An automatic model goes by the formula that it was given, since its own may be very long."""
    design = fit.coding.design
    return ((fit.options.auto and design.candidates) or design).formula


def heading(fit: FitResult) -> list[str]:
    spec = Specification.of_result(fit)
    facts = [f"{':'.join(fit.group[0])} {fit.group[1]}"] if fit.group else []
    if len(fit.coding.design.whole.response_names) > 1:
        facts.append(tr("response {name}", name=fit.response_name))
    if dropped := fit.tally.dropped:
        facts.append(
            tr_count(
                "{n:,} row ({dropped:,} dropped)",
                "{n:,} rows ({dropped:,} dropped)",
                fit.n,
                dropped=dropped,
            )
        )
    else:
        facts.append(tr_count("{n:,} row", "{n:,} rows", fit.n))
    for name in fit.options.columns("weights"):
        facts.append(tr("weighted") if name == "(weights)" else tr("weighted by {name}", name=name))
    facts += [tr("counted by {name}", name=name) for name in fit.options.columns("freq")]
    warning = "" if fit.solution.converged else tr("DID NOT CONVERGE.")
    title = tr("{method}: {formula}", method=method(spec), formula=shown_formula(fit))
    lines = [sentences(warning, title), _in_one_line(facts)]
    lines += choice.heading(fit)
    lines += instruments.heading(fit) if fit.instrumented else []
    lines += fit.transformation.heading()
    lines += spec.covariance.heading(fit.errors) if fit.errors else []
    if objective := spec.penalty.objective(spec.loss.objective, spec.loss.divisor):
        lines.append(tr("Minimises {objective}", objective=objective))
    return lines + _tuning(fit)


def _tuning(fit: FitResult) -> list[str]:
    if not fit.tuning:
        return []
    options = fit.options
    measure, errors = tuning_curve(fit)
    fields = {
        "rule": tr("the minimum") if options.rule == "min" else tr("one standard error"),
        "folds": fit.tuning.folds,
        "measure": measure + of_scale(fit),
        "error": figure(errors[fit.tuning.chosen], 4),
    }
    if options.fold_group is not None:
        line = mark("Chosen by {rule} over {folds} grouped folds, where the {measure} is {error}")
    elif options.fold_time is not None:
        line = mark("Chosen by {rule} over {folds} forward folds, where the {measure} is {error}")
    else:
        line = mark("Chosen by {rule} over {folds} folds, where the {measure} is {error}")
    return [tr(line, **fields)]


def coefficients(fit: FitResult, most: int | None = _MOST_TERMS) -> Grid:
    columns = columns_of(fit)
    terms = fit.terms
    aliased = notes.aliased(fit)
    shown = _ESTIMATE | ({} if fit.untested else _INFERENCE) | _STANDARDIZED
    shown = {key: spelling for key, spelling in shown.items() if key in columns}
    grid = [[tr("Term"), *(tr(title) for title, _ in shown.values())]]
    listed = np.flatnonzero(~fit.coding.shrunk[fit.shown]).tolist()
    unlisted = len(terms) - len(listed)
    if fit.penalty and most and len(terms) > most:
        sizes = abs(columns["standardized"])
        kept = np.flatnonzero(columns["coef"]).tolist()
        listed = sorted(sorted(kept, key=lambda j: (not isnan(sizes[j]), -sizes[j]))[:most])
    for j in listed:
        cells = [spell(columns[key][j]) for key, (_, spell) in shown.items()]
        cells = [tr("aliased"), *[""] * (len(cells) - 1)] if terms[j] in aliased else cells
        grid.append([terms[j], *cells])
    if len(listed) + unlisted < len(terms):
        grid.append([tr("{count:,} smaller or zero", count=len(terms) - len(listed)), "", ""])
    return grid


def exported(fit: FitResult) -> Grid:
    """Every coefficient that has no penalty of its own, and then a row for each smooth term."""
    grid = coefficients(fit, None)
    if fit.solution.smooths:
        columns: dict[str, Any] = smooth_terms(fit)
        for term, edf, p in zip(columns["term"], columns["edf"], columns["p"], strict=True):
            cells = {
                tr("Term"): term,
                tr("Estimate"): tr("edf {edf:.2f}", edf=edf),
                tr("p"): probability(p),
            }
            grid.append([cells.get(title, "") for title in grid[0]])
    return grid


def smooths(fit: FitResult, most: int | None = _MOST_RANKED) -> Grid:
    """A line for each term with s(). An automatic model's go by how much they matter."""
    if not fit.solution.smooths:
        return []
    columns: dict[str, Any] = smooth_terms(fit)
    shown = _SMOOTH | ({} if np.isnan(columns["level_sd"]).all() or fit.options.auto else _LEVELS)
    shown |= {} if np.isnan(columns["df"]).all() else _SMOOTH_TEST
    order = np.arange(len(columns["term"]))
    if fit.options.auto:
        order = np.argsort(-columns["effect"], kind="stable")[:most]
    grid = [[tr("Smooth term"), *(tr(title) for title, _ in shown.values())]]
    for k in order:
        grid.append(
            [columns["term"][k], *(spell(columns[key][k]) for key, (_, spell) in shown.items())]
        )
    if rest := len(columns["term"]) - len(order):
        grid.append([tr("{count:,} smaller", count=rest), *[""] * len(shown)])
    return grid


def estimates(fit: FitResult) -> list[Grid]:
    plain = coefficients(fit)
    needless = fit.solution.smooths and (fit.options.auto or len(plain) == 1)
    return [[] if needless else plain, smooths(fit)]


def r2_name(fit: FitResult) -> str:
    own = fit.robust and fit.robust.r2 is not None
    kind = Specification.of_result(fit).loss.r2_kind if own else ""
    return tr(_R2_NAMES[bool(fit.intercept), kind])


def f_test(test: FTest) -> str:
    df = f"{figure(test.df)}, {figure(round(test.df_resid, 2))}"
    return tr("F({df}) {f}   p {p}", df=df, f=figure(test.f, 4), p=probability(test.p))


def quality(fit: FitResult) -> list[str]:
    first = [f"{r2_name(fit)} {figure(statistics.r2(fit), 4)}"]
    third = []
    if not fit.robust:
        first.append(tr("adjusted {r2}", r2=figure(statistics.adjusted_r2(fit), 4)))
        if fit.transformation:
            first.append(tr("within {r2}", r2=figure(statistics.within_r2(fit), 4)))
        costs = {"AIC": 2.0, "BIC": log(fit.n)}
        third = [
            f"{k} {figure(statistics.information_criterion(fit, c))}" for k, c in costs.items()
        ] * (not fit.instrumented)
    sigma = mark("robust σ{scale} {sigma}") if fit.robust else mark("σ{scale} {sigma}")
    first.append(tr(sigma, scale=of_scale(fit), sigma=figure(fit.sigma, 4)))
    if fit.solution.smooths or fit.options.auto:
        line = [tr("Effective degrees of freedom {edf}", edf=figure(fit.parameters, 4))]
        return ["   ".join(first), "   ".join(line + third * (not fit.options.auto))]
    if fit.penalty:
        second = [tr("Effective degrees of freedom {edf}", edf=figure(fit.parameters, 4))]
        if zeros := int((fit.solution.coef[1:] == 0).sum()):
            second.append(
                tr_count(
                    "{zeros:,} of {n:,} slope zero",
                    "{zeros:,} of {n:,} slopes zero",
                    fit.coding.size - 1,
                    zeros=zeros,
                )
            )
    else:
        wald = "Wald " if fit.errors or fit.instrumented else ""
        second = [wald + f_test(statistics.overall_test(fit))]
    third.append(tr("correct digits {digits}", digits=int(digits(fit.solution.digits))))
    return ["   ".join(line) for line in (first, second, third)]


def scores(first: str, named: dict[str, dict[str, float]]) -> Grid:
    grid = [[first, tr("Rows"), "RMSE", "MAE", "R²"]]
    for name, each in named.items():
        figures = (figure(each[key], 4) for key in ("rmse", "mae", "r2"))
        grid.append([name, f"{each['n']:,.0f}", *figures])
    return grid


def appraisal(fit: FitResult) -> list[Section]:
    if not (held := choice.appraisal(fit)):
        return []
    named = {tr("Automatic model"): held.automatic}
    named |= {tr("Least squares on the formula given"): held.plain} if held.plain else {}
    facts = [
        tr(
            "Each of {folds} folds was predicted by a model that was chosen without it.",
            folds=held.folds,
        )
    ]
    if held.plain and held.plain["rmse"] < _CLEARLY_BETTER * held.automatic["rmse"]:
        facts.append(
            tr(
                "Least squares predicts better here, so use that. Its lines run on beyond the "
                "data, where curves stay level."
            )
        )
    return [scores(tr("Held-out error{scale}", scale=of_scale(fit, False)), named), facts]


_SPLITS = {
    "random": mark(
        "The model is fitted on the {rows:,} training rows only; seed {seed} drew the test rows."
    ),
    "time": mark(
        "The model is fitted on the {rows:,} training rows only; the test rows are the latest by "
        "{column}."
    ),
    "group": mark(
        "The model is fitted on the {rows:,} training rows only; seed {seed} drew whole groups of "
        "{column} as the test rows."
    ),
}


def evaluation(fit: FitResult) -> list[Section]:
    if not (held := fit.holdout):
        return []
    named = {
        tr("Training rows"): held.train,
        tr("Test rows"): held.test,
        tr("Test rows, training mean"): held.baseline,
    }
    options = fit.options
    column = "".join(options.columns("fold_time") | options.columns("fold_group"))
    facts = [tr(_SPLITS[held.split], rows=fit.n, seed=options.seed, column=column)]
    if held.unscored:
        facts.append(
            tr_count(
                "No prediction for {n:,} test row.",
                "No prediction for {n:,} test rows.",
                held.unscored,
            )
        )
    return [scores(tr("Evaluation{scale}", scale=of_scale(fit, False)), named), facts]


def sections(fit: FitResult) -> list[Section]:
    return [
        heading(fit),
        *estimates(fit),
        quality(fit),
        *(instruments.sections(fit) if fit.instruments else []),
        *appraisal(fit),
        *evaluation(fit),
        notes.notes(fit),
    ]
